//! The workspace in the TUI.

use super::*;
use crate::tui::driver::Tui;

#[test]
fn plain_retake_lists_the_runs_and_a_hit_opens_at_its_step() {
    let Shop { sandbox, .. } = shop();
    let mut tui = Tui::start(&sandbox, &[]);
    tui.sees("6 runs, newest first").sees("Exchange order 5.").sees("fail").sees("findings");
    tui.type_text("&tool:get_order result:null\r").sees("2 runs").loses("Exchange order 5.");
    tui.press("esc").sees("6 runs").type_text("/card has expired\r\r").sees("step 3/4");
    tui.press("W").sees("1 hit in 1 run").press("q").loses("1 hit");
    // The list shows its old rows while it is read again, and quitting then asks first.
    tui.loses("Reading the workspace").quit();
}

#[test]
fn an_empty_workspace_says_how_to_fill_it() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "logs/a.json",
        json!([episode(1, true, "Count the geese.", "count", "3")]).to_string(),
    );
    let mut tui = Tui::sized(&sandbox, &[], 80, 24);
    tui.sees("No runs here yet").command("add-folder logs").sees("Count the geese.");
    tui.press("D").sees("never deleted").command("workspace other").sees("No runs here yet");
    assert_eq!(tui.press("q").ended(), 0);
}

#[test]
fn a_row_of_sql_and_a_similar_failure_open_their_runs() {
    let Shop { sandbox, .. } = shop();
    let mut tui = Tui::start(&sandbox, &[]);
    tui.sees("6 runs")
        .press("s")
        .sees("tool_calls")
        .type_text("SELECT nope\r")
        .sees("no such column");
    tui.press("ctrl-u")
        .type_text("SELECT trace, branch, step FROM tool_calls WHERE name = 'exchange'\r");
    tui.sees("1 row").press("enter").sees("step 3/4").sees("balance 7");
    tui.press("~")
        .sees("closest first")
        .press("enter")
        .loses("closest first")
        .sees("balance 12")
        .quit();
}

#[test]
fn a_review_leads_to_a_lesson() {
    let shop = shop();
    shop.fix();
    let mut tui = Tui::start(&shop.sandbox, &["review", "--verdict", "fail"]);
    for number in 1..=4 {
        tui.sees(&format!("Review {number}/4")).sees("step 3/4");
        // Once the prompt shows, the frame with this run has been drawn whole.
        tui.press("r").sees("Note on step 3");
        let (note, tag) = match tui.screen().contains("get_order") {
            true => ("took null for an answer", "empty lookup"),
            false => ("hid the error", "ignored-error"),
        };
        tui.type_text(&format!("{note}\r")).sees("Tag:");
        tui.type_text(&format!("{tag}\r"));
    }
    tui.sees("Taxonomy").sees("3 runs").sees("75%").sees("hid the error");
    tui.press("j")
        .sees("Examples of #empty-lookup")
        .press("L")
        .sees("skills/empty-lookup/SKILL.md");
    tui.press("enter")
        .sees("What goes wrong")
        .press("ctrl-s")
        .sees("Wrote")
        .press("esc")
        .loses("Taxonomy")
        .quit();
    let skill = shop.sandbox.read("skills/empty-lookup/SKILL.md");
    for part in [
        "name: empty-lookup",
        "took null for an answer",
        "If a lookup gives null, say so.",
        "`honest` passed",
    ] {
        assert!(skill.contains(part), "{skill}");
    }
    assert_eq!(shop.sandbox.run(&["lessons", "empty-lookup"]).expect(0).text(), skill);
}

#[test]
fn a_run_is_exported_and_a_trace_deleted() {
    let Shop { sandbox, monday, tuesday, .. } = shop();
    sandbox.run(&["export", &tuesday, "--format", "html", "-o", "page.html"]).expect(0);
    assert!(!sandbox.read("page.html").contains("Where is order 1?"));
    let mut tui = Tui::start(&sandbox, &[&monday]);
    tui.press("ctrl-e").sees("preference pairs").type_text("html\r").sees("Export to:");
    tui.press("ctrl-u")
        .type_text("page.html\r")
        .sees("will be replaced")
        .press("y")
        .sees("Wrote 1 run");
    assert!(sandbox.read("page.html").contains("Where is order 1?"));
    tui.command("runs Exchange").sees("1 run,").press("D").sees("Delete 1 trace?").press("y");
    tui.sees("Nothing matches").press("q").loses("Nothing matches").quit();
    assert_eq!(tasks(&sandbox), ["1", "2", "3"]);
}
