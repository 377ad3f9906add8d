//! A call that runs again only to make its changes to state looks frozen from outside. The program
//! gets its recorded outcome, and what it does differently neither goes out nor stops the rerun.

use serde_json::Value;

use super::wrong_state::results_differ;
use crate::analysis::effects::Effect;
use crate::base::error::Error;
use crate::run::recorded::RecordedStep;
use crate::run::session::hook_api::{Replacement, ToolEnd};
use crate::run::session::state::RunState;
use crate::run::session::tools::{OpenTool, ToolKey};
use crate::trace::*;

/// The recorded step of the running tool, if that is such a call.
pub fn recorded_call(run: &RunState, key: Option<ToolKey>) -> Option<RecordedStep> {
    let tool = run.tools.get(key?)?;
    tool.unchanged().filter(|_| tool.is_only_for_state).cloned()
}

/// The recorded request whose response answers one that differs, in a new id say.
pub fn request_in_place(run: &mut RunState, call: &RecordedStep, http: &Http) -> Option<Effect> {
    let found = run.rerun.as_mut()?.requests.take_next_under(call.number, http)?;
    warn(
        run,
        &call.step.name,
        "sent another request than in the recording, and got the recorded response",
    );
    Some(found)
}

pub fn warn_of_refusal(run: &mut RunState, call: &RecordedStep, what: &str) {
    note_other_state(run, &call.step.name);
    warn(run, &call.step.name, &format!("was refused {what}"));
}

/// Uses up the call's requests, and gives the recorded outcome if this one is another.
pub fn finish_as_recorded(
    run: &mut RunState,
    tool: &OpenTool,
    end: &ToolEnd,
    result_is_edited: bool,
) -> Option<Replacement> {
    let call = tool.unchanged().filter(|_| tool.is_only_for_state)?;
    let rerun = run.rerun.as_mut()?;
    for request in rerun.requests.take_unused_under(call.number) {
        run.writer.reuse_effect(request.step.id);
    }
    // The step of an earlier fork's edit does not say how the call ended.
    if call.step.has(Label::Edited) && result_is_edited {
        return None;
    }
    let body = rerun.recording.trace.body(call.step.agent_side.output?).ok()?;
    let essence = |json: &[u8], is_error: bool| {
        let outcome: Value = serde_json::from_slice(json).unwrap_or_default();
        // An error's other data holds the time that the call took.
        if is_error {
            vec![outcome["type"].clone(), outcome["message"].clone()]
        } else {
            vec![outcome]
        }
    };
    let has_raised = call.step.is(attribute::RAISED);
    let outcomes =
        [essence(&body, has_raised), essence(end.outcome().as_bytes(), end.error.is_some())];
    if outcomes[0] == outcomes[1] {
        return None;
    }
    let [then, now] = outcomes.map(|it| Value::from(it).to_string());
    if results_differ(rerun, &then, &now) {
        note_other_state(run, &call.step.name);
    }
    if result_is_edited {
        return None;
    }
    warn(
        run,
        &call.step.name,
        "ended otherwise than in the recording, and the program got the recorded result",
    );
    let json = serde_json::from_slice(&body).ok();
    let (value, error) = if has_raised { (None, json) } else { (json, None) };
    let value_type = call.step.attributes.get(attribute::TYPE).cloned();
    Some(Replacement { value, value_type, error, edited: false })
}

fn note_other_state(run: &mut RunState, name: &str) {
    run.tally.wrong_state.get_or_insert(format!(
        "{name} ran again and left another state than in the recording; --tool {name}=run \
         --on-diverge live gives the program and the model its new result too, and --tool \
         {name}=frozen says that it keeps no state"
    ));
}

fn warn(run: &RunState, name: &str, what: &str) {
    run.writer.secrets.warn(Error::new(format!(
        "{name} ran again and {what}, so the state that it left may differ too; --tool {name}=run \
         treats it as any tool that runs"
    )));
}
