//! Edits that add to a request, and edits of a retrieval, judged by what the upstream gets.

use serde_json::{Value, json};

use super::driver::Tui;
use super::{TRACE, recorded};
use crate::support::agents::{Chat, program, setting};
use crate::support::{Answer, Mock, Sandbox, Seen, http};

const MODES: [&str; 2] = ["agent", "model"];

/// Takes the typed text, agrees to the preview, and waits for the branch to end.
#[track_caller]
fn save_and_fork(tui: &mut Tui, branch: &str) {
    tui.press("ctrl-s").sees("Enter run it").press("enter").sees(&format!("{branch} exited"));
}

/// A letter for the role of each message, and the text of a user's.
fn outline(seen: &Seen) -> String {
    let word = |message: &Value| match message["role"].as_str().unwrap() {
        "user" => format!("[{}]", message["content"].as_str().unwrap()),
        role => role[..1].into(),
    };
    seen.json["messages"].as_array().unwrap().iter().map(word).collect()
}

#[track_caller]
fn fork(sandbox: &Sandbox, words: &[&str]) {
    sandbox.run(&[&["fork", TRACE, "--yes"], words].concat()).expect(0);
}

#[test]
fn an_inserted_message_keeps_its_place_and_can_be_edited_in_the_next_fork() {
    let sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "4"]);
    tui.press("=").sees("Add what to step 4").press("enter").sees("new user message 5");
    save_and_fork(tui.type_text("Hurry."), "fork-1");
    let task = "s[Buy one share of Apple.]";
    let sent = |mock: &Mock| mock.take().iter().map(outline).collect::<Vec<_>>();
    assert_eq!(sent(&mock), [format!("{task}at[Hurry.]"), format!("{task}at[Hurry.]at")]);

    tui.command("4").press("e").sees("Edit which part").type_text("Hurry\r");
    save_and_fork(tui.sees("Edit the message 5").press("ctrl-l").type_text("Wait."), "fork-2");
    assert_eq!(sent(&mock), [format!("{task}at[Wait.]"), format!("{task}at[Wait.]at")]);
    tui.quit();
    sandbox.run(&["replay", TRACE, "--branch", "fork-2", "--yes"]).expect(0);
}

#[test]
fn a_paragraph_a_tool_and_a_schema_reach_every_later_request() {
    let sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "2"]);
    tui.command("system-append").sees("addition to the system prompt").type_text("Be brief.");
    tui.press("ctrl-s").sees("Fork at step 2").press("esc").loses("Fork at step 2");
    tui.press("=").sees("Add what").type_text("tool\r").sees("\"parameters\"");
    tui.type_text("sell").press("ctrl-s").sees("only the model is told of sell");
    tui.press("esc").loses("Fork at step 2").type_text("/Runs place_order\r").sees("match 1 of");
    tui.press("2 j e").sees("Edit the schema of place_order").press("ctrl-l");
    save_and_fork(tui.paste(r#"{"required": ["symbol"]}"#), "fork-1");
    tui.quit();
    let seen = mock.take();
    assert_eq!(seen.len(), 3);
    for request in seen {
        assert_eq!(request.said("system"), ["You are a broker.\n\nBe brief."]);
        let tool = |index: usize| &request.json["tools"][index]["function"];
        assert_eq!(tool(0)["parameters"], json!({"type": "object"}));
        assert_eq!(tool(1)["parameters"], json!({"required": ["symbol"]}));
        assert_eq!([&tool(1)["description"], &tool(2)["name"]], ["Runs place_order.", "sell"]);
    }
}

#[test]
fn the_flags_work_in_both_modes_and_are_inherited() {
    let sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    let tool =
        r#"{"name": "login", "parameters": {"properties": {"password": {"type": "string"}}}}"#;
    for mode in MODES {
        let last = r#"/messages/-={"role": "user", "content": "Go."}"#;
        let edits = ["--insert", "2=user:Hi.", "--set", last, "--system-append", "Be brief."];
        let tools = ["--add-tool", tool, "--tool-schema", "lookup={}"];
        fork(&sandbox, &[&["2", "--name", mode, "--mode", mode][..], &edits, &tools].concat());
        fork(&sandbox, &["6", "--branch", mode, "--mode", mode, "--system-append", "Be kind."]);
        let seen = mock.take();
        assert_eq!(seen.len(), 4, "{mode}");
        assert_eq!(outline(&seen[2]), "s[Hi.][Buy one share of Apple.][Go.]atat");
        assert_eq!(outline(&seen[3]), outline(&seen[2]));
        assert_eq!(seen[3].said("system"), ["You are a broker.\n\nBe brief.\n\nBe kind."]);
        let tools = &seen[3].json["tools"];
        assert_eq!(tools[0]["function"]["parameters"], json!({}));
        assert_eq!(tools[2]["function"], serde_json::from_str::<Value>(tool).unwrap());
    }
}

#[test]
fn an_addition_that_cannot_be_made_is_refused_with_a_next_step() {
    let sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    for (flag, value, says) in [
        ("--insert", "4=user:x", "the next place is --insert 5="),
        ("--insert", "9=user:x", "--insert 5=… adds one at the end"),
        ("--insert", "2=robot:x", "`user:`"),
        ("--insert", "2=user:", "has no text"),
        ("--add-tool", "{}", "with a name"),
        ("--add-tool", r#"{"name": "lookup"}"#, "--tool-schema"),
        ("--tool-schema", "lookup=[]", "is a JSON object"),
        ("--tool-schema", "sell={}", "lookup, place_order"),
        ("--document", "1=x", "is not one"),
    ] {
        sandbox.run(&["fork", TRACE, "4", "--yes", flag, value]).expect(2).says(says);
    }
    assert!(mock.take().is_empty());
}

/// Retrieves three documents, has a second model grade them, and answers two questions.
/// Its steps are 1 retrieval, 2 user, 3 grading, 4 user, 5 model, 6 user, 7 model.
#[test]
#[ignore = "a program that other tests record"]
fn librarian() {
    let texts = ["Refunds take 30 days.", "Say \"sorry\".", "Never quoted."];
    let documents: Vec<_> = texts.iter().map(|text| json!({"id": "kb", "text": text})).collect();
    let event = json!({"name": "retrieval", "value": {"query": "refund", "documents": documents}});
    let url = format!("{}/hook/event", setting("RETAKE_URL").unwrap());
    http::post(&url, &[], event.to_string().as_bytes());
    Chat::new("Grade these.", &[]).ask(&json!(texts[..2]).to_string(), |_, _| String::new());
    let mut chat = Chat::new(&format!("Use:\n{}\n{}", texts[0], texts[1]), &[]);
    for question in ["How long?", "Really?"] {
        chat.ask(question, |_, _| String::new());
    }
    std::process::exit(0);
}

#[test]
fn an_edited_document_reaches_each_prompt_that_quotes_it() {
    let sandbox = Sandbox::new();
    let mock = Mock::new(|_| Answer::text("Noted."));
    sandbox.record(TRACE, &mock, &program("tui::additions::librarian", &[]));
    mock.take();
    let assert_quoted = |text: &str, calls: usize| {
        let seen = mock.take();
        assert_eq!(seen.len(), calls);
        assert_eq!(seen[0].said("user"), [json!(["Refunds take 30 days.", text]).to_string()]);
        for request in &seen[1..] {
            assert_eq!(request.said("system"), [format!("Use:\nRefunds take 30 days.\n{text}")]);
        }
    };
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "1"]);
    tui.sees("document 3").press("e").sees("Edit which part").type_text("sorry\r");
    save_and_fork(tui.sees("Edit the document 2").press("ctrl-l").paste("Say \"no\"."), "fork-1");
    assert_quoted("Say \"no\".", 3);
    tui.command("1").sees("- Say \"sorry\".").sees("+ Say \"no\".").quit();

    fork(&sandbox, &["1", "--branch", "fork-1", "--document", "2=Say yes."]);
    assert_quoted("Say yes.", 3);
    fork(&sandbox, &["1", "--branch", "fork-1", "--document", "2=Say less.", "--mode", "model"]);
    assert_quoted("Say less.", 1);
    fork(&sandbox, &["7", "--branch", "fork-1"]);
    assert!(mock.take()[0].said("system")[0].ends_with("Say \"no\"."));
    let refused = |edit| sandbox.run(&["fork", TRACE, "1", "--yes", "--document", edit]).expect(2);
    refused("3=x").says("no model call quotes document 3");
    refused("4=x").says("found 3 documents");
}
