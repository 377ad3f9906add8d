//! A hooked tool is about to run, and Retake decides whether it does.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::frozen_calls::{self, freeze, returned_value};
use super::pauses::{self, Flow};
use super::running_again::{self, ServerState};
use super::{reports, tool_results, wrong_state};
use crate::base::error::Result;
use crate::base::log;
use crate::run::divergence::Divergence;
use crate::run::edits::edited_value;
use crate::run::matching::HookValue;
use crate::run::options::ToolPolicy;
use crate::run::output::steps;
use crate::run::recorded::RecordedStep;
use crate::run::routing::*;
use crate::run::session::halt::Halt;
use crate::run::session::hook_api::*;
use crate::run::session::rerun::Rerun;
use crate::run::session::state::RunState;
use crate::run::session::tools::{HookState, HookedCall, OpenTool, ToolKey, ToolRequest};
use crate::trace::*;

/// A tool whose call has been found, and whose fate is still open.
pub struct Starting {
    key: ToolKey,
    pub(super) tool: OpenTool,
    /// How the call differs from the recording, if it does.
    mismatch: Option<Divergence>,
    /// Only a call that `mcp-wrap` relays has a server.
    server: Option<ServerState>,
    /// The program can tell whether recorded writes fit its state.
    checks: bool,
}

pub fn start(
    run: &mut RunState,
    hook: &ToolStart,
    origin: &Origin,
) -> Result<Flow<Answer, Starting>, Halt> {
    let json = json_text(hook.arguments.as_ref());
    let arguments: Value = serde_json::from_str(json).unwrap_or_default();
    let hooked = HookedCall {
        name: &hook.name,
        call_id: hook.call_id.as_deref(),
        agent: origin.agent.as_deref(),
        conversation: origin.conversation.as_deref(),
        arguments: &arguments,
    };
    if hook.relayed
        && let Some(tool) = run.tools.running_in_program(&hooked)
    {
        tool.step.mark(attribute::RELAYED, true);
        let missed = run.frozen_before_relay.iter().cloned().collect();
        let server = ServerState { missed, catches_up: false, is_remote: hook.remote };
        wrong_state::note_missed_calls(run, &server, &hook.name);
        let decision = Decision::Run { arguments: None };
        return Ok(Flow::Done(Answer::ToolStart { step: None, repeatable: None, decision }));
    }
    // What has changed by now is not this tool's doing.
    if run.tracker.as_ref().is_some_and(|it| !it.is_slow()) && !run.tools.any_runs_under_hook() {
        run.track_files(&[], false);
    }
    let had_these_arguments = |tool: &OpenTool| {
        let recorded = run.rerun.as_ref().zip(tool.step.agent_side.input);
        recorded.is_some_and(|(rerun, body)| {
            rerun.recording.trace.value(body).is_ok_and(|it| it == arguments)
        })
    };
    let called = run.tools.for_hook(&hooked, had_these_arguments);
    let (key, tool, mismatch) = match called.and_then(|key| Some((key, run.tools.take(key)?))) {
        Some((key, mut tool)) => {
            let mismatch = check_arguments(run, &mut tool, json, &arguments);
            (key, tool, mismatch)
        }
        None => {
            let (tool, mismatch) = uncalled_tool(run, &hooked, json, origin);
            (run.tools.new_key(), tool, mismatch)
        }
    };
    let server = hook.relayed.then(|| ServerState::of(hook));
    let starting = Starting { key, tool, mismatch, server, checks: hook.checks && !hook.relayed };
    if run.gate.is_some() {
        return Ok(Flow::AtGate(Box::new(starting)));
    }
    starting.go_on(run, Vec::new()).map(Flow::Done)
}

impl Starting {
    /// `changes` are those that the user made at a breakpoint.
    pub(super) fn go_on(
        self,
        run: &mut RunState,
        changes: Vec<(Step, Change)>,
    ) -> Result<Answer, Halt> {
        let Self { key, mut tool, mismatch, server, checks } = self;
        pauses::edit_tool(run, changes);
        let edited_arguments = deliver_arguments(run, &mut tool);
        tool.set_hook_state(HookState::Seen);
        // The answer to a check cannot carry arguments that were edited.
        let checks = checks && edited_arguments.is_none();
        let decision = decide(run, &mut tool, edited_arguments, mismatch, checks, server.as_ref())?;

        if matches!(decision, Decision::Check { .. }) {
            tool.set_hook_state(HookState::Checking);
            run.tools.put(key, tool);
            return Ok(Answer::ToolStart {
                step: Some(key.to_string()),
                repeatable: None,
                decision,
            });
        }
        Ok(Self::carry_out(run, key, tool, server, decision))
    }

    fn carry_out(
        run: &mut RunState,
        key: ToolKey,
        mut tool: OpenTool,
        server: Option<ServerState>,
        decision: Decision,
    ) -> Answer {
        let runs = matches!(decision, Decision::Run { .. });
        let mut repeatable = None;
        match (&server, tool.recorded()) {
            (Some(server), _) if runs => {
                wrong_state::note_missed_calls(run, server, &tool.step.name);
            }
            (Some(_), Some(recorded)) => {
                repeatable = Some(running_again::is_repeatable(run, recorded));
            }
            (None, Some(recorded)) if !runs && recorded.step.is(attribute::RELAYED) => {
                run.frozen_before_relay.insert(recorded.step.name.clone());
            }
            _ => {}
        }
        // An edit of the result is about to replace the recorded step, and the branch must not hold
        // both.
        let edit = tool_results::edit_of(run, &tool).filter(|edit| run.edits.get(*edit).own);
        let is_edited = edit.is_some() || run.edits.edits_response_under(tool.step.origin());
        if !(runs && is_edited && !tool.has_own_step()) {
            tool.place(&mut run.writer);
        }
        if runs {
            run.note_tool_start(key);
            tool.set_hook_state(if server.is_some() {
                HookState::RunningInServer
            } else {
                HookState::RunningInProgram
            });
        }
        if runs || tool.request.caller.is_some() {
            run.tools.put(key, tool);
        }
        Answer::ToolStart { step: Some(key.to_string()), repeatable, decision }
    }
}

/// Freezes a call that the program has checked, or lets it run. No other call gets an answer.
pub fn finish_check(run: &mut RunState, check: &ToolCheck) -> Result<Option<Answer>, Halt> {
    let is_waiting = |key: &ToolKey| run.tools.get(*key).is_some_and(OpenTool::is_being_checked);
    let Some(key) = check.step.parse::<ToolKey>().ok().filter(is_waiting) else { return Ok(None) };
    let Some(mut tool) = run.tools.take(key) else { return Ok(None) };
    tool.set_hook_state(HookState::Seen);
    let name = tool.step.name.clone();
    let decision = match tool.recorded() {
        Some(recorded) if check.fits => {
            log::debug(format_args!("tool {name}: not run, because its recorded changes fit"));
            freeze(run, recorded)?
        }
        _ => {
            log::debug(format_args!("tool {name}: run, because its recorded changes do not fit"));
            running_again::warn_of_misfit(run, &name);
            Decision::Run { arguments: None }
        }
    };
    Ok(Some(Starting::carry_out(run, key, tool, None, decision)))
}

/// A program can give a tool more than the model did, such as the account that it acts for. If
/// that has changed, the recorded result does not belong to this call.
fn check_arguments(
    run: &mut RunState,
    tool: &mut OpenTool,
    json: &str,
    arguments: &Value,
) -> Option<Divergence> {
    let mut mismatch = None;
    if let Some(rerun) = &mut run.rerun
        && let Some(recorded) = tool.unchanged()
        && recorded.step.agent_side.input.is_some()
    {
        let name = &recorded.step.name;
        let now = rerun.time();
        let given =
            HookValue::arguments(name, json, rerun.options.policy(name).always_runs(), &now);
        let body = recorded.step.agent_side.input;
        mismatch = rerun.hooks.confirm(recorded.number, body, &given, &mut rerun.tolerance).err();
    }
    if mismatch.is_some() {
        tool.make_new();
    }
    if tool.has_own_step() {
        tool.step.agent_side.input = if *arguments == tool.request.arguments {
            tool.step.input
        } else {
            run.writer.put_bytes(json.as_bytes())
        };
    }
    mismatch
}

/// A call that no reply shows, such as one in code that the model wrote. If the recording does not
/// have it, also says how the nearest differs.
fn uncalled_tool(
    run: &mut RunState,
    hooked: &HookedCall,
    json: &str,
    origin: &Origin,
) -> (OpenTool, Option<Divergence>) {
    let mut step = reports::hooked_step(run, Kind::Tool, hooked.name, origin);
    let request = ToolRequest {
        caller: None,
        conversation: run
            .tools
            .named_by(origin.parent.as_deref())
            .and_then(|tool| tool.request.conversation)
            .or_else(|| run.conversations.history_in(hooked.conversation?)),
        call_id: hooked.call_id.unwrap_or_default().into(),
        arguments: hooked.arguments.clone(),
        departures: run.departures(),
    };
    let follows_live_reply = run
        .conversations
        .latest_in(hooked.conversation, Some(&step.agent))
        .is_some_and(|thread| thread.live);
    let mut mismatch = None;
    if let Some(rerun) = &mut run.rerun {
        let runs = rerun.options.policy(hooked.name).always_runs();
        let now = rerun.time();
        let given = HookValue::arguments(hooked.name, json, runs, &now);
        match rerun.hooks.find_tool(hooked.name, hooked.agent, &given, &mut rerun.tolerance) {
            Ok(found)
                if follows_live_reply
                    && rerun.fork_point.position_of(found.number) != Position::BeforeFork => {}
            Ok(found) => {
                rerun.hooks.mark_used(found.number);
                return (OpenTool::as_recorded(found, request), None);
            }
            Err(nearest) => mismatch = nearest,
        }
    }
    step.status = Status::Open;
    steps::set_arguments(&mut run.writer, &mut step, json);
    if !request.call_id.is_empty() {
        step.attributes.insert(attribute::UNSEEN_CALL.into(), request.call_id.clone());
    }
    (OpenTool::new(step, request), mismatch)
}

/// The arguments that an edit gives a tool that no reply called.
fn deliver_arguments(run: &mut RunState, tool: &mut OpenTool) -> Option<Json> {
    if tool.request.caller.is_some() {
        return None;
    }
    let (json, is_own) = run.edits.deliver_to_hook(tool.step.origin())?;
    if is_own {
        run.depart(tool.request.conversation);
        tool.make_new();
        tool.step.agent_side.input = tool.step.agent_input();
        tool.step.add(Label::Edited);
        steps::set_arguments(&mut run.writer, &mut tool.step, &json);
    }
    RawValue::from_string(json).ok()
}

fn facts(
    run: &RunState,
    rerun: &Rerun,
    tool: &OpenTool,
    server: Option<&ServerState>,
) -> ToolFacts {
    let result_is_edited = tool_results::edit_of(run, tool).is_some();
    let recorded = match tool.recorded() {
        None => RecordedTool::Absent,
        Some(recorded) if must_be_entered(run, rerun, &recorded.step) => RecordedTool::ToBeEntered,
        Some(it) if running_again::must_run_again(run, rerun, it, server, result_is_edited) => {
            RecordedTool::Incomplete
        }
        Some(recorded) if returned_value(&recorded.step).is_some() => RecordedTool::WithResult,
        Some(_) => RecordedTool::WithoutResult,
    };
    ToolFacts {
        phase: rerun.phases.of(tool.request.conversation),
        // The step's name is the one in the preview, which may have a prefix that the hook's lacks.
        policy: rerun.options.policy(&tool.step.name),
        recorded,
        result_is_edited,
    }
}

/// A tool that runs a sub-agent is entered, so that the sub-agent's own calls are replayed. So is
/// one that holds the fork point.
fn must_be_entered(run: &RunState, rerun: &Rerun, tool: &Step) -> bool {
    let recording = &rerun.recording;
    let delegates = tool.is(attribute::DELEGATED)
        || recording.children(tool).any(|child| child.step.kind == Kind::Model);
    let asked_again = rerun.fork_point.asked_again.and_then(|number| recording.get(number));
    let edited = run.edits.own().map(|(_, edit)| &edit.step);
    (delegates && !rerun.options.tools.contains_key(&tool.name))
        || run.edits.edits_response_under(tool.origin())
        || edited
            .chain(asked_again.iter().map(|call| &call.step))
            .any(|step| recording.is_inside(step, tool))
}

fn decide(
    run: &mut RunState,
    tool: &mut OpenTool,
    arguments: Option<Json>,
    mut mismatch: Option<Divergence>,
    checks: bool,
    server: Option<&ServerState>,
) -> Result<Decision, Halt> {
    let name = tool.step.name.clone();
    while let Some(rerun) = &run.rerun {
        let mut facts = facts(run, rerun, tool, server);
        // An edit of the recorded call's result is not meant for a call with other arguments.
        facts.result_is_edited &= mismatch.is_none();
        let (route, reason) = route_tool(&facts);
        let log = |fate| log::debug(format_args!("tool {name}: {fate}, because {reason}"));
        if facts.recorded == RecordedTool::WithoutResult
            && !facts.policy.always_runs()
            && !facts.result_is_edited
        {
            tool.make_new();
        }
        match (route, tool.recorded().cloned()) {
            (ToolRoute::Run, _) => {
                log("run");
                let is_incomplete = facts.recorded == RecordedTool::Incomplete;
                let has_whole_result = |recorded: &RecordedStep| {
                    facts.result_is_edited
                        || running_again::is_only_for_state(rerun, recorded, facts.phase)
                };
                tool.is_only_for_state = is_incomplete
                    && arguments.is_none()
                    && tool.unchanged().is_some_and(has_whole_result);
                return Ok(Decision::Run { arguments });
            }
            (ToolRoute::ReturnEdit, recorded) => {
                log("not run");
                if let Some(recorded) = recorded {
                    frozen_calls::make_changes_of_edited(run, &recorded)?;
                }
                break;
            }
            (ToolRoute::ReturnRecorded, Some(recorded)) => {
                let may_decline = checks && running_again::is_safe(rerun, &recorded);
                tool.place(&mut run.writer);
                // Freezing uses up the call's requests and makes its changes to files, so the
                // program is asked first.
                if may_decline && let Some(writes) = tool_results::writes_of(&recorded.step) {
                    return Ok(Decision::Check { writes });
                }
                log("not run");
                return Ok(freeze(run, &recorded)?);
            }
            (ToolRoute::ReturnGiven, _) => {
                log("not run");
                let text =
                    if let ToolPolicy::Return(text) = &facts.policy { text.as_str() } else { "" };
                return Ok(give_result(run, tool, text));
            }
            (ToolRoute::Block, _) => {
                log("blocked");
                return Ok(block(run, tool));
            }
            _ => {
                let call =
                    format!("tool {name} {}, which has no recorded result", tool.request.arguments);
                let divergence = mismatch.take();
                let divergence = divergence.unwrap_or_else(|| {
                    Divergence::instead_of(rerun.next_model_call().as_ref(), &call)
                });
                // If the run may go on, the tool is routed again in its new phase.
                run.diverge(tool.request.conversation, divergence)
                    .inspect_err(|_| log("stopped"))?;
            }
        }
    }
    // A recording gets here too, where a result can have been edited at a breakpoint.
    Ok(match tool_results::deliver_edit(run, tool, None) {
        Some(value) => {
            if tool.has_own_step() {
                tool.step.add(Label::Frozen);
            }
            Decision::Return { value, writes: tool_results::writes_of(&tool.step) }
        }
        None => Decision::Run { arguments },
    })
}

fn give_result(run: &mut RunState, tool: &mut OpenTool, text: &str) -> Decision {
    let masked =
        String::from_utf8_lossy(&run.writer.secrets.masker.mask(text.as_bytes())).into_owned();
    let value = RawValue::from_string(edited_value(&masked, None).0).ok();
    tool_results::write_end(run, tool, &ToolEnd { value: value.clone(), ..ToolEnd::default() });
    tool.step.add(Label::Edited);
    Decision::Return {
        value: Replacement { value, edited: true, ..Replacement::default() },
        writes: None,
    }
}

fn block(run: &mut RunState, tool: &mut OpenTool) -> Decision {
    let message = format!("{} is blocked in this fork", tool.step.name);
    let error =
        serde_json::value::to_raw_value(&json!({"type": "retake.Blocked", "message": message}))
            .ok();
    tool_results::write_end(run, tool, &ToolEnd { error: error.clone(), ..ToolEnd::default() });
    Decision::Raise { error, writes: None }
}
