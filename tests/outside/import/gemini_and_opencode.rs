//! Sessions of Gemini CLI and opencode.

use super::*;

fn header(id: &str, kind: &str) -> Value {
    json!({"sessionId": id, "projectHash": "ab12", "kind": kind})
}

fn prompt(id: &str, text: &str) -> Value {
    json!({"id": id, "type": "user", "content": [{"text": text}]})
}

fn gemini(id: &str, text: &str, calls: Value) -> Value {
    let tokens = json!({"input": 10.0, "output": "2", "cached": 4, "thoughts": 1, "total": 13});
    json!({"id": id, "type": "gemini", "content": text, "model": "g", "tokens": tokens, "toolCalls": calls})
}

fn response(id: &str, output: &str) -> Value {
    json!([{"functionResponse": {"id": id, "name": "any", "response": {"output": output}}}])
}

fn shell(status: &str, result: Value) -> Value {
    json!([{"id": "c", "name": "run_shell_command", "args": {"command": "ls"}, "status": status, "result": result}])
}

#[test]
fn a_gemini_reply_is_one_call_however_often_it_is_logged() {
    let opening = "<session_context>\n- **Workspace Directories:**\n  - /shop\n</session_context>";
    let log = Log::new(lines(&json!([
        header("s", "main"),
        prompt("0", opening),
        prompt("1", "Go"),
        gemini("2", "Look", json!([])),
        gemini("2", "Look", shell("scheduled", Value::Null)),
        gemini("2", "Look", shell("success", response("c", "Exit Code: 2"))),
        {"id": "3", "type": "user", "content": response("c", "Exit Code: 2")},
        {"id": "4", "type": "info", "content": "Update available"},
        gemini("5", "Done", json!([])),
        {"$patch": {"updates": [{"id": "3", "content": response("c", "masked")}], "removeIds": ["0", "4"]}},
        prompt("6", "More"),
        gemini("7", "No", json!([])),
        {"$set": {"summary": "A look"}},
        {"unheard": "of"},
    ])));
    assert_eq!(log.outline(), "user model run_shell_command! info model user model");
    assert_eq!(log.totals(), [3, 1, 30, 9]);
    let call = r#"assistant:Look+run_shell_command{"command":"ls"}"#;
    assert_eq!(log.seen(5), format!("user:{opening} | user:Go | {call} | tool:Exit Code: 2"));
    assert_eq!(log.seen(7), format!("user:Go | {call} | tool:masked | assistant:Done | user:More"));
    let attributes = &log.exported("branches")[0]["attributes"];
    assert_eq!(
        [&attributes["session"], &attributes["folder"], &attributes["title"]],
        ["s", "/shop", "A look"]
    );
    log.0.run(&["info", "log"]).says("line 14: not a record of the gemini-cli format");
}

#[test]
fn an_older_gemini_session_has_results_only_with_their_calls() {
    let messages = json!([
        {"id": "1", "type": "user", "content": "Go"},
        gemini("2", "", shell("success", response("c", "a.txt"))),
        gemini("3", "Done", json!([])),
    ]);
    let log = Log::new(json!({"sessionId": "s", "projectHash": "ab12", "messages": messages}));
    assert_eq!(log.outline(), "user model run_shell_command model");
    assert_eq!(
        log.seen(4),
        r#"user:Go | assistant:run_shell_command{"command":"ls"} | tool:a.txt"#
    );
}

#[test]
fn a_gemini_message_of_an_unknown_type_is_shown_and_reported() {
    let log = Log::new(lines(
        &json!([header("s", "main"), {"id": "1", "type": "oracle", "content": "Hm"}]),
    ));
    assert_eq!(log.outline(), "oracle");
    log.0.run(&["info", "log"]).says("line 2");
}

#[test]
fn what_gemini_logs_again_after_a_compaction_is_not_said_again() {
    let log = Log::new(lines(&json!([
        header("s", "main"),
        prompt("1", "Go"),
        gemini("2", "Done", json!([])),
        prompt("3", "A summary"),
        {"id": "4", "type": "gemini", "content": [{"text": "Got it."}]},
        {"$patch": {"removeIds": ["1", "2"]}},
        prompt("5", "Wrong"),
        gemini("6", "Oh", json!([])),
        {"$rewindTo": "5"},
        prompt("7", "Right"),
        gemini("8", "Yes", json!([])),
    ])));
    assert_eq!(log.outline(), "user model compaction user model");
    assert_eq!(log.seen(5), "user:A summary | assistant:Got it. | user:Right");
    assert!(said(&request(&log.0, "log", "before-rewind", 5)).ends_with("user:Wrong"));
}

#[test]
fn a_gemini_sub_agent_hangs_under_its_call() {
    let call = json!([{"id": "c", "name": "invoke_agent", "args": {"agent_name": "scout"},
        "agentId": "kid", "status": "success", "result": response("c", "Found")}]);
    let sandbox = Sandbox::new();
    let main = json!([
        header("s", "main"),
        prompt("1", "Go"),
        gemini("2", "", call),
        gemini("3", "Done", json!([]))
    ]);
    sandbox.write("chats/session-1.jsonl", lines(&main));
    let side =
        json!([header("kid", "subagent"), prompt("1", "Look"), gemini("2", "Found", json!([]))]);
    sandbox.write("chats/s/kid.jsonl", lines(&side));
    for source in ["chats/session-1.jsonl", "chats"] {
        let expected = "user model invoke_agent user@main/scout model@main/scout model";
        assert_eq!(outline(&sandbox, source, "main"), expected);
    }
    assert_eq!(outline(&sandbox, "chats/s/kid.jsonl", "main"), "user model");
}

fn typed(id: &str, time: i64, text: &str) -> Value {
    json!({"info": {"id": id, "role": "user", "time": {"created": 1_800_000_000_000 + time}},
        "parts": [{"type": "text", "text": text}]})
}

fn answer(id: &str, time: i64, part: Value) -> Value {
    let tokens = json!({"total": 14, "input": 7.0, "output": "3", "reasoning": 1, "cache": {"read": 2, "write": 1}});
    let time = json!({"created": 1_800_000_000_000 + time, "completed": 1_800_000_000_001 + time});
    json!({"info": {"id": id, "role": "assistant", "modelID": "m", "time": time, "finish": "stop"},
        "parts": [{"type": "step-start"}, part, {"type": "step-finish", "tokens": tokens}]})
}

fn says(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn tool(name: &str, input: Value, metadata: Value, time: Value) -> Value {
    json!({"type": "tool", "tool": name, "callID": "c",
        "state": {"status": "completed", "input": input, "output": "out", "metadata": metadata, "time": time}})
}

#[test]
fn an_opencode_export_keeps_what_each_call_saw() {
    let cleared = json!({"compacted": 1_800_000_000_025_i64});
    let mut asks = typed("m6", 40, "");
    asks["parts"] = json!([{"type": "compaction", "tail_start_id": "m4"}]);
    let mut summary = answer("m7", 50, says("A summary"));
    (summary["info"]["summary"], summary["info"]["parentID"]) = (true.into(), "m6".into());
    let mut nudge = typed("m8", 60, "Continue");
    nudge["parts"][0]["synthetic"] = true.into();
    let mut by_user = answer("m10", 80, Value::Null);
    by_user["parts"] = json!([tool("bash", json!({}), json!({}), json!({}))]);
    let info = json!({"id": "ses_1", "directory": "/shop", "version": "1.19.5", "revert": {"messageID": "m11"}});
    let log = Log::new(json!({"info": info, "messages": [
        typed("m1", 0, "Go"),
        answer("m2", 10, tool("bash", json!({}), json!({"exit": 2}), cleared)),
        answer("m3", 20, says("Done")),
        typed("m4", 28, "More"),
        answer("m5", 30, says("No")),
        asks,
        summary,
        nudge,
        answer("m9", 70, json!({"type": "hologram"})),
        by_user,
        typed("m11", 90, "Undone"),
    ]}));
    let expected = "user model bash! model user model model@main/helper-calls compaction hologram model bash undo";
    assert_eq!(log.outline(), expected);
    assert_eq!(log.totals(), [5, 2, 50, 20]);
    assert_eq!(log.seen(4), "user:Go | assistant:bash{} | tool:out");
    assert!(log.seen(6).contains("tool:[Old tool result content cleared]"));
    let after = "user:What did we do so far? | assistant:A summary | user:More | assistant:No | user:Continue";
    assert_eq!(log.seen(10), after);
    assert!(outline(&log.0, "log", "before-rewind").ends_with("bash user"));
    let attributes = &log.exported("branches")[0]["attributes"];
    assert_eq!(
        [&attributes["session"], &attributes["folder"], &attributes["version"]],
        ["ses_1", "/shop", "1.19.5"]
    );
}

/// A database with the session `ses_a` in `folder`, its sub-agent, and `ses_b` from elsewhere.
pub fn opencode_database(path: &std::path::Path, folder: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let db = rusqlite::Connection::open(path).unwrap();
    db.execute_batch(
        "PRAGMA journal_mode = WAL;
        CREATE TABLE session (id, parent_id, directory, title, version, time_created, time_updated, revert);
        CREATE TABLE message (id, session_id, time_created, data);
        CREATE TABLE part (id INTEGER PRIMARY KEY, message_id, session_id, data);",
    )
    .unwrap();
    let task =
        tool("task", json!({"subagent_type": "scout"}), json!({"sessionId": "ses_kid"}), json!({}));
    let sessions = [
        (
            "ses_a",
            None,
            folder,
            vec![typed("a1", 0, "Go"), answer("a2", 1, task), answer("a3", 9, says("Done"))],
        ),
        (
            "ses_kid",
            Some("ses_a"),
            folder,
            vec![typed("k1", 2, "Look"), answer("k2", 3, says("Found"))],
        ),
        ("ses_b", None, "/elsewhere", vec![typed("b1", 20, "Other")]),
    ];
    for (id, parent, folder, messages) in sessions {
        let row = "INSERT INTO session VALUES (?, ?, ?, 'Scout the shop', '1', 1800000000000, 1800000000009, NULL)";
        db.execute(row, (id, parent, folder)).unwrap();
        for mut message in messages {
            let name = message["info"]["id"].take();
            message["info"]["tokens"] = message["parts"][2]["tokens"].clone();
            let row = (name.as_str(), id, message["info"].to_string());
            db.execute("INSERT INTO message VALUES (?, ?, 0, ?)", row).unwrap();
            for part in message["parts"].as_array().unwrap() {
                let row = (name.as_str(), id, part.to_string());
                db.execute("INSERT INTO part VALUES (NULL, ?, ?, ?)", row).unwrap();
            }
        }
    }
}

#[test]
fn a_session_of_the_opencode_database_is_read_without_a_mark() {
    let sandbox = Sandbox::new();
    opencode_database(&sandbox.path("data/o?.db"), "/shop");
    let before = std::fs::read(sandbox.path("data/o?.db")).unwrap();
    let expected = "user model task user@main/scout model@main/scout model";
    assert_eq!(outline(&sandbox, "data/o?.db/ses_a", "main"), expected);
    assert_eq!(sandbox.rows(&["steps", "data/o?.db/ses_b@main"]).len(), 1);
    assert_eq!(outline(&sandbox, "data/o?.db", "ses_b"), "user");
    sandbox.run(&["info", "data/o?.db/ses_none"]).expect(2).says("no such session");
    assert_eq!(std::fs::read(sandbox.path("data/o?.db")).unwrap(), before);
    assert_eq!(sandbox.path("data").read_dir().unwrap().count(), 1);
}
