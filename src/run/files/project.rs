//! The folder that a command runs in, and the repository round it.

use std::path::{Path, PathBuf};

use super::git::Git;

#[derive(Debug, Clone)]
pub struct Repository {
    /// A worktree has one of its own, with its HEAD and index.
    pub git_dir: PathBuf,
    /// The folder that holds the objects and the branches.
    pub common_dir: PathBuf,
}

#[derive(Debug, Clone)]
pub struct Project {
    pub folder: PathBuf,
    /// The repository's root, or else the folder.
    pub root: PathBuf,
    pub repository: Option<Repository>,
}

fn find_repository(folder: &Path) -> Option<(PathBuf, Repository)> {
    folder.ancestors().find(|folder| folder.join(".git").exists())?;
    let asked = ["rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir"];
    let answer = String::from_utf8(Git::at(folder).run(&asked, b"")?).ok()?;
    let mut paths = answer.lines().map(|line| folder.join(line).canonicalize().ok());
    let root = paths.next()??;
    let git_dir = paths.next()??;
    let common_dir = paths.next()??;
    let is_inside = folder.starts_with(&root) && !folder.starts_with(&common_dir);
    is_inside.then_some((root, Repository { git_dir, common_dir }))
}

fn is_shared_by_everything(folder: &Path) -> bool {
    let wide = dirs::home_dir().into_iter().chain([std::env::temp_dir(), "/".into()]);
    wide.filter_map(|wide| wide.canonicalize().ok()).any(|wide| wide == folder)
}

impl Project {
    pub fn at(folder: &Path) -> Self {
        let folder = folder.canonicalize().unwrap_or(folder.into());
        // A home folder that is a repository of settings does not make all below it one project.
        match find_repository(&folder).filter(|(root, _)| !is_shared_by_everything(root)) {
            Some((root, repository)) => Self { folder, root, repository: Some(repository) },
            None => Self { root: folder.clone(), folder, repository: None },
        }
    }

    /// The home folder, the temporary one and `/` are neither recorded nor copied as a whole.
    pub fn is_too_wide(&self) -> bool {
        is_shared_by_everything(&self.root)
    }

    /// The way from the root to the folder, with a slash after each part.
    pub fn subfolder(&self) -> String {
        let parts = self.folder.strip_prefix(&self.root).into_iter().flatten();
        parts.map(|part| format!("{}/", part.to_string_lossy())).collect()
    }

    pub(super) fn git(&self) -> Option<Git> {
        let known_git_dir = Some(self.repository.as_ref()?.git_dir.clone());
        Some(Git { known_git_dir, ..Git::at(&self.root) })
    }
}
