//! Sets a rerun's private repository and its submodules back, and follows the recording from there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use super::entry::place;
use super::git::{Git, GitSetter, GitState, Status, covers};
use super::history::FileHistory;
use super::scan::{data_folder_in, is_folder, scan};
use super::site::Site;
use crate::base::error::{Error, Result};
use crate::run::output::SecretFilter;

pub struct GitRestorer {
    history: Arc<FileHistory>,
    site: Arc<Site>,
    /// The repositories that have been set back, by the way from the project's root to theirs.
    set: BTreeMap<String, Git>,
    /// The submodules that were not checked out when the run started.
    newer_submodules: Vec<String>,
    /// The rerun's files are today's or a snapshot's, and so do not come from git.
    has_other_files: bool,
    takes_todays_git: bool,
}

impl GitRestorer {
    pub fn new(history: Arc<FileHistory>, site: Arc<Site>) -> Self {
        Self {
            history,
            site,
            set: BTreeMap::new(),
            newer_submodules: Vec::new(),
            has_other_files: false,
            takes_todays_git: false,
        }
    }

    fn setter<'a>(&'a self, git: &'a Git) -> GitSetter<'a> {
        let original = &self.site.project.root;
        GitSetter { git, history: &self.history, original, names_lost_refs: !self.has_other_files }
    }

    /// Refuses the rerun, unless it may go on with git as it is.
    fn fail(&self, error: Error, may_go_on: bool, secrets: &SecretFilter) -> Result<()> {
        let Error { message, hint, .. } = error;
        let hint = hint.unwrap_or_default();
        if !may_go_on && !self.takes_todays_git {
            let other_way = "run with today's files and git: add --current '**'";
            return Err(Error::new(message).hint(format!("{hint}, or {other_way}")));
        }
        secrets.warn(Error::new(format!("{message}, so the rerun sees it as it is")).hint(hint));
        Ok(())
    }

    /// Sets git to `start`, and returns the paths that may not be as they were then.
    pub fn set_back(
        &mut self,
        start: &GitState,
        has_other_files: bool,
        takes_todays_git: bool,
        secrets: &mut SecretFilter,
    ) -> Result<BTreeSet<String>> {
        (self.has_other_files, self.takes_todays_git) = (has_other_files, takes_todays_git);
        let mut paths = BTreeSet::new();
        for (prefix, state) in start.repositories() {
            match self.set_one_back(prefix, state, secrets) {
                Ok((git, own)) => {
                    self.set.insert(prefix.into(), git);
                    paths.extend(own);
                }
                Err(error) => {
                    // An eval has to run in CI's shallow clone, and a snapshot on any machine.
                    let needs_no_commit = has_other_files && !state.is_in_operation();
                    self.fail(error, needs_no_commit || !state.is_whole(), secrets)?;
                    if prefix.is_empty() {
                        return Ok(paths);
                    }
                }
            }
        }
        for prefix in start.submodules.keys() {
            paths.remove(prefix.trim_end_matches('/'));
        }
        if let Some(real) = self.site.project.git().filter(|_| start.is_whole()) {
            let todays = real.submodules().into_iter().map(|(prefix, _)| prefix);
            self.newer_submodules =
                todays.filter(|it| !start.submodules.contains_key(it)).collect();
        }
        Ok(paths)
    }

    fn set_one_back(
        &self,
        prefix: &str,
        state: &GitState,
        secrets: &mut SecretFilter,
    ) -> Result<(Git, BTreeSet<String>)> {
        let unreadable = || {
            Error::new(format!(
                "git cannot be set back to {}: no repository here can be read",
                state.describe()
            ))
            .hint("run it in a clone of the recorded project")
        };
        let top = self.site.git().ok_or_else(unreadable)?;
        let real = self.site.project.git().and_then(|git| git.inner(prefix));
        let today = real.as_ref().and_then(Git::own_status);
        let masked = today.as_ref().map(|today| today.state.clone().masked(&mut secrets.masker));
        if !masked.as_ref().is_some_and(|today| state.holds_in(today)) {
            let setter = self.setter(&top);
            setter.set(prefix, state, secrets)?;
            if let Some(today) = &masked {
                setter.end_other_operation(state, today);
            }
        }
        let paths = real
            .zip(today)
            .and_then(|(real, today)| self.paths_that_may_differ(prefix, &real, &today, state));
        top.inner(prefix).zip(paths).ok_or_else(unreadable)
    }

    fn paths_that_may_differ(
        &self,
        prefix: &str,
        real: &Git,
        today: &Status,
        state: &GitState,
    ) -> Option<BTreeSet<String>> {
        let mut paths = BTreeSet::new();
        if today.state.head != state.head {
            let (then, now) = (real.tree_of(state)?, real.tree_of(&today.state)?);
            paths = real.paths(&["diff-tree", "-r", "-z", "--name-only", &then, &now])?;
        }
        for path in &today.dirty {
            if !is_folder(path) {
                paths.insert(path.clone());
                continue;
            }
            let found = scan(&real.folder, path, data_folder_in(&real.folder).as_deref())?;
            let files = found.files.into_keys();
            paths.extend(files.filter(|path| !is_folder(path) && !covers(&today.ignored, path)));
            paths.retain(|path| {
                !found.inner_repositories.iter().any(|inner| path.starts_with(inner))
            });
        }
        Some(paths.iter().map(|path| format!("{prefix}{path}")).collect())
    }

    /// Those of `paths` that belong to the repository at `prefix`, each from its root.
    fn own_paths<'a>(&self, prefix: &str, paths: impl Iterator<Item = &'a String>) -> Vec<String> {
        let owner = |path: &str| self.set.keys().rfind(|it| path.starts_with(*it));
        let own = paths.filter(|path| owner(path).is_some_and(|it| it == prefix));
        own.map(|path| path[prefix.len()..].into()).collect()
    }

    /// Checks out those of `restored` that the trace does not hold. An agent may put `git status`
    /// into its prompt, so the files that are `kept` as they are today must not show there.
    pub fn set_files_back(
        &self,
        restored: &BTreeSet<String>,
        mut kept: BTreeSet<String>,
    ) -> Result<()> {
        kept.extend(self.newer_submodules.iter().map(|it| it.trim_end_matches('/').to_owned()));
        for (prefix, git) in &self.set {
            let unstored =
                restored.iter().filter(|path| !self.history.at_start.contains_key(*path));
            let mut from_git = self.own_paths(prefix, unstored);
            let kept = self.own_paths(prefix, kept.iter());
            if from_git.is_empty() && kept.is_empty() {
                continue;
            }
            let in_index = git.paths(&["ls-files", "-z"]).unwrap_or_default();
            from_git.retain(|path| in_index.contains(path));
            git.run_on(&["checkout-index", "--force"], &from_git).ok_or_else(|| {
                Error::new("git could not put the recorded files back")
                    .hint("run with today's files: add --current '**'")
            })?;
            let (known, unknown): (Vec<_>, Vec<_>) =
                kept.into_iter().partition(|path| in_index.contains(path));
            git.run_on(&["update-index", "--assume-unchanged"], &known);
            let folder = match prefix.as_str() {
                "" => self.site.common_dir_view(),
                _ => self.site.git().and_then(|top| top.private_git_dir(prefix)),
            };
            if let Some(folder) = folder {
                let _ = exclude(&folder, &unknown);
            }
        }
        Ok(())
    }

    /// Makes the change to git of a step that the rerun has skipped.
    pub fn repeat(&self, changed: &GitState, secrets: &mut SecretFilter) -> Result<()> {
        let Some(top) = self.site.git() else { return Ok(()) };
        for (prefix, state) in changed.repositories() {
            if let Err(error) = self.setter(&top).set(prefix, state, secrets) {
                let error =
                    error.hint("let the tool that changed it run again with --tool NAME=run");
                self.fail(error, !state.is_whole() || !self.set.contains_key(prefix), secrets)?;
            }
        }
        Ok(())
    }
}

/// Has git ignore exactly these paths, in the private git directory at `folder`.
pub(super) fn exclude(folder: &Path, paths: &[String]) -> std::io::Result<()> {
    let file =
        place(folder, "info/exclude").map_err(|error| std::io::Error::other(error.message))?;
    let mut patterns = fs::read(&file).unwrap_or_default();
    for path in paths {
        let escape = |c: char| {
            if "\\*?[ ".contains(c) { format!("\\{c}") } else { c.to_string().replace('\n', "?") }
        };
        write!(patterns, "\n/{}\n", path.chars().map(escape).collect::<String>())?;
    }
    fs::create_dir_all(folder.join("info"))?;
    // The file may be a link to a real file, which must not be written through.
    let _ = fs::remove_file(&file);
    fs::write(file, patterns)
}
