//! A digest of the code that trials run, so that those of old code are not counted with new.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::surroundings::Surroundings;
use crate::base::error::Result;
use crate::base::os;
use crate::run::{Plan, Project, tracked};
use crate::secrets::has_name_of_code;

/// A larger file is fingerprinted by its size and time, not by its content. So is every file once
/// `MOST_READ` bytes have been read.
const LARGEST_READ: u64 = 4 << 20;
const MOST_READ: u64 = 256 << 20;

/// Where the code of an experiment is. A prompt or a tool's data is as much code as a script is.
#[derive(Default)]
pub(super) struct Code {
    /// The agent's folder, unless no present code runs.
    folder: Option<PathBuf>,
    /// The words of the commands, taken as paths, since one may name a script elsewhere or a built
    /// program.
    named: BTreeSet<PathBuf>,
    /// The first word of the agent's command.
    program: String,
    /// The files that trials read as they are at the moment, so that an edit reaches the next one.
    pub read_by_trials: BTreeSet<PathBuf>,
}

/// An experiment itself adds to its trace, and perhaps to a log of its output.
pub(super) fn is_output(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "retake" || ending == "log")
}

impl Code {
    /// `scripts` are the shell commands of the checks.
    pub fn of(plans: &[Plan], scripts: &[String]) -> Result<Self> {
        let mut code = Self::default();
        for plan in plans {
            if let Some(folder) = plan.code_folder() {
                code.named.extend(plan.preview.command.iter().flatten().map(|w| folder.join(w)));
                code.folder = Some(folder.into());
                code.program =
                    plan.preview.command.iter().flatten().next().cloned().unwrap_or_default();
            }
        }
        let base = code.folder.clone().unwrap_or_default();
        let mut of_checks = BTreeSet::new();
        for script in scripts {
            of_checks.extend(shlex::split(script).iter().flatten().map(|word| base.join(word)));
        }
        code.named.extend(of_checks.clone());
        let files = code.files();
        // Trials that work on the real files may change them themselves.
        if plans.iter().any(|plan| plan.code_folder().is_some() && !plan.preview.in_copy) {
            return Ok(code);
        }
        // A check may also name a file that it writes to.
        let is_script = |file: &&PathBuf| {
            has_name_of_code(&file.to_string_lossy())
                || file.metadata().is_ok_and(|found| os::is_executable(&found))
        };
        code.read_by_trials.extend(files.intersection(&of_checks).filter(is_script).cloned());
        for plan in plans {
            code.read_by_trials.extend(plan.todays_among(&files)?.into_iter().cloned());
        }
        Ok(code)
    }

    /// There are none unless the agent's present code runs.
    pub fn surroundings(&self, salt: [u8; 16]) -> Surroundings {
        let of = |folder: &PathBuf| Surroundings::of(folder, &self.program, salt);
        self.folder.as_ref().map(of).unwrap_or_default()
    }

    fn files(&self) -> BTreeSet<PathBuf> {
        let mut files = self.named.clone();
        // The root is no project's folder: a command that needs none is recorded there.
        if let Some(folder) = self.folder.as_ref().filter(|folder| folder.parent().is_some()) {
            files.extend(tracked(&Project::at(folder).root).files);
        }
        // A log that the command names is its input.
        let is_input = |file: &PathBuf| {
            self.named.contains(file) && file.extension() != Some("retake".as_ref())
        };
        files.retain(|file| (!is_output(file) || is_input(file)) && file.is_file());
        files
    }

    /// A digest of the files, or `None` if no file affects the trials. The salt keeps a file's
    /// content from being guessed.
    pub fn fingerprint(&self, salt: [u8; 16]) -> Option<String> {
        let files = self.files();
        if files.is_empty() && self.folder.is_none() {
            return None;
        }
        let mut hasher = blake3::Hasher::new_keyed(&blake3::derive_key("retake code 1", &salt));
        let mut read = 0;
        for file in files {
            let Ok(metadata) = file.metadata() else { continue };
            let content = if metadata.len() <= LARGEST_READ && read < MOST_READ {
                read += metadata.len();
                std::fs::read(&file).unwrap_or_default()
            } else {
                format!("{} {:?}", metadata.len(), metadata.modified().ok()).into_bytes()
            };
            hasher.update(blake3::hash(file.as_os_str().as_encoded_bytes()).as_bytes());
            hasher.update(blake3::hash(&content).as_bytes());
        }
        Some(hasher.finalize().to_hex()[..32].to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_an_agent_may_run_or_read_counts() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let code = Code {
            folder: Some(folder.path().into()),
            named: [path("built")].into(),
            ..Code::default()
        };
        let changes = |name: &str, content: &str| {
            let before = code.fingerprint([1; 16]);
            std::fs::write(path(name), content).unwrap();
            code.fingerprint([1; 16]) != before
        };
        assert!(changes(".gitignore", "built\ncache\n"));
        assert!(changes("agent.py", "a"));
        assert!(changes("agent.py", "b"));
        assert!(changes("built", "named by the command"));
        assert!(!changes("agent.py", "b"), "saving a file again is no change");
        for name in ["cache", "run.retake", "trials.log"] {
            assert!(!changes(name, "more"), "{name}");
        }
    }
}
