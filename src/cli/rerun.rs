//! `retake replay` and `retake fork`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::json;

use super::rerun_flags::{self, RerunFlags};
use super::{Global, consent, exit_code, output};
use crate::analysis::answer::final_answer;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::text::{one_line, plural, shell_words};
use crate::run::{
    Console, Control, Divergence, Event, Fault, ForkOptions, OnDiverge, Outcome, Plan, RerunOptions,
};
use crate::store::Trace;
use crate::trace::{EditFlags, Ending, Mode};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Run the recorded command against its recording, with no live call
    Replay {
        file: PathBuf,
        /// Run without asking
        #[arg(short, long)]
        yes: bool,
        /// Say what would happen, and stop
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        rerun: RerunFlags,
    },
    /// Edit a step, and run on from there into a new branch
    Fork {
        file: PathBuf,
        /// The step to edit. With no edit, the model is asked again there
        step: usize,
        /// The new branch's name [default: fork-N]
        #[arg(long)]
        name: Option<String>,
        /// Run the recorded command again, or only the model [default: agent, if there is a command]
        #[arg(long, value_parser = rerun_flags::mode())]
        mode: Option<Mode>,
        /// Stop after this many live calls
        #[arg(long, value_name = "N", default_value_t = crate::run::DEFAULT_STEP_LIMIT)]
        max_calls: usize,
        /// Run without asking
        #[arg(short, long)]
        yes: bool,
        /// Say what would happen, and stop
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        edits: Box<EditFlags>,
        #[command(flatten)]
        rerun: RerunFlags,
    },
}

/// Makes the `Control` of a run that the user watches from the command line.
pub(super) fn control(cancel: Cancel, console: Console) -> Control {
    let listener = |event| match event {
        Event::Warning(warning) => output::warn(warning),
        Event::Held(held) => super::held::ask(held),
        _ => {}
    };
    Control { cancel, console, listener: Arc::new(listener) }
}

pub(super) fn run(command: Command, global: &Global) -> Result<ExitCode> {
    let console = if global.json { Console::Aside } else { Console::Inherited };
    let (mut trace, plan) = match command {
        Command::Replay { file, yes, dry_run, rerun } => {
            let mut trace = global.read_whole(&file)?;
            let branch = trace.pick_branch(global.branch.as_deref())?.clone();
            let conversation =
                global.conversation.as_ref().map(|it| trace.find_conversation(it)).transpose()?;
            let rerun = RerunOptions { conversation, ..rerun.rerun() };
            let mut plan = Plan::replay(&trace, branch.id, &rerun)?;
            if dry_run {
                return Ok(show_preview(&plan, global));
            }
            consent::agree(&plan.preview.rows(), yes)?;
            if rerun.on_diverge == OnDiverge::Live && trace.is_import() {
                trace = writable(&trace, global)?;
                plan = Plan::replay(&trace, branch.id, &rerun)?;
            }
            (trace, plan)
        }
        Command::Fork { file, step, name, mode, max_calls, yes, dry_run, edits, rerun } => {
            let (mut trace, branch) = global.read_branch(&file)?;
            let options = ForkOptions {
                branch: branch.id,
                step,
                changes: edits.changes(),
                name,
                mode,
                max_calls: Some(max_calls),
                rerun: rerun.rerun(),
                ..ForkOptions::default()
            };
            if mode != Some(Mode::Model) && crate::run::needs_resume(&trace, branch.id) {
                return super::resume::in_place_of_fork(&trace, &options, (yes, dry_run), global);
            }
            let mut plan = Plan::fork(&trace, &options)?;
            if dry_run {
                return Ok(show_preview(&plan, global));
            }
            consent::agree(&plan.preview.rows(), yes)?;
            if trace.is_import() {
                trace = writable(&trace, global)?;
                plan = Plan::fork(&trace, &options)?;
            }
            (trace, plan)
        }
    };
    let outcome = plan.run(None, &control(Cancel::on_interrupt(), console))?;
    trace.refresh()?;
    report(&trace, &plan, &outcome, global.json)
}

fn show_preview(plan: &Plan, global: &Global) -> ExitCode {
    if global.json {
        output::json(&plan.preview)
    } else {
        output::facts(plan.preview.rows())
    }
    ExitCode::SUCCESS
}

/// A log is never changed, so its fork goes into a new trace.
pub(super) fn writable(trace: &Trace, global: &Global) -> Result<Trace> {
    if !trace.is_import() {
        return Ok(trace.clone());
    }
    let kept = crate::workspace_paths::keep(trace, global.workspace.as_deref())?;
    output::note(format_args!(
        "{} is left as it is. The new trace is {}",
        trace.path().display(),
        kept.path().display()
    ));
    Ok(kept)
}

fn diverged(Divergence { step, path, recorded, actual }: &Divergence) -> Error {
    let place =
        step.map_or("after the last recorded step".into(), |step| format!("at step {step}"));
    let path = if path.is_empty() { String::new() } else { format!("\n  path      {path}") };
    Error::new(format!("the agent diverged from the recording {place}{path}\n  recorded  {recorded}\n  now       {actual}"))
        .hint("if you changed it on purpose, add --on-diverge live; to overlook a part of its requests, --ignore POINTER")
}

pub(super) fn call_failed(reason: &str) -> Error {
    Error::new(format!("the last call failed: {reason}"))
        .hint("check the server and its key; --upstream names another")
}

pub(super) fn explain(fault: Fault) -> Error {
    match fault {
        Fault::Diverged(divergence) => diverged(divergence),
        Fault::Cancelled => Error::new("it was cancelled"),
        Fault::Held { what, peer } => Error::new(format!("it was stopped before {what}, which could change something real"))
            .hint(format!("to let that through, add --allow {}; at a terminal you can also answer a request yourself", shell_words(&[peer.into()]))),
        Fault::TimedOut(seconds) => Error::new(format!("it timed out after {seconds} s"))
            .hint("if the agent needs longer, raise --timeout; 0 sets no limit"),
        Fault::Provider(reason) => call_failed(reason),
        Fault::Failed(reason) => Error::new(reason),
        Fault::Unapplied(edit) => Error::new(format!("the edit was never applied: {edit}"))
            .hint("no later request carried it; fork at a step that the model sees"),
    }
}

fn report(trace: &Trace, plan: &Plan, outcome: &Outcome, json: bool) -> Result<ExitCode> {
    let branch = outcome.branch.and_then(|id| trace.branch(id));
    let timeline = branch.map(|branch| trace.timeline(branch.id));
    let answer = branch.map(|branch| final_answer(trace, branch)).transpose()?;
    let answer = answer.flatten().map(|answer| answer.text);
    let problem = outcome.fault().map(explain);
    if json {
        let applied: Vec<_> = outcome
            .applied
            .iter()
            .map(|(edit, count)| json!({"edit": edit, "applied": count}))
            .collect();
        output::json(&json!({
            "trace": trace.path(),
            "branch": branch.map(|branch| &branch.name),
            "ok": problem.is_none(),
            "ending": outcome.ending,
            "divergence": outcome.divergence,
            "differences": outcome.differences,
            "replayed_calls": outcome.replayed_calls,
            "inexact_calls": outcome.inexact_calls,
            "live_calls": outcome.live_calls,
            "pinned_calls": outcome.pinned_calls,
            "requests": outcome.requests,
            "responses": outcome.responses,
            "wall": plan.preview.sandbox.as_ref().and_then(|sandbox| sandbox.wall),
            "edits": applied,
            "answer": answer,
        }));
    } else if plan.preview.mode == Some(Mode::Model)
        && let Some(answer) = answer
    {
        output::line(answer);
    } else {
        for response in outcome.responses.iter().filter(|response| response.live) {
            output::line(response.title());
            for line in response.body.lines() {
                output::line(format_args!("  {line}"));
            }
        }
    }
    let calls = outcome.describe_calls();
    match branch {
        Some(branch) => {
            output::note(format_args!(
                "Branch {}: {calls}; {}.",
                branch.name,
                one_line(&outcome.ending.describe(), 100)
            ));
            for (edit, count) in outcome.applied.iter().filter(|(_, count)| *count > 0) {
                output::note(format_args!("  {edit}: applied {}", plural(*count, "time")));
            }
            for note in outcome.notes() {
                output::note(format_args!("  {note}"));
            }
            let file = trace.path().display().to_string();
            let name = branch.name.as_str();
            match (&outcome.ending, timeline) {
                (Ending::NeedsResult { .. }, Some(timeline)) => {
                    let last = timeline.len().to_string();
                    let fork = output::command(&["fork", &file, &last, "--branch", name]);
                    output::note(format_args!("To give it one: {fork} --result TEXT"));
                }
                _ => output::note(format_args!(
                    "To open it: {}",
                    output::command(&[&file, "--branch", name])
                )),
            }
        }
        None if problem.is_none() => {
            if outcome.differences.is_empty() {
                output::note(format_args!("The replay kept to the recording: {calls}."));
            } else {
                output::note(format_args!(
                    "The replay made the recorded calls, but with other results, at which --strict \
                     would stop: {calls}."
                ));
            }
            for note in outcome.notes() {
                output::note(format_args!("  {note}"));
            }
        }
        None => outcome.notes().iter().for_each(output::note),
    }
    if let Some(problem) = &problem {
        output::error(problem);
    }
    Ok(exit_code(problem.is_none()))
}
