//! Notices when a rerun reads a file that its recording changed without Retake seeing it.
//!
//! A script or a library may write any file outside the project, and nothing can set that back. But
//! the file's time shows that it changed while the run was recorded, and the wall tells of each file
//! that a rerun opens.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::history::FileHistory;
use super::named_paths::named_paths;
use super::restore::TodaysFiles;
use super::site::Site;
use super::user_files::UserFiles;
use super::walk::Watch;
use crate::base::os::wall::{OpenObserver, OpenedFile};
use crate::base::text::{one_line, shell_words};
use crate::base::{clock, home, lock, os};
use crate::trace::{Branch, attribute};

const MOST_NAMED: usize = 10;

/// When a recording followed its files, in milliseconds.
#[derive(Clone, Copy)]
pub struct RecordedTime {
    start: i64,
    end: i64,
}

impl RecordedTime {
    /// There is none if `recording` kept no files.
    pub fn of(recording: &Branch) -> Option<Self> {
        let end = match recording.attributes.get(attribute::FILES_UNTIL) {
            Some(time) => time.parse().ok()?,
            None => recording.ending.is_none().then(clock::now)?,
        };
        Some(Self { start: recording.created, end })
    }

    fn holds(self, time: SystemTime) -> bool {
        (self.start..=self.end).contains(&clock::of_system_time(time))
    }
}

/// What a rerun has done with a real file that has changed since the recording began.
struct FileUse {
    /// Where Retake finds the rerun's version.
    view: PathBuf,
    changed_in_recording: bool,
    /// The rerun has not put another content in place of today's.
    has_todays_content: bool,
    was_read: bool,
    was_written: bool,
}

pub struct UnrecordedFiles {
    time: RecordedTime,
    site: Arc<Site>,
    user_files: UserFiles,
    /// The files outside the project that the recording has followed.
    recorded: BTreeSet<PathBuf>,
    todays_files: TodaysFiles,
    /// The globs of `--current`.
    current: Vec<String>,
    uses: Mutex<BTreeMap<PathBuf, FileUse>>,
}

impl fmt::Debug for UnrecordedFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("UnrecordedFiles")
    }
}

/// A rerun's private version keeps the real file's time until it is written.
fn is_as_today(view: &Path, real: &Path) -> bool {
    let modified = |path| fs::metadata(path).and_then(|it| it.modified()).ok();
    modified(view) == modified(real)
}

impl UnrecordedFiles {
    pub fn new(
        time: RecordedTime,
        site: Arc<Site>,
        history: &FileHistory,
        todays_files: TodaysFiles,
        current: Vec<String>,
    ) -> Self {
        let start = history.start.clone().unwrap_or_default();
        let paths = history.outside_paths().into_iter().chain(history.changed_paths());
        Self {
            time,
            user_files: UserFiles::outside(&site),
            recorded: paths.map(|path| start.on_this_machine(path).into()).collect(),
            site,
            todays_files,
            current,
            uses: Mutex::default(),
        }
    }

    pub fn observer(self: &Arc<Self>) -> OpenObserver {
        let files = self.clone();
        Arc::new(move |opened| files.note_open(opened))
    }

    /// Takes each file that a check's `script` names as read, since `test -f` opens none.
    pub fn note_named_in(&self, script: &str) {
        let home = self.site.path_for_program(&home::of_user().unwrap_or_default());
        let folder = self.site.folder();
        for path in named_paths(&script.into(), &home.to_string_lossy(), Some(&folder)) {
            if !self.site.view(path.as_ref()).is_dir() {
                let path = path.into();
                self.note_open(&OpenedFile { path, is_write_only: false, is_emptied: false });
            }
        }
    }

    /// The program waits for this, so a file that is older than the recording costs one look.
    fn note_open(&self, opened: &OpenedFile) {
        let path = self.site.real_path(&opened.path);
        let Ok(found) = fs::metadata(&path) else { return };
        if clock::of_system_time(os::changed(&found)) < self.time.start {
            return;
        }
        let Ok(real) = path.canonicalize() else { return };
        if !found.is_dir() {
            self.note_file(real, &found, opened);
        } else if self.user_files.has_folder(&real) {
            self.note_listing(&real, opened);
        }
    }

    /// A folder's list shows the files that the recording made, although none of them is opened.
    fn note_listing(&self, real: &Path, folder: &OpenedFile) {
        for entry in fs::read_dir(real).into_iter().flatten().flatten() {
            if let Ok(found) = entry.metadata()
                && found.created().is_ok_and(|time| self.time.holds(time))
            {
                let listed = OpenedFile { path: folder.path.join(entry.file_name()), ..*folder };
                self.note_file(entry.path(), &found, &listed);
            }
        }
    }

    fn note_file(&self, real: PathBuf, found: &Metadata, opened: &OpenedFile) {
        if !found.is_file() || self.recorded.contains(&real) || !self.user_files.has(&real, found) {
            return;
        }
        let mut uses = lock(&self.uses);
        let file = uses.entry(real).or_insert_with_key(|real| {
            let view = self.site.view(&opened.path);
            FileUse {
                has_todays_content: is_as_today(&view, real),
                changed_in_recording: self.time.holds(os::changed(found)),
                was_read: false,
                was_written: false,
                view,
            }
        });
        file.has_todays_content &= !opened.is_emptied;
        file.was_read |= file.has_todays_content && !opened.is_write_only;
        file.was_written |= opened.is_write_only || opened.is_emptied;
    }

    /// Why the rerun is not to be trusted, if it or a check has read such a file. A later change may
    /// hide the recording's, so a file also counts if the rerun itself has changed it.
    pub fn problem(&self) -> Option<String> {
        let project = &self.site.project;
        let is_named = self.todays_files.named_matcher(project).ok()?;
        let current = Watch::new(&project.folder, &self.current).ok()?;
        let mut paths = Vec::new();
        for (real, file) in lock(&self.uses).iter() {
            let is_state =
                file.changed_in_recording || file.was_written || !is_as_today(&file.view, real);
            if file.was_read && is_state && !is_named(real) && !current.matches(real) {
                paths.push(real.display().to_string());
            }
        }
        if paths.is_empty() {
            return None;
        }
        let flags = paths.iter().take(MOST_NAMED).flat_map(|it| ["--current".into(), it.clone()]);
        Some(format!(
            "it read files that have changed since the recording began, and that the recording \
             does not hold: {}; make them as the rerun should find them, and add {}",
            one_line(&paths.join(", "), 200),
            shell_words(&Vec::from_iter(flags))
        ))
    }
}
