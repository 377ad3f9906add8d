//! What a new user meets first: the list of runs, the help, and the command line's output.

use serde_json::json;

use super::driver::Tui;
use super::{TRACE, recorded};
use crate::support::Sandbox;

fn log(task: &str, time: Option<&str>) -> String {
    let messages = [("user", task), ("assistant", "Done.")];
    json!({"messages": messages.map(|(role, content)| json!({"role": role, "content": content, "timestamp": time}))})
        .to_string()
}

#[test]
fn the_list_has_the_folders_traces_and_what_was_opened_lately() {
    let sandbox = Sandbox::new();
    recorded(&sandbox);
    sandbox.write("elsewhere/yesterday.json", log("Count the stock.", None));
    let mut tui = Tui::start(&sandbox, &[]);
    tui.sees("1 run, newest first").sees("here").quit();

    Tui::start(&sandbox, &["elsewhere/yesterday.json"]).sees("Count the stock.").quit();
    let mut tui = Tui::start(&sandbox, &[]);
    tui.sees("2 runs").sees("recent").sees("yesterday");
    tui.press("/").type_text("AAPL").sees(" in 1 run").press("esc").sees("2 runs");
    tui.press("j enter").sees("Count the stock.").sees("IMPORTED").quit();
    assert_eq!(sandbox.rows(&["runs"]).len(), 0);

    let mut tui = Tui::start(&sandbox, &["--workspace", "other"]);
    tui.sees("1 run, newest first").quit();
}

#[test]
fn a_log_without_times_is_not_listed_as_the_newest_run() {
    let sandbox = Sandbox::new();
    for (task, time) in [("Dated.", Some("2024-05-06T07:08:09Z")), ("Timeless.", None)] {
        sandbox.write("log.json", log(task, time));
        sandbox.run(&["import", "log.json"]).expect(0);
    }
    let runs = sandbox.rows(&["runs"]);
    let listed: Vec<_> = runs.iter().map(|run| json!([run["prompt"], run["undated"]])).collect();
    assert_eq!(listed, [json!(["Dated.", false]), json!(["Timeless.", true])]);
    assert!(sandbox.run(&["runs"]).text().contains("undated"));
}

#[test]
fn a_branch_can_be_named_with_its_file_in_any_command() {
    let sandbox = Sandbox::new();
    let _mock = recorded(&sandbox);
    sandbox.run(&["fork", "run.retake@main", "3", "--result", "MSFT", "--yes"]).expect(0);
    let fork = "run.retake@fork-1";
    assert_eq!(sandbox.json(&["show", fork, "3"])["output"], "MSFT");
    assert_eq!(sandbox.rows(&["search", "MSFT", fork])[0]["branch"], "fork-1");
    sandbox.run(&["search", "MSFT", "run.retake@main"]).expect(1);
    sandbox.run(&["verdict", fork, "pass"]).expect(0);
    assert_eq!(sandbox.json(&["verdict", TRACE, "--branch", "fork-1"])["verdict"], "pass");
    sandbox.run(&["replay", fork, "--yes"]).expect(0);
    sandbox.run(&["eval", "add", fork, "3", "--expect", "contains:x"]).expect(0);
    assert!(sandbox.run(&["export", fork, "--format", "markdown"]).text().contains("MSFT"));

    sandbox.run(&["steps", fork, "--branch", "main"]).expect(2).says("one branch");
    sandbox.run(&["search", "x", fork, TRACE]).expect(2).says("one branch");
    sandbox.run(&["seal", fork]).expect(2).says("whole file");
    sandbox.run(&["steps", "run.retake@none"]).expect(2).says("none");
}

#[test]
fn output_has_colour_only_on_a_terminal_that_wants_it_and_none_from_the_trace() {
    let mut sandbox = Sandbox::new();
    let again = json!({"role": "assistant", "content": "", "tool_calls": [{"id": "c", "function": {"name": "t", "arguments": "{bad"}}]});
    let hostile = json!({"role": "user", "content": "ACME \u{1b}[45mnow"});
    sandbox.write("a.json", json!({"messages": [hostile, again]}).to_string());
    sandbox.write("b.json", log("ACME later", None));
    let commands: [&[&str]; 5] = [
        &["steps", "a.json"],
        &["show", "a.json", "2"],
        &["diff", "a.json", "b.json"],
        &["findings", "a.json"],
        &["why", "a.json", "2", "ACME"],
    ];
    let on_terminal = |sandbox: &Sandbox, command| {
        let mut terminal = Tui::start(sandbox, command);
        terminal.ended();
        String::from_utf8(terminal.bytes()).unwrap()
    };
    for command in commands {
        let coloured = on_terminal(&sandbox, command);
        assert!(
            coloured.contains("\x1b[3") && !coloured.contains("\x1b[45m"),
            "{command:?}: {coloured}"
        );
        assert!(!sandbox.run(command).text().contains('\x1b'), "{command:?}");
    }
    sandbox.set("NO_COLOR", "1");
    for command in commands {
        assert!(!on_terminal(&sandbox, command).contains('\x1b'), "{command:?}");
    }
}
