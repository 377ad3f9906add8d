//! A private folder to run the binary in, a mock model, and agents to record.

pub mod agents;
pub mod http;
pub mod mock;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use agents::agent;
pub use mock::{Answer, Mock, Seen};
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_retake");
pub const KEY: &str = "dummy-key-for-tests";

pub struct Sandbox {
    dir: TempDir,
    /// The whole environment of what runs here.
    pub env: Vec<(String, String)>,
}

pub struct Ran {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        let dir = TempDir::new().unwrap();
        std::fs::create_dir(dir.path().join("work")).unwrap();
        let home = dir.path().join("home").display().to_string();
        let env = [
            ("PATH", std::env::var("PATH").unwrap_or_default()),
            ("HOME", home.clone()),
            ("RETAKE_HOME", home),
            ("LANG", "C.UTF-8".into()),
            ("TZ", "UTC".into()),
            ("OPENAI_API_KEY", KEY.into()),
        ];
        Self { dir, env: env.map(|(name, value)| (name.into(), value)).into() }
    }

    /// A rerun's writes to its folder are real here, so that a test can read what its program saw.
    pub fn observed() -> Self {
        let mut sandbox = Self::new();
        sandbox.set("RETAKE_WRITABLE", sandbox.folder().to_str().unwrap());
        sandbox
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.retain(|(known, _)| known != name);
        self.env.push((name.into(), value.into()));
    }

    /// The folder that commands run in.
    pub fn folder(&self) -> PathBuf {
        self.dir.path().join("work")
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder().join(name)
    }

    /// `../home/config.toml` is the user's settings file.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Makes a folder that nobody can read, not even root: its innermost path is too long.
    pub fn bury(&self, name: &str) {
        let (folder, outer) = (self.path(name), self.path("outer"));
        std::fs::create_dir_all(&folder).unwrap();
        for _ in 0..20 {
            std::fs::create_dir(&outer).unwrap();
            std::fs::rename(&folder, outer.join("x".repeat(250))).unwrap();
            std::fs::rename(&outer, &folder).unwrap();
        }
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(args).current_dir(self.folder()).env_clear().envs(self.env.clone());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> Ran {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.to_vec());
        std::thread::spawn(move || stdin.write_all(&input));
        child.wait_with_output().unwrap().into()
    }

    /// Runs a command that must succeed, with `--json`, and returns each line.
    #[track_caller]
    pub fn rows(&self, args: &[&str]) -> Vec<Value> {
        self.run(&[&["--json"], args].concat()).expect(0).rows()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.rows(args).remove(0)
    }

    /// Records `command` against `mock` into `file`.
    #[track_caller]
    pub fn record(&self, file: &str, mock: &Mock, command: &[String]) -> Ran {
        self.run(&record_args(file, mock, command)).expect(0)
    }
}

pub fn record_args<'a>(file: &'a str, mock: &'a Mock, command: &'a [String]) -> Vec<&'a str> {
    ["record", "-o", file, "--upstream", &mock.url, "--"]
        .into_iter()
        .chain(command.iter().map(String::as_str))
        .collect()
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(!stderr.contains("panicked at src/"), "{stderr}");
        Self { code: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr }
    }
}

impl Ran {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout: {}\nstderr: {}", self.text(), self.stderr);
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in: {}", self.stderr);
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub fn rows(&self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Waits for something that another process does. The limit only keeps a failure from hanging.
#[track_caller]
pub fn wait_for(what: &str, mut done: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !done() {
        assert!(start.elapsed().as_secs() < 60, "gave up waiting for {what}");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
