//! `retake worktree-paths`, which git runs as a filter in the worktree of a resume.

use std::io::Read;
use std::process::ExitCode;

use super::output;
use crate::base::error::{Error, Result};
use crate::run::filter_paths;

#[derive(clap::Args)]
pub struct Arguments {
    /// Turn the worktree's paths back into the project's
    #[arg(long)]
    back: bool,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut content = Vec::new();
    let read = std::io::stdin().read_to_end(&mut content);
    read.map_err(|cause| Error::file("read", "the standard input".as_ref(), &cause))?;
    output::bytes(&filter_paths(&content, arguments.back)?);
    Ok(ExitCode::SUCCESS)
}
