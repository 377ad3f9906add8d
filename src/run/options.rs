//! What a front end asks of a fork or a replay.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::matching::NoiseRule;
use crate::trace::{BranchId, Change, Mode};

/// The command of the demo's agent when it uses no file, as in the sample trace.
pub const DEMO_AGENT: [&str; 3] = ["retake", "demo", "--agent"];
/// The command of the demo's agent with its prompt and its orders in the current folder.
pub const DEMO_AGENT_IN_FOLDER: [&str; 5] = ["retake", "demo", "--agent", "--folder", "."];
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
    /// The name of the new branch, which by default is `fork-N`.
    pub name: Option<String>,
    /// By default the mode is `agent` where the branch has a command.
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
    /// A command to run in place of the recorded one. By default it runs in the current folder.
    pub command: Option<Vec<String>>,
    /// The folder in which the command runs.
    pub folder: Option<PathBuf>,
    /// Even without a sandbox the command gets a copy of the folder, since others run beside it.
    pub isolated: bool,
    /// The command works on the real files of its project.
    pub in_place: bool,
    pub no_sandbox: bool,
    /// The servers and sockets that the command may really write to.
    pub allow: Vec<String>,
    /// Globs of the files that stay as they are today.
    pub current: Vec<String>,
    /// The agent's own source is set back to the recorded one too.
    pub recorded_files: bool,
    /// A server to call in place of the recorded upstream, in either mode.
    pub upstream: Option<String>,
    /// A replay of a service sends only the requests of this conversation.
    #[serde(skip)]
    pub conversation: Option<String>,
    pub on_diverge: OnDiverge,
    /// The policies by tool name, or by `*` for all. They override the `[tools]` settings.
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
    /// The time limit in seconds, or zero for none. Default: `DEFAULT_TIMEOUT_SECONDS`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<u64>,
}

impl RerunOptions {
    /// `tool` is a step's name. One such as `mcp__broker__lookup` also goes by its last part.
    pub(super) fn policy(&self, tool: &str) -> ToolPolicy {
        let names = [tool, tool.rsplit("__").next().unwrap_or(tool), "*"];
        names.into_iter().find_map(|name| self.tools.get(name)).cloned().unwrap_or_default()
    }

    /// Whether the user gave this very tool a policy.
    pub(super) fn names_tool(&self, tool: &str) -> bool {
        self.tools.keys().any(|key| key == tool || tool.ends_with(&format!("__{key}")))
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
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ToolPolicy {
    /// A recorded call gets its recorded value. A new call runs.
    #[default]
    Frozen,
    /// The tool always runs, and its requests are replayed or held as any others are.
    Run,
    /// The tool always runs, and its requests and connections are real.
    Live,
    /// A recorded call gets its recorded value. A new call fails without running.
    Block,
    /// A recorded call gets its recorded value. A new call gets this result without running.
    Return(String),
}

impl ToolPolicy {
    pub fn always_runs(&self) -> bool {
        matches!(self, Self::Run | Self::Live)
    }
}

impl fmt::Display for ToolPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Frozen => f.pad("frozen"),
            Self::Run => f.pad("run"),
            Self::Live => f.pad("live"),
            Self::Block => f.pad("block"),
            Self::Return(text) => f.pad(&format!("return:{text}")),
        }
    }
}

impl From<ToolPolicy> for String {
    fn from(policy: ToolPolicy) -> Self {
        policy.to_string()
    }
}

impl TryFrom<String> for ToolPolicy {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        if let Some(text) = word.strip_prefix("return:") {
            return Ok(Self::Return(text.into()));
        }
        let plain = [Self::Frozen, Self::Run, Self::Live, Self::Block];
        let found = plain.into_iter().find(|policy| policy.to_string() == word);
        found.ok_or("the policies are frozen, run, live, block and return:TEXT")
    }
}
