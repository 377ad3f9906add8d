//! A rerun sends a service its recorded requests again, and judges the responses.

use bytes::Bytes;
use serde_json::Value;

use super::inbound::{new_effect, save, take_response};
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::run::divergence::Divergence;
use crate::run::net::Received;
use crate::run::recorded::{RecordedBranch, RecordedStep};
use crate::run::service::credentials::{HEADERS_VARIABLE, restored_headers};
use crate::run::service::passed_on::Exchange;
use crate::run::service::resend::port_of;
use crate::run::service::{Activity, InboundNumber, InboundRequest, ServiceResponse, values};
use crate::run::session::halt::Halt;
use crate::run::session::inbound::Inbound;
use crate::run::session::rerun::Rerun;
use crate::run::session::state::RunState;
use crate::secrets::masked_parts;
use crate::trace::*;

/// These say how a request stands among the others, which a rerun does not change.
const INHERITED: [&str; 5] = [
    attribute::INBOUND,
    attribute::NEEDS,
    attribute::FILES_AT,
    attribute::FILES_BEHIND,
    attribute::WORKS_ON,
];

fn body_of(recording: &RecordedBranch, body: Option<BodyId>) -> Result<Bytes> {
    Ok(body.map(|body| recording.trace.body(body)).transpose()?.unwrap_or_default().into())
}

/// The last model call that a recorded request made.
fn last_call(recording: &RecordedBranch, request: &Step) -> Option<RecordedStep> {
    recording.standing_for(request.parent?)
}

fn last_reply(recording: &RecordedBranch, request: &Step) -> Option<String> {
    let call = last_call(recording, request)?;
    Some(recording.trace.agent_response(&call.step).ok()?.decode().text())
}

/// Has later requests carry the replies that the earlier ones have got in this run.
fn learn_replies(run: &mut RunState, recording: &RecordedBranch) -> Result<()> {
    let mut replied: Vec<_> =
        run.inbound.all().filter(|it| it.new_reply.is_some()).map(|it| it.number).collect();
    replied.sort_unstable();
    for number in replied {
        let Some(request) = run.inbound.get_mut(number) else { continue };
        let Some((new, recorded)) = request.new_reply.take().zip(request.recorded.clone()) else {
            continue;
        };
        if let Some(reply) = last_reply(recording, &recorded)
            && let Some(resending) = &mut run.inbound.resending
        {
            let sent = body_of(recording, recorded.input)?;
            resending.substitutions.learn_reply(&sent, &reply, &new);
        }
    }
    Ok(())
}

/// Readies the recorded request at this position.
pub fn due(run: &mut RunState, position: usize) -> Result<(InboundNumber, InboundRequest), Halt> {
    let unknown = || Error::new("the recording has no such request");
    let recording = run.rerun.as_ref().ok_or_else(unknown)?.recording.clone();
    learn_replies(run, &recording)?;
    let number = run.inbound.new_number();
    let resending = run.inbound.resending.as_ref().ok_or_else(unknown)?;
    let recorded = resending.requests.get(position).ok_or_else(unknown)?.clone();
    let http = recorded.http.as_deref().cloned().unwrap_or_default();
    let mut http = Http { status: 0, response_headers: Vec::new(), ..http };
    let body = resending.substitutions.apply(&mut http, body_of(&recording, recorded.input)?);

    let secrets = &mut run.writer.secrets;
    for (_, value) in &resending.headers {
        secrets.masker.learn(value);
    }
    let outgoing = InboundRequest {
        method: http.method.clone(),
        path: secrets.unmask_text(&http.path),
        headers: restored_headers(&secrets.masker, &http.request_headers, &resending.headers),
        port: port_of(&recorded),
        body: Some(secrets.unmask(&body)),
    };
    let fields = values::request_fields(&http, &body);
    if let Some(name) = values::conversation_in(&fields)
        && let Some(stored) = &recorded.conversation
    {
        run.inbound.add_alias(name, stored);
    }
    let mut effect = new_effect(number, http);
    effect.replaces = Some(recorded.origin());
    effect.conversation.clone_from(&recorded.conversation);
    let inherited = recorded.attributes.iter().filter(|(key, _)| INHERITED.contains(&key.as_str()));
    effect.attributes.extend(inherited.map(|(key, value)| (key.clone(), value.clone())));
    run.inbound.add_open(Inbound {
        name: recorded.conversation.clone(),
        texts: values::last_texts(&fields, &body),
        unsaved_body: Some(body),
        recorded: Some(recorded),
        ..Inbound::new(number, effect)
    });
    Ok((number, outgoing))
}

pub fn answered(
    run: &mut RunState,
    number: InboundNumber,
    response: &Received,
) -> Result<(), Halt> {
    let Some(rerun) = &run.rerun else { return Ok(()) };
    let recording = rerun.recording.clone();
    let is_live = rerun.phases.any_has_departed();
    let is_over = run.tally.ending.is_some() || rerun.control.cancel.is_cancelled();
    let Some(mut request) = run.inbound.take_open(number) else { return Ok(()) };
    let Some(recorded) = request.recorded.clone() else { return Ok(()) };
    let body = take_response(&mut run.writer, &mut request, response);
    request.effect.output = run.writer.put_bytes(&body);
    if is_live {
        request.effect.add(Label::Live);
    }
    save(&mut run.writer, &mut request);

    let [was, now] =
        [&*recorded, &request.effect].map(|it| it.http.as_deref().cloned().unwrap_or_default());
    let recorded_body = body_of(&recording, recorded.output)?;
    let text = String::from_utf8_lossy(&body).into_owned();
    let drops_reply = last_reply(&recording, &recorded).is_some_and(|reply| {
        let then = Exchange { reply: &reply, response: &String::from_utf8_lossy(&recorded_body) };
        let reply = if is_live { request.new_reply.as_ref() } else { Some(&reply) };
        reply.is_some_and(|reply| Exchange { reply, response: &text }.drops_reply(&then))
    });
    let shown = ServiceResponse {
        method: now.method.clone(),
        path: now.path.clone(),
        status: now.status,
        body: text,
        recorded_status: was.status,
        live: is_live,
        drops_reply,
    };
    if let Some(resending) = &mut run.inbound.resending {
        let handed_then = values::handed_out(&was, &recorded_body);
        resending.substitutions.learn_values(handed_then, &values::handed_out(&now, &body));
        resending.responses.push(shown.clone());
    }
    // What a read says, such as how far a job has come, depends on when it is asked.
    let matters = request.is_write() || recorded.parent.is_some();
    run.inbound.add_answered(request);
    if !matters || response.was_given_up || is_over {
        return Ok(());
    }
    if let Some(failure) = &response.failure
        && (is_live || (now.status == 0 && was.status != 0))
    {
        let name = &recorded.name;
        return Err(
            Error::new(format!("the service gave no whole response to {name}: {failure}")).into()
        );
    }
    judge(run, &recording, &recorded, &shown)
}

fn refused(recorded: &Step, status: u16) -> Error {
    let mut headers = recorded.http.iter().flat_map(|http| &http.request_headers);
    let credential = headers.find(|(_, value)| masked_parts(value).next().is_some());
    let name = credential.map_or("Authorization", |(name, _)| name);
    Error::new(format!(
        "the service refused {} with {status}, and a trace holds no credentials",
        recorded.name
    ))
    .hint(format!("give it one in {HEADERS_VARIABLE}='{name}: …'"))
}

fn judge(
    run: &mut RunState,
    recording: &RecordedBranch,
    recorded: &Step,
    response: &ServiceResponse,
) -> Result<(), Halt> {
    let (was, now) = (response.recorded_status, response.status);
    if matches!(now, 401 | 403) && now != was && (!response.live || now == 401) {
        return Err(refused(recorded, now).into());
    }
    if response.live {
        // The replies so far say nothing of a conversation whose service has failed.
        let failure = || Error::new(format!("the service answered {} with {now}", recorded.name));
        return if now >= 500 && was < 500 { Err(failure().into()) } else { Ok(()) };
    }
    let Some(rerun) = &run.rerun else { return Ok(()) };
    let own_call = last_call(recording, recorded);
    let is_unmade = |call: &RecordedStep| {
        call.step.status != Status::Open && rerun.calls.is_unused(call.number)
    };
    let lacks_call = own_call.as_ref().is_some_and(is_unmade) && !recorded.is(attribute::WORKS_ON);
    let next = rerun
        .calls
        .unused()
        .find(|it| it.step.kind == Kind::Model && it.step.conversation == recorded.conversation);
    let divergence = if lacks_call {
        let actual = format!(
            "the service answered {} with {now}: {}",
            recorded.name,
            one_line(&response.body, 160)
        );
        Divergence::instead_of(next.or(own_call).as_ref(), &actual)
    } else if was != 0 && now != was {
        Divergence {
            step: own_call.or(next).map(|call| call.number),
            path: format!("{} status", recorded.name),
            recorded: was.to_string(),
            actual: format!("{now}: {}", one_line(&response.body, 160)),
        }
    } else if let Some(call) = own_call.filter(|_| was != 0) {
        return judge_body(run, recording, recorded, response, call.number);
    } else {
        return Ok(());
    };
    run.diverge(None, divergence)
}

/// Only a replay tests what a service answers. A fork is about what comes after its point.
fn judge_body(
    run: &mut RunState,
    recording: &RecordedBranch,
    recorded: &Step,
    response: &ServiceResponse,
    step: usize,
) -> Result<(), Halt> {
    let is_replay = |rerun: &&mut Rerun| rerun.fork_point.first_step.is_none();
    let Some(rerun) = run.rerun.as_mut().filter(is_replay) else { return Ok(()) };
    if recorded.is(attribute::WORKS_ON) {
        return Ok(());
    }
    let was = body_of(recording, recorded.output)?;
    let now = rerun.time();
    let bodies = [&was, response.body.as_bytes()];
    let lacks_other_users =
        recording.trace.conversation().is_some() || recording.only_conversation().is_some();
    let difference = rerun.tolerance.compare_responses(step, bodies, lacks_other_users, &now);
    let whole = || {
        let [was, now] = bodies.map(|body| Value::from(String::from_utf8_lossy(body)));
        Divergence::between(step, "response", Some(&was), Some(&now))
    };
    match difference {
        _ if response.drops_reply => run.diverge(None, difference.unwrap_or_else(whole)),
        Some(difference) if rerun.options.strict => run.diverge(None, difference),
        difference => {
            run.tally.note_differences(difference.as_slice());
            Ok(())
        }
    }
}

pub fn activity(run: &RunState) -> Activity {
    let Some(rerun) = &run.rerun else { return Activity::default() };
    let newest = run.inbound.all().max_by_key(|request| request.number);
    let recorded_call = newest.and_then(|it| last_call(&rerun.recording, it.recorded.as_ref()?));
    let lacks_calls = match recorded_call {
        Some(_) if rerun.phases.any_has_departed() => newest.is_some_and(|it| it.served.is_empty()),
        Some(call) => rerun.calls.is_unused(call.number),
        None => false,
    };
    Activity {
        heard: run.tally.heard,
        is_busy: run.live_calls.has_model_call() || run.tools.any_runs_under_hook(),
        expects_more: lacks_calls
            || (rerun.phases.any_has_departed() && !run.tools.running(None).is_empty()),
    }
}
