//! Notices an edit of the code while trials run, even one that is taken back again.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::secrets::has_name_of_code;

/// A shell makes the file for an experiment's output at most this long before it is planned.
const OUTPUT_AGE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    size: u64,
    changed: SystemTime,
}

fn stamp(file: &Path) -> Option<Stamp> {
    let metadata = file.metadata().ok()?;
    Some(Stamp { size: metadata.len(), changed: metadata.modified().ok()? })
}

struct WatchedFile {
    path: PathBuf,
    at_start: Stamp,
    /// The experiment's own output may go there, as it does with `| tee results.txt`.
    may_grow: bool,
}

#[derive(Default)]
pub(super) struct CodeWatch(Vec<WatchedFile>);

impl CodeWatch {
    pub fn start(files: impl IntoIterator<Item = PathBuf>, planned: SystemTime) -> Self {
        let mut watched = Vec::new();
        for path in files {
            let name = path.to_string_lossy();
            // Vim writes its swap file whenever its user types.
            let Some(at_start) = stamp(&path).filter(|_| !name.ends_with(".swp")) else { continue };
            let may_grow = at_start.changed + OUTPUT_AGE > planned && !has_name_of_code(&name);
            watched.push(WatchedFile { path, at_start, may_grow });
        }
        Self(watched)
    }

    pub fn changed_file(&self) -> Option<&Path> {
        let has_changed = |file: &&WatchedFile| match stamp(&file.path) {
            Some(now) if file.may_grow && now.size > file.at_start.size => false,
            now => now != Some(file.at_start),
        };
        self.0.iter().find(has_changed).map(|file| file.path.as_path())
    }
}
