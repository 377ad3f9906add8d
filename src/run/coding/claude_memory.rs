//! Claude Code keeps a project's memory in a folder that is named after the project's path, and
//! puts that name into its prompt. A private copy of the project has another path.

use std::path::{Path, PathBuf};

use super::claude_settings::user_folder;
use crate::base::os;
use crate::secrets::Masker;

fn folder_name(project: &Path) -> String {
    project.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// Gives the copy of `project` the real one's memory and name. `moved` has each folder and its copy.
pub fn follow_copy(project: &Path, moved: &[(PathBuf, PathBuf)], masker: &mut Masker) {
    let copy_of = |path: &Path| {
        let copies = moved
            .iter()
            .filter_map(|(real, copy)| Some((real, copy, path.strip_prefix(real).ok()?)));
        let (_, copy, rest) = copies.max_by_key(|(real, ..)| real.as_os_str().len())?;
        Some(copy.components().chain(rest.components()).collect::<PathBuf>())
    };
    let Some(copy) = copy_of(project) else { return };
    masker.alias(folder_name(&copy), folder_name(project));

    let Ok(real) = user_folder().canonicalize() else { return };
    let memory = real.join("projects").join(folder_name(project)).join("memory");
    if let Some(private) = copy_of(&real).filter(|_| memory.is_dir()) {
        let folder = private.join("projects").join(folder_name(&copy));
        // Without it the first request differs, and the divergence says how.
        let _ = std::fs::create_dir_all(&folder)
            .and_then(|()| os::link(&memory, &folder.join("memory")));
    }
}
