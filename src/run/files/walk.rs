//! Finding the files of a folder, and those that a glob names.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkBuilder;

use super::scan::MOST_FILES;
use crate::base::error::{Error, Result};
use crate::base::home;
use crate::secrets::is_credential;

/// New files that match a glob are looked for no more often than this.
const RESCAN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Tracked {
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
}

impl Tracked {
    pub fn whole(self, root: &Path) -> Result<Self> {
        if self.files.len() + self.folders.len() < MOST_FILES {
            return Ok(self);
        }
        Err(Error::new(format!("{} holds over {MOST_FILES} files", root.display()))
            .hint("list what the agent does not change in .gitignore, or use a smaller folder"))
    }
}

pub fn is_trace(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "retake")
}

/// Whether a trace may hold the file.
pub fn is_storable(path: &str) -> bool {
    !is_trace(Path::new(path)) && !is_credential(path)
}

/// All under `root` but what .gitignore leaves out, `.git`, caches, traces and Retake's own data.
pub fn tracked(root: &Path) -> Tracked {
    let data = std::path::absolute(home::data_dir()).unwrap_or_default();
    let mut walk = WalkBuilder::new(root);
    // What lies above a folder counts only up to its repository's root.
    let home = dirs::home_dir();
    let mut above = root.ancestors().take_while(|folder| Some(*folder) != home.as_deref());
    let is_in_repository = above.any(|folder| folder.join(".git").exists());
    walk.hidden(false).ignore(false).current_dir(root).sort_by_file_name(Ord::cmp);
    walk.require_git(is_in_repository).parents(is_in_repository).filter_entry(move |entry| {
        let is_environment =
            entry.file_name() == "node_modules" || entry.path().join("pyvenv.cfg").exists();
        !is_environment
            && entry.file_name() != ".git"
            && entry.file_name() != "__pycache__"
            && !is_trace(entry.path())
            && entry.path() != data
    });
    let mut tracked = Tracked::default();
    for entry in walk.build().flatten().take(MOST_FILES) {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        if is_folder { &mut tracked.folders } else { &mut tracked.files }.push(entry.into_path());
    }
    tracked
}

/// The glob that matches just this path.
pub fn glob_of(path: &str) -> String {
    globset::escape(path)
}

pub struct Watch {
    /// The globs, each with the folder below which its files lie.
    globs: Vec<(PathBuf, GlobMatcher)>,
    found: Vec<PathBuf>,
    scanned: Option<Instant>,
}

impl Watch {
    /// A glob without a slash matches at any depth.
    pub fn new(root: &Path, globs: &[String]) -> Result<Self> {
        let compile = |glob: &String| {
            let anywhere = if glob.contains('/') { glob.clone() } else { format!("**/{glob}") };
            let (mut base, rest) = match anywhere.strip_prefix("~/").zip(dirs::home_dir()) {
                Some((rest, home)) => (home, rest),
                None => (root.to_owned(), anywhere.as_str()),
            };
            let mut components = Path::new(rest).components().peekable();
            while let Some(plain) = components
                .next_if(|part| !part.as_os_str().to_string_lossy().contains(['*', '?', '[', '{']))
            {
                match plain {
                    std::path::Component::ParentDir => {
                        base.pop();
                    }
                    std::path::Component::CurDir => {}
                    _ => base.push(plain),
                }
            }
            let pattern = GlobBuilder::new(&components.collect::<PathBuf>().to_string_lossy())
                .literal_separator(true)
                .build();
            let invalid = |cause: globset::Error| {
                Error::new(format!("{glob} is not a glob: {}", cause.kind()))
                    .hint("write it like 'prompts/*.md'")
            };
            Ok((base, pattern.map_err(invalid)?.compile_matcher()))
        };
        Ok(Self {
            globs: globs.iter().map(compile).collect::<Result<_>>()?,
            found: Vec::new(),
            scanned: None,
        })
    }

    pub fn is_set(&self) -> bool {
        !self.globs.is_empty()
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.globs
            .iter()
            .any(|(base, glob)| path.strip_prefix(base).is_ok_and(|rest| glob.is_match(rest)))
    }

    pub fn files(&mut self) -> &[PathBuf] {
        if self.scanned.is_none_or(|last| last.elapsed() > RESCAN) {
            let all = self.globs.iter().flat_map(|(base, _)| tracked(base).files);
            self.found = all.filter(|path| self.matches(path)).collect();
            self.scanned = Some(Instant::now());
        }
        &self.found
    }
}
