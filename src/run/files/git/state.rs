//! All that `git status` goes by, and how it is read from a repository.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::operation::Operation;
use super::{Git, SUBMODULE_MODE, is_id, records};
use crate::secrets::Masker;
use crate::trace::is_default;

const MOST_REFS: usize = 10_000;
const WITH_ALL_FILES: [&str; 2] = ["--untracked-files=normal", "--ignored=matching"];
pub(super) const STASH: &str = "refs/stash";
pub(super) const REMOTES: &str = "refs/remotes";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GitState {
    /// The current commit, which is absent before the first one is made.
    pub head: Option<String>,
    /// The current branch, which is absent if HEAD is detached.
    pub branch: Option<String>,
    /// The commit, a space and the reflog's message of the checkout that detached HEAD. From that,
    /// `git status` says where it is detached.
    #[serde(skip_serializing_if = "is_default")]
    pub detached_by: Option<String>,
    /// How the index differs from HEAD, as `git update-index --index-info` takes it.
    #[serde(skip_serializing_if = "is_default")]
    pub staged: Vec<String>,
    /// Every branch, tag and stash. It is absent if there are too many.
    #[serde(skip_serializing_if = "is_default")]
    pub refs: Option<BTreeMap<String, String>>,
    /// Each stash's commit, a space and its message, the newest first.
    #[serde(skip_serializing_if = "is_default")]
    pub stashes: Vec<String>,
    /// It is absent in a log, and in a trace from before operations were kept.
    #[serde(skip_serializing_if = "is_default")]
    pub operation: Option<Operation>,
    /// The submodules that are checked out, at any depth. Each path ends in a slash.
    #[serde(skip_serializing_if = "is_default")]
    pub submodules: BTreeMap<String, GitState>,
}

impl GitState {
    pub fn describe(&self) -> String {
        let head = self
            .head
            .as_ref()
            .map_or("no commit".into(), |head| head.chars().take(7).collect::<String>());
        let branch = self.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
        let more = match self.operation.as_ref().and_then(Operation::name) {
            Some(name) => format!(", in the middle of {name}"),
            None if self.staged.is_empty() => String::new(),
            None => ", with staged changes".into(),
        };
        format!("{head}{branch}{more}")
    }

    /// Whether the state was stored with its operation, stashes, submodules and new objects.
    pub fn is_whole(&self) -> bool {
        self.operation.is_some()
    }

    pub fn is_in_operation(&self) -> bool {
        self.operation.as_ref().and_then(Operation::name).is_some()
    }

    /// Whether a repository whose own state is `today` needs no change to be in this one.
    pub fn holds_in(&self, today: &Self) -> bool {
        (&self.head, &self.branch, &self.staged, &self.refs)
            == (&today.head, &today.branch, &today.staged, &today.refs)
            && (!self.is_whole()
                || (&self.operation, &self.stashes, &self.detached_by)
                    == (&today.operation, &today.stashes, &today.detached_by))
    }

    /// This state under an empty path, and then each submodule's, the outer ones first.
    pub fn repositories(&self) -> impl Iterator<Item = (&str, &Self)> {
        let inner = self.submodules.iter().filter(|(prefix, _)| prefix.ends_with('/'));
        [("", self)].into_iter().chain(inner.map(|(prefix, state)| (prefix.as_str(), state)))
    }

    /// The blob and the path of each staged file.
    pub(super) fn staged_blobs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.staged.iter().filter_map(|line| {
            let (facts, path) = line.split_once('\t')?;
            let (mode, rest) = facts.split_once(' ')?;
            let is_file = !["0", "000000", SUBMODULE_MODE].contains(&mode);
            is_file.then_some((rest.split(' ').next()?, path))
        })
    }

    pub(super) fn has_conflicts(&self) -> bool {
        self.staged.iter().any(|line| line.starts_with("0 "))
    }

    /// The objects that this repository's state names, but for those of its remotes.
    pub(super) fn tips(&self) -> BTreeSet<&str> {
        let refs = self.refs.iter().flatten().filter(|(name, _)| !name.starts_with(REMOTES));
        let mut tips: BTreeSet<_> = refs.map(|(_, id)| id.as_str()).collect();
        tips.extend(self.head.as_deref());
        tips.extend(
            self.stashes.iter().chain(&self.detached_by).filter_map(|it| it.split(' ').next()),
        );
        tips.extend(self.staged_blobs().map(|(blob, _)| blob));
        if let Some(operation) = &self.operation {
            tips.extend(operation.commits());
            tips.extend(operation.heads.values().map(String::as_str));
        }
        tips.retain(|id| is_id(id));
        tips
    }

    /// The state as a trace may hold it. A commit's message can have a secret in it.
    pub fn masked(mut self, masker: &mut Masker) -> Self {
        let files = self.operation.iter_mut().flat_map(|it| it.files.values_mut().flatten());
        for text in files.chain(&mut self.stashes) {
            *text = masker.mask_prose(text);
        }
        for state in self.submodules.values_mut() {
            *state = std::mem::take(state).masked(masker);
        }
        self
    }
}

/// Paths are from the repository's root. One that ends in a slash stands for all below it.
#[derive(Debug, Default)]
pub struct Status {
    pub state: GitState,
    pub dirty: BTreeSet<String>,
    pub ignored: BTreeSet<String>,
}

/// Whether `paths` has `path` itself, or a folder above it.
pub fn covers(paths: &BTreeSet<String>, path: &str) -> bool {
    paths.contains(path) || path.match_indices('/').any(|(end, _)| paths.contains(&path[..=end]))
}

fn parse_status(output: &[u8]) -> Status {
    let mut status = Status::default();
    let known = |value: &str| Some(value.to_owned()).filter(|value| !value.starts_with('('));
    for record in records(output) {
        let count = match record.as_bytes()[0] {
            b'1' => 9,
            b'u' => 11,
            b'#' => 3,
            _ => 2,
        };
        match *record.splitn(count, ' ').collect::<Vec<_>>() {
            ["#", "branch.oid", head] => status.state.head = known(head),
            ["#", "branch.head", branch] => status.state.branch = known(branch),
            ["1", changes, _, _, mode, _, _, blob, path] => {
                if !changes.starts_with('.') {
                    status.state.staged.push(format!("{mode} {blob} 0\t{path}"));
                }
                status.dirty.insert(path.into());
            }
            ["u", _, _, base, ours, theirs, _, base_blob, our_blob, their_blob, path] => {
                status.state.staged.push(format!("0 {base_blob} 0\t{path}"));
                let sides = [(base, base_blob, 1), (ours, our_blob, 2), (theirs, their_blob, 3)];
                for (mode, blob, stage) in sides.into_iter().filter(|(mode, ..)| *mode != "000000")
                {
                    status.state.staged.push(format!("{mode} {blob} {stage}\t{path}"));
                }
                status.dirty.insert(path.into());
            }
            ["?", path] => {
                status.dirty.insert(path.into());
            }
            ["!", path] => {
                status.ignored.insert(path.into());
            }
            _ => {}
        }
    }
    status
}

impl Git {
    fn own_status_with(&self, more: &[&str]) -> Option<Status> {
        let status =
            ["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"];
        std::thread::scope(|scope| {
            let refs = scope.spawn(|| {
                let refs = self.refs();
                let stashes = self.stashes(refs.as_ref());
                (refs, stashes)
            });
            let mut status = parse_status(&self.run(&[&status, more].concat(), b"")?);
            (status.state.refs, status.state.stashes) = refs.join().ok()?;
            if status.state.branch.is_none() {
                let last_checkout = ["-1", "--grep-reflog=^checkout: moving from ", "HEAD"];
                status.state.detached_by = self.reflog(&last_checkout).pop();
            }
            status.state.operation = self.operation();
            Some(status)
        })
    }

    /// A submodule's files count as the project's own.
    fn status_with(&self, more: &[&str]) -> Option<Status> {
        let mut status = self.own_status_with(more)?;
        for (prefix, git) in self.submodules() {
            let Some(inner) = git.own_status_with(more) else { continue };
            status.dirty.remove(prefix.trim_end_matches('/'));
            status.dirty.extend(inner.dirty.iter().map(|path| format!("{prefix}{path}")));
            status.ignored.extend(inner.ignored.iter().map(|path| format!("{prefix}{path}")));
            status.state.submodules.insert(prefix, inner.state);
        }
        Some(status)
    }

    pub(super) fn refs(&self) -> Option<BTreeMap<String, String>> {
        let asked = [
            "for-each-ref",
            "--format=%(refname) %(objectname)%(symref)",
            "refs/heads",
            "refs/tags",
            "refs/bisect",
            "refs/rewritten",
            REMOTES,
            STASH,
        ];
        let listed = String::from_utf8(self.run(&asked, b"")?).ok()?;
        // A symbolic ref has its target's name after its object, and follows that by itself.
        let plain = listed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(_, object)| !object.contains('/'));
        Some(plain.map(|(name, object)| (name.into(), object.into())).collect())
            .filter(|refs: &BTreeMap<_, _>| refs.len() <= MOST_REFS)
    }

    /// Git keeps all but the newest stash only in a reflog.
    pub(super) fn stashes(&self, refs: Option<&BTreeMap<String, String>>) -> Vec<String> {
        if refs.is_some_and(|refs| !refs.contains_key(STASH)) {
            return Vec::new();
        }
        self.reflog(&[STASH])
    }

    /// Each entry's commit, a space and its message, the newest first.
    fn reflog(&self, wanted: &[&str]) -> Vec<String> {
        let log = ["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs"];
        self.lines(&[&log, wanted, &["--"]].concat(), b"").unwrap_or_default()
    }

    pub fn status(&self) -> Option<Status> {
        self.status_with(&WITH_ALL_FILES)
    }

    /// The status of this repository alone, in which a submodule is one path.
    pub fn own_status(&self) -> Option<Status> {
        self.own_status_with(&WITH_ALL_FILES)
    }

    pub fn state(&self) -> Option<GitState> {
        Some(self.status_with(&["--untracked-files=no"])?.state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_gives_the_index_and_the_paths_with_their_spaces() {
        let records = [
            "# branch.oid abc",
            "# branch.head (detached)",
            "1 M. N... 100644 100755 100755 old new a b.txt",
            "1 .D N... 100644 100644 000000 old old gone",
            "? new folder/",
            "! state.db",
        ];
        let status = parse_status(records.join("\0").as_bytes());
        let staged = vec!["100755 new 0\ta b.txt".into()];
        assert_eq!(
            status.state,
            GitState { head: Some("abc".into()), staged, ..GitState::default() }
        );
        assert!(covers(&status.dirty, "gone") && covers(&status.dirty, "new folder/x/y"));
        assert!(covers(&status.ignored, "state.db") && !covers(&status.dirty, "new folder2"));
    }
}
