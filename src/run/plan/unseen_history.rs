//! Refuses a fork whose model would lack what an OpenAI conversation held before the recording.
//!
//! A fork cannot refer to the conversation, since that would add to it, and the trace does not show
//! its earlier items.

use std::sync::Arc;

use super::fork_edits::{ForkEdits, with_inherited};
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::run::recorded::RecordedBranch;
use crate::trace::{Change, HeldHistory, Kind, Step};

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

fn leaves_conversation(change: &Change) -> bool {
    matches!(change, Change::Set { pointer, json } if pointer == "/conversation" && json.trim() == "null")
}

pub fn check_history_is_whole(recording: &RecordedBranch, fork: &ForkEdits) -> Result<()> {
    let trace = &recording.trace;
    let Some(call) = first_call(recording, fork.first_step) else { return Ok(()) };
    let Ok(sent) = trace.request(&call).and_then(|request| request.decode()) else { return Ok(()) };
    let Some(HeldHistory::Conversation(id)) = &sent.held else { return Ok(()) };
    let (_, context) = trace.whole_request(&call)?;
    let edits = with_inherited(recording, &fork.own)?;
    if !context.missing.iter().any(|part| part.contains(id.as_str()))
        || edits.iter().any(|edit| leaves_conversation(&edit.change))
    {
        return Ok(());
    }
    Err(Error::new(format!(
        "the trace does not show what {} held before the recording, and a fork would lack it",
        one_line(id, 80)
    ))
    .hint(
        "record a run that starts its own conversation, or go on without its earlier items: fork a \
         model call with --set /conversation=null",
    ))
}
