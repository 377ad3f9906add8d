//! The model calls of a recording that its agent gave up before their end.

use super::{RecordedBranch, RecordedStep};
use crate::trace::{Ending, Step, attribute};

/// Whether the agent cancelled the call before anything came. In a rerun it may do so before the
/// call has even gone out.
pub fn was_cancelled_unanswered(call: &Step) -> bool {
    call.is(attribute::CANCELLED) && call.output.is_none()
}

/// Whether the recording shows the agent of the live `call` cancelling in the same way. To leave a
/// reply that has begun, it must have done just that, since its time limit would look the same.
pub fn has_cancelled_like(recording: &RecordedBranch, call: &Step) -> bool {
    recording.model_calls_after(0).any(|RecordedStep { step, .. }| {
        step.is(attribute::CANCELLED)
            && step.agent == call.agent
            && (step.output.is_some() || call.output.is_none())
    })
}

/// The calls that a fork inherited as given up, and then made again. Its agent made them only once.
pub fn made_again(recording: &RecordedBranch) -> impl Iterator<Item = RecordedStep> + '_ {
    recording.model_calls_after(0).filter(|call| {
        call.step.is(attribute::GIVEN_UP)
            && recording.standing_for(call.step.id).is_some_and(|it| it.number != call.number)
    })
}

/// Whether `call` was given up only after the step with this number, which may thus be the reason.
pub fn was_given_up_after(recording: &RecordedBranch, call: &RecordedStep, number: usize) -> bool {
    if !call.step.is(attribute::GIVEN_UP) {
        return false;
    }
    let next_call = recording.model_calls_after(number.saturating_sub(1)).next();
    let Some(mut other) = next_call.or_else(|| recording.get(number)) else { return false };
    // An edited step took no time of its own.
    if other.step.duration_ms.is_none() {
        other.step = recording.trace.step(other.step.origin());
    }
    let Some((other, own)) = other.step.time_span().zip(call.step.time_span()) else {
        return false;
    };
    // A call is often given up within a millisecond of another's start, for a retry, or of its end,
    // for its answer. The middle tells those two apart.
    own.end > other.start.midpoint(other.end)
}

/// Whether the agent will give `call` up again by itself. It will not if a signal made it do so.
pub fn will_be_given_up_again(recording: &RecordedBranch, call: &RecordedStep) -> bool {
    if !call.step.is(attribute::GIVEN_UP) {
        return false;
    }
    let was_interrupted =
        matches!(recording.branch.ending, Some(Ending::Cancelled | Ending::Exited { code: 128.. }));
    !was_interrupted || recording.model_calls_after(call.number).next().is_some()
}
