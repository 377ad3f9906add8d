//! Forks as experiments, and experiments as tests.
//!
//! `trials`, `blame` and `shrink` each decide which forks to try. `scheduler` runs them, `check`
//! judges them, `journal` keeps the verdicts in the trace and `summary` sums them up.

mod blame;
pub mod check;
mod code_watch;
mod episodes;
pub mod eval;
mod fingerprint;
mod journal;
pub mod opinion;
mod output_tail;
mod scheduler;
mod shrink;
mod spec;
mod stats;
mod summary;
mod surroundings;
mod trial;
mod trials;

use std::sync::Mutex;
use std::time::SystemTime;

use check::Checks;
use code_watch::CodeWatch;
pub use episodes::Episodes;
use fingerprint::Code;
pub use journal::{Conclusion, Record, Spent, Trial};
use journal::{Entry, Journal};
use scheduler::{Halt, Scheduler};
pub use spec::*;
pub use summary::{ArmSummary, Group};
use trial::{Arm, KnownResult, TrialContext};
pub use trial::{Listener, Progress};

use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::text::plural;
use crate::protocol::price::Prices;
use crate::run::Plan;
use crate::store::Trace;
use crate::trace::{Branch, BranchState, Mode};

/// Labels and values that say what will happen. The values are untrusted text.
pub type Rows = Vec<(&'static str, String)>;

/// One kind of experiment.
trait Method: Send {
    /// A few arms that, between them, run every command and reach every upstream that any trial
    /// will. The preview is made from their plans.
    fn examples(&self) -> Vec<Arm>;

    /// The preview's rows on what the experiment will try, and what that may cost. `plans` are the
    /// plans of the `examples`.
    fn rows(&self, plans: &[Plan]) -> Rows;

    /// Results for tool calls that the forked run never made.
    fn known_results(&self) -> Vec<KnownResult> {
        Vec::new()
    }

    fn run(&self, scheduler: &mut Scheduler) -> Result<Conclusion, Halt>;
}

/// A checked experiment. Making one runs nothing, sends nothing and writes nothing.
pub struct Experiment {
    /// What the experiment will do, which the user agrees to before it runs.
    pub preview: Rows,
    trace: Trace,
    record: Record,
    checks: Checks,
    limits: Limits,
    method: Box<dyn Method>,
    code: Code,
    /// The fingerprint of `code` when the experiment was planned.
    fingerprint: Option<String>,
    /// Says so if the user goes on although the code's surroundings have changed.
    changed_surroundings: Option<String>,
    /// Whether trials work on the user's own files, and so may change them.
    works_in_place: bool,
    planned: SystemTime,
}

impl Experiment {
    /// Plans an experiment. Unless `fresh` is set, it continues an unfinished one that has the same
    /// spec and the same code. If `view` is narrowed to one conversation, the experiment is about
    /// that conversation.
    pub fn plan(view: &Trace, spec: &Spec, limits: Limits, fresh: bool) -> Result<Self> {
        let conversation = spec.conversation.clone().or(view.conversation().map(String::from));
        let trace = &view.whole();
        let spec = &Spec { conversation, ..spec.clone() };
        let masked_spec = journal::masked(trace, spec);
        let all = Record::all(trace);
        let running = |record: &Record| {
            let own = |branch: &&Branch| branch.experiment.as_ref() == Some(&record.name);
            trace.branches().iter().filter(own).any(|b| trace.state(b) == BranchState::Recording)
        };
        let same = all.iter().rfind(|record| record.spec == masked_spec);
        let unfinished = same.filter(|record| !fresh && !record.is_finished() && !running(record));
        let mut names = (1..).map(|number| format!("{}-{number}", spec.design.kind()));
        let name = names.find(|name| all.iter().all(|record| record.name != *name));
        let record = Record::new(name.unwrap_or_default(), masked_spec);
        let mut experiment = Self::prepare(trace, spec, record, limits)?;
        match unfinished {
            Some(earlier) if earlier.code == experiment.fingerprint => {
                match experiment.surroundings_changed_since(earlier) {
                    None => experiment.continue_from(earlier.clone()),
                    Some(change) => {
                        let why = format!("{change}: its trials count only if you resume it");
                        experiment.preview.insert(1, ("starts anew", why));
                    }
                }
            }
            Some(earlier) => {
                let why =
                    format!("{} may have run other code: its trials do not count", earlier.name);
                experiment.preview.insert(1, ("starts anew", why));
            }
            None => {}
        }
        Ok(experiment)
    }

    pub fn resume(trace: &Trace, record: Record, limits: Limits) -> Result<Self> {
        if record.is_finished() {
            return Err(Error::new(format!("`{}` has finished", record.name))
                .hint("start a new experiment for more trials"));
        }
        let mut experiment = Self::prepare(trace, &record.spec, record.clone(), limits)?;
        if record.code.is_some() && record.code != experiment.fingerprint {
            return Err(code_changed(&record));
        }
        if record.code != experiment.fingerprint {
            let doubt = "it is not known whether its earlier trials ran the present code";
            experiment.preview.push(("warning", doubt.into()));
        }
        if let Some(change) = experiment.surroundings_changed_since(&record) {
            let doubt = format!("{change}, so its trials may not be alike");
            experiment.preview.push(("warning", doubt.clone()));
            experiment.changed_surroundings = Some(doubt);
        }
        experiment.continue_from(record);
        Ok(experiment)
    }

    fn surroundings_changed_since(&self, record: &Record) -> Option<String> {
        let kinds =
            self.code.surroundings(self.trace.salt()).changes_since(&record.surroundings)?;
        Some(format!("{kinds} have changed since {} ran", record.name))
    }

    fn continue_from(&mut self, record: Record) {
        self.preview[0] = ("experiment", record.name.clone());
        if !record.trials.is_empty() {
            let done = plural(record.counted_trials().count(), "trial");
            self.preview.insert(1, ("resumes", format!("after {done}, which are not run again")));
        }
        self.record = record;
    }

    fn prepare(trace: &Trace, spec: &Spec, record: Record, limits: Limits) -> Result<Self> {
        let planned = SystemTime::now();
        let branch = trace.branch(spec.branch).ok_or_else(|| missing_branch(&record))?;
        let subject = &spec.subject(trace, branch)?;
        let checks = Checks::at(&spec.checks, subject, branch, spec.design.step().unwrap_or(1))?;
        if checks.is_empty() && !matches!(spec.design, Design::Trials { .. }) {
            return Err(Error::new(format!("{} needs a check", spec.design.kind()))
                .hint("say what a good run does, as in not-contains:TEXT"));
        }
        let method: Box<dyn Method> = match &spec.design {
            Design::Trials { step, count, variants } => {
                Box::new(trials::Trials::new(spec, *step, *count, variants)?)
            }
            Design::Blame { good } => {
                Box::new(blame::Blame::new(subject, branch, spec, good.as_ref(), &checks)?)
            }
            Design::Proof { suspects, good } => Box::new(blame::Proof::new(
                (subject, branch),
                spec,
                suspects,
                good.as_ref(),
                &checks,
            )?),
            Design::Shrink { step, model } => {
                Box::new(shrink::Shrink::new(trace, branch, spec, *step, model.clone())?)
            }
        };
        let examples = method.examples();
        let plans = examples.iter().map(|arm| Plan::fork(trace, &arm.fork_options));
        let plans = plans.collect::<Result<Vec<_>>>()?;
        let mut preview = vec![("experiment", record.name.clone())];
        preview.extend(method.rows(&plans));
        preview.extend(checks.rows());
        preview.extend(checks.doubts(subject, branch).into_iter().map(|doubt| ("warning", doubt)));
        preview.extend(effects(&plans));
        preview.extend(limits.rows());
        let jobs = if plans.iter().any(shares_files) { 1 } else { limits.jobs };
        let limits = Limits { jobs, ..limits };
        plans.iter().try_for_each(Plan::check)?;
        let code = Code::of(&plans, &checks.scripts())?;
        Ok(Self {
            preview,
            trace: trace.clone(),
            record,
            checks,
            limits,
            method,
            fingerprint: code.fingerprint(trace.salt()),
            code,
            changed_surroundings: None,
            planned,
            works_in_place: plans.iter().any(|plan| !plan.preview.in_copy),
        })
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Returns the trace that the experiment adds to. An imported log is saved in `workspace`
    /// first.
    pub fn keep(&mut self, workspace: Option<&str>) -> Result<Trace> {
        self.trace = crate::workspace_paths::keep(&self.trace, workspace)?;
        Ok(self.trace.clone())
    }

    /// Blocks until the experiment ends or is stopped. Either way, every verdict is then in the
    /// trace.
    pub fn run(self, cancel: Cancel, listener: Listener) -> Result<Record> {
        let salt = self.trace.salt();
        // The user may have edited the code while the preview waited for an answer.
        let code_watch = CodeWatch::start(self.code.read_by_trials.iter().cloned(), self.planned);
        let at_start = self.code.fingerprint(salt);
        if at_start != self.fingerprint && !self.record.trials.is_empty() {
            return Err(code_changed(&self.record));
        }
        let mut journal = Journal::open(&self.trace, self.record)?;
        if let Some(fingerprint) = &at_start {
            journal.add(Entry::Code(fingerprint.clone()))?;
        }
        // Once they have changed, the first ones stay on record, so that each resume says so.
        let notes_surroundings = at_start.is_some() && self.changed_surroundings.is_none();
        if notes_surroundings {
            journal.add(Entry::Surroundings(self.code.surroundings(salt)))?;
        }
        let context = TrialContext {
            trace: Mutex::new(self.trace),
            judge_calls: self.checks.judge_calls(),
            checks: self.checks,
            known_results: self.method.known_results().into(),
            prices: Prices::load()?,
            cancel,
            listener,
            warned: Default::default(),
        };
        let mut scheduler = Scheduler::new(context, journal, self.limits, code_watch);
        let stopped = |why: &str| Conclusion {
            stopped: Some(why.into()),
            ..Conclusion::new(format!("stopped early: {why}"))
        };
        let (mut conclusion, failure) = match self.method.run(&mut scheduler) {
            Ok(conclusion) => (conclusion, None),
            Err(Halt::Stopped(why)) => (stopped(&why), None),
            Err(Halt::Error(error)) => (stopped(&error.message), Some(error)),
        };
        conclusion.notes.extend(self.changed_surroundings);
        if self.works_in_place && notes_surroundings {
            scheduler.journal.add(Entry::Surroundings(self.code.surroundings(salt)))?;
        }
        if self.works_in_place
            && let Some(at_end) = self.code.fingerprint(salt)
            && at_start.as_ref() != Some(&at_end)
        {
            // What the trials wrote themselves must not keep the experiment from resuming.
            scheduler.journal.add(Entry::Code(at_end))?;
        }
        let record = scheduler.journal.close(conclusion)?;
        match failure {
            Some(error) => Err(error),
            None => Ok(record),
        }
    }
}

fn code_changed(record: &Record) -> Error {
    Error::new(format!("the code has changed since `{}` began", record.name))
        .hint("start a new experiment; files that git ignores do not count as code")
}

fn missing_branch(record: &Record) -> Error {
    Error::new(format!("the branch that `{}` is about is not in this trace", record.name))
        .hint("start a new experiment")
}

fn reruns_agent(plan: &Plan) -> bool {
    plan.preview.mode == Some(Mode::Agent)
}

fn shares_files(plan: &Plan) -> bool {
    reruns_agent(plan) && !plan.preview.in_copy
}

/// What the plans run and where they send keys, each thing once.
fn effects(plans: &[Plan]) -> Rows {
    let mut rows = Rows::new();
    for row in plans.iter().flat_map(|plan| plan.preview.effects()) {
        if !rows.contains(&row) {
            rows.push(row);
        }
    }
    if !plans.iter().any(reruns_agent) {
        rows.insert(0, ("mode", "model: no program runs, and tools give recorded results".into()));
    } else if plans.iter().any(shares_files) {
        rows.push(("files", "trials run in the folder itself, one at a time".into()));
    }
    rows
}

/// `calls` live calls in words, with their cost at the rate that `plan` expects.
fn budget(calls: usize, plan: Option<&Plan>) -> String {
    let cost = plan.and_then(|Plan { preview, .. }| {
        preview.estimated_cost.times(calls as f64 / preview.estimated_calls.max(1) as f64).text()
    });
    let cost = cost.map(|cost| format!(", {cost}")).unwrap_or_default();
    format!("{}{cost}", plural(calls, "live call"))
}

/// How many live calls one trial of `plan` is likely to make.
fn calls_per_trial(plan: &Plan, depth: Option<usize>) -> usize {
    plan.preview.estimated_calls.min(depth.unwrap_or(crate::run::DEFAULT_STEP_LIMIT))
}
