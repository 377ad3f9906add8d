//! What a hooked tool changed in the program's state comes back whenever the tool does not run.

use serde_json::json;

use super::programs::hook;
use super::*;
use crate::support::agents::{Chat, append};

/// The broker, whose tools write what note.txt holds. Its order fails. Each line of got.txt has a
/// tool's action and the `writes` that Retake gave it.
#[test]
#[ignore = "a program that other tests record"]
fn writing_broker() {
    let note = std::fs::read_to_string("note.txt").unwrap();
    Chat::new("Broker.", &["lookup", "place_order"]).ask("Buy Apple.", |name, arguments| {
        let mut answer = hook("tool/start", json!({"name": name, "arguments": arguments}));
        let action = answer["action"].as_str().unwrap().to_owned();
        if action == "run" {
            let mut end = match name {
                "lookup" => json!({"value": "AAPL"}),
                _ => json!({"error": {"type": "Closed", "message": "no market"}}),
            };
            end["step"] = answer["step"].clone();
            if !note.is_empty() {
                end["writes"] = json!([note]);
            }
            answer = hook("tool/end", end);
        }
        append("got.txt", &format!("{action} {}", answer["writes"]));
        answer["value"].as_str().unwrap_or("AAPL").to_owned()
    });
    std::process::exit(0);
}

/// 1 user, 2 model, 3 lookup, 4 model, 5 place_order, 6 model.
fn record_with_note(sandbox: &Sandbox, note: &str) -> Mock {
    let mock = Mock::broker();
    sandbox.write("note.txt", note);
    let command = crate::support::agents::program("run::tool_writes::writing_broker", &[]);
    sandbox.record(FILE, &mock, &command);
    assert_eq!(got(sandbox), ["run null", "run null"]);
    mock
}

fn got(sandbox: &Sandbox) -> Vec<String> {
    let lines = sandbox.read("got.txt").lines().map(String::from).collect();
    sandbox.write("got.txt", "");
    lines
}

#[test]
fn a_frozen_tool_gets_its_writes_whether_it_returned_or_raised() {
    let sandbox = Sandbox::observed();
    let _mock = record_with_note(&sandbox, "old");
    assert_eq!(outline(&sandbox, "main"), "user model lookup model place_order model");
    assert_eq!(steps(&sandbox, "main")[2]["attributes"]["writes"], r#"["old"]"#);
    replay(&sandbox, &["--strict"]).expect(0);
    assert_eq!(got(&sandbox), [r#"return ["old"]"#, r#"raise ["old"]"#]);
}

#[test]
fn an_edited_result_keeps_the_recorded_writes_and_so_do_its_forks() {
    let sandbox = Sandbox::observed();
    let _mock = record_with_note(&sandbox, "old");
    sandbox.write("note.txt", "new");
    fork(&sandbox, 3, &["--result", "AAPL.US", "--name", "fix"]).expect(0);
    assert_eq!(got(&sandbox), [r#"return ["old"]"#, "run null"]);
    fork(&sandbox, 6, &["--branch", "fix"]).expect(0);
    assert_eq!(got(&sandbox), [r#"return ["old"]"#, r#"raise ["new"]"#]);
}

#[test]
fn a_tool_that_runs_again_replaces_its_writes() {
    let sandbox = Sandbox::observed();
    let _mock = record_with_note(&sandbox, "old");
    for (note, branch, writes) in [("new", "changed", r#"["new"]"#), ("", "none", "null")] {
        sandbox.write("note.txt", note);
        fork(&sandbox, 3, &["--result", "X", "--tool", "lookup=live", "--name", branch]).expect(0);
        assert_eq!(got(&sandbox), ["run null", "run null"]);
        assert_eq!(outline(&sandbox, branch).matches("lookup").count(), 1);
        fork(&sandbox, 6, &["--branch", branch]).expect(0);
        assert_eq!(got(&sandbox)[0], format!("return {writes}"));
    }
}

#[test]
fn writes_are_masked_and_redacted() {
    let key = "sk-proj-Zq8vN3xT7bK2mW9cR4yH6dJ1fL5gP0sA";
    let note = format!("{key} for\nann@example.com");
    let mut sandbox = Sandbox::observed();
    sandbox.set("BROKER_API_KEY", key);
    let _mock = record_with_note(&sandbox, &note);
    let stored = steps(&sandbox, "main")[2]["attributes"]["writes"].to_string();
    assert!(stored.contains("[masked:") && !stored.contains(key), "{stored}");
    replay(&sandbox, &[]).expect(0);
    assert_eq!(got(&sandbox)[0], format!("return {}", json!([note])));

    sandbox.run(&["redact", FILE, "-o", "shared.retake"]).expect(0);
    let shared = sandbox.rows(&["steps", "shared.retake"]);
    let writes: Vec<String> =
        serde_json::from_str(shared[2]["attributes"]["writes"].as_str().unwrap()).unwrap();
    assert!(writes[0].ends_with(" for\n[redacted:email:1]"), "{writes:?}");
}
