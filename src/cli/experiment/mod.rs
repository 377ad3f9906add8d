//! The commands that turn forks into experiments, and experiments into tests.

mod diagnose;
mod eval;
mod flags;
mod opinion;
mod report;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use flags::{Bounds, Common, checks_help};

use super::{Global, consent, exit_code, output};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::experiment::check::State;
use crate::experiment::*;
use crate::store::Trace;
use crate::trace::EditFlags;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Rank the steps that may have caused a failure, and test them
    Diagnose(Box<diagnose::Arguments>),
    /// Fork a step many times, and count how often a check passes
    Trials(Box<Trials>),
    /// Find the step that decides a failure, by intervention
    Blame(Box<Blame>),
    /// Reduce a failing call to the fewest messages and tools that still fail
    Shrink(Box<Shrink>),
    /// List a trace's experiments, show one, or resume one
    Experiments(Experiments),
    /// Keep a step and its checks as a test, and run such tests
    #[command(subcommand)]
    Eval(Box<eval::Command>),
    /// Print the pass rate and pass^k of episodes that have an outcome
    Stats {
        /// Traces or logs
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
}

#[derive(clap::Args)]
#[command(after_help = checks_help())]
pub(super) struct Trials {
    /// A trace, or a log to import
    file: PathBuf,
    /// The step to fork
    step: usize,
    /// How many trials of each variant
    #[arg(short = 'n', long, value_name = "N", default_value_t = DEFAULT_TRIALS)]
    trials: usize,
    /// Run as many trials without the edit, and compare
    #[arg(long)]
    compare: bool,
    /// Try each of these models, with the edit
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with = "model")]
    models: Vec<String>,
    /// Try another edit too, as in 'terse=--system "Be brief."'
    #[arg(long, value_name = "LABEL=EDIT", value_parser = Variant::parse)]
    variant: Vec<Variant>,
    /// Exit with 1 if fewer than this share of the trials pass
    #[arg(long, value_name = "SHARE", default_value_t = 1.0, value_parser = flags::share)]
    threshold: f64,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    edits: EditFlags,
}

#[derive(clap::Args)]
#[command(after_help = checks_help())]
pub(super) struct Blame {
    /// The failing run
    file: PathBuf,
    /// A passing run, whose differing inputs are transplanted [default: only sample again]
    #[arg(long, value_name = "OTHER[@BRANCH]")]
    good: Option<String>,
    /// Send the trials to this model; PROVIDER/NAME changes the provider too [default: the run's own]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(after_help = checks_help())]
pub(super) struct Shrink {
    /// A trace, or a log to import
    file: PathBuf,
    /// The model call whose reply fails the check
    step: usize,
    /// Send the call to this model; PROVIDER/NAME changes the provider too
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(super) struct Experiments {
    /// A trace
    file: PathBuf,
    /// The experiment to show [default: list them]
    name: Option<String>,
    /// Go on with it from where it stopped
    #[arg(long, requires = "name")]
    resume: bool,
    #[command(flatten)]
    bounds: Bounds,
}

pub(super) fn run(command: Command, global: &Global) -> Result<ExitCode> {
    match command {
        Command::Diagnose(arguments) => diagnose::run(&arguments, global),
        Command::Trials(arguments) => {
            let Trials { file, step, trials, compare, models, variant, threshold, common, edits } =
                *arguments;
            let variants = Variant::list(edits.changes(), compare, &models, variant);
            let variants = Variant::or_comparing_files(variants, compare, common.current());
            start(
                &file,
                Design::Trials { step, count: trials, variants },
                common,
                threshold,
                global,
            )
        }
        Command::Blame(arguments) => {
            let Blame { file, good, model, common } = *arguments;
            let (trace, branch) = global.read_branch(&file)?;
            let design = Design::Blame { good: good.as_deref().map(GoodRun::named) };
            let spec = Spec { model, ..common.spec(branch.id, design)? };
            let experiment = Experiment::plan(&trace, &spec, common.bounds.limits(), common.fresh)?;
            conduct(experiment, &trace, common.bounds.yes, 1.0, global)
        }
        Command::Shrink(arguments) => {
            let Shrink { file, step, model, common } = *arguments;
            start(&file, Design::Shrink { step, model }, common, 1.0, global)
        }
        Command::Experiments(arguments) => experiments(&arguments, global),
        Command::Eval(command) => eval::run(*command, global),
        Command::Stats { files } => stats(&files, global),
    }
}

fn start(
    file: &Path,
    design: Design,
    common: Common,
    threshold: f64,
    global: &Global,
) -> Result<ExitCode> {
    let (trace, branch) = global.read_branch(file)?;
    let spec = common.spec(branch.id, design)?;
    let experiment = Experiment::plan(&trace, &spec, common.bounds.limits(), common.fresh)?;
    conduct(experiment, &trace, common.bounds.yes, threshold, global)
}

/// Asks for consent, runs the experiment and prints its results.
fn conduct(
    mut experiment: Experiment,
    source: &Trace,
    yes: bool,
    threshold: f64,
    global: &Global,
) -> Result<ExitCode> {
    consent::agree(&experiment.preview, yes)?;
    let mut trace = experiment.keep(global.workspace.as_deref())?;
    if source.is_import() {
        output::note(format_args!("the trials go to {}", trace.path().display()));
    }
    let listener = |progress: Progress| match progress {
        Progress::Phase(phase) => output::note(phase),
        Progress::Trial(record) => output::status(&record.headline()),
        Progress::Warning(warning) => output::warn(warning),
    };
    let record = experiment.run(Cancel::on_interrupt(), Arc::new(listener));
    output::status("");
    let record = record?;
    trace.refresh()?;
    report::print(&record, &trace, global.json);
    let state = record.state_at(threshold);
    if state == State::Errored && record.is_finished() {
        output::note("too many trials errored to call this a pass or a failure");
    }
    Ok(exit_code(state == State::Passed))
}

fn experiments(arguments: &Experiments, global: &Global) -> Result<ExitCode> {
    let trace = global.read(&arguments.file)?;
    match arguments.name.as_deref().map(|name| Record::named(&trace, name)).transpose()? {
        Some(record) if arguments.resume => {
            let experiment = Experiment::resume(&trace, record, arguments.bounds.limits())?;
            return conduct(experiment, &trace, arguments.bounds.yes, 1.0, global);
        }
        Some(record) => report::print(&record, &trace, global.json),
        None => report::list(&trace, global.json),
    }
    Ok(ExitCode::SUCCESS)
}

fn stats(files: &[PathBuf], global: &Global) -> Result<ExitCode> {
    let traces = files.iter().map(|file| global.read(file)).collect::<Result<Vec<_>>>()?;
    let episodes = Episodes::of(&traces)?;
    if global.json {
        output::json(&episodes);
    } else {
        output::facts(episodes.rows());
    }
    Ok(ExitCode::SUCCESS)
}
