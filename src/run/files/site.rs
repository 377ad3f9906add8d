//! Where a rerun's agent works, and where a check on its work runs afterwards.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::copy::Copy;

#[derive(Debug, Clone)]
pub enum Site {
    InPlace(PathBuf),
    /// It lasts as long as this does.
    Copy(Arc<Copy>),
}

impl Site {
    /// Where the files are.
    pub(in crate::run) fn root(&self) -> &Path {
        match self {
            Self::InPlace(folder) => folder,
            Self::Copy(copy) => copy.folder.path(),
        }
    }

    /// Where a program finds them.
    pub(in crate::run) fn seen_at(&self) -> &Path {
        match self {
            Self::InPlace(folder) => folder,
            Self::Copy(copy) => copy.seen_at(),
        }
    }

    /// The words that run `argv` here. A copy hides the original's traces, but for `trace`.
    pub(in crate::run) fn words(&self, argv: Vec<String>, trace: Option<&Path>) -> Vec<String> {
        match self {
            Self::InPlace(_) => argv,
            Self::Copy(copy) => copy.command(argv, trace),
        }
    }

    /// A shell that runs `recording` with the files as the agent saw them, and the file `trace`.
    pub fn shell(&self, recording: &str, trace: &Path) -> Command {
        let words = self.words(["sh", "-c", recording].map(String::from).into(), Some(trace));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.seen_at());
        command
    }
}
