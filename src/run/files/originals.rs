//! Where to find what a file of the project held before the run first changed it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;

use foldhash::HashMap;

use super::entry::Content;
use super::git::{Git, GitState, covers};
use super::glances::DATABASE_ENDINGS;
use super::limits::within_limits;
use super::scan::{Scan, Stamp, is_folder};
use super::site::Site;
use super::walk::is_storable;

/// What has the files that git does not.
enum Source {
    /// The run works on the real files, so those that git does not have were read at its start.
    Remembered { contents: HashMap<String, Content>, outside_git: BTreeSet<String> },
    /// The run works on private files. The real ones are as they were, but for those `restored`.
    Real { root: PathBuf, restored: BTreeSet<String> },
}

pub struct OriginalFiles {
    source: Source,
    /// The real repository, and its state when the run started.
    git: Option<(Git, GitState)>,
}

impl OriginalFiles {
    /// For a run that leaves the real files alone, and whose own differ from them in `restored`.
    pub fn real(site: &Site, restored: BTreeSet<String>, state: Option<GitState>) -> Self {
        let source = Source::Real { root: site.project.root.clone(), restored };
        Self { source, git: site.project.git().zip(state) }
    }

    /// Reads as many of the files `outside_git` as fit the limits, but for those that are `stored`.
    pub fn remember(
        site: &Site,
        found: &Scan,
        outside_git: BTreeSet<String>,
        stored: &BTreeSet<String>,
        state: Option<GitState>,
    ) -> Self {
        let is_wanted = |path: &String| {
            is_storable(path)
                && !is_folder(path)
                && covers(&outside_git, path)
                && !stored.contains(path)
        };
        let mut wanted: Vec<_> = found.files.iter().filter(|(path, _)| is_wanted(path)).collect();
        // What changed last is the likeliest to change again.
        wanted.sort_by_key(|(path, it)| {
            (!DATABASE_ENDINGS.iter().any(|end| path.ends_with(end)), Reverse(it.changed))
        });
        let fitting = within_limits(wanted.into_iter().map(|(path, _)| path), found);
        let view = site.root_view();
        let read = |path: &String| Some((path.clone(), Content::read(&view.join(path)).ok()?));
        let contents = fitting.into_iter().filter_map(read).collect();
        let source = Source::Remembered { contents, outside_git };
        Self { source, git: site.project.git().zip(state) }
    }

    /// `stamp` is the one that the file had when the run started.
    pub fn content(&self, path: &str, stamp: &Stamp) -> Option<Content> {
        match &self.source {
            _ if is_folder(path) => return Some(Content::Folder),
            Source::Real { root, restored } if !restored.contains(path) => {
                return Content::read(&root.join(path)).ok();
            }
            Source::Remembered { contents, outside_git } if covers(outside_git, path) => {
                return contents.get(path).cloned();
            }
            _ => {}
        }
        let (git, state) = self.git.as_ref()?;
        let bytes = git.file_in(state, path)?;
        Some(if stamp.is_link {
            Content::Link(String::from_utf8_lossy(&bytes).into_owned())
        } else {
            Content::File { bytes, executable: stamp.is_executable }
        })
    }
}
