use serde_json::{Value, json};

use super::*;
use crate::support::agents::{Chat, program};

/// One call with 100 messages: a system prompt, turns with and without tools, and a question.
#[test]
#[ignore = "a program that other tests record"]
fn talker() {
    let mut chat = Chat::new("Be helpful.", &["read", "write", "erase"]);
    for number in (2..98).step_by(4) {
        let id = format!("call_{number}");
        let call =
            json!({"id": id, "type": "function", "function": {"name": "read", "arguments": "{}"}});
        chat.push(json!({"role": "user", "content": format!("<{number}>")}));
        chat.push(json!({"role": "assistant", "content": null, "tool_calls": [call]}));
        chat.push(
            json!({"role": "tool", "tool_call_id": id, "content": format!("<{}>", number + 2)}),
        );
        chat.push(json!({"role": "assistant", "content": format!("<{}>", number + 3)}));
    }
    for (role, number) in [("user", 98), ("assistant", 99), ("user", 100)] {
        chat.push(json!({"role": role, "content": format!("<{number}>")}));
    }
    chat.complete();
    std::process::exit(0);
}

/// Each call is followed by its result, and each result follows its call.
fn is_valid(messages: &[Value]) -> bool {
    let ends = std::iter::once(&Value::Null);
    let mut pairs = ends.clone().chain(messages).zip(messages.iter().chain(ends));
    !messages.is_empty() && pairs.all(|(a, b)| a["tool_calls"][0]["id"] == b["tool_call_id"])
}

/// Shrinks a call that fails when both `needed` messages are there, but errs one time in ten.
fn shrunk(seed: u64, needed: [usize; 2]) -> (Value, Vec<Value>) {
    let errs = noise(seed);
    let mock = Mock::new(move |seen| {
        let fails = needed.iter().all(|number| seen.http.text().contains(&format!("<{number}>")));
        Answer::text(if fails == errs() { "right" } else { "wrong" })
    });
    let sandbox = Sandbox::new();
    sandbox.record("run.retake", &mock, &program("experiment::shrink::talker", &[]));
    let steps = sandbox.rows(&["steps", "run.retake"]);
    let step = steps.iter().find(|step| step["kind"] == "model").unwrap()["step"].to_string();
    let check = ["--expect", "not-contains:wrong", "--json", "--yes"];
    let ran = sandbox.run(&[&["shrink", "run.retake", &step, "-j", "1"], &check[..]].concat());
    assert!(!ran.stderr.contains("dropped"), "{}", ran.stderr);
    let result = ran.expect(0).rows().remove(0);
    let sent = mock.take();
    assert_eq!(sent[0].json["messages"].as_array().unwrap().len(), 100);
    assert!(sent.iter().all(|seen| is_valid(seen.json["messages"].as_array().unwrap())));
    let shown =
        sandbox.run(&["show", "run.retake", &step, "--request", "--branch", "shrink-1.result"]);
    let request: Value = serde_json::from_slice(&shown.expect(0).stdout).unwrap();
    assert_eq!(request["tools"], Value::Null);
    (result, request["messages"].as_array().unwrap().clone())
}

#[test]
fn a_hundred_messages_shrink_to_the_two_that_are_needed() {
    let (result, messages) = shrunk(1, [17, 62]);
    assert_eq!(result["kept"], json!({"messages": [17, 62], "tools": []}), "{result}");
    assert_eq!(
        Vec::from_iter(messages.iter().map(|message| &message["content"])),
        ["<17>", "<62>"]
    );
}

#[test]
fn a_needed_result_keeps_its_call() {
    let (result, messages) = shrunk(2, [6, 80]);
    assert_eq!(result["kept"]["messages"], json!([6, 79, 80]), "{result}");
    assert_eq!(messages.len(), 3);
}

#[test]
fn a_call_that_does_not_fail_is_not_shrunk() {
    let sandbox = recorded(&Mock::broker());
    let result = conduct(&sandbox, "shrink run.retake 4 --expect not-calls:lookup", &[], 0);
    assert_eq!((&result["kept"], &result["live_calls"]), (&Value::Null, &json!(10)));
}
