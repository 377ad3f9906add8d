//! The folder in which a resumed agent works.
//!
//! It is a clone that borrows the project's objects. A worktree of git's own would share the
//! user's branches, and add itself to their repository.

use std::fs;
use std::path::{Path, PathBuf};

use super::paths::Spellings;
use crate::base::error::{Error, Result};
use crate::base::home;
use crate::run::control::Control;
use crate::run::files::{FileHistory, Git, Project, check_out, place};
use crate::store::Trace;
use crate::trace::Branch;

/// What the user's commits need, if the project and not the user's own config has it.
const KEPT_SETTINGS: [&str; 2] = ["user.name", "user.email"];
/// Settings that git usually has, and that name programs to start.
const SHARED_SETTINGS: [&str; 2] = [".mcp.json", ".claude/settings.json"];

pub struct Worktree {
    pub original: Project,
    pub spellings: Spellings,
    pub root: PathBuf,
    subfolder: String,
}

fn session_folder<'a>(trace: &'a Trace, branch: &Branch) -> Option<&'a str> {
    let recorded = trace.command(branch.id).map(|command| &command.folder);
    let logged = || trace.ancestry(branch.id).find_map(|it| it.attributes.get("folder"));
    recorded.or_else(logged).map(String::as_str).filter(|it| Path::new(it).is_absolute())
}

fn new_root(name: &str) -> PathBuf {
    let mut parent = home::data_dir();
    // The history's commands do not quote their paths, and macOS has a space in this one.
    if let Some(home) = dirs::home_dir()
        && parent.to_string_lossy().contains(' ')
    {
        parent = home.join(".retake");
    }
    let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').collect();
    let unique = getrandom::u32().unwrap_or(std::process::id()) >> 8;
    parent.join("worktrees").join(format!("{name:.40}-{unique:06x}"))
}

/// The path without links, though its end does not exist yet.
fn resolved(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).map_err(|cause| Error::file("find", path, &cause))?;
    let found = path.ancestors().find_map(|start| {
        let rest = path.strip_prefix(start).ok()?;
        if rest.iter().any(|part| part == "..") {
            return None;
        }
        Some(start.canonicalize().ok()?.join(rest).components().collect())
    });
    found.ok_or_else(|| Error::new(format!("{} leads nowhere", path.display())))
}

fn unfit(root: &Path, why: &str) -> Error {
    Error::new(format!("{} {why}", root.display()))
        .hint("name a new folder elsewhere with --output DIR")
}

impl Worktree {
    pub fn plan(history: &FileHistory, branch: &Branch, wanted: Option<&Path>) -> Result<Self> {
        let no_files = || {
            Error::new(format!("`{}` does not say which files its agent worked on", branch.name))
                .hint("`retake fork --mode model` needs none")
        };
        let folder = session_folder(&history.trace, branch).ok_or_else(no_files)?;
        let subfolder = history.subfolder().trim_end_matches('/').to_owned();
        let original = Project::at(Path::new(folder));
        let logged_root = match folder.trim_end_matches('/').strip_suffix(&subfolder) {
            Some(root) => Path::new(root).components().collect(),
            None => original.root.clone(),
        };
        if Project::at(&logged_root).is_too_wide() || logged_root.parent().is_none() {
            return Err(Error::new(format!("the session ran in {folder}, which is no project"))
                .hint("`retake fork --mode model` needs no files"));
        }
        let name = logged_root.file_name().unwrap_or_default().to_string_lossy();
        let root = resolved(&wanted.map_or_else(|| new_root(&name), Path::to_owned))?;
        let canonical = logged_root.canonicalize().ok();
        if canonical.as_ref().is_some_and(|original| root.starts_with(original)) {
            return Err(unfit(&root, "lies inside the project, which must stay as it is"));
        }
        if !subfolder.is_empty() {
            place(&root, &subfolder)?;
        }
        let spellings = Spellings::new(&logged_root, canonical, &root);
        let worktree = Self { original, spellings, root, subfolder };
        worktree.check_is_free().map(|()| worktree)
    }

    pub fn check_is_free(&self) -> Result<()> {
        let is_empty = fs::read_dir(&self.root).is_ok_and(|mut entries| entries.next().is_none());
        if self.root.exists() && !is_empty {
            return Err(unfit(&self.root, "is not an empty folder"));
        }
        Ok(())
    }

    /// Where the agent starts.
    pub fn folder(&self) -> PathBuf {
        self.root.join(&self.subfolder).components().collect()
    }

    /// Writes the files as they were after this step. `local` names the agent's settings that git
    /// does not have, which are copied as they are today.
    pub fn create(
        &self,
        (trace, branch): (&Trace, &Branch),
        number: usize,
        local: &[&str],
        control: &Control,
    ) -> Result<()> {
        if let Some(parent) = self.root.parent()
            && !parent.exists()
        {
            home::ensure_dir(parent)?;
        }
        check_out(trace, branch, number, &self.root, control)?;
        let inside = |name: &str| {
            place(&self.root, &Path::new(&self.subfolder).join(name).to_string_lossy())
        };
        // The files are untrusted, and a link among them must not lead the agent out.
        inside("any")?;
        let folder = self.folder();
        fs::create_dir_all(&folder).map_err(|cause| Error::file("create", &folder, &cause))?;
        for name in local {
            let from = self.original.folder.join(name);
            let to = inside(name)?;
            if from.is_file() && fs::symlink_metadata(&to).is_err() {
                let made = to.parent().map(fs::create_dir_all).transpose();
                made.and_then(|_| fs::copy(&from, &to))
                    .map_err(|it| Error::file("copy", &from, &it))?;
            }
        }
        if self.root.join(".git").is_dir() {
            self.set_up_git()?;
        }
        for name in local.iter().chain(&SHARED_SETTINGS).filter(|name| !name.ends_with(".md")) {
            if let Ok(settings) = inside(name) {
                self.spellings.copy_named_files(&settings, &self.original.root, &self.root)?;
            }
        }
        self.spellings.turn_files(&self.root)
    }

    fn set_up_git(&self) -> Result<()> {
        let (git, original) = (Git::at(&self.root), Git::at(&self.original.root));
        for (_, git) in git.submodules().into_iter().chain([(String::new(), git.clone())]) {
            // A push would go into the user's own repository.
            git.run(&["config", "--local", "--remove-section", "remote.origin"], b"");
            if git.run(&["config", "--local", "remote.origin.url"], b"").is_some() {
                return Err(Error::new("git could not part the worktree from the project")
                    .hint("RETAKE_LOG=1 shows why"));
            }
        }
        for name in KEPT_SETTINGS {
            if let Some(value) = original.run(&["config", "--local", name], b"") {
                git.run(&["config", "--local", name, String::from_utf8_lossy(&value).trim()], b"");
            }
        }
        if let Some(repository) = &self.original.repository {
            let exclude = "info/exclude";
            let _ =
                fs::copy(repository.common_dir.join(exclude), self.root.join(".git").join(exclude));
        }
        Ok(())
    }

    /// Removes the worktree of a run that never started.
    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.root);
    }
}
