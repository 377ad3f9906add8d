//! Which recorded calls of frozen tools run again, because their recorded result is not enough.

use crate::analysis::effects::Effect;
use crate::base::error::Error;
use crate::run::recorded::RecordedStep;
use crate::run::routing::{Phase, Position};
use crate::run::session::hook_api::ToolStart;
use crate::run::session::rerun::Rerun;
use crate::run::session::state::RunState;
use crate::trace::*;

/// Whether the call must run again to have its whole effect. If so, the user is told why.
pub fn must_run_again(
    run: &RunState,
    rerun: &Rerun,
    tool: &RecordedStep,
    server: Option<&ServerState>,
    result_is_edited: bool,
) -> bool {
    let name = &tool.step.name;
    if rerun.options.tools.contains_key(name) || rerun.options.policy(name).always_runs() {
        return false;
    }
    if result_is_edited && !is_safe(rerun, tool) {
        return false;
    }
    let Some(why) = reason_to_run_again(run, rerun, tool, server, result_is_edited) else {
        return false;
    };
    run.writer.secrets.warn(Error::new(format!("{name} runs again in the sandbox, because {why}")));
    true
}

fn reason_to_run_again(
    run: &RunState,
    rerun: &Rerun,
    tool: &RecordedStep,
    server: Option<&ServerState>,
    result_is_edited: bool,
) -> Option<String> {
    let restorer = run.restorer.as_ref()?;
    if tool.step.is(attribute::CHANGED_FILES) {
        return Some("the service's files changed while it ran".into());
    }
    let numbers = [tool.number].into();
    if let Some(file) = restorer.open_file_among(&numbers) {
        return Some(format!("it changed {file}, which the program has open"));
    }
    if !is_safe(rerun, tool) {
        return None;
    }
    if let Some(file) = restorer.unkept_among(&numbers).next() {
        return Some(format!("its change to {file} was too large to keep"));
    }
    let server_would_miss_it = match server {
        Some(server) => server.catches_up && !is_repeatable(run, tool),
        // The program's own hook would freeze it, so no wrapper could send it later.
        None => tool.step.is(attribute::RELAYED),
    };
    if server_would_miss_it && rerun.limits.max_calls > 0 {
        return Some("a new call may rely on what it leaves in its MCP server".into());
    }
    let step = &tool.step;
    let part = if result_is_edited { step.lost_change() } else { step.unrestorable_part() };
    part.map(|part| format!("{part} cannot be restored"))
}

/// Whether the call can run again, should the program find that its recorded writes do not fit.
pub fn is_safe(rerun: &Rerun, tool: &RecordedStep) -> bool {
    rerun.is_sealed && rerun.recording.may_run_again(tool, &rerun.options)
}

/// Whether the call runs though its recorded result is whole, and no edit can have changed that.
pub fn is_only_for_state(rerun: &Rerun, tool: &RecordedStep, phase: Phase) -> bool {
    let is_before_edits = phase == Phase::OnRecording
        || rerun.fork_point.position_of(tool.number) == Position::BeforeFork;
    is_before_edits
        && is_safe(rerun, tool)
        && tool.step.unrestorable_part().is_some()
        && !tool.step.is(attribute::UNRESTORABLE)
}

/// Tells the user why a call that the program has checked is not frozen.
pub fn warn_of_misfit(run: &RunState, tool: &str) {
    run.writer.secrets.warn(Error::new(format!(
        "{tool} runs again in the sandbox, because its recorded changes do not fit the program's \
         state"
    )));
}

/// Whether an MCP server can be sent this frozen call later, to bring its state up to date. Retake
/// has already made the call's changes to files and used up its requests, so it must have none.
pub fn is_repeatable(run: &RunState, tool: &RecordedStep) -> bool {
    let Some((rerun, restorer)) = run.rerun.as_ref().zip(run.restorer.as_ref()) else {
        return false;
    };
    let recording = &rerun.recording;
    // The effects that tell of the run's start lie under the first step, but have no parent.
    let is_its_own = |effect: &Effect| effect.step.parent.is_some();
    rerun.is_sealed
        && restorer.has_recorded_files()
        && recording.may_run_again(tool, &rerun.options)
        && !recording.effects().under(tool.number).any(is_its_own)
        && recording.children(&tool.step).next().is_none()
}

/// What an MCP server has not been sent.
#[derive(Default)]
pub struct ServerState {
    /// The names of the tools whose frozen calls it has missed.
    pub missed: Vec<String>,
    /// Its wrapper sends it those calls before the next one that runs.
    pub catches_up: bool,
    pub is_remote: bool,
}

impl ServerState {
    pub fn of(hook: &ToolStart) -> Self {
        Self { missed: hook.missed.clone(), catches_up: hook.catches_up, is_remote: hook.remote }
    }
}
