//! The commands that ask questions about a run.

mod context;
mod diff;
mod findings;
mod notes;
mod overview;
mod search;
mod waterfall;
mod why;

use std::process::ExitCode;

use super::Global;
use crate::base::error::Result;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Sum a run up: what was asked, how it ended, what it changed and what it cost
    Overview(overview::Arguments),
    /// Draw a run on a time axis, to see what ran in parallel
    Waterfall(waterfall::Arguments),
    /// Find the steps that hold a phrase or match a query
    Search(search::Arguments),
    /// Follow a value back to where it entered the run, or a file's line to its step
    Why(why::Arguments),
    /// Compare two runs, and say where and why they part
    Diff(diff::Arguments),
    /// Chart what fills the context, or show how one call's differs from the last
    Context(context::Arguments),
    /// List the steps that deserve a look, each with its evidence
    Findings(findings::Arguments),
    /// Write a note on a step or a run, or list the notes, tags and verdicts
    Note(notes::Note),
    /// Tag a step or a run
    Tag(notes::Tag),
    /// Mark a run as passed or failed, or print its verdict
    Verdict(notes::Verdict),
}

pub(super) fn run(command: Command, global: &Global) -> Result<ExitCode> {
    match command {
        Command::Search(arguments) => return search::run(&arguments, global),
        Command::Why(arguments) => return why::run(&arguments, global),
        Command::Overview(arguments) => overview::run(&arguments, global),
        Command::Waterfall(arguments) => waterfall::run(&arguments, global),
        Command::Diff(arguments) => diff::run(&arguments, global),
        Command::Context(arguments) => context::run(&arguments, global),
        Command::Findings(arguments) => findings::run(&arguments, global),
        Command::Note(arguments) => notes::note(arguments, global),
        Command::Tag(arguments) => notes::tag(&arguments, global),
        Command::Verdict(arguments) => notes::verdict(&arguments, global),
    }
    .map(|()| ExitCode::SUCCESS)
}
