//! Tells the user's own files outside the project from those that programs keep for themselves.
//!
//! Caches, locks and sign-ins change in every run, and a rerun wants them as they are today.

use std::env;
use std::path::{Path, PathBuf};

use super::project::Project;
use super::restore::is_log;
use super::scan::is_derived;
use super::site::{AGENT_FOLDERS, home_and_temporary_folders};
use super::walk::is_storable;
use crate::base::home;

pub struct UserFiles {
    home: Option<PathBuf>,
    temporary: Vec<PathBuf>,
    /// The project, and the folders that belong to programs although they are not hidden.
    left_out: Vec<PathBuf>,
    project: PathBuf,
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

impl UserFiles {
    pub fn outside(project: &Project) -> Self {
        let usual = [dirs::cache_dir(), dirs::config_dir(), dirs::data_dir(), dirs::state_dir()];
        let of_agents = AGENT_FOLDERS.iter().filter_map(env::var_os).map(PathBuf::from);
        let of_programs = usual.into_iter().flatten().chain(of_agents).chain([home::data_dir()]);
        let mut left_out: Vec<_> = of_programs.filter_map(|it| it.canonicalize().ok()).collect();
        left_out.extend((!project.is_too_wide()).then(|| project.root.clone()));
        let home = home::of_user().filter(|folder| folder.parent().is_some());
        let mut temporary = home_and_temporary_folders();
        temporary.retain(|folder| Some(folder) != home.as_ref());
        Self { home, temporary, left_out, project: project.root.clone() }
    }

    /// The folder that holds the project, the home folder and the temporary ones.
    pub fn top_folders(&self) -> Vec<PathBuf> {
        let is_at_home = self.home.as_ref().is_some_and(|home| self.project.starts_with(home));
        let is_temporary = self.temporary.iter().any(|folder| self.project.starts_with(folder));
        let above = self.project.parent().filter(|folder| folder.parent().is_some());
        let above = above.filter(|_| is_at_home || !is_temporary);
        let above = above.filter(|_| Some(&self.project) != self.home.as_ref());
        above
            .map(PathBuf::from)
            .into_iter()
            .chain(self.home.clone())
            .chain(self.temporary.clone())
            .collect()
    }

    /// Whether a file in one of the user's folders is the user's too.
    pub fn has_file(&self, file: &Path) -> bool {
        let name = file.to_string_lossy();
        !is_hidden(file) && is_storable(&name) && !is_log(&name)
    }

    /// The same for a folder. Each program makes one of its own in a temporary folder.
    pub fn has_folder(&self, folder: &Path) -> bool {
        !is_hidden(folder)
            && !self.temporary.iter().any(|it| folder.parent() == Some(it))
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
