//! Refuses a fork whose model would lack what an OpenAI conversation held before the recording.
//!
//! A fork cannot refer to the conversation, since that would add to it. The trace does not show its
//! earlier items, but the provider's count of tokens shows whether there were any.

use std::sync::Arc;

use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::text::{estimate_tokens, one_line};
use crate::run::recorded::RecordedBranch;
use crate::trace::{Context, HeldHistory, Kind, Part, Step};

/// A provider adds a few tokens of its own to a request.
const SPARE_TOKENS: u64 = 50;

/// The first call of the history that the step with this number belongs to.
fn first_call(recording: &RecordedBranch, number: usize) -> Option<Arc<Step>> {
    let at = recording.get(number)?;
    let mut call = if at.step.kind == Kind::Model { at } else { recording.next_call(&at)? };
    while let Some(earlier) = call.step.previous.and_then(|id| recording.standing_for(id))
        && earlier.number < call.number
    {
        call = earlier;
    }
    (!call.is_logged_call()).then_some(call.step)
}

/// A picture, a stored prompt and the provider's own tools cost tokens that no size shows.
fn has_hidden_tokens(request: &[u8], context: &Context) -> bool {
    let request: Value = serde_json::from_slice(request).unwrap_or_default();
    let mut tools = request["tools"].as_array().into_iter().flatten();
    let mut parts = context.messages.iter().flat_map(|message| &message.parts);
    !request["prompt"].is_null()
        || tools.any(|tool| tool["type"] != "function")
        || parts.any(|part| matches!(part, Part::Media(_) | Part::Other { .. }))
}

pub fn check_history_is_whole(recording: &RecordedBranch, number: usize) -> Result<()> {
    let trace = &recording.trace;
    let Some(call) = first_call(recording, number) else { return Ok(()) };
    let Ok(sent) = trace.request(&call).and_then(|request| request.decode()) else { return Ok(()) };
    let (Some(HeldHistory::Conversation(id)), Some(usage)) = (&sent.held, &call.usage) else {
        return Ok(());
    };
    let (request, context) = trace.whole_request(&call)?;
    if context.missing.is_empty() || has_hidden_tokens(&request.body, &context) {
        return Ok(());
    }
    let visible = estimate_tokens(request.body.len());
    if usage.input <= 2 * visible + SPARE_TOKENS {
        return Ok(());
    }
    Err(Error::new(format!(
        "the model read {} tokens, but the trace has only about {visible}: {} held the rest before \
         the recording, and a fork would lack it",
        usage.input,
        one_line(id, 80)
    ))
    .hint("record a run that starts its own conversation"))
}
