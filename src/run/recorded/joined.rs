//! What may be another user's, and yet cannot be parted from a conversation that is to be copied.

use std::collections::BTreeSet;

use super::prerequisites::startup_calls;
use super::scope::{ConversationRequests, inherited_attribute, serving_since};
use crate::analysis::effects::Effects;
use crate::base::error::{Error, Result};
use crate::base::text::plural;
use crate::store::Trace;
use crate::trace::{BranchId, Doubt, attribute, is_named_conversation};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Joined {
    /// The history that starts at this step was put into the conversation by a guess.
    History { step: usize, doubt: Doubt },
    /// This many other conversations share an inbound request with it.
    Conversations(usize),
    /// What the service fetched as it started has another conversation's name or an address in it.
    Startup,
}

fn startup_names_others(whole: &Trace, branch: BranchId, own: &str) -> bool {
    let calls = startup_calls(whole, branch);
    let bodies = calls.iter().flat_map(|call| [call.input, call.output]).flatten();
    let texts: Vec<_> = bodies.filter_map(|body| whole.body(body).ok()).collect();
    if texts.is_empty() {
        return false;
    }
    let conversations = whole.conversations(&whole.timeline(branch));
    let names = conversations.iter().map(|conversation| conversation.name.as_str());
    let others = names.filter(|name| *name != own && is_named_conversation(name));
    let others: BTreeSet<_> = others.map(str::to_lowercase).collect();
    let is_address = |word: &str| {
        word.split_once('@').is_some_and(|(user, host)| {
            !user.is_empty() && host.contains('.') && host.ends_with(char::is_alphabetic)
        })
    };
    texts.iter().any(|text| {
        let text = String::from_utf8_lossy(text).to_lowercase();
        let mut words = text.split(|c: char| !c.is_alphanumeric() && !"-_.@".contains(c));
        words.any(|word| others.contains(word.trim_matches('.')) || is_address(word))
    })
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
            let loose = inherited_attribute(view, branch, attribute::LOOSE_HISTORY);
            let may_have_others = has_others || loose.is_some_and(|it| it == "true");
            for (number, step) in view.steps(&view.timeline(branch)) {
                match Doubt::of(&step) {
                    Some(Doubt::OnlyByTiming) if !may_have_others => {}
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
                if startup_names_others(&whole, branch, name) {
                    return Some(Self::Startup);
                }
            }
        }
        Self::in_steps(view, branches)
    }

    /// Refuses a copy that would hold `joined`, unless the user has agreed to that.
    pub fn check(joined: Option<Self>, is_agreed: bool) -> Result<()> {
        let Some(joined) = joined.filter(|_| !is_agreed) else { return Ok(()) };
        let otherwise = match joined {
            Self::History { .. } => "or --all-conversations if the whole run is one user's",
            Self::Startup => "or record against a server with test data",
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
            Self::Startup => "what the service fetched as it started names other people".into(),
            Self::Conversations(count) => {
                let others = plural(count, "other conversation");
                format!("a request of this conversation also served {others}")
            }
        };
        format!("the copy could hold other users' data: {reason}")
    }
}
