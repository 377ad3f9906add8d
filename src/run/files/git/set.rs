//! Gives a private repository a stored state, and leaves its files alone.

use std::collections::BTreeMap;
use std::path::Path;

use super::operation::Operation;
use super::rebuild::{Rebuilder, Rebuilt};
use super::state::{REMOTES, STASH};
use super::{Git, GitState, is_id, separated};
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::run::files::history::FileHistory;
use crate::run::output::SecretFilter;

const LONGEST_LIST: usize = 200;
const UNBORN_BRANCH: &str = "refs/heads/retake-unborn";

pub struct GitSetter<'a> {
    /// The outermost repository of a rerun's private files, or of a checkout.
    pub git: &'a Git,
    pub history: &'a FileHistory,
    /// The user's own project, whose files know the secrets.
    pub original: &'a Path,
    /// Whether the user is told of branches and stashes that are gone. A fresh clone has few.
    pub names_lost_refs: bool,
}

impl GitSetter<'_> {
    /// Sets the repository at `prefix`, but not its submodules. If a commit is missing or the
    /// operation may not be written, the state stays as it was.
    pub fn set(&self, prefix: &str, state: &GitState, secrets: &mut SecretFilter) -> Result<()> {
        let what = match prefix.strip_suffix('/') {
            Some(path) => format!("the submodule {path}"),
            None => "git".into(),
        };
        let cannot = |why: &str| {
            Error::new(format!("{what} cannot be set back to {}: {why}", state.describe()))
        };
        let refused = || cannot("git refused").hint("RETAKE_LOG=1 shows why");
        let git = self.private_repository(prefix).ok_or_else(|| {
            cannot("it is not checked out here")
                .hint("run `git submodule update --init --recursive`")
        })?;
        let view = git.view(&self.git.folder);
        let rebuilder =
            Rebuilder { git: &git, history: self.history, view: &view, original: self.original };
        let mut wanted = state.tips();
        wanted.extend(state.refs.iter().flatten().map(|(_, id)| id.as_str()));
        let rebuilt = rebuilder.make(wanted, secrets).ok_or_else(refused)?;
        let commits = state.operation.iter().flat_map(Operation::commits);
        if let Some(id) =
            state.head.as_deref().into_iter().chain(commits).find(|id| rebuilt.id(id).is_none())
        {
            let why = format!("the commit {id:.7}, or one before it, is not in this repository");
            return Err(cannot(&why).hint("fetch it"));
        }
        if let Some(operation) = &state.operation {
            let present = git.operation().ok_or_else(refused)?;
            let operation = operation_to_set(operation, &present, &rebuilt, secrets);
            if operation.files != present.files
                && let Some(why) = operation.obstacle()
            {
                return Err(cannot(&why).hint("bring your repository to that point again"));
            }
            git.replace_operation(&present, &operation).ok_or_else(refused)?;
        }
        let refs = git.refs();
        let mut lost = set_refs(&git, refs.as_ref(), state, &rebuilt).ok_or_else(refused)?;
        if state.is_whole() {
            let present = git.stashes(refs.as_ref());
            lost.extend(set_stashes(&git, &present, state, &rebuilt, secrets).ok_or_else(refused)?);
        }
        set_head_and_index(&git, state, &rebuilt).ok_or_else(refused)?;

        if !self.names_lost_refs {
            lost.clear();
        }
        let unreadable = state.staged_blobs().filter(|(blob, _)| rebuilt.lost.contains(*blob));
        lost.extend(unreadable.map(|(_, path)| format!("the staged {path}")));
        if state.is_whole() && !lost.is_empty() {
            let list = one_line(&lost.join(", "), LONGEST_LIST);
            secrets.warn(Error::new(format!("{what} lacks the objects to set these back: {list}")));
        }
        if !rebuilt.is_exact() {
            let paths: Vec<_> = rebuilt.inexact_paths.into_iter().collect();
            let part = if paths.is_empty() { "their text".into() } else { paths.join(", ") };
            secrets.warn(Error::new(format!(
                "the run's work in git has new hashes, because the trace does not hold all of {}",
                one_line(&part, LONGEST_LIST)
            )));
        }
        Ok(())
    }

    /// Ends an operation of today's that a state from an older trace cannot have been in.
    pub fn end_other_operation(&self, state: &GitState, today: &GitState) -> Option<()> {
        let is_elsewhere = today.head != state.head || today.staged != state.staged;
        if !state.is_whole() && is_elsewhere && !state.has_conflicts() {
            let git = self.private_repository("")?;
            git.replace_operation(&git.operation()?, &Operation::default())?;
        }
        Some(())
    }

    fn private_repository(&self, prefix: &str) -> Option<Git> {
        // A lock that the user's own git holds, or has left behind, guards nothing in a private view.
        let _ = std::fs::remove_file(self.git.private_git_dir(prefix)?.join("index.lock"));
        self.git.inner(prefix)
    }
}

/// The stored operation as this repository must have it.
fn operation_to_set(
    stored: &Operation,
    present: &Operation,
    rebuilt: &Rebuilt,
    secrets: &mut SecretFilter,
) -> Operation {
    let mut operation = Operation::default();
    for (name, id) in &stored.heads {
        operation.heads.extend(rebuilt.id(id).map(|id| (name.clone(), id.into())));
    }
    for (path, text) in &stored.files {
        let text = text.as_ref().map(|text| match present.files.get(path) {
            Some(Some(own)) if secrets.masker.mask_prose(own) == *text => own.clone(),
            _ => secrets
                .unmask_text(&String::from_utf8_lossy(&rebuilt.with_new_ids(text.as_bytes()))),
        });
        operation.files.insert(path.clone(), text);
    }
    operation
}

/// An agent cannot make its branch again if the recorded run's is still there. Returns the refs
/// whose commits are gone, which stay as they are.
fn set_refs(
    git: &Git,
    present: Option<&BTreeMap<String, String>>,
    state: &GitState,
    rebuilt: &Rebuilt,
) -> Option<Vec<String>> {
    let mut lost = Vec::new();
    let (Some(wanted), Some(present)) = (&state.refs, present) else { return Some(lost) };
    let is_plain = |name: &str| {
        name.starts_with("refs/") && !name.contains('\0') && !(name == STASH && state.is_whole())
    };
    let newer = present.keys().filter(|name| is_plain(name) && !wanted.contains_key(*name));
    let deletions: String = newer.map(|name| format!("delete {name}\0\0")).collect();
    let mut updates = BTreeMap::new();
    for (name, id) in wanted.iter().filter(|(name, _)| is_plain(name)) {
        match rebuilt.id(id) {
            Some(id) if present.get(name).is_some_and(|it| it == id) => {}
            Some(id) => {
                updates.insert(name, id);
            }
            None if name.starts_with(REMOTES) => {}
            None => lost.push(name.clone()),
        }
    }
    let change = ["update-ref", "--no-deref", "-z", "--stdin"];
    // A branch `a` must be gone before `a/b` can be made, so these are two transactions.
    if !deletions.is_empty() {
        git.run(&change, deletions.as_bytes())?;
    }
    let all: String = updates.iter().map(|(name, id)| format!("update {name}\0{id}\0\0")).collect();
    if !all.is_empty() && git.run(&change, all.as_bytes()).is_none() {
        // One ref that git refuses must not keep the others from being set.
        for (name, id) in updates {
            if git.run(&["update-ref", "--no-deref", "--", name, id], b"").is_none() {
                lost.push(name.clone());
            }
        }
    }
    Some(lost)
}

/// Returns the stashes whose commits are gone.
fn set_stashes(
    git: &Git,
    present: &[String],
    state: &GitState,
    rebuilt: &Rebuilt,
    secrets: &mut SecretFilter,
) -> Option<Vec<String>> {
    let mut lost = Vec::new();
    let present: Vec<_> = present.iter().map(|it| secrets.masker.mask_prose(it)).collect();
    if present == state.stashes {
        return Some(lost);
    }
    git.run(&["update-ref", "-d", STASH], b"")?;
    for (number, stash) in state.stashes.iter().enumerate().rev() {
        let (id, message) = stash.split_once(' ').unwrap_or((stash, ""));
        let Some(id) = rebuilt.id(id) else {
            lost.push(format!("stash@{{{number}}}"));
            continue;
        };
        // Git refuses an empty message, and trims this one.
        let message = format!("{} ", secrets.unmask_text(message));
        git.run(&["update-ref", "--create-reflog", "-m", &message, STASH, id], b"")?;
    }
    Some(lost)
}

/// Leaves in HEAD's reflog only the checkout that detached it.
fn set_last_checkout(git: &Git, state: &GitState, rebuilt: &Rebuilt) -> Option<()> {
    git.run(&["reflog", "expire", "--expire=all", "HEAD"], b"");
    let (id, message) = state.detached_by.as_ref()?.split_once(' ')?;
    // Git logs no move to the commit at which a detached HEAD is already.
    git.run(&["symbolic-ref", "HEAD", UNBORN_BRANCH], b"")?;
    git.run(&["update-ref", "--no-deref", "-m", message, "HEAD", rebuilt.id(id)?], b"").map(drop)
}

fn set_head_and_index(git: &Git, state: &GitState, rebuilt: &Rebuilt) -> Option<()> {
    let head = state.head.as_deref().and_then(|head| rebuilt.id(head));
    let tree = head.map(String::from).or_else(|| git.tree_of(&GitState::default()))?;
    match &state.branch {
        Some(branch) => {
            let branch = format!("refs/heads/{branch}");
            git.run(&["symbolic-ref", "HEAD", &branch], b"")?;
            match head {
                Some(_) => git.run(&["update-ref", &branch, &tree], b"")?,
                None => git.run(&["update-ref", "-d", &branch], b"")?,
            };
        }
        None => {
            if state.is_whole() {
                set_last_checkout(git, state, rebuilt);
            }
            git.run(&["update-ref", "--no-deref", "HEAD", &tree], b"")?;
        }
    }
    git.run(&["read-tree", "--reset", "--no-recurse-submodules", &tree], b"")?;
    let mut staged = Vec::new();
    for line in &state.staged {
        let blob = line.split(' ').nth(1).filter(|blob| is_id(blob))?;
        if !rebuilt.left_out.contains(blob) {
            staged.push(line.replacen(blob, rebuilt.id(blob).unwrap_or(blob), 1));
        }
    }
    if !staged.is_empty() {
        git.run(&["update-index", "-z", "--index-info"], &separated(&staged))?;
    }
    Some(())
}
