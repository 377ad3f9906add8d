//! An experiment's plan, verdicts and conclusion, as records appended to its trace.

use serde::{Deserialize, Serialize};

use super::check::{State, Verdict};
use super::spec::Spec;
use super::surroundings::Surroundings;
use crate::base::clock;
use crate::base::error::{Error, Result};
use crate::protocol::price::Cost;
use crate::secrets::Masker;
use crate::store::{Trace, Writer};
use crate::trace::{Annotation, BranchId, Remark};

const TOPIC: &str = "experiment";

/// What live calls used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spent {
    /// The agent's live calls, which include retries but not the calls of judges.
    pub live_calls: usize,
    pub judge_calls: usize,
    pub input_tokens: u64,
    pub output_tokens: u64,
    #[serde(flatten)]
    pub cost: Cost,
}

impl Spent {
    pub fn calls(self) -> usize {
        self.live_calls.saturating_add(self.judge_calls)
    }

    #[must_use]
    pub fn plus(mut self, other: Self) -> Self {
        self.cost += other.cost;
        Self {
            live_calls: self.live_calls.saturating_add(other.live_calls),
            judge_calls: self.judge_calls.saturating_add(other.judge_calls),
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost: self.cost,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// The label of the intervention that it is a trial of.
    pub arm: String,
    pub step: usize,
    pub branch: BranchId,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub outcome: String,
    /// A digest of the outcome, which is equal for trials that did the same.
    pub digest: String,
    pub spent: Spent,
    /// Whether an interruption or a cap ended the trial, or its code changed. It then counts only
    /// towards what was spent.
    pub cut: bool,
}

impl Trial {
    pub fn is(&self, state: State) -> bool {
        self.verdict.state == state
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conclusion {
    pub headline: String,
    pub notes: Vec<String>,
    /// Why the experiment stopped before its end, if it did. It can then be resumed.
    pub stopped: Option<String>,
    /// The step that blame or a proof names.
    pub culprit: Option<usize>,
    /// The trial that shows the result best.
    pub exhibit: Option<BranchId>,
    pub kept: Option<Kept>,
}

impl Conclusion {
    pub(super) fn new(headline: impl Into<String>) -> Self {
        Self { headline: headline.into(), ..Self::default() }
    }

    #[must_use]
    pub(super) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }
}

/// What is left of a shrunk context.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    /// The messages that are left, by their numbers in the original context.
    pub messages: Vec<usize>,
    pub tools: Vec<String>,
}

/// All that a trace holds of one experiment.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    pub name: String,
    pub spec: Spec,
    /// The fingerprint of the code that its trials ran. Absent if they ran none, and in a journal
    /// of version 0.1.0.
    pub code: Option<String>,
    /// What that code found around it when the trials ran.
    pub surroundings: Surroundings,
    pub trials: Vec<Trial>,
    /// There is no conclusion while the experiment runs, or after a crash.
    pub conclusion: Option<Conclusion>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Entry {
    Plan(Box<Spec>),
    Code(String),
    Surroundings(Surroundings),
    Trial(Trial),
    Conclusion(Conclusion),
}

impl Entry {
    /// The branch that the entry names. Copying a trace gives its branches new ids, but does not
    /// rewrite this JSON, so `read` replaces the id with that of the annotation's branch.
    fn branch(&mut self) -> Option<&mut BranchId> {
        match self {
            Self::Plan(spec) => Some(&mut spec.branch),
            Self::Code(_) | Self::Surroundings(_) => None,
            Self::Trial(trial) => Some(&mut trial.branch),
            Self::Conclusion(conclusion) => conclusion.exhibit.as_mut(),
        }
    }

    /// The entry that an annotation holds, if any, with the name of its experiment.
    fn read(annotation: &Annotation) -> Option<(String, Self)> {
        let Remark::Data { topic, json } = &annotation.content else { return None };
        if topic != TOPIC {
            return None;
        }
        let (name, mut entry): (String, Self) = serde_json::from_str(json).ok()?;
        if let Some(branch) = entry.branch() {
            *branch = annotation.branch;
        }
        Some((name, entry))
    }
}

impl Record {
    /// The experiments of a trace, in the order they were started. Entries that only a later
    /// version can read are skipped.
    pub fn all(trace: &Trace) -> Vec<Self> {
        let mut records = Vec::<Self>::new();
        for (name, entry) in trace.annotations().iter().filter_map(Entry::read) {
            match (records.iter_mut().rfind(|record| record.name == name), entry) {
                (Some(record), entry) => record.apply(entry),
                (None, Entry::Plan(spec)) => records.push(Self::new(name, *spec)),
                (None, _) => {}
            }
        }
        records
    }

    pub fn named(trace: &Trace, name: &str) -> Result<Self> {
        Self::all(trace).into_iter().find(|record| record.name == name).ok_or_else(|| {
            Error::new(format!("no experiment is called `{name}`"))
                .hint(format!("list them with `retake experiments {}`", trace.path().display()))
        })
    }

    pub(super) fn new(name: String, spec: Spec) -> Self {
        let surroundings = Surroundings::default();
        Self { name, spec, code: None, surroundings, trials: Vec::new(), conclusion: None }
    }

    fn apply(&mut self, entry: Entry) {
        self.conclusion = None;
        match entry {
            Entry::Plan(_) => {}
            Entry::Code(fingerprint) => self.code = Some(fingerprint),
            Entry::Surroundings(surroundings) => self.surroundings = surroundings,
            Entry::Trial(trial) => self.trials.push(trial),
            Entry::Conclusion(conclusion) => self.conclusion = Some(conclusion),
        }
    }

    pub fn is_finished(&self) -> bool {
        self.conclusion.as_ref().is_some_and(|conclusion| conclusion.stopped.is_none())
    }

    /// The trials that count, which are those that no interruption or cap cut short.
    pub fn counted_trials(&self) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(|trial| !trial.cut)
    }

    pub fn spent(&self) -> Spent {
        self.trials.iter().fold(Spent::default(), |sum, trial| sum.plus(trial.spent))
    }
}

/// `spec` with its secrets masked, as a trace keeps it. An edit, a command or a URL can hold a key.
pub(super) fn masked(trace: &Trace, spec: &Spec) -> Spec {
    let mut masker = Masker::new(trace.salt());
    let mut spec = spec.clone();
    spec.rerun.command = spec.rerun.command.map(|command| masker.mask_command(&command));
    spec.rerun.upstream = spec.rerun.upstream.map(|url| masker.mask_text(&url));
    let json = serde_json::to_vec(&spec).unwrap_or_default();
    serde_json::from_slice(&masker.mask(&json)).unwrap_or(spec)
}

pub(super) struct Journal {
    writer: Writer,
    masker: Masker,
    pub record: Record,
}

impl Journal {
    pub fn open(trace: &Trace, record: Record) -> Result<Self> {
        let plan = Entry::Plan(record.spec.clone().into());
        let mut journal =
            Self { writer: Writer::append(trace)?, masker: Masker::new(trace.salt()), record };
        journal.add(plan)?;
        Ok(journal)
    }

    pub fn add(&mut self, mut entry: Entry) -> Result<()> {
        let json = serde_json::to_vec(&(&self.record.name, &entry))
            .map_err(|cause| Error::new(format!("cannot save the experiment: {cause}")))?;
        let json = String::from_utf8_lossy(&self.masker.mask(&json)).into_owned();
        self.writer.annotate(Annotation {
            branch: entry.branch().map_or(self.record.spec.branch, |branch| *branch),
            step: None,
            time: clock::now(),
            content: Remark::Data { topic: TOPIC.into(), json },
        });
        self.record.apply(entry);
        self.writer.flush()
    }

    pub fn close(mut self, conclusion: Conclusion) -> Result<Record> {
        self.add(Entry::Conclusion(conclusion))?;
        self.writer.finish()?;
        Ok(self.record)
    }
}
