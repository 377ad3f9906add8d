//! Recording, replay and forks, judged from the upstream's side.

mod cancelled_calls;
mod concurrent;
mod demo;
mod edits;
mod files;
mod hooks;
mod listening;
mod live;
mod programs;
mod record;
mod replay;
mod resume;
mod samples;
mod tool_writes;

use serde_json::Value;

use crate::support::{Mock, Ran, Sandbox, agent};

const FILE: &str = "run.retake";

/// One of `programs`, as a command.
fn program(name: &str, settings: &[&str]) -> Vec<String> {
    crate::support::agents::program(&format!("run::programs::{name}"), settings)
}

/// A sandbox with `command` recorded, and a mock that has forgotten those calls.
fn recorded(mock: Mock, command: &[String]) -> (Sandbox, Mock) {
    let sandbox = Sandbox::observed();
    sandbox.record(FILE, &mock, command);
    mock.take();
    (sandbox, mock)
}

/// The wrong ticker: 1 user, 2 model, 3 lookup, 4 model, 5 place_order, 6 model.
fn story() -> (Sandbox, Mock) {
    recorded(Mock::broker(), &agent(&[]))
}

fn fork(sandbox: &Sandbox, step: usize, more: &[&str]) -> Ran {
    sandbox.run(&[&["fork", FILE, &step.to_string(), "--yes", "--json"], more].concat())
}

fn replay(sandbox: &Sandbox, more: &[&str]) -> Ran {
    sandbox.run(&[&["replay", FILE, "--yes", "--json"], more].concat())
}

fn steps(sandbox: &Sandbox, branch: &str) -> Vec<Value> {
    sandbox.rows(&["steps", FILE, "--branch", branch])
}

/// The name of each step, or its kind for a model call.
fn outline(sandbox: &Sandbox, branch: &str) -> String {
    let word = |step: &Value| {
        step[if step["kind"] == "model" { "kind" } else { "name" }].as_str().unwrap().to_owned()
    };
    steps(sandbox, branch).iter().map(word).collect::<Vec<_>>().join(" ")
}

fn number_of(sandbox: &Sandbox, branch: &str, wanted: impl Fn(&Value) -> bool) -> usize {
    steps(sandbox, branch).iter().position(wanted).expect("such a step") + 1
}

fn body(sandbox: &Sandbox, branch: &str, step: usize, side: &str) -> String {
    sandbox.run(&["show", FILE, &step.to_string(), side, "--branch", branch]).expect(0).text()
}
