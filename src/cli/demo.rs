//! `retake demo`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::open::LookFlags;
use super::{Global, output};
use crate::analysis::answer::final_answer;
use crate::base::cancel::Cancel;
use crate::base::error::Result;

use crate::demo::{self, FAULTY_TOOL, FIX};
use crate::place::new_trace_path;
use crate::run::Control;
use crate::tui::{self, Goal, Hint, Start};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The trace to write [default: a new file in the workspace]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Be the agent that the demo records
    #[arg(long, hide = true)]
    agent: bool,
    #[command(flatten)]
    look: LookFlags,
}

fn hints() -> Vec<Hint> {
    let hints = [
        (format!("This scripted agent was asked for Apple and bought Arrow Alumina. Go back with `k` to {FAULTY_TOOL}."), Goal::Select(FAULTY_TOOL.into())),
        ("There it is: at this broker, Apple is AAPL.US. Press `e` to edit the result.".into(), Goal::Edit),
        (format!("Make it {FIX}, then press `Ctrl-s`."), Goal::Preview),
        ("This is what the fork will do. Press `Enter` to run it.".into(), Goal::Fork),
        ("The same agent ran on from your edit. `{` and `}` switch branches. Try editing a prompt, or press `?`.".into(), Goal::Quit),
    ];
    hints.into_iter().map(|(text, until)| Hint { text, until }).collect()
}

pub(super) fn run(arguments: Arguments, global: &Global) -> Result<ExitCode> {
    if arguments.agent {
        output::line(demo::agent::run()?);
        return Ok(ExitCode::SUCCESS);
    }
    let path =
        arguments.output.map_or_else(|| new_trace_path(global.workspace.as_deref(), "demo"), Ok)?;
    let control = Control::silent(Cancel::default());
    let mut trace = demo::record(&path, &control)?;
    let main = trace.pick_branch(None)?.id;
    let reopen = format!("To open the trace: {}", output::command(&[&path.display().to_string()]));
    if tui::is_available() && !global.json {
        let (step, workspace) = (Some(trace.timeline(main).len()), global.workspace.clone());
        let code = tui::run(Start {
            trace: Some(trace),
            step,
            workspace,
            hints: hints(),
            look: arguments.look.look(),
            ..Start::default()
        })?;
        output::note(reopen);
        return Ok(code);
    }
    let (step, fixed) = demo::fix(&mut trace, &control)?;
    let answer = |id| -> Result<String> {
        let answer = trace.branch(id).map(|branch| final_answer(&trace, branch)).transpose()?;
        Ok(answer.flatten().map(|answer| answer.text).unwrap_or_default())
    };
    let (before, after) = (answer(main)?, answer(fixed)?);
    if global.json {
        output::json(&json!({"trace": path, "step": step, "before": before, "after": after}));
    } else {
        output::line(
            "An agent is asked to buy Apple. Its model is a scripted stand-in, so no key or network is used.\n",
        );
        output::line(format_args!("main:   {before}"));
        output::line(format_args!(
            "        Fork at step {step}, with the result of {FAULTY_TOOL} changed to {FIX}"
        ));
        output::line(format_args!("fixed:  {after}\n"));
        output::note(reopen);
    }
    Ok(ExitCode::SUCCESS)
}
