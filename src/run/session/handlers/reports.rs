//! A program reports its state, an event, or a file that it reads.

use serde_json::Value;
use serde_json::value::RawValue;

use super::wrong_state;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::run::control::Warning;
use crate::run::edits::EditSet;
use crate::run::matching::HookValue;
use crate::run::output::{BranchWriter, steps};
use crate::run::recorded::RecordedStep;
use crate::run::session::hook_api::{FileReport, Origin, Replacement, Report, json_text};
use crate::run::session::state::RunState;
use crate::store::Trace;
use crate::trace::*;

/// A step for a hook, placed under the tool or the agent that it names, or else the newest.
pub fn hooked_step(run: &RunState, kind: Kind, name: &str, origin: &Origin) -> Step {
    let inside = run.tools.named_by(origin.parent.as_deref()).map(|tool| &tool.step);
    let named = origin.conversation.as_deref();
    let inside = inside.filter(|tool| named.is_none() || named == tool.conversation.as_deref());
    let latest = run.conversations.latest_in(named, origin.agent.as_deref());
    let agent = origin.agent.as_ref().or(inside.map(|tool| &tool.agent));
    let agent = agent.or(latest.map(|thread| &thread.agent));
    let mut step = Step::new(kind, name, agent.map_or(MAIN_AGENT, String::as_str));
    step.parent = match (inside, latest) {
        (Some(tool), _) => Some(tool.id),
        (None, Some(thread)) if kind == Kind::Tool => Some(thread.step),
        (None, thread) => thread.and_then(|thread| thread.parent),
    };
    // The newest call may be another user's, so only a tool of a script is taken to follow from it.
    let guessed = latest.and_then(|thread| thread.conversation_name.as_deref());
    let guessed = guessed.filter(|name| kind == Kind::Tool && !is_named_conversation(name));
    let inherited = inside.and_then(|tool| tool.conversation.as_deref());
    step.conversation = named.or(inherited).or(guessed).map(String::from);
    step.add(Label::Hooked);
    step
}

/// The recorded report that this one is, and whether the branch can share its step. Before a fork
/// departs it always can, because a report changes nothing by itself.
fn take_recorded(
    run: &mut RunState,
    kind: Kind,
    report: &Report,
    origin: &Origin,
) -> Option<(RecordedStep, bool)> {
    let rerun = run.rerun.as_mut()?;
    let now = rerun.time();
    let value = HookValue::report(json_text(report.value.as_ref()), &now);
    let (recorded, is_same) = rerun.hooks.take_report(
        kind,
        &report.name,
        origin.agent.as_deref(),
        &value,
        &rerun.tolerance,
    )?;
    Some((recorded, is_same || !rerun.phases.any_has_departed()))
}

fn write(run: &mut RunState, mut step: Step, json: &str) {
    step.output = run.writer.put_bytes(json.as_bytes());
    step.summary = one_line(json, SUMMARY_COLUMNS);
    run.writer.add(&mut step);
}

pub fn state(run: &mut RunState, report: &Report, origin: &Origin) -> Replacement {
    let given = json_text(report.value.as_ref());
    let recorded = take_recorded(run, Kind::State, report, origin);
    let mut step = hooked_step(run, Kind::State, &report.name, origin);
    step.mark(attribute::EDITABLE, report.editable);
    step.replaces = recorded.as_ref().map(|(recorded, _)| recorded.step.origin());
    let edit = match step.replaces {
        Some(origin) if report.editable => run.edits.deliver_to_hook(origin),
        _ => None,
    };
    match (&edit, recorded) {
        (Some((json, true)), _) => {
            run.depart(None);
            step.add(Label::Edited);
            step.agent_side.output = run.writer.put_bytes(given.as_bytes());
            write(run, step, json);
        }
        (Some(_), Some((recorded, _))) | (None, Some((recorded, true))) => {
            run.writer.reuse(&recorded)
        }
        _ => write(run, step, given),
    }
    let value = edit.and_then(|(json, _)| RawValue::from_string(json).ok());
    Replacement { value, ..Replacement::default() }
}

pub fn event(run: &mut RunState, report: &Report, origin: &Origin) -> Result<()> {
    let given = json_text(report.value.as_ref());
    if report.name == "warning" {
        let value: Value = serde_json::from_str(given).unwrap_or_default();
        let message = value_text(value.get("message").unwrap_or(&value));
        if let Some(tool) = value["frozen_tool"].as_str() {
            wrong_state::note_incomplete_call(run, tool, &message);
        }
        run.writer.warnings.warn(Warning::FromProgram(message));
    }
    let recorded = take_recorded(run, Kind::Event, report, origin);
    if let Some(((recorded, true), rerun)) = recorded.zip(run.rerun.as_ref()) {
        return reuse_edited(&mut run.writer, &run.edits, &rerun.recording.trace, &recorded);
    }
    write(run, hooked_step(run, Kind::Event, &report.name, origin), given);
    Ok(())
}

/// Puts a recorded step on the branch, with any edits of its documents. The program keeps its own
/// documents, so it stays on the recording until a model call quotes them.
pub fn reuse_edited(
    writer: &mut BranchWriter,
    edits: &EditSet,
    trace: &Trace,
    recorded: &RecordedStep,
) -> Result<()> {
    match steps::edited_retrieval(writer, edits, trace, &recorded.step)? {
        Some(mut step) => {
            step.add(Label::WireOnly);
            writer.open();
            writer.add(&mut step);
        }
        None => writer.reuse(recorded),
    }
    Ok(())
}

pub fn file_read(run: &mut RunState, file: &FileReport, origin: &Origin) {
    let Step { agent, parent, .. } = hooked_step(run, Kind::State, "", origin);
    if let Some((files, path)) = run.files.as_mut().zip(file.path.as_ref()) {
        files.note_read(&mut run.writer, path, &agent, parent);
    }
}

pub fn before_write(run: &mut RunState, file: &FileReport) {
    // Any Python or Node sends this hook, so it is no sign that the agent's calls reach Retake.
    run.tally.heard = run.tally.heard.saturating_sub(1);
    let path = file.path.as_ref().and_then(|path| path.to_str());
    if let Some((tracker, path)) = run.tracker.as_mut().zip(path) {
        tracker.follow_outside(path);
    }
}

/// The program is about to run these tests. Gives the positions of those that it should, unless all.
pub fn tests(run: &mut RunState, names: &[String]) -> Option<Vec<usize>> {
    // Any pytest sends this hook, so it is no sign that the agent's calls reach Retake.
    run.tally.heard = run.tally.heard.saturating_sub(1);
    if let Some(rerun) = &mut run.rerun {
        return rerun.tests.choose(names);
    }
    // An agent may run tests as a part of its work, which does not make its run a test file's.
    if !run.inbound.is_service && run.tools.running(None).is_empty() {
        run.writer.set_branch_attribute(attribute::TESTS, true.to_string());
    }
    None
}
