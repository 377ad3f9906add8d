//! Turns a group of failed runs into eval cases, one for each run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::review::{Category, Example};
use crate::analysis::diagnose::{Known, diagnose};
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::text::plural;
use crate::experiment::check::{Checks, Span, State};
use crate::experiment::eval::{DEFAULT_FOLDER, Draft, Settings};
use crate::store::Trace;
use crate::trace::Branch;

pub const DEFAULT_COUNT: usize = 20;
const NAME_CHARACTERS: usize = 60;
/// This many characters of a run's id tell apart the cases of two files with one name.
const ID_CHARACTERS: usize = 6;

#[derive(Debug, Clone)]
pub struct CaseOptions {
    /// The cases go into a folder under this one, which is named after the group.
    pub folder: PathBuf,
    /// What a good run does. Default: what each run's diagnosis says.
    pub checks: Vec<String>,
    /// The model for live trials. Default: each run's own.
    pub model: Option<String>,
    /// The most cases to write.
    pub count: usize,
}

impl Default for CaseOptions {
    fn default() -> Self {
        Self {
            folder: DEFAULT_FOLDER.into(),
            checks: Vec::new(),
            model: None,
            count: DEFAULT_COUNT,
        }
    }
}

/// What became of one run.
#[derive(Debug, Clone, Serialize)]
pub struct CaseReport {
    /// `FILE@BRANCH`.
    pub run: String,
    pub file: Option<PathBuf>,
    pub step: Option<usize>,
    pub checks: Vec<String>,
    /// What the author of the case should know, or why there is none.
    pub notes: Vec<String>,
    /// Whether the run would have got a case if a check had been given.
    #[serde(skip)]
    pub lacks_check: bool,
}

#[derive(Debug, Clone)]
pub struct Cases {
    pub folder: PathBuf,
    pub made: Vec<CaseReport>,
    /// How many runs were not looked at, because enough cases had been written.
    pub left: usize,
}

impl Cases {
    pub fn written(&self) -> usize {
        self.made.iter().filter(|made| made.file.is_some()).count()
    }

    pub fn summary(&self) -> String {
        let mut text =
            format!("Wrote {} in {}", plural(self.written(), "case"), self.folder.display());
        let skipped = self.made.len() - self.written();
        if skipped > 0 {
            text += &format!(", and skipped {}", plural(skipped, "run"));
        }
        if self.left > 0 {
            text += &format!(". Do it again for the other {}", plural(self.left, "run"));
        }
        text + "."
    }

    /// What the author of the cases should know, each thing once.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for note in self.made.iter().filter(|made| made.file.is_some()).flat_map(|made| &made.notes)
        {
            if !remarks.contains(note) {
                remarks.push(note.clone());
            }
        }
        remarks
    }
}

pub fn folder_of(category: &Category, options: &CaseOptions) -> PathBuf {
    options.folder.join(file_name(&category.tag))
}

/// Writes a case for each run of `category`, without running anything or calling a model. A run
/// that has its case already is skipped, so doing this again adds only what is new.
pub fn write(category: &Category, options: &CaseOptions, cancel: &Cancel) -> Result<Cases> {
    let mut cases = Cases { folder: folder_of(category, options), made: Vec::new(), left: 0 };
    let mut traces = BTreeMap::<&Path, Result<Trace>>::new();
    let mut written = 0;
    // A tag can be on several steps of a run, of which the first stands for the run.
    for same_run in category.examples.chunk_by(|one, other| one.run.id == other.run.id) {
        cancel.check()?;
        if written == options.count {
            cases.left += 1;
            continue;
        }
        let example = same_run.iter().find(|it| it.step.is_some()).unwrap_or(&same_run[0]);
        let path = example.run.trace.as_path();
        let trace = traces.entry(path).or_insert_with(|| crate::import::open(path)).clone();
        let mut made = CaseReport {
            run: example.run.address(),
            file: None,
            step: example.step,
            checks: options.checks.clone(),
            notes: Vec::new(),
            lacks_check: false,
        };
        match trace
            .and_then(|trace| save(&trace, example, (options, &cases.folder), &mut made, cancel))
        {
            Ok(()) => written += 1,
            Err(error) => made.notes = vec![error.message],
        }
        cases.made.push(made);
    }
    Ok(cases)
}

fn save(
    trace: &Trace,
    example: &Example,
    (options, folder): (&CaseOptions, &Path),
    made: &mut CaseReport,
    cancel: &Cancel,
) -> Result<()> {
    let run = &example.run;
    let id: String = run.id.chars().take(ID_CHARACTERS).collect();
    let name = format!("{}-{id}", file_name(&run.name()));
    if folder.join(format!("{name}.toml")).exists() {
        return Err(Error::new(format!("it has a case already, {name}")));
    }
    let branch = trace.pick_branch(Some(&run.branch))?;
    let diagnosis = diagnose(trace, branch, Known { failed: true, ..Known::default() }, cancel)?;
    made.step = made.step.or(diagnosis.suspects.first().map(|suspect| suspect.step));
    let step = made.step.ok_or_else(|| Error::new("it has no suspect to start a case at"))?;
    if made.checks.is_empty() {
        made.checks = checks_from(step, diagnosis.checks, &trace.around(branch.id, step), branch)?;
        made.lacks_check = made.checks.is_empty();
    }
    if made.lacks_check {
        return Err(Error::new("its trace does not say what a good run does, so it needs a check"));
    }
    let settings = Settings {
        step,
        expect: made.checks.clone(),
        model: options.model.clone(),
        ..Settings::default()
    };
    let draft = Draft {
        name: Some(name),
        folder: folder.into(),
        settings,
        all_conversations: false,
        with_joined: false,
        files: Vec::new(),
    };
    let (file, notes) = draft.save(trace, branch)?;
    made.file = Some(file);
    made.notes = notes;
    if options.model.is_none() && run.model.is_none() {
        made.notes.push("its log names no model, so set `model` in the case before it runs".into());
    }
    Ok(())
}

/// Picks those of a whole run's checks that suit a case which starts at `step`. Calls count only
/// from that step, so a check that an earlier call met is dropped. If the run passes all the checks
/// that are left, they would not catch its failure, and the result is empty.
fn checks_from(
    step: usize,
    checks: Vec<String>,
    trace: &Trace,
    branch: &Branch,
) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    let mut catches_the_failure = false;
    for check in checks {
        let parsed = Checks::at(std::slice::from_ref(&check), trace, branch, step)?;
        let passes_from = |step| -> Result<bool> {
            Ok(parsed.judge_recorded(trace, branch, Span::From(step))?.state == State::Passed)
        };
        let passes = passes_from(step)?;
        if passes || !passes_from(1)? {
            catches_the_failure |= !passes;
            kept.push(check);
        }
    }
    Ok(if catches_the_failure { kept } else { Vec::new() })
}

/// A tag or a run's name comes from a trace, so it must not be able to name another folder.
fn file_name(text: &str) -> String {
    let safe = |letter: char| if letter.is_alphanumeric() || letter == '_' { letter } else { '-' };
    text.chars().take(NAME_CHARACTERS).map(safe).collect()
}
