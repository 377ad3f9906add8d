//! Follows a run's repository, and gives the effects that store what has changed in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::objects::{MOST_BYTES, MOST_OBJECTS, Search, fit_limits};
use super::{Git, GitState};
use crate::base::error::Error;
use crate::base::text;
use crate::run::files::history::{FileHistory, GIT_EFFECT};
use crate::run::files::scan::Stamp;
use crate::run::output::BranchWriter;
use crate::trace::*;

/// One of these in a git directory changes whenever the state does. The first is the directory.
const TELLING_FILES: [&str; 9] = [
    "",
    "HEAD",
    "index",
    "logs/HEAD",
    "logs/refs/stash",
    "refs/heads",
    "refs/tags",
    "reftable",
    "rebase-merge",
];

pub struct GitWatch {
    git: Git,
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    /// The newest state that the branch holds.
    pub state: GitState,
    /// For each repository, revisions whose objects it had at the start, or that have been stored.
    known: BTreeMap<String, BTreeSet<String>>,
    stored: BTreeSet<String>,
}

impl GitState {
    pub fn effect(&self, writer: &mut BranchWriter) -> Step {
        let mut effect = Step::new(Kind::State, GIT_EFFECT, MAIN_AGENT);
        effect.output = writer.put_bytes(&serde_json::to_vec(self).unwrap_or_default());
        effect.summary = self.describe();
        effect
    }

    /// Git leaves a commit's files out of a list only if it is told of the commit's tree too.
    fn head_tree(&self) -> Option<String> {
        self.head.as_ref().filter(|head| super::is_id(head)).map(|head| format!("{head}^{{tree}}"))
    }

    fn revisions(&self) -> BTreeSet<String> {
        self.tips().into_iter().map(String::from).chain(self.head_tree()).collect()
    }
}

impl GitWatch {
    /// `common_dir` is where Retake finds the branches of the outermost repository.
    pub fn new(git: Git, common_dir: PathBuf, state: GitState) -> Self {
        let mut folders = BTreeSet::from([common_dir]);
        for (prefix, _) in state.repositories() {
            folders.extend(git.inner(prefix).and_then(|it| it.git_dir()).map(|it| git.view(&it)));
        }
        let files = folders.iter().flat_map(|folder| TELLING_FILES.map(|name| folder.join(name)));
        let stamps = files.map(|file| (file.clone(), Stamp::of(&file))).collect();
        let mut watch = Self {
            git,
            stamps,
            state: state.clone(),
            known: BTreeMap::new(),
            stored: BTreeSet::new(),
        };
        watch.count_from(&state);
        watch
    }

    /// Takes it that whoever reruns the branch has the commits of `start`, and no later ones.
    pub fn count_from(&mut self, start: &GitState) {
        let each = start.repositories().map(|(prefix, state)| (prefix.into(), state.revisions()));
        self.known = each.collect();
    }

    /// Gives the branch the objects that `parent` had after the step with this number.
    pub fn inherit_objects(
        &mut self,
        parent: &FileHistory,
        last: usize,
        writer: &mut BranchWriter,
    ) {
        for (id, effect) in &parent.git_objects {
            if effect.under <= last || effect.step.is(attribute::AT_START) {
                writer.reuse_effect(effect.step.id);
                self.stored.insert(id.clone());
            }
        }
    }

    /// Stores what the index and the operation need at the start, and no branch holds.
    pub fn store_start(&mut self, writer: &mut BranchWriter) {
        let start = self.state.clone();
        for (prefix, state) in start.repositories() {
            let paths: BTreeMap<_, _> = state.staged_blobs().collect();
            let commits = state.operation.iter().flat_map(|operation| operation.commits());
            let tips = paths.keys().copied().chain(commits).collect();
            let known = state.head.iter().cloned().chain(state.head_tree()).collect();
            let search = Search { prefix, tips, known: &known, paths };
            // Without them the user's own repository still serves, so a failure needs no warning.
            let effects =
                self.new_objects(&search, &["--not", "--branches", "--tags", "--remotes"], writer);
            for mut effect in effects.unwrap_or_default() {
                effect.mark(attribute::AT_START, true);
                writer.add_effect(&mut effect);
            }
        }
    }

    /// The effects for the objects that are not stored yet, unless they are too many.
    fn new_objects(
        &mut self,
        search: &Search,
        more: &[&str],
        writer: &mut BranchWriter,
    ) -> Option<Vec<Step>> {
        if search.tips.is_empty() {
            return Some(Vec::new());
        }
        let git = self.git.inner(search.prefix)?;
        let mut objects = git.find_objects(search, more)?;
        objects.retain(|object| !self.stored.contains(&object.id));
        if !fit_limits(&objects) {
            return None;
        }
        let effects = git.effects_of(&objects, writer)?;
        self.stored.extend(objects.into_iter().map(|object| object.id));
        Some(effects)
    }

    fn may_have_changed(&mut self) -> bool {
        let mut has_changed = false;
        for (file, stamp) in &mut self.stamps {
            let now = Stamp::of(file);
            has_changed |= match (*stamp, now) {
                (Some(before), Some(now)) => !before.still_holds(&now),
                (before, now) => before != now,
            };
            *stamp = now;
        }
        has_changed
    }

    /// The effects for the state and its new objects, if it has changed since the last look.
    pub fn look(&mut self, writer: &mut BranchWriter) -> Vec<Step> {
        let mut effects = Vec::new();
        let state = if self.may_have_changed() { self.git.state() } else { None };
        let state = state.map(|state| state.masked(&mut writer.secrets.masker));
        let Some(state) = state.filter(|state| *state != self.state) else { return effects };
        let before = std::mem::replace(&mut self.state, state.clone());
        for (prefix, state) in state.repositories() {
            // A submodule that the run checked out has all of its objects from elsewhere.
            let mut known = self.known.remove(prefix).unwrap_or_else(|| state.revisions());
            let old = before.repositories().find(|(it, _)| *it == prefix);
            let mut tips = &state.tips() - &old.map(|(_, old)| old.tips()).unwrap_or_default();
            tips.retain(|tip| !known.contains(*tip));
            let search =
                Search { prefix, tips, known: &known, paths: state.staged_blobs().collect() };
            // What a large pull has brought can be fetched again.
            let found = self.new_objects(&search, &[], writer);
            match found.or_else(|| self.new_objects(&search, &["--not", "--remotes"], writer)) {
                Some(objects) => effects.extend(objects),
                None => writer.secrets.warn(Error::new(format!(
                    "one step gave git over {} objects or {}, so a rerun needs a repository that has them",
                    text::count(MOST_OBJECTS as u64),
                    text::bytes(MOST_BYTES),
                ))),
            }
            let Search { tips, .. } = search;
            let tips: Vec<_> = tips.into_iter().map(String::from).collect();
            known.extend(tips.into_iter().chain(state.head_tree()));
            self.known.insert(prefix.into(), known);
        }
        effects.push(state.effect(writer));
        effects
    }
}
