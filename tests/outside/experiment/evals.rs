use serde_json::Value;

use super::*;

const FIXED: &str = "You are a broker. Add the exchange to each symbol.";

#[track_caller]
fn evals(sandbox: &Sandbox, more: &[&str], code: i32) -> Value {
    conduct(sandbox, "eval run", more, code)
}

fn add(sandbox: &Sandbox, more: &[&str]) -> Ran {
    sandbox.run(&[&["eval", "add", "run.retake", "4", "-n", "3", "--expect"], more].concat())
}

#[test]
fn a_failure_is_fixed_kept_as_an_eval_and_caught_when_it_returns() {
    let mock = obedient_broker();
    let mut sandbox = recorded(&mock);
    let words = "trials run.retake 4 -n 4 --compare --expect contains:AAPL.US --system";
    assert_eq!(conduct(&sandbox, words, &[FIXED], 0)["summary"], "before 0/4, after 4/4");

    add(&sandbox, &[GOOD, "--name", "ticker"]).expect(0).says("this run does not pass");
    assert_eq!(evals(&sandbox, &[], 1)["status"], "failed");
    assert_eq!(evals(&sandbox, &["--live"], 1)["live"]["failed"], 3);

    sandbox.write("system.txt", FIXED);
    let recording = std::fs::read(sandbox.path("evals/ticker.retake")).unwrap();
    assert_eq!(evals(&sandbox, &["--live"], 0)["live"]["passed"], 3);
    assert_eq!(std::fs::read(sandbox.path("evals/ticker.retake")).unwrap(), recording);
    evals(&sandbox, &["--update"], 0);
    mock.take();
    sandbox.set("OPENAI_API_KEY", "");
    assert_eq!(evals(&sandbox, &[], 0)["detail"], "3 requests as recorded");

    sandbox.write("system.txt", "You are a broker. Be <brief> & exact.");
    let offline = evals(&sandbox, &["--junit", "report.xml"], 1);
    assert_eq!(offline["divergence"]["path"], "/messages/0/content");
    assert!(mock.take().is_empty());
    let report = sandbox.read("report.xml");
    assert!(report.contains("failures=\"1\"") && !report.contains("<brief>"), "{report}");
    sandbox.set("OPENAI_API_KEY", KEY);
    let live = evals(&sandbox, &["--live"], 1);
    assert_eq!([&live["live"]["passed"], &live["live"]["failed"]], [0, 3]);
    assert_eq!(sandbox.json(&["experiments", live["trace"].as_str().unwrap()])["failed"], 3);
    assert_eq!(sandbox.read("orders.txt"), "AAPL\n");
}

#[test]
fn a_changed_tool_result_fails_unless_its_path_is_ignored() {
    let sandbox = recorded(&Mock::broker());
    add(&sandbox, &["contains:AAPL", "--name", "exact"]).expect(0);
    add(&sandbox, &["contains:AAPL", "--name", "loose", "--ignore", "/messages/3/content"])
        .expect(0);
    evals(&sandbox, &[], 0);
    sandbox.write("lookup.txt", "MSFT");
    let results = sandbox.run(&["eval", "run", "--yes", "--json"]).expect(1).rows();
    assert_eq!([&results[0]["status"], &results[1]["status"]], ["failed", "passed"]);
    assert!(results[0]["divergence"]["actual"].as_str().unwrap().contains("MSFT"));
    assert_eq!(evals(&sandbox, &["--live", "evals/exact.toml"], 1)["live"]["failed"], 3);
}

#[test]
fn a_case_from_a_fork_passes_only_once_the_fix_is_in_the_agent() {
    let sandbox = recorded(&Mock::broker());
    sandbox
        .run(&["fork", "run.retake", "3", "--result", "AAPL.US", "--name", "fix", "--yes"])
        .expect(0);
    add(&sandbox, &[GOOD, "--branch", "fix"]).expect(0).says("applies no edit");
    evals(&sandbox, &[], 1);
    evals(&sandbox, &["--live"], 1);
    sandbox.write("lookup.txt", "AAPL.US");
    evals(&sandbox, &[], 0);
    evals(&sandbox, &["--live"], 0);
}

#[test]
fn a_case_works_in_another_checkout() {
    let (here, there) = (recorded(&Mock::broker()), Sandbox::new());
    add(&here, &["contains:AAPL"]).expect(0);
    assert!(here.read("evals/run-4.toml").contains("folder = \"..\""));
    there.write("app/system.txt", "You are a broker.");
    std::fs::rename(here.path("evals"), there.path("app/evals")).unwrap();
    drop(here);
    there.run(&["eval", "run", "app/evals"]).expect(2).says("--exact").says("--yes");
    evals(&there, &["app"], 0);
    there.write("app/system.txt", "You are a baker.");
    evals(&there, &["app"], 1);
}

#[test]
fn a_case_with_no_command_follows_a_prompt_file() {
    let sandbox = recorded(&obedient_broker());
    sandbox.write("prompt.txt", FIXED);
    let check = r#"reply:calls:place_order={"symbol":"AAPL.US"}"#;
    add(&sandbox, &[check, "--mode", "model", "--system-file", "prompt.txt"]).expect(0);
    sandbox.run(&["eval", "run"]).expect(2).says("add --live");
    evals(&sandbox, &["--live"], 0);
    sandbox.write("prompt.txt", "You are a broker.");
    evals(&sandbox, &["--live"], 1);
}

#[test]
fn a_bad_case_is_named_and_the_others_still_run() {
    let sandbox = recorded(&Mock::broker());
    sandbox.run(&["eval", "run"]).expect(2).says("retake eval add");
    add(&sandbox, &["contains:AAPL", "--name", "z"]).expect(0);
    add(&sandbox, &["contains:AAPL", "--name", "z"]).expect(2).says("already holds");
    add(&sandbox, &["contains:AAPL", "--name", "../z"]).expect(2);
    let case = sandbox.read("evals/z.toml");
    sandbox.write("evals/z.toml", format!("\u{feff}{}", case.replace('\n', "\r\n")));
    sandbox.write("evals/a.toml", case.replace("threshold", "treshold"));
    sandbox.write("evals/b.toml", &case);
    sandbox.write("evals/c.toml", "");
    let results = sandbox.run(&["eval", "run", "--yes", "--json"]).expect(2).rows();
    for (result, said) in results.iter().zip(["line 5", "b.retake", "no step", "as recorded"]) {
        assert!(result["detail"].as_str().unwrap().contains(said), "{result}");
    }
    assert_eq!(results.len(), 4);
}

#[test]
fn a_verdict_stands_only_if_the_errored_trials_could_not_change_it() {
    // After the recording, every second call is refused.
    let mock = broker_ending(|n, _| match n % 2 {
        0 => Answer::text("fine"),
        _ => Answer::Status(400),
    });
    let sandbox = recorded(&mock);
    let trials = "trials run.retake 6 -n 4 --mode model --fresh --expect contains:fine";
    assert_eq!(conduct(&sandbox, trials, &[], 1)["errored"], 2);
    conduct(&sandbox, trials, &["--threshold", "0.5"], 0);
    for (name, check, threshold, status, code) in [
        ("open", "contains:fine", "0.8", "errored", 1),
        ("sure", "contains:fine", "0.5", "passed", 0),
        ("hopeless", "contains:other", "0.8", "failed", 1),
    ] {
        let add = ["eval", "add", "run.retake", "6", "-n", "4", "--mode", "model", "--name", name];
        sandbox.run(&[&add[..], &["--expect", check, "--threshold", threshold]].concat()).expect(0);
        let case = format!("evals/{name}.toml");
        assert_eq!(evals(&sandbox, &["--live", &case], code)["status"], status);
    }
}

#[test]
fn offline_a_case_with_a_judge_can_fail_but_not_pass() {
    for others in [&[][..], &["--expect", "exit:0"]] {
        let sandbox = recorded(&Mock::broker());
        add(&sandbox, &[&["judge:It is polite"], others].concat()).expect(0);
        assert_eq!(evals(&sandbox, &[], 0)["status"], "skipped");
        sandbox.write("lookup.txt", "MSFT");
        assert_eq!(evals(&sandbox, &[], 1)["status"], "failed");
    }
}

#[test]
fn a_replay_names_each_result_that_it_lets_differ() {
    let sandbox = recorded(&Mock::broker());
    sandbox.run(&["replay", "run.retake", "-y"]).expect(0).says("kept to the recording");
    sandbox.write("lookup.txt", "KeyError");
    let replay = sandbox.run(&["replay", "run.retake", "-y"]).expect(0).says("other results");
    assert!(!replay.stderr.contains("kept to the recording"));
    let differences = conduct(&sandbox, "replay run.retake", &[], 0)["differences"].clone();
    let path = "/messages/3/content";
    assert_eq!(
        differences,
        json!([{"step": 4, "path": path, "recorded": "AAPL", "actual": "KeyError"}])
    );
}
