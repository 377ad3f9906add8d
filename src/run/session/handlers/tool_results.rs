//! A tool's result as the program has it: reported by a hook, or replaced by an edit.

use serde_json::Value;
use serde_json::value::RawValue;

use super::only_for_state;
use crate::base::error::Error;
use crate::base::text::one_line;
use crate::protocol::json::Fields;
use crate::run::divergence::Divergence;
use crate::run::edits::{EditId, edited_value};
use crate::run::matching::HookValue;
use crate::run::output::steps;
use crate::run::routing::Phase;
use crate::run::session::halt::Halt;
use crate::run::session::hook_api::{Json, Replacement, ToolEnd, json_text};
use crate::run::session::state::RunState;
use crate::run::session::tools::{HookState, OpenTool};
use crate::trace::*;

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

fn set_attribute(step: &mut Step, key: &str, value: Option<&str>) {
    match value {
        Some(value) => step.attributes.insert(key.into(), value.into()),
        None => step.attributes.remove(key),
    };
}

/// What a tool wrote to the program's state.
pub fn writes_of(step: &Step) -> Option<Json> {
    RawValue::from_string(step.attributes.get(attribute::WRITES)?.clone()).ok()
}

pub fn edit_of(run: &RunState, tool: &OpenTool) -> Option<EditId> {
    let new_arguments = tool.recorded().is_none().then_some(&tool.request.arguments);
    run.edits.for_result(&tool.step, new_arguments)
}

/// Makes the tool's step say what the edit says. The step of an inherited edit does so already.
pub fn write_edit(run: &mut RunState, tool: &mut OpenTool, id: EditId) {
    if !run.edits.get(id).own || run.edits.is_bound(id) {
        return;
    }
    run.depart(tool.request.conversation);
    tool.make_own_step();
    let edit = run.edits.get(id);
    steps::set_edited_output(
        &mut run.writer,
        &mut tool.step,
        edit.output_text().unwrap_or_default(),
    );
    // At a breakpoint the edited step is the tool's own, and replaces nothing.
    if edit.step.origin() != tool.step.id {
        tool.step.replaces = Some(edit.step.origin());
    }
}

/// The value for the program, if an edit replaces the tool's result. `ran` is how the tool ended.
pub fn deliver_edit(
    run: &mut RunState,
    tool: &mut OpenTool,
    ran: Option<&ToolEnd>,
) -> Option<Replacement> {
    let id = edit_of(run, tool)?;
    let (edited, text) = (run.edits.get(id).step.clone(), run.edits.get(id).output_text()?);
    let has_value = edited.has(Label::Hooked) && !edited.is(attribute::RAISED);
    let mut recorded = None;
    if has_value
        && let Some(rerun) = &run.rerun
        && let Some(body) = edited.agent_side.output
        && let Ok(value) = rerun.recording.trace.value(body)
        && let Ok(seen) = rerun.recording.trace.text(edited.output)
    {
        recorded = Some((value, seen));
    }
    let was = recorded.or(ran.map(|end| (parsed(end.outcome()), String::new())));
    let (json, is_same_kind) =
        edited_value(text, was.as_ref().map(|(value, seen)| (value, seen.as_str())));
    let mut value_type = None;
    if is_same_kind {
        let recorded_type = edited.attributes.get(attribute::TYPE).cloned();
        value_type = recorded_type.or(ran.and_then(|end| end.value_type.clone()));
    }

    write_edit(run, tool, id);
    run.edits.deliver(id);
    if tool.has_own_step() {
        let step = &mut tool.step;
        step.agent_side.output = run.writer.put_bytes(json.as_bytes());
        step.mark(attribute::RAISED, false);
        set_attribute(step, attribute::TYPE, value_type.as_deref());
        if let Some(end) = ran {
            set_attribute(step, attribute::WRITES, end.writes.as_ref().map(|writes| writes.get()));
        }
    }
    Some(Replacement {
        value: RawValue::from_string(json).ok(),
        value_type,
        error: None,
        edited: true,
    })
}

/// Makes the tool's step say how it ended.
pub fn write_end(run: &mut RunState, tool: &mut OpenTool, end: &ToolEnd) {
    tool.make_own_step();
    tool.step.duration_ms = Some(tool.elapsed_ms());
    let step = &mut tool.step;
    step.output = run.writer.put_bytes(end.outcome().as_bytes());
    step.agent_side.output = step.output;
    step.status = Status::Ok;
    set_attribute(step, attribute::TYPE, end.value_type.as_deref());
    set_attribute(step, attribute::WRITES, end.writes.as_ref().map(|writes| writes.get()));
    step.mark(attribute::RAISED, end.error.is_some());
    step.mark(attribute::DELEGATED, end.delegated);
    step.mark(attribute::UNRESTORABLE, end.unrestorable);
    step.mark(attribute::RELAYED, end.relayed || step.is(attribute::RELAYED));
    // A warning from the program itself would take a step's number.
    if run.rerun.is_none()
        && let Some(lost) = parsed(json_text(end.writes.as_ref()))["lost"].as_array()
        && !lost.is_empty()
    {
        let places: Vec<_> = lost.iter().map(value_text).collect();
        run.writer.secrets.warn(Error::new(format!(
            "what {} changes in {} cannot be stored, so a rerun runs it again if the sandbox makes \
             that safe",
            step.name,
            one_line(&places.join(", "), 300)
        )));
    }
    if end.error.is_some() {
        let error = parsed(end.outcome());
        step.fail(one_line(&format!("{}: {}", error.str_at("type"), error.str_at("message")), 500));
    }
}

/// A strict rerun compares a result in the request that carries it. This is for the others, which
/// no recorded request is known to carry.
fn check_unsent_result(run: &mut RunState, tool: &OpenTool, end: &ToolEnd) -> Option<Divergence> {
    let (rerun, recorded) = run.rerun.as_mut().zip(tool.unchanged())?;
    let step = &recorded.step;
    let is_sent = tool.request.caller.is_some() && rerun.recording.next_call(recorded).is_some();
    let is_comparable =
        step.has(Label::Hooked) && step.agent_side.output.is_some() && !end.unrestorable;
    let is_on_recording = rerun.phases.of(tool.request.conversation) == Phase::OnRecording;
    if !rerun.options.strict || is_sent || !is_comparable || !is_on_recording {
        return None;
    }
    let now = rerun.time();
    let given = HookValue::result(&step.name, end.outcome(), &now);
    rerun.hooks.confirm(recorded.number, step.agent_side.output, &given, &mut rerun.tolerance).err()
}

fn is_as_recorded(run: &RunState, tool: &OpenTool, end: &ToolEnd) -> bool {
    let Some((rerun, recorded)) = run.rerun.as_ref().zip(tool.unchanged()) else { return false };
    let value =
        recorded.step.agent_side.output.and_then(|body| rerun.recording.trace.value(body).ok());
    let [recorded_writes, writes] = [writes_of(&recorded.step).as_ref(), end.writes.as_ref()]
        .map(|writes| parsed(json_text(writes)));
    end.error.is_none() && value == Some(parsed(end.outcome())) && recorded_writes == writes
}

/// Takes in the end of a hooked tool, and says what the program gets in place of its result.
pub fn end(run: &mut RunState, end: &ToolEnd) -> Result<Replacement, Halt> {
    let key = end.step.as_ref().and_then(|key| key.parse().ok());
    // Its result may have reached the model already, if the agent gave up waiting.
    let Some((key, mut tool)) = key.and_then(|key| Some((key, run.tools.take(key)?))) else {
        return Ok(Replacement::default());
    };
    tool.set_hook_state(HookState::Seen);
    let is_edited = edit_of(run, &tool).is_some();
    let mut replacement = only_for_state::finish_as_recorded(run, &tool, end, is_edited);
    if is_edited && (end.error.is_none() || tool.is_only_for_state) {
        replacement = deliver_edit(run, &mut tool, Some(end));
    }
    if replacement.is_none() {
        if let Some(divergence) = check_unsent_result(run, &tool, end) {
            run.diverge(tool.request.conversation, divergence)?;
        }
        // A result that differs by itself is drift, and the recorded step stays. After something
        // live has happened inside the tool, it is news.
        let is_disturbed = tool.request.departures != run.departures();
        if tool.has_own_step() || (is_disturbed && !is_as_recorded(run, &tool, end)) {
            write_end(run, &mut tool, end);
        }
    }
    if run.files_changed_during(key) && tool.has_own_step() {
        tool.step.mark(attribute::CHANGED_FILES, true);
    }
    tool.place(&mut run.writer);
    run.note_file_changes(Some(&tool.step));
    // A slow look is left to the request that brings the result, where the model's time hides it.
    if tool.request.caller.is_none() || run.tracker.as_ref().is_some_and(|it| !it.is_slow()) {
        run.track_files(&[(&tool.step, &tool.request.arguments)], false);
    }
    // A tool with an id may yet be named by a reply that is still streaming.
    let may_be_called = !tool.request.call_id.is_empty() && run.live_calls.has_model_call();
    if tool.request.caller.is_some() || may_be_called {
        run.tools.put(key, tool);
    }
    Ok(replacement.unwrap_or_default())
}
