use serde_json::{Value, json};

use super::*;
use crate::protocol::Request;
use crate::run::conversation::items;
use crate::run::conversation::tracker::Link;
use crate::trace::{Change, Kind, Protocol, Role, Step, StepId};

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

fn insertion(number: usize, text: &str) -> Change {
    Change::Insert { number, role: Role::User, text: text.into() }
}

/// Adds an edit of a later fork, whose user saw `shown` where the agent sends `first`.
fn fork_again(edits: &mut EditSet, change: Change, shown: &Request, first: &Request) {
    let (seen, context) = (shown.decode().unwrap(), first.decode().unwrap());
    let items = items::items(&seen);
    let site = EditSite { context: Some((&seen, &items)), ..EditSite::default() };
    let id = StepId { writer: 1, seq: edits.own().count() as u32 };
    let step = Step { id, ..Step::new(Kind::Model, "m", "main") }.into();
    let id = edits.add(ActiveEdit::new(change, step, true, site));
    edits.bind_to_request(id, "main", &context, &Link::alone(&context));
}

fn users(texts: &[&str]) -> Request {
    let request = request(texts);
    let body = String::from_utf8_lossy(&request.body).replace("assistant", "user");
    Request { body: body.into(), ..request }
}

#[test]
fn an_inserted_message_stays_in_its_place_as_the_history_grows() {
    let changes = [insertion(2, "x"), insertion(1, "w"), insertion(2, "y")];
    let mut edits = bound(&changes, &request(&["a"]));
    assert_eq!(send(&mut edits, "main", &request(&["a"])), ["w", "a", "x", "y"]);
    assert_eq!(
        send(&mut edits, "main", &request(&["a", "B", "c"])),
        ["w", "a", "x", "y", "B", "c"]
    );
}

#[test]
fn an_inserted_message_outlives_a_last_message_that_the_agent_takes_back() {
    let mut edits = bound(&[insertion(4, "x")], &request(&["a", "B", "state"]));
    assert_eq!(send(&mut edits, "main", &request(&["a", "B"])), ["a", "B", "x"]);
}

#[test]
fn a_later_fork_counts_edits_and_drops_an_inserted_message() {
    let first = users(&["a", "b"]);
    let mut edits = bound(&[insertion(2, "x")], &first);
    for (change, expected) in [
        (Change::Message { number: 3, text: "B".into() }, &["a", "x", "B"][..]),
        (Change::Message { number: 2, text: "X".into() }, &["a", "X", "B"]),
        (insertion(2, "w"), &["a", "w", "X", "B"]),
        (Change::Drop { number: 3 }, &["a", "w", "B"]),
    ] {
        let shown = send(&mut edits, "main", &first);
        let shown = users(&shown.iter().map(String::as_str).collect::<Vec<_>>());
        fork_again(&mut edits, change, &shown, &first);
        assert_eq!(send(&mut edits, "main", &first), expected);
    }
}

#[test]
fn at_a_breakpoint_the_numbers_count_earlier_insertions() {
    let first = users(&["a", "b"]);
    let mut edits = bound(&[insertion(1, "x")], &first);
    let context = first.decode().unwrap();
    let link = Link::alone(&context);
    let site = EditSite {
        context: Some((&context, &link.items)),
        at_breakpoint: true,
        ..EditSite::default()
    };
    let change = Change::Message { number: 2, text: "A".into() };
    let id = edits.add(ActiveEdit::new(change, Step::default().into(), true, site));
    edits.bind_to_request(id, "main", &context, &link);
    assert_eq!(send(&mut edits, "main", &first), ["x", "A", "b"]);
}

#[test]
fn a_new_system_prompt_takes_the_place_of_earlier_additions_only() {
    let first = request(&["a"]);
    let append = |text: &str| Change::SystemAppend(text.into());
    let changes = [append("Old."), Change::System("New.".into()), append("More.")];
    assert_eq!(send(&mut bound(&changes, &first), "main", &first), ["New.\n\nMore.", "a"]);
}
