//! A model call arrives: whose it is, which recorded call it is, and whether it is replayed or sent.

use super::call::{MaskedRequest, ModelCall};
use super::pauses::Flow;
use super::sending::Sending;
use super::{left_out, new_items, replaying, sending, whose_call};
use crate::base::error::Result;
use crate::run::coding::calls;
use crate::run::conversation::Caller;
use crate::run::conversation::held::WholeRequest;
use crate::run::conversation::items::ItemKind;
use crate::run::conversation::tracker::ConversationId;
use crate::run::divergence::Divergence;
use crate::run::edits::{CallPlace, Effect};
use crate::run::matching::{CallQuery, Closeness};
use crate::run::proxy::Verdict;
use crate::run::recorded::given_up;
use crate::run::routing::*;
use crate::run::session::halt::Halt;
use crate::run::session::rerun::Rerun;
use crate::run::session::state::RunState;
use crate::trace::{HELPER_AGENT, Status};

pub fn handle(
    run: &mut RunState,
    masked: MaskedRequest,
    request: WholeRequest,
) -> Result<Flow<Verdict, Sending>, Halt> {
    let (mut call, mismatch) = identify(run, masked, request)?;
    if left_out::is_left_out(run, &call) {
        return Ok(Flow::Done(Verdict::Serve(left_out::answer(run, &call))));
    }
    // A divergence must leave nothing behind, so it is dealt with before anything is written.
    if let Some(divergence) = mismatch {
        diverge(run, &call, divergence, Reason::NotInRecording)?;
    }
    new_items::take_in(run, &mut call)?;
    let place = CallPlace {
        agent: &call.agent,
        turn: run.conversations.take_turn(&call.agent, &call.link),
        origin: call.origin,
    };
    let edited = run.edits.bind_call(&place, &call.request.context, &call.link);
    call.origin = call.origin.or(edited);
    let effect = run.edits.effect(&call.agent, &call.request.context, &call.link);
    loop {
        let Some(rerun) = &run.rerun else {
            call.masked.log(Route::Send, "this is a recording", None);
            return sending::send(run, call, effect);
        };
        let (route, reason) = route_call(&facts(run, rerun, &call, &effect));
        match (route, call.recorded()) {
            (Route::Replay, Some(recorded)) => {
                call.masked.log(route, reason, call.found.as_ref());
                let recording = rerun.recording.clone();
                return replaying::replay(run, &recording, &call, recorded, &effect)
                    .map(Flow::Done);
            }
            (Route::Send, _) => {
                call.masked.log(route, reason, call.found.as_ref());
                if reason == Reason::GivenUpAfterFork {
                    run.writer.open_beside_fork_point();
                }
                return sending::send(run, call, effect);
            }
            // If the run may go on, the call is routed again in its new phase.
            (_, recorded) => diverge(run, &call, replaying::unanswered(recorded), reason)?,
        }
    }
}

fn diverge(
    run: &mut RunState,
    call: &ModelCall,
    divergence: Divergence,
    reason: Reason,
) -> Result<(), Halt> {
    let result = run.diverge(Some(call.conversation), divergence);
    result.inspect_err(|_| call.masked.log(Route::Diverge, reason, call.found.as_ref()))
}

fn facts(run: &RunState, rerun: &Rerun, call: &ModelCall, effect: &Effect) -> CallFacts {
    let descents = [
        (effect.has_own, Descent::CarriesEdit),
        (call.link.thread().is_some_and(|thread| thread.live), Descent::ContinuesLiveReply),
        (call.is_inside_new_tool, Descent::InsideNewTool),
        (call.quotes_live_reply, Descent::QuotesLiveReply),
    ];
    CallFacts {
        phase: rerun.phases.of(Some(call.conversation)),
        run_has_departed: rerun.phases.any_has_departed(),
        recorded: call.recorded().map(|recorded| RecordedCallFacts {
            position: rerun.fork_point.position_of(recorded.number),
            has_response: recorded.step.status != Status::Open,
            is_given_up_after_fork: rerun.fork_point.first_step.is_some_and(|first| {
                given_up::was_given_up_after(&rerun.recording, recorded, first)
            }),
            reply_is_edited: run.edits.edits_reply(recorded.step.origin()),
        }),
        descent: descents.into_iter().find(|(holds, _)| *holds).map(|(_, descent)| descent),
        outlasts_recording: call
            .link
            .previous()
            .is_some_and(|it| !rerun.recording.is_continued(it)),
        completes_edit: completes_edit(run, rerun, call),
    }
}

/// Whether the request brings an edited result that the recording stopped short of.
fn completes_edit(run: &RunState, rerun: &Rerun, call: &ModelCall) -> bool {
    let Some((caller, _)) = &call.link.earlier else { return false };
    run.tools.called_by(*caller).any(|tool| {
        let edit = run.edits.for_result(&tool.step, None);
        edit.is_some_and(|edit| run.edits.get(edit).own)
            && tool.recorded().is_some_and(|tool| rerun.recording.next_call(tool).is_none())
    })
}

/// Finds the call's conversation, its recorded call and its agent. If it should have matched a
/// recorded call and does not, also says how it differs.
fn identify(
    run: &mut RunState,
    masked: MaskedRequest,
    request: WholeRequest,
) -> Result<(ModelCall, Option<Divergence>)> {
    let given = run.conversations.stored_name(masked.conversation.as_deref());
    let given = given.as_deref();
    let mut link = run.conversations.link(&request, given);
    let sub_agent = calls::codex_sub_agent(&masked.incoming.headers);
    let named = masked.origin_header("x-retake-agent").or(sub_agent.clone());
    let named = named.map(|name| run.writer.secrets.masker.mask_text(&name));
    let headers = &masked.incoming.headers;
    let is_coding_agent = calls::sender(headers).is_some();
    let is_helper = is_coding_agent && calls::is_helper(headers, &request.context);
    let resumed = if is_helper { None } else { run.resumed.take() };
    if let Some(resumed) = &resumed {
        resumed.check_first_call(&request.context)?;
    }
    let named = resumed.as_ref().map(|resumed| resumed.agent.clone()).or(named);
    let mut caller = run.tools.named_by(masked.origin_header("x-retake-parent").as_deref());
    if caller.is_none() && link.earlier.is_none() && named.is_none() {
        let said: Vec<_> =
            link.new_words().filter_map(|(_, item)| item.text(&request.context)).collect();
        let started = if is_coding_agent { run.tools.ended_with_task(&said) } else { None };
        caller = started.or_else(|| run.tools.running_with_task(&said, given));
    }
    caller = caller.filter(|tool| tool.may_be_in(given));
    if given.is_none()
        && let Some(name) = caller.and_then(|tool| tool.step.conversation.clone())
    {
        link.conversation_name = Some(name);
    }
    let thread = link.thread();
    // A sub-agent of Codex may start from a copy of its lead's conversation.
    if let Some(path) = sub_agent.filter(|path| thread.is_none_or(|it| it.agent != *path)) {
        caller = run.tools.with_task_name(path.rsplit('/').next().unwrap_or_default());
    }
    let conversation = thread.map(|thread| thread.conversation);
    let conversation = conversation.or(caller.and_then(|tool| tool.request.conversation));
    let started_by = caller.map(|tool| Caller {
        agent: tool.step.agent.clone(),
        title: if is_coding_agent { calls::sub_agent_title(&tool.request.arguments) } else { None },
    });
    let mut call = ModelCall {
        conversation: conversation.unwrap_or(ConversationId(masked.number)),
        agent: thread.map(|thread| thread.agent.clone()).unwrap_or_default(),
        parent: caller.map(|tool| tool.step.id).or(thread.and_then(|thread| thread.parent)),
        is_inside_new_tool: caller.is_some_and(|tool| tool.recorded().is_none()),
        quotes_live_reply: run.conversations.live_replies.are_quoted(&request.context, &link),
        found: None,
        origin: resumed.as_ref().and_then(|resumed| resumed.replaces),
        resumed,
        new_items: Vec::new(),
        doubt: None,
        masked,
        request,
        link,
    };
    if left_out::is_ruled_out(run, given) {
        return Ok((call, None));
    }
    if let Some(name) = left_out::earlier_user(run, &call) {
        call.link.conversation_name = Some(name);
        return Ok((call, None));
    }
    let mismatch = match_recording(run, &mut call)?;
    call.link.conversation_name = whose_call::conversation_of(run, &mut call, named.as_deref());
    let known = named.or(call.recorded().map(|recorded| recorded.step.agent.clone()));
    let known = known.or(is_helper.then(|| HELPER_AGENT.into()));
    let context = &call.request.context;
    call.agent = run.conversations.name_agent(known, started_by.as_ref(), context, &call.link);
    Ok((call, mismatch))
}

fn match_recording(run: &mut RunState, call: &mut ModelCall) -> Result<Option<Divergence>> {
    let Some(rerun) = &run.rerun else { return Ok(None) };
    let context = &call.request.context;
    let as_new = facts(run, rerun, call, &run.edits.effect(&call.agent, context, &call.link));
    let must_match = route_call(&as_new).0 == Route::Diverge || as_new.completes_edit;
    let Some(rerun) = &mut run.rerun else { return Ok(None) };
    let trace = &rerun.recording.trace;
    let query = CallQuery {
        request: &call.masked.content,
        route: &call.masked.incoming.route,
        key_parameters: &rerun.key_parameters(&call.masked.incoming.path),
        conversation: call.link.conversation_name.as_deref(),
        continues: call.link.previous().map(|previous| trace.step(previous).origin()),
        // Past the fork point, a result that differs is news that the model must hear.
        loosest: if must_match && !rerun.options.strict {
            Closeness::ResultsAside
        } else {
            Closeness::Drifted
        },
        now: &rerun.time(),
    };
    if let Some(found) = rerun.calls.take(&query, &mut rerun.tolerance)? {
        rerun.phases.identify(call.conversation, found.recorded.number);
        if must_match || rerun.fork_point.is_reached_by(found.recorded.number) {
            rerun.note_drift(&found.drift);
        }
        if rerun.fork_point.first_step.is_none() {
            run.tally.note_differences(&found.changed_results);
        }
        call.origin = Some(found.recorded.step.origin());
        call.found = Some(found);
        return Ok(None);
    }
    if route_call(&as_new).0 != Route::Diverge {
        return Ok(None);
    }
    let mut results = Vec::new();
    if query.loosest == Closeness::ResultsAside {
        let items = call.link.items.iter().filter(|item| item.key.kind == ItemKind::Result);
        results.extend(items.filter_map(|item| item.text(context)));
    }
    Ok(Some(rerun.calls.explain(&query, &results, &rerun.tolerance)))
}
