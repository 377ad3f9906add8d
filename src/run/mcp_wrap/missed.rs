//! The frozen calls that a server has not seen. One that keeps state needs them before a new call.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use serde_json::Value;

use super::{Line, rpc};
use crate::base::lock;
use crate::protocol::json::Fields;

/// A server that asks the client a question cannot get the answer meanwhile, so the wait must end.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// The ids of repeated calls start with this, which keeps them apart from the client's.
const ID_PREFIX: &str = "retake-repeat-";

struct MissedCall {
    request: Value,
    is_repeatable: bool,
}

pub struct MissedCalls {
    /// Only a server that is our child runs inside the rerun's sandbox.
    server_is_child: bool,
    calls: Mutex<Vec<MissedCall>>,
    /// Takes the server's reply to the call that is being repeated.
    waiting: Mutex<Option<Sender<Value>>>,
}

impl MissedCalls {
    pub fn new(server_is_child: bool) -> Self {
        Self { server_is_child, calls: Mutex::default(), waiting: Mutex::default() }
    }

    pub fn add(&self, request: &Value, is_repeatable: bool) {
        lock(&self.calls).push(MissedCall { request: request.clone(), is_repeatable });
    }

    pub fn server_is_remote(&self) -> bool {
        !self.server_is_child
    }

    pub fn tool_names(&self) -> BTreeSet<String> {
        lock(&self.calls).iter().map(|it| it.request["params"].str_at("name").into()).collect()
    }

    /// A call may build on any earlier one, so either all are repeated or none is.
    pub fn can_catch_up(&self) -> bool {
        self.server_is_child && lock(&self.calls).iter().all(|call| call.is_repeatable)
    }

    /// Sends the server its missed calls one by one, if that is safe. The error is the name of a
    /// tool whose call it did not complete.
    pub fn catch_up(&self, server: &mut dyn FnMut(Line)) -> Result<(), String> {
        if !self.can_catch_up() {
            return Ok(());
        }
        let calls = std::mem::take(&mut *lock(&self.calls));
        for MissedCall { mut request, .. } in calls {
            request
                .put("id", format!("{ID_PREFIX}{}", request["id"].to_string().trim_matches('"')));
            // The client knows nothing of this call, so it must hear of no progress.
            if let Some(Value::Object(meta)) = request.pointer_mut("/params/_meta") {
                meta.remove("progressToken");
            }
            let (sender, replies) = channel();
            *lock(&self.waiting) = Some(sender);
            server(request.to_string().into());
            let is_complete = |reply: Value| {
                reply["id"] == request["id"] && reply["result"]["resultType"] != "input_required"
            };
            if !replies.recv_timeout(LONGEST_WAIT).is_ok_and(is_complete) {
                return Err(request["params"].str_at("name").into());
            }
        }
        Ok(())
    }

    /// Whether the message answers a repeated call, and so is not for the client.
    pub fn take_reply(&self, message: &Value) -> bool {
        if rpc::answered_key(message).is_none() || !message.str_at("id").starts_with(ID_PREFIX) {
            return false;
        }
        if let Some(waiting) = lock(&self.waiting).take() {
            let _ = waiting.send(message.clone());
        }
        true
    }
}
