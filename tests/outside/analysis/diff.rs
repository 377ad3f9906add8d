use serde_json::{Value, json};

use super::script::{Agent, Script, broker, column};
use crate::support::{Mock, Sandbox, agent, record_args};

fn diff(a: &Script, b: &Script, flags: &[&str]) -> Value {
    let sandbox = Sandbox::new();
    a.import(&sandbox, "a.retake");
    b.import(&sandbox, "b.retake");
    sandbox.json(&[&["diff", "a.retake", "b.retake"], flags].concat())
}

/// The step, kind and subject of the first divergence.
fn first(diff: &Value) -> Value {
    json!([diff["first_divergence"], diff["changes"][0]["kind"], diff["changes"][0]["subject"]])
}

fn kinds(diff: &Value) -> Value {
    column(diff["changes"].as_array().unwrap(), "kind")
}

pub const MONDAY: &str = "2026-03-02T10:01:00Z";
pub const TUESDAY: &str = "2026-03-10T16:45:30Z";

/// A run at `now` that is full of noise. It makes two folders, and empties the one at `picked`.
fn noisy(now: &'static str, picked: usize) -> Script {
    let seed = now.parse::<jiff::Timestamp>().unwrap().as_second();
    let folders = [1, 2].map(|n| format!("/tmp/tmp{n}x{seed:x}"));
    let mut script = Script::salted(&format!("Zx{seed}"));
    script.logged_at = Some(now);
    let mut agent = Agent::new(&format!("cch={seed:x}; It is {now}."), "Empty a folder.");
    let listing =
        json!({"request_id": format!("r{seed:x}"), "created_at": seed, "folders": folders});
    script.call(&mut agent, "make", json!({}), listing);
    let receipt = format!("emptied at {} in 0.{}s", &now[11..19], seed % 1000);
    script.call(&mut agent, "empty", json!({"path": folders[picked]}), receipt);
    script.say(&mut agent, &format!("I emptied {} for you.", folders[picked]));
    script
}

#[test]
fn runs_that_differ_only_in_noise_are_equal() {
    let (a, b) = (noisy(MONDAY, 0), noisy(TUESDAY, 0));
    let found = diff(&a, &b, &[]);
    assert_eq!([&found["first_divergence"], &found["changes"]], [&Value::Null, &json!([])]);
    assert_eq!(found["ignored"], 3);
    assert_eq!(first(&diff(&a, &b, &["--exact"])), json!([2, "system-prompt", ""]));
}

#[test]
fn picking_another_of_the_temporary_paths_is_a_difference() {
    let found = diff(&noisy(MONDAY, 0), &noisy(TUESDAY, 1), &[]);
    assert_eq!(first(&found), json!([4, "same-input", ""]));
}

#[test]
fn a_time_counts_if_the_log_does_not_say_when_the_run_took_place() {
    let mut undated = noisy(TUESDAY, 0);
    undated.logged_at = None;
    assert_eq!(first(&diff(&noisy(MONDAY, 0), &undated, &[])), json!([2, "system-prompt", ""]));
}

/// A run at `now` with a clock in each text, and with `fact` in the one that `place` names.
pub fn stating(now: &'static str, place: &str, fact: &str) -> Script {
    let text = |here: &str| {
        let fact = if here == place { fact } else { "nothing" };
        format!("The {here} text, written at {now}, says this: {fact} (end)")
    };
    let (mut script, mut agent) = (Script::default(), Agent::new(&text("system"), &text("user")));
    script.logged_at = Some(now);
    script.call(&mut agent, "lookup", json!({"note": text("arguments")}), text("result"));
    agent.messages().push(json!({"role": "system", "content": text("injected")}));
    script.say(&mut agent, "Done.");
    script
}

/// Asserts that `old` against `new` is the first divergence, wherever in a run they stand.
#[track_caller]
fn differs_everywhere(old: &str, new: &str) {
    for (place, expected) in [
        ("user", json!([1, "prompt", "user"])),
        ("system", json!([2, "system-prompt", ""])),
        ("arguments", json!([2, "same-input", ""])),
        ("result", json!([3, "tool-result", "lookup"])),
        ("injected", json!([4, "prompt", "message"])),
    ] {
        let found = diff(&stating(MONDAY, place, old), &stating(TUESDAY, place, new), &[]);
        assert_eq!(first(&found), expected, "{old} in the {place} text");
    }
}

#[test]
fn a_departure_time_or_a_git_sha_is_a_difference() {
    differs_everywhere("departs 2031-05-20T09:00:00Z", "departs 2031-11-02T21:45:00Z");
    differs_everywhere(
        "5d0c7d4e8b1f4a6c9d2e7f3a0b5c8d1e4f7a9b2c",
        "6b162ec0a9d84f7b3c5e1d2a8f6b4c7e9d0a3f15",
    );
}

#[test]
fn another_customers_uuid_is_a_difference() {
    differs_everywhere(
        "123e4567-e89b-12d3-a456-426614174000",
        "9f8b7c6d-1a2b-4c3d-8e9f-0a1b2c3d4e5f",
    );
}

#[test]
fn the_time_of_the_other_run_is_no_clock() {
    differs_everywhere("ships Tuesday", "ships Monday");
}

#[test]
fn a_date_in_both_runs_is_equal_though_it_was_the_day_of_only_one() {
    let [a, mut b] = [MONDAY, TUESDAY].map(|now| stating(now, "user", "ordered 2026-03-02"));
    b.last_response()["choices"][0]["message"]["content"] = "Sorry.".into();
    assert_eq!(kinds(&diff(&a, &b, &[])), json!(["same-input"]));
}

#[test]
fn the_clock_of_a_recording_is_told_by_when_it_was_recorded() {
    let mut sandbox = Sandbox::new();
    for (file, days_later, days_said) in
        [("a.retake", 0, 0), ("b.retake", 7, 7), ("c.retake", 7, 9)]
    {
        sandbox.set("RETAKE_CLOCK_SHIFT", &(days_later * 86_400).to_string());
        let said = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(days_said * 24);
        let mut script = Script::default();
        script.say(&mut Agent::new(&format!("It is {said}."), "Hello."), "Hi.");
        script.record(&sandbox, file);
    }
    assert_eq!(kinds(&sandbox.json(&["diff", "a.retake", "b.retake"])), json!([]));
    assert_eq!(kinds(&sandbox.json(&["diff", "a.retake", "c.retake"])), json!(["system-prompt"]));
}

#[test]
fn a_changed_document_is_named_first_wherever_it_was_put() {
    let run = |place: &str, days: u32| {
        let texts = [
            "Parcels ship daily.".to_owned(),
            format!("Refunds are due within {days} days."),
            "We close on Sundays.".into(),
        ];
        let listed: Value = texts.iter().enumerate().map(|(n, text)| json!({"score": days + n as u32, "id": format!("kb-{n}"), "text": text})).collect();
        let quoted: String = texts
            .iter()
            .enumerate()
            .map(|(n, text)| format!("\n<doc id=\"kb-{n}\">\n{text}\n</doc>"))
            .collect();
        let within = |wanted: &str| if place == wanted { quoted.as_str() } else { "" };
        let (mut script, mut agent) = (
            Script::default(),
            Agent::new(
                &format!("You help.{}", within("system")),
                &format!("Refund?{}", within("user")),
            ),
        );
        if place == "tool" {
            script.call(&mut agent, "search", json!({"q": "refund"}), json!({"hits": listed}));
        }
        script.say(&mut agent, &format!("You have {days} days."));
        script
    };
    for (place, step) in [("user", 1), ("system", 2), ("tool", 3)] {
        let found = diff(&run(place, 30), &run(place, 14), &[]);
        assert_eq!(found["first_divergence"], step);
        assert_eq!(kinds(&found), json!(["retrieved-document", "reply"]));
        assert!(found["summary"].as_str().unwrap().contains("kb-1"), "{found}");
    }
}

#[test]
fn each_kind_of_changed_input_is_named_once() {
    let run = |change: &dyn Fn(&mut Agent)| {
        let mut agent = Agent::new("You are a broker.", "Buy Apple.").with_tool(
            "lookup",
            "Finds a symbol.",
            json!({}),
        );
        change(&mut agent);
        let mut script = Script::default();
        script.call(&mut agent, "lookup", json!({}), "AAPL");
        script.say(&mut agent, "Done.");
        script
    };
    for (pointer, expected) in [
        ("/messages/1/content", json!([1, "prompt", "user"])),
        ("/messages/0/content", json!([2, "system-prompt", ""])),
        ("/tools/0/function/description", json!([2, "tool-definition", "lookup"])),
        ("/model", json!([2, "model-version", ""])),
    ] {
        let found = diff(
            &run(&|_| {}),
            &run(&|agent| *agent.request.pointer_mut(pointer).unwrap() = "other".into()),
            &[],
        );
        assert_eq!((first(&found), found["changes"].as_array().unwrap().len()), (expected, 1));
    }
    let warm = run(&|agent| agent.request["temperature"] = 1.into());
    assert_eq!(first(&diff(&run(&|_| {}), &warm, &[])), json!([2, "parameter", "temperature"]));
    let (mut old, mut new) = (run(&|_| {}), run(&|_| {}));
    old.last_response()["model"] = "gpt-4o-2024-05-13".into();
    new.last_response()["model"] = "gpt-4o-2024-08-06".into();
    assert_eq!(first(&diff(&old, &new, &[])), json!([4, "model-version", ""]));
}

#[test]
fn the_same_input_with_another_reply_is_told_from_a_changed_result() {
    let base = broker("AAPL", "AAPL", "ok");
    assert_eq!(
        kinds(&diff(&base, &broker("AAPL", "APLE", "ok"), &[])),
        json!(["same-input", "arguments", "reply"])
    );
    let found = diff(&base, &broker("AAPL.US", "AAPL.US", "ok"), &[]);
    assert_eq!(first(&found), json!([3, "tool-result", "lookup"]));
    assert_eq!(found["changes"][1]["differences"][0]["path"], "place_order.symbol");
}

#[test]
fn steps_stay_aligned_past_an_insertion_and_across_interleavings() {
    let run = |order: &[usize], extra: bool| {
        let mut script = Script::default();
        let mut agents = ["north", "south"]
            .map(|name| Agent::new(&format!("You survey the {name}."), &format!("Go {name}.")));
        let mut turns = [0, 0];
        for &who in order {
            turns[who] += 1;
            if extra && turns == [2, 0] {
                script.call(&mut agents[who], "rest", json!({}), "rested");
            }
            script.call(
                &mut agents[who],
                "look",
                json!({"at": format!("{who}/{}", turns[who])}),
                "trees",
            );
        }
        agents.iter_mut().for_each(|agent| _ = script.say(agent, "Surveyed."));
        script
    };
    assert_eq!(
        kinds(&diff(&run(&[0, 0, 1, 1], false), &run(&[1, 0, 1, 0], false), &[])),
        json!([])
    );
    let found = diff(&run(&[0, 0, 0, 1], false), &run(&[0, 0, 0, 1], true), &[]);
    assert_eq!(
        (&found["first_divergence"], kinds(&found)),
        (&json!(4), json!(["same-input", "only-in-b", "only-in-b"]))
    );
}

#[test]
fn a_watched_file_is_named_before_the_prompt_that_it_changed() {
    let (sandbox, mock) = (Sandbox::new(), Mock::broker());
    for (file, prompt) in
        [("a.retake", "You are a broker."), ("b.retake", "You are a bold broker.")]
    {
        sandbox.write("system.txt", prompt);
        let command = agent(&[]);
        let mut arguments = record_args(file, &mock, &command);
        arguments.splice(1..1, ["--watch", "system.txt"]);
        sandbox.run(&arguments).expect(0);
    }
    let found = sandbox.json(&["diff", "a.retake", "b.retake"]);
    assert_eq!(kinds(&found), json!(["watched-file", "system-prompt"]));
    assert_eq!(found["changes"][0]["subject"], "system.txt");
}

#[test]
fn a_fork_differs_from_its_parent_at_its_edit() {
    let (sandbox, mock) = (Sandbox::new(), Mock::broker());
    sandbox.record("a@b.retake", &mock, &agent(&[]));
    sandbox
        .run(&["fork", "a@b.retake", "3", "--result", "AAPL.US", "--name", "fix", "--yes"])
        .expect(0);
    assert_eq!(
        first(&sandbox.json(&["diff", "a@b.retake", "a@b.retake@fix"])),
        json!([3, "tool-result", "lookup"])
    );
    assert!(
        sandbox.run(&["diff", "a@b.retake@main", "@fix"]).expect(0).text().contains("AAPL{+.US+}")
    );
    assert_eq!(
        sandbox.json(&["why", "a@b.retake", "6", "AAPL.US", "--branch", "fix"])["origin"]["step"],
        3
    );
    sandbox.run(&["diff", "a@b.retake", "@nope"]).expect(2).says("no branch is called `nope`");
    sandbox.run(&["diff", "a@b.retake", "gone.retake@fix"]).expect(2).says("gone.retake");
}
