//! The calls that have gone to a server and are not closed yet.

use bytes::Bytes;
use foldhash::HashMap;

use crate::run::conversation::held::WholeRequest;
use crate::run::conversation::tracker::{CallNumber, ConversationId};
use crate::trace::Step;

/// What the agent asked, which is needed again when the response comes.
pub enum Asked {
    Model {
        request: Box<WholeRequest>,
        conversation: ConversationId,
    },
    Other {
        body: Bytes,
    },
    /// Its step is an effect.
    ByTool,
}

pub struct LiveCall {
    pub step: Step,
    pub asked: Asked,
}

#[derive(Default)]
pub struct LiveCalls(HashMap<CallNumber, LiveCall>);

impl LiveCalls {
    pub fn add(&mut self, number: CallNumber, call: LiveCall) {
        self.0.insert(number, call);
    }

    pub fn remove(&mut self, number: CallNumber) -> Option<LiveCall> {
        self.0.remove(&number)
    }

    pub fn has_model_call(&self) -> bool {
        self.0.values().any(|call| matches!(call.asked, Asked::Model { .. }))
    }
}
