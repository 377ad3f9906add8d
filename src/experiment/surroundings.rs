//! Digests of what an agent reads besides its code: its variables, its ignored files and its
//! installed packages. These change for many reasons, so the user may go on in spite of a change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::fingerprint::is_output;
use crate::base::{config, home};
use crate::run::{Project, tracked};
use crate::secrets::holds_a_secret;

/// These variables differ from one terminal or login to the next.
const OF_THE_TERMINAL: &str = "_ COLORFGBG COLORTERM COLUMNS DISPLAY GPG_TTY LINES OLDPWD PWD SHLVL \
    STY TERM TERMINFO TMUX WINDOW WINDOWID ZELLIJ";
/// So do all whose names start so.
const OF_THE_SESSION: &str = "ALACRITTY_ DBUS_ GNOME_ ITERM_ KITTY_ RETAKE_ SSH_ TERM_ TMUX_ VSCODE_ \
    WEZTERM_ XDG_SESSION_ ZELLIJ_";
/// Each package has an entry of its own in these, so their files need not be looked at.
const PACKAGE_FOLDERS: [&str; 3] = ["node_modules", "site-packages", "dist-packages"];
const MOST_ENTRIES: usize = 200_000;

/// A digest for each kind of thing, by the kind's name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Surroundings(BTreeMap<String, String>);

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn version_of(path: &Path) -> String {
    let version = path.symlink_metadata().ok().map(|it| (it.len(), it.modified().ok()));
    format!("{} {version:?}", path.display())
}

fn variables(folder: &Path) -> BTreeSet<String> {
    let mut variables = config::all_variables(folder);
    // A new key is a usual reason to go on after an error.
    variables.retain(|(name, value)| {
        !OF_THE_TERMINAL.split(' ').any(|known| name == known)
            && !OF_THE_SESSION.split(' ').any(|start| name.starts_with(start))
            && !holds_a_secret(name, value)
    });
    variables.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
}

/// The packages of the Python environment or the installation of Node at `prefix`.
fn packages_at(prefix: &Path) -> BTreeSet<String> {
    let lib = prefix.join("lib");
    let pythons = entries_of(&lib).filter(|it| it.to_string_lossy().contains("python"));
    let mut packages = BTreeSet::new();
    for parent in pythons.chain([lib.clone()]) {
        for name in PACKAGE_FOLDERS {
            packages.extend(packages_in(&parent.join(name)));
        }
    }
    packages
}

fn packages_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    // Python adds a cache to a package's folder as it runs, which changes that folder's time.
    let version =
        |path: PathBuf| if path.is_dir() { path.display().to_string() } else { version_of(&path) };
    entries_of(folder).filter(|path| !is_cache(path)).map(version)
}

fn is_cache(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name == ".git" || name == "__pycache__" || (name.starts_with('.') && name.ends_with("cache"))
}

/// The environments that the agent's program may take its packages from.
fn prefixes(folder: &Path, program: &str) -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let bins = std::env::split_paths(&path).filter(|_| !program.contains('/'));
    let found = bins.chain([folder.into()]).map(|bin| bin.join(program)).find(|it| it.is_file());
    let of_program = found.and_then(|file| Some(file.parent()?.parent()?.to_owned()));
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os);
    let users = dirs::home_dir().map(|home| home.join(".local"));
    active.map(PathBuf::from).chain(of_program).chain(users).collect()
}

impl Surroundings {
    /// The surroundings of `program` in `folder`. The salt keeps a value from being guessed.
    pub fn of(folder: &Path, program: &str, salt: [u8; 16]) -> Self {
        let mut packages: BTreeSet<_> =
            prefixes(folder, program).iter().flat_map(|it| packages_at(it)).collect();
        let mut ignored = BTreeSet::new();
        // The root is no project's folder: a command that needs none is recorded there.
        if folder.parent().is_some() {
            let folder = &Project::at(folder).root;
            let code: BTreeSet<_> = tracked(folder).files.into_iter().collect();
            let data = std::path::absolute(home::data_dir()).unwrap_or_default();
            let mut waiting = vec![folder.to_owned()];
            while let Some(path) = waiting.pop().filter(|_| ignored.len() < MOST_ENTRIES) {
                if is_cache(&path) || is_output(&path) || path == data || code.contains(&path) {
                    continue;
                }
                if path.ends_with("node_modules") {
                    packages.extend(packages_in(&path));
                } else if path.join("pyvenv.cfg").exists() {
                    packages.extend(packages_at(&path));
                } else if path.is_dir() && (path == *folder || !path.is_symlink()) {
                    waiting.extend(entries_of(&path).collect::<BTreeSet<_>>());
                } else if !path.to_string_lossy().contains("/.env") {
                    ignored.insert(version_of(&path));
                }
            }
        }
        let key = blake3::derive_key("retake surroundings 1", &salt);
        let digest = |lines: BTreeSet<String>| {
            let text = Vec::from_iter(lines).join("\0");
            blake3::keyed_hash(&key, text.as_bytes()).to_hex()[..32].to_owned()
        };
        Self(BTreeMap::from([
            ("environment variables".into(), digest(variables(folder))),
            ("ignored files".into(), digest(ignored)),
            ("installed packages".into(), digest(packages)),
        ]))
    }

    /// Names what is not as it was in `earlier`.
    pub fn changes_since(&self, earlier: &Self) -> Option<String> {
        let differs = |(kind, digest): &(&String, &String)| {
            earlier.0.get(*kind).is_some_and(|earlier| earlier != *digest)
        };
        let kinds: Vec<_> = self.0.iter().filter(differs).map(|(kind, _)| kind.as_str()).collect();
        (!kinds.is_empty()).then(|| kinds.join(" and "))
    }
}
