//! Lists a project's files with what shows that they have changed, and reads none of them.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::database::{database_of, logs_of};
use crate::base::os;

/// A scan gives up here: such a folder is no project's.
pub const MOST_FILES: usize = 200_000;
/// A file written this recently can be written again without its time changing.
const SETTLING: Duration = Duration::from_millis(100);
/// What tools fetch or derive is no part of a run's state.
const DERIVED_FOLDERS: [&str; 3] = [".git", "node_modules", "__pycache__"];
const MARKS_OF_DERIVED_FOLDERS: [&str; 3] = ["pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub changed: SystemTime,
    pub size: u64,
    pub is_link: bool,
    pub is_executable: bool,
    is_settled: bool,
}

impl Stamp {
    /// The stamp of every folder, since all that matters is that the folder is there.
    const FOLDER: Self = Self {
        changed: SystemTime::UNIX_EPOCH,
        size: 0,
        is_link: false,
        is_executable: false,
        is_settled: true,
    };

    pub fn of(path: &Path) -> Option<Self> {
        Some(Self::of_found(path, &fs::symlink_metadata(path).ok()?))
    }

    pub fn of_found(path: &Path, found: &fs::Metadata) -> Self {
        let now = SystemTime::now();
        Self::new(found, now).with_logs_of(path, now)
    }

    /// A database changes when its log does.
    fn with_logs_of(mut self, database: &Path, now: SystemTime) -> Self {
        for (_, found) in logs_of(database).into_iter().flatten() {
            let log = Self::new(&found, now);
            self.changed = self.changed.max(log.changed);
            self.is_settled &= log.is_settled;
        }
        self
    }

    fn new(metadata: &fs::Metadata, now: SystemTime) -> Self {
        let changed = os::changed(metadata);
        let is_link = metadata.is_symlink();
        let is_settled = now.duration_since(changed).is_ok_and(|age| age > SETTLING);
        let is_executable = !is_link && os::is_executable(metadata);
        Self { changed, size: metadata.len(), is_link, is_executable, is_settled }
    }

    /// Whether the file is sure to be as it was when this stamp was taken.
    pub fn still_holds(&self, now: &Self) -> bool {
        self.is_settled && self == now
    }
}

/// Paths are from the root of the scan. Folders are among the `files`, with a slash at the end.
#[derive(Default)]
pub struct Scan {
    pub files: HashMap<String, Stamp>,
    /// Each ends in a slash, as do `inner_repositories`.
    pub empty_folders: Vec<String>,
    pub inner_repositories: Vec<String>,
    /// The logs and the like of databases, which are not among the `files`, each with its database.
    pub side_files: Vec<(String, String)>,
}

pub fn is_folder(path: &str) -> bool {
    path.ends_with('/')
}

/// Whether a scan passes over the folder.
pub fn is_derived(folder: &Path) -> bool {
    DERIVED_FOLDERS.iter().any(|name| folder.ends_with(name))
        || MARKS_OF_DERIVED_FOLDERS.iter().any(|mark| folder.join(mark).exists())
}

/// Scans `start`, which is empty or ends in a slash, but for the folder `skipped`. It gives `None`
/// if there are too many files.
pub fn scan(root: &Path, start: &str, skipped: Option<&str>) -> Option<Scan> {
    let mut scan = Scan::default();
    let now = SystemTime::now();
    let mut folders = vec![start.to_owned()];
    let mut seen = 0;
    while let Some(folder) = folders.pop() {
        let entries = fs::read_dir(root.join(&folder)).into_iter().flatten().flatten();
        let entries: Vec<_> =
            entries.filter_map(|it| Some((it.file_name().into_string().ok()?, it))).collect();
        let has =
            |wanted: &str| !folder.is_empty() && entries.iter().any(|(name, _)| name == wanted);
        if MARKS_OF_DERIVED_FOLDERS.into_iter().any(has) || skipped == Some(&folder) {
            continue;
        }
        if !folder.is_empty() {
            scan.files.insert(folder.clone(), Stamp::FOLDER);
        }
        if has(".git") {
            scan.inner_repositories.push(folder.clone());
        } else if entries.is_empty() {
            scan.empty_folders.push(folder.clone());
        }
        seen += entries.len();
        if seen > MOST_FILES {
            return None;
        }
        for (name, entry) in
            entries.iter().filter(|(name, _)| !DERIVED_FOLDERS.contains(&name.as_str()))
        {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push([&folder, name, "/"].concat());
            } else if let Some(metadata) =
                entry.metadata().ok().filter(|it| it.is_file() || it.is_symlink())
            {
                let path = [folder.as_str(), name].concat();
                if let Some(database) = database_of(root, &path).map(String::from) {
                    scan.side_files.push((path, database));
                } else {
                    scan.files.insert(path, Stamp::new(&metadata, now));
                }
            }
        }
    }
    for (_, database) in &scan.side_files {
        if let Some(stamp) = scan.files.get_mut(database) {
            *stamp = stamp.with_logs_of(&root.join(database), now);
        }
    }
    Some(scan)
}

/// Retake's own data folder as `scan` takes it, if that lies below `root`.
pub fn data_folder_in(root: &Path) -> Option<String> {
    let data = crate::base::home::data_dir().canonicalize().ok()?;
    Some(format!("{}/", data.strip_prefix(root).ok()?.to_str()?))
}
