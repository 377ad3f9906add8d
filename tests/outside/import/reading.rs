//! How the steps of any log read in a timeline.

use super::*;

#[test]
fn a_tool_row_opens_with_the_words_that_tell_it_apart() {
    let folder = "/home/someone/projects/forecast/service";
    let cases = [
        (
            json!({"all": false, "path": format!("{folder}/sky.py"), "old": ""}),
            "…/service/sky.py, all=false",
        ),
        (json!({"command": format!("cd {folder} && wc {folder}/sky.py")}), "wc …/service/sky.py"),
        (json!({"todos": [{"task": "Look"}, {"task": "Fix"}]}), "Look, Fix"),
        (json!({"limit": 8, "query": "rain"}), "rain, limit=8"),
    ];
    let call = |(arguments, _): &(Value, &str)| json!({"function": {"name": "t", "arguments": arguments.to_string()}});
    let calls: Value = cases.iter().map(call).collect();
    let log = Log::new(
        json!([{"role": "user", "content": "<task>\nFix it\n</task>"}, {"role": "assistant", "tool_calls": calls}]),
    );
    let summaries = log.summaries();
    assert_eq!(summaries[0], "Fix it");
    assert_eq!(summaries[2..], cases.map(|(_, summary)| summary));
}

fn exchange(messages: Value, reply: Value) -> Value {
    json!({"request": {"messages": messages, "max_tokens": -1}, "response": completion(&reply)})
}

#[test]
fn a_nudge_neither_stands_for_the_task_nor_joins_two_conversations() {
    let said = |role: &str, text: &str| json!({"role": role, "content": text});
    let span = |id: u8, task: &str| {
        let messages = json!([
            said("user", task),
            said("assistant", &format!("A plan: {task}")),
            said("user", "Now proceed and carry out this plan.")
        ]);
        json!({"id": id.to_string(), "type": "GENERATION", "traceId": "t", "startTime": format!("2026-01-01T00:00:0{id}Z"), "input": messages, "output": "Done"})
    };
    let log = Log::new(json!([span(1, "Rain?"), span(2, "Snow?")]));
    assert_eq!(log.summaries(), ["Rain?", "Done", "Snow?", "Done"]);
}

#[test]
fn a_request_takes_its_model_from_the_response_and_drops_a_limit_that_is_none() {
    let chat = weather_chat();
    let log = Log::new(exchange(json!(chat.as_array().unwrap()[..3]), chat[3].clone()));
    let first = log.request(2);
    assert_eq!((&first["model"], &first["params"]["max_tokens"]), (&json!("m-1"), &Value::Null));
}

#[test]
fn a_call_that_is_logged_without_its_messages_has_the_tools_that_it_called() {
    let span = |id: u8, input: Value, output: &Value| json!({"id": id.to_string(), "type": "GENERATION", "traceId": "t", "startTime": format!("2026-01-01T00:00:0{id}Z"), "input": input, "output": output});
    let chat = weather_chat();
    let log =
        Log::new(json!([span(1, json!([chat[0]]), &chat[3]), span(2, Value::Null, &chat[1])]));
    assert_eq!(log.request(3)["tools"][0]["name"], "sky");
}

#[test]
fn results_whose_calls_were_not_logged_are_pointed_out() {
    let chat = weather_chat();
    let log = Log::new(exchange(json!([chat[0], chat[2]]), chat[3].clone()));
    assert_eq!(log.request(2)["missing"], json!(["the tool calls that these results answer"]));
}

#[test]
fn a_time_that_cannot_be_read_is_named() {
    let chat = json!([{"role": "user", "content": "Rain?", "timestamp": "06/07/25 3pm"}]);
    let run = json!({"id": "r", "run_type": "tool", "name": "sky", "inputs": {}, "start_time": "06/07/25 3pm"});
    for log in [chat, run].map(Log::new) {
        log.0.run(&["steps", "log"]).expect(0).says("cannot read the time `06/07/25 3pm`");
        assert_eq!(log.0.json(&["import", "log"])["unread_time"], "06/07/25 3pm");
    }
    assert!(!Log::new(weather_chat()).0.run(&["steps", "log"]).stderr.contains("time"));
}
