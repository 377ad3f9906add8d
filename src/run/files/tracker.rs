//! Records how a run found its project, and what each step changed there.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use serde_json::Value;

use super::entry::{Content, Entry, LARGEST_FILE};
use super::git::{GitState, GitWatch};
use super::glances::Glances;
use super::history::{FileHistory, START_EFFECT, Start, TOUCHED_EFFECT, Version};
use super::limits::{
    MOST_STORED, note_too_many_outside_files, note_too_many_project_files, warn_of_gap,
    warn_of_lost_start,
};
use super::originals::OriginalFiles;
use super::outside::OutsideFiles;
use super::restore::is_log;
use super::scan::{Scan, Stamp, data_folder_in, scan};
use super::site::Site;
use super::survey::{Survey, first_scan};
use super::walk::is_storable;
use crate::base::error::{Error, Result};
use crate::base::os::file_events::CAN_WATCH_READS;
use crate::base::{clock, text};
use crate::run::output::BranchWriter;
use crate::trace::*;

/// Once the versions of one file take this much, only its last is stored as well.
const MOST_BYTES_OF_VERSIONS: usize = 8 << 20;
const SLOW_SCAN: Duration = Duration::from_millis(20);

/// A step that may have changed files.
pub struct Author<'a> {
    pub step: StepId,
    pub agent: &'a str,
    /// A tool's arguments, which often name the file.
    pub arguments: &'a Value,
}

struct StoredVersion {
    hash: blake3::Hash,
    stored_bytes: usize,
}

pub struct FileTracker {
    /// Where Retake finds the files that the run works on.
    view: PathBuf,
    /// The working folder of a run that has no project, as in the home folder. All its files count as
    /// outside one.
    wide_folder: Option<PathBuf>,
    skipped: Option<String>,
    stamps: HashMap<String, Stamp>,
    known: HashMap<String, StoredVersion>,
    /// The files whose newest version waits for the run's end.
    deferred: BTreeSet<String>,
    originals: OriginalFiles,
    outside: OutsideFiles,
    pub(super) git: Option<GitWatch>,
    /// A fork takes its parent's effects over when it first looks for changes.
    parent: Option<Arc<FileHistory>>,
    last_scan: Duration,
    pub glances: Glances,
}

impl FileTracker {
    pub(super) fn new(
        site: &Site,
        found: Scan,
        originals: OriginalFiles,
        state: Option<GitState>,
    ) -> Self {
        let git = site.git().zip(site.common_dir_view()).zip(state);
        let git = git.map(|((git, common_dir), state)| GitWatch::new(git, common_dir, state));
        Self {
            view: site.root_view(),
            wide_folder: site.project.is_too_wide().then(|| site.project.root.clone()),
            skipped: data_folder_in(&site.project.root),
            stamps: found.files,
            known: HashMap::default(),
            deferred: BTreeSet::new(),
            originals,
            outside: OutsideFiles::new(site.outside_folders()),
            git,
            parent: None,
            last_scan: Duration::ZERO,
            glances: Glances::default(),
        }
    }

    /// Stores the start of a run. It gives `None`, with a warning, if the folder is too large.
    pub fn begin(site: &Site, writer: &mut BranchWriter) -> Option<Self> {
        if site.project.is_too_wide() {
            // A command that needs no folder, as the demo's, is recorded at the root.
            if !CAN_WATCH_READS && site.project.root.parent().is_some() {
                let what = format!("{} is not one project's folder", site.project.root.display());
                writer.secrets.warn(Error::new(format!(
                    "{what}, so a rerun sets back only the files that a tool's arguments name or \
                     your own code writes; run the agent in a folder of its own"
                )));
            }
            let originals = OriginalFiles::real(site, BTreeSet::new(), None);
            return Some(Self::new(site, Scan::default(), originals, None));
        }
        let Survey { found, start, to_store, originals } = Survey::of(site, writer)?;
        let mut tracker = Self::new(site, found, originals, start.git.clone());
        Self::store_start_effect(&start, writer);
        for path in to_store {
            if let Some(entry) = Entry::read(&tracker.view.join(&path), &path, &mut writer.secrets)
            {
                tracker.store_start(&entry, writer);
            }
        }
        if let Some(watch) = &mut tracker.git {
            watch.store_start(writer);
        }
        Some(tracker)
    }

    pub(super) fn store_start_effect(start: &Start, writer: &mut BranchWriter) {
        let mut effect = Step::new(Kind::Event, START_EFFECT, MAIN_AGENT);
        effect.output = writer.put_bytes(&serde_json::to_vec(start).unwrap_or_default());
        writer.add_effect(&mut effect);
    }

    /// Goes on from the start of `parent`, to which the files in `restored` have been set back.
    pub fn resume(
        site: &Site,
        parent: Arc<FileHistory>,
        restored: BTreeSet<String>,
        writer: &mut BranchWriter,
    ) -> Option<Self> {
        if parent.start_effects.is_empty() || !site.has_private_folders() {
            return Self::begin(site, writer);
        }
        let state = parent.start.as_ref().and_then(|start| start.git.clone());
        let originals = OriginalFiles::real(site, restored, state.clone());
        let tracker = Self::new(site, first_scan(site, writer)?, originals, state);
        Some(Self { parent: Some(parent), ..tracker })
    }

    /// Takes a file outside the project into the run's files, before the program changes it.
    pub fn follow_outside(&mut self, path: &str) {
        for path in self.outside.files_at(path) {
            if is_storable(&path)
                && !is_log(&path)
                && let Some(stamp) = self.outside.follow(&path)
            {
                self.glances.add(&path, stamp);
                self.stamps.insert(path, stamp);
            }
        }
    }

    /// Follows the files outside the project that a tool is about to be given.
    pub fn follow_named(&mut self, arguments: &Value) {
        for path in self.outside.named_in(arguments, self.wide_folder.as_deref()) {
            self.follow_outside(&path);
        }
    }

    /// The files outside the project whose changes the trace has.
    pub fn kept_outside(&self) -> BTreeSet<PathBuf> {
        self.known.keys().filter(|path| is_outside_project(path)).map(PathBuf::from).collect()
    }

    /// A reply without any of these texts names no file to follow. With no project, any reply may.
    pub fn signs_of_paths(&self) -> Vec<String> {
        if self.wide_folder.is_some() { vec![String::new()] } else { self.outside.signs_of_paths() }
    }

    fn scan(&self) -> Option<Scan> {
        let mut found = Scan::default();
        if self.wide_folder.is_none() {
            found = scan(&self.view, "", self.skipped.as_deref())?;
        }
        found.files.extend(self.outside.stamps());
        Some(found)
    }

    /// Whether looking for changes takes long enough for an agent to feel it.
    pub fn is_slow(&self) -> bool {
        self.last_scan > SLOW_SCAN
    }

    pub(super) fn store_start(&mut self, entry: &Entry, writer: &mut BranchWriter) {
        let mut effect = entry.step(MAIN_AGENT, writer);
        effect.mark(attribute::AT_START, true);
        writer.add_effect(&mut effect);
        self.know(entry);
    }

    /// Notes that this is the file's newest stored version.
    pub(super) fn know(&mut self, entry: &Entry) {
        self.known
            .insert(entry.path.clone(), StoredVersion { hash: entry.hash(), stored_bytes: 0 });
    }

    fn inherit(&mut self, parent: &FileHistory, writer: &mut BranchWriter) -> Result<()> {
        for effect in &parent.start_effects {
            writer.reuse_effect(*effect);
        }
        let mut newest: HashMap<_, _> =
            parent.at_start.iter().map(|(path, it)| (path, it.clone())).collect();
        let shared = writer.shared_steps();
        for change in parent.changes.iter().filter(|change| change.number <= shared) {
            writer.reuse_effect(change.step.id);
            newest.insert(&change.path, Version::Step(change.step.clone()));
        }
        for change in parent.unkept.iter().filter(|change| change.number <= shared) {
            writer.reuse_effect(change.step.id);
        }
        for (path, version) in newest {
            self.known.insert(
                path.clone(),
                StoredVersion { hash: parent.read(path, &version)?.hash(), stored_bytes: 0 },
            );
        }
        if let Some(watch) = &mut self.git {
            watch.inherit_objects(parent, shared, writer);
        }
        for change in parent.git_changes.iter().filter(|change| change.under <= shared) {
            writer.reuse_effect(change.step.id);
            if let Some(watch) = &mut self.git
                && let Some(state) = parent.git_state(change)
            {
                watch.state = state;
            }
        }
        Ok(())
    }

    /// What the file held when the run started. `stamp` is its stamp from then, if it was there.
    fn content_at_start(&self, path: &str, stamp: Option<&Stamp>) -> Option<Content> {
        match stamp {
            None => Some(Content::Absent),
            Some(_) if is_outside_project(path) => self.outside.first_content(path),
            Some(stamp) => self.originals.content(path, stamp),
        }
    }

    fn store_first_version(
        &mut self,
        path: &str,
        stamp: Option<&Stamp>,
        writer: &mut BranchWriter,
    ) {
        if !self.known.contains_key(path)
            && let Some(content) = self.content_at_start(path, stamp)
        {
            self.store_start(&Entry::new(path, &content, &mut writer.secrets), writer);
        }
    }

    fn take_over_from_parent(&mut self, writer: &mut BranchWriter) {
        if let Some(parent) = self.parent.take()
            && let Err(error) = self.inherit(&parent, writer)
        {
            writer.secrets.warn(error);
        }
    }

    /// Stores how each file that a service has changed was at the start, and nothing of what it
    /// holds now. `was_idle` says that no request has been at work since the last glance.
    pub fn glance(&mut self, writer: &mut BranchWriter, was_idle: bool) {
        self.take_over_from_parent(writer);
        let Some(found) = self.scan() else { return };
        for path in self.glances.take(&self.view, &self.stamps, found.files, was_idle) {
            let stamp = self.stamps.get(&path).copied();
            self.store_first_version(&path, stamp.as_ref(), writer);
            let touched = Step::new(Kind::Event, TOUCHED_EFFECT, MAIN_AGENT);
            writer.add_effect(&mut Step { summary: path, ..touched });
        }
    }

    /// Whether a look could give a new whole state, at a cost that the service would not feel.
    pub fn may_take_whole_look(&self) -> bool {
        let rest = 10 * self.last_scan.as_millis() as i64;
        let has_rested = self.glances.last_whole_look().is_none_or(|it| clock::now() - it > rest);
        self.glances.wants_whole_look() && (!self.is_slow() || has_rested)
    }

    /// Notes that the last look for changes was taken while no request was at work.
    pub fn note_whole_look(&mut self) {
        let is_too_large =
            |path: &String| self.stamps.get(path).is_some_and(|it| it.size > LARGEST_FILE);
        self.glances
            .note_look(clock::now(), |path| self.deferred.contains(path) || is_too_large(path));
    }

    /// Stores what has changed since the last look, each file under the likeliest of `authors`.
    pub fn note_changes(&mut self, writer: &mut BranchWriter, authors: &[Author], is_last: bool) {
        self.take_over_from_parent(writer);
        let started = Instant::now();
        if std::mem::take(&mut self.outside.has_overflowed) {
            note_too_many_outside_files(writer);
        }
        let Some(found) = self.scan() else { return note_too_many_project_files(writer) };
        self.last_scan = started.elapsed();
        let before = std::mem::replace(&mut self.stamps, found.files);
        let is_touched = |(path, now): &(&String, &Stamp)| {
            !before.get(*path).is_some_and(|it| it.still_holds(now))
        };
        let touched = self.stamps.iter().filter(is_touched).map(|(path, _)| path);
        let deleted = before.keys().filter(|path| !self.stamps.contains_key(*path));
        let mut paths: BTreeSet<_> =
            touched.chain(deleted).filter(|path| is_storable(path)).cloned().collect();
        if is_last {
            paths.append(&mut self.deferred);
        }
        let mut stored_count = 0;
        for path in &paths {
            if stored_count == MOST_STORED {
                let what =
                    format!("one step changed over {} files", text::count(MOST_STORED as u64));
                warn_of_gap(writer, what, "lack these versions");
                // Their names are enough to remove the new ones, and to miss none of the others.
                if !before.contains_key(path) {
                    self.store_first_version(path, None, writer);
                }
                add_change(unkept_change(path), likeliest_author(path, authors), writer);
            } else if !is_last
                && let Some(known) = self.known.get_mut(path)
                && known.stored_bytes > MOST_BYTES_OF_VERSIONS
            {
                // The last version is then stored even if it equals the one before the gap.
                known.hash = blake3::Hash::from_bytes([0; 32]);
                self.deferred.insert(path.clone());
                add_change(unkept_change(path), likeliest_author(path, authors), writer);
            } else if self.stamps.get(path).is_some_and(|now| now.size > LARGEST_FILE) {
                if before.get(path).is_none_or(|old| old.changed != self.stamps[path].changed) {
                    if before.get(path).is_none_or(|old| old.size <= LARGEST_FILE) {
                        self.store_first_version(path, before.get(path), writer);
                    }
                    let what = format!("{path} is larger than {}", text::bytes(LARGEST_FILE));
                    if self.known.contains_key(path) {
                        warn_of_gap(writer, what, "lack this version");
                    } else {
                        warn_of_lost_start(writer, what);
                    }
                    add_change(unkept_change(path), likeliest_author(path, authors), writer);
                }
            } else if let Some(entry) = self.changed_entry(path, before.get(path), writer) {
                add_change(entry.step(MAIN_AGENT, writer), likeliest_author(path, authors), writer);
                stored_count += 1;
            }
        }
        for effect in self.git.as_mut().map(|watch| watch.look(writer)).unwrap_or_default() {
            add_change(effect, authors.last(), writer);
        }
    }

    /// The file, if it is not as it was last stored. Its first change stores its start too.
    fn changed_entry(
        &mut self,
        path: &str,
        stamp: Option<&Stamp>,
        writer: &mut BranchWriter,
    ) -> Option<Entry> {
        let file = self.outside.view_of(path).map_or(self.view.join(path), PathBuf::from);
        let entry = Entry::read(&file, path, &mut writer.secrets)?;
        let hash = entry.hash();
        if !self.known.contains_key(path) {
            match self
                .content_at_start(path, stamp)
                .map(|it| Entry::new(path, &it, &mut writer.secrets))
            {
                Some(first) if first.hash() == hash => return None,
                Some(first) => self.store_start(&first, writer),
                // A file that was written just before the run looks touched, though its time is the same.
                None if stamp.map(|it| it.changed)
                    == self.stamps.get(path).map(|it| it.changed) =>
                {
                    return None;
                }
                None => warn_of_lost_start(writer, format!("{path} changed before it was read")),
            }
        }
        let last = self.known.get(path);
        if last.is_some_and(|last| last.hash == hash) {
            return None;
        }
        let stored_bytes = last.map_or(0, |last| last.stored_bytes) + entry.size();
        self.known.insert(path.into(), StoredVersion { hash, stored_bytes });
        Some(entry)
    }
}

/// An effect that says that the file has changed, without its content.
fn unkept_change(path: &str) -> Step {
    let summary = "changed, and too large to keep".into();
    Step { summary, ..Step::new(Kind::State, format!("{FILE_PREFIX}{path}"), MAIN_AGENT) }
}

fn likeliest_author<'a>(path: &str, authors: &'a [Author<'a>]) -> Option<&'a Author<'a>> {
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or(path);
    let named = authors.iter().rfind(|author| author.arguments.to_string().contains(name));
    named.or(authors.last())
}

fn add_change(mut effect: Step, author: Option<&Author>, writer: &mut BranchWriter) {
    if let Some(author) = author {
        effect.parent = Some(author.step);
        effect.agent = author.agent.into();
    }
    writer.add_effect(&mut effect);
}
