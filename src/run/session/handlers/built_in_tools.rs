//! Freezes the built-in tools of Claude Code and Codex.
//!
//! Their hooks can keep a tool from running, but cannot give every kind of result. So the recorded
//! result is put into each request as it arrives, and the rest of the engine sees the request that
//! an agent with a frozen tool would have sent.

use std::collections::BTreeSet;

use serde_json::Value;

use super::call::MaskedRequest;
use super::{frozen_calls, wrong_state};
use crate::base::error::{Error, Result};
use crate::protocol::json::{self, Fields, Node};
use crate::protocol::results::{WireResult, wire_results};
use crate::run::coding::CodingAgent;
use crate::run::coding::background::{BackgroundCommands, SHELL};
use crate::run::coding::hook::{Question, Ruling};
use crate::run::coding::tools::{BuiltIn, StandIn};
use crate::run::options::ToolPolicy;
use crate::run::recorded::RecordedStep;
use crate::run::session::state::RunState;
use crate::trace::{Kind, Status};

/// The recorded step of an open call, if that call is frozen.
fn frozen(run: &RunState, call_id: &str) -> Option<(RecordedStep, BuiltIn)> {
    let rerun = run.rerun.as_ref()?;
    let recorded = run.tools.with_call_id(call_id)?.recorded()?;
    let kind = rerun.recording.as_frozen_built_in(&recorded.step, &rerun.options)?;
    // The edit of a response is for the tool to read.
    (!run.edits.edits_response_under(recorded.step.origin())).then(|| (recorded.clone(), kind))
}

/// Decides what becomes of a tool that the agent is about to run.
pub fn rule(run: &mut RunState, question: &Question) -> Result<Ruling> {
    // A call from inside a script has an id of its own, which no model has seen.
    let script =
        if question.call_id.starts_with("exec-") { run.tools.called("exec") } else { None };
    let call_id = script.map_or(&question.call_id, |script| &script.request.call_id).clone();
    let Some((recorded, kind)) = frozen(run, &call_id) else {
        let ruling = rule_new_call(run, question);
        if matches!(ruling, Ruling::Run) && question.name == SHELL {
            check_background_commands(run)?;
        }
        return Ok(ruling);
    };
    let next_call = run.rerun.as_ref().and_then(|rerun| rerun.recording.next_call(&recorded));
    run.pace.set_due(next_call.and_then(|call| call.step.started));
    let failed = recorded.step.status == Status::Error;
    let ruling = match (kind, &run.rerun) {
        (BuiltIn::Shell, Some(rerun)) => {
            let trace = &rerun.recording.trace;
            let arguments = recorded.step.input.map(|body| trace.value(body)).transpose()?;
            let command = arguments.as_ref().map_or("", |it| it.str_at("command"));
            Ruling::StandIn(StandIn::of(
                command,
                &trace.text(recorded.step.agent_output())?,
                failed,
            ))
        }
        (BuiltIn::Editor, _) if !failed && run.restorer.is_some() => return Ok(Ruling::Run),
        (BuiltIn::Editor | BuiltIn::Script, _) => {
            Ruling::Refuse { reason: "its result comes from the recording".into() }
        }
        _ => return Ok(Ruling::Run),
    };
    if run.built_ins.stopped.insert(call_id) {
        frozen_calls::skip(run, &recorded)?;
    }
    Ok(ruling)
}

/// A command that really runs may need one that a frozen call had left running, such as a server.
fn check_background_commands(run: &mut RunState) -> Result<()> {
    let Some(rerun) = &run.rerun else { return Ok(()) };
    if std::mem::replace(&mut run.built_ins.has_checked_background, true) {
        return Ok(());
    }
    let (recording, trace) = (&rerun.recording, &rerun.recording.trace);
    let mut commands = BackgroundCommands::default();
    for tool in recording.all().take_while(|it| rerun.fork_point.is_reached_by(it.number)) {
        let step = &tool.step;
        if step.kind == Kind::Tool && recording.as_frozen_built_in(step, &rerun.options).is_some() {
            let arguments = step.input.and_then(|body| trace.value(body).ok()).unwrap_or_default();
            commands.note(&step.name, &arguments, &trace.text(step.agent_output())?);
        }
    }
    if commands.is_any_running() {
        let lack = "a command that the agent had left running is not there after the fork point";
        wrong_state::note_incomplete_call(run, SHELL, lack);
    }
    Ok(())
}

fn rule_new_call(run: &mut RunState, question: &Question) -> Ruling {
    let Some(rerun) = &run.rerun else { return Ruling::Run };
    let tool = run.tools.with_call_id(&question.call_id);
    // A tool can start before its reply has ended, and Codex has another name for its shell here.
    let name = match (tool, rerun.coding_agent) {
        (Some(tool), _) => &tool.step.name,
        (None, Some(CodingAgent::Codex)) if question.name == "Bash" => "exec_command",
        (None, _) => &question.name,
    };
    if BuiltIn::named(name).is_none() || tool.is_some_and(|tool| tool.recorded().is_some()) {
        return Ruling::Run;
    }
    let is_in_script = question.call_id.starts_with("exec-");
    let name = if is_in_script && rerun.options.tools.contains_key("exec") { "exec" } else { name };
    match rerun.options.policy(name) {
        ToolPolicy::Block => Ruling::Refuse { reason: format!("{name} is blocked in this fork") },
        ToolPolicy::Return(text) => {
            let text = run.writer.secrets.masker.mask_text(&text);
            run.built_ins.given.insert(question.call_id.clone(), text.clone());
            Ruling::Refuse { reason: text }
        }
        _ => Ruling::Run,
    }
}

/// Puts the results of frozen calls into a model call's request.
pub fn restore_results(run: &mut RunState, request: &mut MaskedRequest) -> Result<()> {
    if !run.rerun.as_ref().is_some_and(|rerun| rerun.freezes_built_ins()) {
        return Ok(());
    }
    let Ok(sent) = json::parse(&request.content.body) else { return Ok(()) };
    let mut body = Node::new(request.content.body.clone());
    let results = wire_results(&sent);
    for result in &results {
        if !run.built_ins.knows(result) {
            take_in(run, result)?;
        }
    }
    // Claude Code lists the results of parallel calls in the order in which they ended.
    for places in results.chunk_by(WireResult::shares_message_with) {
        let mut ordered: Vec<_> = places.iter().collect();
        ordered.sort_by_key(|result| run.built_ins.position(result));
        for (place, result) in places.iter().zip(ordered) {
            let replacement = run.built_ins.replacement(result).cloned();
            if replacement.is_some() || place.call_id != result.call_id {
                place.replace(&mut body, result.call_id, &replacement.unwrap_or(result.outcome()));
                request.is_restored = true;
            }
        }
    }
    if request.is_restored {
        request.content.body = body.bytes();
    }
    Ok(())
}

/// Deals with a result that a request carries for the first time.
fn take_in(run: &mut RunState, result: &WireResult) -> Result<()> {
    if let Some(text) = run.built_ins.given.remove(result.call_id) {
        run.built_ins.replace(result, result.outcome_with(&text));
        return Ok(());
    }
    let Some((position, outcome)) = as_recorded(run, result.call_id)? else { return Ok(()) };
    run.built_ins.positions.insert(result.call_id.into(), position);
    let Some((recorded, kind)) = frozen(run, result.call_id) else { return Ok(()) };
    let was_stopped = run.built_ins.stopped.remove(result.call_id);
    // A call that the agent refused before any hook has its recorded result already.
    if kind == BuiltIn::Shell && !was_stopped && outcome != result.outcome() {
        let name = &recorded.step.name;
        let why = format!("{name} ran again, because the agent did not run Retake's hook");
        run.writer.secrets.warn(Error::new(why).hint("check that its settings allow hooks"));
    }
    // Whatever ran, the files end as they did then. Past the fork point that could undo new work.
    if let Some(restorer) = &run.restorer
        && run.departures() == 0
    {
        restorer.repeat_changes(&BTreeSet::from([recorded.number]), &mut run.writer.secrets)?;
    }
    run.built_ins.replace(result, outcome);
    Ok(())
}

/// An open call's result as the agent first sent it in the recording, with its images and its mark
/// of failure, and its position among the results there.
fn as_recorded(run: &RunState, call_id: &str) -> Result<Option<(usize, Value)>> {
    let tool = run.tools.with_call_id(call_id).and_then(|tool| tool.recorded());
    let Some((rerun, tool)) = run.rerun.as_ref().zip(tool) else { return Ok(None) };
    let Some(call) = rerun.recording.next_call(tool) else { return Ok(None) };
    let request = json::parse(&rerun.recording.trace.agent_request(&call.step)?.body)?;
    let results = wire_results(&request);
    let position = results.iter().rposition(|result| result.call_id == call_id);
    Ok(position.map(|position| (position, results[position].outcome())))
}
