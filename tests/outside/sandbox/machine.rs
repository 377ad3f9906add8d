//! Runs commands as an unprivileged user, on a system that offers one wall or none.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::Value;

use super::TRACE;
use crate::support::agents::program;
use crate::support::{BINARY, Mock, Ran, Sandbox};

const NOBODY: u32 = 65534;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wall {
    Namespaces,
    Landlock,
    None,
}

pub struct Machine {
    pub sandbox: Sandbox,
    /// Where commands run, from the sandbox's folder.
    pub subfolder: &'static str,
    wall: Wall,
}

/// A system that forbids user namespaces has only one wall to test.
pub fn under_both_walls(test: impl Fn(Machine)) {
    for wall in [Wall::Namespaces, Wall::Landlock] {
        let machine = Machine::new(wall);
        let found = machine.retake("doctor").text();
        let has_namespaces = || {
            machine.start(Command::new("unshare").args(["-Ur", "true"])).wait().unwrap().success()
        };
        if wall == Wall::Namespaces && !has_namespaces() {
            eprintln!("skipped under namespaces, which this system does not offer");
            continue;
        }
        let name = if wall == Wall::Landlock { "is Landlock" } else { "is namespaces" };
        assert!(found.contains(name), "{found}");
        eprintln!("under {wall:?}");
        test(machine);
    }
}

impl Machine {
    pub fn new(wall: Wall) -> Self {
        let mut sandbox = Sandbox::new();
        let top = sandbox.path("..").canonicalize().unwrap();
        for (name, folder) in [("HOME", "user"), ("RETAKE_HOME", "home"), ("TMPDIR", "tmp")] {
            std::fs::create_dir(top.join(folder)).unwrap();
            sandbox.set(name, top.join(folder).to_str().unwrap());
        }
        for role in ["AUTHOR", "COMMITTER"] {
            sandbox.set(&format!("GIT_{role}_NAME"), "Test");
            sandbox.set(&format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        for folder in ["", "work", "user", "home", "tmp"].into_iter().filter(|_| is_root()) {
            chown(top.join(folder), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        Self { sandbox, subfolder: "", wall }
    }

    /// The program, or a copy of it if the user cannot reach it where it is.
    fn reachable(&self, program: &str) -> PathBuf {
        let is_open = |folder: &Path| folder.metadata().unwrap().permissions().mode() & 1 != 0;
        if !is_root() || Path::new(program).ancestors().all(is_open) {
            return program.into();
        }
        let copy = self.sandbox.path("..").join(Path::new(program).file_name().unwrap());
        if !copy.exists() && std::fs::hard_link(program, &copy).is_err() {
            // Another thread's child could inherit a descriptor for writing, which forbids running it.
            assert!(Command::new("cp").arg(program).arg(&copy).status().unwrap().success());
        }
        copy
    }

    /// A filter holds for the thread that sets it and for what that starts.
    pub fn start(&self, command: &mut Command) -> Child {
        command
            .current_dir(self.sandbox.path(self.subfolder))
            .env_clear()
            .envs(self.sandbox.env.clone());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let denied: &[_] = match self.wall {
            Wall::Namespaces => return command.spawn().unwrap(),
            Wall::Landlock => &[libc::SYS_unshare],
            Wall::None => &[libc::SYS_unshare, libc::SYS_landlock_create_ruleset],
        };
        let rules = denied.iter().map(|call| (*call, Vec::new())).collect();
        let (refuse, system) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH);
        let filter =
            SeccompFilter::new(rules, SeccompAction::Allow, refuse, system.try_into().unwrap());
        let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
        let spawn = || {
            seccompiler::apply_filter(&filter).unwrap();
            command.spawn().unwrap()
        };
        std::thread::scope(|scope| scope.spawn(spawn).join().unwrap())
    }

    /// Runs a script that must succeed, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let child = self.start(Command::new("sh").args(["-ec", script]));
        Ran::from(child.wait_with_output().unwrap()).expect(0).text()
    }

    pub fn start_retake(&self, line: &str) -> Child {
        self.start(Command::new(self.reachable(BINARY)).args(shlex::split(line).unwrap()))
    }

    pub fn retake(&self, line: &str) -> Ran {
        self.start_retake(line).wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Vec<Value> {
        self.retake(&format!("--json {line}")).expect(0).rows()
    }

    pub fn agent_command(&self, settings: &[&str]) -> String {
        let mut command = program("sandbox::agent::worker", settings);
        command[settings.len() + 1] =
            self.reachable(&command[settings.len() + 1]).display().to_string();
        shlex::try_join(command.iter().map(String::as_str)).unwrap()
    }

    /// Records the agent, and leaves the model with no request.
    #[track_caller]
    pub fn record(&self, model: &Mock, settings: &[&str]) -> Ran {
        let command = self.agent_command(settings);
        let ran = self
            .retake(&format!("record -o {TRACE} --upstream {} -- {command}", model.url))
            .expect(0);
        model.take();
        ran
    }

    /// Every byte of the user's folders, but for traces and cases, which Retake itself writes.
    pub fn all_bytes(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut walk = ignore::WalkBuilder::new(self.sandbox.folder());
        walk.add(self.sandbox.path("../user"))
            .add(self.sandbox.path("../tmp"))
            .standard_filters(false);
        let paths = walk.build().map(|entry| entry.unwrap().into_path());
        let is_retakes =
            |path: &PathBuf| path.ends_with(TRACE) || path.iter().any(|part| part == "evals");
        paths
            .filter(|path| !is_retakes(path))
            .map(|path| (path.clone(), std::fs::read(path).unwrap_or_default()))
            .collect()
    }

    /// Runs every kind of rerun from `step`, each of which must succeed, and `check` after each.
    pub fn each_rerun(&self, step: usize, mut check: impl FnMut(&str)) {
        let lines = [
            format!("replay {TRACE} -y"),
            format!("fork {TRACE} {step} -y"),
            format!("trials {TRACE} {step} -n 10 -y --expect contains:Done"),
            format!("eval add {TRACE} {step} -y -n 2 --expect contains:Done"),
            "eval run -y".into(),
            "eval run --live -y".into(),
        ];
        for line in lines {
            self.retake(&line).expect(0);
            check(&line);
        }
        let line = format!("blame {TRACE} -y --max-calls 20 --expect contains:Never");
        self.retake(&line).says("live call");
        check(&line);
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
