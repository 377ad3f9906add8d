//! How a fork or a replay ended.

use super::divergence::Divergence;
use super::files::Site;
use super::matching::Variations;
use crate::base::text::plural;
use crate::secrets::Secrets;
use crate::trace::{BranchId, Ending};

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
    /// Of the live calls, those in which a value that had drifted was set back to the recorded one.
    pub pinned_calls: usize,
    /// Each of the fork's own edits, and how often it was applied. Zero is a failure.
    pub applied: Vec<(String, usize)>,
    /// The error of the last live call, if it failed.
    pub provider_error: Option<String>,
    /// Where the command ran. In `model` mode none does.
    pub site: Option<Site>,
    /// What differed from the recording, in a replay that learns noise.
    pub variations: Variations,
    /// What the placeholders of this run stand for, so that checks can judge the real text.
    pub secrets: Secrets,
}

/// Why a fork or a replay did not do what was asked.
pub enum Fault<'a> {
    Diverged(&'a Divergence),
    Cancelled,
    /// The limit, in seconds.
    TimedOut(u64),
    /// What the provider said to the last call.
    Provider(&'a str),
    Failed(&'a str),
    /// An edit that no request carried.
    Unapplied(&'a str),
}

impl Outcome {
    /// Such as `2 calls replayed (1 inexact), 1 live`.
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
        if self.pinned_calls > 0 {
            notes.push(format!(
                "in {}, clocks, ids or results that had drifted were set back to the recorded ones",
                plural(self.pinned_calls, "live call")
            ));
        }
        notes
    }

    /// Of several, the one that caused the others.
    pub fn fault(&self) -> Option<Fault<'_>> {
        let unapplied = self.applied.iter().find(|(_, count)| *count == 0);
        match (&self.divergence, &self.ending, &self.provider_error) {
            (Some(divergence), ..) => Some(Fault::Diverged(divergence)),
            (_, Ending::Cancelled, _) => Some(Fault::Cancelled),
            (_, Ending::TimedOut { seconds }, _) => Some(Fault::TimedOut(*seconds)),
            (.., Some(reason)) => Some(Fault::Provider(reason)),
            (_, Ending::Failed { reason }, _) => Some(Fault::Failed(reason)),
            _ => unapplied.map(|(edit, _)| Fault::Unapplied(edit)),
        }
    }
}
