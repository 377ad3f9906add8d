//! The results of tau-bench and of tau2-bench.

use serde_json::{Value, json};

use super::{Format, Reader, messages};
use crate::import::build::{Conversation, SYSTEM_PROMPT, Sink};
use crate::import::read::{self, is_set};
use crate::protocol::json::{Fields, into_text};
use crate::protocol::parts::non_empty;
use crate::trace::{Message, Role};

pub const FORMAT: Format = Format {
    name: "tau-bench",
    recognises: |record| {
        record["traj"].is_array() && record.get("task_id").is_some()
            || record["simulations"].is_array()
            || record["messages"].is_array() && record.get("termination_reason").is_some()
    },
    reader: Reader::Documents(results),
};

fn results(sink: &mut Sink, mut record: Value) {
    if record["traj"].is_array() {
        begin(sink, &record, &record["reward"]);
        sink.attribute("instruction", &record["info"]["task"]["instruction"]);
        sink.attribute("error", &record["info"]["error"]);
        messages::transcript(sink, record.pull("traj"));
    } else if record["simulations"].is_array() {
        let runs = record.pull_list("simulations");
        runs.into_iter().for_each(|run| simulation(sink, run, &record["info"]));
    } else {
        simulation(sink, record, &Value::Null);
    }
}

fn begin(sink: &mut Sink, run: &Value, reward: &Value) {
    let task = into_text(run["task_id"].clone());
    sink.begin(&format!("task-{task}-trial-{}", run.count("/trial")));
    sink.set_outcome(non_empty(task), read::passed(reward));
    sink.attribute("reward", reward);
    sink.attribute("trial", &run["trial"]);
}

fn simulation(sink: &mut Sink, mut run: Value, info: &Value) {
    begin(sink, &run, &run["reward_info"]["reward"]);
    sink.attribute("result", &run["termination_reason"]);
    let mut agent = Conversation::main();
    let settings = &info["agent_info"];
    agent.set_model(settings.str_at("llm"));
    agent.set_params(sink, &read::params(&settings["llm_args"]));
    agent.set_tools(sink, &read::tools(info["environment_info"]["tool_defs"].clone()));
    let policy = run["policy"].as_str().unwrap_or(info["environment_info"].str_at("policy"));
    agent.set_system(sink, policy);
    agent.lacks(if policy.is_empty() { SYSTEM_PROMPT } else { "instructions around the policy" });
    let turns = run.pull_list("messages").into_iter().flat_map(|mut turn| {
        if is_set(&turn["tool_messages"]) { turn.pull_list("tool_messages") } else { vec![turn] }
    });
    for (index, mut turn) in turns.enumerate() {
        let time = sink.clock.time(&turn["timestamp"]);
        let is_user_call = turn["role"] == "user" && is_set(&turn["tool_calls"]);
        if is_user_call || turn["role"] == "tool" && turn["requestor"] == "user" {
            // The simulated user has tools of its own, which the agent does not see.
            let details = read::take(&mut turn, &["tool_calls", "content"]);
            let name = if is_user_call { "user's tool call" } else { "user's tool result" };
            agent.event(sink, name, &details, time);
        } else if index == 0 && turn["role"] == "assistant" && !is_set(&turn["usage"]) {
            // The harness writes the greeting.
            agent.remember(sink, &Message::plain(Role::Assistant, turn.pull_text("content")));
        } else {
            turn.put("finish_reason", json!(turn["raw_data"]["finish_reason"]));
            messages::say(sink, &mut agent, turn);
        }
    }
}
