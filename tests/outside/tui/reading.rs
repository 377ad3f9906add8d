//! The list of hits, what the timeline and the branches say, and deleting a branch.

use serde_json::json;

use super::driver::Tui;
use super::{TRACE, recorded};
use crate::support::Sandbox;

fn fork(sandbox: &Sandbox, parent: &str, name: &str, result: &str) {
    let edit = ["3", "--result", result, "--mode", "model", "--yes"];
    sandbox.run(&[&["fork", TRACE, "--branch", parent, "--name", name], &edit[..]].concat());
}

#[test]
fn the_hits_are_listed_and_the_panes_follow_the_cursor() {
    let sandbox = Sandbox::new();
    recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE]);
    tui.sees("lookup Apple → AAPL").press("\\").sees("nothing is being searched for");
    tui.type_text("/bought\r").sees("match 1 of 2").press("\\").sees("Matches of bought");
    tui.sees("5 place_order result").sees("6 model reply");
    tui.press("j").sees("step 6/6").press("enter").loses("Matches of").sees("match 2 of 2");
    tui.press("?").sees("Start here").press("esc :").sees("Keep this step as a test");
    tui.press("esc").quit();
}

#[test]
fn a_fork_says_what_it_changed_and_can_be_deleted() {
    let sandbox = Sandbox::new();
    let _mock = recorded(&sandbox);
    sandbox.run(&["fork", TRACE, "3", "--result", "MSFT", "--name", "other", "--yes"]).expect(0);
    let mut tui = Tui::start(&sandbox, &["run.retake@other:5"]);
    tui.sees("result: AAPL → MSFT");
    tui.wait_until("how it ended", |tui| {
        tui.screen().lines().any(|row| row.contains("ends: ") && row.contains("MSFT"))
    });
    tui.command("delete")
        .sees("Delete other?")
        .press("esc")
        .loses("Delete other?")
        .sees("› other ›");
    tui.command("delete").sees("Delete other?").press("enter").sees("› main › step 5/6");
    tui.loses("MSFT").command("delete").sees("would hold no run").quit();
}

#[test]
fn a_deleted_branch_takes_its_forks_along_and_frees_its_name() {
    let sandbox = Sandbox::new();
    let _mock = recorded(&sandbox);
    fork(&sandbox, "main", "first", "MSFT");
    fork(&sandbox, "first", "second", "NVDA");
    fork(&sandbox, "main", "kept", "TSLA");
    sandbox.run(&["note", TRACE, "2", "on a shared step", "--branch", "first"]).expect(0);
    sandbox.run(&["seal", TRACE]).expect(0);
    sandbox.run(&["branch", TRACE, "first", "--delete"]).expect(2).says("has forks: second");
    let deleted = sandbox.json(&["branch", TRACE, "first", "--delete", "--yes"]);
    assert_eq!(deleted, json!({"deleted": ["first", "second"]}));
    sandbox.run(&["steps", TRACE, "--branch", "second"]).expect(2).says("are: main, kept");
    sandbox.run(&["search", "NVDA", TRACE]).expect(1);
    assert_eq!(sandbox.json(&["verify", TRACE])["unsealed"]["deleted"], json!(["first", "second"]));
    sandbox.run(&["branch", TRACE, "kept", "--rename", "first"]).expect(0);
    sandbox.run(&["search", "TSLA", TRACE, "--branch", "first"]).expect(0);
    sandbox.run(&["redact", TRACE, "-o", "copy.retake"]).expect(0);
    sandbox.run(&["search", "on a shared step", "copy.retake"]).expect(0);
    let steps = |file| sandbox.json(&["verify", file])["steps"].as_u64().unwrap();
    assert!(steps("copy.retake") < steps(TRACE));
}
