//! Where a run's agent works, and where a check on its work runs afterwards.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs, io};

use super::copy::{copy_agent_folder, copy_home, copy_project};
use super::git::Git;
use super::outside::{OutsideFolder, OutsideFolders};
use super::project::Project;
use crate::base::error::{Error, Result, describe};
use crate::base::os;
use crate::base::os::wall::{self, Confinement, Keeper, Layers, Wall};

/// This variable lists, as `PATH` does, the files and folders to which a rerun may really write.
const WRITABLE_VARIABLE: &str = "RETAKE_WRITABLE";
const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// The folder in the scratch folder that stands for the temporary one where that has no layer.
const TEMPORARY_COPY: &str = "tmp";
/// These variables move a coding agent's settings and history out of the home folder.
pub(super) const AGENT_FOLDERS: [&str; 2] = ["CLAUDE_CONFIG_DIR", "CODEX_HOME"];
/// In a copy these must not lead back to the real home folder.
const CACHE_VARIABLES: [(&str, &str); 3] =
    [("XDG_CACHE_HOME", ".cache"), ("UV_CACHE_DIR", ".cache/uv"), ("npm_config_cache", ".npm")];

pub(super) fn home_and_temporary_folders() -> Vec<PathBuf> {
    let all = dirs::home_dir().into_iter().chain(TEMPORARY_FOLDERS.map(PathBuf::from));
    let all = all.chain([env::temp_dir()]).filter_map(|folder| folder.canonicalize().ok());
    all.filter(|folder| folder.parent().is_some()).collect()
}

/// How a rerun will be kept from the real files. Making one changes nothing.
#[derive(Debug, Clone)]
pub struct SitePlan {
    pub project: Project,
    pub wall: Option<Wall>,
    /// Whether what it writes in its project stays out of the real one.
    pub is_private: bool,
    pub writable: Vec<PathBuf>,
    /// The trace is encrypted, so its files may only lie in memory.
    pub is_secret: bool,
}

impl SitePlan {
    pub fn without_wall(project: Project, is_private: bool, is_secret: bool) -> Self {
        Self { project, wall: None, is_private, writable: Vec::new(), is_secret }
    }

    /// Finds the strongest wall that can stand here.
    pub fn with_wall(project: Project, is_private: bool, is_secret: bool) -> Result<Self> {
        let listed = env::var_os(WRITABLE_VARIABLE).unwrap_or_default();
        let mut writable = Vec::new();
        for path in env::split_paths(&listed).filter(|path| path.is_absolute()) {
            let missing = |cause| {
                Error::file("find", &path, &cause)
                    .hint(format!("make it, or take it out of {WRITABLE_VARIABLE}"))
            };
            writable.push(path.canonicalize().map_err(missing)?);
        }
        let is_private = is_private && !writable.iter().any(|path| project.root.starts_with(path));
        let mut plan = Self { writable, ..Self::without_wall(project, is_private, is_secret) };
        let none = || {
            Error::new(
                "this system offers no sandbox, so a rerun could change real files and services",
            )
            .hint("fork with --mode model, which runs no program, or accept that with --no-sandbox")
        };
        plan.wall = Some(wall::strongest(&plan.layers()).ok_or_else(none)?);
        Ok(plan)
    }

    fn layers(&self) -> Layers {
        let root = &self.project.root;
        let git_dir = self.project.repository.iter().map(|repository| &repository.common_dir);
        let own = git_dir.filter(|folder| !folder.starts_with(root)).chain([root]);
        let own = own.filter(|folder| folder.is_dir() && !self.project.is_too_wide()).cloned();
        let of_agents = AGENT_FOLDERS.iter().filter_map(env::var_os);
        let of_agents = of_agents.filter_map(|folder| fs::canonicalize(folder).ok());
        let shared = home_and_temporary_folders().into_iter().chain(of_agents);
        let mut layers = Layers {
            required: Vec::new(),
            optional: shared.filter(|folder| folder.parent().is_some()).collect(),
            writable: self.writable.clone(),
        };
        if self.is_private {
            layers.required.extend(own)
        } else {
            layers.writable.extend(own)
        }
        layers
    }

    /// A folder that is not on this machine has no layer, so it is made afresh as a copy is.
    pub fn is_copied(&self) -> bool {
        let has_layer = self.wall == Some(Wall::Namespaces) && self.project.root.is_dir();
        self.is_private && !has_layer && !self.project.is_too_wide()
    }

    pub fn open(&self) -> Result<Site> {
        let mut site = Site::in_place(self.project.clone());
        if self.wall.is_none() && !self.is_copied() {
            return Ok(site);
        }
        let failed = |cause: io::Error| {
            Error::new(format!("cannot make the sandbox: {}", describe(&cause)))
                .hint("check the temporary folder, or fork with --mode model")
        };
        let mut layers = self.layers();
        let has_layers = self.wall == Some(Wall::Namespaces);
        let parent = os::scratch_dir(self.is_secret).map_err(failed)?;
        let keeper = Keeper::start(&parent, has_layers.then_some(&layers)).map_err(failed)?;
        let scratch = keeper.scratch().to_owned();
        site.is_private = self.is_private && !self.project.is_too_wide();
        site.has_private_folders = self.is_private;
        if self.is_copied() {
            site.root =
                scratch.join("work").join(self.project.root.file_name().unwrap_or_default());
            fs::create_dir_all(keeper.path_inside(&site.root)).map_err(failed)?;
            copy_project(&self.project, &keeper.path_inside(&site.root))?;
            site.moved.push((self.project.root.clone(), site.root.clone()));
        }
        site.confinement = keeper.namespaces();
        site.writable.clone_from(&self.writable);
        if self.wall.is_some() && !has_layers {
            site.move_home_and_temporary_folder(&scratch).map_err(failed)?;
            layers.writable.push(scratch.clone());
            site.confinement =
                Some(Confinement::WritesOnlyTo { writable: layers.writable, scratch });
        }
        site.keeper = Some(keeper.into());
        Ok(site)
    }
}

/// The wall that a rerun in the current folder would get.
pub fn strongest_wall() -> Result<&'static str> {
    let plan = SitePlan::with_wall(Project::at(".".as_ref()), true, false)?;
    Ok(describe_wall(plan.wall))
}

pub fn describe_wall(wall: Option<Wall>) -> &'static str {
    match wall {
        Some(Wall::Namespaces) => "namespaces: it writes to a private layer",
        Some(Wall::Landlock) => "Landlock: it works in a copy, and may write nowhere else",
        Some(Wall::Seatbelt) => "Seatbelt: it works in a copy, and may write nowhere else",
        None => "none: nothing is confined",
    }
}

/// The place where a program runs. Its private files last until it is dropped.
#[derive(Debug)]
pub struct Site {
    /// The user's real project.
    pub project: Project,
    /// Where the program finds the project's root.
    root: PathBuf,
    is_private: bool,
    /// A run in the home folder has no private project, but can still have private folders.
    has_private_folders: bool,
    /// What the program may really write to, although its files are private.
    writable: Vec<PathBuf>,
    keeper: Option<Arc<Keeper>>,
    pub(in crate::run) confinement: Option<Confinement>,
    /// Each real folder for which the program has a copy, and that copy.
    pub(in crate::run) moved: Vec<(PathBuf, PathBuf)>,
    pub(in crate::run) environment: Vec<(String, String)>,
}

impl Site {
    pub fn in_place(project: Project) -> Self {
        Self {
            root: project.root.clone(),
            project,
            is_private: false,
            has_private_folders: false,
            writable: Vec::new(),
            keeper: None,
            confinement: None,
            moved: Vec::new(),
            environment: Vec::new(),
        }
    }

    /// The current folder, for a check on a run whose own site is gone, or that had none.
    pub fn here() -> Self {
        Self::in_place(Project { folder: ".".into(), root: ".".into(), repository: None })
    }

    fn move_home_and_temporary_folder(&mut self, scratch: &Path) -> io::Result<()> {
        let (home, temporary) = (scratch.join("home"), scratch.join(TEMPORARY_COPY));
        fs::create_dir(&temporary)?;
        fs::create_dir(&home)?;
        if let Some(real) = dirs::home_dir()
            .and_then(|real| real.canonicalize().ok())
            .filter(|it| it.parent().is_some())
        {
            copy_home(&real, "", &home)?;
            if self.root == real {
                self.root.clone_from(&home);
            }
            self.moved.push((real, home.clone()));
        }
        for name in AGENT_FOLDERS {
            let Some(real) = env::var_os(name).and_then(|it| fs::canonicalize(it).ok()) else {
                continue;
            };
            let copy = scratch.join(name);
            copy_agent_folder(&real, &copy)?;
            self.environment.push((name.into(), copy.to_string_lossy().into_owned()));
            self.moved.push((real, copy));
        }
        let caches = CACHE_VARIABLES.into_iter().filter(|(name, _)| env::var_os(name).is_some());
        let caches = caches.map(|(name, folder)| (name, home.join(folder)));
        for (name, folder) in caches.chain([("HOME", home.clone()), ("TMPDIR", temporary)]) {
            self.environment.push((name.into(), folder.to_string_lossy().into_owned()));
        }
        Ok(())
    }

    pub fn is_private(&self) -> bool {
        self.is_private
    }

    pub fn has_private_folders(&self) -> bool {
        self.has_private_folders
    }

    /// Where the program runs.
    pub(in crate::run) fn folder(&self) -> PathBuf {
        self.root.components().chain(Path::new(&self.project.subfolder()).components()).collect()
    }

    /// Where Retake finds what the program has at `path`.
    pub(in crate::run) fn view(&self, path: &Path) -> PathBuf {
        self.keeper.as_ref().map_or(path.into(), |keeper| keeper.path_inside(path))
    }

    /// Where Retake finds the program's version of a real file outside the project.
    pub(super) fn view_of_real(&self, file: &Path) -> PathBuf {
        for (real, copy) in &self.moved {
            if let Ok(rest) = file.strip_prefix(real) {
                return self.view(&copy.join(rest));
            }
        }
        self.view(file)
    }

    /// For a site with private folders these are only those. For any other they may be the real
    /// ones, so it gets no `Restorer`.
    pub(super) fn outside_folders(&self) -> OutsideFolders {
        let mut folders = Vec::new();
        for real in home_and_temporary_folders() {
            let copy = self.moved.iter().find(|(from, _)| *from == real).map(|(_, to)| to.clone());
            let view = match &self.confinement {
                None if self.has_private_folders => None,
                None | Some(Confinement::Namespaces(_)) => Some(self.view(&real)),
                Some(Confinement::WritesOnlyTo { scratch, .. }) => {
                    let is_temporary = env::temp_dir().canonicalize().is_ok_and(|it| it == real);
                    copy.or(is_temporary.then(|| scratch.join(TEMPORARY_COPY)))
                }
            };
            folders.extend(view.map(|view| OutsideFolder { real, view }));
        }
        let mut exceptions = self.writable.clone();
        exceptions.extend((!self.project.is_too_wide()).then(|| self.project.root.clone()));
        OutsideFolders { folders, exceptions }
    }

    pub(super) fn root_view(&self) -> PathBuf {
        self.view(&self.root)
    }

    pub(super) fn common_dir_view(&self) -> Option<PathBuf> {
        let real = &self.project.repository.as_ref()?.common_dir;
        let is_copy = self.root != self.project.root;
        Some(if is_copy { self.root_view().join(".git") } else { self.view(real) })
    }

    /// Git as the program would run it.
    pub(super) fn git(&self) -> Option<Git> {
        let real = self.project.git()?;
        let is_copy = self.root != self.project.root;
        Some(Git {
            folder: self.root.clone(),
            confinement: self.confinement.clone(),
            keeper: self.keeper.clone(),
            known_git_dir: if is_copy { Some(self.root.join(".git")) } else { real.known_git_dir },
        })
    }

    /// A folder that the program can read, and that goes even if Retake is killed.
    pub(in crate::run) fn scratch(&self) -> Option<&Path> {
        self.keeper.as_ref().map(|keeper| keeper.scratch())
    }

    /// The keeper of the program's network, if that is its own.
    pub(in crate::run) fn network_keeper(&self) -> Option<Arc<Keeper>> {
        self.keeper.clone().filter(|keeper| keeper.namespaces().is_some())
    }

    /// Whether the program shares the real network, and its wall can give it other ports.
    pub(in crate::run) fn can_move_ports(&self) -> bool {
        wall::CAN_MOVE_PORTS && matches!(self.confinement, Some(Confinement::WritesOnlyTo { .. }))
    }

    /// A word of the command, which leads into the copy if it led into the project.
    pub(in crate::run) fn word(&self, word: &str) -> String {
        match Path::new(word).strip_prefix(&self.project.root) {
            Ok(rest) if self.root != self.project.root => {
                self.root.join(rest).to_string_lossy().into_owned()
            }
            _ => word.into(),
        }
    }

    /// A shell that runs `script` with the files as the agent left them.
    pub fn shell(&self, script: &str) -> io::Result<Command> {
        let mut command = match &self.confinement {
            Some(confinement) => {
                wall::confined(confinement.clone(), &self.folder(), "sh".as_ref())?
            }
            None => Command::new("sh"),
        };
        command.args(["-c", script]).envs(self.environment.clone());
        if self.confinement.is_none() {
            command.current_dir(self.folder());
        }
        Ok(command)
    }
}
