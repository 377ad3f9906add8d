//! Claude Code, Codex, SWE-agent, mini-swe-agent and OpenHands.

use super::*;

/// A line of a Claude Code transcript. An empty `parent` starts a chain.
fn line(uuid: &str, parent: &str, message: Value) -> Value {
    let parent = Some(parent).filter(|parent| !parent.is_empty());
    json!({"type": message["role"], "uuid": uuid, "parentUuid": parent, "sessionId": "s", "message": message})
}

fn user(uuid: &str, parent: &str, content: impl Into<Value>) -> Value {
    line(uuid, parent, json!({"role": "user", "content": content.into()}))
}

fn result(uuid: &str, parent: &str, call: &str, text: &str) -> Value {
    user(uuid, parent, json!([{"type": "tool_result", "tool_use_id": call, "content": text}]))
}

fn assistant(uuid: &str, parent: &str, id: &str, block: Value) -> Value {
    let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 2});
    line(
        uuid,
        parent,
        json!({"role": "assistant", "id": id, "model": "m", "content": [block], "usage": usage}),
    )
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn tool_use(id: &str, name: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": id, "name": name, "input": input})
}

fn with(mut record: Value, fields: Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

#[test]
fn a_claude_reply_over_several_lines_is_one_call() {
    let log = Log::new(lines(&json!([
        {"type": "summary", "summary": "A title"},
        user("1", "", "Go"),
        assistant("2", "1", "m1", tool_use("a", "Read", json!({}))),
        result("3", "2", "a", "A"),
        with(user("4", "3", "A skill's text"), json!({"isMeta": true})),
        assistant("5", "4", "m1", tool_use("b", "Grep", json!({}))),
        {"type": "progress", "uuid": "6", "parentUuid": "5", "sessionId": "s"},
        result("7", "5", "b", "B"),
        assistant("8", "7", "m2", text("Done")),
        line("9", "8", json!({"role": "assistant", "model": "<synthetic>", "content": [text("No response")]})),
    ])));
    assert_eq!(log.outline(), "user model Read Grep model");
    assert_eq!(log.totals(), [2, 2, 20, 4]);
    assert_eq!(
        log.seen(5),
        "user:Go | assistant:Read{}+Grep{} | tool:A | user:A skill's text | tool:B"
    );
    assert_eq!(log.request(5)["missing"], json!(["system prompt", "tool schemas"]));
}

#[test]
fn claude_compaction_keeps_earlier_contexts_and_a_rewind_is_a_branch() {
    let log = Log::new(lines(&json!([
        user("1", "", "One"),
        assistant("2", "1", "m1", text("First")),
        {"type": "system", "subtype": "turn_duration", "uuid": "3", "parentUuid": "2", "sessionId": "s"},
        user("4", "3", "Wrong"),
        assistant("5", "4", "m2", text("Oops")),
        user("6", "3", "Right"),
        assistant("7", "6", "m3", text("Better")),
        {"type": "system", "subtype": "compact_boundary", "uuid": "8", "parentUuid": null, "logicalParentUuid": "7", "sessionId": "s"},
        with(user("9", "8", "Summary"), json!({"isCompactSummary": true})),
        assistant("10", "9", "m4", text("On")),
    ])));
    assert_eq!(log.outline(), "user model user model compaction model");
    assert_eq!(log.seen(4), "user:One | assistant:First | user:Right");
    assert_eq!(log.seen(6), "user:Summary");
    assert_eq!(
        said(&request(&log.0, "log", "before-rewind", 4)),
        "user:One | assistant:First | user:Wrong"
    );
    assert_eq!(log.totals()[0], 4);
}

#[test]
fn claude_sub_agents_are_found_inline_in_files_and_in_a_stream() {
    let at = |record, second: u8| {
        with(record, json!({"timestamp": format!("2026-01-01T00:00:0{second}Z")}))
    };
    let task = tool_use("t", "Task", json!({"prompt": "Look", "subagent_type": "Explore"}));
    let start = [at(user("1", "", "Go"), 1), at(assistant("2", "1", "m1", task), 2)];
    let end =
        [at(result("3", "2", "t", "Found"), 5), at(assistant("4", "3", "m2", text("Done")), 6)];
    let side = |marks: Value| {
        [at(user("a", "", "Look"), 3), at(assistant("b", "a", "m3", text("Found")), 4)]
            .map(|it| with(it, marks.clone()))
    };
    let expected = "user model Task user@main/Explore model@main/Explore model";
    for marks in [json!({"isSidechain": true}), json!({"parent_tool_use_id": "t"})] {
        let log = Log::new(lines(&json!([start.clone(), side(marks), end.clone()].concat())));
        assert_eq!(log.outline(), expected);
        assert_eq!(log.seen(5), "user:Look");
    }
    let sandbox = Sandbox::new();
    sandbox.write("s.jsonl", lines(&json!([start, end].concat())));
    sandbox.write(
        "s/subagents/agent-x.jsonl",
        lines(&json!(side(json!({"isSidechain": true, "agentId": "x"})))),
    );
    assert_eq!(outline(&sandbox, "s", "main"), expected);
    assert_eq!(outline(&sandbox, "s.jsonl", "main"), expected);
}

#[test]
fn codex_replies_end_where_the_token_total_changes() {
    let record = |kind: &str, payload: Value| json!({"type": kind, "payload": payload});
    let item = |payload| record("response_item", payload);
    let said = |role: &str, text: &str| json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]});
    let count = |total: u64| {
        let last = json!({"input_tokens": 10, "cached_input_tokens": 4, "output_tokens": 2});
        record(
            "event_msg",
            json!({"type": "token_count", "info": {"total_token_usage": {"input_tokens": total}, "last_token_usage": last}}),
        )
    };
    let log = Log::new(lines(&json!([
        record("session_meta", json!({"id": "s", "base_instructions": {"text": "Be brief"}})),
        item(said("user", "<environment_context>…")),
        item(said("user", "Go")),
        record("event_msg", json!({"type": "user_message", "message": "Go"})),
        item(said("assistant", "Trying")),
        item(json!({"type": "function_call", "call_id": "a", "name": "shell", "arguments": "{}"})),
        item(
            json!({"type": "function_call_output", "call_id": "a", "output": "Exit code: 2\nOutput:\nno"})
        ),
        count(10),
        count(10),
        record(
            "compacted",
            json!({"message": "", "replacement_history": [said("user", "Summary"), {"type": "compaction", "encrypted_content": "x"}]})
        ),
        item(said("assistant", "Done")),
        count(20),
        item(said("user", "Undone")),
        record("event_msg", json!({"type": "thread_rolled_back", "num_turns": 1})),
        item(said("user", "More")),
        item(said("assistant", "Fine")),
        count(30),
    ])));
    assert_eq!(log.outline(), "user model shell! compaction model user model");
    assert_eq!(log.totals(), [3, 1, 30, 6]);
    assert_eq!(
        log.seen(7),
        "system:Be brief | user:Summary | assistant:other | assistant:Done | user:More"
    );
    assert_eq!(log.request(7)["missing"][1], "the compaction's summary, which is encrypted");
    assert_eq!(outline(&log.0, "log", "before-rewind"), "user model shell! compaction model user");
}

#[test]
fn early_codex_rollouts_have_bare_items() {
    let log = Log::new(lines(&json!([
        {"id": "s", "timestamp": "2025-08-01T00:00:00Z", "instructions": null},
        {"record_type": "state"},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Rain?"}]},
        {"type": "function_call", "call_id": "c1", "name": "sky", "arguments": r#"{"city":"Oslo"}"#},
        {"type": "function_call_output", "call_id": "c1", "output": "wet"},
        {"type": "function_call", "call_id": "c2", "name": "sky", "arguments": "{}"},
    ])));
    assert_eq!(log.outline(), "user model sky model sky?");
    assert_eq!(log.seen(4), WEATHER);
}

#[test]
fn swe_agent_demonstrations_are_context_and_not_calls() {
    let log = Log::new(json!({
        "trajectory": [{"action": "ls", "observation": "a.py"}, {"action": "submit", "observation": "diff"}],
        "history": [
            {"role": "assistant", "content": "Demo", "action": "cat", "is_demo": true},
            {"role": "user", "content": "Fix it"},
            {"role": "assistant", "content": "Look", "action": "ls"},
            {"role": "user", "content": "a.py"},
            {"role": "assistant", "content": "Done", "action": "submit"},
        ],
    }));
    assert_eq!(log.outline(), "user model bash model bash");
    assert_eq!(log.seen(4), "assistant:Demo | user:Fix it | assistant:Look | user:a.py");
}

#[test]
fn a_mini_swe_action_is_a_reply_with_exactly_one_bash_block() {
    let log = Log::new(json!({"trajectory_format": "mini-swe-agent-1", "messages": [
        {"role": "user", "content": "Fix it"},
        {"role": "assistant", "content": "```bash\nls\n```\n```bash\npwd\n```"},
        {"role": "user", "content": "One action, please"},
        {"role": "assistant", "content": "```python\nx\n```\n```bash\nfalse\n```"},
        {"role": "user", "content": "<returncode>1</returncode>"},
    ]}));
    assert_eq!(log.outline(), "user model harness! model bash!");
    assert_eq!(log.exported("steps")[4]["input"], json!({"command": "false"}));
    assert_eq!(log.exported("steps")[4]["error"], "exit code 1: false");
}

#[test]
fn both_generations_of_openhands_give_the_same_conversation() {
    let origin = json!({"tool_call_id": "c1", "model_response": completion(&weather_chat()[1])});
    let old = Log::new(json!([
        {"id": 1, "source": "user", "action": "message", "args": {"content": "Rain?"}},
        {"id": 2, "source": "agent", "action": "run", "args": {}, "tool_call_metadata": origin},
        {"id": 3, "source": "agent", "observation": "run", "content": "wet", "cause": 2, "tool_call_metadata": origin},
        {"id": 4, "source": "agent", "action": "message", "args": {"content": "Yes."}},
    ]));
    assert_eq!((old.outline().as_str(), old.seen(4).as_str()), ("user model sky model", WEATHER));
    assert_eq!(old.totals(), [2, 1, 10, 2]);

    let said = |id: &str, source: &str, role: &str| json!({"id": id, "kind": "MessageEvent", "source": source, "llm_message": {"role": role, "content": [text("Rain?")]}});
    let events = [
        said("1", "user", "user"),
        json!({"id": "2", "kind": "ActionEvent", "source": "agent", "llm_response_id": "r", "tool_call": weather_call()}),
        json!({"id": "3", "kind": "ObservationEvent", "source": "environment", "tool_call_id": "c1", "observation": {"content": [text("wet")]}}),
        said("4", "agent", "assistant"),
        json!({"id": "5", "kind": "Condensation", "source": "environment", "forgotten_event_ids": ["2", "3", "4"], "summary": "Wet", "summary_offset": 2}),
        said("6", "agent", "assistant"),
    ];
    let sandbox = Sandbox::new();
    for (index, event) in events.iter().enumerate() {
        sandbox.write(&format!("log/event-{}.json", index + 8), event.to_string());
    }
    let new = Log(sandbox);
    assert_eq!(new.outline(), "user model sky model compaction model");
    assert_eq!([new.seen(4), new.seen(6)], [WEATHER, "user:Rain? | user:Wet"]);
}

#[test]
fn claude_commands_and_interruptions_are_not_shown_as_markup() {
    let log = Log::new(lines(&json!([
        user(
            "1",
            "",
            "<command-message>busy</command-message>\n<command-name>/review</command-name>\n<command-args>the parser</command-args>"
        ),
        assistant("2", "1", "m1", text("Reading")),
        user("3", "2", "[Request interrupted by user]"),
        user("4", "3", "<bash-input>git status</bash-input>"),
        user("5", "4", "<bash-stdout>clean</bash-stdout><bash-stderr></bash-stderr>"),
        assistant("6", "5", "m2", json!({"type": "thinking", "thinking": "Nothing changed"})),
    ])));
    assert_eq!(log.outline(), "user model interrupted user model");
    assert_eq!(
        log.summaries(),
        [
            "/review the parser",
            "Reading",
            "by the user",
            "! git status",
            "(thinking) Nothing changed"
        ]
    );
    assert!(log.seen(5).contains("user:[Request interrupted by user] | user:<bash-input>"));
}

#[test]
fn the_time_that_a_compaction_took_is_not_the_next_calls() {
    let at = |record, second: u32| with(record, json!({"timestamp": 1_800_000_000 + second}));
    let log = Log::new(lines(&json!([
        at(user("1", "", "Go"), 0),
        at(assistant("2", "1", "m1", text("First")), 1),
        at(
            json!({"type": "system", "subtype": "compact_boundary", "uuid": "3", "sessionId": "s"}),
            60
        ),
        with(user("4", "3", "Summary"), json!({"isCompactSummary": true})),
        at(assistant("5", "4", "m2", text("On")), 62),
    ])));
    assert_eq!(log.summaries()[2], "replaces 2 messages");
    assert_eq!(log.exported("steps")[3]["duration_ms"], 2000);
}
