//! Running trials: a few at a time, within the caps, and none that the journal already holds.
//!
//! A search that is given the same verdicts asks for the same trials. So an experiment resumes by
//! starting again and being served from its journal until that runs out.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, mpsc};

use super::code_watch::CodeWatch;
use super::journal::{Entry, Journal, Spent, Trial};
use super::spec::Limits;
use super::trial::{Arm, FinishedTrial, Progress, TrialContext};
use crate::base::error::Error;
use crate::base::os;
use crate::base::text::{dollars, plural};
use crate::run::{DEFAULT_STEP_LIMIT, ForkOptions, Plan};

/// Why an experiment ends before it has a conclusion.
pub(super) enum Halt {
    /// The user interrupted the experiment, or it reached a cap. It can be resumed.
    Stopped(String),
    Error(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Runs the trials that a `Method` asks for, and writes each to the journal.
pub(super) struct Scheduler {
    pub context: Arc<TrialContext>,
    pub journal: Journal,
    limits: Limits,
    /// The trials that the journal held at the start, by arm. Each is handed out once, in place of
    /// a new trial.
    earlier: BTreeMap<String, VecDeque<Trial>>,
    /// The plans for the arms of the last `run`, by the arm's label and the cap on its calls.
    plans: BTreeMap<(String, usize), Plan>,
    /// What the trials have used since this scheduler was made. Earlier trials do not count.
    spent: Spent,
    /// The number of trials that `spent` covers.
    ended: usize,
    /// Why `spent` lacks the cost of some call, if it does.
    uncosted: Option<String>,
    /// The number in the name of the last trial's branch.
    serial: usize,
    code_watch: CodeWatch,
}

impl Scheduler {
    pub fn new(
        context: TrialContext,
        journal: Journal,
        limits: Limits,
        code_watch: CodeWatch,
    ) -> Self {
        os::return_large_buffers();
        let mut earlier = BTreeMap::<_, VecDeque<_>>::new();
        for trial in journal.record.counted_trials() {
            earlier.entry(trial.arm.clone()).or_default().push_back(trial.clone());
        }
        let trace = context.trace();
        let name = Some(&journal.record.name);
        let serial = trace.branches().iter().filter(|b| b.experiment.as_ref() == name).count();
        Self {
            context: Arc::new(context),
            journal,
            limits,
            earlier,
            plans: BTreeMap::new(),
            spent: Spent::default(),
            ended: 0,
            uncosted: limits
                .follows_unknown_cost
                .then(|| "an earlier call has no known cost".into()),
            serial,
            code_watch,
        }
    }

    /// Tells the listener what the experiment is doing now.
    pub fn phase(&self, phase: &str) {
        (self.context.listener)(Progress::Phase(phase));
    }

    pub fn run_one(&mut self, arm: &Arm, n: usize) -> Result<Vec<Trial>, Halt> {
        Ok(self.run(&[arm], n)?.concat())
    }

    /// Runs `n` further trials of each arm. The arms take turns, so that drift in the model favours
    /// none.
    pub fn run(&mut self, arms: &[&Arm], n: usize) -> Result<Vec<Vec<Trial>>, Halt> {
        let mut results = vec![Vec::new(); arms.len()];
        let mut waiting = VecDeque::new();
        for _ in 0..n {
            for (index, arm) in arms.iter().enumerate() {
                match self.earlier.get_mut(&arm.label).and_then(VecDeque::pop_front) {
                    Some(trial) => results[index].push(trial),
                    None => waiting.push_back(index),
                }
            }
        }
        self.plans.retain(|(label, _), _| arms.iter().any(|arm| arm.label == *label));
        let context = self.context.clone();
        let (sender, ended) = mpsc::channel();
        let mut running = 0;
        // The running trials may still make this many calls, their judges' calls included.
        let mut reserved = 0;
        let mut halt = None;
        std::thread::scope(|scope| {
            loop {
                while halt.is_none()
                    && let Some(&index) = waiting.front()
                {
                    let arm = arms[index];
                    let (calls, plan) = match self.next_trial(arm, running, reserved) {
                        Ok(Some(started)) => started,
                        Ok(None) => break,
                        Err(reason) => {
                            halt = Some(reason);
                            break;
                        }
                    };
                    waiting.pop_front();
                    running += 1;
                    reserved += calls + context.judge_calls;
                    self.serial += 1;
                    let name = format!("{}.{}", self.journal.record.name, self.serial);
                    let sender = sender.clone();
                    let context = &context;
                    scope.spawn(move || {
                        let run = || context.run(arm, &plan, &name, calls < depth(arm));
                        // A panic must not leave the loop below waiting for ever.
                        let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
                        let done = done.unwrap_or_else(|_| Err(Error::new("a trial crashed")));
                        let _ = sender.send((index, calls, done));
                    });
                }
                if running == 0 {
                    break;
                }
                let Ok((index, calls, done)) = ended.recv() else { break };
                running -= 1;
                reserved -= calls + context.judge_calls;
                match done.map_err(Halt::from).and_then(|done| self.record_trial(done)) {
                    Ok(trial) => results[index].push(trial),
                    Err(reason) if halt.is_none() => halt = Some(reason),
                    Err(_) => {}
                }
            }
        });
        match halt {
            Some(reason) => Err(reason),
            None => Ok(results),
        }
    }

    /// The cap on calls and the plan for a trial that starts now, or `None` if it must wait.
    fn next_trial(
        &mut self,
        arm: &Arm,
        running: usize,
        reserved: usize,
    ) -> Result<Option<(usize, Plan)>, Halt> {
        let Some(calls) = self.allowance(arm, running, reserved)? else { return Ok(None) };
        Ok(Some((calls, self.plan(arm, calls)?)))
    }

    fn plan(&mut self, arm: &Arm, calls: usize) -> Result<Plan, Halt> {
        let key = (arm.label.clone(), calls);
        if let Some(plan) = self.plans.get(&key) {
            return Ok(plan.clone());
        }
        let experiment = Some(self.journal.record.name.clone());
        let options =
            ForkOptions { experiment, max_calls: Some(calls), ..arm.fork_options.clone() };
        let plan = Plan::fork(&self.context.trace(), &options)?;
        Ok(self.plans.entry(key).or_insert(plan).clone())
    }

    /// How many calls a trial that starts now may make, or `None` if it must wait for another to
    /// end. Each running trial holds all that it might use, so the cap on calls is never passed.
    fn allowance(&self, arm: &Arm, running: usize, reserved: usize) -> Result<Option<usize>, Halt> {
        let held = self.spent.calls() + reserved + self.context.judge_calls;
        let calls = self.limits.calls.map_or(usize::MAX, |cap| cap.saturating_sub(held));
        let cost = self.spent.cost.dollars.unwrap_or(0.0);
        let cost_per_trial = cost / self.ended.max(1) as f64;
        let affordable = self.limits.dollars.is_none_or(|cap| {
            // One trial runs alone first, to learn what a trial costs.
            let known = running == 0 || self.spent.cost.dollars.is_some();
            known
                && self.uncosted.is_none()
                && cost < cap
                && cost + cost_per_trial * (running + 1) as f64 <= cap
        });
        if running > 0 {
            let can_start = running < self.limits.jobs && calls >= depth(arm) && affordable;
            return Ok((can_start && !self.context.cancel.is_cancelled()).then(|| depth(arm)));
        }
        if calls == 0 || self.context.cancel.is_cancelled() {
            return Err(self.stopped());
        }
        match self.limits.dollars {
            Some(_) if let Some(why) = &self.uncosted => {
                Err(Halt::Stopped(format!("the cap on cost cannot be kept: {why}")))
            }
            Some(cap) if !affordable => {
                Err(Halt::Stopped(format!("another trial would pass the cap of {}", dollars(cap))))
            }
            _ => Ok(Some(calls.min(depth(arm)))),
        }
    }

    fn stopped(&self) -> Halt {
        Halt::Stopped(match self.limits.calls {
            Some(cap) if !self.context.cancel.is_cancelled() => {
                format!("it reached the cap of {}", plural(cap, "call"))
            }
            _ => "it was interrupted".into(),
        })
    }

    fn record_trial(
        &mut self,
        FinishedTrial { mut trial, throttled, uncosted }: FinishedTrial,
    ) -> Result<Trial, Halt> {
        let edited = self.code_watch.changed_file().map(|file| file.display().to_string());
        trial.cut |= edited.is_some();
        self.spent = self.spent.plus(trial.spent);
        self.ended += 1;
        if self.uncosted.is_none() {
            self.uncosted = uncosted;
        }
        if throttled && self.limits.jobs > 1 {
            self.limits.jobs /= 2;
            let now = plural(self.limits.jobs, "trial");
            self.context.warn(&format!("the provider limits the rate: now {now} at a time"));
        }
        self.journal.add(Entry::Trial(trial.clone()))?;
        (self.context.listener)(Progress::Trial(&self.journal.record));
        match edited {
            Some(file) => Err(Halt::Stopped(format!("{file} changed while it ran"))),
            None if trial.cut => Err(self.stopped()),
            None => Ok(trial),
        }
    }
}

/// The most live calls that one trial of `arm` may make.
fn depth(arm: &Arm) -> usize {
    arm.fork_options.max_calls.unwrap_or(DEFAULT_STEP_LIMIT).min(u32::MAX as usize)
}
