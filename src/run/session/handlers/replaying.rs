//! Answers a call from the recording, with the fork's edits of that reply.

use std::time::{Duration, Instant};

use super::call::ModelCall;
use super::whose_request;
use crate::base::error::Result;
use crate::protocol::{ReplyEdit, Response};
use crate::run::divergence::Divergence;
use crate::run::edits::{Effect, edit_reply};
use crate::run::net::Served;
use crate::run::output::steps;
use crate::run::proxy::Verdict;
use crate::run::recorded::{RecordedBranch, RecordedStep, given_up};
use crate::run::session::halt::Halt;
use crate::run::session::state::RunState;
use crate::run::session::tools::{OpenTool, ToolRequest};
use crate::trace::*;

/// How much longer than in the recording an agent may take to give a call up.
const EXTRA_PATIENCE: Duration = Duration::from_secs(5);

/// The divergence at a call that the recording ends in the middle of.
pub fn unanswered(call: Option<&RecordedStep>) -> Divergence {
    Divergence {
        step: call.map(|call| call.number),
        path: String::new(),
        recorded: "no response: the recording ends here".into(),
        actual: "the agent waits for one".into(),
    }
}

/// What the agent got for a recorded call, still masked.
pub fn recorded_response(recording: &RecordedBranch, step: &Step) -> Result<Served> {
    // The agent's side has a status only if its response differed too.
    let agents = step.agent_side.http.as_deref().filter(|http| http.status != 0);
    let mut served = match agents.or(step.http.as_deref()).zip(step.agent_output()) {
        Some((http, body)) => Served {
            status: http.status,
            headers: http.response_headers.clone(),
            body: recording.trace.body(body)?.into(),
        },
        None => {
            let why = step.error.as_deref().unwrap_or("no response came");
            Served::error(step.agent_protocol(), 502, why)
        }
    };
    if served.status >= 400 {
        // The wait that the server asked for is in the past.
        served.headers.retain(|(name, _)| !name.starts_with("retry-after"));
        served.headers.push(("retry-after-ms".into(), "1".into()));
        served.headers.push(("retry-after".into(), "0".into()));
    }
    Ok(served)
}

pub fn replay(
    run: &mut RunState,
    recording: &RecordedBranch,
    call: &ModelCall,
    recorded: &RecordedStep,
    effect: &Effect,
) -> Result<Verdict, Halt> {
    let edits = run.edits.deliver_reply_edits(recorded.step.origin());
    let (step, served) = if edits.is_empty() {
        let served = recorded_response(recording, &recorded.step)?;
        run.writer.reuse(recorded);
        (Step::clone(&recorded.step), served)
    } else {
        write_edited_reply(run, recording, call, &recorded.step, &edits)?
    };
    whose_request::tie(run, call, &step);
    run.tally.replayed_calls += 1;
    run.tally.inexact_calls += usize::from(call.is_inexact());

    let response = Response { protocol: call.request.sent.protocol, body: served.body.clone() };
    let reply = Some(response.decode()).filter(|reply| {
        let is_whole = step.status == Status::Ok || reply.stop.is_some();
        served.status < 300 && reply.error.is_none() && is_whole
    });
    let number = call.masked.number;
    let thread = call.thread(&step, !edits.is_empty(), effect.edit_count());
    run.conversations.add_call(number, &call.link, &call.request.context, thread);
    run.conversations.add_response(number, &call.request, &response, reply.as_ref());
    if let Some(reply) = &reply {
        let recorded_tools = recording.tools_of(&recorded.step, reply.calls());
        open_tools(run, call, &step, reply.calls().zip(recorded_tools), &edits);
        if edits.iter().any(|edit| matches!(edit, ReplyEdit::Text(_))) {
            run.conversations.live_replies.add(reply);
            run.inbound.note_new_reply(&step, reply.text());
        }
    }
    let served = run.writer.secrets.unmask_response(served);
    if edits.is_empty() && given_up::will_be_given_up_again(recording, recorded) {
        // An error or an early end would make the agent try again, which it did not.
        let waited = Duration::from_millis(step.duration_ms.unwrap_or(0));
        return Ok(Verdict::ServeUnfinished { served, patience: waited + EXTRA_PATIENCE });
    }
    run.pace.set_due(recorded.step.time_span().map(|span| span.end));
    if !edits.is_empty() {
        run.tally.last_call.note_new_answer(Instant::now());
    }
    Ok(Verdict::Serve(served))
}

fn write_edited_reply(
    run: &mut RunState,
    recording: &RecordedBranch,
    call: &ModelCall,
    recorded: &Step,
    edits: &[ReplyEdit],
) -> Result<(Step, Served)> {
    let trace = &recording.trace;
    let original = (recorded.status == Status::Ok).then(|| trace.agent_response(recorded));
    let for_agent = edit_reply(original.transpose()?, &call.request.sent, edits)?;
    run.writer.warnings.warn_of_losses(&for_agent.losses);
    run.depart(Some(call.conversation));
    let (mut step, _) = steps::edited_reply(&mut run.writer, trace, recorded, edits)?;
    step.previous = call.link.previous();
    step.parent = call.parent;
    let served = Served::from(for_agent.value);
    if step.agent_side.protocol.is_some() {
        steps::set_agent_response(&mut run.writer, &mut step, &served);
    }
    run.writer.add(&mut step);
    Ok((step, served))
}

/// Opens a tool for each call in a replayed reply. Its step goes on the branch only once its result
/// is known, since that may differ from the recorded one.
fn open_tools<'a>(
    run: &mut RunState,
    call: &ModelCall,
    parent: &Step,
    calls: impl Iterator<Item = (&'a ToolCall, Option<RecordedStep>)>,
    edits: &[ReplyEdit],
) {
    for (position, (tool_call, recorded)) in calls.enumerate() {
        let is_edited = edits
            .iter()
            .any(|edit| matches!(edit, ReplyEdit::Arguments { call, .. } if *call == position));
        let request = ToolRequest::of_call(
            tool_call,
            call.masked.number,
            call.conversation,
            run.departures(),
        );
        let tool = match recorded {
            Some(recorded) if !is_edited => OpenTool::as_recorded(recorded, request),
            _ => {
                let mut step = steps::tool_call(&mut run.writer, parent, tool_call);
                step.replaces = recorded.map(|tool| tool.step.origin());
                if is_edited {
                    step.add(Label::Edited);
                }
                OpenTool::new(step, request)
            }
        };
        run.tools.add(tool);
    }
}
