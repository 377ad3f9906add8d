//! Finding the traces under a folder, and how each stands.

use std::fs::{DirEntry, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::UNIX_EPOCH;

use crate::base::error::Error;
use crate::base::lock;
use crate::base::parallel::share_out;

const FILES_A_SHARE: usize = 250;

/// What tells a file from an earlier state of itself.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Version {
    pub size: i64,
    /// In nanoseconds.
    pub modified: i64,
}

impl Version {
    pub fn of(found: &Metadata) -> Self {
        let since = found.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let modified = since.map_or(0, |it| it.as_nanos().try_into().unwrap_or(i64::MAX));
        Self { size: found.len() as i64, modified }
    }
}

pub fn has_trace_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "retake")
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<(PathBuf, Version)>,
    /// Why there may be more.
    pub unread: Vec<Error>,
}

/// Links to files count. Links to folders are not followed, and hidden folders are left out.
pub fn traces_under(top: PathBuf) -> Listing {
    let unread = Mutex::new(Vec::new());
    // What was deleted meanwhile is not missed.
    let missed = |path: &Path, cause: std::io::Error| {
        if cause.kind() != ErrorKind::NotFound || path == top {
            lock(&unread).push(Error::file("read", path, &cause));
        }
    };
    let examine = |(path, entry): (PathBuf, DirEntry)| {
        let found = entry.metadata();
        let found = found.and_then(|it| if it.is_symlink() { path.metadata() } else { Ok(it) });
        let found = found.map_err(|cause| missed(&path, cause)).ok()?;
        found.is_file().then(|| (path, Version::of(&found)))
    };
    let list = |give: &mut dyn FnMut(Vec<(PathBuf, DirEntry)>)| {
        let (mut folders, mut share, mut rest) = (vec![top.clone()], Vec::new(), Vec::new());
        while let Some(folder) = folders.pop() {
            let entries = std::fs::read_dir(&folder).map_err(|cause| missed(&folder, cause));
            for entry in entries.into_iter().flatten() {
                let Ok(entry) = entry.map_err(|cause| missed(&folder, cause)) else { break };
                if entry.file_name().as_encoded_bytes().starts_with(b".") {
                    continue;
                }
                let path = entry.path();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(path);
                } else if has_trace_name(&path) {
                    share.push((path, entry));
                }
                if share.len() == FILES_A_SHARE {
                    give(std::mem::take(&mut share));
                }
            }
            // An entry keeps its folder open, and a process may have only so many.
            rest.extend(share.drain(..).filter_map(examine));
        }
        rest
    };
    // Every command looks at every file, which in a large workspace is most of its time.
    let (rest, mut files) =
        share_out(list, |share| share.into_iter().filter_map(examine).collect());
    files.extend(rest);
    Listing { files, unread: std::mem::take(&mut lock(&unread)) }
}
