//! Freezes the built-in tools of Claude Code and Codex.
//!
//! Their hooks can keep a tool from running, but cannot give every kind of result. So the recorded
//! result is put into each request as it arrives, and the rest of the engine sees the request that
//! an agent with a frozen tool would have sent.

use std::collections::BTreeSet;

use serde_json::Value;

use super::call::MaskedRequest;
use super::hooked_tools;
use crate::base::error::{Error, Result};
use crate::protocol::json::{self, Fields, Node};
use crate::protocol::results::{WireResult, wire_results};
use crate::run::coding::CodingAgent;
use crate::run::coding::hook::{Question, Ruling};
use crate::run::coding::tools::{BuiltIn, StandIn};
use crate::run::options::ToolPolicy;
use crate::run::recorded::RecordedStep;
use crate::run::session::state::RunState;
use crate::trace::Status;

/// The recorded step of an open call, if that call is frozen.
fn frozen(run: &RunState, call_id: &str) -> Option<(RecordedStep, BuiltIn)> {
    let rerun = run.rerun.as_ref()?;
    let recorded = run.tools.with_call_id(call_id)?.recorded()?;
    let kind = rerun.recording.as_frozen_built_in(&recorded.step, &rerun.options)?;
    // The edit of a response is for the tool to read.
    (!run.edits.edits_response_under(recorded.step.origin())).then(|| (recorded.clone(), kind))
}

/// The agent is about to run a tool.
pub fn rule(run: &mut RunState, question: &Question) -> Result<Ruling> {
    let Some((recorded, kind)) = frozen(run, &question.call_id) else {
        return Ok(rule_new_call(run, question));
    };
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
        (BuiltIn::Editor, _) if failed || run.restorer.is_none() => {
            Ruling::Refuse { reason: "its result comes from the recording".into() }
        }
        _ => return Ok(Ruling::Run),
    };
    run.built_ins.stopped.insert(question.call_id.clone());
    hooked_tools::skip(run, &recorded)?;
    Ok(ruling)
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
    match rerun.options.policy(name) {
        ToolPolicy::Block => Ruling::Refuse { reason: format!("{name} is blocked in this fork") },
        ToolPolicy::Return(text) => {
            let text = run.writer.secrets.masker.mask_text(&text);
            run.built_ins.given.insert(question.call_id.clone(), text);
            Ruling::Refuse { reason: "its result is given by the fork".into() }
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
    for result in wire_results(&sent) {
        if !run.built_ins.knows(&result) {
            take_in(run, &result)?;
        }
        if let Some(outcome) = run.built_ins.replacement(&result) {
            result.replace(&mut body, outcome);
            request.is_restored = true;
        }
    }
    if request.is_restored {
        request.content.body = body.bytes();
    }
    Ok(())
}

/// A request carries this result for the first time.
fn take_in(run: &mut RunState, result: &WireResult) -> Result<()> {
    if let Some(text) = run.built_ins.given.remove(result.call_id) {
        run.built_ins.replace(result, result.outcome_with(&text));
        return Ok(());
    }
    let Some((recorded, kind)) = frozen(run, result.call_id) else { return Ok(()) };
    let was_stopped = run.built_ins.stopped.remove(result.call_id);
    // A call that the agent refused before any hook has its recorded result already.
    let outcome = recorded_outcome(run, &recorded, result.call_id)?;
    let Some(outcome) = outcome else { return Ok(()) };
    if kind == BuiltIn::Shell && !was_stopped && outcome != result.outcome() {
        let name = &recorded.step.name;
        let why = format!("{name} ran again, because the agent did not run Retake's hook");
        run.writer.secrets.warn(Error::new(why).hint("check that its settings allow hooks"));
    }
    // Whatever ran, the files end as they did then. Past the fork point that could undo new work.
    if let Some(restorer) = run.restorer.as_ref().filter(|_| run.departures() == 0) {
        restorer.repeat_changes(&BTreeSet::from([recorded.number]), &mut run.writer.secrets)?;
    }
    run.built_ins.replace(result, outcome);
    Ok(())
}

/// The result as the agent first sent it in the recording, with its images and its mark of failure.
fn recorded_outcome(run: &RunState, tool: &RecordedStep, call_id: &str) -> Result<Option<Value>> {
    let Some(recording) = run.rerun.as_ref().map(|rerun| &rerun.recording) else { return Ok(None) };
    let Some(call) = recording.next_call(tool) else { return Ok(None) };
    let request = json::parse(&recording.trace.agent_request(&call.step)?.body)?;
    let results = wire_results(&request);
    Ok(results.iter().rfind(|result| result.call_id == call_id).map(WireResult::outcome))
}
