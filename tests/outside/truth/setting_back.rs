//! A fork sets back what drifted before its fork point. A test sets nothing back.

use super::*;

/// Its steps are 1 user, 2 model, 3 price, 4 model, 5 stock and 6 model.
fn shop() -> Value {
    let tools = json!({"price": "101 euros", "stock": "4 left"});
    json!([{"system": "It is <now %Y-%m-%d %H:%M:%S>.", "tools": tools}, {"say": "Buy one."}])
}

/// Records `shop`, lets a week pass, and returns the system prompt of the recording.
fn shop_a_week_later() -> (Project, String) {
    let mut project = Project::new(quiet_model(), shop());
    let (seen, _) = project.record(&[]);
    project.shift_clock(7 * DAY);
    (project, seen[0].said("system").concat())
}

/// Asserts that there were live calls, and that each had a later clock than `recorded`.
#[track_caller]
fn assert_clock_moved_on(seen: &[Seen], recorded: &str) {
    let prompts: Vec<_> = seen.iter().flat_map(|seen| seen.said("system")).collect();
    assert!(!prompts.is_empty() && prompts.iter().all(|now| *now > recorded), "{prompts:?}");
}

#[test]
fn going_live_on_a_divergence_sends_the_id_that_the_user_now_gives() {
    let script = |order: &str, then: &str| {
        let find = format!("Find order {order}.");
        json!([{"system": "Help."}, {"say": find}, {"say": then}])
    };
    let project = Project::recorded(script(ALICE, "Thanks."));
    project.rewrite(script(BOB, &format!("Cancel {BOB}.")));
    project.replay(&["--on-diverge", "live"]).expect(0);
    let seen = project.mock.take().pop().unwrap();
    assert_eq!(seen.said("user"), [format!("Find order {BOB}."), format!("Cancel {BOB}.")]);
}

#[test]
fn going_live_on_a_divergence_sends_the_present_clock_and_results() {
    let mut script = shop();
    script.as_array_mut().unwrap().push(json!({"say": "Thanks."}));
    let mut project = Project::new(quiet_model(), script);
    let (recorded, _) = project.record(&[]);
    project.shift_clock(7 * DAY);
    project.change("101 euros", "202 euros");
    project.change("Thanks.", "Is that cheap?");
    project.replay(&["--on-diverge", "live"]).expect(0);
    let seen = project.mock.take();
    assert_clock_moved_on(&seen, recorded[0].said("system")[0]);
    assert_eq!(seen.last().unwrap().said("tool"), ["202 euros", "4 left"]);
}

#[test]
fn a_fork_that_goes_live_on_a_divergence_applies_its_edit_and_sets_nothing_back() {
    let script = |last_words: &str| {
        json!([
            {"system": "It is <now %Y-%m-%d %H:%M:%S>."},
            {"say": "Hello."},
            {"say": last_words},
            {"say": "Goodbye."},
        ])
    };
    let mut project = Project::new(quiet_model(), script("Thanks."));
    let (recorded, _) = project.record(&[]);
    project.shift_clock(7 * DAY);
    project.rewrite(script("Cancel it."));
    let fork = outcome(project.fork(5, &["--text", "Wait.", "--on-diverge", "live"]), 0);
    let seen = project.mock.take();
    assert_clock_moved_on(&seen, recorded[0].said("system")[0]);
    assert_eq!(seen.last().unwrap().said("user"), ["Hello.", "Cancel it.", "Wait."]);
    assert_eq!(fork["pinned_calls"], 0);
}

#[test]
fn a_live_eval_sends_the_present_clock() {
    let (project, recorded) = shop_a_week_later();
    project.add_case(&[]);
    assert_eq!(outcome(project.eval(&["--live"]), 0)["live"]["passed"], 3);
    assert_clock_moved_on(&project.mock.take(), &recorded);
}

#[test]
fn a_live_eval_sends_the_present_value_of_what_it_has_learned_is_noise() {
    let project = Project::recorded(one_lookup("Test.", "Go.", "Ran 1 test in 0.004s"));
    project.change("0.004", "<seconds>");
    project.add_case(&["--yes"]);
    project.change("<seconds>", "7.125");
    project.eval(&["--live"]).expect(0);
    let seen = project.mock.take();
    let results: Vec<_> = seen.iter().flat_map(|seen| seen.said("tool")).collect();
    assert_eq!(results, ["Ran 1 test in 7.125s"; 3]);
}

#[test]
fn a_fork_sets_back_a_clock_and_a_result_that_drifted_and_says_so() {
    let (project, recorded) = shop_a_week_later();
    project.change("101 euros", "202 euros");
    let fork = outcome(project.fork(5, &["--result", "none left"]), 0);
    let seen = project.mock.take();
    assert_eq!(seen.len(), 1);
    assert_eq!(seen[0].said("system"), [recorded]);
    assert_eq!(seen[0].said("tool"), ["101 euros", "none left"]);
    assert_eq!(fork["pinned_calls"], 1);
}

#[test]
fn a_fork_leaves_a_result_after_its_fork_point_as_the_tool_gave_it() {
    let (project, recorded) = shop_a_week_later();
    project.change("4 left", "9 left");
    let fork = outcome(project.fork(3, &["--result", "5 euros"]), 0);
    let seen = project.mock.take();
    let prompts: Vec<_> = seen.iter().flat_map(|seen| seen.said("system")).collect();
    assert_eq!(prompts, [&recorded, &recorded]);
    assert_eq!(seen[1].said("tool"), ["5 euros", "9 left"]);
    assert_eq!(fork["pinned_calls"], 2);
}

#[test]
fn a_fork_in_which_nothing_drifted_counts_no_call_as_set_back() {
    let project = Project::recorded(one_lookup("You sell.", "Buy one.", "101 euros"));
    for mode in ["agent", "model"] {
        let fork = outcome(project.fork(3, &["--result", "5 euros", "--mode", mode]), 0);
        assert_eq!([&fork["live_calls"], &fork["pinned_calls"]], [1, 0], "{mode}");
    }
}
