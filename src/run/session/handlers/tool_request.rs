//! A request to a server other than a model's. It is kept as an effect, under the step that made it.

use memchr::memmem;

use super::call::MaskedRequest;
use super::whose_effect::{effect_in, running_tool_in};
use super::{holding, only_for_state, replaying};
use crate::analysis::effects::Effect;
use crate::base::log;
use crate::run::coding::calls::is_housekeeping;
use crate::run::divergence::Divergence;
use crate::run::matching::{CallQuery, Closeness};
use crate::run::net::allowed::Peer;
use crate::run::net::traffic::Nature;
use crate::run::net::{Served, urls};
use crate::run::proxy::{Incoming, Verdict};
use crate::run::request_routing::*;
use crate::run::session::halt::Halt;
use crate::run::session::live_calls::{CallKind, LiveCall};
use crate::run::session::state::RunState;
use crate::run::session::tools::ToolKey;
use crate::trace::*;

pub fn handle(run: &mut RunState, masked: &MaskedRequest) -> Result<Verdict, Halt> {
    let (http, incoming) = (&masked.content.http, &masked.incoming);
    let whole = [http.path.as_bytes(), &masked.content.body].concat();
    let named = run.conversations.stored_name(masked.conversation.as_deref());
    let (tool, is_from_live_tool) = running_tool_in(
        run,
        named.as_deref(),
        masked.origin_header("x-retake-parent").as_deref(),
        &whole,
    );
    let conversation = tool.and_then(|key| run.tools.get(key)?.request.conversation);
    let conversation = conversation.or_else(|| run.conversations.history_in(named.as_ref()?));
    let (Some(rerun), Some(server)) = (&mut run.rerun, urls::Address::of(&incoming.upstream))
    else {
        return Ok(send(run, masked, tool));
    };
    let peer = Peer::Server(server);
    let now = rerun.time();
    let query = CallQuery {
        request: &masked.content,
        route: &incoming.route,
        key_parameters: &[],
        conversation: named.as_deref(),
        continues: None,
        loosest: Closeness::Drifted,
        now: &now,
    };
    let found = rerun.requests.take(&query, &mut rerun.tolerance)?;
    // A request that was held and never answered has nothing to replay.
    let found = found.filter(|found| found.step.status != Status::Open);
    if let Some(found) = &found
        && let Some(text) = run.edits.deliver_response(found.step.origin())
    {
        run.depart(conversation);
        let http = found.step.http.as_deref().cloned().unwrap_or_default();
        let effect = Step {
            replaces: Some(found.step.origin()),
            labels: vec![Label::Edited],
            ..new_effect(run, masked, tool)
        };
        return Ok(answer(run, effect, http, &text));
    }
    if found.is_none() && incoming.nobody_listens {
        return Ok(Verdict::Serve(Served::no_answer()));
    }
    let call_for_state = only_for_state::recorded_call(run, tool);
    if found.is_none()
        && let Some(call) = &call_for_state
        && let Some(found) = only_for_state::request_in_place(run, call, http)
    {
        return replay(run, &found);
    }
    while let Some(rerun) = &mut run.rerun {
        let is_for_provider = Nature::of(&http.method, &http.path, true) == Nature::Computation
            && rerun.calls_models_at(&incoming.upstream);
        let nature = Nature::of(&http.method, &http.path, is_for_provider);
        let is_housekeeping =
            nature == Nature::Read && is_housekeeping(&urls::join(&incoming.upstream, &http.path));
        let (route, reason) = route_request(&RequestFacts {
            phase: rerun.phases.of(conversation),
            nature,
            is_recorded: found.is_some(),
            replaces_recorded: found.is_none() && rerun.requests.has_unused_like(http),
            server_was_written: rerun.access.was_written(&peer),
            is_allowed: rerun.access.allowed.covers(&peer),
            is_from_live_tool,
            is_strict: rerun.options.strict && !is_housekeeping,
            recording_is_whole: rerun.recording_is_whole,
        });
        let what = masked.content.describe_with_server();
        log::debug(format_args!("call {}: {what}: {route:?}, because {reason}", masked.number));
        // Without the header, the request may as well be the program's own.
        if matches!(route, RequestRoute::Diverge | RequestRoute::Hold)
            && masked.origin_header("x-retake-parent").is_some()
            && let Some(call) = &call_for_state
        {
            only_for_state::warn_of_refusal(run, call, &what);
            return Ok(Verdict::Serve(Served::no_answer()));
        }
        let Some(rerun) = &mut run.rerun else { break };
        match (route, &found) {
            (RequestRoute::Replay, Some(found)) => return replay(run, found),
            (RequestRoute::Diverge, _) => {
                let explained = rerun.requests.explain(&query, &rerun.tolerance);
                let step = tool.and_then(|key| Some(run.tools.get(key)?.recorded()?.number));
                let step = step.or(rerun.next_model_call().map(|call| call.number));
                let unexplained = || Divergence {
                    step,
                    path: String::new(),
                    recorded: "no such request".into(),
                    actual: what,
                };
                // If the run may go on, the request is routed again in its new phase.
                run.diverge(conversation, explained.unwrap_or_else(unexplained))?;
                continue;
            }
            (RequestRoute::Hold, _) => {
                let held = holding::hold_request(run, masked, &peer);
                if !matches!(held, Ok(None)) {
                    let mut effect = new_effect(run, masked, tool);
                    effect.add(Label::Held);
                    if let Ok(Some((http, text))) = &held {
                        run.tally.requests.answered += 1;
                        return Ok(answer(run, effect, http.clone(), text));
                    }
                    run.writer.add_effect(&mut effect);
                    held?;
                }
            }
            _ => {}
        }
        if nature == Nature::Write
            && let Some(rerun) = &mut run.rerun
        {
            rerun.access.note_write(peer.clone());
        }
        let shown = format!("{} {}{}", http.method, http.upstream, urls::endpoint(&http.path));
        run.tally.requests.note_sent(shown, nature == Nature::Write);
        break;
    }
    Ok(send(run, masked, tool))
}

/// The conversation of `tool`, unless the request may as well come from another user's tool.
fn sure_conversation(run: &RunState, masked: &MaskedRequest, tool: ToolKey) -> Option<String> {
    let is_named = run.tools.named_by(masked.origin_header("x-retake-parent").as_deref()).is_some();
    let whole = [masked.content.http.path.as_bytes(), &masked.content.body].concat();
    let is_sure = is_named || !run.tools.has_rival_in_other_conversation(tool, &whole);
    if is_sure { run.tools.get(tool)?.step.conversation.clone() } else { None }
}

fn new_effect(run: &mut RunState, masked: &MaskedRequest, tool: Option<ToolKey>) -> Step {
    let http = &masked.content.http;
    let named = run.conversations.stored_name(masked.conversation.as_deref());
    let conversation = named.or_else(|| sure_conversation(run, masked, tool?));
    let mut effect = effect_in(
        run,
        conversation,
        tool,
        &format!("{} {}", http.method, urls::endpoint(&http.path)),
    );
    effect.status = Status::Open;
    effect.started = Some(masked.incoming.started);
    effect.http = Some(Box::new(http.clone()));
    effect.input = run.writer.put_request(&masked.content.body, &[]);
    if masked.had_secrets {
        effect.add(Label::Masked);
    }
    effect
}

fn replay(run: &mut RunState, found: &Effect) -> Result<Verdict, Halt> {
    let mut served = Served::no_answer();
    if let Some(rerun) = &run.rerun
        && found.step.output.is_some()
    {
        served = replaying::recorded_response(&rerun.recording, &found.step)?;
    }
    run.writer.reuse_effect(found.step.id);
    run.tally.requests.replayed += 1;
    if found.step.is(attribute::GIVEN_UP) {
        return Ok(Verdict::Stall);
    }
    Ok(Verdict::Serve(run.writer.secrets.unmask_response(served)))
}

/// Gives the user's `text` as the response, with the headers of `http` and no failing status.
pub fn answer_with(run: &mut RunState, step: &mut Step, mut http: Http, text: &str) -> Served {
    if !(200..300).contains(&http.status) || http.status == 204 {
        http.status = 200;
    }
    // These describe the body that the text replaces.
    let is_stale = |name: &str| {
        name.contains("checksum")
            || name.contains("crc")
            || matches!(name, "etag" | "content-md5" | "content-encoding")
    };
    http.response_headers.retain(|(name, _)| !is_stale(name));
    let masked = run.writer.secrets.masker.mask(text.as_bytes()).into_owned();
    let served =
        Served { status: http.status, headers: http.response_headers.clone(), body: masked.into() };
    step.status = Status::Ok;
    step.output = run.writer.put_bytes(&served.body);
    if let Some(own) = &mut step.http {
        own.status = http.status;
        own.response_headers = http.response_headers;
    }
    run.writer.secrets.unmask_response(served)
}

fn answer(run: &mut RunState, mut effect: Step, http: Http, text: &str) -> Verdict {
    let served = answer_with(run, &mut effect, http, text);
    run.writer.add_effect(&mut effect);
    Verdict::Serve(served)
}

fn has_placeholder(request: &Incoming) -> bool {
    let headers = request.headers.values().map(|value| value.as_bytes());
    let mut parts = headers.chain([request.path.as_bytes(), &request.body]);
    // In an address or a form, the placeholder's brackets are escaped.
    parts.any(|part| {
        ["[masked:", "%5Bmasked"].iter().any(|it| memmem::find(part, it.as_bytes()).is_some())
    })
}

fn send(run: &mut RunState, masked: &MaskedRequest, tool: Option<ToolKey>) -> Verdict {
    // A program that waits for a server of its own to start knocks any number of times.
    if !masked.incoming.nobody_listens {
        let mut step = new_effect(run, masked, tool);
        if run.rerun.is_some() {
            step.add(Label::Live);
        }
        run.writer.add_effect(&mut step);
        let has_placeholder = run.rerun.is_some() && has_placeholder(&masked.incoming);
        let kind = CallKind::ByTool { has_placeholder };
        run.live_calls.add(masked.number, LiveCall { step, kind });
    }
    Verdict::Send { instead: None, hold: false }
}
