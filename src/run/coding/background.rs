//! Follows the commands that Claude Code left running, which a rerun does not start.
//!
//! Codex lists such commands in each request, so a rerun that lacks one diverges by itself.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::analysis::texts::regex;
use crate::protocol::json::Fields;

pub const SHELL: &str = "Bash";

static STARTED: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^Command .*background.*ID: ([0-9A-Za-z_]+)"));

static ENDED: LazyLock<Regex> =
    LazyLock::new(|| regex("<status>(?:completed|failed|killed)</status>"));

/// The ids of the commands that went on after their calls, and that the agent has not seen end.
#[derive(Default)]
pub struct BackgroundCommands(BTreeSet<String>);

impl BackgroundCommands {
    /// Takes in a frozen call of `tool`.
    pub fn note(&mut self, tool: &str, arguments: &Value, result: &str) {
        match tool {
            SHELL => self.0.extend(STARTED.captures(result).map(|found| found[1].to_owned())),
            "TaskStop" | "KillShell" => {
                self.0.remove(arguments.str_at("task_id"));
                self.0.remove(arguments.str_at("shell_id"));
            }
            "TaskOutput" | "BashOutput" if ENDED.is_match(result) => {
                self.0.remove(arguments.str_at("task_id"));
                self.0.remove(arguments.str_at("bash_id"));
            }
            _ => {}
        }
    }

    pub fn is_any_running(&self) -> bool {
        !self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_command_runs_until_it_is_stopped() {
        let started = "Command running in background with ID: b7k2. Output is being written to: x";
        let mut commands = BackgroundCommands::default();
        commands.note("Read", &json!({}), started);
        assert!(!commands.is_any_running());
        commands.note(SHELL, &json!({}), started);
        commands.note("TaskStop", &json!({"task_id": "other"}), "");
        assert!(commands.is_any_running());
        commands.note("TaskStop", &json!({"task_id": "b7k2"}), "");
        assert!(!commands.is_any_running());

        commands.note(SHELL, &json!({}), started);
        for (status, is_running) in [("running", true), ("completed", false)] {
            let result = format!("<status>{status}</status>");
            commands.note("TaskOutput", &json!({"task_id": "b7k2"}), &result);
            assert_eq!(commands.is_any_running(), is_running);
        }
    }
}
