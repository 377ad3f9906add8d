//! Whether a run ends on a model call that failed.

use std::time::{Duration, Instant};

use crate::run::net::Received;
use crate::trace::{Step, attribute};

/// An agent that hangs up this soon after it sent the call or heard from a model has cancelled the
/// call, as it does when a guardrail trips. One that waits longer has run out of patience. This is
/// under a second, so that a time limit of one second counts as such.
const LONGEST_REACTION: Duration = Duration::from_millis(800);

#[derive(Debug, Default)]
pub struct LastCall {
    /// The error of the last live model call, if it failed.
    pub error: Option<String>,
    last_answer: Option<Instant>,
}

impl LastCall {
    /// The agent is given an answer, which may lead it to cancel its other calls.
    pub fn note_answer(&mut self, now: Instant) {
        self.last_answer = Some(now);
    }

    /// Marks a model call's step if the agent left it, and also if that was by choice.
    pub fn mark_if_left(&self, step: &mut Step, received: &Received, now: Instant) {
        let Some(silence) = received.silence_before_leaving else { return };
        let since_answer = self.last_answer.map_or(Duration::MAX, |then| now - then);
        let is_choice = silence.min(since_answer) < LONGEST_REACTION && received.status < 300;
        step.mark(attribute::GIVEN_UP, true);
        step.mark(attribute::CANCELLED, is_choice);
    }

    /// A live model call has ended.
    pub fn note_end(&mut self, step: &Step) {
        if !step.is(attribute::CANCELLED) {
            self.error.clone_from(&step.error);
        } else if step.output.is_some() {
            // The provider was answering, so an earlier call's failure is over.
            self.error = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Kind;

    const MINUTE: Duration = Duration::from_secs(60);
    const MOMENT: Duration = Duration::from_millis(10);

    fn leave(last: &mut LastCall, status: u16, silence: Duration, now: Instant) -> Option<String> {
        let mut step = Step::new(Kind::Model, "model", "main");
        step.fail("hung up");
        let received =
            Received { status, silence_before_leaving: Some(silence), ..Received::default() };
        last.mark_if_left(&mut step, &received, now);
        assert!(step.is(attribute::GIVEN_UP));
        last.note_end(&step);
        last.error.clone()
    }

    #[test]
    fn a_call_that_is_left_has_failed_only_if_the_agent_was_kept_waiting() {
        let start = Instant::now();
        for (status, silence, since_answer, has_failed) in [
            (0, MINUTE, MINUTE, true),
            (200, MINUTE, MINUTE, true),
            (0, Duration::from_secs(1), Duration::from_secs(1), true),
            (500, MOMENT, MOMENT, true),
            (0, MINUTE, MOMENT, false),
            (200, MOMENT, MINUTE, false),
        ] {
            let mut last = LastCall::default();
            last.note_answer(start);
            let error = leave(&mut last, status, silence, start + since_answer);
            assert_eq!(error.is_some(), has_failed, "{status} {silence:?} {since_answer:?}");
        }
    }

    #[test]
    fn a_cancelled_call_that_got_nothing_does_not_hide_an_earlier_failure() {
        let mut last = LastCall { error: Some("HTTP 500".into()), last_answer: None };
        assert_eq!(leave(&mut last, 0, MOMENT, Instant::now()).as_deref(), Some("HTTP 500"));
    }
}
