//! What a session does with each request, response and hook.
//!
//! A handler gathers facts from the parts of the run, has `routing` decide, and acts on that.

mod built_in_tools;
mod call;
mod frozen_calls;
mod holding;
mod hooked_tools;
mod inbound;
mod left_out;
mod model_call;
mod new_items;
mod only_for_state;
mod other_call;
mod pauses;
mod replaying;
mod reports;
mod resending;
mod responses;
mod running_again;
mod sending;
mod tool_request;
mod tool_results;
mod whose_call;
mod whose_effect;
mod whose_request;
mod wrong_state;

pub use holding::{connection, note_lasting_token, refresh};
pub use pauses::{Flow, Moment, Waiting};
pub use responses::response;
pub use sending::refusal;
pub use wrong_state::check_unanswered_calls;

use std::sync::Arc;

use self::call::MaskedRequest;
use self::hooked_tools::Starting;
use self::sending::Sending;
use super::halt::Halt;
use super::hook_api::{Answer, Hook, Replacement};
use super::state::RunState;
use crate::base::error::Error;
use crate::protocol::Request;
use crate::run::conversation::tracker::CallNumber;
use crate::run::net::{Served, headers};
use crate::run::proxy::{Incoming, Verdict};
use crate::run::service::ServiceNotice;
use crate::trace::{Change, Step, conversation_name};

/// A request for an upstream.
pub fn request(
    run: &mut RunState,
    number: CallNumber,
    incoming: Arc<Incoming>,
) -> Result<Flow<Verdict, Sending>, Halt> {
    let mut masked = MaskedRequest::new(number, incoming.clone(), &mut run.writer.secrets.masker);
    let said = headers::text(&incoming.headers, headers::INBOUND);
    let given = masked.conversation.take();
    masked.inbound = whose_request::named_request(run, said, given.as_deref());
    masked.conversation = whose_request::conversation_in_service(run, masked.inbound, given);
    if incoming.is_from_tool() {
        return tool_request::handle(run, &masked).map(Flow::Done);
    }
    if let Some(protocol) = incoming.protocol {
        built_in_tools::restore_results(run, &mut masked)?;
        let path = masked.content.http.path.clone();
        let body = masked.content.body.clone();
        // A body that is no model call after all is passed on and kept like any other.
        if let Ok(request) = run.conversations.held.complete(Request { protocol, path, body }) {
            masked.content.protocol = Some(protocol);
            whose_request::find_request(run, &mut masked, &request.context);
            return model_call::handle(run, masked, request);
        }
    }
    other_call::handle(run, &masked).map(Flow::Done)
}

/// A request for Retake itself.
pub fn hook(run: &mut RunState, path: &str, body: &[u8]) -> Result<Flow<Served, Starting>, Halt> {
    let body =
        if Hook::carries_bytes(path) { body.into() } else { run.writer.secrets.masker.mask(body) };
    let (hook, mut origin) = match Hook::read(path, &body) {
        Ok(read) => read,
        Err(refusal) => return Ok(Flow::Done(refusal)),
    };
    let given = origin.conversation.as_deref().and_then(conversation_name);
    let request = whose_request::named_request(run, origin.inbound.as_deref(), given.as_deref());
    let given = whose_request::conversation_in_service(run, request, given);
    origin.conversation = run.conversations.stored_name(given.as_deref());
    let answer = match hook {
        Hook::InboundStart(start) => Answer::Inbound(inbound::start_hook(run, start)),
        Hook::InboundEnd(end) => {
            inbound::end_hook(run, end);
            Answer::Replacement(Replacement::default())
        }
        Hook::ToolStart(start) => match hooked_tools::start(run, &start, &origin)? {
            Flow::Done(answer) => answer,
            Flow::AtGate(call) => return Ok(Flow::AtGate(call)),
        },
        Hook::ToolCheck(check) => match hooked_tools::finish_check(run, &check)? {
            Some(answer) => answer,
            None => {
                let why = "no call with this `step` is waiting for a check";
                return Ok(Flow::Done(Served::error(None, 400, why)));
            }
        },
        Hook::ToolEnd(end) => Answer::Replacement(tool_results::end(run, &end)?),
        Hook::State(state) => Answer::Replacement(reports::state(run, &state, &origin)),
        Hook::Event(event) => {
            reports::event(run, &event, &origin)?;
            Answer::Replacement(Replacement::default())
        }
        Hook::Tests(tests) => Answer::Tests { run: reports::tests(run, &tests.names) },
        Hook::BuiltInTool(question) => Answer::BuiltInTool(built_in_tools::rule(run, &question)?),
        Hook::FileWrite(file) => {
            reports::before_write(run, &file);
            Answer::Replacement(Replacement::default())
        }
        Hook::FileRead(file) => {
            reports::file_read(run, &file, &origin);
            Answer::Replacement(Replacement::default())
        }
    };
    served(run, &answer).map(Flow::Done)
}

/// Answers the `tool/start` hook of a tool that a breakpoint lets pass.
pub fn start_tool(
    run: &mut RunState,
    tool: Starting,
    changes: Vec<(Step, Change)>,
) -> Result<Served, Halt> {
    let answer = tool.go_on(run, changes)?;
    served(run, &answer)
}

fn served(run: &mut RunState, answer: &Answer) -> Result<Served, Halt> {
    let json = serde_json::to_vec(answer)
        .map_err(|cause| Error::new(format!("cannot write the answer to a hook: {cause}")))?;
    Ok(Served::new(200, "application/json", run.writer.secrets.unmask(&json)))
}

/// What a service's front port, or the sender of its recorded requests, has to say.
pub fn service(run: &mut RunState, notice: ServiceNotice) -> Result<(), Halt> {
    match notice {
        ServiceNotice::Arrived { request, tied, answer } => {
            let _ = answer.send(inbound::arrive(run, request, Some(tied)));
        }
        ServiceNotice::Due { position, answer } if run.tally.ending.is_none() => {
            let _ = answer.send(resending::due(run, position)?);
        }
        ServiceNotice::Due { .. } => {}
        ServiceNotice::Answered { number, response, saved } => {
            match run.rerun {
                Some(_) => resending::answered(run, number, &response)?,
                None => inbound::answer(run, number, &response),
            }
            run.writer.flush();
            drop(saved);
        }
        ServiceNotice::Activity(answer) => {
            let _ = answer.send(resending::activity(run));
        }
    }
    Ok(())
}
