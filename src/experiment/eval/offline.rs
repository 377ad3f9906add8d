//! A case offline: the agent runs against its recording, and must ask exactly what it asked then.

use std::sync::Arc;

use super::case::Case;
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::text::{one_line, plural};
use crate::experiment::Rows;
use crate::experiment::check::{Checks, Evidence, Span, State, Verdict};
use crate::experiment::output_tail::OutputTail;
use crate::run::{Control, Divergence, Event, Plan};
use crate::trace::{Branch, Ending, attribute};

pub struct Replay {
    case: Case,
    plan: Plan,
    checks: Checks,
    judges: usize,
}

impl Replay {
    pub fn plan(case: Case) -> Result<Self> {
        let Case { settings, recording, branch, .. } = &case;
        let judged = |text: &&String| crate::experiment::check::asks_a_model(text);
        let (judges, others): (Vec<_>, Vec<_>) = settings.expect.iter().partition(judged);
        let others: Vec<_> = others.into_iter().cloned().collect();
        Ok(Self {
            checks: Checks::at(&others, recording, branch, settings.step)?,
            plan: Plan::replay(recording, branch.id, &case.rerun())?,
            judges: judges.len(),
            case,
        })
    }

    /// Adds to `hint` that the case may fail for lack of the run's other conversations.
    pub fn advise(&self, hint: &str) -> String {
        let attributes = &self.case.branch.attributes;
        if attributes.contains_key(attribute::ONLY_CONVERSATION)
            && !attributes.contains_key(attribute::SERVING_SINCE)
        {
            format!("{hint}; if it builds on other conversations, add it with --all-conversations")
        } else {
            hint.into()
        }
    }

    pub fn rows(&self) -> Rows {
        [self.plan.preview.effects(), self.checks.rows()].concat()
    }

    /// Replays the case and judges it. For a pass, the verdict's reason says what was replayed.
    pub fn run(&self, cancel: &Cancel) -> Result<(Verdict, Option<Divergence>)> {
        let output = OutputTail::default();
        let shared_output = output.clone();
        let listener = Arc::new(move |event| {
            if let Event::Output(bytes) = event {
                shared_output.push(&bytes);
            }
        });
        let outcome =
            self.plan.run(None, &Control { listener, ..Control::silent(cancel.clone()) })?;
        let Case { settings, recording, branch, .. } = &self.case;
        let exit_code =
            |ending: &Ending| if let Ending::Exited { code } = ending { *code } else { 0 };
        let ending = outcome.ending.describe();
        let (state, reason) = match &outcome.ending {
            Ending::Diverged { .. }
                if outcome.divergence.as_ref().is_some_and(Divergence::needs_another_key) =>
            {
                (State::Errored, ending)
            }
            Ending::Diverged { .. } => {
                let may_have_crashed =
                    outcome.divergence.as_ref().is_none_or(|at| at.path.is_empty());
                if may_have_crashed {
                    (State::Failed, ending + &output.clause(&outcome.secrets))
                } else {
                    (State::Failed, ending)
                }
            }
            Ending::Exited { code } if *code != branch.ending.as_ref().map_or(0, exit_code) => (
                State::Failed,
                format!("unlike the recording, it {ending}{}", output.clause(&outcome.secrets)),
            ),
            Ending::Exited { .. } | Ending::Finished => {
                let replayed = Branch { ending: Some(outcome.ending.clone()), ..branch.clone() };
                let judged = recording.around(branch.id, settings.step);
                let mut evidence =
                    Evidence::of_rerun(&judged, &replayed, Span::From(settings.step), &outcome)?;
                evidence.cancel = cancel.clone();
                match self.checks.judge(&evidence) {
                    verdict if verdict.state > State::Passed => (verdict.state, verdict.reason),
                    _ => self.kept_to_recording(outcome.replayed_calls),
                }
            }
            Ending::TimedOut { .. } => (State::Failed, ending + &output.clause(&outcome.secrets)),
            Ending::Failed { .. } => (State::Errored, ending + &output.clause(&outcome.secrets)),
            _ => (State::Errored, ending),
        };
        let (state, reason) = match outcome.excuse() {
            Some(excuse) if matches!(state, State::Failed | State::Incomplete) => {
                (State::Errored, format!("{excuse}; {reason}"))
            }
            _ => (state, reason),
        };
        Ok((Verdict::new(state, one_line(&reason, 600)), outcome.divergence))
    }

    /// A case has not passed while one of its checks has not been made.
    fn kept_to_recording(&self, calls: usize) -> (State, String) {
        let replayed = format!("{} as recorded", plural(calls, "request"));
        let why = "a model as judge is asked only live";
        if self.judges == 0 {
            (State::Passed, replayed)
        } else if self.judges < self.case.settings.expect.len() {
            (State::Unchecked, format!("{replayed}, and its other checks hold; {why}"))
        } else {
            (State::Unchecked, format!("{replayed}, but no check was made: {why}"))
        }
    }
}
