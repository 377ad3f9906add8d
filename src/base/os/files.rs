//! Private files and file identity.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Options under which a new file is readable by its owner alone.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// A temporary folder that others cannot enter, whatever the modes of the files in it.
pub fn private_temp_dir() -> io::Result<tempfile::TempDir> {
    private_temp_dir_in(&std::env::temp_dir())
}

pub fn private_temp_dir_in(place: &Path) -> io::Result<tempfile::TempDir> {
    let mode = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new().prefix("retake-").permissions(mode).tempdir_in(place)
}

/// Where a temporary file goes. What comes from an encrypted trace goes only into memory.
pub fn scratch_dir(is_secret: bool) -> io::Result<PathBuf> {
    if !is_secret {
        return Ok(std::env::temp_dir());
    }
    let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    runtime.into_iter().chain(["/dev/shm".into()]).find(|dir| dir.is_dir()).ok_or_else(|| {
        io::Error::other("the trace is encrypted, and XDG_RUNTIME_DIR names no folder in memory")
    })
}

pub fn same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// When a file's content or mode last changed, which no program can set back.
pub fn changed(metadata: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
}

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

pub fn make_executable(path: &Path) -> io::Result<()> {
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755))
}

/// Gives `file` the owner and the group of the file that it is to replace.
pub fn copy_owner(of: &Metadata, file: &File) -> io::Result<()> {
    let present = file.metadata()?;
    if (present.uid(), present.gid()) == (of.uid(), of.gid()) {
        return Ok(());
    }
    std::os::unix::fs::fchown(file, Some(of.uid()), Some(of.gid()))
}

pub fn link(target: &Path, place: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, place)
}

/// Appends at `end` all of `bytes` or none, so that a full disk leaves no torn frame.
pub fn append_whole(file: &File, bytes: &[u8], end: u64) -> io::Result<()> {
    let length = bytes.len() as u64;
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize);
    if limit.current.is_some_and(|limit| end + length > limit) {
        return Err(rustix::io::Errno::FBIG.into());
    }
    // Room is reserved first where that is possible, because a reader may see the file shrink otherwise.
    #[cfg(target_os = "linux")]
    if end / 4096 != (end + length) / 4096
        && let Err(cause @ (rustix::io::Errno::NOSPC | rustix::io::Errno::DQUOT)) =
            rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, end, length)
    {
        return Err(cause.into());
    }
    write_at(file, bytes, end).inspect_err(|_| drop(file.set_len(end)))
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Turns a file-size limit into a write error instead of the death of the process.
pub fn survive_file_size_limit() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    // A handler, unlike SIG_IGN, is not inherited by children.
    ONCE.call_once(|| drop(signal_hook::flag::register(libc::SIGXFSZ, Default::default())));
}

fn user_id() -> u32 {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::getuid() }
}

/// A folder for the user's running processes to meet in, whatever their environments say.
pub fn runtime_dir() -> PathBuf {
    format!("/tmp/retake-{}", user_id()).into()
}

/// Whether `dir` is the user's own folder, and closed to all others.
pub fn is_private_dir(dir: &Path) -> bool {
    let found = dir.symlink_metadata();
    found.is_ok_and(|dir| dir.is_dir() && dir.uid() == user_id() && dir.mode() & 0o077 == 0)
}
