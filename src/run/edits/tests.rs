use serde_json::{Value, json};

use super::*;
use crate::protocol::Request;
use crate::run::conversation::items;
use crate::run::conversation::tracker::Link;
use crate::trace::{Change, Kind, Protocol, Step};

fn request(texts: &[&str]) -> Request {
    let roles = ["user", "assistant"].into_iter().cycle();
    let messages: Vec<_> =
        roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text})).collect();
    let body = json!({"model": "m", "messages": messages}).to_string().into();
    Request { protocol: Protocol::OpenaiChat, path: "/chat/completions".into(), body }
}

/// Edits that were made at `first`, a call of the agent `main`, and are bound to it.
fn bound(changes: &[Change], first: &Request) -> EditSet {
    let context = first.decode().unwrap();
    let items = items::items(&context);
    let mut edits = EditSet::default();
    for change in changes {
        let site = EditSite { context: Some((&context, &items)), ..EditSite::default() };
        let step = Step::new(Kind::Model, "m", "main").into();
        let id = edits.add(ActiveEdit::new(change.clone(), step, true, site));
        edits.bind_to_request(id, "main", &context, &Link::alone(&context));
    }
    edits
}

/// The texts that the model sees when `agent` sends the request.
fn send(edits: &mut EditSet, agent: &str, request: &Request) -> Vec<String> {
    let context = request.decode().unwrap();
    let effect = edits.effect(agent, &context, &Link::alone(&context));
    edits.count_applied(&effect);
    let body: Value =
        serde_json::from_slice(&rewrite(request, &effect, 0).unwrap().value.body).unwrap();
    let messages = body["messages"].as_array().unwrap();
    messages.iter().map(|message| message["content"].as_str().unwrap().into()).collect()
}

fn message(text: &str) -> Change {
    Change::Message { number: 1, text: text.into() }
}

#[test]
fn an_edit_sticks_to_its_item_and_touches_no_text_that_looks_the_same() {
    let mut edits = bound(&[message("AAPL.US")], &request(&["AAPL"]));
    assert_eq!(send(&mut edits, "main", &request(&["AAPL"])), ["AAPL.US"]);
    let later = request(&["AAPL", "AAPL.US", "AAPL"]);
    assert_eq!(send(&mut edits, "main", &later), ["AAPL.US", "AAPL.US", "AAPL"]);
    assert_eq!(edits.applied_counts()[0].1, 2);
}

#[test]
fn of_two_edits_of_one_thing_the_later_wins() {
    let first = request(&["a"]);
    assert_eq!(send(&mut bound(&[message("b"), message("c")], &first), "main", &first), ["c"]);
}

#[test]
fn a_setting_stays_with_its_agent_and_is_not_counted_for_another() {
    let first = request(&["a"]);
    let mut edits = bound(&[Change::System("Be brief.".into())], &first);
    assert_eq!(send(&mut edits, "helper", &first), ["a"]);
    assert_eq!(edits.applied_counts()[0].1, 0);
    assert_eq!(send(&mut edits, "main", &first), ["Be brief.", "a"]);
}

#[test]
fn a_result_inside_a_text_is_replaced_in_its_own_span() {
    let tool = Step::new(Kind::Tool, "count", "main").into();
    let mut edits = EditSet::default();
    let id =
        edits.add(ActiveEdit::new(Change::Result("5".into()), tool, true, EditSite::default()));
    edits.bind_span(id, 0, 13..14);
    let sent = send(&mut edits, "main", &request(&["Observation: 1 (page 1 of 10)"]));
    assert_eq!(sent, ["Observation: 5 (page 1 of 10)"]);
}
