//! A merge, rebase, cherry-pick, revert or bisection that is in progress.
//!
//! Git has no command that reads or writes one, so its files are copied. They tell git what to do
//! next, and so only those that start no program are taken from a trace.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Git, is_id};
use crate::run::files::entry::{Content, place};
use crate::trace::is_default;

const LARGEST_FILE: usize = 1 << 20;
/// These are files in most repositories, but not in those that use reftable.
const HEADS: [&str; 7] = [
    "ORIG_HEAD",
    "AUTO_MERGE",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "BISECT_HEAD",
    "BISECT_EXPECTED_REV",
];
const FILES: [&str; 11] = [
    "MERGE_HEAD",
    "MERGE_MSG",
    "MERGE_MODE",
    "MERGE_AUTOSTASH",
    "SQUASH_MSG",
    "BISECT_LOG",
    "BISECT_START",
    "BISECT_TERMS",
    "BISECT_NAMES",
    "BISECT_ANCESTORS_OK",
    "BISECT_FIRST_PARENT",
];
/// What git may keep of an operation, besides `FILES` and `HEADS`.
const FOLDERS: [&str; 3] = ["rebase-merge", "rebase-apply", "sequencer"];
/// Git writes this diff for a person to read. It may show a credential file, so it is left out.
const UNUSED_PATCH: &str = "rebase-merge/patch";
/// The other files of `rebase-apply` are patches too. These are enough to know it again.
const KEPT_OF_APPLY: [&str; 6] = ["next", "last", "onto", "orig-head", "head-name", "abort-safety"];
/// Each of these files names commits without which the operation cannot go on.
const NAMING_COMMITS: [&str; 7] =
    ["MERGE_HEAD", "MERGE_AUTOSTASH", "onto", "orig-head", "autostash", "amend", "head"];
const TODO_LISTS: [&str; 2] = ["git-rebase-todo", "todo"];
/// Every command of such a list but `exec`.
const HARMLESS_COMMANDS: &str = "pick p revert reword r edit e squash s fixup f break b drop d label l reset t merge m update-ref u noop";
/// For any other name, git runs the program `git-merge-NAME`.
const STRATEGIES: [&str; 6] = ["ort", "recursive", "resolve", "octopus", "ours", "subtree"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Operation {
    /// The object of each name in `HEADS` that is set.
    #[serde(skip_serializing_if = "is_default")]
    pub heads: BTreeMap<String, String>,
    /// The text of each file, by its path in the git directory. One that is not kept has none.
    #[serde(skip_serializing_if = "is_default")]
    pub files: BTreeMap<String, Option<String>>,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether git runs no program because of this file, wherever it came from.
fn is_harmless(path: &str, text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || b"-_.".contains(&byte);
    let is_known = match path.split_once('/') {
        Some((folder, name)) => {
            FOLDERS.contains(&folder) && name.bytes().all(is_plain) && !name.starts_with('.')
        }
        None => FILES.contains(&path),
    };
    let mut lines = text.lines().map(str::trim);
    is_known
        && match file_name(path) {
            "strategy" => STRATEGIES.contains(&text.trim()),
            // An older git has its shell read this one.
            "BISECT_NAMES" => text.chars().all(|c| c.is_alphanumeric() || " '/._-\n".contains(c)),
            "opts" => lines.all(|line| match line.split_once(" = ") {
                Some(("strategy", name)) => STRATEGIES.contains(&name),
                Some(("strategy-option", _)) => true,
                _ => !line.to_lowercase().contains("strategy"),
            }),
            name if TODO_LISTS.contains(&name) => lines.all(|line| {
                let command = line.split_whitespace().next().unwrap_or_default();
                !command.starts_with(char::is_alphabetic)
                    || HARMLESS_COMMANDS.split(' ').any(|it| it == command)
            }),
            _ => true,
        }
}

impl Operation {
    /// Every name in a git directory under which a part of an operation can lie.
    pub fn places() -> impl Iterator<Item = &'static str> {
        HEADS.into_iter().chain(FILES).chain(FOLDERS)
    }

    /// What is in progress, in words.
    pub fn name(&self) -> Option<&'static str> {
        let names = [
            ("rebase-merge/", "a rebase"),
            ("rebase-apply/onto", "a rebase"),
            ("rebase-apply/", "`git am`"),
            ("MERGE_HEAD", "a merge"),
            ("REVERT_HEAD", "a revert"),
            ("CHERRY_PICK_HEAD", "a cherry-pick"),
            ("sequencer/", "a cherry-pick or a revert"),
            ("BISECT_LOG", "a bisection"),
        ];
        let has =
            |start| self.files.keys().chain(self.heads.keys()).any(|it| it.starts_with(start));
        names.into_iter().find(|(start, _)| has(*start)).map(|(_, name)| name)
    }

    /// The commits without which the operation cannot go on.
    pub(super) fn commits(&self) -> Vec<&str> {
        let picked = ["CHERRY_PICK_HEAD", "REVERT_HEAD"].map(|name| self.heads.get(name));
        let mut commits: Vec<_> = picked.into_iter().flatten().map(String::as_str).collect();
        for (path, text) in &self.files {
            let lines = text.iter().flat_map(|text| text.lines());
            if NAMING_COMMITS.contains(&file_name(path)) {
                commits.extend(lines.filter(|line| is_id(line)));
            } else if TODO_LISTS.contains(&file_name(path)) {
                let commands = lines.filter(|line| line.starts_with(char::is_alphabetic));
                commits.extend(commands.filter_map(|line| line.split(' ').find(|it| is_id(it))));
            }
        }
        commits
    }

    /// Why the files may not be written into a git directory, if that is so.
    pub(super) fn obstacle(&self) -> Option<String> {
        if let Some((path, _)) = self.files.iter().find(|(_, text)| text.is_none()) {
            return Some(format!("the trace does not hold git's file {path}"));
        }
        let mut texts = self.files.iter().filter_map(|(path, text)| Some((path, text.as_ref()?)));
        let (path, _) = texts.find(|(path, text)| !is_harmless(path, text))?;
        Some(format!("its file {path} could make git run a command"))
    }
}

fn read_files(git_dir: &Path) -> BTreeMap<String, Option<String>> {
    let mut paths = Vec::from(FILES.map(String::from));
    for folder in FOLDERS {
        for entry in fs::read_dir(git_dir.join(folder)).into_iter().flatten().flatten() {
            paths.push(format!("{folder}/{}", entry.file_name().to_string_lossy()));
        }
    }
    let mut files = BTreeMap::new();
    for path in paths.into_iter().filter(|path| path != UNUSED_PATCH) {
        let is_patch =
            path.starts_with("rebase-apply/") && !KEPT_OF_APPLY.contains(&file_name(&path));
        let text = match Content::read(&git_dir.join(&path)) {
            Ok(Content::Absent) => continue,
            Ok(Content::File { bytes, .. }) if !is_patch && bytes.len() <= LARGEST_FILE => {
                String::from_utf8(bytes).ok()
            }
            _ => None,
        };
        files.insert(path, text);
    }
    files
}

impl Git {
    pub(super) fn operation(&self) -> Option<Operation> {
        let git_dir = self.view(&self.git_dir()?);
        let ids = if git_dir.join("reftable").exists() {
            self.lines(&["cat-file", "--batch-check=%(objectname)"], HEADS.join("\n").as_bytes())?
        } else {
            let read = |name| fs::read_to_string(git_dir.join(name)).unwrap_or_default();
            HEADS.iter().map(|name| read(name).trim().to_owned()).collect()
        };
        let heads = HEADS.map(String::from).into_iter().zip(ids).filter(|(_, id)| is_id(id));
        Some(Operation { heads: heads.collect(), files: read_files(&git_dir) })
    }

    /// Puts `wanted` in place of `present`. Files that differ must have no `obstacle`.
    pub(super) fn replace_operation(&self, present: &Operation, wanted: &Operation) -> Option<()> {
        for name in HEADS {
            match (present.heads.get(name), wanted.heads.get(name)) {
                (old, Some(new)) if old != Some(new) && is_id(new) => {
                    self.run(&["update-ref", "--no-deref", name, new], b"")?;
                }
                (Some(_), None) => {
                    self.run(&["update-ref", "--no-deref", "-d", name], b"")?;
                }
                _ => {}
            }
        }
        if present.files == wanted.files {
            return Some(());
        }
        let git_dir = self.view(&self.git_dir()?);
        // Git's record of conflicts for `rerere` belongs to the operation that goes.
        for name in FILES.into_iter().chain(FOLDERS).chain(["MERGE_RR"]) {
            let path = git_dir.join(name);
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() => fs::remove_dir_all(path).ok()?,
                Ok(_) => fs::remove_file(path).ok()?,
                Err(_) => {}
            }
        }
        for (path, text) in &wanted.files {
            let text = text.as_ref().filter(|text| is_harmless(path, text))?;
            let file = place(&git_dir, path).ok()?;
            fs::create_dir_all(file.parent()?).ok()?;
            fs::write(file, text).ok()?;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_cannot_bring_a_file_that_makes_git_run_a_command() {
        for (path, text, expected) in [
            ("rebase-merge/git-rebase-todo", "pick 1 exec it\n\n# x, exec <command>\n", true),
            ("rebase-merge/git-rebase-todo", "pick 1 One\n \texec make\n", false),
            ("rebase-merge/git-rebase-todo", "x\tmake", false),
            ("rebase-merge/GIT-REBASE-TODO", "exec make", false),
            ("rebase-merge/git-rebase-todo/", "exec make", false),
            ("sequencer/todo", "exec make", false),
            ("rebase-merge/strategy", "ort\n", true),
            ("rebase-merge/strategy", "mine\n", false),
            ("sequencer/opts", "[options]\n\tstrategy = ort\n\tstrategy-option = ours\n", true),
            ("sequencer/opts", "[options] Strategy=mine\n", false),
            ("MERGE_MSG", "exec make", true),
            ("config", "", false),
            ("hooks/pre-commit", "", false),
            ("sequencer/../config", "", false),
        ] {
            assert_eq!(is_harmless(path, text), expected, "{path}: {text}");
        }
    }
}
