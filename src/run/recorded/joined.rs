//! What may be another user's, and yet cannot be parted from a conversation that is to be copied.

use std::collections::BTreeSet;

use super::scope::{ConversationRequests, serving_since};
use crate::analysis::effects::Effects;
use crate::base::error::{Error, Result};
use crate::base::text::plural;
use crate::store::Trace;
use crate::trace::{BranchId, Doubt};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Joined {
    /// The history that starts at this step was put into the conversation by a guess.
    History { step: usize, doubt: Doubt },
    /// This many other conversations share an inbound request with it.
    Conversations(usize),
}

impl Joined {
    /// What a transcript or a table of `view` would hold.
    pub fn in_steps(view: &Trace, branches: &[BranchId]) -> Option<Self> {
        let whole = view.whole();
        let has_others = whole.has_several_conversations(&whole.all_steps());
        // A fork's call takes its conversation from the recorded one, which has the doubt.
        let lineage = branches.iter().flat_map(|id| view.ancestry(*id));
        let lineage: BTreeSet<_> = lineage.map(|branch| branch.id).collect();
        for branch in lineage {
            for (number, step) in view.steps(&view.timeline(branch)) {
                match Doubt::of(&step) {
                    Some(Doubt::OnlyByTiming) if !has_others => {}
                    Some(doubt) => return Some(Self::History { step: number, doubt }),
                    None => {}
                }
            }
        }
        None
    }

    /// What a copy of `view` that can be rerun would hold. One request cannot be sent in part.
    pub fn in_trace(view: &Trace, branches: &[BranchId]) -> Option<Self> {
        let whole = view.whole();
        for &branch in branches {
            if let (Some(name), Some(_)) = (view.conversation(), serving_since(&whole, branch)) {
                let ran = Effects::source(&whole, branch).unwrap_or(branch);
                let count = ConversationRequests::of(&whole, ran, name).conversations.len();
                if count > 1 {
                    return Some(Self::Conversations(count - 1));
                }
            }
        }
        Self::in_steps(view, branches)
    }

    /// Refuses a copy that would hold `joined`, unless the user has agreed to that.
    pub fn check(joined: Option<Self>, is_agreed: bool) -> Result<()> {
        let Some(joined) = joined.filter(|_| !is_agreed) else { return Ok(()) };
        let otherwise = match joined {
            Self::History { .. } => "or name the conversations, and record again",
            Self::Conversations(_) => "or record a request that serves only this conversation",
        };
        Err(Error::new(joined.warning())
            .hint(format!("add --with-joined to copy that too, {otherwise}")))
    }

    pub fn warning(self) -> String {
        let reason = match self {
            Self::History { step, doubt: Doubt::OnlyByTiming } => {
                format!("only its timing ties the history at step {step} to this conversation")
            }
            Self::History { step, doubt: Doubt::LikeAnotherUser } => {
                format!("step {step} joins what look like the histories of several users")
            }
            Self::Conversations(count) => {
                let others = plural(count, "other conversation");
                format!("a request of this conversation also served {others}")
            }
        };
        format!("the copy could hold other users' data: {reason}")
    }
}
