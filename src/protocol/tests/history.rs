use super::*;
use crate::trace::HeldHistory;

#[test]
fn a_conversation_is_extended_with_a_reply_from_any_api() {
    for (protocol, from) in every_protocol().flat_map(|p| every_protocol().map(move |f| (p, f))) {
        let reply = Response::encode(&answer(), &story(from, true));
        let results = ["c", "d"].map(|id| Message::new(Role::Tool, vec![result(id, "done")]));
        let next = story(protocol, false).extend(&reply, &results).unwrap();
        assert_eq!(paired(&next), Some(4), "{protocol:?} {from:?}");
    }
}

/// A Responses call whose input and reply are named after `id`.
fn turn(id: &str, mut fields: Value) -> Exchange {
    fields.put("input", format!("ask {id}"));
    let said = json!({"type": "message", "id": format!("msg_{id}"), "role": "assistant", "content": format!("say {id}")});
    Exchange {
        request: request(Protocol::OpenaiResponses, &fields),
        response: response(Protocol::OpenaiResponses, json!({"id": id, "output": [said]})),
    }
}

fn texts(request: &Request) -> Vec<String> {
    request.decode().unwrap().messages.iter().map(Message::text).collect()
}

#[test]
fn a_chain_is_written_out_without_its_instructions() {
    let chain = [
        turn("1", json!({"instructions": "old"})),
        turn("2", json!({"previous_response_id": "1"})),
    ];
    let last = turn("3", json!({"previous_response_id": "2"})).request;
    let whole = last.inline_history(&chain).unwrap();
    assert_eq!(texts(&whole.value), ["ask 1", "say 1", "ask 2", "say 2", "ask 3"]);
    let context = whole.value.decode().unwrap();
    assert_eq!((context.held, context.system, whole.losses.len()), (None, None, 0));

    let partial = last.inline_history(&chain[1..]).unwrap();
    assert_eq!(texts(&partial.value), ["ask 2", "say 2", "ask 3"]);
    assert_eq!(partial.value.decode().unwrap().held, Some(HeldHistory::AfterReply("1".into())));
    assert_eq!(loss_kinds(&partial), [LossKind::NotInTrace]);
}

#[test]
fn a_conversation_is_never_appended_to() {
    let within = || json!({"conversation": {"id": "conv"}});
    let mut failed = turn("x", within());
    failed.response.body = error_body(None, 500, "down");
    let whole = turn("2", within()).request.inline_history(&[turn("1", within()), failed]).unwrap();
    assert_eq!(texts(&whole.value), ["ask 1", "say 1", "ask 2"]);
    for request in [whole.value, turn("1", within()).request.inline_history(&[]).unwrap().value] {
        assert!(!text(&request).contains("conv"));
    }
}

#[test]
fn a_conversation_is_known_only_from_its_creation() {
    let protocol = Protocol::OpenaiResponses;
    let created = Exchange {
        request: request(protocol, &json!({"items": [{"role": "user", "content": "seed"}]})),
        response: response(protocol, json!({"id": "conv", "object": "conversation"})),
    };
    let first = turn("1", json!({"conversation": "conv"})).request;
    let whole = first.inline_history(&[created]).unwrap();
    assert_eq!((texts(&whole.value), whole.losses), (vec!["seed".into(), "ask 1".into()], vec![]));
    let unseeded = first.inline_history(&[]).unwrap();
    assert_eq!(loss_kinds(&unseeded), [LossKind::NotInTrace]);
    assert!(unseeded.losses[0].text.contains("before the recording"));
}

#[test]
fn referenced_items_are_written_out_where_known() {
    let input = json!({"input": [{"type": "item_reference", "id": "msg_1"}, {"id": "gone"}]});
    let whole =
        request(Protocol::OpenaiResponses, &input).inline_history(&[turn("1", json!({}))]).unwrap();
    assert_eq!(texts(&whole.value)[0], "say 1");
    assert_eq!(whole.value.decode().unwrap().held, Some(HeldHistory::Items(vec!["gone".into()])));
    assert_eq!(loss_kinds(&whole), [LossKind::NotInTrace]);
}

#[test]
fn a_thread_passes_on_its_system_prompt_and_tools() {
    let create = RequestEdit::Set { pointer: "/thread/type".into(), json: "\"create\"".into() };
    let first = story(Protocol::Anthropic, false).edit(&[create], 0).unwrap().value;
    let response = Response::encode(&answer(), &first);
    let thread = json!({"type": "continue", "previous_message_id": response.decode().id});
    let next = request(
        Protocol::Anthropic,
        &json!({"thread": thread, "messages": [{"role": "user", "content": "More"}]}),
    );
    let whole = next.inline_history(&[Exchange { request: first, response }]).unwrap().value;
    let context = whole.decode().unwrap();
    assert_eq!(
        (&*context.system_text(), context.tools.len(), context.messages.len()),
        ("Trade.", 2, 7)
    );
    assert!(!text(&whole).contains("thread"));
}

#[test]
fn cached_content_is_reported_as_unknown() {
    let cached = request(Protocol::Gemini, &json!({"cached_content": "cachedContents/1"}));
    let whole = cached.inline_history(&[]).unwrap();
    assert_eq!((loss_kinds(&whole), whole.value), (vec![LossKind::NotInTrace], cached));
}

#[test]
fn reusing_earlier_messages_decodes_the_same() {
    let mut decoder = Decoder::default();
    let odd = [
        r#"{"messages": [{"content": "a"}, {"content": "a"}], "input": [{"id": "gone"}]}"#,
        r#"{"messages": [{"content": "a"}, {"content": NaN}], "input": "Hi"}"#,
        r#"{"messages": [{"content": "a"} {}]}"#,
        r#"{"messages": [{"content": "a"}]"#,
    ];
    for protocol in every_protocol() {
        let first = story(protocol, true);
        let second = first.extend(&Response::encode(&answer(), &first), &[]).unwrap();
        let odd = odd.map(|body| Request { body: body.into(), ..first.clone() });
        for request in [first.clone(), second, first].iter().chain(&odd) {
            assert_eq!(decoder.decode(request).ok(), request.decode().ok(), "{}", text(request));
        }
    }
}
