//! Files outside the project that a run writes, such as notes in the home folder.
//!
//! No scan could find them, so each is named before it is first written: by the hooks, or by a tool's
//! arguments. A trace has them under their absolute paths.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::copy::open_links_above;
use super::entry::{Content, Entry, place};
use super::named_paths::{named_paths, signs_of_paths};
use super::scan::{Stamp, is_folder, scan};
use super::walk::glob_of;
use crate::base::error::Result;
use crate::base::home;
use crate::base::text::shell_words;
use crate::run::output::SecretFilter;

/// Their first versions wait in memory, so only this many files and bytes are followed.
pub const MOST_FILES: usize = 20_000;
const MOST_BYTES: u64 = 32 << 20;
/// A run in a new home folder may make these, but other programs live in them.
const SHARED_FOLDERS: [&str; 5] = [".cache", ".config", ".local", ".local/share", ".local/state"];

/// The home folder or a temporary one.
#[derive(Debug, Clone)]
pub struct OutsideFolder {
    pub real: PathBuf,
    /// Where Retake finds what the program has there.
    pub view: PathBuf,
}

/// The folders outside its project whose files a run's start and changes can cover.
#[derive(Debug, Clone, Default)]
pub struct OutsideFolders {
    pub folders: Vec<OutsideFolder>,
    /// The project, and all that a rerun may really write to.
    pub exceptions: Vec<PathBuf>,
}

impl OutsideFolders {
    /// The folder that holds `path`, and the rest of the path.
    fn split(&self, path: &str) -> Option<(&OutsideFolder, String)> {
        let file = Path::new(path);
        // A trace may name a folder above an exception, to have it removed with all that it holds.
        let holds_a_folder = self.folders.iter().any(|folder| folder.real.starts_with(file));
        if holds_a_folder
            || self.exceptions.iter().any(|it| file.starts_with(it) || it.starts_with(file))
        {
            return None;
        }
        let holders = self.folders.iter().filter(|folder| file.starts_with(&folder.real));
        let folder = holders.max_by_key(|folder| folder.real.as_os_str().len())?;
        let rest = file.strip_prefix(&folder.real).ok()?.to_str()?;
        let slash = if is_folder(path) { "/" } else { "" };
        (!SHARED_FOLDERS.contains(&rest)).then(|| (folder, format!("{rest}{slash}")))
    }

    pub fn view_of(&self, path: &str) -> Option<PathBuf> {
        let (folder, rest) = self.split(path)?;
        let file = place(&folder.view, &rest).ok()?;
        Some(if is_folder(path) { file.join("") } else { file })
    }

    /// Puts a file into a rerun's private folders. One that lies in none of them is passed over.
    pub fn write(&self, entry: &Entry, secrets: &mut SecretFilter) -> Result<()> {
        let Some((folder, rest)) = self.split(&entry.path) else { return Ok(()) };
        let opened = open_links_above(&folder.view, &folder.real, &rest);
        let inside = Entry { path: rest, ..entry.clone() };
        opened.and_then(|()| inside.write(&folder.view, &folder.real, secrets)).map_err(|error| {
            let path = shell_words(&[glob_of(&entry.path)]);
            error.hint(format!("to use today's file, add --current {path}"))
        })
    }
}

/// The outside files that one run is about to write, or has written.
#[derive(Default)]
pub struct OutsideFiles {
    folders: OutsideFolders,
    /// Where each is found, and what it held at first unless that was too much.
    followed: BTreeMap<String, (PathBuf, Option<Content>)>,
    bytes: u64,
    /// There was no room to follow some file.
    pub has_overflowed: bool,
}

impl OutsideFiles {
    pub fn new(folders: OutsideFolders) -> Self {
        Self { folders, ..Self::default() }
    }

    pub fn signs_of_paths(&self) -> Vec<String> {
        signs_of_paths(self.folders.folders.iter().map(|folder| folder.real.as_path()))
    }

    /// The files that a tool's `arguments` name. Most are only read, so they get only half the room.
    /// A run that has no project may name them from its `working_folder` too.
    pub fn named_in(&self, arguments: &Value, working_folder: Option<&Path>) -> Vec<String> {
        if self.followed.len() > MOST_FILES / 2 || self.bytes > MOST_BYTES / 2 {
            return Vec::new();
        }
        let home = home::of_user().unwrap_or_default();
        let mut paths = named_paths(arguments, &home.to_string_lossy(), working_folder);
        paths.retain(|path| {
            !is_folder(path) && self.folders.view_of(path).is_some_and(|file| !file.is_dir())
        });
        paths
    }

    /// The file itself, or all files in it if it is a folder that is about to be moved or removed.
    pub fn files_at(&self, path: &str) -> Vec<String> {
        let folder = self.folders.view_of(path).filter(|it| it.is_dir() && !it.is_symlink());
        let Some(folder) = folder else { return vec![path.into()] };
        let found = (!is_folder(path)).then(|| scan(&folder, "", None)).flatten();
        let names = found.into_iter().flat_map(|found| found.files.into_keys());
        names.filter(|name| !is_folder(name)).map(|name| format!("{path}/{name}")).collect()
    }

    /// Starts to follow a file. Returns its stamp if it is there, and was not followed before.
    pub fn follow(&mut self, path: &str) -> Option<Stamp> {
        if self.followed.contains_key(path) {
            return None;
        }
        let file = self.folders.view_of(path)?;
        if self.followed.len() == MOST_FILES {
            self.has_overflowed = true;
            return None;
        }
        let stamp = Stamp::of(&file);
        let size = stamp.map_or(0, |stamp| stamp.size);
        let first = if self.bytes + size <= MOST_BYTES { Content::read(&file).ok() } else { None };
        self.bytes += if first.is_some() { size } else { 0 };
        self.followed.insert(path.into(), (file, first));
        stamp
    }

    pub fn stamps(&self) -> impl Iterator<Item = (String, Stamp)> {
        let stamp =
            |(path, (file, _)): (&String, &(PathBuf, _))| Some((path.clone(), Stamp::of(file)?));
        self.followed.iter().filter_map(stamp)
    }

    pub fn view_of(&self, path: &str) -> Option<&Path> {
        self.followed.get(path).map(|(file, _)| file.as_path())
    }

    pub fn first_content(&self, path: &str) -> Option<Content> {
        self.followed.get(path)?.1.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_to_what_is_real() {
        let home = OutsideFolder { real: "/home/ann".into(), view: "/private".into() };
        let folders =
            OutsideFolders { folders: vec![home], exceptions: vec!["/home/ann/data/db".into()] };
        assert_eq!(folders.view_of("/home/ann/data/notes"), Some("/private/data/notes".into()));
        for path in [
            "/home/ann/data/db/table",
            "/home/ann/data",
            "/home/ann/data/./db",
            "/home/ann/x/../data/db",
            "/home/ann",
            "/etc/passwd",
        ] {
            assert_eq!(folders.view_of(path), None, "{path}");
        }
    }
}
