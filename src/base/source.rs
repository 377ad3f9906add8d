//! Paths of things to read. One session of opencode's database is named `DATABASE/ses_ID`, as if
//! the file were a folder.

use std::io;
use std::path::{Path, PathBuf};

/// The database and the session's id, if `path` names one.
pub fn session_in_file(path: &Path) -> Option<(&Path, &str)> {
    let id = path.file_name()?.to_str()?;
    let is_id = id.strip_prefix("ses_")?.chars().all(|c| c.is_ascii_alphanumeric());
    path.parent().filter(|file| is_id && file.is_file()).zip(Some(id))
}

/// The file or folder that holds what `path` names.
pub fn holder(path: &Path) -> &Path {
    session_in_file(path).map_or(path, |(file, _)| file)
}

pub fn exists(path: &Path) -> bool {
    holder(path).exists()
}

pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    match session_in_file(path) {
        Some((file, id)) => Ok(file.canonicalize()?.join(id)),
        None => path.canonicalize(),
    }
}
