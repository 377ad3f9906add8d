//! Sets a rerun's private files back to how the recording found them, and follows it from there.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::copy::open_links_above;
use super::database::{database_of, remove_side_files, with_their_databases};
use super::entry::{Entry, place};
use super::git_restore::GitRestorer;
use super::history::{FileHistory, Start};
use super::outside::OutsideFolders;
use super::project::Project;
use super::scan::is_folder;
use super::site::Site;
use super::walk::{Watch, is_storable, tracked};
use crate::base::error::Result;
use crate::base::os::sockets::is_held_open;
use crate::run::output::SecretFilter;
use crate::trace::is_outside_project;

/// Each language's interpreters, then the endings of its source and of what lists its packages.
const LANGUAGES: [(&[&str], &[&str]); 3] = [
    (
        &["python", "uv", "pytest", "poetry", "langgraph", "adk", "crewai"],
        &[".py", "pyproject.toml", "uv.lock", "poetry.lock"],
    ),
    (
        &["node", "npm", "npx", "pnpm", "yarn", "bun", "deno", "tsx"],
        &[".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", "package.json", "package-lock.json"],
    ),
    (&["ruby", "bundle"], &[".rb", "Gemfile", "Gemfile.lock"]),
];

/// Which files stay as they are today.
#[derive(Debug, Clone, Default)]
pub struct TodaysFiles {
    /// Every file stays that the recorded run did not change.
    pub all_unchanged: bool,
    /// The source code of this command stays, unless the recorded run changed it.
    pub source_of: Vec<String>,
    /// The files that match these globs stay, unless the recorded run changed them.
    pub watched: Vec<String>,
}

impl TodaysFiles {
    /// Tells whether a file of `project` stays, if the recorded run did not change it.
    pub fn matcher(&self, project: &Project) -> Result<impl Fn(&Path) -> bool> {
        let is_code = self.code_matcher(project)?;
        Ok(move |file: &Path| {
            self.all_unchanged || is_code(file) || self.is_named(file, &project.folder)
        })
    }

    /// Like `matcher`, for only the watched files and those in the command's language.
    pub fn code_matcher(&self, project: &Project) -> Result<impl Fn(&Path) -> bool> {
        let watched = Watch::new(&project.folder, &self.watched)?;
        Ok(move |file: &Path| watched.matches(file) || self.is_in_language(file))
    }

    fn is_named(&self, file: &Path, folder: &Path) -> bool {
        // A word such as `--config=agent.yaml` names a file too.
        let mut named = self.source_of.iter().filter_map(|word| word.rsplit('=').next());
        named.any(|path| folder.join(path).canonicalize().is_ok_and(|it| it == file))
    }

    fn is_in_language(&self, file: &Path) -> bool {
        let file = file.to_string_lossy();
        let is_in_language = |(programs, endings): &(&[&str], &[&str])| {
            let names_it = |word: &String| {
                let program = word.rsplit('/').next().unwrap_or(word);
                let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
                programs.contains(&program) || endings.iter().any(|ending| word.ends_with(ending))
            };
            endings.iter().any(|ending| file.ends_with(ending))
                && self.source_of.iter().any(names_it)
        };
        LANGUAGES.iter().any(is_in_language)
    }
}

pub struct Restorer {
    history: Arc<FileHistory>,
    site: Arc<Site>,
    view: PathBuf,
    outside: OutsideFolders,
    current: Watch,
    git: GitRestorer,
}

/// A program's log is always open and growing, and nothing reads it back.
pub fn is_log(path: &str) -> bool {
    path.ends_with(".log")
}

impl Restorer {
    pub fn new(history: Arc<FileHistory>, site: Arc<Site>, current: &[String]) -> Result<Self> {
        let current = Watch::new(&site.project.folder, current)?;
        let git = GitRestorer::new(history.clone(), site.clone());
        Ok(Self {
            history,
            view: site.root_view(),
            outside: site.outside_folders(),
            site,
            current,
            git,
        })
    }

    fn is_current(&self, path: &str) -> bool {
        self.current.matches(&self.site.project.root.join(self.on_this_machine(path)))
    }

    fn on_this_machine(&self, path: &str) -> String {
        self.history.start.as_ref().map_or(path.into(), |start| start.on_this_machine(path))
    }

    /// Where Retake finds the rerun's own version of a file.
    fn view_of(&self, path: &str) -> Option<PathBuf> {
        match is_outside_project(path) {
            true => self.outside.view_of(&self.on_this_machine(path)),
            false => place(&self.view, path).ok(),
        }
    }

    fn write(&self, entry: Entry, secrets: &mut SecretFilter) -> Result<()> {
        if !is_outside_project(&entry.path) {
            return entry.write(&self.view, &self.site.project.root, secrets);
        }
        self.outside.write(&Entry { path: self.on_this_machine(&entry.path), ..entry }, secrets)
    }

    /// Returns the paths that may differ from the real ones now.
    pub fn set_back(
        &mut self,
        today: &TodaysFiles,
        follows_snapshot: bool,
        secrets: &mut SecretFilter,
    ) -> Result<BTreeSet<String>> {
        for path in self.history.outside_paths() {
            if !self.is_current(path)
                && let Some(entry) = self.history.read_start(path)?
            {
                self.write(entry, secrets)?;
            }
        }
        let (Some(start), project) = (&self.history.start, &self.site.project) else {
            return Ok(BTreeSet::new());
        };
        let mut paths = match &start.git {
            Some(state) => {
                let takes_todays_git = self.current.matches(&project.folder.join(".git"));
                let has_other_files = today.all_unchanged || follows_snapshot;
                self.git.set_back(state, has_other_files, takes_todays_git, secrets)?
            }
            None if today.all_unchanged => BTreeSet::new(),
            None => {
                let listed = tracked(&project.root).files;
                let names = listed
                    .iter()
                    .filter_map(|file| file.strip_prefix(&project.root).ok()?.to_str());
                names.map(String::from).collect()
            }
        };
        if start.is_partial {
            paths.clear();
        }
        paths.extend(self.history.at_start.keys().filter(|it| !is_outside_project(it)).cloned());

        let changed = with_their_databases(&self.view, self.history.changed_paths());
        let is_wanted = today.matcher(project)?;
        let stays = |path: &String| {
            // A database that stays needs its log.
            let path = database_of(&self.view, path).unwrap_or(path);
            let file = project.root.join(path);
            let was_not_stored =
                start.dirty.contains(path) && !self.history.at_start.contains_key(path);
            !is_storable(path)
                || was_not_stored
                || self.is_current(path)
                || (is_wanted(&file) && !changed.contains(path))
        };
        let (mut kept, restored): (BTreeSet<_>, BTreeSet<_>) = paths.into_iter().partition(stays);
        kept.retain(|path| !start.dirty.contains(path));
        let mut entries = Vec::new();
        for path in &restored {
            entries.push(self.history.read_start(path)?.unwrap_or(Entry::absent(path)));
        }
        // A file may have to go before a folder of its name can come back.
        entries.sort_by_key(|entry| !entry.content.is_null());
        for entry in &entries {
            self.put_back(entry, start, secrets)?;
        }
        self.git.set_files_back(&restored, kept)?;
        Ok(restored)
    }

    fn put_back(&self, entry: &Entry, start: &Start, secrets: &mut SecretFilter) -> Result<()> {
        open_links_above(&self.view, &self.site.project.root, &entry.path)?;
        let file = place(&self.view, &entry.path)?;
        entry.write(&self.view, &self.site.project.root, secrets)?;
        if is_folder(&entry.path) {
            return Ok(());
        } else if !entry.content.is_null() {
            // An encrypted database has no header by which it is known, so its log is kept apart.
            if entry.content["base64"].is_string() {
                let has =
                    |end: &str| self.history.at_start.contains_key(&(entry.path.clone() + end));
                remove_side_files(&file, has);
            }
            return Ok(());
        }
        // A program that makes its folder may fail if that is there already.
        for (folder, (end, _)) in file.ancestors().skip(1).zip(entry.path.rmatch_indices('/')) {
            let name = &entry.path[..=end];
            if start.empty_folders.contains(name)
                || start.subfolder.starts_with(name)
                || fs::remove_dir(folder).is_err()
            {
                break;
            }
        }
        Ok(())
    }

    /// A file that those steps changed and that the program has open, so that only it can change it.
    pub fn open_file_among(&self, numbers: &BTreeSet<usize>) -> Option<&str> {
        let changes = self
            .history
            .changes
            .iter()
            .filter(|it| numbers.contains(&it.number) && !is_folder(&it.path));
        let mut paths = changes.map(|change| change.path.as_str()).filter(|path| !is_log(path));
        paths.find(|path| self.view_of(path).is_some_and(|file| is_held_open(&file)))
    }

    /// The files that those steps changed, where the recording lacks what they held afterwards.
    pub fn unkept_among(&self, numbers: &BTreeSet<usize>) -> impl Iterator<Item = &str> {
        let changes = self.history.unkept.iter().filter(|it| numbers.contains(&it.number));
        changes.map(|it| it.path.as_str()).filter(|path| !is_log(path) && !self.is_current(path))
    }

    pub fn has_recorded_files(&self) -> bool {
        self.history.has_start()
    }

    /// Makes the changes of the steps with these numbers, which the rerun has skipped.
    pub fn repeat_changes(
        &self,
        numbers: &BTreeSet<usize>,
        secrets: &mut SecretFilter,
    ) -> Result<()> {
        let history = &self.history;
        for change in history.changes.iter().filter(|change| numbers.contains(&change.number)) {
            let file = self.view_of(&change.path);
            // Replacing a file that is open would cut the program off from it.
            if !self.is_current(&change.path)
                && file.is_some_and(|file| is_folder(&change.path) || !is_held_open(&file))
            {
                self.write(history.read_change(change)?, secrets)?;
            }
        }
        let last = history.git_changes.iter().rfind(|change| numbers.contains(&change.under));
        match last.and_then(|change| history.git_state(change)) {
            Some(state) => self.git.repeat(&state, secrets),
            None => Ok(()),
        }
    }
}
