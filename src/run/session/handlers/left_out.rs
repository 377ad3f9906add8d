//! A copy of one conversation is rerun, and its program serves other users too.
//!
//! Their calls are not in the copy, and are not the rerun's to send. Each gets a fixed reply
//! without tool calls, so that the program gets on to the conversation that the copy holds.

use super::call::ModelCall;
use crate::analysis::volatile::without_candidates;
use crate::base::error::Error;
use crate::protocol::Response;
use crate::run::conversation::recent_calls::last_words;
use crate::run::net::Served;
use crate::run::recorded::scope::inherited_attribute;
use crate::run::routing::Route;
use crate::run::session::state::RunState;
use crate::trace::*;

const REPLY: &str = "This conversation is not in the recording.";

/// The conversation that the recording is a copy of, if it lacks the one with this name.
fn kept_instead_of<'a>(run: &'a RunState, name: Option<&str>) -> Option<&'a str> {
    let recording = &run.rerun.as_ref()?.recording;
    if recording.has_conversation(name?) { None } else { recording.only_conversation() }
}

/// Whether a name may be another in each run, as a UUID, a time or a random string is.
fn may_vary(name: &str) -> bool {
    let is_plain = |word: &str| word.len() < 6 || word.chars().all(char::is_lowercase);
    without_candidates(name) != name || !name.split(|c: char| !c.is_alphanumeric()).all(is_plain)
}

/// Whether the name that the program gives rules the kept conversation out. Otherwise only the
/// call's content can tell.
pub fn is_ruled_out(run: &RunState, given: Option<&str>) -> bool {
    kept_instead_of(run, given).is_some_and(|kept| is_named_conversation(kept) && !may_vary(kept))
}

/// A name for the conversation that `call` opens, if it is that of an earlier user who began with
/// the same words as the kept one. Only their order tells such users apart.
pub fn earlier_user(run: &mut RunState, call: &ModelCall) -> Option<String> {
    let recording = run.rerun.as_ref()?.recording.clone();
    let stored =
        inherited_attribute(&recording.trace, recording.branch.id, attribute::SAME_OPENINGS)?;
    if call.link.conversation_name.is_some() || run.tally.same_openings >= stored.parse().ok()? {
        return None;
    }
    let first_call = recording.get(recording.conversation_names().first()?.1)?;
    let recorded = recording.trace.context(&first_call.step).ok()?;
    if last_words(&recorded) != last_words(&call.request.context) {
        return None;
    }
    run.tally.same_openings += 1;
    Some(run.conversations.unnamed.open(|name| recording.has_conversation(name)))
}

pub fn is_left_out(run: &RunState, call: &ModelCall) -> bool {
    kept_instead_of(run, call.link.conversation_name.as_deref()).is_some()
}

pub fn answer(run: &mut RunState, call: &ModelCall) -> Served {
    call.masked.log(Route::Replay, "its conversation is left out of this copy", None);
    run.writer.secrets.warn(Error::new(
        "the recording holds one conversation, so the program's others get a fixed reply",
    ));
    let reply = Reply { parts: vec![Part::text(REPLY)], stop: Some(Stop::End), ..Reply::default() };
    let response = Response::encode(&reply, &call.request.sent);
    let number = call.masked.number;
    let step = Step { id: StepId { writer: u32::MAX, seq: 0 }, ..Step::default() };
    run.conversations.add_call(
        number,
        &call.link,
        &call.request.context,
        call.thread(&step, false, 0),
    );
    run.conversations.add_response(number, &call.request, &response, Some(&response.decode()));
    response.into()
}
