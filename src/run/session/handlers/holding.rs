//! Holds what would change something real, until the user says what becomes of it.

use std::sync::mpsc::channel;

use super::call::MaskedRequest;
use super::only_for_state;
use super::whose_effect::{effect_under, running_tool};
use crate::base::text::one_line;
use crate::run::child::take_keyboard;
use crate::run::control::{Closest, Event, Held, Release};
use crate::run::net::allowed::Peer;
use crate::run::net::urls::Address;
use crate::run::session::halt::Halt;
use crate::run::session::state::RunState;
use crate::trace::*;

/// Waits for the user. If nobody is there, the run ends.
fn ask(
    run: &mut RunState,
    what: String,
    peer: &Peer,
    body: Option<String>,
    closest: Option<Closest>,
) -> Result<Release, Halt> {
    let halt = Halt::Held { what: what.clone(), peer: peer.to_string() };
    run.writer.flush();
    let Some(rerun) = &mut run.rerun else { return Ok(Release::Send) };
    let (release, answer) = channel();
    let _keyboard = rerun.control.shares_keyboard().then(take_keyboard);
    rerun.control.tell(Event::Held(Held { what, peer: peer.to_string(), body, closest, release }));
    match rerun.control.cancel.receive(&answer) {
        Ok(Some(Release::Allow)) => {
            rerun.access.allowed.add(peer.clone());
            Ok(Release::Send)
        }
        Ok(Some(release)) => Ok(release),
        Ok(None) => Err(halt),
        Err(_) => Err(Halt::Cancelled),
    }
}

/// Gives the user's answer to the request, or `None` if it is to be sent.
pub fn hold_request(
    run: &mut RunState,
    masked: &MaskedRequest,
    peer: &Peer,
) -> Result<Option<(Http, String)>, Halt> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut answered = masked.content.http.clone();
    let mut closest = None;
    answered.status = 200;
    answered.response_headers = vec![("content-type".into(), "application/json".into())];
    if let Some(rerun) = &run.rerun
        && let Some((recorded, request)) = rerun.requests.closest(&masked.content)
    {
        let response =
            recorded.step.output.map(|body| rerun.recording.trace.body(body)).transpose()?;
        if (200..300).contains(&request.http.status) {
            answered.status = request.http.status;
            answered.response_headers.clone_from(&request.http.response_headers);
        }
        closest = Some(Closest {
            step: recorded.under,
            what: request.describe_with_server(),
            body: text(&request.body),
            response: text(&response.unwrap_or_default()),
        });
    }
    let what = one_line(&masked.content.describe_with_server(), 300);
    let body = text(&masked.content.body);
    match ask(run, what, peer, Some(body), closest)? {
        Release::Answer(response) => Ok(Some((answered, response))),
        Release::Send | Release::Allow => Ok(None),
    }
}

/// A program wants a connection whose bytes Retake does not read. This says whether it gets it.
pub fn connection(run: &mut RunState, peer: &Peer, program: Option<&str>) -> Result<bool, Halt> {
    let name = run.writer.secrets.masker.mask_text(&peer.to_string());
    let (tool, is_live) = running_tool(run, None, b"");
    let mut effect = effect_under(run, tool, &name);
    effect.mark(attribute::CONNECTION, true);
    if let Some(rerun) = &run.rerun {
        let by = program.map(|program| format!(" by {program}")).unwrap_or_default();
        let what = format!("a connection{by} to {name}");
        if !is_live && !rerun.access.allowed.covers(peer) {
            if let Some(call) = only_for_state::recorded_call(run, tool) {
                only_for_state::warn_of_refusal(run, &call, &what);
                return Ok(false);
            }
            let released = ask(run, what, peer, None, None);
            if !matches!(released, Ok(Release::Send)) {
                effect.add(Label::Held);
                run.writer.add_effect(&mut effect);
                return released.map(|_| false);
            }
        }
        effect.add(Label::Live);
        run.tally.requests.note_sent(format!("a connection to {name}"), true);
    }
    if let Some(rerun) = &mut run.rerun {
        rerun.access.note_write(peer.clone());
    }
    // A client may open a connection for each query, and one line under its step says enough.
    if run.connections.insert((effect.parent, peer.clone())) {
        run.writer.add_effect(&mut effect);
    }
    Ok(true)
}

/// Says whether a rerun may use a refresh token that the server may replace.
pub fn refresh(run: &mut RunState, address: Address) -> Result<bool, Halt> {
    let peer = Peer::Server(address);
    let (_, is_live) = running_tool(run, None, b"");
    let what = format!("an OAuth refresh at {peer} that could end your saved sign-in");
    let is_allowed =
        is_live || run.rerun.as_ref().is_some_and(|it| it.access.allowed.covers(&peer));
    if !is_allowed && !matches!(ask(run, what, &peer, None, None)?, Release::Send) {
        return Ok(false);
    }
    run.tally.requests.note_sent(format!("an OAuth refresh at {peer}"), true);
    Ok(true)
}

pub fn note_lasting_token(run: &mut RunState, address: &Address) {
    let (tool, _) = running_tool(run, None, b"");
    let mut effect = effect_under(run, tool, &address.to_string());
    effect.mark(attribute::LASTING_TOKEN, true);
    run.writer.add_effect(&mut effect);
}
