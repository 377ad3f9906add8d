//! The hook that Claude Code and Codex run before a tool. It asks the rerun what to do.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::tools::StandIn;
use crate::base::error::{Error, Result};
use crate::protocol::json::{self, Fields};
use crate::run::mcp_wrap::Hooks;

/// The subcommand that runs it, and its name under `/hook/`.
pub const NAME: &str = "built-in-tool";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub name: String,
    pub call_id: String,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Ruling {
    Run,
    StandIn(StandIn),
    Refuse { reason: String },
}

/// What the hook prints for the agent's `event`. Nothing leaves the tool to the agent's own rules.
pub fn answer(event: &[u8]) -> Result<Option<Value>> {
    let event = json::parse(event)?;
    let hooks = Hooks::new(|_| {})?;
    if !hooks.in_a_run() {
        return Err(Error::new("this hook is only for an agent that Retake reruns"));
    }
    let question = Question {
        name: event.str_at("tool_name").into(),
        call_id: event.str_at("tool_use_id").into(),
    };
    let ruling = hooks.post(NAME, &json!(question)).map_err(Error::new)?;
    let ruling = serde_json::from_value(ruling)
        .map_err(|cause| Error::new(format!("cannot read the run's answer: {cause}")))?;
    let mut output = match ruling {
        Ruling::Run => return Ok(None),
        Ruling::Refuse { reason } => {
            json!({"permissionDecision": "deny", "permissionDecisionReason": reason})
        }
        // A refusal would skip the user's own hooks after the tool, and what they tell the model.
        Ruling::StandIn(stand_in) => {
            json!({"permissionDecision": "allow", "updatedInput": {"command": stand_in.command()}})
        }
    };
    output["hookEventName"] = "PreToolUse".into();
    Ok(Some(json!({"hookSpecificOutput": output})))
}
