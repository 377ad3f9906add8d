//! Lists the files that are injected into Python and Node, so that the binary can carry them.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// Adds the source files below `folder`, named as if they lay in `place`.
fn list(folder: &Path, place: &Path, entries: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), place.join(entry.file_name()));
        if path.is_dir() {
            list(&path, &name, entries)?;
        } else if path.extension().is_some_and(|ending| ending == "py" || ending == "cjs") {
            entries.push(format!("({name:?}, include_str!({path:?}))"));
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let mut entries = Vec::new();
    for (folder, place) in
        [("sdk/python/retake", "retake"), ("sdk/python/inject", ""), ("sdk/js/inject", "node")]
    {
        println!("cargo::rerun-if-changed={folder}");
        list(&env::current_dir()?.join(folder), Path::new(place), &mut entries)?;
    }
    entries.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(out.join("injected.rs"), format!("&[{}]", entries.join(",")))
}
