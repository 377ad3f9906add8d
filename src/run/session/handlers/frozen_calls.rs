//! A recorded call does not run, and Retake makes up for what it did.

use std::collections::BTreeSet;

use super::{reports, tool_results, wrong_state};
use crate::base::error::{Error, Result};
use crate::run::recorded::RecordedStep;
use crate::run::session::hook_api::{Decision, Replacement};
use crate::run::session::state::RunState;
use crate::trace::*;

/// What the program got from a recorded tool, if it ended.
pub fn returned_value(tool: &Step) -> Option<BodyId> {
    if tool.has(Label::Hooked) { tool.agent_side.output.or(tool.output) } else { tool.output }
}

/// Gives the recorded result.
pub fn freeze(run: &mut RunState, tool: &RecordedStep) -> Result<Decision> {
    skip(run, tool)?;
    note_unrestored(run, &tool.step, tool.step.unrestorable_part());
    let mut json = None;
    if let Some(rerun) = &run.rerun
        && let Some(body) = returned_value(&tool.step)
    {
        json = serde_json::from_slice(&rerun.recording.trace.body(body)?).ok();
    }
    let writes = tool_results::writes_of(&tool.step);
    if tool.step.is(attribute::RAISED) {
        return Ok(Decision::Raise { error: json, writes });
    }
    let value_type = tool.step.attributes.get(attribute::TYPE).cloned();
    Ok(Decision::Return {
        value: Replacement { value: json, value_type, ..Replacement::default() },
        writes,
    })
}

/// What happened inside the call stays as recorded, files included.
pub fn skip(run: &mut RunState, tool: &RecordedStep) -> Result<()> {
    let Some(rerun) = &mut run.rerun else { return Ok(()) };
    let recording = rerun.recording.clone();
    let mut skipped = BTreeSet::from([tool.number]);
    for inner in recording.steps_inside(&tool.step) {
        skipped.insert(inner.number);
        rerun.calls.mark_used(inner.number);
        rerun.hooks.mark_used(inner.number);
        reports::reuse_edited(&mut run.writer, &run.edits, &recording.trace, &inner)?;
        if let Some(files) = &mut run.files {
            files.restore(&recording, &inner, &mut run.writer)?;
        }
    }
    for request in rerun.requests.take_under(&skipped) {
        run.writer.reuse_effect(request.step.id);
    }
    change_files(run, &tool.step.name, &skipped)
}

/// An edit of a call's result changes only what it returns. Its requests stay unused, since the
/// model may well make the call again.
pub fn make_changes_of_edited(run: &mut RunState, tool: &RecordedStep) -> Result<()> {
    let Some(rerun) = &run.rerun else { return Ok(()) };
    let inner = rerun.recording.steps_inside(&tool.step).into_iter().map(|inner| inner.number);
    let numbers = inner.chain([tool.number]).collect();
    note_unrestored(run, &tool.step, tool.step.lost_change());
    change_files(run, &tool.step.name, &numbers)
}

fn note_unrestored(run: &mut RunState, tool: &Step, part: Option<&str>) {
    if let Some(part) = part {
        let lack = format!("{} could not run again, and {part} cannot be restored", tool.name);
        wrong_state::note_incomplete_call(run, &tool.name, &lack);
    }
}

/// Makes the changes to files of the steps with these numbers, which belong to a call of `tool`.
fn change_files(run: &mut RunState, tool: &str, numbers: &BTreeSet<usize>) -> Result<()> {
    let Some(restorer) = &run.restorer else { return Ok(()) };
    restorer.repeat_changes(numbers, &mut run.writer.secrets)?;
    let mut lacks = Vec::new();
    for file in restorer.unkept_among(numbers) {
        lacks.push(format!("{file} lacks a change by {tool} that was too large to keep"));
    }
    if let Some(file) = restorer.open_file_among(numbers) {
        lacks.push(format!("{file} lacks a change by {tool}, because the program has it open"));
    }
    for lack in lacks {
        run.writer.secrets.warn(Error::new(format!("{lack}; --tool {tool}=run makes it again")));
        wrong_state::note_incomplete_call(run, tool, &lack);
    }
    Ok(())
}
