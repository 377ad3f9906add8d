//! What a front end asks of a fork or a replay.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::matching::NoiseRule;
use crate::trace::{BranchId, Change, Mode};

pub const DEFAULT_STEP_LIMIT: usize = 200;
pub const DEFAULT_TIMEOUT_SECONDS: u64 = 1800;

#[derive(Debug, Clone, Default)]
pub struct ForkOptions {
    pub branch: BranchId,
    /// The number of the step to fork at.
    pub step: usize,
    /// The edits at that step. With none, the step is sampled again.
    pub changes: Vec<Change>,
    /// Further edits, each at a later step of the branch, by number.
    pub later: Vec<(usize, Change)>,
    /// Default: `fork-N`.
    pub name: Option<String>,
    /// Default: `agent` where the branch has a command.
    pub mode: Option<Mode>,
    /// Stop after this many live model calls. Default: `DEFAULT_STEP_LIMIT`.
    pub max_calls: Option<usize>,
    /// Marks the branch as a trial of this experiment.
    pub experiment: Option<String>,
    pub rerun: RerunOptions,
}

/// How the command runs again, in a replay or an `agent` fork.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RerunOptions {
    /// In place of the recorded command, and then in the current folder.
    pub command: Option<Vec<String>>,
    /// Where to run it.
    pub folder: Option<PathBuf>,
    /// Run in a private copy of the folder, so that concurrent runs leave each other's files alone.
    pub isolated: bool,
    /// In place of the recorded upstream, in either mode.
    pub upstream: Option<String>,
    pub on_diverge: OnDiverge,
    /// By tool name, or `*`. They override the `[tools]` settings.
    pub tools: BTreeMap<String, ToolPolicy>,
    /// Locations, with `*` for any one key or index, that matching ignores.
    pub ignore: Vec<String>,
    /// Nothing may differ from the recording but clocks and `noise`.
    pub strict: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub noise: Vec<NoiseRule>,
    /// A value that differs is noted in the outcome, and the replay goes on as if it did not.
    #[serde(skip)]
    pub learns_noise: bool,
    /// In seconds, and zero for none. Default: `DEFAULT_TIMEOUT_SECONDS`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<u64>,
}

impl RerunOptions {
    /// `tool` is a step's name. One such as `mcp__broker__lookup` also goes by its last part.
    pub(super) fn policy(&self, tool: &str) -> ToolPolicy {
        let names = [tool, tool.rsplit("__").next().unwrap_or(tool), "*"];
        names.into_iter().find_map(|name| self.tools.get(name)).copied().unwrap_or_default()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnDiverge {
    #[default]
    Stop,
    /// Make a branch from that point, with live calls.
    Live,
}

/// What a hooked tool does when its call is in the recording, and when it is new.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolPolicy {
    /// Returns the recorded value; a new call runs.
    #[default]
    Frozen,
    /// Always runs.
    Live,
    /// Returns the recorded value; a new call fails without running.
    Block,
}

impl ToolPolicy {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Frozen => "frozen",
            Self::Live => "live",
            Self::Block => "block",
        }
    }
}
