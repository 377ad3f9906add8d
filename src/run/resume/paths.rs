//! Turns the paths that lead into the user's project to the worktree, in the worktree's files.
//!
//! An agent follows a path in its instructions, and starts its hooks and servers with those in its
//! settings. Git gets a filter that turns them back, so that they show in no diff and no commit.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::os;
use crate::base::text::shell_words;
use crate::run::files::{Git, is_storable, place};
use crate::secrets::Masker;

/// The subcommand that git runs as the filter, and the filter's name.
pub const PATH_FILTER: &str = "worktree-paths";
/// Where the filter finds the spellings, so that no word of a trace is a part of its command.
const SPELLINGS_FILE: &str = ".git/retake-paths.json";
const HOME_SPELLINGS: [&str; 3] = ["~", "$HOME", "${HOME}"];
const LARGEST_TEXT: u64 = 16 << 20;

/// Each way to write the project's root, with a way to write the worktree's that stands for it
/// alone. A path therefore comes back just as it was written.
#[derive(Serialize, Deserialize)]
pub struct Spellings(Vec<(String, String)>);

/// The way from `start` to `end`, which are both absolute.
fn way_between(start: &Path, end: &Path) -> PathBuf {
    let shared = start.iter().zip(end).take_while(|(one, other)| one == other).count();
    let up = start.iter().skip(shared).map(|_| "..".as_ref());
    up.chain(end.iter().skip(shared)).collect()
}

impl Spellings {
    /// `canonical` is the project's root without links.
    pub fn new(project: &Path, canonical: Option<PathBuf>, worktree: &Path) -> Self {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut all = vec![(text(project), text(worktree))];
        if let Some(canonical) = canonical.filter(|it| it != project) {
            all.push((text(&canonical), format!("/.{}", text(worktree))));
        }
        if let Some(home) = dirs::home_dir()
            && let Ok(rest) = project.strip_prefix(&home)
        {
            let way = way_between(&home.canonicalize().unwrap_or(home.clone()), worktree);
            let pair = |home| (format!("{home}/{}", text(rest)), format!("{home}/{}", text(&way)));
            all.extend(HOME_SPELLINGS.map(pair));
        }
        Self(all)
    }

    /// Has the masker store the worktree's paths as the project's, and restore the reverse.
    pub fn teach(&self, masker: &mut Masker) {
        for (project, worktree) in &self.0 {
            masker.alias(worktree.clone(), project.clone());
        }
    }

    fn reversed(&self) -> Self {
        Self(self.0.iter().map(|(one, other)| (other.clone(), one.clone())).collect())
    }

    fn turn(&self, bytes: &[u8]) -> Vec<u8> {
        let mut masker = Masker::credentials_only([0; 16]);
        self.teach(&mut masker);
        masker.restore(bytes).0.into_owned()
    }

    /// The paths below the project's root that `text` names.
    fn named_in<'a>(&self, text: &'a str) -> BTreeSet<&'a str> {
        let ends = |c: char| c.is_whitespace() || "\"'\\;:,)".contains(c);
        let rests = self.0.iter().flat_map(|(project, _)| text.split(project.as_str()).skip(1));
        rests.filter_map(|rest| rest.strip_prefix('/')?.split(ends).next()).collect()
    }

    /// Copies the ignored files that the agent's `settings` name. A hook that guards the user
    /// must not be lost because its path now leads into the worktree.
    pub fn copy_named_files(&self, settings: &Path, project: &Path, worktree: &Path) -> Result<()> {
        let text = fs::read_to_string(settings).unwrap_or_default();
        for name in self.named_in(&text).into_iter().filter(|name| is_storable(name)) {
            let (Ok(from), Ok(to)) = (place(project, name), place(worktree, name)) else {
                continue;
            };
            let is_small =
                from.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_TEXT);
            let ignored =
                ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", name];
            if is_small
                && to.symlink_metadata().is_err()
                && Git::at(project).paths(&ignored).is_some_and(|paths| paths.contains(name))
            {
                let made = to.parent().map(fs::create_dir_all).transpose();
                made.and_then(|_| fs::copy(&from, &to))
                    .map_err(|it| Error::file("copy", &from, &it))?;
            }
        }
        Ok(())
    }

    /// Turns every text file and every link under `root`.
    pub fn turn_files(&self, root: &Path) -> Result<()> {
        let mut walk = ignore::WalkBuilder::new(root);
        walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
        let mut turned = Vec::new();
        for entry in walk.build().flatten() {
            let file = entry.into_path();
            if self.turn_file(&file).map_err(|cause| Error::file("rewrite", &file, &cause))? {
                turned.push(file);
            }
        }
        if turned.is_empty() || !root.join(".git").is_dir() {
            return Ok(());
        }
        let top = Git::at(root);
        // A file belongs to the innermost repository round it.
        for git in top.submodules().into_iter().rev().map(|(_, git)| git).chain([top]) {
            let own = turned.extract_if(.., |file| file.starts_with(&git.folder));
            let own =
                own.filter_map(|it| Some(it.strip_prefix(&git.folder).ok()?.to_str()?.into()));
            self.hide_from_git(&git, &own.collect()).ok_or_else(|| {
                Error::new("git could not take the worktree's paths").hint("RETAKE_LOG=1 shows why")
            })?;
        }
        Ok(())
    }

    /// Says whether the file has changed.
    fn turn_file(&self, file: &Path) -> io::Result<bool> {
        let found = file.symlink_metadata()?;
        let old = if found.is_symlink() {
            fs::read_link(file)?.to_string_lossy().into_owned().into_bytes()
        } else if found.is_file() && found.len() <= LARGEST_TEXT {
            fs::read(file)?
        } else {
            return Ok(false);
        };
        let new = if old.contains(&0) { return Ok(false) } else { self.turn(&old) };
        if new == old {
            return Ok(false);
        }
        fs::remove_file(file)?;
        if found.is_symlink() {
            os::link(Path::new(&*String::from_utf8_lossy(&new)), file)?;
        } else {
            fs::write(file, new)?;
            fs::set_permissions(file, found.permissions())?;
        }
        Ok(true)
    }

    fn hide_from_git(&self, git: &Git, paths: &BTreeSet<String>) -> Option<()> {
        if paths.is_empty() {
            return Some(());
        }
        fs::write(git.folder.join(SPELLINGS_FILE), serde_json::to_vec(self).ok()?).ok()?;
        let this = std::env::current_exe().ok()?.to_string_lossy().replace('%', "%%");
        let command = shell_words(&[this, PATH_FILTER.into()]);
        for (key, flag) in [("smudge", ""), ("clean", " --back")] {
            let (key, value) = (format!("filter.{PATH_FILTER}.{key}"), format!("{command}{flag}"));
            git.run(&["config", "--local", &key, &value], b"")?;
        }
        let attributes: String = paths.iter().map(|path| attribute_line(path)).collect();
        fs::create_dir_all(git.folder.join(".git/info")).ok()?;
        fs::write(git.folder.join(".git/info/attributes"), attributes).ok()?;

        // Git takes a file of another size for changed, until its entry is written afresh.
        let mut entries = String::new();
        let mut links = Vec::new();
        for entry in git.paths(&["ls-files", "--stage", "-z"])? {
            let Some((facts, path)) = entry.split_once('\t').filter(|it| paths.contains(it.1))
            else {
                continue;
            };
            if git.folder.join(path).is_symlink() && facts.ends_with(" 0") {
                links.push(path.to_owned());
            }
            entries += &format!("{entry}\0");
        }
        git.run(&["update-index", "-z", "--index-info"], entries.as_bytes())?;
        // No filter reads a link.
        git.run_on(&["update-index", "--assume-unchanged"], &links)?;
        git.run(&["update-index", "-q", "--unmerged", "--refresh"], b"");
        Some(())
    }
}

/// A line of `.gitattributes` that gives the filter to exactly this file.
fn attribute_line(path: &str) -> String {
    let escape = |c: char| match c {
        '*' | '?' | '[' => format!(r"\\{c}"),
        '\\' | '"' | '\n' => "?".into(),
        _ => c.to_string(),
    };
    format!("\"/{}\" filter={PATH_FILTER}\n", path.chars().map(escape).collect::<String>())
}

/// Does the filter's work on a file's content, in the worktree that is the current folder.
pub fn filter_paths(content: &[u8], is_back_to_project: bool) -> Result<Vec<u8>> {
    let file = Path::new(SPELLINGS_FILE);
    let json = fs::read(file).map_err(|cause| Error::file("read", file, &cause))?;
    let spellings: Spellings = serde_json::from_slice(&json)
        .map_err(|cause| Error::new(format!("{SPELLINGS_FILE} is damaged: {cause}")))?;
    Ok(if is_back_to_project { spellings.reversed() } else { spellings }.turn(content))
}
