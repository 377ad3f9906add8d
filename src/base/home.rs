//! Where Retake keeps the user's data and settings.

use std::path::{Path, PathBuf};

use super::error::{Error, Result};
use super::os;

fn home_override() -> Option<PathBuf> {
    std::env::var_os("RETAKE_HOME").filter(|home| !home.is_empty()).map(PathBuf::from)
}

fn retake_dir_in(parent: Option<PathBuf>) -> PathBuf {
    parent.map_or_else(|| PathBuf::from(".retake"), |parent| parent.join("retake"))
}

pub fn data_dir() -> PathBuf {
    home_override().unwrap_or_else(|| retake_dir_in(dirs::data_dir()))
}

pub fn config_dir() -> PathBuf {
    home_override().unwrap_or_else(|| retake_dir_in(dirs::config_dir()))
}

/// Creates `dir` and its parents, private to the user.
pub fn ensure_dir(dir: &Path) -> Result<()> {
    os::create_private_dir(dir).map_err(|cause| Error::file("create", dir, &cause))
}

/// The user's own home folder, with its links resolved.
pub fn of_user() -> Option<PathBuf> {
    dirs::home_dir()?.canonicalize().ok()
}
