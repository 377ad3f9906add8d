//! Running git, and all that a trace keeps of a repository.
//!
//! A `state` is what `git status` goes by, with the `operation` that is in progress. A `watch`
//! stores each new state, and the `objects` that it brought. `set` gives a repository a stored
//! state, for which `rebuild` makes the objects that are missing there.

mod objects;
mod operation;
mod rebuild;
mod set;
mod state;
mod watch;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

pub use self::objects::OBJECT_EFFECT;
pub use self::operation::Operation;
pub use self::set::GitSetter;
pub use self::state::{GitState, Status, covers};
pub use self::watch::GitWatch;
use super::entry::place;
use crate::base::log;
use crate::base::os::wall::{self, Confinement, Keeper};

/// The repository's own hooks and helpers must not run for Retake's sake.
const QUIETLY: [&str; 6] = [
    "--no-optional-locks",
    "--literal-pathspecs",
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "core.fsmonitor=false",
];
const REDIRECTING_VARIABLES: [&str; 4] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// The mode under which a tree or the index has a submodule's commit.
const SUBMODULE_MODE: &str = "160000";

fn records(output: &[u8]) -> impl Iterator<Item = &str> {
    output
        .split(|byte| *byte == 0)
        .filter_map(|it| str::from_utf8(it).ok())
        .filter(|it| !it.is_empty())
}

fn separated<'a>(items: impl IntoIterator<Item = &'a String>) -> Vec<u8> {
    items.into_iter().flat_map(|item| item.bytes().chain([0])).collect()
}

/// Whether the word is an object's whole id. No other word of a trace is given to git as one.
fn is_id(word: &str) -> bool {
    matches!(word.len(), 40 | 64) && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Each method gives `None` if git is not installed or refuses.
#[derive(Debug, Clone)]
pub struct Git {
    pub folder: PathBuf,
    /// If this is set, git sees and changes a rerun's private files.
    pub(super) confinement: Option<Confinement>,
    /// The keeper of those files, through which Retake itself reaches them.
    pub(super) keeper: Option<Arc<Keeper>>,
    /// Each question to a confined git costs two processes, so this is given where it is known.
    pub(super) known_git_dir: Option<PathBuf>,
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.into(), confinement: None, keeper: None, known_git_dir: None }
    }

    pub fn run(&self, arguments: &[&str], input: &[u8]) -> Option<Vec<u8>> {
        self.run_with(&[], arguments, input)
    }

    /// Keeps a partial clone from asking its server for each object that it lacks.
    fn run_offline(&self, arguments: &[&str], input: &[u8]) -> Option<Vec<u8>> {
        self.run_with(&[("GIT_NO_LAZY_FETCH", "1")], arguments, input)
    }

    fn run_with(
        &self,
        variables: &[(&str, &str)],
        arguments: &[&str],
        input: &[u8],
    ) -> Option<Vec<u8>> {
        let mut command = match &self.confinement {
            Some(confinement) => {
                wall::confined(confinement.clone(), &self.folder, "git".as_ref()).ok()?
            }
            None => Command::new("git"),
        };
        command
            .args(QUIETLY)
            .args(arguments)
            .current_dir(&self.folder)
            .envs(variables.iter().copied());
        for variable in REDIRECTING_VARIABLES {
            command.env_remove(variable);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().ok()?;
        let mut pipe = child.stdin.take()?;
        let output = std::thread::scope(|scope| {
            scope.spawn(move || pipe.write_all(input));
            child.wait_with_output().ok()
        })?;
        if !output.status.success() {
            log::debug(format_args!(
                "git {}: {}",
                arguments[0],
                String::from_utf8_lossy(&output.stderr)
            ));
        }
        output.status.success().then_some(output.stdout)
    }

    pub fn paths(&self, arguments: &[&str]) -> Option<BTreeSet<String>> {
        Some(records(&self.run(arguments, b"")?).map(String::from).collect())
    }

    /// Runs a command that reads its paths from standard input.
    pub fn run_on(&self, arguments: &[&str], paths: &[String]) -> Option<()> {
        if !paths.is_empty() {
            self.run(&[arguments, &["-z", "--stdin"]].concat(), &separated(paths))?;
        }
        Some(())
    }

    fn lines(&self, arguments: &[&str], input: &[u8]) -> Option<Vec<String>> {
        let output = self.run_offline(arguments, input)?;
        Some(String::from_utf8_lossy(&output).lines().map(String::from).collect())
    }

    /// Where Retake finds what git has at `path`.
    fn view(&self, path: &Path) -> PathBuf {
        self.keeper.as_ref().map_or(path.into(), |keeper| keeper.path_inside(path))
    }

    /// The folder that holds HEAD and the index, as git sees it.
    fn git_dir(&self) -> Option<PathBuf> {
        let ask = || Some(self.lines(&["rev-parse", "--absolute-git-dir"], b"")?.pop()?.into());
        self.known_git_dir.clone().or_else(ask)
    }

    /// Where Retake finds the git directory of the repository at `prefix`, if it may be changed. A
    /// `.git` file in a copy can lead back to a real one, which only a layer would keep private.
    pub(super) fn private_git_dir(&self, prefix: &str) -> Option<PathBuf> {
        let git_dir = self.inner(prefix)?.git_dir()?;
        let is_private = matches!(self.confinement, Some(Confinement::Namespaces(_)))
            || git_dir.canonicalize().ok()?.starts_with(self.folder.canonicalize().ok()?);
        is_private.then(|| self.view(&git_dir))
    }

    /// The repository whose root is at `prefix`, which is empty or ends in a slash.
    pub fn inner(&self, prefix: &str) -> Option<Self> {
        if prefix.is_empty() {
            return Some(self.clone());
        }
        let mark = place(&self.view(&self.folder), &format!("{prefix}.git")).ok()?;
        let folder = self.folder.join(prefix).components().collect();
        mark.exists().then(|| Self { folder, known_git_dir: None, ..self.clone() })
    }

    /// The submodules that are checked out, at any depth. Each path ends in a slash, and comes
    /// before those below it.
    pub fn submodules(&self) -> Vec<(String, Self)> {
        let mut all = Vec::new();
        if !self.view(&self.folder).join(".gitmodules").exists() {
            return all;
        }
        let index = self.run(&["ls-files", "--stage", "-z"], b"").unwrap_or_default();
        let links = records(&index).filter(|entry| entry.starts_with(SUBMODULE_MODE));
        let paths: BTreeSet<_> =
            links.filter_map(|entry| Some(entry.split_once('\t')?.1)).collect();
        for path in paths {
            let prefix = format!("{path}/");
            let Some(git) = self.inner(&prefix) else { continue };
            let below = git.submodules();
            all.push((prefix.clone(), git));
            all.extend(below.into_iter().map(|(rest, git)| (format!("{prefix}{rest}"), git)));
        }
        all
    }

    /// Those of `ids` that the repository lacks.
    fn missing<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Option<BTreeSet<String>> {
        let (asked, malformed): (Vec<_>, Vec<_>) = ids.into_iter().partition(|id| is_id(id));
        let mut missing: BTreeSet<_> = malformed.into_iter().map(String::from).collect();
        if !asked.is_empty() {
            let answers =
                self.lines(&["cat-file", "--batch-check"], asked.join("\n").as_bytes())?;
            missing.extend(
                answers.iter().filter_map(|it| it.strip_suffix(" missing")).map(String::from),
            );
        }
        Some(missing)
    }

    /// The state's commit, or the empty tree if it has none. A trace's word is checked first.
    pub fn tree_of(&self, state: &GitState) -> Option<String> {
        let output = match &state.head {
            Some(head) if head.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                self.run(&["rev-parse", "--verify", "--quiet", &format!("{head}^{{commit}}")], b"")?
            }
            Some(_) => return None,
            None => self.run(&["hash-object", "-t", "tree", "--stdin"], b"")?,
        };
        Some(String::from_utf8(output).ok()?.trim().into())
    }

    /// A file of a commit, as a checkout would write it.
    pub fn file_at(&self, commit: &str, path: &str) -> Option<Vec<u8>> {
        self.run(&["cat-file", "--filters", "--end-of-options", &format!("{commit}:{path}")], b"")
    }

    /// The paths of the files in the commit of `state`, and in those of its submodules.
    pub fn files_in(&self, state: &GitState) -> BTreeSet<String> {
        let mut all = BTreeSet::new();
        for (prefix, state) in state.repositories() {
            let Some(git) = self.inner(prefix) else { continue };
            let Some(tree) = git.tree_of(state) else { continue };
            let listed = git.paths(&["ls-tree", "-r", "-z", "--name-only", &tree]);
            all.extend(listed.into_iter().flatten().map(|path| format!("{prefix}{path}")));
        }
        all
    }

    /// Like `file_at`, for the commit of `state`, or of the submodule that holds the file.
    pub fn file_in(&self, state: &GitState, path: &str) -> Option<Vec<u8>> {
        let (prefix, state) = state.repositories().filter(|(it, _)| path.starts_with(it)).last()?;
        self.inner(prefix)?.file_at(state.head.as_ref()?, &path[prefix.len()..])
    }
}
