//! How a fork or a replay ended.

use std::sync::Arc;

use serde::Serialize;

use super::divergence::Divergence;
use super::files::{Site, StaleReads};
use super::matching::Variations;
use super::service::ServiceResponse;
use crate::base::text::plural;
use crate::secrets::Secrets;
use crate::trace::{BranchId, Ending};

/// So many of the requests that went out are named.
const MOST_NAMED: usize = 20;

/// What became of a rerun's requests to servers other than its model's.
#[derive(Debug, Clone, Default, Serialize)]
pub struct RequestTally {
    pub replayed: usize,
    /// How many requests were held, and answered by the user.
    pub answered: usize,
    pub live_reads: usize,
    /// Connections count as writes.
    pub live_writes: usize,
    /// The first few that really went out, each once, with the writes in front.
    pub sent: Vec<String>,
}

impl RequestTally {
    pub(super) fn note_sent(&mut self, what: String, is_write: bool) {
        *if is_write { &mut self.live_writes } else { &mut self.live_reads } += 1;
        if !self.sent.contains(&what) {
            self.sent.insert(if is_write { 0 } else { self.sent.len() }, what);
            self.sent.truncate(MOST_NAMED);
        }
    }

    fn describe(&self) -> Option<String> {
        let counts = [
            (self.replayed, "replayed"),
            (self.answered, "held and answered"),
            (self.live_reads, "read live"),
            (self.live_writes, "really sent"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts: Vec<_> = counts.map(|(count, fate)| format!("{count} {fate}")).collect();
        let sent = if self.sent.is_empty() {
            String::new()
        } else {
            format!(" ({})", self.sent.join(", "))
        };
        (!counts.is_empty()).then(|| format!("other requests: {}{sent}", counts.join(", ")))
    }
}

#[derive(Debug, Clone)]
pub struct Outcome {
    /// The branch that the run made. A replay may have made none.
    pub branch: Option<BranchId>,
    pub ending: Ending,
    pub divergence: Option<Divergence>,
    /// The first few tool results and responses that differed in a replay which went on all the same.
    pub differences: Vec<Divergence>,
    pub replayed_calls: usize,
    /// How many of the replayed calls did not match byte for byte.
    pub inexact_calls: usize,
    /// How many model calls were sent, retries included.
    pub live_calls: usize,
    /// In how many live calls a value that had drifted was set back to the recorded one.
    pub pinned_calls: usize,
    /// Each of the fork's own edits, and how often it was applied. Zero is a failure.
    pub applied: Vec<(String, usize)>,
    /// The error of the last live call, if it failed.
    pub provider_error: Option<String>,
    /// Where the command ran. In `model` mode none does.
    pub site: Option<Arc<Site>>,
    /// Goes on watching the files that the recording changed unseen, which a check must not read.
    pub stale_reads: Option<Arc<StaleReads>>,
    pub requests: RequestTally,
    /// What a copy of a service answered, in order.
    pub responses: Vec<ServiceResponse>,
    /// What differed from the recording, in a replay that learns noise.
    pub variations: Variations,
    /// What the placeholders of this run stand for, so that checks can judge the real text.
    pub secrets: Secrets,
    /// A file that the program was given with placeholders where its secrets had been.
    pub masked_file: Option<String>,
}

/// Why a fork or a replay did not do what was asked.
pub enum Fault<'a> {
    Diverged(&'a Divergence),
    Cancelled,
    /// The run was about to change something real, and `--allow` with `peer` would let it.
    Held {
        what: &'a str,
        peer: &'a str,
    },
    /// The run reached its time limit, which is this many seconds.
    TimedOut(u64),
    /// Why the last call failed.
    Provider(&'a str),
    Failed(&'a str),
    /// An edit that no request carried.
    Unapplied(&'a str),
}

impl Outcome {
    /// Why a failure says nothing about the agent, if one of its files was not as it was recorded.
    pub fn excuse(&self) -> Option<String> {
        let path = self.masked_file.as_ref()?;
        Some(format!(
            "{path} has masked secrets that could not be put back, since neither a copy of that \
             file here nor the environment has them"
        ))
    }

    /// The counts in words, such as `2 calls replayed (1 inexact), 1 live`.
    pub fn describe_calls(&self) -> String {
        let mut text = format!("{} replayed", plural(self.replayed_calls, "call"));
        if self.inexact_calls > 0 {
            text += &format!(" ({} inexact)", self.inexact_calls);
        }
        format!("{text}, {} live", self.live_calls)
    }

    /// What else the user should know of the run, as sentences without a full stop.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for difference in &self.differences {
            notes.push(format!("differs {}", difference.describe()));
        }
        notes.extend(self.requests.describe());
        if !self.responses.is_empty() {
            notes.push(format!("the service answered {}", plural(self.responses.len(), "request")));
        }
        if self.pinned_calls > 0 {
            notes.push(format!(
                "in {}, clocks, ids or results that had drifted were set back to the recorded ones",
                plural(self.pinned_calls, "live call")
            ));
        }
        notes
    }

    /// What went wrong in the run. Of several faults, this is the one that caused the others.
    pub fn fault(&self) -> Option<Fault<'_>> {
        let unapplied = self.applied.iter().find(|(_, count)| *count == 0);
        match (&self.divergence, &self.ending, &self.provider_error) {
            (Some(divergence), ..) => Some(Fault::Diverged(divergence)),
            (_, Ending::Cancelled, _) => Some(Fault::Cancelled),
            (_, Ending::Held { what, peer }, _) => Some(Fault::Held { what, peer }),
            (_, Ending::TimedOut { seconds }, _) => Some(Fault::TimedOut(*seconds)),
            (.., Some(reason)) => Some(Fault::Provider(reason)),
            (_, Ending::Failed { reason }, _) => Some(Fault::Failed(reason)),
            _ => unapplied.map(|(edit, _)| Fault::Unapplied(edit)),
        }
    }
}
