use std::process::Command;

use super::driver::Tui;
use super::{TRACE, recorded};
use crate::support::Sandbox;

fn has_colour(tui: &Tui) -> bool {
    tui.with_screen(|screen| {
        let mut cells = (0..34).flat_map(|row| (0..120).filter_map(move |at| screen.cell(row, at)));
        cells.any(|cell| [cell.fgcolor(), cell.bgcolor()] != [vt100::Color::Default; 2])
    })
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write("lookup.txt", "a\x1b]0;owned\x07\x1b[2J\u{9b}b\tc");
    recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "3"]);
    tui.sees("a␛]0;owned␇␛[2J")
        .press("e")
        .sees("Edit the result")
        .press("esc j")
        .sees("step 4/6")
        .quit();
    let written = String::from_utf8_lossy(&tui.bytes()).into_owned();
    assert!(!written.contains("\x1b]0;") && !written.contains(['\x07', '\u{9b}', '\t']));
}

#[test]
fn no_color_ascii_and_themes_are_honoured() {
    let mut sandbox = Sandbox::new();
    recorded(&sandbox);
    sandbox.write("../home/themes/mine.toml", "base = \"mono\"\ntitle = \"red\"\n");
    sandbox.set("NO_COLOR", "1");
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "4", "--ascii", "--no-mouse"]);
    tui.sees("run > main > step 4/6").sees("earlier messages").sees("? help");
    assert!(tui.screen().is_ascii() && !has_colour(&tui), "{}", tui.screen());
    assert!(!String::from_utf8_lossy(&tui.bytes()).contains("[?1000h"));
    tui.command("theme mine").wait_until("colour", has_colour);
    tui.command("theme nothing").sees("the built-in themes are").quit();
}

#[test]
fn a_signal_restores_the_terminal_and_keeps_what_was_typed() {
    let sandbox = Sandbox::new();
    recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE]);
    tui.press("e").type_text(" precious").sees("precious");
    Command::new("kill").arg(tui.pid().to_string()).status().unwrap();
    assert_eq!(tui.ended(), 128 + 15);
    let draft = std::fs::read_dir(sandbox.path("../home/drafts")).unwrap().next().unwrap().unwrap();
    assert!(std::fs::read_to_string(draft.path()).unwrap().ends_with("precious"));
}

#[test]
fn without_a_terminal_it_names_the_commands_that_print() {
    let sandbox = Sandbox::new();
    recorded(&sandbox);
    sandbox.run(&[TRACE]).expect(2).says("needs a terminal").says("retake steps");
}

/// Holds the process still during `input`, so that all of it is there at the next read.
fn all_at_once(tui: &mut Tui, input: impl FnOnce(&mut Tui)) {
    let signal =
        |name: &str, pid: u32| Command::new("kill").args([name, &pid.to_string()]).status();
    assert!(signal("-STOP", tui.pid()).unwrap().success());
    input(tui);
    assert!(signal("-CONT", tui.pid()).unwrap().success());
}

#[test]
fn no_key_is_left_unread_behind_a_resize_or_a_long_burst() {
    let sandbox = Sandbox::new();
    recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "3"]);
    tui.sees("step 3/6");
    for round in 0..40 {
        let (key, step) = [("j", "step 4/6"), ("k", "step 3/6")][round % 2];
        tui.resize(100, 30).resize(120, 34).press(key).sees(step);
    }
    all_at_once(&mut tui, |tui| _ = tui.send(&format!("{}jj", "jk".repeat(1200))));
    tui.sees("step 5/6").quit();
}

#[test]
fn the_screen_is_drawn_again_after_it_shrank_and_grew_back_between_two_frames() {
    let sandbox = Sandbox::new();
    recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE]);
    tui.sees("q quit").wipe_screen();
    // This is all that the program learns of such a resize, since the size is as before.
    Command::new("kill").args(["-WINCH", &tui.pid().to_string()]).status().unwrap();
    tui.sees("q quit").quit();
}
