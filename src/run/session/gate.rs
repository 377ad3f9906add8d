//! Breakpoints in a running agent. A pause blocks the session, and so every call behind it.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashSet;

use super::halt::Halt;
use crate::analysis::query::{Measure, Query, Spent, Subject, Test};
use crate::analysis::texts::Text;
use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::protocol::price::Prices;
use crate::run::control::{Control, Event, Pause, PausedBefore, Resume, Warning};
use crate::run::edits::BREAKPOINT_EDIT_TOPIC;
use crate::run::output::{BranchWriter, masked_change};
use crate::trace::*;

#[derive(Default)]
struct Settings {
    queries: Vec<Query>,
    stepping: bool,
}

/// Where a run pauses. A front end may change them while it runs.
#[derive(Clone, Default)]
pub struct Breakpoints(Arc<Mutex<Settings>>);

impl Breakpoints {
    fn settings(&self) -> MutexGuard<'_, Settings> {
        lock(&self.0)
    }

    pub fn set(&self, queries: Vec<Query>) {
        self.settings().queries = queries;
    }

    pub fn queries(&self) -> Vec<Query> {
        self.settings().queries.clone()
    }

    /// Pauses at the next chance, whatever it is.
    pub fn step(&self) {
        self.settings().stepping = true;
    }
}

/// The step that a run pauses at, and why.
pub(super) struct Hit {
    step: StepId,
    reason: String,
}

pub struct Gate {
    breakpoints: Breakpoints,
    control: Control,
    prices: Prices,
    spent: Spent,
    /// A budget stops the run once, not at every later step.
    exceeded: HashSet<String>,
    /// A query stops the run once at each tool, and not again when its result comes.
    stopped: HashSet<(StepId, String)>,
}

fn is_budget(query: &Query) -> bool {
    query.has(|test| {
        matches!(test, Test::Compare { measure: Measure::TotalCost | Measure::TotalTokens, .. })
    })
}

impl Gate {
    pub fn new(breakpoints: Breakpoints, control: &Control) -> Result<Self> {
        let (spent, exceeded, stopped) = Default::default();
        let (prices, control) = (Prices::load()?, control.clone());
        Ok(Self { breakpoints, control, prices, spent, exceeded, stopped })
    }

    pub(super) fn is_armed(&self) -> bool {
        let settings = self.breakpoints.settings();
        settings.stepping || !settings.queries.is_empty()
    }

    pub(super) fn count_spending(&mut self, step: &Step) {
        if let Some(usage) = step.usage {
            self.spent.tokens = self.spent.tokens.saturating_add(usage.total());
            self.spent.dollars += self.prices.cost(step.model(), usage).unwrap_or(0.0);
        }
    }

    /// The first of the `pending` steps that a query stops at. A user who is stepping stops at
    /// `next` in any case, which is called `what`.
    pub(super) fn hit(
        &mut self,
        pending: &[(&Step, Text)],
        next: StepId,
        what: &str,
        writer: &BranchWriter,
    ) -> Option<Hit> {
        let mut settings = self.breakpoints.settings();
        let stepping = std::mem::take(&mut settings.stepping);
        for (step, text) in pending {
            let cost = step.usage.and_then(|usage| self.prices.cost(step.model(), usage));
            let subject = Subject::new(step, writer.number_of(step.id), std::slice::from_ref(text));
            let subject = Subject { cost, spent: self.spent, ..subject };
            for query in &settings.queries {
                let reason = query.as_str().to_owned();
                if !self.exceeded.contains(&reason)
                    && query.test(&subject).is_some()
                    && self.stopped.insert((step.id, reason.clone()))
                {
                    if is_budget(query) {
                        self.exceeded.insert(reason.clone());
                    }
                    return Some(Hit { step: step.id, reason });
                }
            }
        }
        stepping.then(|| Hit { step: next, reason: format!("the next {what}") })
    }

    /// Waits for the user's edits of the `pending` steps, until `accept` takes them.
    pub(super) fn pause<T>(
        &self,
        hit: Hit,
        before: PausedBefore,
        pending: &[&Step],
        writer: &mut BranchWriter,
        accept: impl Fn(&[(&Step, Change)]) -> Result<T>,
    ) -> Result<T, Halt> {
        writer.flush();
        loop {
            let (resume, answer) = channel();
            let ids = pending.iter().map(|step| step.id).collect();
            let reason = hit.reason.clone();
            self.control.tell(Event::Paused(Pause {
                step: hit.step,
                reason,
                resume,
                before,
                pending: ids,
            }));
            let edits = match self.control.cancel.receive(&answer) {
                Ok(Some(Resume::Continue(edits))) => edits,
                Ok(None) => Vec::new(),
                Ok(Some(Resume::Abort)) | Err(_) => return Err(Halt::Cancelled),
            };
            match take_edits(&edits, pending, writer, &accept) {
                Ok(accepted) => return Ok(accepted),
                Err(error) => {
                    let error = Error::new(format!("the edit was not made: {error}"));
                    self.control.warn(Warning::Problem(error));
                }
            }
        }
    }
}

/// Keeps the edits in the trace if they are accepted, so that a rerun makes them too.
fn take_edits<T>(
    edits: &[Edit],
    pending: &[&Step],
    writer: &mut BranchWriter,
    accept: impl Fn(&[(&Step, Change)]) -> Result<T>,
) -> Result<T> {
    let mut changes = Vec::new();
    for edit in edits {
        let step = pending.iter().find(|step| step.id == edit.step);
        let step = step.ok_or_else(|| Error::new("that step has already happened"))?;
        changes.push((*step, masked_change(&mut writer.secrets.masker, &edit.change)?));
    }
    let accepted = accept(&changes)?;
    for (step, change) in changes {
        let json = serde_json::json!(change).to_string();
        writer.annotate(step.id, Remark::Data { topic: BREAKPOINT_EDIT_TOPIC.into(), json });
    }
    Ok(accepted)
}
