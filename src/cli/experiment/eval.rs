//! `retake eval add`, `run` and `learn`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use super::flags::{self, Bounds, checks_help};
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::cli::rerun_flags::{self, SandboxFlags, TimeLimit};
use crate::cli::{Global, consent, exit_code, output};
use crate::experiment::eval::*;
use crate::experiment::{DEFAULT_TRIALS, check};
use crate::trace::Mode;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Command {
    /// Write a case: NAME.toml, and its recording NAME.retake
    Add(Add),
    /// Run cases: offline against their recordings, or live
    Run(Run),
    /// Rerun the unchanged agent, and write what varies into each case
    Learn(Learn),
    /// Copy a run into a repository, as pytest's marker does
    #[command(hide = true)]
    Keep(Keep),
}

#[derive(clap::Args)]
pub(in crate::cli) struct Keep {
    file: PathBuf,
    destination: PathBuf,
    #[arg(long)]
    plaintext: bool,
}

#[derive(clap::Args)]
#[command(after_help = checks_help())]
pub(in crate::cli) struct Add {
    /// A trace, or a log to import
    file: PathBuf,
    /// The step that live trials start at
    step: usize,
    /// What a good run does; every check must hold
    #[arg(long, value_name = "CHECK", required = true)]
    expect: Vec<String>,
    /// The case's name [default: the trace's, and the step]
    #[arg(long)]
    name: Option<String>,
    /// The folder of cases
    #[arg(long, value_name = "DIR", default_value = DEFAULT_FOLDER)]
    dir: PathBuf,
    /// How many live trials it takes
    #[arg(short = 'n', long, value_name = "N", default_value_t = DEFAULT_TRIALS)]
    trials: usize,
    /// The share of them that must pass
    #[arg(long, value_name = "SHARE", default_value_t = DEFAULT_THRESHOLD, value_parser = flags::share)]
    threshold: f64,
    /// Let this part of each request change; `*` stands for any key or index
    #[arg(long, value_name = "POINTER")]
    ignore: Vec<String>,
    /// Rerun the agent, or only call the model [default: agent, if a command was recorded]
    #[arg(long, value_parser = rerun_flags::mode())]
    mode: Option<Mode>,
    /// Let the agent write to its real folder
    #[arg(long)]
    in_place: bool,
    /// The model for live trials [default: the agent's]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Send this file's present text as the system prompt of live trials
    #[arg(long, value_name = "FILE")]
    system_file: Option<PathBuf>,
    /// Keep every conversation of the run, and not only that of the step
    #[arg(long)]
    all_conversations: bool,
    /// With one conversation, keep what cannot be parted from it, though it may be other users'
    #[arg(long, conflicts_with = "all_conversations")]
    with_joined: bool,
    /// With one conversation, keep this file as it then was, though it may hold other users' data
    #[arg(long, value_name = "GLOB", conflicts_with = "all_conversations")]
    with_file: Vec<String>,
    /// Use today's version of the files that match, although the run changed them
    #[arg(long, value_name = "GLOB")]
    current: Vec<String>,
    /// Do not encrypt the recording for holding pictures, ignored files or the like
    #[arg(long)]
    plaintext: bool,
    /// Agree to the rerun by which the case learns its noise
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    time_limit: TimeLimit,
    #[command(flatten)]
    sandbox: SandboxFlags,
    /// Run this command, in the current folder, in place of the recorded one
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Run {
    /// A folder of cases, or one case's file
    #[arg(value_name = "DIR", default_value = DEFAULT_FOLDER)]
    path: PathBuf,
    /// Run each case's trials against the model, with the agent's present prompt and code
    #[arg(long, group = "calls")]
    live: bool,
    /// Run live, and make a passing trial the new recording of each case that passes
    #[arg(long, group = "calls")]
    update: bool,
    /// How many live trials of each case [default: the case's]
    #[arg(short = 'n', long, value_name = "N", requires = "calls")]
    trials: Option<usize>,
    /// Send live calls to this base URL
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// Write the results to this file as JUnit XML too
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    bounds: Bounds,
    #[command(flatten)]
    time_limit: TimeLimit,
    #[command(flatten)]
    sandbox: SandboxFlags,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Learn {
    /// A folder of cases, or one case's file
    #[arg(value_name = "DIR", default_value = DEFAULT_FOLDER)]
    path: PathBuf,
    /// Agree to what will run
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    time_limit: TimeLimit,
    #[command(flatten)]
    sandbox: SandboxFlags,
}

pub fn run(command: Command, global: &Global) -> Result<ExitCode> {
    match command {
        Command::Add(arguments) => add(arguments, global),
        Command::Run(arguments) => run_cases(arguments, global),
        Command::Learn(arguments) => learn(arguments, global),
        Command::Keep(arguments) => keep(&arguments, global),
    }
}

fn keep(Keep { file, destination, plaintext }: &Keep, global: &Global) -> Result<ExitCode> {
    let (trace, branch) = global.read_branch(file)?;
    let note = save_recording(&trace, &branch, destination, Default::default(), *plaintext)?;
    note.iter().for_each(output::line);
    Ok(ExitCode::SUCCESS)
}

fn add(arguments: Add, global: &Global) -> Result<ExitCode> {
    let (trace, branch) = global.read_branch(&arguments.file)?;
    let Add { step, name, dir, trials, threshold, ignore, mode, model, system_file, .. } =
        arguments;
    let settings = Settings {
        step,
        expect: check::inline_files(&arguments.expect)?,
        trials,
        threshold,
        mode,
        in_place: arguments.in_place,
        allow: arguments.sandbox.allow,
        command: Some(arguments.command).filter(|command| !command.is_empty()),
        model,
        system_file,
        ignore,
        current: arguments.current,
        plaintext: arguments.plaintext,
        timeout: arguments.time_limit.timeout,
        ..Settings::default()
    };
    let Add { all_conversations, with_joined, with_file: files, .. } = arguments;
    let draft = Draft { name, folder: dir, settings, all_conversations, with_joined, files };
    let (file, mut notes) = draft.save(&trace, &branch)?;
    let learned = learn_new_case(&file, arguments.yes, arguments.sandbox.no_sandbox)?;
    if let Some(result) = &learned {
        notes.push(result.detail.clone());
    }
    if global.json {
        output::json(&json!({"file": file.display().to_string(), "notes": notes}))
    } else {
        output::line(file.display())
    }
    notes.iter().for_each(output::note);
    Ok(exit_code(learned.is_none_or(|result| result.status != CaseStatus::Errored)))
}

/// The case is kept whether or not the user agrees to the rerun.
fn learn_new_case(file: &Path, yes: bool, no_sandbox: bool) -> Result<Option<CaseResult>> {
    let suite = Suite::plan(
        file,
        Options { purpose: Purpose::LearnNoise, no_sandbox, ..Options::default() },
    )?;
    if suite.preview.is_empty() {
        return Ok(None);
    }
    if consent::agree(&suite.preview, yes).is_err() {
        let command = output::command(&["eval", "learn", &file.display().to_string()]);
        let note =
            format!("nothing was run, so only clocks may vary; to learn its noise: {command}");
        return Ok(Some(CaseResult::new(CaseStatus::Skipped, note)));
    }
    Ok(suite.run(&Cancel::on_interrupt(), drop).pop())
}

/// Asks for consent, runs the cases and prints each result.
fn run_suite(suite: Suite, yes: bool, json: bool) -> Result<Vec<CaseResult>> {
    if !suite.preview.is_empty() {
        consent::agree(&suite.preview, yes)?;
    }
    let width = suite.names().iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let results = suite.run(&Cancel::on_interrupt(), move |update| match update {
        Update::Running(name, progress) => output::status(&format!("{name} {progress}")),
        Update::Warning(warning) => output::warn(warning),
        Update::Ended(result) => print(&result, width, json),
    });
    output::note(tally(&results));
    Ok(results)
}

fn suite_exit_code(results: &[CaseResult]) -> ExitCode {
    let any = |status| results.iter().any(|result| result.status == status);
    if any(CaseStatus::Invalid) {
        return ExitCode::from(2);
    }
    exit_code(!any(CaseStatus::Failed) && !any(CaseStatus::Errored))
}

fn learn(Learn { path, yes, time_limit, sandbox }: Learn, global: &Global) -> Result<ExitCode> {
    let purpose = Purpose::LearnNoise;
    let timeout = time_limit.timeout;
    let SandboxFlags { allow, no_sandbox } = sandbox;
    let suite =
        Suite::plan(&path, Options { purpose, timeout, allow, no_sandbox, ..Options::default() })?;
    Ok(suite_exit_code(&run_suite(suite, yes, global.json)?))
}

fn run_cases(arguments: Run, global: &Global) -> Result<ExitCode> {
    let Run { path, live, update, trials, upstream, junit: report, bounds, time_limit, sandbox } =
        arguments;
    let SandboxFlags { allow, no_sandbox } = sandbox;
    let purpose = match (live, update) {
        (_, true) => Purpose::Update,
        (true, _) => Purpose::Live,
        _ => Purpose::Offline,
    };
    let limits = bounds.limits();
    let workspace = global.workspace.clone();
    let timeout = time_limit.timeout;
    let suite = Suite::plan(
        &path,
        Options { purpose, trials, timeout, upstream, allow, no_sandbox, limits, workspace },
    )?;
    if let Some(report) = &report {
        crate::export::check_destination(report, &[] as &[PathBuf])?;
    }
    let results = run_suite(suite, bounds.yes, global.json)?;
    if let Some(report) = &report {
        crate::export::replace_file(report, |out| {
            let xml = junit(&results);
            out.write_all(xml.as_bytes()).map_err(|cause| Error::file("write", report, &cause))
        })?;
    }
    if results.iter().all(|result| result.status == CaseStatus::Skipped && !result.was_replayed) {
        return Err(Error::new("no case could run offline").hint("add --live"));
    }
    Ok(suite_exit_code(&results))
}

fn print(result: &CaseResult, width: usize, json: bool) {
    output::status("");
    if json {
        return output::json(result);
    }
    let CaseResult { case, status, detail, hint, .. } = result;
    output::line(format_args!("{:7}  {case:width$}  {detail}", status.as_str()));
    if let Some(hint) = hint {
        output::line(format_args!("{:7}  {:width$}  hint: {hint}", "", ""));
    }
}
