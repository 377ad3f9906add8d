//! The TUI, through a pseudo-terminal.

mod additions;
mod apply;
mod browsing;
mod coding;
pub mod driver;
mod editing;
mod forking;
mod learning;
mod reading;
mod terminal;

use crate::support::{Mock, Sandbox, agent};

const TRACE: &str = "run.retake";

/// The broker's six steps, recorded. The mock has forgotten them.
fn recorded(sandbox: &Sandbox) -> Mock {
    let mock = Mock::broker();
    sandbox.record(TRACE, &mock, &agent(&["STREAM=1"]));
    mock.take();
    mock
}
