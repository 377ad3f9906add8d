//! Embeddings, files and token counts: calls that are passed on and kept, but not understood.

use super::call::MaskedRequest;
use super::{holding, replaying, tool_request};
use crate::base::error::Error;
use crate::run::control::Warning;
use crate::run::conversation::held::ConversationCall;
use crate::run::matching::{CallQuery, Closeness};
use crate::run::net::allowed::Peer;
use crate::run::net::traffic::Nature;
use crate::run::net::{Served, urls};
use crate::run::proxy::Verdict;
use crate::run::recorded::RecordedBranch;
use crate::run::routing::*;
use crate::run::session::halt::Halt;
use crate::run::session::live_calls::{CallKind, LiveCall};
use crate::run::session::state::RunState;
use crate::trace::*;

pub fn handle(run: &mut RunState, masked: &MaskedRequest) -> Result<Verdict, Halt> {
    let inside = run.tools.named_by(masked.origin_header("x-retake-parent").as_deref());
    let conversation = inside.and_then(|tool| tool.request.conversation);
    let Some(rerun) = &mut run.rerun else {
        masked.log(Route::Send, "this is a recording", None);
        return Ok(send(run, masked));
    };
    let recording = rerun.recording.clone();
    let query = CallQuery {
        request: &masked.content,
        route: &masked.incoming.route,
        key_parameters: &rerun.key_parameters(&masked.incoming.path),
        conversation: masked.conversation.as_deref(),
        continues: None,
        loosest: Closeness::Drifted,
        now: &rerun.time(),
    };
    let found = rerun.calls.take(&query, &mut rerun.tolerance)?;
    let recorded = found.as_ref().map(|found| &found.recorded);
    while let Some(rerun) = &run.rerun {
        let (route, reason) = route_call(&CallFacts {
            phase: rerun.phases.of(conversation),
            run_has_departed: rerun.phases.any_has_departed(),
            recorded: recorded.map(|recorded| RecordedCallFacts {
                is_given_up_after_fork: false,
                position: rerun.fork_point.position_of(recorded.number),
                has_response: recorded.step.status != Status::Open,
                reply_is_edited: false,
            }),
            descent: None,
            outlasts_recording: false,
            completes_edit: false,
        });
        let log = || masked.log(route, reason, found.as_ref());
        let divergence = match (route, recorded) {
            (Route::Replay, Some(recorded)) => {
                log();
                let served = replaying::recorded_response(&recording, &recorded.step)?;
                run.writer.reuse(recorded);
                let request = &masked.content;
                run.conversations.held.note_other_call(
                    masked.number,
                    &request.http,
                    &request.body,
                    &served.body,
                );
                return Ok(Verdict::Serve(run.writer.secrets.unmask_response(served)));
            }
            (Route::Send, _) => {
                if let Some(refusal) = protect_conversation(run, &recording, &masked.content.http) {
                    masked.log(Route::Diverge, "it would change the recorded conversation", None);
                    return Ok(Verdict::Serve(refusal));
                }
                rerun.limits.check_server(&masked.incoming.upstream)?;
                if let Some(answer) = hold_if_write(run, masked)? {
                    return Ok(Verdict::Serve(answer));
                }
                log();
                break;
            }
            (_, Some(_)) => replaying::unanswered(recorded),
            (_, None) => rerun.calls.explain(&query, &[], &rerun.tolerance),
        };
        // If the run may go on, the call is routed again in its new phase.
        run.diverge(conversation, divergence).inspect_err(|_| log())?;
    }
    Ok(send(run, masked))
}

/// A provider also keeps files, batches and assistants, which a rerun must not change unasked.
fn hold_if_write(run: &mut RunState, masked: &MaskedRequest) -> Result<Option<Served>, Halt> {
    let http = &masked.content.http;
    let Some((rerun, server)) =
        run.rerun.as_ref().zip(urls::Address::of(&masked.incoming.upstream))
    else {
        return Ok(None);
    };
    // A conversation that the fork makes is its own, and the recorded one is protected already.
    let is_own =
        ConversationCall::of(http).is_some() && holds_conversations(&rerun.recording, http);
    if is_own || Nature::of(&http.method, &http.path, true) != Nature::Write {
        return Ok(None);
    }
    let peer = Peer::Server(server);
    if !rerun.access.allowed.covers(&peer)
        && let Some((answered, text)) = holding::hold_request(run, masked, &peer)?
    {
        let mut step = new_step(run, masked);
        step.add(Label::Held);
        let served = tool_request::answer_with(run, &mut step, answered, &text);
        run.writer.add(&mut step);
        run.tally.requests.answered += 1;
        return Ok(Some(served));
    }
    run.tally.requests.note_sent(masked.content.describe_with_server(), true);
    Ok(None)
}

/// Whether the recording asks the server of `http` for responses, which can build on conversations.
fn holds_conversations(recording: &RecordedBranch, http: &Http) -> bool {
    recording.all().any(|call| {
        let server = call.step.agent_http().map(|recorded| urls::origin(&recorded.upstream));
        call.step.agent_protocol() == Some(Protocol::OpenaiResponses)
            && server == Some(urls::origin(&http.upstream))
    })
}

/// Refuses a change to a conversation that the recorded run left with its provider.
fn protect_conversation(run: &RunState, recording: &RecordedBranch, http: &Http) -> Option<Served> {
    if ConversationCall::of(http) != Some(ConversationCall::Changes)
        || !holds_conversations(recording, http)
    {
        return None;
    }
    let why = format!(
        "{} {} was refused: a fork must leave the recorded conversation as it is",
        http.method,
        urls::endpoint(&http.path)
    );
    run.writer.warnings.warn(Warning::Problem(Error::new(&why)));
    Some(Served::error(None, 409, &why))
}

fn new_step(run: &mut RunState, masked: &MaskedRequest) -> Step {
    let http = &masked.content.http;
    let inside = run.tools.named_by(masked.origin_header("x-retake-parent").as_deref());
    let named = run.conversations.stored_name(masked.conversation.as_deref());
    let latest =
        run.conversations.latest_in(named.as_deref(), None).map(|thread| thread.agent.as_str());
    let agent = inside.map(|tool| tool.step.agent.as_str()).or(latest).unwrap_or(MAIN_AGENT);
    let name = format!("{} {}", http.method, urls::endpoint(&http.path));
    let mut step = Step {
        conversation: named.clone().or_else(|| inside?.step.conversation.clone()),
        parent: inside.map(|tool| tool.step.id),
        status: Status::Open,
        started: Some(masked.incoming.started),
        http: Some(Box::new(http.clone())),
        ..Step::new(Kind::Event, name, agent)
    };
    step.input = run.writer.put_request(&masked.content.body, &[]);
    if masked.had_secrets {
        step.add(Label::Masked);
    }
    step
}

fn send(run: &mut RunState, masked: &MaskedRequest) -> Verdict {
    let mut step = new_step(run, masked);
    let body = masked.content.body.clone();
    if run.rerun.is_some() {
        step.add(Label::Live);
    }
    run.writer.add(&mut step);
    run.live_calls.add(masked.number, LiveCall { step, kind: CallKind::Other { body } });
    Verdict::Send { instead: None, hold: false }
}
