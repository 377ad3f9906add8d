//! Whether a run ends on a model call that failed.
//!
//! An agent that gives a call up has either cancelled it or run out of patience, and the wire does
//! not say which. In doubt the call has failed, because that can never make a broken run pass.

use std::time::{Duration, Instant};

use crate::run::net::Received;
use crate::trace::{Step, attribute};

/// How soon an agent hangs up once it has a reason to. This is under a second, so that a time limit
/// of one second is not taken for such a reason.
const LONGEST_REACTION: Duration = Duration::from_millis(800);

#[derive(Debug, Default)]
pub struct LastCall {
    /// The error of the last live model call, if it failed.
    pub error: Option<String>,
    failed_at: Option<Instant>,
    last_new_answer: Option<Instant>,
}

impl LastCall {
    /// The agent gets a live or an edited answer, which may lead it to cancel its other calls. A
    /// replayed one does not count, since it overtakes every live call.
    pub fn note_new_answer(&mut self, now: Instant) {
        self.last_new_answer = Some(now);
    }

    /// Marks a model call's step if the agent gave it up, and if it did so by choice.
    /// `is_known_to_cancel` says whether this agent cancels calls even without a new answer.
    pub fn mark_if_given_up(
        &self,
        step: &mut Step,
        received: &Received,
        is_known_to_cancel: impl FnOnce(&Step) -> bool,
        now: Instant,
    ) {
        let Some(silence) = received.silence_before_hang_up else { return };
        step.mark(attribute::GIVEN_UP, true);
        // An answer from before the call was made cannot be why it was given up.
        let window = LONGEST_REACTION.min(Duration::from_millis(received.duration_ms));
        let follows_answer = self.last_new_answer.is_some_and(|then| now - then < window);
        let is_choice = follows_answer || (silence < LONGEST_REACTION && is_known_to_cancel(step));
        if is_choice && received.status < 300 {
            step.mark(attribute::CANCELLED, true);
            step.summary = format!("cancelled: {}", step.summary);
            step.error = step.error.as_ref().map(|why| format!("cancelled: {why}"));
        }
    }

    /// A live model call has ended.
    pub fn note_end(&mut self, step: &Step, now: Instant) {
        if !step.is(attribute::CANCELLED) {
            self.error.clone_from(&step.error);
            self.failed_at = step.error.is_some().then_some(now);
            return;
        }
        // A failure during this call may be why it was cancelled. One from before it is over, if
        // the provider was answering again.
        let duration = Duration::from_millis(step.duration_ms.unwrap_or(0));
        if step.output.is_some() && self.failed_at.is_some_and(|then| now - then > duration) {
            self.error = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{BodyId, Kind};

    const MINUTE: Duration = Duration::from_secs(60);
    const SECOND: Duration = Duration::from_secs(1);
    const MOMENT: Duration = Duration::from_millis(10);

    fn failed_call() -> Step {
        let mut step = Step::new(Kind::Model, "model", "main");
        step.fail("it failed");
        step
    }

    #[test]
    fn a_call_that_is_given_up_was_cancelled_only_if_the_agent_had_a_reason() {
        let start = Instant::now();
        for (status, duration_ms, silence, since_answer, is_known, is_cancelled) in [
            (0, 60_000, MINUTE, MOMENT, false, true),
            (200, 60_000, MOMENT, MINUTE, true, true),
            (200, 60_000, MOMENT, MINUTE, false, false),
            (200, 60_000, MINUTE, MINUTE, true, false),
            (0, 1000, SECOND, SECOND, true, false),
            (0, 500, SECOND / 2, SECOND / 2 + MOMENT, false, false),
            (500, 60_000, MOMENT, MOMENT, true, false),
        ] {
            let (mut last, mut step) = (LastCall::default(), failed_call());
            last.note_new_answer(start);
            let silence_before_hang_up = Some(silence);
            let received =
                Received { status, silence_before_hang_up, duration_ms, ..Received::default() };
            last.mark_if_given_up(&mut step, &received, |_| is_known, start + since_answer);
            last.note_end(&step, start + since_answer);
            assert!(step.is(attribute::GIVEN_UP));
            let case = format!("{status} {silence:?} {since_answer:?} {is_known}");
            assert_eq!(last.error.is_none(), is_cancelled, "{case}");
        }
    }

    #[test]
    fn a_cancelled_call_ends_a_failure_only_if_it_came_later_and_got_something() {
        let start = Instant::now();
        let body = Some(BodyId::default());
        for (output, since_failure, is_over) in
            [(body, MINUTE, true), (body, MOMENT, false), (None, MINUTE, false)]
        {
            let mut last = LastCall::default();
            last.note_end(&failed_call(), start);
            let mut step = Step { output, duration_ms: Some(1000), ..failed_call() };
            step.mark(attribute::CANCELLED, true);
            last.note_end(&step, start + since_failure);
            assert_eq!(last.error.is_none(), is_over, "{output:?} {since_failure:?}");
        }
    }
}
