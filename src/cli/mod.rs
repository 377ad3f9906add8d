//! The command line: arguments in, text and exit codes out.

mod address;
mod analysis;
mod apply;
mod built_in_tool;
mod consent;
mod demo;
mod experiment;
mod export;
mod held;
mod help;
mod import;
mod inspect;
mod manual;
mod mcp_wrap;
mod mistakes;
mod open;
mod output;
mod paused;
mod record;
mod rerun;
mod rerun_flags;
mod resume;
mod style;
#[cfg(test)]
mod tests;
mod trust;
mod workspace;
mod worktree_paths;

use std::path::Path;
use std::process::ExitCode;

use clap::{Args, FromArgMatches, Parser, Subcommand};

use crate::base::error::Result;
use crate::store::Trace;
use crate::trace::Branch;

/// A terminal time-travel debugger for LLM agents.
#[derive(Parser)]
#[command(name = "retake", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    open: open::Arguments,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
struct Global {
    /// Print data as JSON
    #[arg(long, global = true)]
    json: bool,
    /// The branch to use [default: the first]
    #[arg(long, global = true, value_name = "NAME")]
    branch: Option<String>,
    /// Keep to this conversation of a run that has several; a part of its name will do
    #[arg(long, global = true, value_name = "NAME")]
    conversation: Option<String>,
    /// The workspace to use
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        env = "RETAKE_WORKSPACE",
        hide_env_values = true
    )]
    workspace: Option<String>,
    #[command(flatten)]
    unlock: trust::Unlock,
}

impl Global {
    /// Opens a trace or an importable file for reading, and warns of damage.
    fn read_whole(&self, path: &Path) -> Result<Trace> {
        let (trace, warnings) = import::open(path)?;
        warnings.iter().chain(&trace.damage_within(u64::MAX)).for_each(output::warn_of);
        Ok(trace)
    }

    /// Opens a trace as `read_whole` does, and narrows it to the conversation of `--conversation`.
    fn read(&self, path: &Path) -> Result<Trace> {
        self.narrowed(self.read_whole(path)?)
    }

    fn narrowed(&self, trace: Trace) -> Result<Trace> {
        Ok(match &self.conversation {
            Some(name) => trace.only(&trace.find_conversation(name)?),
            None => trace,
        })
    }

    /// Opens a trace as `read` does, and returns it with the branch that `--branch` picks.
    fn read_branch(&self, path: &Path) -> Result<(Trace, Branch)> {
        let trace = self.read(path)?;
        let branch = trace.pick_branch(self.branch.as_deref())?.clone();
        Ok((trace, branch))
    }
}

#[derive(Subcommand)]
enum Command {
    /// Try the whole loop on a built-in agent, with no key and no network
    Demo(demo::Arguments),
    /// Run a command and record its model calls
    Record(record::Arguments),
    #[command(flatten)]
    Rerun(rerun::Command),
    /// Carry on from a step of a coding agent's session, in the real agent and a new worktree
    Resume(resume::Arguments),
    /// Put a fork's edits of prompts and tool descriptions into your source
    Apply(apply::Arguments),
    #[command(flatten)]
    Inspect(inspect::Command),
    /// Stand in front of an MCP server, so that a run records and freezes its tools
    McpWrap(mcp_wrap::Arguments),
    #[command(hide = true, name = crate::run::coding::hook::NAME)]
    BuiltInTool,
    #[command(hide = true, name = crate::run::PATH_FILTER)]
    WorktreePaths(worktree_paths::Arguments),
    #[command(flatten)]
    Import(import::Command),
    #[command(flatten)]
    Analysis(analysis::Command),
    #[command(flatten)]
    Experiment(experiment::Command),
    #[command(flatten)]
    Workspace(workspace::Command),
    #[command(flatten)]
    Export(export::Command),
    #[command(flatten)]
    Trust(trust::Command),
    #[command(flatten)]
    Manual(manual::Command),
}

/// The exit code 1 means that a check failed, a replay diverged or nothing matched.
fn exit_code(success: bool) -> ExitCode {
    ExitCode::from(u8::from(!success))
}

fn parse() -> Result<Cli, clap::Error> {
    let mut parser = help::command();
    let words = Vec::from_iter(std::env::args_os());
    let mut matches = parser.try_get_matches_from_mut(&words)?;
    let spelled_out = address::spelled_out(&words, &matches)
        .map_err(|error| parser.error(clap::error::ErrorKind::ArgumentConflict, error))?;
    if let Some(words) = spelled_out {
        matches = parser.try_get_matches_from_mut(words)?;
    }
    address::check_conversation(&matches)
        .map_err(|error| parser.error(clap::error::ErrorKind::ArgumentConflict, error))?;
    Cli::from_arg_matches(&matches)
}

pub fn main() -> ExitCode {
    let cli = parse();
    let is_command = matches!(cli, Ok(Cli { command: Some(_), .. }));
    let mistake = if is_command { None } else { mistakes::mistyped_command() };
    let result = match mistake {
        Some(error) => Err(error),
        None => run(cli.unwrap_or_else(|refusal| refusal.exit())),
    };
    let printed = output::finish();
    result.and_then(|code| printed.map(|()| code)).unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::from(2)
    })
}

fn run(Cli { command, open, global }: Cli) -> Result<ExitCode> {
    if command.is_some()
        && let Some(file) = &open.file
    {
        return Err(mistakes::file_before_command(file));
    }
    global.unlock.install();
    crate::base::own_key::check_variable()?;
    crate::run::net::client::serve_scripted_model(crate::demo::model_address);
    match command {
        None => open::run(open, &global),
        Some(Command::Demo(arguments)) => demo::run(arguments, &global),
        Some(Command::Manual(command)) => manual::run(command),
        Some(Command::Record(arguments)) => record::run(arguments, &global),
        Some(Command::Rerun(command)) => rerun::run(command, &global),
        Some(Command::Resume(arguments)) => resume::run(arguments, &global),
        Some(Command::Apply(arguments)) => apply::run(&arguments, &global),
        Some(Command::Inspect(command)) => inspect::run(command, &global),
        Some(Command::McpWrap(arguments)) => mcp_wrap::run(arguments),
        Some(Command::BuiltInTool) => built_in_tool::run(),
        Some(Command::WorktreePaths(arguments)) => worktree_paths::run(&arguments),
        Some(Command::Import(command)) => import::run(command, &global),
        Some(Command::Analysis(command)) => analysis::run(command, &global),
        Some(Command::Experiment(command)) => experiment::run(command, &global),
        Some(Command::Workspace(command)) => workspace::run(command, &global),
        Some(Command::Export(command)) => export::run(command, &global),
        Some(Command::Trust(command)) => trust::run(command, &global),
    }
}
