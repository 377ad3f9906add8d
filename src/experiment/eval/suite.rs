//! Running a folder of cases.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use tempfile::TempDir;

use super::case::{self, Case};
use super::learning::{self, Learning};
use super::offline::Replay;
use super::recording;
use super::result::{CaseResult, CaseStatus};
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::text::{plural, shell_words};
use crate::experiment::check::{State, nearest_call};
use crate::experiment::*;
use crate::run::{OnDiverge, RerunOptions};
use crate::store::Trace;
use crate::trace::{Change, Mode};

/// What is done with each case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Offline,
    Live,
    /// Live, and each case that passes gets one of its passing trials as its recording.
    Update,
    LearnNoise,
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub purpose: Purpose,
    /// `trials`, `timeout` and `upstream` replace each case's own settings.
    pub trials: Option<usize>,
    pub timeout: Option<u64>,
    pub upstream: Option<String>,
    /// The servers and sockets that are allowed in addition to each case's own.
    pub allow: Vec<String>,
    pub no_sandbox: bool,
    /// The caps hold for all cases together.
    pub limits: Limits,
    /// Where the trials of a case that does not pass are kept.
    pub workspace: Option<String>,
}

pub enum Update {
    /// A case, and how far it has come.
    Running(String, String),
    Warning(String),
    Ended(Box<CaseResult>),
}

/// Trials in a private copy of the recording, which stays as it is.
struct Live {
    case: Case,
    experiment: Experiment,
    copy: PathBuf,
    _folder: TempDir,
}

enum Task {
    Replay(Box<Replay>),
    Live(Box<Live>),
    Learn(Learning),
    /// The case is invalid or skipped, so its result is known without running it.
    Settled(Box<CaseResult>),
}

/// Checked cases. Making one runs nothing and sends nothing.
pub struct Suite {
    /// What the suite will do, for the user to agree to. It is empty if nothing will run.
    pub preview: Rows,
    options: Options,
    tasks: Vec<(String, Task)>,
}

impl Suite {
    pub fn plan(path: &Path, options: Options) -> Result<Self> {
        let mut preview = Rows::new();
        let mut tasks = Vec::new();
        for (name, file) in case::find(path)? {
            let invalid =
                |error| Task::Settled(CaseResult::of_error(CaseStatus::Invalid, error).into());
            let task = Task::plan(&file, &options).unwrap_or_else(invalid);
            let rows = match &task {
                Task::Replay(replay) => replay.rows(),
                Task::Live(live) => live.rows(),
                Task::Learn(learning) => learning.rows(),
                Task::Settled(_) => Rows::new(),
            };
            for row in rows {
                match row.0 {
                    "experiment" | "expect" => {}
                    "trials" => preview.push((row.0, format!("{name}: {}", row.1))),
                    _ if preview.contains(&row) => {}
                    _ => preview.push(row),
                }
            }
            tasks.push((name, task));
        }
        if !preview.is_empty() {
            let how = match options.purpose {
                Purpose::Offline => "offline, with no live call",
                Purpose::Live | Purpose::Update => "live",
                Purpose::LearnNoise => {
                    "rerun once or twice to learn what varies, with no live call"
                }
            };
            preview.sort_by_key(|(label, _)| *label != "trials");
            preview.insert(0, ("evals", format!("{}, {how}", plural(tasks.len(), "case"))));
        }
        Ok(Self { preview, options, tasks })
    }

    pub fn names(&self) -> Vec<String> {
        self.tasks.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn run(
        mut self,
        cancel: &Cancel,
        listener: impl Fn(Update) + Send + Sync + 'static,
    ) -> Vec<CaseResult> {
        let listener = Arc::new(listener);
        let mut results = Vec::new();
        for (name, task) in self.tasks {
            listener(Update::Running(name.clone(), String::new()));
            let started = Instant::now();
            let result = match task {
                Task::Settled(result) => Ok(*result),
                _ if cancel.is_cancelled() => Err(Error::new("not run: it was interrupted")),
                Task::Replay(replay) => offline_result(&replay, cancel),
                Task::Learn(learning) => learning.run(cancel),
                Task::Live(live) => {
                    let (listener, name) = (listener.clone(), name.clone());
                    let relay = move |progress: Progress| match progress {
                        Progress::Trial(record) => {
                            listener(Update::Running(name.clone(), record.headline()));
                        }
                        Progress::Warning(warning) => listener(Update::Warning(warning.into())),
                        Progress::Phase(_) => {}
                    };
                    live.run(&mut self.options, cancel, Arc::new(relay))
                }
            };
            let result = CaseResult {
                case: name,
                duration_ms: started.elapsed().as_millis() as u64,
                ..result.unwrap_or_else(|error| CaseResult::of_error(CaseStatus::Errored, error))
            };
            listener(Update::Ended(result.clone().into()));
            results.push(result);
        }
        results
    }
}

impl Task {
    fn plan(file: &Path, options: &Options) -> Result<Self> {
        let mut case = Case::read(file)?;
        case.settings.timeout = options.timeout.or(case.settings.timeout);
        case.settings.allow.extend(options.allow.clone());
        case.no_sandbox = options.no_sandbox;
        let skipped = |why| Self::Settled(CaseResult::new(CaseStatus::Skipped, why).into());
        Ok(match options.purpose {
            Purpose::Live | Purpose::Update => Self::Live(Live::plan(case, options)?.into()),
            Purpose::Offline if case.runs_agent() => Self::Replay(Replay::plan(case)?.into()),
            Purpose::Offline => skipped("it runs no command, so only --live can test it"),
            Purpose::LearnNoise => match Learning::obstacle(&case) {
                Some(why) => skipped(why),
                None => Self::Learn(Learning::plan(&case)?),
            },
        })
    }
}

fn offline_result(replay: &Replay, cancel: &Cancel) -> Result<CaseResult> {
    let (verdict, divergence) = replay.run(cancel)?;
    let status = match verdict.state {
        State::Passed => CaseStatus::Passed,
        State::Unchecked => CaseStatus::Skipped,
        State::Failed | State::Incomplete => CaseStatus::Failed,
        State::Errored => CaseStatus::Errored,
    };
    let agent_differs = divergence.is_some() && status != CaseStatus::Errored;
    let hint = agent_differs.then(|| {
        replay.advise(
            "if the change is meant, `retake eval run --update` tries it live and records it again; \
             if that part varies from run to run, `retake eval learn` writes that into the case",
        )
    });
    let result = CaseResult::new(status, verdict.reason);
    Ok(CaseResult { divergence, hint, was_replayed: true, ..result })
}

impl Live {
    fn plan(case: Case, options: &Options) -> Result<Self> {
        let Case { settings, recording, branch, .. } = &case;
        let failed = |cause| Error::file("copy", recording.path(), &cause);
        let folder = TempDir::new().map_err(failed)?;
        let copy = folder.path().join(recording.path().file_name().unwrap_or_default());
        recording::save(recording, branch, &copy, Default::default(), true)?;
        let trace = Trace::open(&copy)?;
        let mut changes = Vec::from_iter(settings.model.clone().map(Change::Model));
        if let Some(file) = &settings.system_file {
            let text = std::fs::read_to_string(file);
            changes.push(Change::System(text.map_err(|cause| Error::file("read", file, &cause))?));
        }
        // An updated recording can be shorter than the one that the step was picked in.
        let call = nearest_call(recording, branch, settings.step);
        let step = call.map_or(settings.step, |(number, _)| number);
        let count = options.trials.unwrap_or(settings.trials);
        let variants = vec![Variant { label: "live".into(), changes }];
        let rerun = RerunOptions {
            upstream: options.upstream.clone().or(settings.upstream.clone()),
            on_diverge: OnDiverge::Live,
            ..case.rerun()
        };
        let design = Design::Trials { step, count, variants };
        let spec = Spec {
            mode: Some(if case.runs_agent() { Mode::Agent } else { Mode::Model }),
            rerun,
            ..Spec::new(trace.pick_branch(None)?.id, design, settings.expect.clone())
        };
        let experiment = Experiment::plan(&trace, &spec, options.limits, true)?;
        Ok(Self { case, experiment, copy, _folder: folder })
    }

    fn rows(&self) -> Rows {
        let file = self.case.settings.system_file.as_ref();
        let sent = file.map(|file| ("sends", format!("{} as the system prompt", file.display())));
        self.experiment.preview.iter().cloned().chain(sent).collect()
    }

    /// Runs the trials, and takes what they spend off the caps in `options`.
    fn run(
        mut self,
        options: &mut Options,
        cancel: &Cancel,
        listener: Listener,
    ) -> Result<CaseResult> {
        self.experiment.limits = Limits { jobs: self.experiment.limits.jobs, ..options.limits };
        let record = self.experiment.run(cancel.clone(), listener)?;
        options.limits = options.limits.less(record.spent());
        let arm = record.main_arm();
        let threshold = self.case.settings.threshold;
        let status = match record.state_at(threshold) {
            State::Passed => CaseStatus::Passed,
            State::Failed => CaseStatus::Failed,
            _ => CaseStatus::Errored,
        };
        let mut detail = format!("{}, {:.0}% needed", record.headline(), threshold * 100.0);
        let mut result = CaseResult::new(status, "");
        if status != CaseStatus::Passed && !record.trials.is_empty() {
            let groups = arm.iter().flat_map(|arm| &arm.outcomes);
            let worst = groups.map(|group| &group.reason).find(|reason| !reason.is_empty());
            if let Some(reason) = worst {
                detail += &format!("; {reason}");
            }
            let stem = self.copy.file_stem().unwrap_or_default().to_string_lossy();
            let kept = crate::workspace_paths::new_trace_path(options.workspace.as_deref(), &stem)?;
            std::fs::copy(&self.copy, &kept)
                .map_err(|cause| Error::file("write", &kept, &cause))?;
            let open = shell_words(&["retake".into(), kept.display().to_string()]);
            result.hint = Some(format!("see its trials: {open}"));
            result.trace = Some(kept);
        } else if options.purpose == Purpose::Update && self.case.runs_agent() {
            let trace = Trace::open(&self.copy)?;
            let passing = record.counted_trials().find(|trial| trial.is(State::Passed));
            if let Some(branch) = passing.and_then(|trial| trace.branch(trial.branch)) {
                let (path, plaintext) = (self.case.recording.path(), self.case.settings.plaintext);
                let note = recording::save(&trace, branch, path, Default::default(), plaintext)?;
                detail += "; recorded again";
                detail.extend(note.map(|note| format!("; {note}")));
                detail += &learn_again(&self.case, cancel)?;
            }
        }
        Ok(CaseResult { detail, live: arm, ..result })
    }
}

/// Learns the noise again, since it has other values in a new recording. Returns a clause for the
/// case's result.
fn learn_again(replaced: &Case, cancel: &Cancel) -> Result<String> {
    learning::forget_recorded_values(replaced)?;
    let mut case = Case::read(&replaced.file)?;
    case.settings.timeout = replaced.settings.timeout;
    case.settings.allow = replaced.settings.allow.clone();
    case.no_sandbox = replaced.no_sandbox;
    if Learning::obstacle(&case).is_some() {
        return Ok(String::new());
    }
    Ok(format!("; {}", Learning::plan(&case)?.run(cancel)?.detail))
}
