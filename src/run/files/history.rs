//! What a branch knows of its files: how its run found them, and each change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::git::{GitState, OBJECT_EFFECT};
use super::logged_facts::LoggedFacts;
use super::project::Project;
use super::scan::is_folder;
use super::snapshot::read_snapshot;
use crate::analysis::effects::{Effect, Effects};
use crate::base::error::Result;
use crate::base::home;
use crate::base::text::plural;
use crate::store::Trace;
use crate::trace::*;

/// The name of the effect that holds a `Start`.
pub const START_EFFECT: &str = "start";
/// The name of an effect that holds a new `GitState`.
pub const GIT_EFFECT: &str = "git";

/// The name of an effect that says that a service has changed the file in its summary.
pub const TOUCHED_EFFECT: &str = "touched";

/// The name of an effect that says that the project has too many files to follow.
pub const TOO_MANY_EFFECT: &str = "too-many-files";

/// How a run found its project. Paths are from the project's root.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    /// Where the command ran, with a slash after each part.
    pub subfolder: String,
    #[serde(skip_serializing_if = "is_default")]
    pub git: Option<GitState>,
    /// The files that are not as HEAD has them, stored or not. Outside a repository, all files.
    pub dirty: BTreeSet<String>,
    /// `dirty` is not known, so only the stored files are set back.
    #[serde(skip_serializing_if = "is_default")]
    pub is_partial: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub empty_folders: BTreeSet<String>,
    /// The home folder, whose files a rerun on another machine has in its own.
    #[serde(skip_serializing_if = "is_default")]
    pub home: Option<PathBuf>,
}

impl Start {
    /// The path that a file outside the project has on this machine.
    pub(super) fn on_this_machine(&self, path: &str) -> String {
        let home = home::of_user();
        let rest = self.home.as_ref().and_then(|then| Path::new(path).strip_prefix(then).ok());
        match home.zip(rest) {
            Some((home, rest)) if is_folder(path) => format!("{}/", home.join(rest).display()),
            Some((home, rest)) => home.join(rest).display().to_string(),
            None => path.into(),
        }
    }

    /// Takes out of `paths` each file that the project's repository has as it was then.
    pub(super) fn remove_committed(&self, project: &Project, paths: &mut Vec<&str>) {
        let repository = project.git().zip(self.git.as_ref()).filter(|_| !paths.is_empty());
        let Some((git, state)) = repository else { return };
        let committed = git.files_in(state);
        paths.retain(|path| !committed.contains(*path) || self.dirty.contains(*path));
    }
}

/// A file's content, which is read when it is needed.
#[derive(Debug, Clone)]
pub enum Version {
    Step(Arc<Step>),
    InSnapshot(Entry),
}

#[derive(Debug, Clone)]
pub struct FileChange {
    pub path: String,
    /// The number of the step that made it.
    pub number: usize,
    /// The effect that holds the file, or in a log the tool's step.
    pub step: Arc<Step>,
    /// In a log, the file afterwards.
    pub rebuilt: Option<Entry>,
    /// The log shows the file only later, so the step is the likeliest to have changed it.
    pub is_inferred: bool,
}

impl FileChange {
    pub fn new(path: &str, number: usize, step: Arc<Step>) -> Self {
        Self { path: path.into(), number, step, rebuilt: None, is_inferred: false }
    }
}

#[derive(Clone)]
pub struct FileHistory {
    pub trace: Trace,
    pub(super) start: Option<Start>,
    /// The effects that tell of the start, which a fork shares.
    pub(super) start_effects: Vec<StepId>,
    pub(super) at_start: BTreeMap<String, Version>,
    pub(super) changes: Vec<FileChange>,
    pub(super) git_changes: Vec<Effect>,
    /// The objects that git was given, by their ids.
    pub(super) git_objects: BTreeMap<String, Effect>,
    /// The changes to files that were too large to keep, or that a log does not give whole.
    pub(super) unkept: Vec<FileChange>,
    pub(super) logged: Option<LoggedFacts>,
    /// The files that a service has changed, whether or not a version of them is stored.
    pub(super) touched: BTreeSet<String>,
    /// When the run found its files as `start` has them.
    pub(super) started: Option<i64>,
    pub(super) has_too_many_files: bool,
}

impl FileHistory {
    pub fn of_effects(trace: &Trace, effects: &Effects) -> Result<Self> {
        let mut history = Self {
            trace: trace.clone(),
            start: None,
            start_effects: Vec::new(),
            at_start: BTreeMap::new(),
            changes: Vec::new(),
            git_changes: Vec::new(),
            git_objects: BTreeMap::new(),
            unkept: Vec::new(),
            logged: None,
            touched: BTreeSet::new(),
            started: None,
            has_too_many_files: false,
        };
        for effect in effects.all() {
            let step = &effect.step;
            match (step.file(), step.name.as_str(), step.output) {
                (Some(path), ..) if step.is(attribute::AT_START) => {
                    history.at_start.entry(path.into()).or_insert(Version::Step(step.clone()));
                    history.start_effects.push(step.id);
                }
                (Some(path), _, body) => {
                    let list =
                        if body.is_some() { &mut history.changes } else { &mut history.unkept };
                    list.push(FileChange::new(path, effect.under, step.clone()));
                }
                (_, START_EFFECT, Some(body)) => {
                    history.start = serde_json::from_slice(&trace.body(body)?).ok();
                    history.started = step.started;
                    history.start_effects.push(step.id);
                }
                (_, TOO_MANY_EFFECT, _) => {
                    history.has_too_many_files = true;
                    history.start_effects.push(step.id);
                }
                (_, TOUCHED_EFFECT, _) => {
                    history.touched.insert(step.summary.clone());
                    history.start_effects.push(step.id);
                }
                (_, GIT_EFFECT, _) => history.git_changes.push(effect.clone()),
                (_, OBJECT_EFFECT, _) if let Some(id) = step.attributes.get(attribute::OBJECT) => {
                    history.git_objects.entry(id.clone()).or_insert(effect.clone());
                }
                _ => {}
            }
        }
        Ok(history)
    }

    /// A branch without effects can still have a snapshot, whose changes are numbered steps.
    pub fn of_branch(trace: &Trace, branch: BranchId) -> Result<Self> {
        let mut history = Self::of_effects(trace, &Effects::of(trace, branch))?;
        let timeline = trace.timeline(branch);
        let first = timeline.get(1).map(|first| read_snapshot(trace, &trace.step(first)));
        let snapshot = first.transpose()?.unwrap_or_default();
        if history.start.is_some() || snapshot.is_empty() {
            return Ok(history);
        }
        let dirty = snapshot.iter().map(|entry| entry.path.clone()).collect();
        history.start = Some(Start { dirty, ..Start::default() });
        history.at_start =
            snapshot.into_iter().map(|it| (it.path.clone(), Version::InSnapshot(it))).collect();
        for (number, step) in trace.steps(&timeline) {
            if let Some(path) = step.file().filter(|path| !path.starts_with('/')).map(String::from)
            {
                history
                    .at_start
                    .entry(path.clone())
                    .or_insert(Version::InSnapshot(Entry::absent(&path)));
                history.changes.push(FileChange::new(&path, number, step));
            }
        }
        Ok(history)
    }

    /// The history for a rerun of a service. It starts with the changes that were stored until
    /// `time`, and makes all later ones itself.
    pub fn of_service_at(mut self, time: Option<i64>) -> Self {
        for change in std::mem::take(&mut self.changes) {
            if time.is_some() && change.step.started <= time {
                self.start_effects.push(change.step.id);
                self.at_start.insert(change.path, Version::Step(change.step));
            }
        }
        self.unkept.clear();
        self.git_changes.clear();
        self
    }

    /// The part of the history below the run's own folder, for a project that has it at `subfolder`.
    pub fn moved_to(mut self, subfolder: &str) -> Self {
        let Some(start) = self.start.as_mut().filter(|start| start.subfolder != subfolder) else {
            return self;
        };
        let old = std::mem::take(&mut start.subfolder);
        let home = start.home.take();
        *start = Start { subfolder: subfolder.into(), is_partial: true, home, ..Start::default() };
        let moved = |path: &str| match is_outside_project(path) {
            true => Some(path.to_owned()),
            false => Some(format!("{subfolder}{}", path.strip_prefix(&old)?)),
        };
        self.at_start =
            self.at_start.into_iter().filter_map(|(path, it)| Some((moved(&path)?, it))).collect();
        let moved_change = |it: FileChange| Some(FileChange { path: moved(&it.path)?, ..it });
        self.changes = self.changes.into_iter().filter_map(moved_change).collect();
        self.unkept = self.unkept.into_iter().filter_map(moved_change).collect();
        self.touched = self.touched.iter().filter_map(|path| moved(path)).collect();
        self.start_effects.clear();
        self.git_objects.clear();
        self.git_changes.clear();
        self
    }

    /// The files outside the project that a rerun sets back.
    pub fn outside_paths(&self) -> Vec<&str> {
        self.at_start.keys().map(String::as_str).filter(|path| is_outside_project(path)).collect()
    }

    /// The history without the files that lie outside the project.
    pub(super) fn of_project(mut self) -> Self {
        self.at_start.retain(|path, _| !is_outside_project(path));
        self.changes.retain(|change| !is_outside_project(&change.path));
        self.unkept.retain(|change| !is_outside_project(&change.path));
        self.touched.retain(|path| !is_outside_project(path));
        self
    }

    /// The history with only the files that lie outside the project.
    pub fn without_project(mut self) -> Self {
        self.start = None;
        self.at_start.retain(|path, _| is_outside_project(path));
        self.changes.retain(|change| is_outside_project(&change.path));
        self.unkept.retain(|change| is_outside_project(&change.path));
        self.touched.retain(|path| is_outside_project(path));
        self.git_changes.clear();
        self
    }

    /// Where the run's folder is in its project, with a slash after each part.
    pub fn subfolder(&self) -> &str {
        self.start.as_ref().map_or("", |start| &start.subfolder)
    }

    /// The files that come from the trace, after the step with this number.
    pub fn paths_until(&self, number: usize) -> BTreeSet<&str> {
        let changes = self.changes.iter().filter(|change| change.number <= number);
        changes.map(|change| &change.path).chain(self.at_start.keys()).map(String::as_str).collect()
    }

    pub fn has_start(&self) -> bool {
        self.start.is_some()
    }

    pub(super) fn read(&self, path: &str, version: &Version) -> Result<Entry> {
        let entry = match version {
            Version::Step(step) => Entry::of_step(&self.trace, step)?,
            Version::InSnapshot(entry) => Some(entry.clone()),
        };
        Ok(entry.map_or(Entry::absent(path), |entry| Entry { path: path.into(), ..entry }))
    }

    pub(super) fn read_change(&self, change: &FileChange) -> Result<Entry> {
        match &change.rebuilt {
            Some(entry) => Ok(entry.clone()),
            None => self.read(&change.path, &Version::Step(change.step.clone())),
        }
    }

    /// The file as the run found it, or `None` if that is not stored.
    pub(super) fn read_start(&self, path: &str) -> Result<Option<Entry>> {
        self.at_start.get(path).map(|version| self.read(path, version)).transpose()
    }

    pub(super) fn git_state(&self, effect: &Effect) -> Option<GitState> {
        serde_json::from_slice(&self.trace.body(effect.step.output?).ok()?).ok()
    }

    pub fn changed_paths(&self) -> BTreeSet<&str> {
        let too_large = self.unkept.iter().filter(|_| self.logged.is_none());
        let paths = self.changes.iter().chain(too_large).map(|change| &change.path);
        paths.chain(&self.touched).map(String::as_str).collect()
    }

    /// The files whose text after the step with this number is not held.
    pub(super) fn unkept_at(&self, number: usize) -> BTreeSet<&str> {
        let mut unkept = BTreeMap::new();
        for change in self.unkept.iter().filter(|change| change.number <= number) {
            unkept.insert(change.path.as_str(), change.number);
        }
        for change in self.changes.iter().filter(|change| change.number <= number) {
            if unkept.get(change.path.as_str()).is_some_and(|lost| *lost <= change.number) {
                unkept.remove(change.path.as_str());
            }
        }
        unkept.into_keys().collect()
    }

    /// The files that the run changed, and that cannot be set back.
    pub fn paths_without_start(&self) -> BTreeSet<&str> {
        let paths = self.changes.iter().chain(&self.unkept).map(|change| change.path.as_str());
        let paths = paths.chain(self.touched.iter().map(String::as_str));
        paths.filter(|path| !self.at_start.contains_key(*path)).collect()
    }

    /// The files that the run found with secrets in them, which only the user's own copies still have.
    pub fn masked_at_start(&self) -> Result<Vec<&str>> {
        let mut paths = Vec::new();
        for (path, version) in &self.at_start {
            if self.read(path, version)?.has_placeholders() {
                paths.push(path.as_str());
            }
        }
        Ok(paths)
    }

    /// The changed files whose content the repository's readers are not meant to see: those outside
    /// the project, and those that git ignores and that held something before the run.
    pub fn private_files(&self, project: &Project) -> Result<Vec<&str>> {
        let start = self.start.clone().unwrap_or_default();
        let mut private = Vec::new();
        for path in self.changed_paths() {
            if is_folder(path) || start.dirty.contains(path) {
                continue;
            }
            let content = self.read_start(path)?.map(|entry| entry.content).unwrap_or_default();
            if is_outside_project(path) || (!content.is_null() && content != "") {
                private.push(path);
            }
        }
        start.remove_committed(project, &mut private);
        Ok(private)
    }

    /// The text that a file had before the change with this id, if it was text.
    pub fn text_before(&self, change: StepId) -> Option<String> {
        let position = self.changes.iter().position(|it| it.step.id == change)?;
        let path = &self.changes[position].path;
        let entry = match self.changes[..position].iter().rfind(|it| it.path == *path) {
            Some(earlier) => self.read_change(earlier).ok()?,
            None => self.read_start(path).ok()??,
        };
        entry.content.as_str().map(String::from)
    }
}

/// The files whose content a trace holds, which is what someone who gets a copy can read.
#[derive(Debug, Clone, Default, Serialize)]
pub struct CarriedFiles(pub BTreeSet<String>);

impl CarriedFiles {
    const MOST_NAMED: usize = 12;

    pub fn of(trace: &Trace, branches: &[BranchId]) -> Result<Self> {
        let mut paths = BTreeSet::new();
        let mut ids = BTreeSet::new();
        for timeline in branches.iter().flat_map(|it| [trace.timeline(*it), trace.effects(*it)]) {
            ids.extend(timeline.iter().map(|(_, id)| id));
        }
        for step in ids.into_iter().map(|id| trace.step(id)) {
            paths.extend(read_snapshot(trace, &step)?.into_iter().map(|entry| entry.path));
            paths.extend(step.output.and(step.blob_of()).map(String::from));
            if let Some(entry) = Entry::of_step(trace, &step)?
                .filter(|it| !it.content.is_null() && !is_folder(&it.path))
            {
                paths.insert(entry.path);
            }
        }
        Ok(Self(paths))
    }

    /// A label and a value, unless there is no such file.
    pub fn row(&self) -> Option<(&'static str, String)> {
        let named: Vec<_> = self.0.iter().take(Self::MOST_NAMED).map(String::as_str).collect();
        let more =
            if self.0.len() > named.len() { ", … (`retake files --all` lists them)" } else { "" };
        let value = format!("{}: {}{more}", plural(self.0.len(), "file"), named.join(", "));
        (!named.is_empty()).then_some(("carries", value))
    }
}
