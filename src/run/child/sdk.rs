//! The Python SDK and the code for Node, carried in the binary and loaded into a child.

use std::path::PathBuf;

use crate::base::config::variable;
use crate::base::error::{Error, Result};
use crate::base::home;

/// Each file's path and text, listed by build.rs.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/injected.rs"));

/// Unpacks it once for each version of its text.
fn unpacked() -> Result<PathBuf> {
    let mut version = blake3::Hasher::new();
    for (name, text) in FILES {
        version.update(name.as_bytes()).update(text.as_bytes());
    }
    let parent =
        std::path::absolute(home::data_dir()).unwrap_or_else(|_| home::data_dir()).join("sdk");
    let folder = parent.join(&version.finalize().to_hex()[..16]);
    if folder.is_dir() {
        return Ok(folder);
    }
    home::ensure_dir(&parent)?;
    let failed = |cause| Error::file("write", &folder, &cause);
    let staging = tempfile::tempdir_in(&parent).map_err(failed)?;
    for (name, text) in FILES {
        let file = staging.path().join(name);
        home::ensure_dir(file.parent().unwrap_or(staging.path()))?;
        std::fs::write(file, text).map_err(failed)?;
    }
    // Another run may have got there first.
    match std::fs::rename(staging.path(), &folder) {
        Err(cause) if !folder.is_dir() => Err(failed(cause)),
        _ => Ok(folder),
    }
}

/// `PYTHONPATH` with the SDK in front.
pub fn python_path() -> Result<String> {
    let existing = std::env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
    let folders =
        std::iter::once(unpacked()?).chain(existing.iter().flat_map(std::env::split_paths));
    let joined = std::env::join_paths(folders)
        .map_err(|cause| Error::new(format!("cannot extend PYTHONPATH: {cause}")))?;
    Ok(joined.to_string_lossy().into_owned())
}

/// `NODE_OPTIONS` with Retake's code loaded first.
pub fn node_options() -> Result<String> {
    // Node reads a quoted word with the escapes that JSON has for a path.
    let file = serde_json::Value::from(unpacked()?.join("node/register.cjs").to_string_lossy());
    Ok(format!("--require {file} {}", variable("NODE_OPTIONS").unwrap_or_default()).trim().into())
}
