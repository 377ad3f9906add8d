//! An eval learns what varies between runs of the unchanged agent, and allows nothing else.

use super::*;

const RESULT: &str = "/messages/3/content";

/// The tool printed `Ran 1 test in 0.004s` in the recording, and takes longer in every rerun.
fn test_runner() -> Project {
    let project = Project::recorded(one_lookup("You fix bugs.", "Test.", "Ran 1 test in 0.004s"));
    project.change("0.004", "<seconds>");
    project
}

/// The `[[noise]]` tables of a case's file.
fn noise(project: &Project, case: &str) -> Vec<Value> {
    let case: Value = toml::from_str(&project.sandbox.read(case)).unwrap();
    case["noise"].as_array().cloned().unwrap_or_default()
}

fn learn(project: &Project, more: &[&str]) -> Ran {
    project.sandbox.run(&[&["eval", "learn"], more].concat())
}

#[test]
fn an_unchanged_agent_whose_tool_prints_a_duration_passes() {
    let project = test_runner();
    project.add_case(&["--yes"]);
    let learned = noise(&project, CASE);
    assert_eq!(learned.len(), 1, "{learned:?}");
    assert_eq!(learned[0]["at"], json!([RESULT]));
    assert_eq!([&learned[0]["text"], &learned[0]["was"]], ["Ran 1 test in <number>s", "0.004"]);
    project.assert_eval_passes();
    project.change("<seconds>", "12.5");
    project.assert_eval_passes();
    project.assert_no_live_call();
}

#[test]
fn all_but_the_learned_duration_must_be_equal() {
    let project = test_runner();
    project.add_case(&["--yes"]);
    project.assert_eval_passes();
    for result in [
        "Ran 2 tests in <seconds>s",
        "Ran 0 test in <seconds>s",
        "Ran 1 test in <seconds>s FAILED",
        "Ran 1 test in <seconds>ms",
        "Ran 1 test in endless",
    ] {
        project.rewrite(one_lookup("You fix bugs.", "Test.", result));
        project.assert_eval_fails_at(RESULT);
    }
}

#[test]
fn a_learned_fresh_id_does_not_excuse_a_fixed_id_beside_it() {
    let task = format!("Request <uuid a> for customer {ALICE}.");
    let project = Project::recorded(one_lookup("You handle refunds.", &task, "refunded"));
    project.add_case(&["--yes"]);
    project.assert_eval_passes();
    project.change(ALICE, BOB);
    project.assert_eval_fails_at("/messages/1/content");
}

#[test]
fn a_random_token_that_is_no_uuid_is_learned_too() {
    let project = Project::recorded(one_lookup("Help.", "Go.", "request req_<hex> gave 3 rows"));
    project.add_case(&["--yes"]);
    project.assert_eval_passes();
    project.change("3 rows", "4 rows");
    project.assert_eval_fails_at(RESULT);
}

#[test]
fn noise_that_was_learned_in_one_message_is_data_in_another() {
    let task = "Why does it say: Ran 1 test in 3.500s";
    let project = Project::recorded(one_lookup("You fix bugs.", task, "Ran 1 test in 0.004s"));
    project.change("0.004", "<seconds>");
    project.add_case(&["--yes"]);
    project.assert_eval_passes();
    project.change("3.500", "9.500");
    project.assert_eval_fails_at("/messages/1/content");
}

#[test]
fn noise_that_one_case_has_learned_does_not_help_another() {
    let project = test_runner();
    project.add_case_from(TRACE, "a", "contains:Noted", &["--yes"]);
    project.add_case_from(TRACE, "b", "contains:Noted", &[]);
    let results = project.eval(&[]).expect(1).rows();
    assert_eq!([&results[0]["status"], &results[1]["status"]], ["passed", "failed"]);
}

#[test]
fn an_agent_in_which_nothing_varies_learns_no_noise() {
    let task = format!("Refund {ALICE} by 2031-05-20.");
    let project = Project::recorded(one_lookup("Help.", &task, "The call lasted 41.5s"));
    project.add_case(&["--yes"]);
    assert!(!project.diary().is_empty(), "the agent was not run");
    assert_eq!(noise(&project, CASE), [] as [Value; 0]);
    project.assert_eval_passes();
}

#[test]
fn a_change_of_the_agent_is_not_learned() {
    let script = |customer: &str, rows: u32| {
        one_lookup("Help.", "Go.", &format!("customer {customer} has {rows} orders"))
    };
    for changed in [script(BOB, 3), script(ALICE, 4)] {
        let project = Project::recorded(script(ALICE, 3));
        project.rewrite(changed);
        project.add_case(&["--yes"]);
        assert_eq!(noise(&project, CASE), [] as [Value; 0]);
        project.assert_eval_fails_at(RESULT);
    }
}

#[test]
fn learning_anew_does_not_turn_a_failing_case_green() {
    let project = test_runner();
    project.add_case(&[]);
    project.change("Ran 1 test", "Ran 0 test");
    let ran = learn(&project, &["--yes"]);
    assert!(!project.diary().is_empty(), "the agent was not run: {}", ran.stderr);
    project.assert_eval_fails_at(RESULT);
}

#[test]
fn a_duration_is_learned_even_if_every_rerun_takes_equally_long() {
    let project = test_runner();
    project.change("<seconds>", "0.003");
    project.add_case(&["--yes"]);
    project.change("0.003", "0.020");
    project.assert_eval_passes();
}

#[test]
fn without_consent_a_case_is_written_with_no_rerun_and_its_failure_says_how_to_learn() {
    let project = Project::recorded(one_lookup("Session <uuid a>.", "Go.", "done"));
    project.add_case(&[]);
    assert_eq!(project.diary(), [""; 0]);
    assert_eq!(noise(&project, CASE), [] as [Value; 0]);
    let result = project.assert_eval_fails_at("/messages/0/content");
    assert!(result["hint"].as_str().unwrap().contains("eval learn"), "{result}");
}

#[test]
fn learning_for_a_stored_case_needs_consent() {
    let project = test_runner();
    project.add_case(&[]);
    let before = project.sandbox.read(CASE);
    learn(&project, &[]).expect(2).says("--yes");
    assert_eq!((project.diary().len(), project.sandbox.read(CASE)), (0, before));
}

#[test]
fn learning_for_a_stored_case_keeps_the_users_comments_and_can_be_repeated() {
    let project = test_runner();
    project.add_case(&[]);
    let case = project.sandbox.read(CASE).replace("trials = 3", "trials = 3 # Keep it cheap.");
    project.sandbox.write(CASE, format!("# Ask Zoe first.\n{case}\n# That is all.\n"));
    project.assert_eval_fails_at(RESULT);
    for _ in 0..2 {
        learn(&project, &["--yes"]).expect(0);
        let case = project.sandbox.read(CASE);
        for kept in ["# Ask Zoe first.", "trials = 3 # Keep it cheap.", "# That is all."] {
            assert!(case.contains(kept), "no {kept:?} in {case}");
        }
        assert_eq!(noise(&project, CASE).len(), 1, "{case}");
        project.assert_eval_passes();
    }
    project.assert_no_live_call();
}

#[test]
fn learning_takes_one_case_or_a_folder() {
    let project = test_runner();
    let names = ["a", "b", "c"];
    for name in names {
        project.add_case_from(TRACE, name, "contains:Noted", &["--dir", "checks"]);
    }
    let learned = || names.map(|name| noise(&project, &format!("checks/{name}.toml")).len());
    learn(&project, &["checks/b.toml", "--yes"]).expect(0);
    assert_eq!(learned(), [0, 1, 0]);
    learn(&project, &["checks", "--yes"]).expect(0);
    assert_eq!(learned(), [1, 1, 1]);
    project.eval(&["checks"]).expect(0);
}
