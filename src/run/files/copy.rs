//! Private copies of a project and of the home folder, for a wall that has no layers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::git::Operation;
use super::git_restore::exclude;
use super::project::{Project, Repository};
use super::walk::{is_trace, tracked};
use crate::base::error::{Error, Result};
use crate::base::{os, text};
use crate::secrets::is_credential;

const LARGEST_COPY: u64 = 4 << 30;
/// A larger ignored folder, such as a virtual environment, is linked to and not copied.
const LARGEST_IGNORED: u64 = 32 << 20;
/// An ignored file by itself is likely to be state, such as a database.
const LARGEST_IGNORED_FILE: u64 = 512 << 20;
const LARGEST_IN_HOME: u64 = 4 << 20;
const FILE_OVERHEAD: u64 = 16 << 10;
/// Each program keeps a folder of its own in these, so they are looked into.
const SHARED_IN_HOME: [&str; 5] = [".cache", ".config", ".local", ".local/share", ".local/state"];
/// Package managers fail if they cannot write to their caches, so they start with empty ones.
const CACHES_IN_HOME: [&str; 5] =
    [".cache/uv", ".cache/pip", ".cache/go-build", ".cache/pnpm", ".npm"];
/// A coding agent writes to these on each run, and needs nothing that they hold.
const REMADE_BY_AGENTS: [&str; 7] = [
    "sessions",
    "projects",
    "session-env",
    "shell-snapshots",
    "shell_snapshots",
    "file-history",
    "tmp",
];
/// What a worktree has for itself in its git directory, besides an operation in progress.
const OWN_GIT_FILES: [&str; 5] = ["HEAD", "index", "logs/HEAD", "refs/bisect", "refs/rewritten"];
const COMMON_GIT_FILES: [&str; 8] =
    ["config", "logs/refs", "refs", "packed-refs", "reftable", "info", "hooks", "shallow"];

/// Takes the size of all at `path` from `budget`, and says whether that was enough.
fn fits(path: &Path, budget: &mut u64) -> bool {
    let Ok(metadata) = fs::symlink_metadata(path) else { return true };
    let Some(left) = budget.checked_sub(metadata.len() + FILE_OVERHEAD) else { return false };
    *budget = left;
    !metadata.is_dir() || children(path).all(|child| fits(&child, budget))
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Copies a file, a link or a folder. What is missing is skipped, since a file can go meanwhile.
fn copy_all(from: &Path, to: &Path) -> io::Result<()> {
    let copy = || {
        let metadata = fs::symlink_metadata(from)?;
        if metadata.is_symlink() {
            os::link(&fs::read_link(from)?, to)
        } else if metadata.is_dir() {
            fs::create_dir_all(to)?;
            for child in children(from) {
                copy_all(&child, &to.join(child.file_name().unwrap_or_default()))?;
            }
            Ok(())
        } else if metadata.is_file() {
            fs::copy(from, to)?;
            // Build tools and caches go by a file's time.
            fs::File::open(to)?.set_modified(metadata.modified()?)
        } else {
            Ok(())
        }
    };
    match copy() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// The objects stay where they are. New ones, and all else that git writes, go to the copy.
/// `files` is the way from the copy to the files that it belongs to.
fn copy_git_dir(repository: &Repository, to: &Path, files: &str) -> io::Result<()> {
    let Repository { git_dir, common_dir } = repository;
    fs::create_dir_all(to.join("objects/info"))?;
    fs::write(
        to.join("objects/info/alternates"),
        common_dir.join("objects").as_os_str().as_encoded_bytes(),
    )?;
    fs::create_dir_all(to.join("logs"))?;
    for name in COMMON_GIT_FILES {
        copy_all(&common_dir.join(name), &to.join(name))?;
    }
    for name in OWN_GIT_FILES.into_iter().chain(Operation::places()) {
        copy_all(&git_dir.join(name), &to.join(name))?;
    }
    if common_dir.join("lfs").exists() {
        os::link(&common_dir.join("lfs"), &to.join("lfs"))?;
    }
    // The last setting wins, and the original's could lead git back to the real files.
    let config = fs::read_to_string(to.join("config")).unwrap_or_default();
    let _ = fs::remove_file(to.join("config"));
    fs::write(
        to.join("config"),
        format!("{config}\n[core]\n\tbare = false\n\tworktree = \"{files}\"\n"),
    )
}

/// Gives the copy of a submodule a git directory of its own, where git would have put it, and
/// returns that.
fn copy_submodule(
    outer: &Repository,
    own: &Repository,
    prefix: &str,
    to: &Path,
) -> io::Result<PathBuf> {
    let mark = to.join(prefix).join(".git");
    let Ok(below) = own.git_dir.strip_prefix(&outer.git_dir) else {
        return copy_git_dir(own, &mark, "..").map(|()| mark);
    };
    let git_dir = Path::new(".git").join(below);
    let up_from = |path: &Path| "../".repeat(path.components().count());
    let quoted = prefix.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    copy_git_dir(own, &to.join(&git_dir), &format!("{}{quoted}", up_from(&git_dir)))?;
    fs::write(mark, format!("gitdir: {}{}\n", up_from(Path::new(prefix)), git_dir.display()))?;
    Ok(to.join(git_dir))
}

pub fn copy_project(project: &Project, to: &Path) -> Result<()> {
    let root = &project.root;
    let tracked = tracked(root).whole(root)?;
    let mut budget = LARGEST_COPY;
    if !tracked.files.iter().all(|file| fits(file, &mut budget)) {
        let limit = text::bytes(LARGEST_COPY);
        return Err(Error::new(format!("{} is too large to copy: over {limit}", root.display()))
            .hint("list what the agent does not change in .gitignore, or use --folder; trials can run --in-place"));
    }
    let name = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    for folder in &tracked.folders {
        fs::create_dir_all(to.join(name(folder)))
            .map_err(|cause| Error::file("copy", folder, &cause))?;
    }
    let known: BTreeSet<_> = tracked.files.iter().chain(&tracked.folders).collect();
    let mut submodules = BTreeMap::new();
    for (prefix, git) in project.git().map(|git| git.submodules()).unwrap_or_default() {
        let inner = Project::at(&git.folder);
        // One that is ignored as well is copied or linked as a whole.
        if inner.root == git.folder && known.contains(&git.folder) {
            submodules.extend(inner.repository.map(|repository| (prefix, repository)));
        }
    }
    let prefixes = submodules.keys().map(String::as_str).chain([""]);
    let git_dirs: BTreeSet<_> = prefixes.map(|prefix| root.join(prefix).join(".git")).collect();
    let mut linked = Vec::new();
    for path in tracked.folders.iter().flat_map(|folder| children(folder)) {
        let is_known = known.contains(&path);
        if (is_known && !path.is_symlink() && path.is_dir())
            || git_dirs.contains(&path)
            || to.starts_with(&path)
        {
            continue;
        }
        let mut budget = if path.is_dir() { LARGEST_IGNORED } else { LARGEST_IGNORED_FILE };
        let result = if is_known || (!is_trace(&path) && fits(&path, &mut budget)) {
            copy_all(&path, &to.join(name(&path)))
        } else {
            if path.is_dir() {
                linked.push(name(&path).to_string_lossy().into_owned());
            }
            os::link(&path, &to.join(name(&path)))
        };
        result.map_err(|cause| Error::file("copy", &path, &cause))?;
    }
    let Some(repository) = &project.repository else { return Ok(()) };
    let failed = |cause| Error::file("copy", &repository.git_dir, &cause);
    copy_git_dir(repository, &to.join(".git"), "..").map_err(failed)?;
    for (prefix, own) in &submodules {
        let git_dir = copy_submodule(repository, own, prefix, to).map_err(failed)?;
        let inside = linked.iter().filter_map(|path| path.strip_prefix(prefix).map(String::from));
        exclude(&git_dir, &inside.collect::<Vec<_>>()).map_err(failed)?;
    }
    // A pattern that ignores a folder does not ignore a link of that name.
    exclude(&to.join(".git"), &linked).map_err(failed)
}

/// A copy has links in place of large folders. Each link on the way to `path` becomes a folder of
/// links, so that the file can be replaced in `copy` while the one in `real` stays.
pub fn open_links_above(copy: &Path, real: &Path, path: &str) -> Result<()> {
    let open = |link: &Path, folder: &Path| {
        let children = fs::read_dir(folder.canonicalize()?)?;
        fs::remove_file(link)?;
        fs::create_dir(link)?;
        children.flatten().try_for_each(|it| os::link(&it.path(), &link.join(it.file_name())))
    };
    let mut above = PathBuf::new();
    for part in Path::new(path).parent().into_iter().flat_map(Path::components) {
        let Component::Normal(name) = part else { break };
        above.push(name);
        let link = copy.join(&above);
        if link.is_symlink() {
            open(&link, &real.join(&above)).map_err(|cause| Error::file("copy", &above, &cause))?;
        }
    }
    Ok(())
}

/// Copies the small hidden files and folders, in which programs keep their state, and links the
/// rest.
pub fn copy_home(home: &Path, below: &str, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.join(below))?;
    for path in children(&home.join(below)) {
        let Some(name) = path.strip_prefix(home).ok().and_then(Path::to_str) else { continue };
        if CACHES_IN_HOME.contains(&name) {
            continue;
        } else if SHARED_IN_HOME.contains(&name) {
            copy_home(home, name, to)?;
            continue;
        } else if [".claude", ".codex"].contains(&name) && path.is_dir() {
            copy_agent_folder(&path, &to.join(name))?;
            continue;
        }
        let is_state =
            (name.starts_with('.') || path.is_file()) && !is_credential(name) && !path.is_symlink();
        let is_copied = is_state && !to.starts_with(&path) && fits(&path, &mut { LARGEST_IN_HOME });
        if is_copied {
            // A file that cannot be read here could not be read by the program either.
            let _ = copy_all(&path, &to.join(name));
        } else {
            os::link(&path, &to.join(name))?;
        }
    }
    Ok(())
}

/// A coding agent's folder is too large to copy, yet the agent must be able to write in it.
pub fn copy_agent_folder(real: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for path in children(real) {
        let Some(name) = path.file_name().and_then(|name| name.to_str()) else { continue };
        if name.contains(".sqlite") || REMADE_BY_AGENTS.contains(&name) {
            continue;
        }
        if !is_credential(name) && !path.is_symlink() && fits(&path, &mut { LARGEST_IN_HOME }) {
            let _ = copy_all(&path, &to.join(name));
        } else {
            os::link(&path, &to.join(name))?;
        }
    }
    Ok(())
}
