//! The editor opens where the reader is, and the upstream sees only what was changed there.

use super::driver::Tui;
use super::{TRACE, recorded};
use crate::support::{Mock, Sandbox};

/// 300 flights with 3 seats each, but for the 200th. They are spelled as no serializer would.
fn flights(seats_of_200th: u32) -> String {
    let flight = |number| {
        let seats = if number == 200 { seats_of_200th } else { 3 };
        format!(
            r#"{{"id":"HAT{number:03}", "seats" :{seats},"fare":1.10,"to":"Z\u00fcrich\/ZRH"}}"#
        )
    };
    format!(
        "{{\"flights\":[{}], \"as_of\":1E3}}\n",
        Vec::from_iter((1..=300).map(flight)).join(" ,")
    )
}

/// Opens the step whose result is `result`.
fn on_result(sandbox: &Sandbox, result: &str) -> (Tui, Mock) {
    sandbox.write("lookup.txt", result);
    let mock = recorded(sandbox);
    (Tui::start(sandbox, &[TRACE, "--step", "3"]), mock)
}

#[track_caller]
fn upstream_gets(tui: &mut Tui, mock: &Mock, result: &str) {
    tui.run_fork().sees("fork-1 exited").quit();
    assert_eq!(mock.take()[0].said("tool"), [result]);
}

#[test]
fn a_field_of_the_200th_record_is_changed_from_the_cursor() {
    let sandbox = Sandbox::new();
    let (mut tui, mock) = on_result(&sandbox, &flights(3));
    // Three rows lead to the first record. Folded, each takes one.
    tui.press("2 j j j z").sees("4 keys").type_text(&"j".repeat(199)).press("l j j l e");
    tui.sees("flights[199].seats").press("backspace").type_text("0").press("ctrl-s");
    tui.sees("flights[199].seats: 3 → 0");
    upstream_gets(&mut tui, &mock, &flights(0));
}

#[test]
fn a_field_of_the_200th_record_is_changed_from_a_search() {
    let sandbox = Sandbox::new();
    let (mut tui, mock) = on_result(&sandbox, &flights(3));
    tui.type_text("/HAT200\r").sees("match 1 of").press("e").sees("flights[199].id");
    tui.sees("Ctrl-y redo").loses("match 1 of");
    tui.press("down left").type_text("1").press("ctrl-s").sees("flights[199].seats: 3 → 31");
    // An edit that waits is taken up again where it was left.
    tui.press("esc esc e").sees("Edit the result").type_text("4").press("ctrl-s").sees("3 → 314");
    upstream_gets(&mut tui, &mock, &flights(314));
}

#[test]
fn a_match_in_the_clipped_part_of_a_message_is_edited_at_its_tool() {
    let sandbox = Sandbox::new();
    let (mut tui, mock) = on_result(&sandbox, &flights(3));
    tui.press("j 2").sees("more lines").type_text(&format!("j{} ", "j".repeat(8)));
    tui.sees("HAT002").type_text("jjjjjjjjle").sees("Edit the result (lookup, step 3)");
    tui.sees("flights[2].id").type_text("x").press("ctrl-s");
    upstream_gets(&mut tui, &mock, &flights(3).replace("HAT003", "HAT003x"));
}

#[test]
fn vim_keys_are_a_setting() {
    let sandbox = Sandbox::new();
    sandbox.write("../home/config.toml", "[tui]\nvim = true");
    let (mut tui, mock) = on_result(&sandbox, &flights(3));
    tui.press("e").sees("NORMAL").type_text("/HAT200\rj0f3ciw42").sees("INSERT").press("esc");
    tui.command("w").sees("flights[199].seats: 3 → 42");
    upstream_gets(&mut tui, &mock, &flights(42));
}

#[test]
fn json_is_broken_only_on_purpose() {
    let sandbox = Sandbox::new();
    let (mut tui, mock) = on_result(&sandbox, r#"{"symbol":"AAPL"}"#);
    tui.press("e backspace").sees("not JSON, line 1").press("ctrl-s").sees("again to keep it so");
    tui.press("ctrl-s").sees("no longer valid JSON");
    upstream_gets(&mut tui, &mock, r#"{"symbol":"AAPL""#);
}

#[test]
fn an_external_editor_gets_the_layout_and_changes_as_little() {
    let mut sandbox = Sandbox::new();
    let script = r#"sed '/HAT200/{n;s/3/7/;}' "$1" > "$1.new" && mv "$1.new" "$1""#;
    sandbox.write("../edit.sh", script);
    sandbox.set("EDITOR", "sh ../edit.sh");
    let (mut tui, mock) = on_result(&sandbox, &flights(3));
    tui.press("E").sees("flights[199].seats: 3 → 7");
    upstream_gets(&mut tui, &mock, &flights(7));
}
