//! What a check gets to see of a run.
//!
//! A trace has placeholders for secrets. Checks judge the real text, and show only the stored one.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{State, Verdict};
use crate::analysis::answer::{Carrier, carrier_of, final_answer, outlives_conversation};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::protocol::Response;
use crate::run::{Outcome, Site, StaleReads};
use crate::secrets::Secrets;
use crate::store::Trace;
use crate::trace::*;

/// The part of a run that is judged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Span {
    /// Tool calls count from this step on.
    From(usize),
    /// The first reply at or after this step, as if it were the whole run.
    Reply(usize),
}

impl Span {
    pub fn first_step(self) -> usize {
        let (Self::From(step) | Self::Reply(step)) = self;
        step
    }
}

#[derive(Clone)]
pub(super) struct Answer {
    /// The model step that gave the answer.
    pub step: Arc<Step>,
    pub carrier: Carrier,
    /// The answer as the trace has it, with secrets masked. Only this form may be shown, kept or
    /// sent.
    pub stored: String,
    /// The answer with each known secret put back. The placeholders of the others remain.
    pub real: String,
}

#[derive(Clone)]
pub(super) struct Call {
    pub stored: ToolCall,
    pub real: ToolCall,
}

/// A model's reply as it is stored, and as it really was.
struct Replies {
    stored: Reply,
    real: Reply,
}

impl Replies {
    fn of(trace: &Trace, step: &Step, secrets: &Secrets) -> Result<Self> {
        let response = trace.response(step)?;
        let stored = response.decode();
        // A secret is known with the escapes that it had in the body, so it is put back there.
        let real = match secrets.restore(&response.body) {
            Cow::Borrowed(_) => stored.clone(),
            Cow::Owned(body) => {
                Response { protocol: response.protocol, body: body.into() }.decode()
            }
        };
        Ok(Self { stored, real })
    }

    fn calls(&self) -> Vec<Call> {
        let mut real = self.real.calls();
        let pair = |stored: &ToolCall| Call {
            stored: stored.clone(),
            real: real.next().unwrap_or(stored).clone(),
        };
        self.stored.calls().map(pair).collect()
    }

    fn answer(&self, step: Arc<Step>, carrier: Carrier) -> Option<Answer> {
        let mut stored = carrier.read(&self.stored);
        if carrier == Carrier::Words && self.stored.calls().next().is_some() {
            // A model that thinks and then calls a tool has finished its reply, in no words.
            stored.get_or_insert_default();
        }
        let stored = stored?;
        let real = carrier.read(&self.real).unwrap_or_else(|| stored.clone());
        Some(Answer { step, carrier, stored, real })
    }
}

fn has_reply(step: &Step) -> bool {
    step.kind == Kind::Model
        && step.status == Status::Ok
        && step.protocol.is_some()
        && step.output.is_some()
}

/// Whether a tool ran that no reply asked for, such as one in code that the model wrote.
fn ran_unasked(step: &Step) -> bool {
    let only_a_hook_saw_it = step.has(Label::Hooked) && step.call_id.is_none();
    step.kind == Kind::Tool && (step.parent.is_none() || only_a_hook_saw_it)
}

fn unasked_call(trace: &Trace, step: &Step, secrets: &Secrets) -> Result<Call> {
    let body = step.input.map(|body| trace.body(body)).transpose()?.unwrap_or_default();
    let call = |body: &[u8]| ToolCall {
        id: String::new(),
        name: step.name.clone(),
        arguments: serde_json::from_slice(body)
            .unwrap_or_else(|_| String::from_utf8_lossy(body).into_owned()),
    };
    Ok(Call { stored: call(&body), real: call(&secrets.restore(&body)) })
}

#[derive(Clone)]
pub struct Evidence<'a> {
    pub(super) trace: &'a Trace,
    pub(super) branch: &'a Branch,
    pub(super) secrets: Secrets,
    from: usize,
    pub(super) calls: Vec<Call>,
    pub(super) answer: Option<Answer>,
    /// Whether the run reached its end, so that what has not happened never will.
    pub(super) complete: bool,
    /// Where the run's files are, if a command ran.
    pub site: Option<Arc<Site>>,
    pub(super) stale_reads: Option<Arc<StaleReads>>,
    pub cancel: Cancel,
    /// What the calls to judging models have used.
    pub judge_usage: Rc<RefCell<Totals>>,
}

impl<'a> Evidence<'a> {
    /// Gathers the evidence of a stored run, whose secrets are known only if they are in the
    /// environment.
    pub fn gather(trace: &'a Trace, branch: &'a Branch, span: Span) -> Result<Self> {
        Self::with_secrets(Secrets::of_environment(trace.salt()), trace, branch, span)
    }

    /// Gathers the evidence of a run that has just ended, with its files and all the secrets that
    /// it saw.
    pub fn of_rerun(
        trace: &'a Trace,
        branch: &'a Branch,
        span: Span,
        outcome: &Outcome,
    ) -> Result<Self> {
        let evidence = Self::with_secrets(outcome.secrets.clone(), trace, branch, span)?;
        Ok(Self {
            site: outcome.site.clone(),
            stale_reads: outcome.stale_reads.clone(),
            ..evidence
        })
    }

    fn with_secrets(
        secrets: Secrets,
        trace: &'a Trace,
        branch: &'a Branch,
        span: Span,
    ) -> Result<Self> {
        let from = span.first_step();
        let timeline = trace.timeline(branch.id);
        let shared = branch.fork.as_ref().map(|fork| fork.shared);
        // An agent whose code has changed leaves the recording before the step that was named.
        let start = shared.map_or(from, |shared| from.min(shared.saturating_add(1)));
        let mut calls = Vec::new();
        for (_, id) in timeline.iter().filter(|(number, _)| *number >= start) {
            let step = trace.try_step(id)?;
            if ran_unasked(&step) {
                calls.push(unasked_call(trace, &step, &secrets)?);
            } else if has_reply(&step) {
                calls.extend(Replies::of(trace, &step, &secrets)?.calls());
            }
        }
        // A tool that a fork ran counts even if no conversation is known for it.
        if trace.conversation().is_some() && branch.fork.is_some() {
            let all = trace.whole().timeline(branch.id);
            let unowned =
                trace.steps_of_no_conversation(&all).into_iter().filter_map(|it| all.get(it));
            for id in unowned.filter(|id| id.writer == branch.id.writer) {
                let step = trace.try_step(id)?;
                if ran_unasked(&step) {
                    calls.push(unasked_call(trace, &step, &secrets)?);
                }
            }
        }
        let ended = matches!(branch.ending, Some(Ending::Finished | Ending::Exited { .. }))
            || outlives_conversation(trace, branch);
        let crashed = matches!(branch.ending, Some(Ending::Exited { code }) if code != 0);
        let mut answer = None;
        if let Some(last) = final_answer(trace, branch)? {
            // After a crash, the last reply may be an earlier turn's that was merely replayed.
            let is_stale = crashed && last.number <= shared.unwrap_or(0);
            // A call is a final answer only if the conversation was over with it.
            if (ended || last.carrier != Carrier::Words) && !is_stale {
                answer = Replies::of(trace, &last.step, &secrets)?.answer(last.step, last.carrier);
            }
        }
        let whole = Self {
            trace,
            branch,
            secrets,
            from,
            calls,
            complete: answer.is_some() || (ended && !crashed),
            answer,
            site: None,
            stale_reads: None,
            cancel: Cancel::default(),
            judge_usage: Rc::default(),
        };
        Ok(match span {
            Span::From(_) => whole,
            Span::Reply(_) => whole.reply(None)?.unwrap_or(whole),
        })
    }

    /// The first reply at or after `step`, as if it were the whole run.
    pub(super) fn reply(&self, step: Option<usize>) -> Result<Option<Self>> {
        let timeline = self.trace.timeline(self.branch.id);
        let earlier = step.unwrap_or(self.from).saturating_sub(1);
        let mut steps = timeline.after(earlier).map(|(_, id)| self.trace.step(id));
        let Some(step) = steps.find(|step| has_reply(step)) else { return Ok(None) };
        let replies = Replies::of(self.trace, &step, &self.secrets)?;
        let carrier = carrier_of(self.trace, self.branch, &step, &replies.stored)?;
        Ok(Some(Self {
            calls: replies.calls(),
            answer: replies.answer(step, carrier),
            complete: true,
            ..self.clone()
        }))
    }

    pub(super) fn undecided(&self, why: &str) -> Verdict {
        let ending = self.branch.ending.as_ref().map_or("no ending".into(), Ending::describe);
        Verdict::new(State::Incomplete, format!("{why} ({ending})"))
    }

    /// Judges the answer, if there is one.
    pub(super) fn on_answer(&self, judge: impl FnOnce(&Answer) -> Verdict) -> Verdict {
        match &self.answer {
            Some(answer) => judge(answer),
            None => self.undecided("there is no final answer"),
        }
    }

    /// The verdict of a check that needs all of `real`, if a secret in it could not be put back.
    pub(super) fn unknown_secret(&self, real: &str) -> Option<Verdict> {
        let placeholder = &real[self.secrets.placeholders(real).into_iter().next()?];
        let reason = format!(
            "it depends on what {placeholder} stands for, which is not known: put that secret in \
             the environment, run live, or record with --no-mask"
        );
        Some(Verdict::new(State::Incomplete, reason))
    }

    /// Makes any text fit for a verdict: on one line, and without secrets.
    pub(super) fn quote(&self, text: &str, columns: usize) -> String {
        one_line(&self.secrets.hide(text), columns)
    }

    /// What happened, on one line, and a digest that is the same for runs that did the same.
    pub fn outcome(&self) -> (String, String) {
        const SHOWN_CALLS: usize = 2;
        let call = |Call { stored: call, .. }: &Call| {
            let mut arguments = call.parsed();
            arguments.sort_all_objects();
            format!("{} {arguments}", call.name)
        };
        let mut parts: Vec<String> = self.calls.iter().map(call).collect();
        let skipped = parts.len().saturating_sub(SHOWN_CALLS);
        match (&self.answer, &self.branch.ending) {
            // The calls already say all that there is to say.
            (Some(answer), _)
                if !parts.is_empty()
                    && (answer.carrier != Carrier::Words || answer.stored.trim().is_empty()) => {}
            (Some(answer), _) => {
                let words: Vec<_> = answer.stored.split_whitespace().collect();
                parts.push(format!("\"{}\"", words.join(" ")));
            }
            (None, ending) => parts.extend(ending.as_ref().map(Ending::describe)),
        }
        let digest = blake3::hash(parts.join("\n").as_bytes()).to_hex()[..16].to_owned();
        let mut shown = Vec::new();
        if skipped > 0 {
            shown.push(format!("({skipped} more)"));
        }
        shown.extend(parts[skipped..].iter().map(|part| one_line(part, 120)));
        (shown.join(" > "), digest)
    }
}
