//! An edit changes the value that it names and nothing like it, and both modes agree on that.

use super::*;

/// The agent's code calls a hooked tool at step 3, and puts its value into `frame` for the model.
fn observer(value: &str, frame: &str) -> Value {
    json!([
        {"system": "You think, act and observe."},
        {"say": "Look it up."},
        {"hook": "search", "arguments": {"query": "it"}, "result": value},
        {"say": frame},
        {"say": "Are you sure?"},
    ])
}

/// Forks in both modes, asserts that the model got the same requests, and returns them.
#[track_caller]
fn fork_in_both_modes(project: &Project, step: usize, edit: &[&str]) -> Vec<Seen> {
    let [by_agent, by_model] = ["agent", "model"].map(|mode| {
        project.fork(step, &[edit, &["--mode", mode]].concat()).expect(0);
        project.mock.take()
    });
    let heard = |seen: &[Seen]| -> Vec<_> {
        let roles = ["system", "user", "assistant", "tool"];
        seen.iter().map(|seen| roles.map(|role| seen.said(role).join(" | "))).collect()
    };
    assert_eq!(heard(&by_agent), heard(&by_model), "agent mode is on the left");
    by_model
}

#[track_caller]
fn assert_observation_becomes(value: &str, frame: &str, edit: &str, expected: &str) {
    let project = Project::recorded(observer(value, frame));
    let seen = fork_in_both_modes(&project, 3, &["--result", edit]);
    let heard: Vec<_> = seen.iter().map(|seen| seen.said("user")).collect();
    let all = ["Look it up.", expected, "Are you sure?"];
    assert_eq!(heard, [&all[..2], &all[..]]);
}

#[test]
fn an_edited_result_leaves_the_page_numbers_after_it_alone() {
    let frame = "Observation: <last> (page 1 of 10)";
    assert_observation_becomes("1", frame, "5", "Observation: 5 (page 1 of 10)");
}

#[test]
fn an_edited_result_leaves_longer_numbers_on_both_sides_alone() {
    let frame = "Row 17. Observation: <last> of 70 seats";
    assert_observation_becomes("7", frame, "0", "Row 17. Observation: 0 of 70 seats");
}

#[test]
fn an_edited_result_leaves_a_word_that_starts_with_it_alone() {
    let frame = "Observation: <last> (category: pets)";
    assert_observation_becomes("cat", frame, "dog", "Observation: dog (category: pets)");
}

#[test]
fn an_edit_that_holds_the_old_result_is_applied_once_in_each_request() {
    assert_observation_becomes("AAPL", "Observation: <last>", "AAPL.US", "Observation: AAPL.US");
}

#[test]
fn an_edited_result_leaves_an_equal_result_and_equal_words_alone() {
    let project = Project::recorded(json!([
        {"system": "1", "tools": {"first": "1", "second": "1"}},
        {"say": "1"},
        {"say": "1"},
    ]));
    for (step, results) in [(3, ["5", "1"]), (5, ["1", "5"])] {
        let last = fork_in_both_modes(&project, step, &["--result", "5"]).pop().unwrap();
        assert_eq!(last.said("tool"), results);
        assert_eq!([last.said("system"), last.said("user")].concat(), ["1", "1", "1"]);
    }
}

#[test]
fn an_edited_turn_leaves_equal_turns_before_and_after_it_alone() {
    let project =
        Project::recorded(json!([{"system": "Ask."}, {"say": "y"}, {"say": "y"}, {"say": "y"}]));
    let last = fork_in_both_modes(&project, 3, &["--text", "n"]).pop().unwrap();
    assert_eq!(last.said("user"), ["y", "n", "y"]);
}
