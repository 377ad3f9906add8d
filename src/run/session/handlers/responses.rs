//! A live call's response arrives.

use std::time::Instant;

use super::pauses::{self, Flow};
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::protocol::{Response, error_body};
use crate::run::conversation::held::WholeRequest;
use crate::run::conversation::tracker::{CallNumber, ConversationId};
use crate::run::edits::edit_reply;
use crate::run::net::{Received, Served};
use crate::run::output::steps;
use crate::run::recorded::given_up;
use crate::run::session::halt::Halt;
use crate::run::session::live_calls::{CallKind, LiveCall};
use crate::run::session::state::RunState;
use crate::run::session::tools::{OpenTool, ToolKey, ToolRequest};
use crate::trace::*;

/// A model call whose reply has been stored, and which the agent has yet to get.
pub struct Replying {
    number: CallNumber,
    conversation: ConversationId,
    request: Box<WholeRequest>,
    pub(super) step: Step,
    pub(super) reply: Option<Reply>,
    /// The reply's calls.
    pub(super) tools: Vec<ToolKey>,
    served: Served,
}

/// Records the response. If it `is_held`, also says what the agent gets.
pub fn response(
    run: &mut RunState,
    number: CallNumber,
    received: &Received,
    is_held: bool,
) -> Result<Flow<Option<Served>, Replying>, Halt> {
    let Some(mut call) = run.live_calls.remove(number) else { return Ok(Flow::Done(None)) };
    let Received { status, duration_ms, .. } = *received;
    log::debug(format_args!(
        "call {number}: status {status}, {} bytes in {duration_ms} ms",
        received.body.len()
    ));
    // A response is reported again if more bytes follow a stream's last event.
    let is_first = call.step.status == Status::Open;
    let step = &mut call.step;
    let (body, reply) = steps::end_call(&mut run.writer, step, received);
    if step.kind == Kind::Model {
        let is_known_to_cancel = |step: &Step| match &run.rerun {
            Some(rerun) => given_up::has_cancelled_like(&rerun.recording, step),
            // An agent that leaves a flowing reply is taken to have read enough.
            None => !received.body.is_empty(),
        };
        run.tally.last_call.mark_if_given_up(step, received, is_known_to_cancel, Instant::now());
    }
    if step.status == Status::Ok {
        run.tally.last_call.note_new_answer(Instant::now());
    }
    if let Some(rerun) = &run.rerun {
        steps::note_other_version(&mut run.writer, step, &rerun.recording);
    }
    if is_first && let Some(gate) = &mut run.gate {
        gate.count_spending(step);
    }
    let served = Served { status, headers: received.headers.clone(), body };
    match call.kind {
        CallKind::Model { request, conversation, .. } if is_first => {
            let step = call.step;
            let tools = Vec::new();
            let mut replying =
                Replying { number, conversation, request, step, reply, tools, served };
            replying.take_in(run);
            if is_held && run.gate.is_some() {
                return Ok(Flow::AtGate(Box::new(replying)));
            }
            let served = replying.finish(run, is_held.then(Vec::new))?;
            return Ok(Flow::Done(is_held.then(|| run.writer.secrets.unmask_response(served))));
        }
        CallKind::Other { ref body } if is_first => {
            run.writer.update(step);
            if let Some(http) = &step.http {
                run.conversations.held.note_other_call(number, http, body, &served.body);
            }
        }
        CallKind::ByTool { has_placeholder } => {
            step.mark(attribute::GIVEN_UP, received.was_given_up);
            run.writer.update_effect(step);
            // To go on would blame the agent for what the rerun did.
            if has_placeholder && matches!(status, 401 | 403) {
                return Err(Halt::Failed(refused_placeholder(step, status)));
            }
        }
        _ => run.writer.update(step),
    }
    run.live_calls.add(number, call);
    Ok(Flow::Done(is_held.then(|| run.writer.secrets.unmask_response(served))))
}

fn refused_placeholder(request: &Step, status: u16) -> Error {
    Error::new(format!(
        "{} got {status}, because a replayed login gave the program a placeholder for its token",
        request.name
    ))
    .hint("to log in afresh, list the login's address as `live` under [network] in config.toml")
}

impl Replying {
    fn response(&self) -> Response {
        Response { protocol: self.request.sent.protocol, body: self.served.body.clone() }
    }

    /// Puts the reply into the agent's protocol, and opens a step for each of its calls.
    fn take_in(&mut self, run: &mut RunState) {
        // A coding agent's calls for itself, as for a title, end at any time and decide nothing.
        let is_fork_point = run.rerun.as_ref().is_some_and(|rerun| rerun.asks_again(&self.step));
        if self.step.agent != HELPER_AGENT || is_fork_point {
            run.tally.last_call.note_end(&self.step, Instant::now());
        }
        self.reply = self.reply.take().filter(|reply| {
            self.served.status < 300
                && reply.error.is_none()
                && (self.step.error.is_none() || reply.stop.is_some())
        });
        if self.step.agent_side.protocol.is_some() {
            let losses = self.reply.as_ref().map(Response::encoding_losses).unwrap_or_default();
            run.writer.warnings.warn_of_losses(&losses);
            let sent = &self.request.sent;
            self.served = match &self.reply {
                Some(reply) => Response::encode(reply, sent).into(),
                None => translated_failure(sent.protocol, &self.step, &self.served),
            };
            self.reply = self.reply.as_ref().map(|_| self.response().decode());
            steps::set_agent_response(&mut run.writer, &mut self.step, &self.served);
        }
        run.writer.update(&mut self.step);
        for call in self.reply.iter().flat_map(Reply::calls) {
            let request =
                ToolRequest::of_call(call, self.number, self.conversation, run.departures());
            self.tools.push(open_tool(run, &self.step, call, request));
        }
    }

    /// Says what the agent gets. `changes` are those that the user made at a breakpoint.
    pub fn go_on(self, run: &mut RunState, changes: Vec<(Step, Change)>) -> Result<Served, Halt> {
        let served = self.finish(run, Some(changes))?;
        Ok(run.writer.secrets.unmask_response(served))
    }

    /// Without `changes` the agent has the reply already, so nothing can be edited.
    fn finish(
        mut self,
        run: &mut RunState,
        changes: Option<Vec<(Step, Change)>>,
    ) -> Result<Served> {
        let edits =
            changes.map(|changes| pauses::edit_reply(run, &self.step, &self.tools, changes));
        if let Some(edits) = edits.filter(|edits| !edits.is_empty()) {
            let original = self.reply.as_ref().map(|_| self.response());
            let edited = edit_reply(original, &self.request.sent, &edits)?.value;
            self.reply = Some(edited.decode());
            self.served = edited.into();
            self.step.add(Label::Edited);
            steps::set_agent_response(&mut run.writer, &mut self.step, &self.served);
            run.writer.update(&mut self.step);
        }
        if let Some(reply) = &self.reply
            && run.rerun.is_some()
        {
            run.conversations.live_replies.add(reply);
            run.inbound.note_new_reply(&self.step, reply.text());
        }
        let response = self.response();
        let Self { number, conversation, request, step, reply, served, .. } = self;
        run.conversations.add_response(number, &request, &response, reply.as_ref());
        run.live_calls.add(
            number,
            LiveCall { step, kind: CallKind::Model { request, conversation, swapped: None } },
        );
        Ok(served)
    }
}

/// Another provider's failure, in the form that the agent's client reads.
fn translated_failure(protocol: Protocol, step: &Step, failed: &Served) -> Served {
    let status = if failed.status < 400 { 502 } else { failed.status };
    let body = error_body(Some(protocol), status, step.error.as_deref().unwrap_or_default());
    let mut served = Served::new(status, "application/json", body);
    let waits = failed.headers.iter().filter(|(name, _)| name.starts_with("retry-after"));
    served.headers.extend(waits.cloned());
    served
}

fn open_tool(run: &mut RunState, parent: &Step, call: &ToolCall, request: ToolRequest) -> ToolKey {
    if let Some(key) = run.tools.started_early(call, parent.conversation.as_deref())
        && let Some(mut tool) = run.tools.take(key)
    {
        tool.request = ToolRequest { departures: tool.request.departures, ..request };
        tool.step.parent = Some(parent.id);
        tool.step.call_id = Some(call.id.clone());
        tool.step.agent.clone_from(&parent.agent);
        tool.step.conversation.clone_from(&parent.conversation);
        tool.step.attributes.remove(attribute::UNSEEN_CALL);
        tool.place(&mut run.writer);
        run.tools.put(key, tool);
        return key;
    }
    if let Some(tracker) = &mut run.tracker {
        tracker.follow_named(&request.arguments);
    }
    let mut tool = OpenTool::new(steps::tool_call(&mut run.writer, parent, call), request);
    tool.place(&mut run.writer);
    run.tools.add(tool)
}
