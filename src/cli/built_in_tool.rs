//! `retake built-in-tool`, which a rerun gives Claude Code and Codex as a hook.

use std::io::Read;
use std::process::ExitCode;

use super::output;
use crate::base::error::{Error, Result};
use crate::run::coding::hook;

/// An error exits with 2, which both agents take as an order not to run the tool.
pub fn run() -> Result<ExitCode> {
    let mut event = Vec::new();
    let read = std::io::stdin().read_to_end(&mut event);
    read.map_err(|cause| Error::file("read", "the standard input".as_ref(), &cause))?;
    if let Some(answer) = hook::answer(&event)? {
        output::json(&answer);
    }
    Ok(ExitCode::SUCCESS)
}
