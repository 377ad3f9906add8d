//! Tells what programs have done with some files, without ever making one wait.
//!
//! Seccomp could report every file that a program opens, but a signal then makes the call fail.

use std::io;
use std::path::PathBuf;

/// Only Linux reports reads.
pub const CAN_WATCH_READS: bool = cfg!(target_os = "linux");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux can tell"))]
pub enum FileEvent {
    /// The file was read or moved, or the folder was listed.
    Read,
    Written,
}

#[cfg(target_os = "linux")]
pub use linux::FileEvents;

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashMap;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
    use rustix::io::Errno;

    use super::*;

    #[derive(Debug)]
    pub struct FileEvents {
        queue: OwnedFd,
        /// For each watch, the number that its path was given.
        numbers: HashMap<i32, usize>,
    }

    impl FileEvents {
        /// Watches those of `paths` that are there. Their events come with their numbers.
        pub fn watch(paths: &[(usize, PathBuf)]) -> io::Result<Self> {
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
            let mut numbers = HashMap::new();
            for (number, path) in paths {
                let mut wanted = WatchFlags::ACCESS;
                if !path.is_dir() {
                    // A file that is mapped, or empty, is read without an access.
                    wanted |=
                        WatchFlags::CLOSE_NOWRITE | WatchFlags::MOVE_SELF | WatchFlags::MODIFY;
                }
                match inotify::add_watch(&queue, path, wanted) {
                    Ok(watch) => drop(numbers.insert(watch, *number)),
                    Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
                    Err(cause) => return Err(cause.into()),
                }
            }
            Ok(Self { queue, numbers })
        }

        /// What has happened since the last call, in order. It fails if that was too much to keep.
        pub fn take(&self) -> io::Result<Vec<(usize, FileEvent)>> {
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut reader = Reader::new(&self.queue, &mut buffer);
            let mut events = Vec::new();
            loop {
                let event = match reader.next() {
                    Err(Errno::AGAIN) => return Ok(events),
                    event => event?,
                };
                let flags = event.events();
                if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                    return Err(io::ErrorKind::QuotaExceeded.into());
                }
                // A folder's watch also reports the files in it, by their names.
                if event.file_name().is_none()
                    && !flags.intersects(ReadFlags::IGNORED | ReadFlags::UNMOUNT)
                    && let Some(number) = self.numbers.get(&event.wd())
                {
                    let is_write = flags.contains(ReadFlags::MODIFY);
                    let kind = if is_write { FileEvent::Written } else { FileEvent::Read };
                    events.push((*number, kind));
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
#[derive(Debug)]
pub struct FileEvents;

#[cfg(not(target_os = "linux"))]
impl FileEvents {
    pub fn watch(_: &[(usize, PathBuf)]) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn take(&self) -> io::Result<Vec<(usize, FileEvent)>> {
        Ok(Vec::new())
    }
}
