//! Notices when a rerun, or a check on it, reads a file that is still as its recording left it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::named_paths::named_paths;
use super::site::Site;
use super::unrecorded::UnrecordedChange;
use super::walk::glob_of;
use crate::base::error::Error;
use crate::base::os::file_events::{FileEvent, FileEvents};
use crate::base::text::{one_line, shell_words};
use crate::base::{home, lock};

const MOST_NAMED: usize = 10;
/// So many bytes at a file's start tell whether it was added to or written anew.
const COMPARED_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
enum FileUse {
    Untouched,
    Written,
    ReadAfterWriting,
    Read,
}

#[derive(Debug)]
struct WatchedFile {
    real: PathBuf,
    /// Where Retake finds the rerun's version.
    view: PathBuf,
    used: FileUse,
}

impl WatchedFile {
    fn note(&mut self, event: FileEvent) {
        self.used = match (self.used, event) {
            (FileUse::Untouched, FileEvent::Read) => FileUse::Read,
            (FileUse::Untouched, FileEvent::Written) => FileUse::Written,
            (FileUse::Written, FileEvent::Read) => FileUse::ReadAfterWriting,
            // A second write hides whether the read saw the stale content, so it is taken to have.
            (FileUse::ReadAfterWriting, FileEvent::Written) => FileUse::Read,
            (used, _) => used,
        };
    }

    /// A rerun's version keeps the real file's time until it is written or replaced.
    fn is_as_today(&self) -> bool {
        let modified = |path| fs::metadata(path).and_then(|it| it.modified()).ok();
        modified(&self.view) == modified(&self.real)
    }

    fn was_added_to(&self) -> io::Result<bool> {
        let start = |path| {
            let mut bytes = Vec::new();
            File::open(path)?.take(COMPARED_BYTES).read_to_end(&mut bytes).map(|_| bytes)
        };
        let is_longer = fs::metadata(&self.view)?.len() > fs::metadata(&self.real)?.len();
        Ok(is_longer && start(&self.view)?.starts_with(&start(&self.real)?))
    }

    fn was_read(&self) -> bool {
        self.used == FileUse::Read
            || (self.used == FileUse::ReadAfterWriting && self.was_added_to().unwrap_or(true))
    }
}

#[derive(Debug)]
struct Watching {
    files: Vec<WatchedFile>,
    /// This is `None` once the system has failed to report events.
    events: Option<FileEvents>,
}

#[derive(Debug)]
pub struct StaleReads {
    /// The real folder in which the program and its checks run.
    folder: PathBuf,
    watching: Mutex<Watching>,
}

impl StaleReads {
    /// Why a rerun that has read a stale file fails. The trace stores this, so it names no file.
    pub const REASON: &str = "it read a file outside the project that changed during the recording \
        and cannot be set back; the preview lists such files, and --current, or `current` in a case, \
        takes one as it is";

    /// Watches the site's versions of these files, if there are any.
    pub fn watch(site: &Site, unrecorded: &[UnrecordedChange]) -> Option<Self> {
        let mut files = Vec::new();
        let mut watched = Vec::new();
        for UnrecordedChange { path, is_marker } in unrecorded {
            let view = site.view_of_real(path.as_ref());
            if !is_marker {
                watched.push((files.len(), view.clone()));
            }
            files.push(WatchedFile { real: path.into(), view, used: FileUse::Untouched });
        }
        if files.is_empty() {
            return None;
        }
        let watching = Mutex::new(Watching { files, events: FileEvents::watch(&watched).ok() });
        Some(Self { folder: site.project.folder.clone(), watching })
    }

    /// Takes each file that a check's `script` names as read, since `test -f` reads none.
    pub fn note_named_in(&self, script: &str) {
        let home = home::of_user().unwrap_or_default();
        let named = named_paths(&script.into(), &home.to_string_lossy(), Some(&self.folder));
        for file in &mut lock(&self.watching).files {
            let is_named = named.iter().any(|path| Path::new(path) == file.real);
            if is_named && file.is_as_today() {
                file.used = FileUse::Read;
            }
        }
    }

    /// An error that names the files which have been read, if there are any.
    pub fn problem(&self) -> Option<Error> {
        let Watching { files, events } = &mut *lock(&self.watching);
        match events.as_ref().map(FileEvents::take) {
            Some(Ok(taken)) => taken.into_iter().for_each(|(at, event)| files[at].note(event)),
            _ => *events = None,
        }
        let read = files.iter().filter(|file| events.is_none() || file.was_read());
        let paths: BTreeSet<_> = read.map(|file| file.real.display().to_string()).collect();
        if paths.is_empty() {
            return None;
        }
        let what = match events {
            Some(_) => "the rerun read",
            None => "the system cannot tell whether the rerun read",
        };
        let flags = paths.iter().take(MOST_NAMED).flat_map(|it| ["--current".into(), glob_of(it)]);
        let flags = shell_words(&Vec::from_iter(flags));
        let names = one_line(&Vec::from_iter(paths).join(", "), 200);
        let problem = Error::new(format!("{what} what changed during the recording: {names}"));
        Some(problem.hint(format!("make it as the rerun should find it, and add {flags}")))
    }
}
