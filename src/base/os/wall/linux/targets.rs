//! Finds the file that a waiting system call is about.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use libc::{AT_FDCWD, PATH_MAX, c_int};

use super::filter::Call;

/// A file as a call names it.
pub struct FileName {
    /// The folder at which a relative path starts, or the file itself if there is no path.
    pub descriptor: c_int,
    /// Where the path lies in the program's memory. Zero means that there is none.
    pub path_position: u64,
    pub follows_last_link: bool,
}

fn read_path(thread: u32, position: u64) -> Option<PathBuf> {
    if position == 0 {
        return Some(PathBuf::new());
    }
    let mut bytes = [0; PATH_MAX as usize];
    File::open(format!("/proc/{thread}/mem")).ok()?.read_at(&mut bytes, position).ok()?;
    Some(OsStr::from_bytes(CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes()).into())
}

/// The real path of the file, which need not exist yet. There is none if its folder is missing, and
/// the call then fails by itself.
pub fn real_path(call: Call, name: &FileName) -> Option<PathBuf> {
    let own = PathBuf::from(format!("/proc/{}", call.thread));
    let base = match name.descriptor {
        AT_FDCWD => own.join("cwd"),
        descriptor => own.join(format!("fd/{descriptor}")),
    };
    let path = read_path(call.thread, name.path_position)?;
    let whole = match path.strip_prefix("/proc/self") {
        Ok(rest) => own.join(rest),
        Err(_) if path.as_os_str().is_empty() => return fs::canonicalize(base).ok(),
        Err(_) => base.join(&path),
    };
    if (name.follows_last_link || whole.file_name().is_none())
        && let Ok(real) = whole.canonicalize()
    {
        return Some(real);
    }
    Some(whole.parent()?.canonicalize().ok()?.join(whole.file_name()?))
}
