//! Forking the steps of a log.

use super::*;
use crate::support::{Answer, Mock, Seen};

/// Forks `log` on a model that answers at once, and returns what it was sent and the new trace.
fn fork(log: &Log, edit: &[&str]) -> (Seen, String) {
    let mock = Mock::new(|_| Answer::text("Forked."));
    let before = log.0.read("log");
    let flags = ["--model", "openai/other", "--upstream", &mock.url, "--yes"];
    let ran = log.0.run(&[&["fork", "log"], edit, &flags].concat()).expect(0);
    assert_eq!(log.0.read("log"), before);
    let trace = ran.stderr.split_whitespace().find(|word| word.ends_with(".retake"));
    (mock.take().remove(0), trace.unwrap_or_else(|| panic!("no path in: {}", ran.stderr)).into())
}

#[test]
fn each_kind_of_step_forks_into_a_new_trace_with_inferred_tools() {
    let log = Log::new(weather_chat());
    let (seen, trace) = fork(&log, &["3", "--result", "dry"]);
    assert_eq!((seen.said("tool"), &seen.json["model"]), (vec!["dry"], &json!("other")));
    assert_eq!(seen.json["tools"][0]["function"]["parameters"]["required"], json!(["city"]));
    assert_eq!(outline(&log.0, &trace, "fork-1"), "user model sky model");
    assert_eq!(fork(&log, &["1", "--text", "Snow?"]).0.said("user"), ["Snow?"]);
    assert_eq!(fork(&log, &["4", "--system", "Be brief"]).0.said("system"), ["Be brief"]);
    log.0.run(&["fork", "log", "4", "--dry-run"]).expect(2).says("does not name the model");
}

#[test]
fn the_result_of_an_action_that_was_written_as_text_can_be_edited() {
    let log = Log::new(json!({"trajectory_format": "mini-swe-agent-1", "messages": [
        {"role": "user", "content": "Fix it"},
        {"role": "assistant", "content": "```bash\nls\n```"},
        {"role": "user", "content": "a.py"},
        {"role": "assistant", "content": "Done"},
    ]}));
    let (seen, _) = fork(&log, &["3", "--result", "b.py"]);
    assert_eq!((seen.said("user"), &seen.json["tools"]), (vec!["Fix it", "b.py"], &Value::Null));
}

#[test]
fn a_result_that_was_appended_to_the_models_own_message_can_be_edited() {
    let log = Log::new(react_events());
    let (seen, trace) = fork(&log, &["3", "--result", "dry"]);
    assert_eq!(seen.said("assistant"), [format!("{REACT_ACTION}\nObservation: dry")]);
    assert_eq!(outline(&log.0, &trace, "fork-1"), "user model sky model");
    assert!(log.0.run(&["show", &trace, "3", "--branch", "fork-1"]).text().contains("dry"));
}

#[test]
fn a_text_result_that_no_call_saw_is_told_to_the_model() {
    let log = Log::new(json!({"trajectory": [
        {"response": "I submit.", "action": "submit", "observation": "diff"},
    ]}));
    let (seen, trace) = fork(&log, &["2", "--result", "rejected"]);
    assert_eq!(seen.said("assistant"), ["I submit."]);
    assert_eq!(seen.said("user").last().unwrap(), &"rejected");
    assert_eq!(outline(&log.0, &trace, "fork-1"), "model bash model");
}

#[test]
fn a_users_last_words_can_be_edited_and_answered() {
    let log = Log::new(json!({"messages": [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Anything else?"},
        {"role": "user", "content": "No"},
    ]}));
    let (seen, trace) = fork(&log, &["3", "--text", "Yes"]);
    assert_eq!(seen.said("user"), ["Hello", "Yes"]);
    assert_eq!(outline(&log.0, &trace, "fork-1"), "user model user model");
}

#[test]
fn the_task_of_a_group_chat_can_be_edited() {
    let log = Log::new(
        json!({"question": "Add 2 and 2", "mistake_agent": "Solver", "mistake_step": "1",
        "history": [{"role": "human", "content": "Add 2 and 2"}, {"role": "Solver", "content": "5"}]}),
    );
    let (seen, trace) = fork(&log, &["1", "--text", "Add 2 and 3"]);
    assert_eq!(seen.said("user"), ["Add 2 and 3"]);
    assert!(log.0.run(&["show", &trace, "1", "--branch", "fork-1"]).text().contains("2 and 3"));
}

#[test]
fn a_fork_of_a_group_chat_can_still_tell_who_said_what() {
    let log = Log::new(json!({"mistake_agent": "Solver", "history": [
        {"role": "human", "content": "Add 2 and 2"},
        {"role": "Critic", "content": "Take care"},
        {"role": "Solver", "content": "5"},
    ]}));
    let said = fork(&log, &["3"]).0.said("user").concat();
    assert!(said.contains("human: Add 2 and 2") && said.contains("Critic: Take care"), "{said}");
    let image = json!([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]);
    let log = Log::new(json!([
        {"role": "user", "name": "Ann", "content": "Look"},
        {"role": "user", "name": "Bo", "content": image},
        {"role": "assistant", "content": "Nice"},
    ]));
    let sent = fork(&log, &["2"]).0.json["messages"][0]["content"].take();
    assert_eq!([&sent[0]["text"], &sent[1]["text"]], ["Ann: Look", "Bo: "], "{sent}");
}
