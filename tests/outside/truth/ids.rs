//! A UUID may differ in a plain replay or a fork, one for one, and nowhere else.

use super::*;

fn refund(customer: &str) -> Value {
    one_lookup("You handle refunds.", &format!("Refund customer {customer}."), "refunded")
}

fn transfer(from: &str, to: &str) -> Value {
    one_lookup("You move money.", &format!("Pay from {from} to {to}."), "paid")
}

/// The account is an argument of a hooked tool, which is step 3.
fn balance(task: &str, account: &str) -> Value {
    json!([
        {"system": "You are a bank."},
        {"say": task},
        {"hook": "balance", "arguments": {"account": account}, "result": "120 euros"},
        {"say": "The balance is <last>."},
    ])
}

#[track_caller]
fn assert_stopped_at_the_tool(project: &Project, ran: Ran) {
    assert_eq!(project.diary(), ["start", "answer Noted."], "the tool ran, or got a value");
    assert_eq!(divergence(ran)["step"], 3);
    project.assert_no_live_call();
}

#[test]
fn another_customers_id_fails_an_eval() {
    let project = Project::recorded(refund(ALICE));
    project.add_case(&[]);
    project.assert_eval_passes();
    project.change(ALICE, BOB);
    project.assert_eval_fails_at("/messages/1/content");
}

#[test]
fn another_customers_id_stops_a_strict_replay() {
    let project = Project::recorded(refund(ALICE));
    assert_eq!(outcome(project.replay(&["--strict"]), 0)["inexact_calls"], 0);
    project.change(ALICE, BOB);
    let found = divergence(project.replay(&["--strict"]));
    assert_eq!(found["path"], "/messages/1/content");
    assert!(found["recorded"].as_str().unwrap().contains(ALICE), "{found}");
    assert!(found["actual"].as_str().unwrap().contains(BOB), "{found}");
}

#[test]
fn fresh_ids_replay_and_fork_as_inexact_calls_unless_the_rerun_is_strict() {
    let script = one_lookup("Session <uuid a>.", "Ticket <uuid b>.", "<uuid b> of <uuid a>");
    let project = Project::recorded(script);
    let replay = outcome(project.replay(&[]), 0);
    assert_eq!([&replay["replayed_calls"], &replay["inexact_calls"]], [2, 2]);
    project.assert_no_live_call();
    let fork = outcome(project.fork(3, &["--result", "closed"]), 0);
    assert_eq!([&fork["inexact_calls"], &fork["live_calls"]], [1, 1]);
    divergence(project.replay(&["--strict"]));
    divergence(project.fork(3, &["--result", "closed", "--strict"]));
}

#[test]
fn a_fresh_id_that_the_model_repeated_still_replays() {
    let script = json!([{"system": "Help."}, {"say": "Open ticket <uuid a>."}, {"say": "Thanks."}]);
    let project = Project::recorded_with(echoing_model(), script);
    assert_eq!(outcome(project.replay(&[]), 0)["replayed_calls"], 2);
}

#[test]
fn two_recorded_ids_cannot_become_one() {
    let project = Project::recorded(transfer("<uuid a>", "<uuid b>"));
    project.replay(&[]).expect(0);
    project.rewrite(transfer("<uuid a>", "<uuid a>"));
    assert_eq!(divergence(project.replay(&[]))["step"], 2);
}

#[test]
fn one_recorded_id_cannot_become_two() {
    let project = Project::recorded(transfer("<uuid a>", "<uuid a>"));
    project.replay(&[]).expect(0);
    project.rewrite(transfer("<uuid a>", "<uuid b>"));
    assert_eq!(divergence(project.replay(&[]))["step"], 2);
}

#[test]
fn an_id_keeps_its_new_value_from_one_conversation_to_the_next() {
    let project = Project::recorded(json!([
        model_call("OPENAI_BASE_URL", "Open order <uuid a>."),
        model_call("OPENAI_BASE_URL", "Close order <uuid a>."),
    ]));
    project.replay(&[]).expect(0);
    project.change("Close order <uuid a>", "Close order <uuid b>");
    assert_eq!(divergence(project.replay(&[]))["step"], 4);
}

#[test]
fn an_id_cannot_become_another_id_of_the_recording() {
    let project = Project::recorded(transfer(ALICE, BOB));
    for (from, to) in [(BOB, ALICE), (BOB, CAROL)] {
        project.rewrite(transfer(from, to));
        assert_eq!(divergence(project.replay(&[]))["step"], 2);
    }
}

#[test]
fn a_hooked_tool_that_is_called_for_another_account_is_a_divergence() {
    let project = Project::recorded(balance("Check my account.", ALICE));
    project.replay(&[]).expect(0);
    assert_eq!(project.noted("got"), ["120 euros"]);
    project.change(ALICE, BOB);
    assert_stopped_at_the_tool(&project, project.replay(&[]));
}

#[test]
fn another_account_before_the_fork_point_stops_a_fork() {
    let project = Project::recorded(balance("Check my account.", ALICE));
    project.change(ALICE, BOB);
    assert_stopped_at_the_tool(&project, project.fork(5, &[]));
}

#[test]
fn another_account_after_the_fork_point_is_a_new_call_that_runs() {
    let project = Project::recorded(balance("Check my account.", ALICE));
    project.change(ALICE, BOB);
    project.change("120 euros", "7 euros");
    project.fork(1, &["--text", "Check the other account."]).expect(0);
    assert_eq!(project.noted("got"), ["7 euros"]);
}

#[test]
fn a_hooked_tool_may_use_a_fresh_id_only_as_a_request_has_paired_it() {
    let project = Project::recorded(balance("Check <uuid mine>.", "<uuid mine>"));
    project.replay(&[]).expect(0);
    assert_eq!(project.diary(), ["start", "answer Noted.", "got 120 euros", "answer Noted."]);
    project.rewrite(balance("Check <uuid mine>.", "<uuid other>"));
    assert_stopped_at_the_tool(&project, project.replay(&[]));
}

#[test]
fn hooked_calls_for_two_accounts_in_the_other_order_each_get_their_own_value() {
    let call = |account, result| {
        let arguments = json!({"account": account});
        json!({"hook": "balance", "arguments": arguments, "result": result})
    };
    let project = Project::recorded(json!([call(ALICE, "120 euros"), call(BOB, "7 euros")]));
    project.rewrite(json!([call(BOB, "unused"), call(ALICE, "unused")]));
    project.replay(&[]).expect(0);
    assert_eq!(project.noted("got"), ["7 euros", "120 euros"]);
}
