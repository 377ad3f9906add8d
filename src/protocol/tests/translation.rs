use std::collections::HashSet;

use super::*;
use crate::trace::{Media, calls_of};

#[test]
fn the_story_crosses_between_all_apis() {
    for (from, to) in Protocol::WIRE.into_iter().flat_map(|f| Protocol::WIRE.map(|t| (f, t))) {
        let moved = story(from, true).translate(to, "other").unwrap().value;
        let context = moved.decode().unwrap();
        assert_eq!(detect("POST", &moved.path), Some(to));
        assert_eq!(
            (&*context.model, &*context.system_text(), context.stream),
            ("other", "Trade.", true)
        );
        assert_eq!((paired(&moved), context.tools.len()), (Some(2), 2), "{from:?} {to:?}");
        assert!(find(&moved, "AAPL") < find(&moved, "IBM.US"));
    }
}

#[test]
fn a_messy_log_becomes_a_valid_request() {
    let mut context = logged(vec![
        Message::new(
            Role::Assistant,
            vec![call("x", "web.search", "not json"), call("", "buy", "")],
        ),
        Message::plain(Role::User, " "),
        Message::plain(Role::User, "Hurry"),
        Message::new(Role::Tool, vec![result("x", "late"), result("nobody", "orphan")]),
        Message::new(Role::Assistant, vec![call("x", "buy", "{}")]),
        Message::new(Role::Assistant, Vec::new()),
    ]);
    context.tools.clear();
    let log = request(Protocol::Neutral, &json!(context));
    assert!(log.decode().unwrap().reconstructed);
    for (to, model) in Protocol::WIRE
        .map(|to| (to, "m"))
        .into_iter()
        .chain([(Protocol::OpenaiChat, "mistral-large")])
    {
        let moved = log.translate(to, model).unwrap();
        let context = moved.value.decode().unwrap();
        let calls: Vec<_> = context.messages.iter().flat_map(|m| calls_of(&m.parts)).collect();
        let ids: HashSet<_> = calls.iter().map(|call| &call.id).collect();
        assert_eq!((paired(&moved.value), ids.len()), (Some(3), 3), "{to:?}");
        assert!(model == "m" || ids.iter().all(|id| id.len() == 9));
        assert!(
            calls
                .iter()
                .all(|c| c.parsed().is_object() && context.tools.iter().any(|t| t.name == c.name))
        );
        assert!(find(&moved.value, "late") < find(&moved.value, "Hurry"));
        assert!(context.messages.iter().all(|message| !message.parts.is_empty()));
        assert!(moved.losses.iter().any(|loss| loss.text.contains("no result")));
        if api(to).strict_turns() {
            let replies = context.messages.iter().map(|message| message.role == Role::Assistant);
            assert!(replies.enumerate().all(|(index, is_reply)| is_reply == (index % 2 == 1)));
        }
    }
}

#[test]
fn a_respelled_tool_gets_its_name_back() {
    let own = request(
        Protocol::Gemini,
        &json!({"tools": [{"functionDeclarations": [
            {"name": "web.search", "parameters": {"type": "OBJECT", "properties": {"type": {"type": "STRING"}}}},
        ]}]}),
    );
    let tool =
        own.translate(Protocol::OpenaiChat, "m").unwrap().value.decode().unwrap().tools.remove(0);
    assert_eq!(tool.schema, json!({"type": "object", "properties": {"type": {"type": "string"}}}));
    assert!(!tool.name.contains('.'));
    let reply = Reply { parts: vec![call("", &tool.name, "{}")], ..Reply::default() };
    assert_eq!(Response::encode(&reply, &own).decode().calls().next().unwrap().name, "web.search");
}

#[test]
fn parameters_are_respelled_or_listed_as_lost() {
    let mut fields = body(&story(Protocol::OpenaiChat, false));
    json::overlay(
        &mut fields,
        json!({"max_completion_tokens": 9, "temperature": 1.5, "stop": "END", "tool_choice": "required", "logit_bias": {}}),
    );
    let chat = request(Protocol::OpenaiChat, &fields);
    let gemini = chat.translate(Protocol::Gemini, "m").unwrap();
    assert_eq!(
        body(&gemini.value)["generationConfig"],
        json!({"maxOutputTokens": 9, "temperature": 1.5, "stopSequences": ["END"]})
    );
    let text = "the parameter logit_bias is not carried over".into();
    assert_eq!(gemini.losses, [Loss { kind: LossKind::Dropped, text }]);
    let claude = body(&gemini.value.translate(Protocol::Anthropic, "m").unwrap().value);
    assert_eq!(
        json!([claude["max_tokens"], claude["temperature"], claude["tool_choice"]]),
        json!([9, 1, {"type": "any"}])
    );
    let reasoner = body(&gemini.value.translate(Protocol::OpenaiChat, "gpt-5").unwrap().value);
    assert_eq!(
        json!([reasoner["max_completion_tokens"], reasoner["temperature"]]),
        json!([9, null])
    );
}

#[test]
fn an_image_in_a_result_reaches_every_api_and_a_file_id_does_not() {
    let image = Media { mime: "image/png".into(), data: "iVBORw0K".into(), ..Media::default() };
    let file = Media { mime: "image".into(), reference: "file_1".into(), ..Media::default() };
    let shot = ToolResult { id: "a".into(), media: vec![image, file], ..ToolResult::default() };
    let context = logged(vec![
        Message::new(Role::Assistant, vec![call("a", "lookup", "{}")]),
        Message::new(Role::Tool, vec![Part::ToolResult(shot)]),
    ]);
    for to in Protocol::WIRE {
        let moved = request(Protocol::Neutral, &json!(context)).translate(to, "m").unwrap();
        assert!(find(&moved.value, r#""mime":"image/png","data":"iVBORw0K""#).0 > 0);
        assert!(!text(&moved.value).contains("file_1"), "{to:?}");
        assert!(moved.losses.iter().any(|loss| loss.text.contains("file_1")));
    }
}

fn chat_turn(reply: Value, id: &str) -> Request {
    let function = json!({"name": "f", "arguments": "{}"});
    let mut said = json!({"role": "assistant", "tool_calls": [{"id": id, "function": function}]});
    json::overlay(&mut said, reply);
    let messages = json!([
        {"role": "developer", "content": "Trade."},
        {"role": "user", "content": "Go"},
        said,
        {"role": "tool", "tool_call_id": id, "content": "done"},
    ]);
    request(Protocol::OpenaiChat, &json!({"model": "m", "messages": messages, "n": 2}))
}

#[test]
fn one_chat_vendors_dialect_does_not_reach_another() {
    let moved = |from: Request, model| from.translate(Protocol::OpenaiChat, model).unwrap();
    let deepseek = || chat_turn(json!({"reasoning_content": "hm"}), "a");
    let llama = moved(deepseek(), "llama-3");
    assert!(!text(&llama.value).contains("reasoning") && !text(&llama.value).contains("developer"));
    assert_eq!((&body(&llama.value)["n"], llama.losses.len()), (&json!(2), 1));
    assert!(text(&moved(deepseek(), "deepseek-reasoner").value).contains("hm"));

    let mistral = chat_turn(json!({"content": [{"type": "thinking", "thinking": "hm"}]}), "a");
    assert!(!text(&moved(mistral, "gpt-4o").value).contains("thinking"));
    for id in [String::new(), "x".repeat(41)] {
        let fields = body(&moved(chat_turn(json!({}), &id), "gpt-4o").value);
        let id = fields["messages"][3].str_at("tool_call_id");
        assert!((1..=40).contains(&id.len()) && fields["messages"][2]["tool_calls"][0]["id"] == id);
    }
}

#[test]
fn deepseek_gets_reasoning_beside_every_call() {
    for from in Protocol::WIRE {
        let moved = story(from, false).translate(Protocol::OpenaiChat, "deepseek-reasoner");
        assert!(body(&moved.unwrap().value)["messages"][2]["reasoning_content"].is_string());
    }
}

#[test]
fn a_history_that_ollama_may_cut_is_announced() {
    for (length, losses) in [(100, 0), (20_000, 1)] {
        let context = logged(vec![Message::plain(Role::User, "x".repeat(length))]);
        let moved = request(Protocol::Neutral, &json!(context)).translate(Protocol::Ollama, "m");
        assert_eq!(moved.unwrap().losses.len(), losses);
    }
}

#[test]
fn what_a_log_lacks_is_a_loss_of_its_own_kind() {
    let mut context = logged(vec![Message::plain(Role::User, "Hi")]);
    context.missing = vec!["the system prompt".into()];
    let moved = request(Protocol::Neutral, &json!(context)).translate(Protocol::OpenaiChat, "m");
    assert_eq!(loss_kinds(&moved.unwrap()), [LossKind::NotInTrace]);
}
