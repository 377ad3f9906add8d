//! Gets files out of a trace: what a branch changed, as a list or a patch, and a folder at any step.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use super::entry::{Content, Entry, place};
use super::git::Git;
use super::history::{FileChange, FileHistory};
use super::project::Project;
use super::scan::is_folder;
use crate::base::error::{Error, Result};
use crate::run::control::{Control, Warnings};
use crate::run::output::SecretFilter;
use crate::secrets::Masker;
use crate::store::Trace;
use crate::trace::Branch;

const LINK_MODE: &str = "120000";

#[derive(Debug, Clone, Serialize)]
pub struct ChangedFile {
    /// From the root of the repository, or else from the run's folder.
    pub path: String,
    /// `added`, `modified`, `deleted` or `unchanged`.
    pub change: &'static str,
    /// The numbers of the steps that changed it.
    pub steps: Vec<usize>,
    pub lines_added: usize,
    pub lines_removed: usize,
    /// As `git apply` takes it. It is absent for a binary file, and if the start is not stored.
    #[serde(skip)]
    pub patch: Option<String>,
}

fn no_files(branch: &Branch) -> Error {
    Error::new(format!("`{}` holds no files", branch.name))
        .hint("files are kept when `retake record` runs a command in a project's folder")
}

/// The text and git's mode. A file that is not there has neither.
fn as_text(entry: &Entry) -> Option<(&str, Option<&'static str>)> {
    match (entry.content.as_str(), entry.content["link"].as_str()) {
        (Some(text), _) => Some((text, Some(if entry.executable { "100755" } else { "100644" }))),
        (_, Some(target)) => Some((target, Some(LINK_MODE))),
        _ => entry.content.is_null().then_some(("", None)),
    }
}

/// Git quotes a name as C would, if it holds what could be misread.
fn quoted(name: String) -> String {
    if !name.contains(|c: char| c.is_control() || c == '"' || c == '\\') {
        return name;
    }
    let escape = |byte: u8| match byte {
        b'"' | b'\\' | ..0x20 | 0x7f.. => format!("\\{byte:03o}"),
        _ => char::from(byte).to_string(),
    };
    format!("\"{}\"", name.bytes().map(escape).collect::<String>())
}

impl ChangedFile {
    /// Such as `+3 -1, steps 4, 9`.
    pub fn describe(&self) -> String {
        let lines =
            self.patch.as_ref().map(|_| format!("+{} -{}", self.lines_added, self.lines_removed));
        let numbers: Vec<_> = self.steps.iter().map(usize::to_string).collect();
        let word = if numbers.len() == 1 { "step" } else { "steps" };
        let steps = (!numbers.is_empty()).then(|| format!("{word} {}", numbers.join(", ")));
        lines.into_iter().chain(steps).collect::<Vec<_>>().join(", ")
    }

    fn describe_lines(&mut self, before: &Entry, after: &Entry) -> Option<()> {
        let ((old, old_mode), (new, new_mode)) = (as_text(before)?, as_text(after)?);
        // Git takes a file that becomes a link, or the reverse, only as one that goes and one that comes.
        if old_mode.zip(new_mode).is_some_and(|(old, new)| (old == LINK_MODE) != (new == LINK_MODE))
        {
            self.describe_lines(before, &Entry::absent(&before.path))?;
            let (deletion, removed) = (self.patch.take()?, self.lines_removed);
            self.describe_lines(&Entry::absent(&after.path), after)?;
            self.lines_removed = removed;
            return self.patch.as_mut().map(|patch| patch.insert_str(0, &deletion));
        }
        let [from, to] = ["a", "b"].map(|side| quoted(format!("{side}/{}", self.path)));
        let mut patch = format!("diff --git {from} {to}\n");
        match (old_mode, new_mode) {
            (None, Some(mode)) => patch += &format!("new file mode {mode}\n"),
            (Some(mode), None) => patch += &format!("deleted file mode {mode}\n"),
            (Some(old), Some(new)) if old != new => {
                patch += &format!("old mode {old}\nnew mode {new}\n")
            }
            _ => {}
        }
        // Git ends a line only at a line feed.
        let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let diff = TextDiff::configure().newline_terminated(true).diff_slices(&old, &new);
        let count = |tag| diff.iter_all_changes().filter(|change| change.tag() == tag).count();
        (self.lines_added, self.lines_removed) =
            (count(ChangeTag::Insert), count(ChangeTag::Delete));
        let [from, to] = [(from, old_mode), (to, new_mode)].map(|(name, mode)| match mode {
            Some(_) if name.contains(' ') => name + "\t",
            Some(_) => name,
            None => "/dev/null".into(),
        });
        self.patch = Some(patch + &diff.unified_diff().header(&from, &to).to_string());
        Some(())
    }
}

/// Each file that the branch changed, from its start to its end. With `all`, the others that the
/// trace holds are listed too.
pub fn changed_files(trace: &Trace, branch: &Branch, all: bool) -> Result<Vec<ChangedFile>> {
    let history = FileHistory::of_branch(trace, branch.id)?;
    history.start.as_ref().ok_or_else(|| no_files(branch))?;
    let mut by_path = BTreeMap::<&str, Vec<&FileChange>>::new();
    for change in &history.changes {
        by_path.entry(&change.path).or_default().push(change);
    }
    for path in history.at_start.keys().filter(|_| all) {
        by_path.entry(path).or_default();
    }
    let mut files = Vec::new();
    by_path.retain(|path, _| !is_folder(path));
    let mut unkept = BTreeMap::<&str, Vec<usize>>::new();
    for change in &history.unkept {
        by_path.remove(change.path.as_str());
        unkept.entry(&change.path).or_default().push(change.number);
    }
    for (path, steps) in unkept {
        files.push(ChangedFile {
            path: path.into(),
            change: "modified",
            steps,
            lines_added: 0,
            lines_removed: 0,
            patch: None,
        });
    }
    for (path, changes) in by_path {
        let before = history.read_start(path)?;
        let after =
            changes.last().map(|last| history.read_change(last)).transpose()?.or(before.clone());
        let Some(after) = after else { continue };
        let change = match &before {
            Some(before) if before.hash() == after.hash() => "unchanged",
            Some(before) if before.content.is_null() => "added",
            _ if after.content.is_null() => "deleted",
            _ => "modified",
        };
        let mut steps: Vec<_> = changes.iter().map(|change| change.number).collect();
        steps.dedup();
        let mut file = ChangedFile {
            path: path.into(),
            change,
            steps,
            lines_added: 0,
            lines_removed: 0,
            patch: None,
        };
        if let Some(before) = before.filter(|_| change != "unchanged") {
            file.describe_lines(&before, &after);
        }
        if change != "unchanged" || (all && !(changes.is_empty() && after.content.is_null())) {
            files.push(file);
        }
    }
    Ok(files)
}

/// One patch for all the files, and a sentence for each thing that it lacks.
pub fn whole_patch(trace: &Trace, files: &[ChangedFile]) -> (String, Vec<String>) {
    let (mut patch, mut gaps, root) = (String::new(), Vec::new(), Project::at(trace.folder()).root);
    let mut masker = Masker::for_folder(trace.salt(), trace.folder());
    for ChangedFile { path, patch: own, .. } in files {
        let Some(own) = own else {
            gaps.push(format!("{path} is left out: it is not text, or its start was not stored; `retake checkout` writes it"));
            continue;
        };
        // The lines round a change must be as they are in the user's own file, secrets included.
        if let Ok(Ok(Content::File { bytes, .. })) =
            place(&root, path).map(|file| Content::read(&file))
        {
            masker.mask(&bytes);
        }
        let (own, unknown) = masker.restore(own.as_bytes());
        if !unknown.is_empty() {
            gaps.push(format!("in {path}, a placeholder stands for a secret; put the secret back before you apply it"));
        }
        patch += &String::from_utf8_lossy(&own);
    }
    (patch, gaps)
}

/// Writes the project as it was after the step with this number into a new folder. What git has
/// comes from the repository in which the run was recorded, or else from the current one.
pub fn check_out(
    trace: &Trace,
    branch: &Branch,
    number: usize,
    to: &Path,
    control: &Control,
) -> Result<()> {
    if number > 0 {
        trace.step_at(branch, number)?;
    }
    let history = FileHistory::of_branch(trace, branch.id)?;
    let start = history.start.as_ref().ok_or_else(|| no_files(branch))?;
    if fs::read_dir(to).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::new(format!("{} is not empty", to.display())).hint("name a new folder"));
    }
    let recorded = trace.command(branch.id).map(|command| command.folder.as_str());
    let mut projects =
        recorded.into_iter().chain(["."]).map(|folder| Project::at(Path::new(folder)));
    let source = match &start.git {
        Some(state) => {
            projects.find(|project| project.git().is_some_and(|git| git.tree_of(state).is_some()))
        }
        None => projects.next(),
    };
    let source = source.ok_or_else(|| {
        let state = start.git.as_ref().map(|state| state.describe()).unwrap_or_default();
        Error::new(format!("the run started at {state}, which no repository here has"))
            .hint("run this in a clone that has the commit; `retake files --patch` needs none")
    })?;
    fs::create_dir_all(to).map_err(|cause| Error::file("create", to, &cause))?;
    let mut secrets =
        SecretFilter::new(Masker::for_folder(trace.salt(), trace.folder()), Warnings::new(control));
    let inside = Git::at(to);
    if let Some(state) = &start.git {
        let clone = [
            "clone",
            "--quiet",
            "--no-checkout",
            "--shared",
            "--",
            &source.root.to_string_lossy(),
            ".",
        ];
        let cloned = inside.run(&clone, b"").and_then(|_| inside.set(state));
        cloned.and_then(|()| inside.run(&["checkout-index", "--all", "--force"], b"")).ok_or_else(
            || {
                Error::new(format!("git could not check out {}", state.describe()))
                    .hint("RETAKE_LOG=1 shows why")
            },
        )?;
    }
    for path in history.at_start.keys() {
        history
            .read_start(path)?
            .map(|entry| entry.write(to, &source.root, &mut secrets))
            .transpose()?;
    }
    for change in history.changes.iter().filter(|change| change.number <= number) {
        history.read_change(change)?.write(to, &source.root, &mut secrets)?;
    }
    let last = history.git_changes.iter().rfind(|change| change.under <= number);
    if let Some(state) = last
        .and_then(|change| history.git_state(change))
        .filter(|state| inside.set(state).is_none())
    {
        secrets.warn(Error::new(format!(
            "the run's commit {} is gone, so its changes are left uncommitted",
            state.describe()
        )));
    }
    let lacking: Vec<_> =
        start.dirty.iter().filter(|path| !history.at_start.contains_key(*path)).collect();
    let lacking: Vec<_> =
        lacking.into_iter().filter(|path| !path.ends_with(".retake")).map(String::as_str).collect();
    for path in history.paths_without_start() {
        secrets.warn(Error::new(format!("{path} was too large to keep")));
    }
    if start.is_partial {
        secrets.warn(Error::new(
            "of the uncommitted files, only those that the run changed were stored",
        ));
    } else if !lacking.is_empty() {
        secrets.warn(Error::new(format!("these were not stored: {}", lacking.join(", "))));
    }
    Ok(())
}
