//! What stays in sight, and what fills its space.

use super::Draft;
use crate::trace::*;

fn call(draft: &mut Draft, messages: &[Message], parts: Vec<Part>) {
    draft.call(
        Step::new(Kind::Model, "small-1", "main"),
        messages,
        Reply { parts, ..Reply::default() },
    );
}

#[test]
fn the_reply_is_in_sight_under_a_request_of_any_length() {
    let long = |number| Message::plain(Role::User, format!("part {number}\n").repeat(30));
    let thinking: Part =
        serde_json::from_value(serde_json::json!({"type": "thinking", "text": "Hm.\n".repeat(40)}))
            .unwrap();
    let mut draft = Draft::new();
    for messages in 1..=12 {
        // The timeline shows only the start of a reply.
        let words = Part::text(format!("{}the verdict", "Well. ".repeat(13)));
        call(&mut draft, &Vec::from_iter((0..messages).map(long)), vec![thinking.clone(), words]);
    }
    let mut screen = draft.open();
    for size in [(120, 34), (80, 24)] {
        screen.size = size;
        for _ in 1..=12 {
            screen.sees("verdict").sees("part 0").keys("j");
        }
        screen.keys("g");
    }
}

#[test]
fn a_chart_of_few_calls_fills_its_width() {
    let mut draft = Draft::new();
    call(&mut draft, &[Message::plain(Role::User, "one two three")], vec![Part::text("a")]);
    draft.open().keys("I").sees(&"▒".repeat(105));
}

#[test]
fn no_input_to_the_overview_or_its_views_causes_a_panic() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut draft = Draft::new();
    let times = [i64::MIN, -1, 0, 40_000, i64::MAX];
    for (index, started) in times.into_iter().cycle().take(12).enumerate() {
        let kind = [Kind::User, Kind::Model, Kind::Tool][index % 3];
        let agent = ["main", "main/日本\x1b[2J", "", "a/b/c/d/e/f//"][index % 4];
        let duration_ms = [None, Some(0), Some(900), Some(u64::MAX)][index % 4];
        let usage = Some(Usage { input: u64::MAX, ..Usage::default() });
        let step =
            Step { started: Some(started), duration_ms, usage, ..Step::new(kind, "t", agent) };
        draft.add(step, "text");
    }
    let keys = Vec::from_iter("jjkhlgG z\r\x1b000055567n+\\".chars());
    for mut screen in [draft.open(), Draft::new().open()] {
        screen.keys("/t\r");
        for _ in 0..250 {
            screen.size = (random.u16(40..130), random.u16(10..30));
            screen.keys(&keys[random.usize(..keys.len())].to_string());
        }
        assert!(!screen.text().contains(['\x1b']));
        screen.lacks("a bug of its own");
    }
}
