//! From a key to a running experiment: the form, the preview, and the job.

use std::num::NonZeroUsize;
use std::sync::Arc;

use super::form::Form;
use super::suspects::Suspects;
use super::{KnownExperiments, board};
use crate::analysis::diagnose::Diagnosis;
use crate::analysis::notes::Notes;
use crate::base::text::plural;
use crate::experiment::check::{Span as Judged, State};
use crate::experiment::*;
use crate::trace::{Branch, Kind, Mode};
use crate::tui::jobs::Job;
use crate::tui::kit::*;

/// The check that came with the command, or else those of the latest experiment that had any.
pub fn first_checks(app: &App, typed: &str) -> Vec<String> {
    if !typed.is_empty() {
        return vec![typed.into()];
    }
    let records =
        app.peek::<KnownExperiments>().into_iter().flat_map(|known| known.records.iter().rev());
    let mut checks = records.map(|record| &record.spec.checks);
    checks.find(|checks| !checks.is_empty()).cloned().unwrap_or_default()
}

const VARIANT_HELP: &str =
    "a label and edits of `retake fork`, as in: terse=--system \"Be brief.\"";
const TRIAL_MODEL_HELP: &str = "send the trials to another model, as NAME or PROVIDER/NAME";
pub const TODAYS_FILE: &str = "today's file";
const IN_PLACE: &str = "agent, with no copy";

pub fn in_place(form: &Form) -> bool {
    form.answer("mode") == Some(IN_PLACE)
}

pub fn with_mode(form: Form) -> Form {
    let Selection { trace, branch, .. } = &form.selection;
    let has_command = trace.command(branch.id).is_some();
    let modes: &[_] = if has_command { &["agent", "model", IN_PLACE] } else { &[] };
    form.offer(
        "mode",
        modes,
        "agent reruns the command in a copy of its folder; model only calls the model",
    )
}

pub fn mode(form: &Form) -> Option<Mode> {
    (form.answer("mode") == Some("model")).then_some(Mode::Model)
}

fn with_depth(form: Form) -> Form {
    form.ask("depth", "", "end each trial after this many live calls")
}

pub fn with_todays_files(form: Form) -> Form {
    form.ask_many(TODAYS_FILE, "a file to take as it is now, such as CLAUDE.md")
}

fn with_caps(form: Form) -> Form {
    form.ask("max calls", "", "stop before more live calls than this; it can go on later")
        .ask("max cost", "", "stop before a trial that would take the cost past this many dollars")
        .ask(
            "at a time",
            "",
            "how many trials run at once, if each has a copy; otherwise it is one",
        )
}

pub fn trials(app: &mut App, check: &str) -> Result<()> {
    let selection = app.selection()?;
    let step = selection.number;
    let edits = selection.changes.len();
    let title = match edits {
        0 => format!("Trials of step {step}"),
        _ => format!("Trials of step {step}, with {}", plural(edits, "edit")),
    };
    let submit = move |form: &Form, app: &mut App| {
        let models = form.answer("models").unwrap_or_default().split([',', ' ']);
        let models: Vec<_> = models.filter(|name| !name.is_empty()).map(String::from).collect();
        let compare = form.answer("compare") != Some("no");
        let others = form.answers("variant").into_iter().map(|text| {
            Variant::parse(&text)
                .map_err(|why| Error::new(format!("variant `{text}`: {why}")).hint(VARIANT_HELP))
        });
        let others = others.collect::<Result<_>>()?;
        let variants = Variant::list(form.selection.changes.clone(), compare, &models, others);
        let variants = Variant::or_comparing_files(variants, compare, &form.answers(TODAYS_FILE));
        let count = form.number("trials")?.unwrap_or(DEFAULT_TRIALS);
        plan(form, Design::Trials { step, count, variants }, app)
    };
    let form = Form::new(title, selection, Judged::From(step), &first_checks(app, check), submit)
        .ask("trials", &DEFAULT_TRIALS.to_string(), "how many forks of each variant")
        .ask("models", "", "other models to try, with commas between them")
        .ask_many("variant", VARIANT_HELP)
        .offer(
            "compare",
            &["yes", "no"],
            "beside an edit or another model, try the step as it was",
        );
    with_todays_files(with_caps(with_depth(with_mode(form)))).open(app)
}

/// Guesses a good run to compare with: a passing attempt at the same task, or else the latest fork
/// that a person made of this run, or else a trial of it that passed.
fn likely_good(app: &App, selection: &Selection) -> String {
    let this = &selection.branch;
    let all = selection.trace.branches();
    let notes = Notes::of(&selection.trace);
    let sibling = |other: &&Branch| {
        let passed = notes.verdict(other) == Some(true);
        other.id != this.id && other.task == this.task && passed
    };
    let fork = |other: &&Branch| {
        other.experiment.is_none() && other.fork.as_ref().is_some_and(|it| it.parent == this.id)
    };
    let records = app.peek::<KnownExperiments>().into_iter().flat_map(|known| &known.records);
    let own = records.filter(|record| record.spec.branch == this.id && record.planned().is_some());
    let trial = own.flat_map(|record| &record.trials).rfind(|trial| trial.is(State::Passed));
    let good = all.iter().find(sibling).or_else(|| all.iter().rfind(fork));
    let good = good.or_else(|| selection.trace.branch(trial?.branch));
    good.map(|branch| format!("@{}", branch.name)).unwrap_or_default()
}

pub fn blame(app: &mut App, check: &str) -> Result<()> {
    let selection = app.selection()?;
    let title = format!("Blame a step of {}", selection.branch.name);
    let good = likely_good(app, &selection);
    let submit = |form: &Form, app: &mut App| {
        let good = form.answer("good run").map(|run| GoodRun::named(&expand_home(run)));
        plan(form, Design::Blame { good }, app)
    };
    let form = Form::new(title, selection, Judged::From(1), &first_checks(app, check), submit).ask(
        "good run",
        &good,
        "a passing run to take inputs from: FILE, FILE@BRANCH or @BRANCH",
    );
    let form = with_depth(with_mode(form)).ask("model", "", TRIAL_MODEL_HELP);
    with_todays_files(with_caps(form)).open(app)
}

/// Opens the form for testing the suspects. It starts with the checks of this run's last
/// experiment, or else with the diagnosis's own. Another run's checks may be about another task.
pub fn proof(app: &mut App, diagnosis: &Diagnosis, good: Option<GoodRun>) -> Result<()> {
    let selection = app.selection()?;
    let design = Design::proof(&diagnosis.suspects, good)?;
    let mut records = app.peek::<KnownExperiments>().into_iter().flat_map(|known| &known.records);
    let last =
        records.rfind(|it| it.spec.branch == selection.branch.id && !it.spec.checks.is_empty());
    let checks = last.map_or(&diagnosis.checks, |record| &record.spec.checks).clone();
    let title = format!("Test the suspects of {}", selection.branch.name);
    let submit = move |form: &Form, app: &mut App| plan(form, design.clone(), app);
    let form = Form::new(title, selection, Judged::From(1), &checks, submit);
    let form = with_depth(with_mode(form)).ask("model", "", TRIAL_MODEL_HELP);
    with_todays_files(with_caps(form)).open(app)
}

pub fn shrink(app: &mut App, check: &str) -> Result<()> {
    let selection = app.selection()?;
    let step = selection.number;
    if selection.step.kind != Kind::Model {
        return Err(Error::new(format!("step {step} is not a model call"))
            .hint("select the call whose reply is wrong"));
    }
    let submit = move |form: &Form, app: &mut App| {
        plan(form, Design::Shrink { step, model: form.answer("model").map(String::from) }, app)
    };
    let title = format!("Shrink step {step}");
    let form = Form::new(title, selection, Judged::Reply(step), &first_checks(app, check), submit)
        .ask("model", "", "send the call to another model, as NAME or PROVIDER/NAME");
    with_caps(form).open(app)
}

fn plan(form: &Form, design: Design, app: &mut App) -> Result<()> {
    let mut spec =
        Spec { mode: mode(form), ..Spec::new(form.selection.branch.id, design, form.checks()?) };
    let Selection { trace, branch, number, .. } = &form.selection;
    if spec.design.step().is_none() {
        spec.conversation = trace.around(branch.id, *number).conversation().map(String::from);
    }
    spec.rerun.isolated = !in_place(form);
    spec.rerun.in_place = in_place(form);
    if matches!(spec.design, Design::Blame { .. } | Design::Proof { .. }) {
        spec.model = form.answer("model").map(String::from);
    }
    spec.rerun.current = form.answers(TODAYS_FILE);
    spec.depth = form.number::<NonZeroUsize>("depth")?.map(usize::from);
    let jobs = form.number::<NonZeroUsize>("at a time")?.map(usize::from);
    if in_place(form) && jobs.is_some_and(|jobs| jobs > 1) {
        return Err(Error::new("with no copy, trials run one at a time")
            .hint("empty `at a time`, or choose another mode"));
    }
    let dollars = form.answer("max cost").map(Limits::parse_dollars).transpose();
    let limits = Limits {
        jobs: jobs.unwrap_or(DEFAULT_JOBS),
        calls: form.number("max calls")?,
        dollars: dollars.map_err(Error::new)?,
        ..Limits::default()
    };
    let trace = app.session()?.trace.clone();
    app.spawn("planning", move |_| Experiment::plan(&trace, &spec, limits, false), confirm);
    Ok(())
}

pub fn resume(app: &mut App, record: Record) -> Result<()> {
    let trace = app.session()?.trace.clone();
    app.spawn("planning", move |_| Experiment::resume(&trace, record, Limits::default()), confirm);
    Ok(())
}

fn confirm(app: &mut App, experiment: Experiment) -> Result<()> {
    let title = format!("Run {}?", experiment.record().name);
    app.push(Confirm::new(title, experiment.preview.clone(), |app| run(app, experiment)));
    Ok(())
}

fn run(app: &mut App, mut experiment: Experiment) -> Result<()> {
    let kept = experiment.keep(app.workspace.as_deref())?;
    app.switch_to_saved_trace(&kept)?;
    let record = Record { conclusion: None, ..experiment.record().clone() };
    let name = record.name.clone();
    let salt = app.session()?.trace.salt();
    let label = name.clone();
    let work = move |job: &Job| {
        let cancel = job.cancel.clone();
        let job = job.clone();
        let listener = move |progress: Progress| match progress {
            Progress::Phase(phase) => {
                let (name, phase) = (name.clone(), phase.to_owned());
                job.post(move |app| board::update(app, salt, &name, |board| board.phase = phase));
            }
            Progress::Trial(record) => {
                job.progress(plural(record.counted_trials().count(), "trial"));
                let (name, record) = (name.clone(), record.clone());
                job.post(move |app| board::update(app, salt, &name, |board| board.record = record));
            }
            Progress::Warning(warning) => {
                let (name, warning) = (name.clone(), warning.to_owned());
                job.post(move |app| {
                    board::update(app, salt, &name, |it| it.warnings.push(warning))
                });
            }
        };
        Ok(experiment.run(cancel, Arc::new(listener)))
    };
    let name = label.clone();
    app.spawn(label, work, move |app, ended: Result<Record>| {
        app.refresh();
        board::update(app, salt, &name, |board| {
            if let Ok(record) = &ended {
                board.record = record.clone();
            }
        });
        let headline = ended?.headline();
        if app.layer::<board::Board>().is_none() {
            app.say(format!("{name}: {headline}"));
        }
        Ok(())
    });
    app.close::<Form>();
    app.close::<Suspects>();
    board::open(app, record)
}
