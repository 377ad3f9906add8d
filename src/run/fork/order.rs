//! What a front end asks of a fork, and what it gets.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::run::Site;
use crate::secrets::Secrets;
use crate::trace::{BranchId, Change, Ending, Mode};

pub const DEFAULT_STEP_LIMIT: usize = 200;

#[derive(Debug, Clone, Default)]
pub struct ForkOrder {
    pub branch: BranchId,
    /// The number of the step to fork at.
    pub step: usize,
    /// The edits at that step. With none, the step is sampled again.
    pub changes: Vec<Change>,
    /// Further edits, each at a later step of the branch, by number. In `model` mode only results
    /// and user texts can be edited so.
    pub later: Vec<(usize, Change)>,
    /// Default: `fork-N`.
    pub name: Option<String>,
    /// Default: `agent` where the branch has a command.
    pub mode: Option<Mode>,
    /// Stop after this many live model calls. Default: `DEFAULT_STEP_LIMIT`.
    pub max_calls: Option<usize>,
    /// Marks the branch as a trial of this experiment.
    pub experiment: Option<String>,
    pub rerun: Rerun,
}

/// How the command runs again, in a replay or an `agent` fork.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rerun {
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
    /// JSON pointers into requests, with `*` for any one key or index, that matching ignores.
    pub ignore: Vec<String>,
    /// Treat a changed tool result as divergence too.
    pub strict: bool,
}

impl Rerun {
    /// `tool` is a step's name. One such as `mcp__broker__lookup` also goes by its last part.
    pub(in crate::run) fn policy(&self, tool: &str) -> ToolPolicy {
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

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Divergence {
    /// The recorded step that was expected, if any was left.
    pub step: Option<usize>,
    /// A JSON pointer into the request.
    pub path: String,
    pub recorded: String,
    pub actual: String,
}

#[derive(Debug, Clone)]
pub struct Outcome {
    /// Absent for a replay that made no branch.
    pub branch: Option<BranchId>,
    pub ending: Ending,
    pub divergence: Option<Divergence>,
    pub replayed_calls: usize,
    /// Of the replayed calls, those that did not match byte for byte.
    pub inexact_calls: usize,
    /// Retries included.
    pub live_calls: usize,
    /// Each of the fork's own edits, and how often it was applied. Zero is a failure.
    pub applied: Vec<(String, usize)>,
    /// The error of the last live call, if it failed.
    pub provider_error: Option<String>,
    /// Where the command ran. In `model` mode none does.
    pub site: Option<Site>,
    /// What the placeholders of this run stand for, so that checks can judge the real text.
    pub secrets: Secrets,
}

/// Why a fork or a replay did not do what was asked.
pub enum Fault<'a> {
    Diverged(&'a Divergence),
    Cancelled,
    /// What the provider said to the last call.
    Provider(&'a str),
    Failed(&'a str),
    /// An edit that no request carried.
    Unapplied(&'a str),
}

impl Outcome {
    /// Of several, the one that caused the others.
    pub fn fault(&self) -> Option<Fault<'_>> {
        let unapplied = self.applied.iter().find(|(_, count)| *count == 0);
        match (&self.divergence, &self.ending, &self.provider_error) {
            (Some(divergence), ..) => Some(Fault::Diverged(divergence)),
            (_, Ending::Cancelled, _) => Some(Fault::Cancelled),
            (.., Some(reason)) => Some(Fault::Provider(reason)),
            (_, Ending::Failed { reason }, _) => Some(Fault::Failed(reason)),
            _ => unapplied.map(|(edit, _)| Fault::Unapplied(edit)),
        }
    }
}
