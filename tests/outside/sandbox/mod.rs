//! A rerun changes nothing real. Each test runs as an unprivileged user, under both Linux walls.
#![cfg(target_os = "linux")]

mod agent;
mod cases;
mod databases;
mod downloads;
mod files;
mod git;
mod incomplete_calls;
mod limits;
mod machine;
mod network;
mod processes;
mod shared_memory;
mod stale_ids;
mod unrecorded_files;

use serde_json::{Value, json};

use self::machine::{Machine, Wall, under_both_walls};
use crate::support::{Answer, Mock};

const TRACE: &str = "run.retake";

/// A call of the agent's shell.
fn sh(script: &str) -> (&'static str, Value) {
    ("sh", json!({"script": script}))
}

/// A model that makes these calls, one in each turn, and then repeats all their results. In their
/// arguments, `<last>` stands for the result before. Its Nth call is step 2N + 1.
fn model(calls: Vec<(&'static str, Value)>) -> Mock {
    Mock::new(move |seen| {
        let results = seen.said("tool");
        let Some((name, arguments)) = calls.get(results.len()) else {
            return Answer::text(format!("Done: {}", results.join(" | ")));
        };
        let arguments =
            arguments.to_string().replace("<last>", results.last().map_or("", |it| it.trim()));
        Answer::call(name, serde_json::from_str(&arguments).unwrap())
    })
}
