//! Tells which files a confined program opens.

use libc::*;

use super::filter::{Call, Trap};
use super::targets::named_path;
use crate::base::os::wall::OpenedFile;

/// The flags without which `open` changes nothing.
pub const WRITING_FLAGS: u32 = (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) as u32;

pub fn traps() -> Vec<Trap> {
    vec![
        Trap::always(SYS_openat),
        #[cfg(target_arch = "x86_64")]
        Trap::always(SYS_open),
    ]
}

/// A call that opens a file.
pub struct Open {
    /// The folder at which a relative path starts.
    descriptor: c_int,
    path_position: u64,
    flags: c_int,
}

impl Open {
    pub fn of(call: Call) -> Option<Self> {
        let [descriptor, path_position, flags] = match (call.number, call.arguments) {
            (libc::SYS_openat, [folder, path, flags, ..]) => [folder, path, flags],
            #[cfg(target_arch = "x86_64")]
            (libc::SYS_open, [path, flags, ..]) => [AT_FDCWD as u64, path, flags],
            _ => return None,
        };
        Some(Self { descriptor: descriptor as c_int, path_position, flags: flags as c_int })
    }

    pub fn may_write(&self) -> bool {
        self.flags as u32 & WRITING_FLAGS != 0
    }

    /// The file, unless the call only takes a handle on its path.
    pub fn file(&self, call: Call) -> Option<OpenedFile> {
        if self.flags & O_PATH != 0 {
            return None;
        }
        Some(OpenedFile {
            path: named_path(call, self.descriptor, self.path_position)?,
            is_write_only: self.flags & O_ACCMODE == O_WRONLY,
            is_emptied: self.flags & O_TRUNC != 0,
        })
    }
}
