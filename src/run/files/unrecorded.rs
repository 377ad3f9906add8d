//! Lists the user's files outside the project that changed during a recording without being kept.
//!
//! A script or a library may write any file, and nothing can set that back. Another program may have
//! made the change too, so the list is private, and only a rerun that reads such a file fails.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::database::database_of;
use super::project::Project;
use super::scan::Stamp;
use super::user_files::UserFiles;
use crate::base::clock;
use crate::base::os::file_events::CAN_WATCH_READS;
use crate::run::output::BranchWriter;
use crate::secrets::CopyCipher;
use crate::store::Trace;
use crate::trace::{Branch, attribute};

/// A home folder can be of any size, so the search takes the nearest folders first and then stops.
const LONGEST_SEARCH: Duration = Duration::from_millis(500);
const MOST_FILES: usize = 1000;

struct Search<'a> {
    user_files: UserFiles,
    /// When the recording began, in milliseconds.
    since: i64,
    /// The files outside the project that the trace holds.
    recorded: &'a BTreeSet<PathBuf>,
    deadline: Instant,
    folders: VecDeque<PathBuf>,
    found: Vec<PathBuf>,
}

impl Search<'_> {
    fn is_over(&self) -> bool {
        self.found.len() >= MOST_FILES || Instant::now() > self.deadline
    }

    fn is_recent(&self, time: Option<SystemTime>) -> bool {
        time.is_some_and(|time| clock::of_system_time(time) >= self.since)
    }

    fn holds_recorded(&self, path: &Path) -> bool {
        self.recorded.range(path.to_owned()..).next().is_some_and(|it| it.starts_with(path))
    }

    fn look_into(&mut self, folder: &Path) {
        let (mut has_new_entry, mut has_other_list) = (false, false);
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if self.is_over() {
                return;
            }
            let (path, Ok(found)) = (entry.path(), entry.metadata()) else { continue };
            let is_new = self.is_recent(found.created().ok());
            has_new_entry |= is_new;
            if entry.file_name() == ".git" && self.user_files.has_list_of(folder) {
                self.look_at_repository(&path);
            } else if found.is_dir() && self.user_files.has_folder(&path) {
                has_other_list |= is_new && !self.holds_recorded(&path);
                self.folders.push_back(path);
            } else if found.is_file() && self.is_unrecorded(&path, &found) {
                has_other_list |= is_new;
                // A new file with nothing in it is a lock or a marker.
                if !is_new || found.len() > 0 {
                    self.found.push(path);
                }
            }
        }
        // A file that is gone shows only as a change of its folder that nothing else accounts for.
        has_other_list |= !has_new_entry
            && self.is_recent(fs::metadata(folder).and_then(|it| it.modified()).ok())
            && !self.holds_recorded(folder);
        if has_other_list && self.user_files.has_list_of(folder) {
            self.found.push(folder.into());
        }
    }

    /// Every command of git reads `HEAD`, which therefore stands for a repository's new commits.
    fn look_at_repository(&mut self, git_dir: &Path) {
        if self.is_recent(Stamp::of(&git_dir.join("logs/HEAD")).map(|it| it.changed)) {
            self.found.push(git_dir.join("HEAD"));
        }
    }

    /// A database stands for its log, and reading one makes files beside it that change nothing.
    fn is_unrecorded(&self, file: &Path, found: &Metadata) -> bool {
        let Some(name) = file.to_str() else { return false };
        self.is_recent(Some(Stamp::of_found(file, found).changed))
            && database_of(Path::new("/"), name).is_none()
            && !self.recorded.contains(file)
            && self.user_files.has_file(file)
    }
}

/// The files, and the folders with another list, that have changed since the time `since`.
fn search(project: &Project, since: i64, recorded: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let user_files = UserFiles::outside(project);
    let mut search = Search {
        folders: user_files.top_folders().into(),
        deadline: Instant::now() + LONGEST_SEARCH,
        found: Vec::new(),
        user_files,
        since,
        recorded,
    };
    let mut seen = BTreeSet::new();
    while let Some(folder) = search.folders.pop_front().filter(|_| !search.is_over()) {
        if seen.insert(folder.clone()) {
            search.look_into(&folder);
        }
    }
    search.found
}

/// Stores the list at the end of a recording that began at `since`.
pub fn store_unrecorded(
    project: &Project,
    since: i64,
    recorded: &BTreeSet<PathBuf>,
    writer: &mut BranchWriter,
) {
    if !CAN_WATCH_READS {
        return;
    }
    let paths = search(project, since, recorded);
    if let Some(json) = serde_json::to_vec(&paths).ok().filter(|_| !paths.is_empty()) {
        let encrypted = writer.secrets.masker.copy_cipher().encrypt(&json);
        writer.set_branch_attribute(attribute::UNRECORDED, hex::encode(encrypted));
    }
}

/// The list of `recording`. One that is still running, or that was killed, has none stored, so all
/// that has changed until now counts.
pub fn unrecorded_paths(
    trace: &Trace,
    recording: &Branch,
    project: &Project,
    recorded: &BTreeSet<PathBuf>,
) -> Vec<PathBuf> {
    if recording.ending.is_none() && CAN_WATCH_READS {
        return search(project, recording.created, recorded);
    }
    let stored = || {
        let encrypted = hex::decode(recording.attributes.get(attribute::UNRECORDED)?).ok()?;
        serde_json::from_slice(&CopyCipher::new(trace.salt()).decrypt(&encrypted)?).ok()
    };
    stored().unwrap_or_default()
}
