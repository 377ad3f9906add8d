//! What a rerun remembers of a coding agent's built-in tools.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use crate::base::hash;
use crate::protocol::results::WireResult;

#[derive(Default)]
pub struct BuiltIns {
    /// The ids of the calls that the hook kept from running.
    pub stopped: HashSet<String>,
    /// The recording has been searched for commands that were still running.
    pub has_checked_background: bool,
    /// The text that a policy gives each new call, by its id.
    pub given: HashMap<String, String>,
    /// Where the recording has each call's result among the others.
    pub positions: HashMap<String, usize>,
    /// By a call's id: a hash of what the agent has as its result, and what stands for that.
    replacements: HashMap<String, (u64, Value)>,
}

impl BuiltIns {
    pub fn knows(&self, result: &WireResult) -> bool {
        self.replacements.contains_key(result.call_id)
    }

    /// A new call's result comes after the recorded ones.
    pub fn position(&self, result: &WireResult) -> usize {
        self.positions.get(result.call_id).copied().unwrap_or(usize::MAX)
    }

    pub fn replace(&mut self, result: &WireResult, outcome: Value) {
        self.replacements.insert(result.call_id.into(), (hash(result.outcome()), outcome));
    }

    /// What stands in for `result`. Nothing does once the agent has rewritten the result, as it
    /// does to clear an old one.
    pub fn replacement(&self, result: &WireResult) -> Option<&Value> {
        let (replaced, outcome) = self.replacements.get(result.call_id)?;
        let present = result.outcome();
        (hash(&present) == *replaced && present != *outcome).then_some(outcome)
    }
}
