//! A step that never ended is `open`, whichever command is asked.

use serde_json::json;

use crate::support::agents::{Chat, program};
use crate::support::*;

#[test]
#[ignore = "a program that other tests record"]
fn leaves_after_one_call() {
    let mut chat = Chat::new("You are a broker.", &["lookup"]);
    chat.push(json!({"role": "user", "content": "Buy Apple."}));
    chat.complete();
    std::process::exit(0);
}

/// 1 user, 2 model, and 3 a lookup that got no result.
fn unanswered() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.record("run.retake", &Mock::broker(), &program("status::leaves_after_one_call", &[]));
    sandbox
}

#[test]
fn a_tool_that_never_ended_is_open() {
    let steps = unanswered().rows(&["steps", "run.retake"]);
    let statuses: Vec<_> = steps.iter().map(|step| &step["status"]).collect();
    assert_eq!(statuses, ["ok", "ok", "open"]);
}

#[test]
fn show_and_search_agree() {
    let sandbox = unanswered();
    assert_eq!(sandbox.json(&["show", "run.retake", "3"])["status"], "open");
    assert_eq!(sandbox.json(&["search", "status:open", "run.retake"])["step"], 3);
}

#[test]
fn a_model_call_is_open_while_it_runs_and_after_a_crash() {
    let (release, held) = std::sync::mpsc::channel::<()>();
    let held = std::sync::Mutex::new(held);
    let mock = Mock::new(move |_| {
        let _ = held.lock().unwrap().recv();
        Answer::text("Too late.")
    });
    let (sandbox, command) = (Sandbox::new(), program("status::leaves_after_one_call", &[]));
    let mut recorder =
        sandbox.command(&record_args("run.retake", &mock, &command)).spawn().unwrap();
    let call = || sandbox.run(&["steps", "run.retake", "--json"]).rows().get(1).cloned();
    wait_for("the call to be written", || call().is_some());
    assert_eq!(call().unwrap()["status"], "open");
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    drop(release);
    let cut_off = call().unwrap();
    assert_eq!(cut_off["status"], "open");
    assert_eq!(cut_off["error"], "the recording stopped during this call");
}
