use std::io::Write;
use std::sync::{Arc, Condvar, Mutex};

use serde_json::json;

use super::*;

fn seven_in_ten() -> Mock {
    broker_ending(|n, _| Answer::text(if n % 10 < 3 { "wrong" } else { "right" }))
}

#[test]
fn three_failures_in_ten_calls_give_seven_of_ten() {
    let mock = seven_in_ten();
    let sandbox = recorded(&mock);
    for mode in ["agent", "model"] {
        let words = "trials run.retake 6 -n 10 --expect contains:right --mode";
        let result = conduct(&sandbox, words, &[mode], 1);
        let counts =
            ["trials", "passed", "errored", "incomplete", "live_calls"].map(|k| &result[k]);
        assert_eq!(counts, [10, 7, 0, 0, 10], "{result}");
        let end = |index: usize| format!("{:.3}", result["interval"][index].as_f64().unwrap());
        assert_eq!([end(0), end(1)], ["0.397", "0.892"]);
        assert_eq!(mock.take().len(), 10);
    }
    assert_eq!(sandbox.read("orders.txt"), "AAPL\n", "each trial has its own folder");
    assert_eq!(sandbox.rows(&["steps", "run.retake", "--branch", "trials-2.10"]).len(), 6);
    let shown = sandbox.run(&["experiments", "run.retake", "trials-1"]).expect(0).text();
    assert!(shown.contains("7/10  95% interval 0.397 to 0.892"), "{shown}");
    conduct(
        &sandbox,
        "trials run.retake 6 --expect contains:right --threshold 0.7 --mode model",
        &[],
        0,
    );
}

#[test]
fn an_edit_is_compared_with_the_run_as_it_was() {
    let sandbox = recorded(&Mock::broker());
    let result = conduct(
        &sandbox,
        "trials run.retake 3 -n 4 --result AAPL.US --compare --expect",
        &[GOOD],
        0,
    );
    assert_eq!(result["summary"], "before 0/4, after 4/4");
    assert!((result["p_value"].as_f64().unwrap() - 1.0 / 35.0).abs() < 1e-9);
    assert!(result["notes"][0].as_str().unwrap().contains("about 1 time in 35"), "{result}");
}

#[test]
fn models_and_variants_each_get_their_trials() {
    let mock = broker_ending(|_, seen| {
        Answer::text(format!("{} {}", seen.json["model"], seen.said("system").concat()))
    });
    let sandbox = recorded(&mock);
    let words =
        "trials run.retake 6 -n 2 --mode model --models big,small --expect matches:big|brief";
    let result = conduct(&sandbox, words, &["--variant", "terse=--system 'Be brief.'"], 0);
    assert_eq!(result["summary"], "big 2/2, small 0/2, terse 2/2");
    assert_eq!(mock.take().len(), 6);
}

#[test]
fn without_a_check_the_outcomes_are_grouped() {
    let sandbox = recorded(&seven_in_ten());
    let result = conduct(&sandbox, "trials run.retake 6 --mode model", &[], 0);
    let groups = result["outcomes"].as_array().unwrap().iter();
    let groups: Vec<_> = groups.map(|group| json!([group["count"], group["outcome"]])).collect();
    assert_eq!(groups, [json!([7, "\"right\""]), json!([3, "\"wrong\""])]);
}

#[test]
fn a_providers_error_is_no_failure_and_an_early_end_is_no_pass() {
    let mock = broker_ending(|_, seen| match seen.json["model"].as_str() {
        Some("broken") => Answer::Status(400),
        Some("busy") => Answer::call("unheard_of", json!({})),
        _ => Answer::text("fine"),
    });
    let sandbox = recorded(&mock);
    let words = "trials run.retake 6 -n 2 --expect not-contains:bad --model";
    for (more, wanted) in [
        (["broken", "--mode=model"], [0, 0, 2, 0]),
        (["broken", "--mode=agent"], [0, 0, 2, 0]),
        (["busy", "--mode=model"], [0, 0, 0, 2]),
        (["busy", "--depth=2"], [0, 0, 0, 2]),
    ] {
        let result = conduct(&sandbox, words, &more, 1);
        assert_eq!(
            ["passed", "failed", "errored", "incomplete"].map(|k| &result[k]),
            wanted,
            "{result}"
        );
    }
}

#[test]
fn a_cap_on_calls_holds_and_the_rest_follows_later() {
    let mock = Mock::broker();
    let sandbox = recorded(&mock);
    let words = "trials run.retake 2 -n 4 --mode model --expect contains:Done";
    let stopped = conduct(&sandbox, words, &["--max-calls", "7"], 1);
    assert_eq!((&stopped["finished"], &stopped["trials"]), (&json!(false), &json!(2)));
    assert_eq!(mock.take().len(), 7);
    let resumed = conduct(&sandbox, "experiments run.retake trials-1 --resume", &[], 0);
    assert_eq!(resumed["passed"], 4);
    assert_eq!(mock.take().len(), 6);
}

#[test]
fn a_cap_on_spending_holds() {
    let mock = seven_in_ten();
    let sandbox = recorded(&mock);
    let words = "trials run.retake 6 --mode model --max-cost 3.5 --fresh";
    let unpriced = conduct(&sandbox, words, &[], 1);
    assert!(unpriced["summary"].as_str().unwrap().contains("no known price"), "{unpriced}");
    // A call has 100 input tokens, so it costs a dollar.
    sandbox.write("../home/config.toml", "[prices.mock-1]\ninput = 10000\noutput = 0\n");
    mock.take();
    assert_eq!(conduct(&sandbox, words, &[], 1)["cost"], 3.0);
    assert_eq!(mock.take().len(), 3);
}

#[test]
fn a_cap_on_spending_stops_at_any_call_whose_cost_is_unknown() {
    let mock = broker_ending(|_, seen| match seen.json["model"].as_str() {
        Some("uncounted") => Answer::Raw(Box::new(|stream| {
            let body = r#"{"choices":[{"message":{"content":"Done."},"finish_reason":"stop"}]}"#;
            let head = format!("connection: close\r\ncontent-length: {}", body.len());
            write!(stream, "HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}").unwrap();
        })),
        _ => Answer::text("Done."),
    });
    let sandbox = recorded(&mock);
    let price = "{ input = 1, output = 1 }";
    sandbox.write("../home/config.toml", format!("[prices]\ncheap = {price}\nuncounted = {price}"));
    let words = "trials run.retake 6 -j 1 --mode model --max-cost 5 --models";
    for (models, why, calls) in
        [("uncounted", "no count of tokens", 1), ("cheap,unpriced", "no known price", 2)]
    {
        let stopped = conduct(&sandbox, words, &[models], 1);
        assert!(stopped["summary"].as_str().unwrap().contains(why), "{stopped}");
        assert_eq!(mock.take().len(), calls);
    }
}

#[test]
fn a_killed_experiment_goes_on_when_it_is_run_again() {
    let mock = broker_ending(|n, _| match n {
        4 => Answer::Raw(Box::new(|stream| drop(std::io::copy(stream, &mut std::io::sink())))),
        _ => Answer::text("right"),
    });
    let sandbox = recorded(&mock);
    let words = "trials run.retake 6 -n 8 -j 1 --mode model --expect contains:right";
    let args: Vec<_> = words.split(' ').chain(["--yes"]).collect();
    let (mut child, mut calls) = (sandbox.command(&args).spawn().unwrap(), 0);
    wait_for("the fourth trial", || {
        calls += mock.take().len();
        calls == 4
    });
    child.kill().unwrap();
    child.wait().unwrap();
    let result = conduct(&sandbox, words, &[], 0);
    assert_eq!((&result["experiment"], &result["passed"]), (&json!("trials-1"), &json!(8)));
    assert_eq!(mock.take().len(), 5);
}

#[test]
fn trials_run_together_but_no_more_than_asked() {
    let flight = Arc::new((Mutex::new((0, 0)), Condvar::new()));
    let shared = flight.clone();
    let mock = broker_ending(move |n, _| {
        let mut counts = shared.0.lock().unwrap();
        *counts = (counts.0 + 1, counts.1.max(counts.0 + 1));
        shared.1.notify_all();
        let limit = std::time::Duration::from_secs(60);
        let alone = |counts: &mut (usize, usize)| n > 0 && counts.1 < 3;
        shared.1.wait_timeout_while(counts, limit, alone).unwrap().0.0 -= 1;
        Answer::text("right")
    });
    conduct(&recorded(&mock), "trials run.retake 6 -n 9 -j 3 --mode model", &[], 0);
    assert_eq!(flight.0.lock().unwrap().1, 3);
}

#[test]
fn a_rate_limit_is_waited_out_and_slows_the_rest() {
    let mock =
        broker_ending(|n, _| if n == 1 { Answer::Status(429) } else { Answer::text("right") });
    let args = "trials run.retake 6 -n 5 --mode model --expect contains:right --yes --json";
    let ran = recorded(&mock).run(&args.split(' ').collect::<Vec<_>>());
    let result = ran.expect(0).says("now 2 trials at a time").rows().remove(0);
    assert_eq!([&result["passed"], &result["live_calls"]], [5, 6]);
}

#[test]
fn nothing_runs_after_a_wrong_call_or_without_a_yes() {
    let mock = Mock::broker();
    let sandbox = recorded(&mock);
    let before = std::fs::read(sandbox.path("run.retake")).unwrap();
    for (words, said) in [
        ("trials run.retake 6", "--yes"),
        ("trials run.retake 6 --expect shell:make", "make"),
        ("trials run.retake 60 -y", "no step 60"),
        ("trials run.retake 6 -y -n 0", "ask for 1 to"),
        ("trials run.retake 6 -y --expect holds:x", "not a check"),
        ("trials run.retake 6 -y --expect contains:", "contains:TEXT"),
        ("trials run.retake 6 -y --expect matches:(", "in the check"),
        ("trials run.retake 6 -y --expect calls:buy={", "not JSON"),
        ("trials run.retake 6 -y --variant a=--nope", "--nope"),
        ("blame run.retake -y", "needs a check"),
        ("blame run.retake --expect contains:x", "budget"),
        ("blame run.retake -y --expect contains:x --good run.retake", "itself"),
        ("shrink run.retake 3 -y --expect contains:x", "tool step"),
        ("experiments run.retake nope", "no experiment"),
        ("stats run.retake", "none has an outcome"),
    ] {
        sandbox.run(&words.split(' ').collect::<Vec<_>>()).expect(2).says(said);
    }
    assert!(mock.take().is_empty());
    assert_eq!(std::fs::read(sandbox.path("run.retake")).unwrap(), before);
}

#[test]
fn trials_in_place_take_turns_in_the_agents_own_folder() {
    let sandbox = recorded(&Mock::broker());
    conduct(&sandbox, "trials run.retake 4 -n 2 --in-place", &[], 0);
    assert_eq!(sandbox.read("orders.txt"), "AAPL\n".repeat(3));
    let asked = sandbox.run(&["trials", "run.retake", "4", "--in-place"]);
    asked.expect(2).says("in the folder itself, one at a time");
}

#[test]
fn a_log_is_left_alone_and_its_trials_survive_a_copy() {
    let (sandbox, mock) = (Sandbox::new(), Mock::new(|_| Answer::text("Hello.")));
    let messages =
        json!([{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Go."}]);
    let log = json!({"model": "mock-1", "messages": messages}).to_string();
    sandbox.write("log.json", &log);
    let words = ["trials", "log.json", "2", "-n", "2", "-y", "--expect", "contains:Hello"];
    let ran = sandbox.run(&[&words[..], &["--upstream", &mock.url]].concat()).expect(0);
    let kept = ran.stderr.lines().find_map(|line| line.strip_prefix("the trials go to ")).unwrap();
    assert_eq!(sandbox.read("log.json"), log);
    sandbox.run(&["redact", kept, "-o", "copy.retake"]).expect(0);
    let copied = sandbox.json(&["experiments", "copy.retake"]);
    assert!(copied["outcomes"][0]["example"].as_str().unwrap().starts_with("trials-1."));
    assert_eq!(copied["passed"], 2);
}

#[test]
fn trials_do_not_crowd_the_branches_or_the_findings() {
    let sandbox = recorded(&Mock::broker());
    sandbox
        .run(&["trials", "run.retake", "3", "-n", "2", "--result", "Error: no market", "--yes"])
        .expect(0);
    let info = sandbox.run(&["info", "run.retake"]).expect(0).text();
    assert!(
        info.contains("and 2 branches of experiments") && !info.contains("trials-1.1"),
        "{info}"
    );
    assert!(sandbox.rows(&["findings", "run.retake"]).is_empty());
    assert_eq!(
        sandbox.json(&["findings", "run.retake", "--branch", "trials-1.1"])["kind"],
        "tool-error"
    );
    let hidden = sandbox.json(&["branch", "run.retake", "trials-1.1", "--hide"]);
    assert_eq!(hidden, json!({"name": "trials-1.1", "hidden": true}));
}
