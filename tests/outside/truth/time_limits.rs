//! `--timeout` ends every kind of rerun, and what it ends has not passed.

use super::*;
use crate::support::wait_for;

const LIMIT: [&str; 2] = ["--timeout", "1"];

/// The agent has a case, and since then its tool has begun to hang.
fn hanging_tool() -> Project {
    let project = Project::recorded(one_lookup("Help.", "Go.", "done"));
    project.add_case(&[]);
    project.change("done", "<hang>done");
    project
}

/// A hanging agent holds a lock on its diary, and notes it if it is left to finish its wait.
#[track_caller]
fn assert_killed(project: &Project) {
    let diary = std::fs::File::open(project.sandbox.path("../diary.txt")).unwrap();
    wait_for("the agent to end", || diary.try_lock().is_ok());
    assert!(!project.diary().contains(&"woke".into()), "the agent was left to finish");
}

#[track_caller]
fn assert_timed_out(result: &Value) {
    assert_eq!(result["status"], "failed", "{result}");
    assert!(result["detail"].as_str().unwrap().contains("timed out"), "{result}");
}

#[test]
fn a_hanging_tool_fails_its_case_and_the_next_case_still_runs() {
    let project = hanging_tool();
    project.add_case_from(TRACE, "next", "contains:Noted", &[]);
    let results = project.eval(&LIMIT).expect(1).rows();
    assert_eq!(results.len(), 2);
    results.iter().for_each(assert_timed_out);
    assert_killed(&project);
}

#[test]
fn an_agent_that_hangs_after_its_last_call_has_not_passed() {
    let project = Project::recorded(one_lookup("Help.", "Go.", "done"));
    project.add_case(&[]);
    project.change(r#"{"say":"Go."}"#, r#"{"say":"Go."},{"system":"<hang>"}"#);
    assert_timed_out(&outcome(project.eval(&LIMIT), 1));
    assert_eq!(outcome(project.replay(&LIMIT), 1)["ok"], false);
    assert_killed(&project);
}

#[test]
fn a_replay_and_a_fork_end_at_their_time_limit() {
    let project = hanging_tool();
    assert_eq!(outcome(project.replay(&LIMIT), 1)["ok"], false);
    assert_eq!(outcome(project.fork(2, &LIMIT), 1)["ok"], false);
    assert_killed(&project);
}

#[test]
fn the_time_limit_also_ends_a_process_that_the_command_started() {
    let project = hanging_tool();
    let agent = agent::command(SCRIPT);
    let mut words = [&LIMIT[..], &["--", "sh", "-c", r#""$@"; exit"#, "sh"]].concat();
    words.extend(agent.iter().map(String::as_str));
    assert_eq!(outcome(project.replay(&words), 1)["ok"], false);
    assert_killed(&project);
}

#[test]
fn a_trial_that_timed_out_is_incomplete_though_its_check_found_nothing_wrong() {
    let project = hanging_tool();
    let words = ["trials", TRACE, "2", "-n", "2", "--expect", "not-calls:refund", "-y", "--json"];
    let trials = outcome(project.sandbox.run(&[&words[..], &LIMIT].concat()), 1);
    assert_eq!([&trials["passed"], &trials["incomplete"]], [0, 2], "{trials}");
    assert_killed(&project);
}

#[test]
fn a_live_eval_passes_no_trial_that_timed_out() {
    let project = hanging_tool();
    let result = outcome(project.eval(&[&LIMIT[..], &["--live"]].concat()), 1);
    assert_timed_out(&result);
    assert_eq!([&result["live"]["passed"], &result["live"]["incomplete"]], [0, 3], "{result}");
    assert_killed(&project);
}

#[test]
fn learning_ends_at_its_time_limit_and_learns_nothing() {
    let project = hanging_tool();
    let add = ["add", TRACE, "2", "--expect", "contains:Noted", "--name", "new"];
    for (command, case) in [(&["learn"][..], CASE), (&add, "evals/new.toml")] {
        let ran = project.sandbox.run(&[&["eval"], command, &["--yes"], &LIMIT].concat());
        let ran = ran.expect(1);
        assert!((ran.text() + &ran.stderr).contains("timed out"), "{}", ran.stderr);
        let text = std::fs::read_to_string(project.sandbox.path(case)).unwrap_or_default();
        assert!(!text.contains("[[noise]]"), "{text}");
    }
    assert_killed(&project);
}

#[test]
fn a_limit_of_zero_is_none_and_a_limit_that_is_not_reached_changes_nothing() {
    let project = Project::recorded(one_lookup("Help.", "Go.", "done"));
    project.add_case(&[]);
    for seconds in ["0", "600"] {
        project.replay(&["--timeout", seconds]).expect(0);
        project.eval(&["--timeout", seconds]).expect(0);
    }
    project.replay(&["--timeout", "soon"]).expect(2);
}
