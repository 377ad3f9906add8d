//! Every edit, in both modes.

use serde_json::json;

use super::*;
use crate::support::{Answer, Seen};

const MODES: [&str; 2] = ["agent", "model"];

/// Looks a symbol up, orders whatever it was told, and reports, so that its calls have recorded
/// results whatever the edit.
fn steady() -> Mock {
    Mock::new(|seen| match seen.json["messages"].to_string() {
        history if history.contains("bought") => Answer::text("Done."),
        history if history.contains("\"lookup\"") => {
            Answer::call("place_order", json!({"symbol": "AAPL"}))
        }
        _ => Answer::call("lookup", json!({"company": "Apple"})),
    })
}

/// Forks at `step` in each mode, and checks each of the `calls` requests that then go out.
#[track_caller]
fn sticks(step: usize, edit: &[&str], calls: usize, check: impl Fn(&Seen)) {
    for stream in [&[][..], &["STREAM=1"]] {
        let (sandbox, mock) = recorded(steady(), &agent(stream));
        for mode in MODES {
            let outcome = fork(&sandbox, step, &[edit, &["--mode", mode]].concat())
                .expect(0)
                .rows()
                .remove(0);
            let seen = mock.take();
            assert_eq!((seen.len(), &outcome["live_calls"]), (calls, &json!(calls)), "{mode}");
            seen.iter().for_each(&check);
            let branch = outcome["branch"].as_str().unwrap();
            let last = steps(&sandbox, branch).len();
            assert_eq!(body(&sandbox, branch, last, "--request"), seen[calls - 1].http.text());
        }
    }
}

#[test]
fn a_result() {
    sticks(3, &["--result", "AAPL.US"], 2, |seen| assert_eq!(seen.said("tool")[0], "AAPL.US"));
}

#[test]
fn a_user_text() {
    sticks(1, &["--text", "Buy two."], 3, |seen| assert_eq!(seen.said("user"), ["Buy two."]));
}

#[test]
fn a_system_prompt() {
    sticks(4, &["--system", "Be careful."], 2, |seen| {
        assert_eq!(seen.said("system"), ["Be careful."])
    });
}

#[test]
fn a_message() {
    sticks(4, &["--message", "2=Sell.", "--message", "4=X", "--message", "1=Hush."], 2, |seen| {
        assert_eq!(
            [seen.said("system")[0], seen.said("user")[0], seen.said("tool")[0]],
            ["Hush.", "Sell.", "X"]
        );
    });
}

#[test]
fn a_dropped_message() {
    sticks(4, &["--drop", "2"], 2, |seen| {
        assert_eq!((seen.said("user").len(), seen.said("tool")[0]), (0, "AAPL"))
    });
}

#[test]
fn tools() {
    sticks(
        4,
        &["--tool-description", "place_order=Careful.", "--drop-tool", "lookup"],
        2,
        |seen| {
            let tools = seen.json["tools"].as_array().unwrap();
            assert_eq!(
                (tools.len(), &tools[0]["function"]["description"]),
                (1, &json!("Careful."))
            );
        },
    );
}

#[test]
fn a_model_and_a_parameter() {
    sticks(2, &["--model", "mock-2", "--set", "/temperature=0.25"], 3, |seen| {
        assert_eq!(
            (&seen.json["model"], &seen.json["temperature"]),
            (&json!("mock-2"), &json!(0.25))
        );
    });
}

#[test]
fn arguments_rewrite_the_reply_that_made_the_call() {
    let (sandbox, mock) = story();
    let edit = ["--args", r#"{"symbol":"MSFT"}"#];
    fork(&sandbox, 5, &[&edit[..], &["--name", "a"]].concat()).expect(0);
    assert_eq!(sandbox.read("orders.txt"), "AAPL\nMSFT\n");
    assert_eq!(outline(&sandbox, "a"), outline(&sandbox, "main"));
    assert!(body(&sandbox, "a", 4, "--response").contains("MSFT"));

    let stopped = fork(&sandbox, 5, &[&edit[..], &["--mode", "model"]].concat()).expect(0);
    assert_eq!(stopped.says("no recorded result for place_order").rows()[0]["live_calls"], 0);
    fork(&sandbox, 5, &[&edit[..], &["--mode", "model", "--result", "bought MSFT"]].concat())
        .expect(0);
    let seen = mock.take();
    assert_eq!(seen.len(), 2);
    for request in seen {
        assert_eq!(request.json["messages"][4]["tool_calls"][0]["function"]["arguments"], edit[1]);
        assert_eq!(request.said("tool"), ["AAPL", "bought MSFT"]);
    }
}

#[test]
fn a_reply_reaches_the_agent_and_every_later_request() {
    for stream in [&[][..], &["STREAM=1"]] {
        let (sandbox, mock) = (Sandbox::new(), Mock::new(|_| Answer::text("old")));
        let command = program("chat", stream);
        sandbox
            .run_with_input(
                &crate::support::record_args(FILE, &mock, &command),
                b"one\ntwo\nthree\n",
            )
            .expect(0);
        mock.take();
        for mode in MODES {
            let forked = fork(&sandbox, 2, &["--reply", "new", "--mode", mode]).expect(0);
            assert_eq!(forked.stderr.contains("> new"), mode == "agent");
            let seen = mock.take();
            assert_eq!(
                seen.iter().map(|seen| seen.said("assistant")).collect::<Vec<_>>(),
                [vec!["new"], vec!["new", "old"]]
            );
            assert_eq!(seen[1].said("user"), ["one", "two", "three"]);
        }
    }
}

#[test]
fn an_unedited_fork_sends_the_original_bytes() {
    let (sandbox, mock) = story();
    for (mode, step) in [("agent", 4), ("model", 4), ("agent", 3)] {
        fork(&sandbox, step, &["--mode", mode]).expect(0);
        let seen = mock.take();
        assert_eq!((seen.len(), seen[0].http.text()), (2, body(&sandbox, "main", 4, "--request")));
        assert_eq!(
            seen[0].http.header("authorization").unwrap(),
            format!("Bearer {}", crate::support::KEY)
        );
    }
}

#[test]
fn the_story_ends_well_and_the_parent_is_unchanged() {
    let (sandbox, mock) = story();
    let (file, parent) = (std::fs::read(sandbox.path(FILE)).unwrap(), steps(&sandbox, "main"));
    let outcome =
        fork(&sandbox, 3, &["--result", "AAPL.US", "--name", "fix"]).expect(0).rows().remove(0);
    assert_eq!(
        (&outcome["answer"], &outcome["edits"][0]["applied"]),
        (&json!("Done: bought AAPL.US"), &json!(2))
    );
    assert!(
        mock.take()
            .iter()
            .all(|seen| !seen.http.text().contains("\"AAPL\"")
                && !seen.http.text().contains("US.US"))
    );
    assert_eq!(outline(&sandbox, "fix"), "user model lookup model place_order model");
    assert_eq!(
        (&steps(&sandbox, "fix")[..2], steps(&sandbox, "main")),
        (&parent[..2], parent.clone())
    );
    assert!(std::fs::read(sandbox.path(FILE)).unwrap().starts_with(&file));
    assert_eq!(sandbox.json(&["info", FILE])["model_calls"], 5);
    assert_eq!(replay(&sandbox, &["--branch", "fix"]).expect(0).rows()[0]["replayed_calls"], 3);
}

#[test]
fn forks_of_forks_inherit_edits() {
    let (sandbox, mock) = story();
    fork(&sandbox, 1, &["--text", "Buy two.", "--name", "a"]).expect(0);
    fork(&sandbox, 3, &["--result", "AAPL.US", "--branch", "a", "--name", "b"]).expect(0);
    fork(&sandbox, 4, &["--drop", "1", "--branch", "b", "--name", "c"]).expect(0);
    mock.take();
    for mode in MODES {
        // The system prompt is gone, so the third message is now the first result.
        fork(&sandbox, 6, &["--message", "5=late", "--branch", "c", "--mode", mode]).expect(0);
        let seen = mock.take();
        assert_eq!(seen.len(), 1);
        assert_eq!(
            [seen[0].said("system"), seen[0].said("user"), seen[0].said("tool")],
            [vec![], vec!["Buy two."], vec!["AAPL.US", "late"]]
        );
    }
    fork(&sandbox, 1, &["--text", "Buy three.", "--branch", "a"]).expect(0);
    assert!(mock.take().iter().all(|seen| seen.said("user") == ["Buy three."]));
}

#[test]
fn an_edit_follows_its_item_through_a_sliding_window_of_twins() {
    // Every call has the same id and every result the same text.
    let calls = std::sync::atomic::AtomicUsize::new(0);
    let mock = Mock::new(move |_| match calls.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
        5 | 8 => Answer::text("End."),
        turn => Answer::call("next", json!({"turn": turn})),
    });
    let (sandbox, mock) = recorded(mock, &program("window", &[]));
    assert_eq!(outline(&sandbox, "main"), format!("user {}model", "model next ".repeat(5)));
    fork(&sandbox, 7, &["--result", "new"]).expect(0);
    let seen = mock.take();
    assert_eq!(
        seen.iter().map(|seen| seen.said("tool")).collect::<Vec<_>>(),
        [["same", "new"], ["new", "same"], ["same", "same"]]
    );
}

#[test]
fn a_fork_stops_at_its_limit_and_keeps_what_it_got() {
    let (sandbox, _mock) = story();
    let endless = Mock::new(|_| Answer::call("lookup", json!({"company": "Apple"})));
    for mode in MODES {
        let outcome = fork(
            &sandbox,
            2,
            &["--mode", mode, "--name", mode, "--max-calls", "3", "--upstream", &endless.url],
        )
        .expect(0);
        assert_eq!(
            (endless.take().len(), &outcome.rows()[0]["ending"]["how"]),
            (3, &json!("step-limit"))
        );
        assert_eq!(outline(&sandbox, mode), "user model lookup model lookup model lookup");
    }
}

#[test]
fn a_cancelled_fork_keeps_what_it_got() {
    let (sandbox, _mock) = story();
    let silent =
        Mock::new(|_| Answer::Raw(Box::new(|stream| drop(std::io::Read::read(stream, &mut [0])))));
    for mode in MODES {
        let child = sandbox
            .command(&[
                "fork",
                FILE,
                "3",
                "--result",
                "X",
                "--yes",
                "--mode",
                mode,
                "--name",
                mode,
                "--upstream",
                &silent.url,
            ])
            .spawn()
            .unwrap();
        crate::support::wait_for("the live call", || !silent.take().is_empty());
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap();
        Ran::from(child.wait_with_output().unwrap()).expect(1).says("cancelled");
        assert_eq!(outline(&sandbox, mode), "user model lookup model");
    }
}

#[test]
fn a_wrong_order_is_refused_with_a_next_step() {
    let (mut sandbox, mock) = story();
    let before = std::fs::read(sandbox.path(FILE)).unwrap();
    let cases: [(usize, &[&str], &str); 9] = [
        (7, &[], "no step 7"),
        (2, &["--result", "x"], "step 2 is a model step"),
        (3, &["--args", "{oops"], "--args"),
        (2, &["--set", "temperature=1"], "JSON pointer"),
        (2, &["--set", "/stop=END"], "JSON"),
        (2, &["--message", "9=x"], "no message 9"),
        (2, &["--tool-description", "nope=x"], "lookup, place_order"),
        (2, &["--name", "main"], "already"),
        (2, &["--branch", "nope"], "nope"),
    ];
    for (step, flags, complaint) in cases {
        fork(&sandbox, step, flags).expect(2).says(complaint).says("hint: ");
    }
    sandbox
        .run(&["fork", FILE, "3", "--result", "x"])
        .expect(2)
        .says("--yes")
        .says("every call runs in the sandbox")
        .says(mock.url.trim_end_matches("/v1"));
    sandbox.set("OPENAI_API_KEY", "");
    fork(&sandbox, 2, &["--mode", "model", "--model", "anthropic/claude-x"])
        .expect(2)
        .says("ANTHROPIC_API_KEY is not set");
    assert_eq!((mock.take().len(), sandbox.read("orders.txt")), (0, "AAPL\n".into()));
    assert_eq!(std::fs::read(sandbox.path(FILE)).unwrap(), before);
}

#[test]
fn a_failing_upstream_is_named_and_the_edit_is_kept() {
    let (sandbox, _mock) = story();
    let refusing = Mock::new(|_| Answer::Status(500));
    for mode in MODES {
        fork(
            &sandbox,
            3,
            &["--result", "kept", "--mode", mode, "--name", mode, "--upstream", &refusing.url],
        )
        .expect(1)
        .says("the mock refuses")
        .says("hint: ");
        assert!(refusing.take().iter().map(|seen| seen.said("tool")).eq([["kept"]; 3]));
        assert_eq!(outline(&sandbox, mode), "user model lookup model model model");
    }
}

#[test]
fn branches_are_renamed_and_hidden() {
    let (sandbox, _mock) = story();
    fork(&sandbox, 6, &[]).expect(0);
    sandbox.run(&["branch", FILE, "fork-1", "--rename", "again", "--hide"]).expect(0);
    let branch = &sandbox.json(&["info", FILE])["branches"][1];
    assert_eq!(
        (&branch["name"], &branch["hidden"], &branch["fork_step"]),
        (&json!("again"), &json!(true), &json!(6))
    );
}

#[test]
fn a_reply_can_be_edited_in_a_log_that_names_no_model() {
    let sandbox = Sandbox::new();
    let log =
        json!([{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Go away."}]);
    sandbox.write("log.json", log.to_string());
    let forked = sandbox.json(&["fork", "log.json", "2", "--reply", "Hello.", "--yes"]);
    assert_eq!((&forked["answer"], &forked["live_calls"]), (&json!("Hello."), &json!(0)));
}
