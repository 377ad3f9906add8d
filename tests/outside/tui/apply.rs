//! `retake apply` and its key, on the source of the broker's prompts.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::driver::Tui;
use super::{TRACE, recorded};
use crate::support::Sandbox;

const PYTHON: &str =
    "def prompt(name):\n    return f\"You are a broker for {name}. Buy what is asked.\"\n";
const TYPESCRIPT: &str =
    "const prompt = `You are a broker for ${user.name}. Buy what is asked.`;\n";
const MARKDOWN: &str = "\u{feff}# Prompt\r\n\r\nYou are a broker for Ann. Buy what is asked.\r\n";
const NEW: &str = "You are a broker for Ann. Buy \"it\" with `{care}`.\nAsk.";
const APPLY: [&str; 4] = ["apply", TRACE, "--branch", "fix"];

/// A recording with a branch `fix` that has these edits, and as yet no source for its prompt.
fn forked(edits: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("system.txt", "You are a broker for Ann. Buy what is asked.");
    let _mock = recorded(&sandbox);
    let fork = ["fork", TRACE, "2", "--name", "fix", "--mode", "model", "--yes"];
    sandbox.run(&[&fork, edits].concat()).expect(0);
    std::fs::remove_file(sandbox.path("system.txt")).unwrap();
    sandbox
}

#[test]
fn a_python_f_string_is_changed_after_a_yes_and_keeps_its_mode() {
    let sandbox = forked(&["--system", NEW]);
    sandbox.write("agent.py", PYTHON);
    std::fs::set_permissions(sandbox.path("agent.py"), PermissionsExt::from_mode(0o750)).unwrap();
    let mut refused = Tui::start(&sandbox, &APPLY);
    refused.sees("+    return f\"You are a broker for {name}.").sees("Go ahead?").send("n\r");
    assert_eq!((refused.ended(), sandbox.read("agent.py")), (2, PYTHON.into()));
    assert_eq!(Tui::start(&sandbox, &APPLY).sees("Go ahead?").send("y\r").ended(), 0);
    let expected = PYTHON.replace("what is asked.", r#"\"it\" with `{{care}}`.\nAsk."#);
    assert_eq!(sandbox.read("agent.py"), expected);
    assert_eq!(sandbox.path("agent.py").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    sandbox.run(&APPLY).expect(0).says("already in agent.py:2");
}

#[test]
fn the_key_changes_a_typescript_template_and_then_a_chosen_markdown_file() {
    let sandbox = forked(&["--system", NEW]);
    sandbox.write("src/agent.ts", TYPESCRIPT);
    sandbox.write("prompts/broker.md", MARKDOWN);
    let mut tui = Tui::start(&sandbox, &[TRACE, "--branch", "fix"]);
    tui.press("P").sees("several places").sees("prompts/broker.md:3").type_text("agent.ts\r");
    tui.sees("Write this into").sees("+Ask.`;");
    assert_eq!(sandbox.read("src/agent.ts"), TYPESCRIPT);
    tui.press("y").sees("Wrote src/agent.ts");
    let expected = TYPESCRIPT.replace("what is asked.", "\"it\" with \\`{care}\\`.\nAsk.");
    assert_eq!(
        [sandbox.read("src/agent.ts"), sandbox.read("prompts/broker.md")],
        [&expected, MARKDOWN]
    );

    tui.command("apply prompts").sees("Write this into");
    sandbox.write("prompts/broker.md", format!("{MARKDOWN}\r\nMore.\r\n"));
    tui.press("y").sees("has changed since").command("apply prompts").sees("More.");
    tui.press("y").sees("Wrote broker.md").quit();
    let expected = MARKDOWN.replace("what is asked.", "\"it\" with `{care}`.\r\nAsk.\r\n\r\nMore.");
    assert_eq!(sandbox.read("prompts/broker.md"), expected);
}

#[test]
fn one_unclear_edit_keeps_all_from_being_written() {
    let edits =
        ["--system-append", "Ask.", "--tool-description", "lookup=Finds it.", "--set", "/seed=1"];
    let sandbox = forked(&edits);
    let tools = "def lookup():\n    \"\"\"Runs lookup.\"\"\"\n";
    sandbox.write("agent.py", PYTHON);
    sandbox.write("tools.py", tools);
    sandbox.write("old/tools.py", tools);
    let apply = |more: &[&str]| sandbox.run(&[&APPLY[..], &["--json"], more].concat());
    let unclear = apply(&["--yes"]).expect(1).says("--at FILE:LINE").rows().remove(0);
    let statuses: Vec<_> = (0..3).map(|index| &unclear["edits"][index]["status"]).collect();
    assert_eq!(statuses, ["unclear", "found", "skipped"]);
    assert_eq!(unclear["edits"][0]["places"][0]["path"], "old/tools.py");
    apply(&["--at", "tools.py:2"]).expect(2).says("add --yes");
    apply(&["--at", "tools.py:1", "--yes"]).expect(2).says("not a candidate");
    apply(&["--at", "tools.py", "--yes", "--dry-run"]).expect(0);
    assert_eq!([sandbox.read("agent.py"), sandbox.read("tools.py")], [PYTHON, tools]);

    assert_eq!(apply(&["--at", "tools.py", "--yes"]).expect(0).rows()[0]["written"], true);
    assert_eq!(sandbox.read("agent.py"), PYTHON.replace("asked.", "asked.\\n\\nAsk."));
    assert_eq!(sandbox.read("tools.py"), tools.replace("Runs lookup", "Finds it"));
    assert_eq!(sandbox.read("old/tools.py"), tools);
}

#[test]
fn inherited_edits_and_a_users_words_are_applied_together() {
    let sandbox = Sandbox::new();
    let _mock = recorded(&sandbox);
    for (parent, name, step, edit) in [
        ("main", "a", "2", ["--message", "1=You are a bold broker."]),
        ("a", "b", "4", ["--system-append", "Ask."]),
        ("b", "fix", "6", ["--message", "2=Buy two shares of Apple."]),
    ] {
        let fork = ["fork", TRACE, step, "--branch", parent, "--name", name, "--yes"];
        sandbox.run(&[&fork[..], &edit].concat()).expect(0);
    }
    sandbox.write("agent.yaml", "system: You are a broker.\n");
    let dry_run = sandbox.run(&[&APPLY[..], &["--dry-run"]].concat());
    dry_run.expect(0).says("user message: left out, since no file holds its text");
    sandbox.write("agent.yaml", "system: You are a broker.\ntask: Buy one share of Apple.\n");
    sandbox.run(&[&APPLY[..], &["--yes"]].concat()).expect(0);
    let expected =
        "system: |-\n  You are a bold broker.\n\n  Ask.\ntask: Buy two shares of Apple.\n";
    assert_eq!(sandbox.read("agent.yaml"), expected);
}

#[test]
fn nothing_is_written_outside_the_folder_or_beside_a_read_only_file() {
    let sandbox = forked(&["--system", NEW, "--tool-description", "lookup=Finds it."]);
    sandbox.write("agent.py", PYTHON);
    sandbox.write("tools.md", "Runs lookup.");
    std::fs::create_dir(sandbox.path("other")).unwrap();
    symlink("../agent.py", sandbox.path("other/agent.py")).unwrap();
    symlink("..", sandbox.path("other/up")).unwrap();
    let mut elsewhere = sandbox.command(&["apply", "../run.retake", "--branch", "fix", "--yes"]);
    let ran: crate::support::Ran =
        elsewhere.current_dir(sandbox.path("other")).output().unwrap().into();
    ran.expect(1).says("system prompt: no file holds its text").says("--folder");

    std::fs::set_permissions(sandbox.path("tools.md"), PermissionsExt::from_mode(0o444)).unwrap();
    sandbox.run(&[&APPLY[..], &["--yes"]].concat()).expect(2).says("cannot write tools.md");
    assert_eq!(sandbox.read("agent.py"), PYTHON);
    sandbox.run(&["apply", TRACE]).expect(2).says("`main` has no edit");
}
