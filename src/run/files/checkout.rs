//! A run's folder as it was after any step.

use std::fs;
use std::path::Path;

use super::entry::place;
use super::git::{Git, GitSetter, GitState};
use super::history::{FileHistory, Start};
use super::logged::recorded_or_logged;
use super::project::Project;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::run::control::{Control, Warnings};
use crate::run::output::SecretFilter;
use crate::secrets::Masker;
use crate::store::Trace;
use crate::trace::Branch;

/// The project that has the run's commit: the one in which it ran, or else the current one.
fn source_of(history: &FileHistory, branch: &Branch, start: &Start) -> Result<Project> {
    if let Some(facts) = &history.logged {
        return Ok(facts.start.project.clone());
    }
    let recorded = history.trace.command(branch.id).map(|command| command.folder.as_str());
    let mut projects =
        recorded.into_iter().chain(["."]).map(|folder| Project::at(Path::new(folder)));
    let source = match &start.git {
        Some(state) => {
            projects.find(|project| project.git().is_some_and(|git| git.tree_of(state).is_some()))
        }
        None => projects.next(),
    };
    source.ok_or_else(|| {
        let state = start.git.as_ref().map(|state| state.describe()).unwrap_or_default();
        Error::new(format!("the run started at {state}, which no repository here has"))
            .hint("run this in a clone that has the commit; `retake files --patch` needs none")
    })
}

/// Git's state after the step with this number, if the run had changed it by then.
pub(super) fn git_after(history: &FileHistory, number: usize) -> Option<GitState> {
    if let Some(facts) = &history.logged {
        let (_, commit) = facts.commits.iter().rfind(|(made_at, _)| *made_at <= number)?;
        return facts.start.git_state(Some(commit.clone()));
    }
    history.git_state(history.git_changes.iter().rfind(|change| change.under <= number)?)
}

/// A sentence for each thing that is not known of the files after the step with this number.
pub fn gaps(history: &FileHistory, number: usize) -> Vec<String> {
    let start = history.start.clone().unwrap_or_default();
    let mut gaps = Vec::new();
    if let Some(facts) = &history.logged {
        gaps = facts.gaps_until(number);
        let (outside, unknown): (Vec<_>, Vec<_>) =
            history.unkept_at(number).into_iter().partition(|path| path.starts_with('/'));
        if !unknown.is_empty() {
            gaps.push(format!("the log does not give the latest text of {}", unknown.join(", ")));
        }
        if !outside.is_empty() {
            gaps.push(format!("these lie outside the project: {}", outside.join(", ")));
        }
        return gaps;
    }
    for path in history.paths_without_start().union(&history.unkept_at(number)) {
        gaps.push(format!("{path} was too large to keep"));
    }
    let is_lacking =
        |path: &&str| !history.at_start.contains_key(*path) && !path.ends_with(".retake");
    let lacking: Vec<_> = start.dirty.iter().map(String::as_str).filter(is_lacking).collect();
    if start.is_partial {
        gaps.push("of the uncommitted files, only those that the run changed were stored".into());
    } else if !lacking.is_empty() {
        gaps.push(format!("these were not stored: {}", one_line(&lacking.join(", "), 300)));
    }
    gaps
}

/// Clones the repository at `prefix`, with the files that its index had in `state`.
fn clone(
    setter: &GitSetter,
    prefix: &str,
    state: &GitState,
    secrets: &mut SecretFilter,
) -> Result<()> {
    let failed = || {
        Error::new(format!("git could not check out {} in ./{prefix}", state.describe()))
            .hint("RETAKE_LOG=1 shows why")
    };
    let from = Git::at(setter.original).inner(prefix).ok_or_else(failed)?.folder;
    place(&setter.git.folder, &format!("{prefix}.git"))?;
    let (from, to) = (from.to_string_lossy(), format!("./{prefix}"));
    let arguments = ["clone", "--quiet", "--no-checkout", "--shared", "--", &from, &to];
    setter.git.run(&arguments, b"").ok_or_else(failed)?;
    let git = setter.git.inner(prefix).ok_or_else(failed)?;
    // A clone follows its source, which the run's branch did not.
    git.run(&["branch", "--unset-upstream"], b"");
    git.run(&["symbolic-ref", "--delete", "refs/remotes/origin/HEAD"], b"");
    // The operation may be over by the step that is wanted, so it must not stand in the way here.
    setter.set(prefix, &GitState { operation: None, ..state.clone() }, secrets)?;
    git.run(&["checkout-index", "--all", "--force"], b"").map(drop).ok_or_else(failed)
}

/// Writes the project as it was after the step with this number into a new folder, and warns of
/// what is not known. Returns the path from that folder to the one in which the command ran.
pub fn check_out(
    trace: &Trace,
    branch: &Branch,
    number: usize,
    to: &Path,
    control: &Control,
) -> Result<String> {
    if number > 0 {
        trace.step_at(branch, number)?;
    }
    let mut secrets =
        SecretFilter::new(Masker::for_folder(trace.salt(), trace.folder()), Warnings::new(control));
    let history = recorded_or_logged(trace, branch, &mut secrets.masker)?;
    let start = history.start.clone().unwrap_or_default();
    if fs::read_dir(to).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::new(format!("{} is not empty", to.display())).hint("name a new folder"));
    }
    let source = source_of(&history, branch, &start)?;
    fs::create_dir_all(to).map_err(|cause| Error::file("create", to, &cause))?;
    let inside = Git::at(to);
    let setter = GitSetter {
        git: &inside,
        history: &history,
        original: &source.root,
        names_lost_refs: true,
    };
    for (prefix, state) in start.git.iter().flat_map(GitState::repositories) {
        match clone(&setter, prefix, state, &mut secrets) {
            Err(error) if !prefix.is_empty() => secrets.warn(error),
            result => result?,
        }
    }
    for path in history.at_start.keys().filter(|path| !path.starts_with('/')) {
        if let Some(entry) = history.read_start(path)? {
            entry.write(to, &source.root, &mut secrets)?;
        }
    }
    for change in history.changes.iter().filter(|change| change.number <= number) {
        history.read_change(change)?.write(to, &source.root, &mut secrets)?;
    }
    let last = git_after(&history, number).or(start.git);
    for (prefix, state) in last.iter().flat_map(GitState::repositories) {
        if let Err(error) = setter.set(prefix, state, &mut secrets) {
            let message = format!("{error}, so the checkout has only the files of that state");
            secrets.warn(Error { message, ..error });
        }
    }
    for gap in gaps(&history, number) {
        secrets.warn(Error::new(gap));
    }
    Ok(start.subfolder)
}
