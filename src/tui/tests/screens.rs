use crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use serde_json::json;

use super::{Draft, Screen};
use crate::trace::*;

fn model(agent: &str) -> Step {
    Step::new(Kind::Model, "small-1", agent)
}

fn says(text: &str) -> Reply {
    Reply { parts: vec![Part::text(text)], ..Reply::default() }
}

fn user(text: &str) -> Message {
    Message::plain(Role::User, text)
}

/// 1 plan, 2 and 3 a sub-agent, 4 its own sub-agent, 5 and 6 attempts, 7 aside, 8 a handoff.
fn team() -> Screen {
    let mut draft = Draft::new();
    draft.call(model("main"), &[user("Refund it")], says("Billing must refund order 8812"));
    draft.tool("read_ledger", "main/audit", "rows");
    draft.tool("sum_ledger", "main/audit", "12");
    draft.tool("count_rows", "main/audit/clerk", "3");
    let mut failed = model("main");
    failed.fail("overloaded");
    draft.call(failed, &[user("Go on")], Reply::default());
    let retry = Step { labels: vec![Label::Retry], ..model("main") };
    draft.call(retry, &[user("Go on")], says("second attempt"));
    draft.call(model("poet"), &[user("Rhyme")], says("unrelated verse"));
    draft.call(model("billing"), &[user("Task: Billing must refund order 8812.")], says("paid"));
    draft.open()
}

#[test]
fn sub_agents_fold_and_a_jump_unfolds_them() {
    let mut screen = team();
    screen.sees("▾ audit").sees("▾ clerk").sees("→ billing");
    screen.keys("jjh").sees("▸ audit 3 steps").sees("step 2/8").lacks("sum_ledger");
    screen.keys("j").sees("step 6/8").keys(":4\r").sees("│ │   count_rows → 3");
    screen.keys("z").sees("▸ audit 3 steps").keys("l").sees("▸ clerk 1 step").sees("sum_ledger");
}

#[test]
fn failed_attempts_fold_behind_the_last() {
    let mut screen = team();
    screen.sees("2 tries").lacks("overloaded").keys(":6\rl").sees("5 model overloaded");
    screen.keys("kh").sees("2 tries").sees("step 6/8");
}

#[test]
fn a_message_is_followed_to_its_receiver_and_back() {
    let mut screen = team();
    screen.keys(">").sees("billing got that text here").sees("step 8/8");
    screen.keys("<").sees("main wrote that text here").sees("step 1/8");
    screen.keys(":7\r>").sees("No shared text was found").sees("step 8/8");
}

#[test]
fn one_agent_can_be_shown_alone() {
    let mut screen = team();
    screen.keys("a").sees("all agents").keys("poet\r").sees("1 step &agent:poet").sees("step 7/8");
    screen.lacks("read_ledger").keys("\x1b").sees("read_ledger");
}

#[test]
fn rewritten_history_is_shown_as_such() {
    let mut draft = Draft::new();
    let first = draft.call(model("main"), &[user("one"), user("two"), user("three")], says("a"));
    let next = Step { previous: Some(first), ..model("main") };
    draft.call(next, &[user("one"), user("a summary"), user("three")], says("b"));
    let mut screen = draft.open();
    screen.keys("j").sees("1 message of the last call dropped or changed").sees("#2 user  new");
    screen.sees("a summary").sees("reconstructed").lacks("three");
}

#[test]
fn state_and_files_show_what_changed() {
    let mut draft = Draft::new();
    let state = |name| Step::new(Kind::State, name, "main");
    draft.add(state("phase"), "planning");
    draft.add(state("file:app.py"), "keep\nold line\n");
    draft.tool("sed", "main", "");
    draft.add(state("file:app.py"), "keep\nnew line\n");
    let mut screen = draft.open();
    screen.keys(":3\r:tab state\r").sees("- old line").sees("+ new line").sees("← step 1");
    screen.keys("2e").sees("Edit the state (file:app.py, step 4)").lacks("\\n");
}

#[test]
fn an_image_is_described_and_can_be_saved() {
    let mut draft = Draft::new();
    let image = Media { mime: "image/png".into(), data: "AAEC/w==".into(), ..Media::default() };
    draft.call(model("main"), &[Message::new(Role::User, vec![Part::Media(image)])], says("a cat"));
    let mut screen = draft.open();
    let path = screen.folder.path().join("saved.png");
    screen.sees("[image/png, 4 B]").lacks("AAEC").keys("2j");
    screen.app.run("write", path.to_str().unwrap()).unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), [0, 1, 2, 255]);
    assert!(screen.app.run("write", path.to_str().unwrap()).is_err(), "it overwrote a file");
}

#[test]
fn a_reply_shows_its_least_sure_token_and_the_alternatives() {
    let mut draft = Draft::new();
    let alternatives = vec![("No".into(), 0.35f64.ln())];
    let logprobs = vec![TokenChoice { token: "Yes".into(), logprob: 0.4f64.ln(), alternatives }];
    draft.call(model("main"), &[user("Well?")], Reply { logprobs, ..says("Yes") });
    draft.open().sees("least sure: \"Yes\" 40%").keys("2G ").sees("\"No\" 35%");
}

#[test]
fn trials_fold_under_their_experiment() {
    let mut draft = Draft::new();
    let at = draft.tool("lookup", "main", "AAPL");
    let fork = Fork { parent: draft.branch, shared: 0, at, mode: Mode::Model, edits: Vec::new() };
    for name in ["try.1", "try.2"] {
        let (fork, experiment) = (Some(fork.clone()), Some("try".into()));
        draft.writer.add_branch(Branch { fork, experiment, ..Branch::named(name) });
    }
    draft
        .open()
        .sees("2 trials")
        .lacks("try.1")
        .keys("3j ")
        .sees("try.2")
        .keys("j")
        .sees("› try.1 ›");
}

#[test]
fn a_long_branch_is_read_only_near_the_cursor() {
    let mut draft = Draft::new();
    for _ in 0..100_000 {
        draft.writer.add_step(draft.branch, &mut Step::new(Kind::Event, "tick", "main"));
    }
    let mut screen = draft.open();
    screen.keys("G").sees("step 100000/100000");
    let decoded = screen.app.session().unwrap().trace.segments_decoded();
    assert!(decoded <= 3, "{decoded} segments were decoded");
}

#[test]
fn no_input_at_any_size_causes_a_panic() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut odd = Draft::new();
    odd.add(
        Step::new(Kind::Tool, "\x1b[2J日本", "a/b/c/d/e/f/g//"),
        json!({"a": "\t\u{202e}👩‍🔬\n"}),
    );
    let keys: Vec<_> = "jkhlgG z\r\r\x1b\x1bvJK1234[]+/&nNa<>{}m'F?eDu".chars().collect();
    let kinds = [
        MouseEventKind::Down(MouseButton::Left),
        MouseEventKind::Drag(MouseButton::Left),
        MouseEventKind::ScrollDown,
    ];
    for mut screen in [team(), odd.open(), Draft::new().open()] {
        for _ in 0..120 {
            screen.size = (random.u16(36..130), random.u16(8..30));
            screen.keys(&keys[random.usize(..keys.len())].to_string());
            let (column, row) = (random.u16(..screen.size.0), random.u16(..screen.size.1));
            let (kind, modifiers) = (kinds[random.usize(..kinds.len())], KeyModifiers::NONE);
            screen.app.handle(Event::Mouse(MouseEvent { kind, column, row, modifiers }));
            // Nothing here may start a run.
            screen.app.close::<crate::tui::forking::ForkPreview>();
        }
        assert!(!screen.text().contains('\x1b'));
    }
}

#[test]
fn on_a_small_screen_the_branches_lie_over_the_detail() {
    let mut screen = team();
    screen.size = (80, 24);
    screen.lacks("Branches").keys("3").sees("╭ 3 Branches").sees("8 steps");
    screen.sees("1 Timeline").sees("[Messages]").keys("\r").lacks("Branches");
}

#[test]
fn a_branch_gets_no_name_that_could_not_be_typed_after_a_file() {
    team().keys(":rename a@b\r").sees("cannot name a branch").sees("› main ›");
}

#[test]
fn the_keyboard_is_never_read_as_a_log() {
    for command in [":open -\r", ":import -\r"] {
        team().keys(command).sees("standard input is the keyboard");
    }
}

#[test]
fn a_trace_is_not_rewritten_under_an_edit_that_waits() {
    let mut screen = team();
    screen.keys(":model other\r\x1b:encrypt\r").sees("would be lost").lacks("passphrase");
}
