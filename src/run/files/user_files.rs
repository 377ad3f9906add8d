//! Tells the user's own files outside the project from those that programs keep for themselves.
//!
//! Caches, locks and sign-ins change in every run, and a rerun wants them as they are today.

use std::env;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use super::restore::is_log;
use super::scan::is_derived;
use super::site::{AGENT_FOLDERS, Site, home_and_temporary_folders};
use super::walk::is_storable;
use crate::base::home;

const SYSTEM_FOLDERS: [&str; 8] =
    ["/dev", "/etc", "/proc", "/run", "/sys", "/usr", "/var/cache", "/var/log"];

pub struct UserFiles {
    home: Option<PathBuf>,
    /// The home folder and the temporary ones.
    shared: Vec<PathBuf>,
    /// The project, what a rerun may really write to, and the folders that belong to programs.
    left_out: Vec<PathBuf>,
    project: PathBuf,
}

impl UserFiles {
    pub fn outside(site: &Site) -> Self {
        let usual = [dirs::cache_dir(), dirs::config_dir(), dirs::data_dir(), dirs::state_dir()];
        let of_agents = AGENT_FOLDERS.iter().filter_map(env::var_os).map(PathBuf::from);
        let of_programs = usual.into_iter().flatten().chain(of_agents).chain([home::data_dir()]);
        let mut left_out = site.outside_folders().exceptions;
        left_out.extend(of_programs.filter_map(|folder| folder.canonicalize().ok()));
        Self {
            home: home::of_user(),
            shared: home_and_temporary_folders(),
            left_out,
            project: site.project.root.clone(),
        }
    }

    pub fn has(&self, file: &Path, found: &Metadata) -> bool {
        let name = file.to_string_lossy();
        // An empty file in a temporary folder is a lock.
        let is_lock = found.len() == 0 && self.temporary_folder_of(file).is_some();
        is_storable(&name) && !is_log(&name) && !is_lock && self.is_in_users_place(file)
    }

    /// Many programs list the folders above the project and the shared ones as they start.
    pub fn has_folder(&self, folder: &Path) -> bool {
        !self.project.starts_with(folder)
            && !self.shared.iter().any(|shared| shared == folder)
            && self.is_in_users_place(folder)
    }

    fn shared_folder_of(&self, path: &Path) -> Option<&PathBuf> {
        let holders = self.shared.iter().filter(|folder| path.starts_with(folder));
        holders.max_by_key(|folder| folder.as_os_str().len())
    }

    fn temporary_folder_of(&self, path: &Path) -> Option<&PathBuf> {
        self.shared_folder_of(path).filter(|folder| Some(*folder) != self.home.as_ref())
    }

    fn is_in_users_place(&self, path: &Path) -> bool {
        if self.left_out.iter().any(|folder| path.starts_with(folder)) {
            return false;
        }
        // Each program makes a folder of its own in a temporary one.
        if self.temporary_folder_of(path).is_some_and(|folder| path.parent() != Some(folder)) {
            return false;
        }
        let top = self.shared_folder_of(path);
        if top.is_none() && SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) {
            return false;
        }
        let is_hidden = |path: &Path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        let mut below_top = path.ancestors().take_while(|it| Some(*it) != top.map(|it| &**it));
        !below_top.any(|it| is_hidden(it) || is_derived(it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_visible_files_outside_the_project_are_the_users() {
        let files = UserFiles {
            home: Some("/usr/.homes/ann".into()),
            shared: vec!["/usr/.homes/ann".into(), "/tmp".into()],
            left_out: vec!["/srv/code/agent".into()],
            project: "/srv/code/agent".into(),
        };
        for path in ["/usr/.homes/ann/books/ledger.csv", "/srv/code/data.db", "/tmp/notes"] {
            assert!(files.is_in_users_place(path.as_ref()), "{path}");
        }
        for path in [
            "/usr/.homes/ann/.cache/model",
            "/usr/.homes/ann/app/node_modules/a.js",
            "/usr/.homes/ann/lib/__pycache__/a.pyc",
            "/tmp/node-compile-cache/a",
            "/srv/code/agent/notes",
            "/usr/lib/libc.so",
        ] {
            assert!(!files.is_in_users_place(path.as_ref()), "{path}");
        }
        assert!(files.has_folder("/usr/.homes/ann/books".as_ref()));
        assert!(!["/srv/code", "/tmp"].iter().any(|folder| files.has_folder(folder.as_ref())));
    }
}
