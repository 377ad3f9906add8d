//! Notices when a rerun, or a check on it, reads a file that is still as its recording left it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::named_paths::named_paths;
use super::site::Site;
use super::walk::glob_of;
use crate::base::os::file_events::{FileEvent, FileEvents};
use crate::base::text::{one_line, shell_words};
use crate::base::{home, lock};

const MOST_NAMED: usize = 10;
/// So many bytes at a file's start tell whether it was added to or written anew.
const COMPARED_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Use {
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
    used: Use,
}

impl WatchedFile {
    fn note(&mut self, event: FileEvent) {
        self.used = match (self.used, event) {
            (Use::Untouched, FileEvent::Read) => Use::Read,
            (Use::Untouched, FileEvent::Written) => Use::Written,
            (Use::Written, FileEvent::Read) => Use::ReadAfterWriting,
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
        self.used == Use::Read
            || (self.used == Use::ReadAfterWriting && self.was_added_to().unwrap_or(false))
    }
}

#[derive(Debug)]
struct Watching {
    files: Vec<WatchedFile>,
    /// There are none once the system has failed to report them.
    events: Option<FileEvents>,
}

#[derive(Debug)]
pub struct StaleReads {
    /// The real folder in which the program and its checks run.
    folder: PathBuf,
    watching: Mutex<Watching>,
}

impl StaleReads {
    /// Watches the site's versions of the real `paths`, if there are any.
    pub fn watch(site: &Site, paths: Vec<PathBuf>) -> Option<Self> {
        if paths.is_empty() {
            return None;
        }
        let views: Vec<_> = paths.iter().map(|path| site.view_of_real(path)).collect();
        let events = FileEvents::watch(&views).ok();
        let files = paths.into_iter().zip(views);
        let files = files.map(|(real, view)| WatchedFile { real, view, used: Use::Untouched });
        let watching = Mutex::new(Watching { files: files.collect(), events });
        Some(Self { folder: site.project.folder.clone(), watching })
    }

    /// Takes each file that a check's `script` names as read, since `test -f` reads none.
    pub fn note_named_in(&self, script: &str) {
        let home = home::of_user().unwrap_or_default();
        let named = named_paths(&script.into(), &home.to_string_lossy(), Some(&self.folder));
        for file in &mut lock(&self.watching).files {
            let is_named = named.iter().any(|path| Path::new(path) == file.real);
            if is_named && file.real.is_file() && file.is_as_today() {
                file.used = Use::Read;
            }
        }
    }

    /// Why the rerun is not to be trusted, if such a file has been read.
    pub fn problem(&self) -> Option<String> {
        let Watching { files, events } = &mut *lock(&self.watching);
        match events.as_ref().map(FileEvents::take) {
            Some(Ok(taken)) => taken.into_iter().for_each(|(at, event)| files[at].note(event)),
            _ => *events = None,
        }
        let read = files.iter().filter(|file| events.is_none() || file.was_read());
        let paths: Vec<_> = read.map(|file| file.real.display().to_string()).collect();
        if paths.is_empty() {
            return None;
        }
        let what = match events {
            Some(_) => "it read",
            None => "the system cannot tell whether it read",
        };
        let flags = paths.iter().take(MOST_NAMED).flat_map(|it| ["--current".into(), glob_of(it)]);
        Some(format!(
            "{what} files that changed during the recording and cannot be set back: {}; make them \
             as the rerun should find them, and add {}",
            one_line(&paths.join(", "), 200),
            shell_words(&Vec::from_iter(flags))
        ))
    }
}
