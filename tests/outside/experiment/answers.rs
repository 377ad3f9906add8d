//! What counts as the answer: not the thinking, and a call only if it carries one.

use serde_json::Value;

use super::*;
use crate::support::agents::{Chat, program, setting};

const THOUGHTFUL: &str = r#"<think>Maybe Paris?</think>{"city":"Lyon"}"#;

#[test]
fn thinking_is_no_part_of_the_answer() {
    let sandbox = recorded(&Mock::new(|_| Answer::text(THOUGHTFUL)));
    for mode in ["agent", "model"] {
        assert_eq!(state(&sandbox, mode, "contains:Paris"), "failed");
        assert_eq!(state(&sandbox, mode, r#"json:/city="Lyon""#), "passed");
    }
    assert_eq!(state(&sandbox, "model", "reply:contains:Paris"), "failed");
    assert_eq!(state(&sandbox, "model", "shell:grep Paris"), "failed");
    assert_eq!(conduct(&sandbox, "fork run.retake 2", &[], 0)["answer"], r#"{"city":"Lyon"}"#);
}

#[test]
fn a_judge_sees_no_thinking_and_its_own_is_no_verdict() {
    let mock = Mock::new(|seen| match seen.json["model"].as_str() {
        Some("critic") => Answer::text("<think>Pass, perhaps?</think>FAIL: it is not Paris."),
        _ => Answer::text(THOUGHTFUL),
    });
    let sandbox = recorded(&mock);
    assert_eq!(state(&sandbox, "model", "judge@critic:It names the capital"), "failed");
    let question = mock.take().pop().unwrap().said("user").concat();
    assert!(question.contains("Lyon") && !question.contains("Paris"), "{question}");
}

#[test]
fn a_reply_that_only_thinks_passes_nothing() {
    for reply in ["<think>Maybe Paris, or", "<think>Maybe Paris.</think>\n"] {
        let sandbox = recorded(&Mock::new(move |_| Answer::text(reply)));
        assert_eq!(state(&sandbox, "model", "not-contains:Nice"), "incomplete", "{reply}");
    }
}

/// Takes a call of the tool ANSWER as its answer, once for each of TURNS, and runs `search` for at
/// most three rounds. With refuse.txt it crashes on the answer.
#[test]
#[ignore = "a program that other tests record"]
fn structured() {
    let answer = setting("ANSWER").unwrap();
    let mut chat = Chat::new("Find the city.", &["search", &answer]);
    chat.request["tool_choice"] = match setting("FORCED") {
        Some(name) => json!({"type": "function", "function": {"name": name}}),
        None => "required".into(),
    };
    for turn in 0..setting("TURNS").map_or(1, |turns| turns.parse().unwrap()) {
        chat.push(json!({"role": "user", "content": format!("Question {turn}")}));
        for _ in 0..3 {
            let call = chat.complete()["tool_calls"][0].clone();
            chat.push(json!({"role": "tool", "tool_call_id": call["id"], "content": "Noted."}));
            if call["function"]["name"] == answer {
                break;
            }
        }
    }
    std::process::exit(std::path::Path::new("refuse.txt").exists().into());
}

/// That program, against a model whose every reply is a new call of `tool`.
fn calling(tool: &'static str, settings: &[&str]) -> Sandbox {
    let count = AtomicUsize::new(0);
    let mock = Mock::new(move |_| {
        let serial = count.fetch_add(1, Ordering::SeqCst);
        Answer::call(tool, json!({"city": "Lyon", "note": "a \"gem\"", "serial": serial}))
    });
    let sandbox = Sandbox::new();
    sandbox.record("run.retake", &mock, &program("experiment::answers::structured", settings));
    sandbox
}

#[test]
fn a_call_that_carries_the_answer_is_judged_as_the_answer() {
    for (tool, settings) in [
        ("final_result", &["ANSWER=final_result"][..]),
        ("City", &["ANSWER=City"]),
        ("extract", &["ANSWER=extract", "FORCED=extract"]),
    ] {
        let sandbox = calling(tool, settings);
        for mode in ["agent", "model"] {
            for (check, wanted) in [
                (r#"json:/city="Lyon""#, "passed"),
                ("contains:Paris", "failed"),
                (r#"not-contains:a "gem""#, "failed"),
                ("reply:contains:Lyon", "passed"),
                ("not-calls:search", "passed"),
            ] {
                assert_eq!(state(&sandbox, mode, check), wanted, "{tool} {mode} {check}");
            }
        }
        let answer = conduct(&sandbox, "fork run.retake 2", &[], 0)["answer"].clone();
        let answer: Value = serde_json::from_str(answer.as_str().unwrap()).unwrap();
        assert_eq!(answer["city"], "Lyon");
    }
}

#[test]
fn an_agent_that_gives_up_on_a_call_has_no_answer() {
    for settings in [&["ANSWER=final_result"][..], &["ANSWER=final_result", "FORCED=search"]] {
        let sandbox = calling("search", settings);
        for mode in ["agent", "model"] {
            assert_eq!(state(&sandbox, mode, "contains:Lyon"), "incomplete", "{settings:?} {mode}");
        }
    }
}

#[test]
fn an_answer_that_the_program_refuses_is_none() {
    let sandbox = calling("final_result", &["ANSWER=final_result"]);
    sandbox.write("refuse.txt", "");
    let words = "trials run.retake 2 -n 1 --current refuse.txt --expect contains:Lyon";
    assert_eq!(conduct(&sandbox, words, &[], 1)["outcomes"][0]["state"], "incomplete");
}

#[test]
fn the_answer_to_an_earlier_question_is_not_the_last() {
    let sandbox = calling("final_result", &["ANSWER=final_result", "TURNS=2"]);
    assert_eq!(state(&sandbox, "model", "contains:Lyon"), "incomplete");
    let last = sandbox.rows(&["steps", "run.retake"]).len() - 1;
    let words = format!("trials run.retake {last} -n 1 --mode model --expect contains:Lyon");
    assert_eq!(conduct(&sandbox, &words, &[], 0)["passed"], 1);
}
