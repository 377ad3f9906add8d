//! Running one trial, which is a fork that the checks judge.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::check::{Checks, Evidence, Span, State, Verdict};
use super::journal::{Record, Spent, Trial};
use super::output_tail::OutputTail;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::base::text::one_line;
use crate::protocol::LossKind;
use crate::protocol::price::Prices;
use crate::protocol::price::tariff::add_step;
use crate::run::{Control, Event, ForkOptions, Outcome, Plan, Warning};
use crate::store::Trace;
use crate::trace::{Bill, Branch, Ending, Label, ToolCall};

/// A tool's name, its arguments and its result.
pub(super) type KnownResult = (String, Value, String);

/// One intervention that an experiment tries: where its trials fork, and with which edits.
#[derive(Clone)]
pub(super) struct Arm {
    /// The label is unique in its experiment.
    pub label: String,
    pub fork_options: ForkOptions,
    pub span: Span,
    /// Whether the user wrote the edits. If so, a trial counts as errored when an edit never
    /// reaches the model, and the user is warned of anything else that an edit removes.
    pub edits_are_the_users: bool,
}

pub enum Progress<'a> {
    /// The experiment has begun a new phase, which the text describes.
    Phase(&'a str),
    /// A trial has ended, and is the last of this record.
    Trial(&'a Record),
    Warning(&'a str),
}

pub type Listener = Arc<dyn Fn(Progress) + Send + Sync>;

/// What all trials of an experiment share.
pub(super) struct TrialContext {
    pub trace: Mutex<Trace>,
    pub checks: Checks,
    /// The most calls that the checks make to a judging model in one trial.
    pub judge_calls: usize,
    /// Results for the tool calls that the forked run has no result for.
    pub known_results: Arc<[KnownResult]>,
    pub prices: Prices,
    pub cancel: Cancel,
    pub listener: Listener,
    pub warned: Arc<Mutex<BTreeSet<String>>>,
}

pub(super) struct FinishedTrial {
    pub trial: Trial,
    /// The provider said that calls came too fast.
    pub throttled: bool,
    /// Why a call's cost is missing from the trial's, if one is.
    pub uncosted: Option<String>,
}

fn warn_once(warned: &Mutex<BTreeSet<String>>, listener: &Listener, warning: &str) {
    if lock(warned).insert(warning.into()) {
        listener(Progress::Warning(warning));
    }
}

impl TrialContext {
    /// The trace as it stood when the last trial ended.
    pub fn trace(&self) -> Trace {
        lock(&self.trace).clone()
    }

    pub fn warn(&self, warning: &str) {
        warn_once(&self.warned, &self.listener, warning);
    }

    fn control(&self, arm: &Arm, output: OutputTail) -> Control {
        let known_results = self.known_results.clone();
        let warned = self.warned.clone();
        let listener = self.listener.clone();
        let edits_are_the_users = arm.edits_are_the_users;
        let listener = move |event| match event {
            Event::Warning(Warning::Lost(loss))
                if !edits_are_the_users && loss.kind == LossKind::KnockOn => {}
            Event::Warning(warning) => warn_once(&warned, &listener, &warning.to_string()),
            Event::Output(bytes) => {
                output.push(&bytes);
            }
            Event::NeedsResult { tool, arguments, answer } => {
                let arguments = ToolCall { arguments, ..ToolCall::default() }.parsed();
                let known = known_results
                    .iter()
                    .find(|(name, given, _)| *name == tool && *given == arguments);
                if let Some((_, _, result)) = known {
                    // The trial may have ended in the meantime.
                    let _ = answer.send(result.clone());
                }
            }
            _ => {}
        };
        Control { listener: Arc::new(listener), ..Control::silent(self.cancel.clone()) }
    }

    /// Runs and judges one trial. `is_capped` says that a cap left the trial fewer calls than it
    /// would otherwise have had.
    pub fn run(
        &self,
        arm: &Arm,
        plan: &Plan,
        name: &str,
        is_capped: bool,
    ) -> Result<FinishedTrial> {
        let output = OutputTail::default();
        let outcome = plan.run(Some(name), &self.control(arm, output.clone()))?;
        let trace = {
            let mut trace = lock(&self.trace);
            trace.refresh()?;
            trace.clone()
        };
        let branch = outcome.branch.and_then(|id| trace.branch(id)).ok_or_else(|| {
            Error::new(format!("a trial made no branch: {}", outcome.ending.describe()))
                .hint("try the same step with `retake fork`")
        })?;
        let forked = trace.around(arm.fork_options.branch, arm.fork_options.step);
        let mut evidence = Evidence::of_rerun(&forked, branch, arm.span, &outcome)?;
        evidence.cancel = self.cancel.clone();
        let mut verdict = match why_errored(&outcome, arm) {
            Some(reason) => Verdict::new(State::Errored, reason),
            None => self.checks.judge(&evidence),
        };
        // A check that has found nothing wrong so far has not seen the end.
        if verdict.state == State::Passed && matches!(outcome.ending, Ending::TimedOut { .. }) {
            verdict = Verdict::new(State::Incomplete, outcome.ending.describe());
        }
        if verdict.state == State::Passed
            && let Some(response) = outcome.responses.iter().find(|it| it.live && it.drops_reply)
        {
            let body = one_line(&response.body, 160);
            let reason = format!("the service did not pass the model's reply on: {body}");
            verdict = Verdict::new(State::Failed, reason);
        }
        if verdict.state == State::Failed
            && let Some(excuse) = outcome.excuse()
        {
            verdict = Verdict::new(State::Errored, format!("{excuse}; {}", verdict.reason));
        }
        let decided = matches!(verdict.state, State::Passed | State::Failed);
        if !decided && matches!(outcome.ending, Ending::Exited { code } if code != 0) {
            verdict.reason += &output.clause(&outcome.secrets);
        }
        let LiveUse { mut used, throttled } = live_use(&trace, branch);
        let judge_usage = evidence.judge_usage.take();
        used.merge(&judge_usage.bill);
        let uncosted = self.prices.gaps(&used).into_iter().next();
        let spent = Spent {
            live_calls: outcome.live_calls,
            judge_calls: judge_usage.model_calls as usize,
            input_tokens: used.tokens().input,
            output_tokens: used.tokens().output,
            cost: self.prices.of_bill(&used),
        };
        let reached_cap =
            is_capped && outcome.live_calls > 0 && outcome.ending == Ending::StepLimit;
        let (summary, digest) = evidence.outcome();
        let trial = Trial {
            arm: arm.label.clone(),
            step: arm.fork_options.step,
            branch: branch.id,
            verdict,
            outcome: summary,
            digest,
            spent,
            cut: !decided && (reached_cap || self.cancel.is_cancelled()),
        };
        Ok(FinishedTrial { trial, throttled, uncosted })
    }
}

/// Why the trial counts as errored, which means that it says nothing about the agent.
fn why_errored(outcome: &Outcome, arm: &Arm) -> Option<String> {
    if let Some(error) = &outcome.provider_error {
        return Some(error.clone());
    }
    match &outcome.ending {
        Ending::Failed { reason } => Some(reason.clone()),
        Ending::Diverged { .. } => Some(outcome.ending.describe()),
        Ending::TimedOut { .. } => None,
        _ if arm.edits_are_the_users => {
            let (edit, _) = outcome.applied.iter().find(|(_, count)| *count == 0)?;
            Some(format!("the edit was never applied: {edit}"))
        }
        _ => None,
    }
}

/// What a branch's own live calls came to.
#[derive(Default)]
struct LiveUse {
    used: Bill,
    /// Whether the provider refused a call because calls came too fast.
    throttled: bool,
}

fn live_use(trace: &Trace, branch: &Branch) -> LiveUse {
    let mut live = LiveUse::default();
    let timeline = trace.timeline(branch.id);
    let effects = trace.effects(branch.id);
    let own = timeline.iter().chain(effects.iter()).filter(|(_, id)| id.writer == branch.id.writer);
    for step in own.map(|(_, id)| trace.step(id)).filter(|step| step.has(Label::Live)) {
        live.throttled |= step.http.as_ref().is_some_and(|http| matches!(http.status, 429 | 529));
        add_step(&mut live.used, &step);
    }
    live
}
