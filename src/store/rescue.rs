//! Saving a run elsewhere, when its own file cannot keep it.

use std::path::{Path, PathBuf};

use super::log::Log;
use crate::base::error::Error;
use crate::base::text::shell_words;
use crate::base::{clock, home};

/// A full disk may be only one of several, so these are tried in turn.
fn folders() -> [PathBuf; 4] {
    [home::data_dir().join("rescued"), std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()]
}

/// Gives `error` back, saying where the run is now if it could be saved.
pub fn rescue(log: &mut Log, error: Error) -> Error {
    let stem = log.file.path.file_stem().unwrap_or_default().to_string_lossy();
    let name =
        format!("{stem}-{}-{}.retake", clock::local(clock::now(), "%F-%H%M%S"), std::process::id());
    let mut save = |path: &Path| {
        let has_folder = path.parent().is_some_and(|folder| home::ensure_dir(folder).is_ok());
        has_folder && log.rescue(path).is_ok()
    };
    let Some(path) = folders().map(|folder| folder.join(&name)).into_iter().find(|it| save(it))
    else {
        return error;
    };
    let path = path.display().to_string();
    Error::new(format!("{error}, so the whole run was saved in {path}"))
        .hint(format!("move it to where you want it, or open it: retake {}", shell_words(&[path])))
}
