use super::diff::{MONDAY, TUESDAY, stating};
use super::script::broker;
use crate::support::{Mock, Sandbox, agent, record_args};
use crate::tui::driver::Tui;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    broker("AAPL", "AAPL", "Error: unknown symbol").import(&sandbox, "run.retake");
    sandbox
}

#[test]
fn the_value_under_the_cursor_is_followed_and_each_link_is_a_jump() {
    let sandbox = sandbox();
    let mut tui = Tui::start(&sandbox, &["run.retake", "--step", "6"]);
    // A row is chosen from the screen, so both the timeline and the reply must have been drawn.
    tui.wait_until("the reply", |tui| tui.screen().matches("order for AAPL").count() > 1)
        .sees("? help");
    let screen = tui.screen();
    let (row, line) = screen
        .lines()
        .enumerate()
        .filter(|(_, line)| line.contains("AAPL has been placed."))
        .last()
        .unwrap();
    let column = line[..line.rfind("AAPL").unwrap()].chars().count();
    tui.type_text(&format!("\x1b[<0;{};{}M", column + 2, row + 1));
    tui.press("w").sees("Came from the result of `lookup` at step 3.");
    tui.press("enter").sees("step 3/6");
    tui.press("f").sees("Chain, back to the origin").press("j j j j enter").sees("step 4/6").quit();
}

#[test]
fn findings_and_breakpoints_are_stepped_through() {
    let sandbox = sandbox();
    let mut tui = Tui::start(&sandbox, &["run.retake"]);
    tui.press("x")
        .sees("step 5/6")
        .sees("tool-error")
        .press("x")
        .sees("step 6/6")
        .sees("false-success");
    tui.press("X").sees("step 5/6").press("!").sees("2 findings").press("esc");
    tui.press("c").sees("no breakpoint is set");
    tui.press("g b").type_text("kind:tool\r").press("c c").sees("Stopped at step 5");
    tui.press("C").sees("Stopped at step 3").press("C").sees("the start of the run");
    tui.press("B").sees("2 stops").press("enter").sees("Breakpoint removed").quit();
}

#[test]
fn continuing_at_a_live_breakpoint_lets_the_agent_go_on() {
    let (sandbox, mock, command) = (Sandbox::new(), Mock::broker(), agent(&[]));
    let mut arguments = record_args("run.retake", &mock, &command);
    arguments.splice(1..1, ["--tui", "--break", "tool:lookup"]);
    let mut tui = Tui::start(&sandbox, &arguments);
    tui.sees("PAUSED").command("break tool:place_order").sees("Breakpoint set");
    tui.press("c").sees("step 5/5").sees("PAUSED");
    assert!(!sandbox.path("orders.txt").exists());
    tui.press("c").sees("The agent exited").quit();
    assert_eq!(sandbox.read("orders.txt"), "AAPL\n");
}

#[test]
fn notes_reach_the_trace() {
    let sandbox = sandbox();
    let mut tui = Tui::start(&sandbox, &["run.retake", "--step", "3"]);
    tui.press(";")
        .type_text("wrong exchange\r")
        .press("#")
        .type_text("a b\r")
        .sees("#a  #b  wrong exchange");
    tui.press("# backspace backspace enter p f")
        .sees("Verdict: fail")
        .press("p l")
        .sees("Notes")
        .press("esc")
        .quit();
    let listed = sandbox.run(&["note", "run.retake"]).text();
    assert_eq!(listed, "main run: fail\nmain step 3: #a  wrong exchange\n");
}

#[test]
fn the_diffs_and_the_chart_work_at_any_size() {
    let sandbox = sandbox();
    broker("AAPL.US", "AAPL.US", "bought").import(&sandbox, "good.retake");
    let mut tui = Tui::start(&sandbox, &["run.retake", "--step", "4"]);
    tui.command("tab Diff").sees("Step 4 against step 2");
    tui.press("I").sees("as the provider counted").press("l").sees("step 6  main");
    tui.resize(41, 11).loses("as the provider").resize(120, 34).press("enter").sees("step 6/6");
    tui.press("d").type_text("good.retake\r").sees("First divergence at step 3").sees("│ AAPL.US");
    tui.resize(80, 24).sees("+ AAPL.US").press("n").sees("place_order.symbol");
    tui.press("o").sees("good › main › step 4/6").quit();
}

#[test]
fn the_run_diff_counts_a_departure_time_and_overlooks_clocks() {
    let sandbox = Sandbox::new();
    stating(MONDAY, "result", "2031-05-20T09:00:00Z").import(&sandbox, "a.retake");
    stating(TUESDAY, "result", "2031-11-02T21:45:00Z").import(&sandbox, "b.retake");
    let mut tui = Tui::start(&sandbox, &["a.retake"]);
    tui.press("d").type_text("b.retake\r").sees("First divergence at step 3");
    tui.press("=").sees("First divergence at step 1").press("esc").quit();
}
