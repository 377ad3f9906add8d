//! Finds the state of a project as a run starts, and chooses the files that the trace must hold.

use std::collections::BTreeSet;
use std::path::Path;

use super::database::has_log;
use super::entry::LARGEST_FILE;
use super::git::{Status, covers};
use super::history::Start;
use super::limits::{
    MOST_BYTES, MOST_STORED, note_too_many_project_files, warn_of_gap, within_limits,
};
use super::originals::OriginalFiles;
use super::scan::{Scan, data_folder_in, is_folder, scan};
use super::site::Site;
use super::walk::{is_storable, tracked};
use crate::base::{home, text};
use crate::run::output::BranchWriter;

pub struct Survey {
    pub found: Scan,
    pub start: Start,
    /// The uncommitted files that fit the limits.
    pub to_store: BTreeSet<String>,
    pub originals: OriginalFiles,
}

/// It gives `None`, with a warning, if the project has too many files.
pub fn first_scan(site: &Site, writer: &mut BranchWriter) -> Option<Scan> {
    if site.project.is_too_wide() {
        return Some(Scan::default());
    }
    let found = scan(&site.root_view(), "", data_folder_in(&site.project.root).as_deref());
    if found.is_none() {
        note_too_many_project_files(writer);
    }
    found
}

/// Outside a repository, each file that no `.gitignore` names counts as uncommitted.
fn status_without_git(root: &Path, found: &Scan) -> Status {
    let listed = tracked(root).files;
    let names = listed.iter().filter_map(|file| file.strip_prefix(root).ok()?.to_str());
    let dirty: BTreeSet<_> = names.map(String::from).collect();
    let is_ignored = |path: &&String| !dirty.contains(*path) && is_storable(path);
    let ignored = found.files.keys().filter(is_ignored).cloned().collect();
    Status { ignored, dirty, ..Status::default() }
}

/// The uncommitted files that a run's start holds. A rerun needs any other to be unchanged.
fn uncommitted_to_store(start: &Start, found: &Scan, writer: &BranchWriter) -> BTreeSet<String> {
    let storable = start.dirty.iter().filter(|path| is_storable(path));
    let (present, deleted): (Vec<_>, Vec<_>) =
        storable.partition(|path| found.files.contains_key(*path));
    let small = present.iter().filter(|path| found.files[**path].size <= LARGEST_FILE).count();
    let mut stored = within_limits(present.iter().copied(), found);
    if stored.len() < present.len() {
        let count = text::count(MOST_STORED as u64);
        let bytes = text::bytes(MOST_BYTES);
        let what = format!(
            "more than {count} files or {bytes}, or a very large file, are not committed to git"
        );
        warn_of_gap(writer, what, "need --current once you change one of them");
    }
    if stored.len() < small {
        stored.clear();
    }
    stored.into_iter().chain(deleted).cloned().collect()
}

impl Survey {
    /// It gives `None`, with a warning, if the project has too many files.
    pub fn of(site: &Site, writer: &mut BranchWriter) -> Option<Self> {
        let project = &site.project;
        let view = site.root_view();
        let (found, status) = std::thread::scope(|scope| {
            let status = scope.spawn(|| project.git()?.status());
            (first_scan(site, writer), status.join().ok().flatten())
        });
        let found = found?;
        let state = status.as_ref().map(|it| it.state.clone().masked(&mut writer.secrets.masker));
        let Status { mut dirty, mut ignored, .. } =
            status.unwrap_or_else(|| status_without_git(&project.root, &found));
        // Git does not know that a database has changed if only its log has.
        for (side_file, database) in &found.side_files {
            let is_listed = dirty.remove(side_file);
            if has_log(&view.join(database)) && (is_listed || !covers(&ignored, database)) {
                ignored.remove(database);
                dirty.insert(database.clone());
            }
        }
        if let Some(state) = &state {
            let others = found.inner_repositories.iter();
            ignored.extend(others.filter(|path| !state.submodules.contains_key(*path)).cloned());
        }
        let is_dirty =
            |path: &&String| !is_folder(path) && covers(&dirty, path) && !covers(&ignored, path);
        let deleted = dirty.iter().filter(|path| !path.ends_with('/') && !view.join(path).is_dir());
        let start = Start {
            subfolder: project.subfolder(),
            git: state.clone(),
            dirty: found.files.keys().filter(is_dirty).chain(deleted).cloned().collect(),
            is_partial: false,
            home: home::of_user(),
            empty_folders: found.empty_folders.iter().take(MOST_STORED).cloned().collect(),
        };
        let to_store = uncommitted_to_store(&start, &found, writer);
        let originals = if site.is_private() {
            OriginalFiles::real(site, BTreeSet::new(), state)
        } else {
            let outside_git = dirty.into_iter().chain(ignored).collect();
            OriginalFiles::remember(site, &found, outside_git, &to_store, state)
        };
        Some(Self { found, start, to_store, originals })
    }
}
