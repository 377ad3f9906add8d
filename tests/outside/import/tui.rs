//! Logs in the TUI.

use super::*;
use crate::tui::driver::Tui;

#[test]
fn a_growing_log_is_followed_and_another_can_be_imported() {
    let whole = lines(&weather_chat());
    let log = Log::new(&whole[..whole.rfind('{').unwrap()]);
    log.0.write("other.json", format!("{}\n{{oops}}", json!({"role": "user", "content": "Snow?"})));
    let mut tui = Tui::start(&log.0, &["log", "--follow"]);
    tui.sees("following log").sees("step 3/3");
    let mut file = std::fs::File::options().append(true).open(log.0.path("log")).unwrap();
    std::io::Write::write_all(&mut file, &whole.as_bytes()[whole.rfind('{').unwrap()..]).unwrap();
    tui.sees("step 4/4").sees("Yes.");
    tui.command("import other.json").sees("Snow?").sees("1 record could not be read");
    tui.loses("following log").quit();
}

#[test]
fn a_result_inside_the_models_own_message_is_shown_as_new() {
    let log = Log::new(react_events());
    let mut tui = Tui::start(&log.0, &["log"]);
    tui.sees("Yes.").command("4").sees("Observation: wet").sees("holds the result of step 3");
    tui.quit();
}

#[test]
fn a_command_reads_without_colour_codes_and_its_error_is_said_once() {
    let script = format!("first line\n{}", "echo\n".repeat(200));
    let log = Log::new(json!([
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "sh", "input": {"script": script}}]},
        {"role": "tool", "tool_call_id": "a", "content": "\u{1b}[?2004l\u{1b}[1;31mtwo\u{1b}[0m failed"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "b", "name": "sh", "input": {}}]},
        {"role": "tool", "tool_call_id": "b", "content": "no script", "status": "error"},
    ]));
    let mut tui = Tui::sized(&log.0, &["log"], 160, 50);
    tui.sees("no script").command("2").sees("two failed").sees("more lines").sees("$ first line");
    tui.command("4").sees("step 4/4").loses("two failed").sees("▾ result");
    assert_eq!(tui.screen().matches("│   no script").count(), 1, "{}", tui.screen());
    tui.quit();
}

#[test]
fn many_results_leave_room_for_the_reply() {
    let ids = ["a", "b", "c", "d", "e"];
    let calls = ids.map(|id| json!({"id": id, "function": {"name": "read"}}));
    let mut chat = vec![json!({"role": "assistant", "tool_calls": calls})];
    chat.extend(
        ids.map(|id| json!({"role": "tool", "tool_call_id": id, "content": "line\n".repeat(50)})),
    );
    chat.push(json!({"role": "assistant", "content": "All read."}));
    let log = Log::new(json!(chat));
    let mut tui = Tui::sized(&log.0, &["log"], 160, 56);
    tui.sees("All read.")
        .command("7")
        .sees("#6 tool result")
        .sees("▾ reply")
        .sees("model not named");
    assert!(!tui.screen().contains("#1 assistant"), "the last reply is no news");
    tui.quit();
}
