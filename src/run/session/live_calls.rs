//! The calls that have gone to a server and are not closed yet.

use bytes::Bytes;
use foldhash::HashMap;

use crate::run::conversation::held::WholeRequest;
use crate::run::conversation::tracker::{CallNumber, ConversationId};
use crate::run::edits::{Refusals, SwappedCall};
use crate::run::net::providers::Destination;
use crate::run::proxy::Incoming;
use crate::trace::{Status, Step};

/// All that is needed to send a swapped call again, if its provider refuses a parameter.
pub struct Resendable {
    pub call: SwappedCall,
    pub incoming: Incoming,
    pub moved: Option<Destination>,
}

/// What the agent asked, which is needed again when the response comes.
pub enum CallKind {
    Model {
        request: Box<WholeRequest>,
        conversation: ConversationId,
        /// Present if the call is for another model than the agent's own.
        swapped: Option<Box<Resendable>>,
    },
    Other {
        body: Bytes,
    },
    /// A tool's request, whose step is an effect.
    ByTool {
        /// Whether it went out with a placeholder that a replayed response gave the program.
        has_placeholder: bool,
    },
}

pub struct LiveCall {
    pub step: Step,
    pub kind: CallKind,
}

#[derive(Default)]
pub struct LiveCalls {
    open: HashMap<CallNumber, LiveCall>,
    pub refusals: Refusals,
}

impl LiveCalls {
    pub fn add(&mut self, number: CallNumber, call: LiveCall) {
        self.open.insert(number, call);
    }

    pub fn remove(&mut self, number: CallNumber) -> Option<LiveCall> {
        self.open.remove(&number)
    }

    /// Whether a call of the conversation waits for its response.
    pub fn has_call_in(&self, conversation: &str) -> bool {
        self.open.values().any(|call| {
            call.step.status == Status::Open
                && call.step.conversation.as_deref() == Some(conversation)
        })
    }

    pub fn has_model_call(&self) -> bool {
        self.open.values().any(|call| matches!(call.kind, CallKind::Model { .. }))
    }
}
