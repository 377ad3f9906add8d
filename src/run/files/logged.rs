//! The files of a session that was only logged, rebuilt from its commit and its edits. No logged
//! command is ever run, so what a shell wrote is known only where the log or a commit shows it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value;

use super::entry::Entry;
use super::history::{FileChange, FileHistory, Start, Version};
use super::logged_facts::LoggedFacts;
use super::logged_start::LoggedStart;
use crate::analysis::commands::{only_reads, shell_command};
use crate::analysis::file_edits::{self, EditKind, FileEdit, path_in};
use crate::base::error::{Error, Result};
use crate::secrets::Masker;
use crate::store::Trace;
use crate::trace::{Branch, Kind, Step};

/// What git prints once it has made a commit.
static COMMITTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:^|\\n|\x22)\[[^\]\n]+ ([0-9a-f]{7,40})\] ").expect("a valid pattern")
});

#[derive(Debug, Clone, PartialEq)]
enum Text {
    Unknown,
    Absent,
    Known(String),
}

struct FileState {
    text: Text,
    executable: bool,
    /// The number of the step since which the file has had this text. Zero is the start.
    since: usize,
}

struct Rebuilder<'a> {
    history: FileHistory,
    facts: LoggedFacts,
    files: BTreeMap<String, FileState>,
    masker: &'a mut Masker,
}

/// The branch's files as they were recorded, or else as its log tells.
pub fn recorded_or_logged(
    trace: &Trace,
    branch: &Branch,
    masker: &mut Masker,
) -> Result<FileHistory> {
    let history = FileHistory::of_branch(trace, branch.id)?;
    if history.has_start() {
        return Ok(history.of_project());
    }
    if trace.ancestry(branch.id).all(|it| it.source.is_none()) {
        return Err(Error::new(format!("`{}` holds no files", branch.name))
            .hint("files are kept when `retake record` runs a command in a project's folder"));
    }
    let start = LoggedStart::of(trace, branch);
    let facts =
        LoggedFacts { start, commits: Vec::new(), unseen_writers: Vec::new(), gaps: Vec::new() };
    let mut rebuilder = Rebuilder { history, facts, files: BTreeMap::new(), masker };
    for (number, step) in trace.steps(&trace.timeline(branch.id)) {
        if step.kind == Kind::Tool {
            rebuilder.follow(trace, number, &step)?;
        }
    }
    Ok(rebuilder.finish())
}

impl Rebuilder<'_> {
    fn follow(&mut self, trace: &Trace, number: usize, step: &Arc<Step>) -> Result<()> {
        let Some(arguments) = step.input.map(|body| trace.value(body)).transpose()? else {
            return Ok(());
        };
        let result = trace.text(step.output)?;
        let edits = file_edits::of_call(&step.name, &arguments, &result);
        if !edits.is_empty() && file_edits::were_made(step, &result) {
            let details = step.agent_side.output.map(|body| trace.value(body)).transpose()?;
            let original = details.as_ref().and_then(|details| details.get("originalFile"));
            for edit in edits {
                self.edit(number, step, edit, original, arguments["workdir"].as_str());
            }
        } else if !edits.is_empty() {
            // The edit was refused, so the file is as it was.
        } else if let Some(command) = shell_command(&step.name, &arguments) {
            if !only_reads(&command) {
                self.facts.unseen_writers.push(number);
            }
            if command.contains("commit")
                && let Some(made) = COMMITTED.captures_iter(&result).last()
            {
                self.commit(number, step, &made[1]);
            }
        } else if let Some(path) = path_in(&arguments).or(arguments["notebook_path"].as_str())
            && ["edit", "write"].iter().any(|verb| step.name.to_lowercase().contains(verb))
            && arguments["command"] != "view"
            && file_edits::were_made(step, &result)
        {
            let path = self.facts.start.path_from_root(path, None);
            self.set(&path, Text::Unknown, number, step);
        }
        Ok(())
    }

    fn entry(&mut self, path: &str, text: &Text, executable: bool) -> Option<Entry> {
        let content = match text {
            Text::Unknown => return None,
            Text::Absent => return Some(Entry::absent(path)),
            Text::Known(text) => Value::from(self.masker.mask_prose(text)),
        };
        Some(Entry { path: path.into(), content, executable })
    }

    fn at_commit(&self, commit: Option<&str>, path: &str) -> (Text, bool) {
        match commit.and_then(|commit| self.facts.start.file_at(commit, path)) {
            Some(Some((bytes, executable))) => {
                (String::from_utf8(bytes).map_or(Text::Unknown, Text::Known), executable)
            }
            Some(None) => (Text::Absent, false),
            None => (Text::Unknown, false),
        }
    }

    fn set_start(&mut self, path: &str, text: Text, executable: bool) {
        if let Some(entry) = self.entry(path, &text, executable) {
            self.history.at_start.insert(path.into(), Version::InSnapshot(entry));
        }
        self.files.insert(path.into(), FileState { text, executable, since: 0 });
    }

    fn state(&mut self, path: &str) -> &FileState {
        if !self.files.contains_key(path) {
            let start = &self.facts.start;
            let commit = start.commit.as_deref().filter(|_| !start.was_uncommitted(path));
            let (text, executable) = self.at_commit(commit, path);
            self.set_start(path, text, executable);
        }
        &self.files[path]
    }

    fn set(&mut self, path: &str, text: Text, number: usize, step: &Arc<Step>) -> &mut FileChange {
        let executable = self.state(path).executable;
        let rebuilt = self.entry(path, &text, executable).filter(|_| !path.starts_with('/'));
        let list = match rebuilt {
            Some(_) => &mut self.history.changes,
            None => &mut self.history.unkept,
        };
        self.files.insert(path.into(), FileState { text, executable, since: number });
        list.push_mut(FileChange { rebuilt, ..FileChange::new(path, number, step.clone()) })
    }

    fn unmasked(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.masker.restore(text.as_bytes()).0).into_owned()
    }

    /// The log shows what the file held before step `number`. If that is news, the last command
    /// since it was known must have changed it, or else the user.
    fn observe(&mut self, path: &str, original: &Value, number: usize, step: &Arc<Step>) {
        self.state(path);
        let seen = original.as_str().map_or(Text::Absent, |text| Text::Known(self.unmasked(text)));
        let state = &self.files[path];
        let is_same = match (&state.text, &seen) {
            (Text::Known(held), Text::Known(seen)) => held.lines().eq(seen.lines()),
            (held, seen) => held == seen,
        };
        let writer = self.facts.unseen_writers.last().copied().filter(|it| *it > state.since);
        if is_same {
            return;
        }
        if state.since == 0 && (writer.is_none() || state.text == Text::Unknown) {
            return self.set_start(path, seen, state.executable);
        }
        self.set(path, seen, writer.unwrap_or(number), step).is_inferred = true;
    }

    fn edit(
        &mut self,
        number: usize,
        step: &Arc<Step>,
        mut edit: FileEdit,
        original: Option<&Value>,
        folder: Option<&str>,
    ) {
        let path = self.facts.start.path_from_root(&edit.path, folder);
        if let Some(original) = original {
            self.observe(&path, original, number, step);
        }
        let before = self.state(&path).text.clone();
        for hunk in &mut edit.hunks {
            hunk.old = self.unmasked(&hunk.old);
            hunk.new = self.unmasked(&hunk.new);
        }
        let after = match (edit.kind, &before) {
            (EditKind::Deleted, _) => Text::Absent,
            (EditKind::Changed, Text::Unknown) => Text::Unknown,
            (_, Text::Known(text)) => edit.made_to(text).map_or(Text::Unknown, Text::Known),
            _ => edit.made_to("").map_or(Text::Unknown, Text::Known),
        };
        let moved_to = edit.moved_to.map(|to| self.facts.start.path_from_root(&to, folder));
        if moved_to.is_some() {
            self.set(&path, Text::Absent, number, step);
        }
        self.set(&moved_to.unwrap_or(path), after, number, step);
    }

    /// A commit that is still in the repository shows what commands had written until then.
    fn commit(&mut self, number: usize, step: &Arc<Step>, short: &str) {
        let last = self.facts.commits.last().map(|(_, commit)| commit);
        let last = last.or(self.facts.start.commit.as_ref());
        let Some((commit, paths)) = last.and_then(|last| self.facts.start.changes_in(last, short))
        else {
            let gap = format!(
                "the commit {short} of step {number} is not here, so its changes are left uncommitted"
            );
            return self.facts.gaps.push((number, gap));
        };
        for path in paths {
            let (text, _) = self.at_commit(Some(&commit), &path);
            if text != self.state(&path).text || text == Text::Unknown {
                self.set(&path, text, number, step).is_inferred = true;
            }
        }
        self.facts.commits.push((number, commit));
    }

    fn finish(mut self) -> FileHistory {
        let mut unknown = self.facts.start.uncommitted.clone();
        unknown
            .retain(|path| !self.history.at_start.contains_key(path) && !path.ends_with(".retake"));
        if !unknown.is_empty() {
            let gap = format!(
                "these were uncommitted at the start, and the log does not hold them: {}",
                unknown.join(", ")
            );
            self.facts.gaps.insert(0, (0, gap));
        }
        let start = &self.facts.start;
        let subfolder = start.subfolder.clone();
        let git = start.git_state(start.commit.clone());
        self.history.start = Some(Start { subfolder, git, ..Start::default() });
        self.history.logged = Some(self.facts);
        self.history
    }
}
