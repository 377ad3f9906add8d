//! The files that go with a copy of one conversation.
//!
//! Any file of a service may hold what other users said, so none goes along unless it is asked for.
//! The copy does say which files did not exist, since today's would already hold the conversation.

use std::collections::BTreeSet;
use std::path::Path;

use globset::{Glob, GlobSet, GlobSetBuilder};
use memchr::memmem;

use super::entry::{Content, Entry, place};
use super::history::{FileHistory, START_EFFECT, Start, TOUCHED_EFFECT};
use crate::analysis::effects::Effects;
use crate::base::error::{Error, Result};
use crate::base::text::{one_line, plural};
use crate::store::{Filter, Timeline, Trace, Writer};
use crate::trace::*;

const DATABASE_ENDINGS: [&str; 4] = [".db", ".sqlite", ".sqlite3", ".duckdb"];
/// So many of a user's turns are looked for in a file, each by at least so many bytes.
const MOST_MARKS: usize = 8;
const SHORTEST_MARK: usize = 10;

#[derive(Default)]
pub struct ConversationFiles {
    /// Where in its project the run was, if its files were recorded.
    subfolder: Option<String>,
    /// The files as they were when the conversation began.
    entries: Vec<Entry>,
    /// The files that were there before the run and that it changed, whose content the copy lacks.
    left_out: Vec<String>,
}

fn matcher(globs: &[String]) -> Result<GlobSet> {
    let invalid = |cause: globset::Error| {
        Error::new(format!("a file is not named by a glob: {cause}")).hint("write it like '*.db'")
    };
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        set.add(Glob::new(&format!("**/{}", glob.trim_start_matches("./"))).map_err(invalid)?);
    }
    set.build().map_err(invalid)
}

impl ConversationFiles {
    /// `view` is narrowed to the conversation. `asked` are globs of the files that go with it.
    pub fn of(view: &Trace, branch: BranchId, asked: &[String]) -> Result<Self> {
        let Some(conversation) = view.conversation() else { return Ok(Self::default()) };
        let whole = view.whole();
        let own = view.timeline(branch);
        let history = FileHistory::of_effects(&whole, &Effects::of(&whole, branch))?;
        let mut paths = history.changed_paths();
        for glob in asked {
            let matcher = matcher(std::slice::from_ref(glob))?;
            let known = history.paths_until(usize::MAX).into_iter();
            let matching: Vec<_> = known.filter(|path| matcher.is_match(path)).collect();
            if matching.is_empty() {
                let list = format!("`retake files {} --all`", view.path().display());
                return Err(Error::new(format!("the trace holds no file like `{glob}`"))
                    .hint(format!("{list} lists those that it holds")));
            }
            paths.extend(matching);
        }
        let mut others: Vec<_> = whole.conversations(&whole.timeline(branch));
        others.retain(|other| other.name != conversation);
        let asked = matcher(asked)?;
        let subfolder = history.start.as_ref().map(|it| it.subfolder.clone());
        let mut files = Self { subfolder, ..Self::default() };
        let at_its_start = history.clone().of_service_at(time_of_its_files(view, branch));
        let marks = marks_of(view, conversation, &own);
        for path in paths {
            let did_not_exist = history.read_start(path)?.is_some_and(|it| it.content.is_null());
            let is_database = DATABASE_ENDINGS.iter().any(|ending| path.ends_with(ending));
            let starts_absent = if is_database {
                did_not_exist || holds_conversation(view, branch, &history, path, &marks)
            } else if history.touched.contains(path) {
                // No step is known to have made a service's change, so the file itself must tell.
                let is_own = did_not_exist && is_named_after(path, conversation);
                is_own || holds_conversation(view, branch, &history, path, &marks)
            } else {
                did_not_exist && is_own_or_shared(&history, path, &own)
            };
            if asked.is_match(path) {
                files.entries.extend(at_its_start.read_start(path)?);
                continue;
            }
            if starts_absent && !others.iter().any(|other| is_named_after(path, &other.name)) {
                files.entries.push(Entry::absent(path));
            }
            if !did_not_exist {
                files.left_out.push(path.into());
            }
        }
        Ok(files)
    }

    /// What the user should know, if a file is missing that the conversation may have read.
    pub fn note(&self) -> Option<String> {
        let count = plural(self.left_out.len(), "file");
        let names = self.left_out.join(", ");
        (!self.left_out.is_empty()).then(|| {
            format!(
                "it leaves out {count} that the run changed, which may hold other users' data \
                 ({}): --with-file adds one",
                one_line(&names, 120)
            )
        })
    }
}

/// The changes to files until this time give the state in which the conversation began. A script
/// has no such time, since it is rerun from its start whichever conversation is kept.
fn time_of_its_files(view: &Trace, branch: BranchId) -> Option<i64> {
    let effects = Effects::of(view, branch);
    let first = effects.all().iter().find(|effect| effect.step.is_inbound())?;
    first.step.attributes.get(attribute::FILES_AT)?.parse().ok()
}

/// The texts by which a file that holds the conversation is known: its name, and the start of what
/// its user said, up to a character that a file may escape.
fn marks_of(view: &Trace, conversation: &str, own: &Timeline) -> Vec<String> {
    let said = view.steps(own).filter(|(_, step)| step.kind == Kind::User).take(MOST_MARKS);
    let said = said.filter_map(|(_, step)| view.text(step.agent_output()).ok());
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || " ,.?!-".contains(*c);
    let starts = said.map(|words| words.chars().take_while(is_plain).take(80).collect::<String>());
    // A name such as `1` is in any file.
    let name = Some(conversation.to_owned()).filter(|name| name.len() >= 3);
    starts.filter(|start| start.len() >= SHORTEST_MARK).chain(name).collect()
}

/// Whether today's file has one of the conversation's `marks` in it, as a store of chats does. A
/// rerun on that file would carry the conversation on, and not start it.
fn holds_conversation(
    view: &Trace,
    branch: BranchId,
    history: &FileHistory,
    path: &str,
    marks: &[String],
) -> bool {
    let Some(command) = view.command(branch) else { return false };
    let depth = history.subfolder().matches('/').count();
    let Some(root) = Path::new(&command.folder).ancestors().nth(depth) else { return false };
    [path.to_owned(), format!("{path}-wal")].iter().any(|path| {
        let file =
            if is_outside_project(path) { Some(path.into()) } else { place(root, path).ok() };
        let content = file.and_then(|file| Content::read(&file).ok());
        let Some(Content::File { bytes, .. }) = content else { return false };
        marks.iter().any(|mark| memmem::find(&bytes, mark.as_bytes()).is_some())
    })
}

/// Whether a part of the path is the name of a conversation, as in `chats/alice.json`.
fn is_named_after(path: &str, conversation: &str) -> bool {
    let is_apart = |beside: Option<char>| beside.is_none_or(|c| !c.is_alphanumeric());
    path.match_indices(conversation).any(|(at, name)| {
        is_apart(path[..at].chars().next_back()) && is_apart(path[at + name.len()..].chars().next())
    })
}

/// Whether the file is not just another user's, whose name the copy must not give away. A change
/// is stored under the newest step, which is not sure to have made it where users overlap.
fn is_own_or_shared(history: &FileHistory, path: &str, own: &Timeline) -> bool {
    let changes = history.changes.iter().filter(|change| change.path == path);
    let authors: BTreeSet<_> = changes
        .clone()
        .filter_map(|change| history.trace.step(change.step.parent?).conversation.clone())
        .collect();
    let ran_alone = own.last_number() + 1 - own.first_number() == own.len();
    let is_changed_here = changes.into_iter().any(|change| own.get(change.number).is_some());
    is_changed_here && (ran_alone || authors.len() > 1)
}

impl Filter for ConversationFiles {
    fn add_to(&mut self, branch: BranchId, writer: &mut Writer) -> Result<()> {
        let Some(subfolder) = self.subfolder.clone() else { return Ok(()) };
        let start = Start { subfolder, is_partial: true, ..Start::default() };
        let mut effect = Step::new(Kind::Event, START_EFFECT, MAIN_AGENT);
        effect.output = Some(writer.put_bytes(&serde_json::to_vec(&start).unwrap_or_default()));
        writer.add_step(branch.effects(), &mut effect);
        for entry in &self.entries {
            let mut effect =
                Step::new(Kind::State, format!("{FILE_PREFIX}{}", entry.path), MAIN_AGENT);
            effect.output = Some(writer.put_value(&entry.content));
            effect.mark(attribute::EXECUTABLE, entry.executable);
            effect.mark(attribute::AT_START, true);
            writer.add_step(branch.effects(), &mut effect);
            // A case sets back only the files that its run changed.
            let mut touched = Step::new(Kind::Event, TOUCHED_EFFECT, MAIN_AGENT);
            touched.summary.clone_from(&entry.path);
            writer.add_step(branch.effects(), &mut touched);
        }
        Ok(())
    }
}
