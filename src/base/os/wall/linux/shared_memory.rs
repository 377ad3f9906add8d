//! Lets a program under Landlock make files in `/dev/shm`, and change no others there.
//!
//! Semaphores and shared memory are files in that folder, so Python's `multiprocessing` needs it.
//! Landlock cannot allow new files in a folder without allowing changes to those that are there.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use libc::*;

use super::filter::{Answer, Call, Trap};
use super::targets::{FileName, real_path};

pub const FOLDER: &str = "/dev/shm";
const WRITING_FLAGS: u32 = (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) as u32;

#[derive(Clone, Copy, PartialEq)]
enum FileAction {
    /// Changes the file that the name leads to.
    Changes,
    /// Changes that file, or makes it if the flags at this position say so.
    Opens(usize),
    /// Gives the name to a file.
    Names,
    /// Takes the name away.
    Removes,
}

/// What a call does to a file, and which of its arguments are that file's folder and path.
struct OnFile(FileAction, Option<usize>, usize);

const CALLS: &[(Trap, &[OnFile])] = {
    use FileAction::*;
    &[
        (Trap::with_bits(SYS_openat, 2, WRITING_FLAGS), &[OnFile(Opens(2), Some(0), 1)]),
        (Trap::always(SYS_truncate), &[OnFile(Changes, None, 0)]),
        (Trap::always(SYS_mkdirat), &[OnFile(Names, Some(0), 1)]),
        (Trap::always(SYS_mknodat), &[OnFile(Names, Some(0), 1)]),
        (Trap::always(SYS_symlinkat), &[OnFile(Names, Some(1), 2)]),
        (Trap::always(SYS_linkat), &[OnFile(Changes, Some(0), 1), OnFile(Names, Some(2), 3)]),
        (Trap::always(SYS_unlinkat), &[OnFile(Removes, Some(0), 1)]),
        (Trap::always(SYS_RENAMEAT), &[OnFile(Removes, Some(0), 1), OnFile(Names, Some(2), 3)]),
        (Trap::always(SYS_renameat2), &[OnFile(Removes, Some(0), 1), OnFile(Names, Some(2), 3)]),
        #[cfg(target_arch = "x86_64")]
        (Trap::with_bits(SYS_open, 1, WRITING_FLAGS), &[OnFile(Opens(1), None, 0)]),
        #[cfg(target_arch = "x86_64")]
        (Trap::always(SYS_creat), &[OnFile(Changes, None, 0), OnFile(Names, None, 0)]),
        #[cfg(target_arch = "x86_64")]
        (Trap::always(SYS_mkdir), &[OnFile(Names, None, 0)]),
        #[cfg(target_arch = "x86_64")]
        (Trap::always(SYS_mknod), &[OnFile(Names, None, 0)]),
        #[cfg(target_arch = "x86_64")]
        (Trap::always(SYS_symlink), &[OnFile(Names, None, 1)]),
        #[cfg(target_arch = "x86_64")]
        (Trap::always(SYS_link), &[OnFile(Changes, None, 0), OnFile(Names, None, 1)]),
        #[cfg(target_arch = "x86_64")]
        (Trap::always(SYS_unlink), &[OnFile(Removes, None, 0)]),
        #[cfg(target_arch = "x86_64")]
        (Trap::always(SYS_rmdir), &[OnFile(Removes, None, 0)]),
        #[cfg(target_arch = "x86_64")]
        (Trap::always(SYS_rename), &[OnFile(Removes, None, 0), OnFile(Names, None, 1)]),
    ]
};

/// The `libc` crate lacks this number on ARM.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

pub fn traps() -> impl Iterator<Item = Trap> {
    // The flags of `openat2` lie in memory, where the filter cannot see them. Programs fall back to
    // `openat` where it is missing.
    CALLS.iter().map(|(trap, _)| *trap).chain([Trap::missing(SYS_openat2)])
}

/// The files and folders at the top of `/dev/shm` that a rerun has made.
///
/// Each has an empty file of the same name in the rerun's scratch folder. So a check that runs after
/// the program may change them too, and the keeper can remove them even if Retake is killed.
pub struct OwnSharedMemory {
    marks: PathBuf,
}

impl OwnSharedMemory {
    pub fn of(scratch: &Path) -> Self {
        Self { marks: scratch.join("shared-memory") }
    }

    /// The mark of the file or folder at the top that `file` is, or lies in.
    fn mark_of(&self, file: &Path) -> Option<PathBuf> {
        Some(self.marks.join(file.strip_prefix(FOLDER).ok()?.iter().next()?))
    }

    pub fn holds(&self, file: &Path) -> bool {
        self.mark_of(file).is_some_and(|mark| mark.exists())
    }

    pub fn list(&self) -> Vec<PathBuf> {
        let marks = fs::read_dir(&self.marks).into_iter().flatten().flatten();
        marks.map(|mark| Path::new(FOLDER).join(mark.file_name())).collect()
    }

    /// Notes what a call is about to do to a file at the top.
    fn note(&self, action: FileAction, file: &Path, is_rename: bool) -> std::io::Result<()> {
        let Some(mark) = self.mark_of(file) else { return Ok(()) };
        if action != FileAction::Removes {
            fs::create_dir_all(&self.marks)?;
            return File::create(mark).map(drop);
        }
        // Another program may take the name once it is free. A folder with files in it stays.
        let is_full = fs::read_dir(file).is_ok_and(|mut files| files.next().is_some());
        if is_rename || !is_full {
            let _ = fs::remove_file(mark);
        }
        Ok(())
    }

    /// Refuses a change to another program's file in `/dev/shm`, unless it is `writable`. Returns
    /// `None` for a call that makes, writes and removes no file.
    pub fn decide(&self, call: Call, writable: &[PathBuf]) -> Option<Answer> {
        let (_, uses) = CALLS.iter().find(|(trap, _)| trap.number == call.number)?;
        let mut at_top = Vec::new();
        for OnFile(action, folder, path) in *uses {
            let name = FileName {
                descriptor: folder.map_or(AT_FDCWD, |at| call.arguments[at] as c_int),
                path_position: call.arguments[*path],
                follows_last_link: matches!(action, FileAction::Changes | FileAction::Opens(_)),
            };
            let Some(file) = real_path(call, &name) else { continue };
            if self.mark_of(&file).is_none() || writable.iter().any(|it| file.starts_with(it)) {
                continue;
            }
            let is_at_top = file.parent() == Some(Path::new(FOLDER));
            let is_new = is_at_top && file.symlink_metadata().is_err();
            if !is_new && !self.holds(&file) {
                return Some(Answer::Fail(EACCES));
            }
            let changes_owner = match action {
                FileAction::Changes => false,
                FileAction::Opens(flags) => {
                    is_new && call.arguments[*flags] as c_int & O_CREAT != 0
                }
                FileAction::Names => is_new,
                FileAction::Removes => is_at_top && !is_new,
            };
            if changes_owner {
                at_top.push((*action, file));
            }
        }
        for (action, file) in at_top {
            if self.note(action, &file, uses.len() > 1).is_err() {
                return Some(Answer::Fail(EACCES));
            }
        }
        Some(Answer::Proceed)
    }
}
