//! Lists the user's files outside the project that changed during a recording without being kept.
//!
//! A script or a library may write any file, and nothing can set that back. Another program may have
//! made the change too, so the list is private, and only a rerun that reads such a file fails.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{DirEntry, Metadata};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::project::Project;
use super::scan::Stamp;
use super::user_files::UserFiles;
use crate::base::clock;
use crate::base::os::file_events::CAN_WATCH_READS;
use crate::run::output::BranchWriter;
use crate::secrets::CopyCipher;
use crate::store::Trace;
use crate::trace::{Branch, attribute};

const MOST_FILES: usize = 1000;
/// The names from a recording's start stay in memory until its end.
const MOST_REMEMBERED_NAMES: usize = 50_000;

/// A file that has changed, or a folder whose list has.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UnrecordedChange {
    pub path: String,
    /// It is new and empty, as a lock is, so all that can matter is that it is there.
    pub is_marker: bool,
}

/// The names in each folder.
type Lists = HashMap<PathBuf, BTreeSet<OsString>>;

struct Search<'a> {
    user_files: &'a UserFiles,
    /// When the recording ran, in milliseconds.
    time: RangeInclusive<i64>,
    /// The lists from its start, as far as they are known.
    lists: &'a Lists,
    /// The files outside the project that the trace holds.
    recorded: &'a BTreeSet<PathBuf>,
    found: Vec<UnrecordedChange>,
}

impl Search<'_> {
    fn run(mut self) -> Vec<UnrecordedChange> {
        self.user_files.walk(|folder, entries| {
            self.look_into(folder, entries);
            self.found.len() < MOST_FILES
        });
        self.found.truncate(MOST_FILES);
        self.found
    }

    fn add(&mut self, path: &Path, is_marker: bool) {
        self.found
            .extend(path.to_str().map(|path| UnrecordedChange { path: path.into(), is_marker }));
    }

    fn is_in_time(&self, time: SystemTime) -> bool {
        self.time.contains(&clock::of_system_time(time))
    }

    /// Whether the trace holds the file, or a file in the folder.
    fn is_recorded(&self, path: &Path) -> bool {
        self.recorded.range(path.to_owned()..).next().is_some_and(|it| it.starts_with(path))
    }

    fn is_new(&self, folder: &Path, entry: &DirEntry, found: &Metadata) -> bool {
        match self.lists.get(folder) {
            Some(names) => !names.contains(&entry.file_name()),
            None => found.created().is_ok_and(|time| self.is_in_time(time)),
        }
    }

    fn look_into(&mut self, folder: &Path, entries: &[DirEntry]) {
        let mut gone = self.lists.get(folder).cloned().unwrap_or_default();
        let mut has_new_entry = false;
        for entry in entries {
            gone.remove(&entry.file_name());
            let (path, Ok(found)) = (entry.path(), entry.metadata()) else { continue };
            if self.is_recorded(&path) {
                continue;
            }
            let is_new = self.is_new(folder, entry, &found);
            has_new_entry |= is_new;
            let is_marker = is_new && (found.is_dir() || found.len() == 0);
            if is_marker && self.user_files.is_temporary(folder) {
                continue;
            }
            let has_changed = || self.is_in_time(Stamp::of_found(&path, &found).changed);
            if is_marker || (found.is_file() && has_changed()) {
                self.add(&path, is_marker);
            }
        }
        let has_lost_entry = gone.iter().any(|name| !self.is_recorded(&folder.join(name)));
        if !self.user_files.has_list_of(folder) {
            return;
        }
        if has_new_entry || has_lost_entry {
            self.add(folder, false);
        }
        // Every command of git reads `HEAD`, which therefore stands for a repository's new commits.
        let git_dir = folder.join(".git");
        if Stamp::of(&git_dir.join("logs/HEAD")).is_some_and(|it| self.is_in_time(it.changed))
            && self.user_files.is_other_repository(&git_dir)
        {
            self.add(&git_dir.join("HEAD"), false);
        }
    }
}

/// What a recording notes at its start, to tell at its end what has changed.
pub struct OutsideAtStart {
    user_files: UserFiles,
    time: i64,
    lists: Lists,
}

impl OutsideAtStart {
    /// There is none on a system where no rerun could use the list.
    pub fn look(project: &Project) -> Option<Self> {
        let user_files = CAN_WATCH_READS.then(|| UserFiles::outside(project))?;
        let (mut lists, mut count) = (Lists::new(), 0);
        user_files.walk(|folder, entries| {
            count += entries.len();
            lists.insert(folder.into(), entries.iter().map(DirEntry::file_name).collect());
            count < MOST_REMEMBERED_NAMES
        });
        Some(Self { user_files, time: clock::now(), lists })
    }

    /// Stores what has changed since, other than the `recorded` files.
    pub fn store_changes(&self, recorded: &BTreeSet<PathBuf>, writer: &mut BranchWriter) {
        let Self { user_files, lists, .. } = self;
        let time = self.time..=i64::MAX;
        let found = Search { user_files, time, lists, recorded, found: Vec::new() }.run();
        if let Some(json) = serde_json::to_vec(&found).ok().filter(|_| !found.is_empty()) {
            let encrypted = writer.secrets.masker.copy_cipher().encrypt(&json);
            writer.set_branch_attribute(attribute::UNRECORDED, hex::encode(encrypted));
        }
    }
}

/// The list of `recording`. One that has not ended has none stored, so it is searched for now.
pub fn unrecorded_files(
    trace: &Trace,
    recording: &Branch,
    project: &Project,
    recorded: &BTreeSet<PathBuf>,
) -> Vec<UnrecordedChange> {
    let stored = || {
        let encrypted = hex::decode(recording.attributes.get(attribute::UNRECORDED)?).ok()?;
        serde_json::from_slice(&CopyCipher::new(trace.salt()).decrypt(&encrypted)?).ok()
    };
    let last_step_began = || {
        let (_, last) = trace.timeline(recording.id).iter().next_back()?;
        trace.step(last).started
    };
    if recording.ending.is_some() || !CAN_WATCH_READS {
        return stored().unwrap_or_default();
    }
    let end = match trace.has_running_writer(recording) {
        true => i64::MAX,
        false => last_step_began().unwrap_or(recording.created),
    };
    let (user_files, lists) = (&UserFiles::outside(project), &Lists::new());
    Search { user_files, time: recording.created..=end, lists, recorded, found: Vec::new() }.run()
}
