//! Tells the user's own files outside the project from those that programs keep for themselves.
//!
//! Caches, locks and sign-ins change in every run, and a rerun wants them as they are today.

use std::collections::{HashSet, VecDeque};
use std::env;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::database::database_of;
use super::project::Project;
use super::restore::is_log;
use super::scan::is_derived;
use super::site::{AGENT_FOLDERS, home_and_temporary_folders};
use super::walk::is_storable;
use crate::base::home;

/// A home folder can be of any size, so a walk gives up after this long.
const LONGEST_WALK: Duration = Duration::from_millis(500);

pub struct UserFiles {
    home: Option<PathBuf>,
    temporary: Vec<PathBuf>,
    /// The project, its git directory, and the visible folders that belong to programs.
    left_out: Vec<PathBuf>,
    project: PathBuf,
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Where `folder` is, or will be once a program has made it.
fn resolved(folder: &Path) -> Option<PathBuf> {
    let folder = std::path::absolute(folder).ok()?;
    let resolve =
        |above: &Path| Some(above.canonicalize().ok()?.join(folder.strip_prefix(above).ok()?));
    folder.ancestors().find_map(resolve)
}

/// The folders in which programs keep their own state, and to which a variable or a link may give a
/// visible name.
fn folders_of_programs() -> Vec<PathBuf> {
    let usual = [dirs::cache_dir(), dirs::config_dir(), dirs::data_dir(), dirs::state_dir()];
    let mut folders: Vec<_> = usual.into_iter().flatten().chain([home::data_dir()]).collect();
    folders.extend(AGENT_FOLDERS.iter().filter_map(env::var_os).map(PathBuf::from));
    let entries = |folder: Option<PathBuf>| {
        folder.into_iter().flat_map(fs::read_dir).flatten().flatten().map(|it| it.path())
    };
    let settings = entries(dirs::home_dir()).filter(|path| is_hidden(path));
    folders.extend(settings.chain(entries(dirs::config_dir())).filter(|path| path.is_symlink()));
    folders.iter().filter_map(|folder| resolved(folder)).collect()
}

impl UserFiles {
    pub fn outside(project: &Project) -> Self {
        let mut left_out = folders_of_programs();
        left_out.extend((!project.is_too_wide()).then(|| project.root.clone()));
        left_out.extend(project.repository.iter().map(|it| it.common_dir.clone()));
        let home = home::of_user().filter(|folder| folder.parent().is_some());
        let mut temporary = home_and_temporary_folders();
        temporary.retain(|folder| Some(folder) != home.as_ref());
        Self { home, temporary, left_out, project: project.root.clone() }
    }

    /// The folder that holds the project, the home folder and the temporary ones.
    fn top_folders(&self) -> Vec<PathBuf> {
        let mut folders = Vec::from_iter(self.home.iter().chain(&self.temporary).cloned());
        let is_at_home = self.home.as_ref().is_some_and(|home| self.project.starts_with(home));
        let is_temporary = self.temporary.iter().any(|folder| self.project.starts_with(folder));
        if let Some(above) = self.project.parent()
            && above.parent().is_some()
            && !folders.contains(&self.project)
            && (is_at_home || !is_temporary)
        {
            folders.insert(0, above.into());
        }
        folders
    }

    /// Shows `visit` each folder with the user's entries in it, nearest first, while it says to go on.
    pub fn walk(&self, mut visit: impl FnMut(&Path, &[DirEntry]) -> bool) {
        let deadline = Instant::now() + LONGEST_WALK;
        let mut folders = VecDeque::from(self.top_folders());
        let mut seen = HashSet::new();
        while let Some(folder) = folders.pop_front() {
            if !seen.insert(folder.clone()) {
                continue;
            }
            let mut entries = Vec::new();
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                if Instant::now() > deadline {
                    return;
                }
                let (path, is_folder) =
                    (entry.path(), entry.file_type().is_ok_and(|it| it.is_dir()));
                if is_folder && self.has_folder(&path) {
                    folders.push_back(path);
                    entries.push(entry);
                } else if !is_folder && self.has_file(&path) {
                    entries.push(entry);
                }
            }
            if !visit(&folder, &entries) {
                return;
            }
        }
    }

    pub fn is_temporary(&self, folder: &Path) -> bool {
        self.temporary.iter().any(|it| it == folder)
    }

    /// A rerun sets the project's own repository back, wherever that lies.
    pub fn is_other_repository(&self, git_dir: &Path) -> bool {
        !self.left_out.iter().any(|it| it == git_dir)
    }

    /// Whether a file in one of the user's folders is the user's too. A database stands for its log.
    fn has_file(&self, file: &Path) -> bool {
        let name = file.to_string_lossy();
        !is_hidden(file)
            && is_storable(&name)
            && !is_log(&name)
            && database_of(Path::new("/"), &name).is_none()
    }

    /// Whether a folder in one of the user's is the user's too. Each program makes one of its own in
    /// a temporary folder.
    fn has_folder(&self, folder: &Path) -> bool {
        !is_hidden(folder)
            && !folder.parent().is_some_and(|above| self.is_temporary(above))
            && !self.left_out.iter().any(|it| it == folder)
            && !is_derived(folder)
    }

    /// Whether the folder's list matters. Many programs read those of the shared folders, and of
    /// the ones above the project, as they start.
    pub fn has_list_of(&self, folder: &Path) -> bool {
        !self.project.starts_with(folder)
            && !self.home.iter().chain(&self.temporary).any(|shared| shared == folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outside(project: &str) -> UserFiles {
        UserFiles {
            home: Some("/home/ann".into()),
            temporary: vec!["/tmp".into()],
            left_out: vec![project.into()],
            project: project.into(),
        }
    }

    #[test]
    fn the_folder_above_a_project_is_searched_unless_it_is_shared() {
        let tops = |project| outside(project).top_folders();
        assert_eq!(tops("/srv/agent"), ["/srv", "/home/ann", "/tmp"].map(PathBuf::from));
        for project in ["/app", "/home/ann", "/tmp/job/agent"] {
            assert_eq!(tops(project), ["/home/ann", "/tmp"].map(PathBuf::from), "{project}");
        }
    }

    #[test]
    fn what_is_hidden_derived_or_inside_a_temporary_folder_is_not_the_users() {
        let files = outside("/home/ann/code/agent");
        assert!(files.has_folder("/home/ann/books".as_ref()));
        for folder in
            ["/home/ann/.cache", "/home/ann/node_modules", "/tmp/cache", "/home/ann/code/agent"]
        {
            assert!(!files.has_folder(folder.as_ref()), "{folder}");
        }
        assert!(files.has_file("/tmp/notes".as_ref()));
        for file in ["/home/ann/.history", "/home/ann/app.log", "/home/ann/run.retake"] {
            assert!(!files.has_file(file.as_ref()), "{file}");
        }
        assert!(files.has_list_of("/home/ann/books".as_ref()));
        assert!(!["/home/ann/code", "/tmp"].iter().any(|it| files.has_list_of(it.as_ref())));
    }
}
