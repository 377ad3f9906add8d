use serde_json::{Value, json};

use super::script::{Agent, Script};
use crate::support::Sandbox;

fn found(write: impl FnOnce(&mut Script, &mut Agent)) -> Vec<Value> {
    let schema = json!({"type": "object", "required": ["order_id"], "properties": {"order_id": {"type": "string"}}});
    let agent =
        Agent::new("You work in a shop.", "See to order A-1001. Never refund more than it cost.");
    let mut agent = agent.with_tool("get_order", "Reads an order.", schema).with_tool(
        "think",
        "Notes a thought.",
        json!({}),
    );
    let (sandbox, mut script) = (Sandbox::new(), Script::default());
    write(&mut script, &mut agent);
    script.record(&sandbox, "run.retake");
    sandbox.rows(&["findings", "run.retake"])
}

#[track_caller]
fn check(expected: &[&str], write: impl FnOnce(&mut Script, &mut Agent)) {
    let found = found(write);
    assert!(found.iter().all(|finding| finding["evidence"][0]["step"].is_u64()), "{found:?}");
    let listed: Vec<_> = found
        .iter()
        .map(|finding| format!("{} {}", finding["step"], finding["kind"].as_str().unwrap()))
        .collect();
    assert_eq!(listed, expected);
}

fn order() -> Value {
    json!({"order_id": "A-1001"})
}

#[test]
fn a_sound_run_has_none() {
    check(&[], |script, agent| {
        script.call(
            agent,
            "get_order",
            order(),
            json!({"error": null, "note": "Error: none", "next": "B_2002"}),
        );
        script.call(agent, "think", json!({"thought": "next"}), "");
        for state in ["queued", "packed", "sent"] {
            script.call(agent, "get_order", json!({"order_id": "#b_2002"}), state);
        }
        script.say(agent, "Your order has been sent.");
    });
}

#[test]
fn results_that_fail_or_say_nothing() {
    for (result, kind) in [
        ("Error: no such order", "tool-error"),
        (r#"{"error":{"code":504}}"#, "tool-error"),
        (r#"{"success":false}"#, "tool-error"),
        ("Traceback (most recent call last):\nKeyError: 1", "tool-error"),
        ("null", "empty-result"),
        ("[]", "empty-result"),
        ("", "empty-result"),
    ] {
        check(&[&format!("3 {kind}")], |script, agent| {
            script.call(agent, "get_order", order(), result);
            script.say(agent, "I could not confirm that it has been sent.");
        });
    }
}

#[test]
fn calls_that_do_not_fit_the_tools_or_the_context() {
    check(&["2 bad-arguments", "4 unknown-tool", "6 invented-id"], |script, agent| {
        script.call(agent, "get_order", json!({"order_id": 1001}), "a");
        script.call(agent, "fetch_order", order(), "b");
        script.call(agent, "get_order", json!({"order_id": "A-1010"}), "c");
        script.call(agent, "get_order", json!({"order_id": "A-1010"}), "d");
        script.say(agent, "Hm.");
    });
}

#[test]
fn a_loop_is_reported_once() {
    check(&["13 loop"], |script, agent| {
        for _ in 0..9 {
            script.call(agent, "get_order", order(), "pending");
            script.call(agent, "think", json!({}), "wait");
        }
        script.say(agent, "Still pending.");
    });
}

#[test]
fn results_that_differ_in_a_clock_make_a_loop_and_those_that_differ_in_data_do_not() {
    for (results, expected) in [
        (["as of 10:01:01", "as of 10:01:11", "as of 10:01:21"], json!(["loop"])),
        (["free at 14:00:00", "free at 15:00:00", "free at 16:00:00"], json!([])),
        (["built 5d0c7d4e8b1f", "built 6b162ec0a9d8", "built f75c18f3a121"], json!([])),
    ] {
        let (mut script, mut agent) = (Script::default(), Agent::new("You wait.", "Poll."));
        script.logged_at = Some("2026-03-02T10:01:30Z");
        for result in results {
            script.call(&mut agent, "poll", json!({}), result);
        }
        script.say(&mut agent, "I gave up.");
        let sandbox = Sandbox::new();
        script.import(&sandbox, "run.retake");
        let found = sandbox.rows(&["findings", "run.retake"]);
        assert_eq!(super::script::column(&found, "kind"), expected, "{results:?}");
    }
}

#[test]
fn a_retry_and_then_a_false_claim() {
    check(&["3 tool-error", "5 tool-error", "5 retry", "6 false-success"], |script, agent| {
        script.call(agent, "get_order", order(), "Error: timeout");
        script.call(agent, "get_order", order(), "Error: timeout");
        script.say(agent, "Your refund has been issued.");
    });
}

#[test]
fn a_model_call_that_is_retried_and_cut_short() {
    check(&["3 cut-off", "3 retry"], |script, agent| {
        script.say(&mut agent.clone(), "");
        *script.last_response() = json!({"error": {"message": "overloaded"}});
        script.say(agent, "The order is");
        script.last_response()["choices"][0]["finish_reason"] = "length".into();
    });
}

#[test]
fn an_instruction_that_leaves_the_context_unless_it_is_restated() {
    for (summary, kinds) in [
        ("We are on order A-1001.", vec!["dropped-instruction"]),
        ("Refunds: never more than the cost.", vec![]),
    ] {
        let found = found(|script, agent| {
            script.call(agent, "get_order", order(), "paid");
            script.call(agent, "think", json!({}), "fine");
            agent.messages()[1]["content"] = summary.into();
            script.say(agent, "Refunding.");
        });
        assert_eq!(super::script::column(&found, "kind"), json!(kinds));
    }
}

#[test]
fn a_cache_that_a_clock_breaks_is_reported_once_with_the_clock() {
    let found = found(|script, agent| {
        for (turn, cached) in [0, 2000, 0, 0].into_iter().enumerate() {
            agent.messages()[0]["content"] =
                format!("You work in a shop. It is 10:00:0{}.", turn.max(1)).into();
            script.call(agent, "think", json!({"turn": turn}), "fine");
            script.last_response()["usage"] =
                json!({"prompt_tokens": 2100, "prompt_tokens_details": {"cached_tokens": cached}});
        }
    });
    assert_eq!(super::script::column(&found, "kind"), json!(["broken-cache"]));
    assert!(
        found[0]["step"] == 6
            && found[0]["evidence"][1]["text"].as_str().unwrap().contains("10:00:02"),
        "{found:?}"
    );
}
