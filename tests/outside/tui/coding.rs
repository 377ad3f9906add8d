//! A coding agent's edits, reads and commands, as the screen shows them.

use serde_json::{Value, json};
use vt100::Color;

use super::driver::Tui;
use crate::support::Sandbox;

/// Step 3 is the call.
fn showing(name: &str, arguments: Value, result: &str) -> (Sandbox, Tui) {
    let arguments = arguments.as_str().map_or(arguments.to_string(), String::from);
    let call =
        json!({"id": "c", "type": "function", "function": {"name": name, "arguments": arguments}});
    let log = json!({"messages": [
        {"role": "user", "content": "Fix it."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
        {"role": "assistant", "content": "Done."},
    ]});
    let sandbox = Sandbox::new();
    sandbox.write("log.json", log.to_string());
    let tui = Tui::sized(&sandbox, &["log.json", "--step", "3"], 160, 45);
    (sandbox, tui)
}

/// The colour of the last place where `text` starts.
fn colour_of(tui: &Tui, text: &str) -> Option<Color> {
    tui.with_screen(|screen| {
        let rows = screen.rows(0, screen.size().1).enumerate();
        let places =
            rows.filter_map(|(row, line)| Some((row, line[..line.rfind(text)?].chars().count())));
        let (row, column) = places.last()?;
        Some(screen.cell(row as u16, column as u16)?.fgcolor())
    })
}

#[test]
fn an_edit_and_a_patch_are_diffs_under_the_files_name() {
    let edit = json!({"file_path": "src/till.py", "old_string": "def total():\n    return cents", "new_string": "def total():\n    return dollars"});
    let patch = "*** Begin Patch\n*** Update File: src/till.py\n@@\n def total():\n-    return cents\n+    return dollars\n*** End Patch";
    for (name, arguments) in [("Edit", edit), ("apply_patch", patch.into())] {
        let (_sandbox, mut tui) = showing(name, arguments, "Updated.");
        tui.sees("till.py  src/")
            .sees(" till.py +1 -1")
            .sees("-     return cents")
            .sees("+     return dollars");
        let colours = ["return cents", "return dollars", "def total"].map(|it| colour_of(&tui, it));
        assert!(colours[0] != colours[1] && colours[1] != colours[2], "{colours:?}");
        assert!(!tui.screen().contains("Begin Patch") && !tui.screen().contains("not applied"));
        tui.quit();
    }
}

#[test]
fn a_refused_edit_says_so() {
    let edit = json!({"path": "a.py", "old_str": "x", "new_str": "y"});
    let (_sandbox, mut tui) =
        showing("str_replace_editor", edit, "ERROR:\nNo replacement was performed");
    tui.sees("not applied").quit();
}

#[test]
fn a_read_has_syntax_colour_across_its_numbered_lines() {
    let text = "     1→note = \"\"\"start\n     2→inside\n     3→\"\"\"\n     4→outside = 1";
    let (_sandbox, mut tui) = showing("Read", json!({"file_path": "a.py"}), text);
    tui.sees("4→outside").wait_until("colours", |tui| {
        let [start, inside, outside] = ["start", "inside", "outside"].map(|it| colour_of(tui, it));
        start == inside && inside != outside
    });
    tui.quit();
}

#[test]
fn a_shell_step_is_a_command_and_its_output() {
    let call = json!({"command": ["bash", "-lc", "grep -c '# x' a.md"]});
    let (_sandbox, mut tui) = showing("shell", call, "# no heading\n**as it is**");
    tui.sees("$ grep -c '# x' a.md").sees("output").sees("# no heading").sees("**as it is**");
    tui.quit();
}
