//! The flags that say how an agent runs again, which several commands share.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::run::{OnDiverge, RerunOptions, ToolPolicy};
use crate::trace::{Mode, assignment};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Running again")]
pub struct RerunFlags {
    /// Send live calls to this base URL, not the recorded one
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// What to do when the agent leaves the recording before the fork point
    #[arg(long, value_name = "ACTION", default_value = "stop", value_parser = ["stop", "live"])]
    on_diverge: String,
    /// What a hooked tool (or `*`) does: frozen, run, live, block or return:TEXT
    #[arg(long, value_name = "NAME=POLICY", value_parser = policy)]
    tool: Vec<(String, ToolPolicy)>,
    /// Ignore this part of each request when matching; `*` stands for any key or index
    #[arg(long, value_name = "POINTER")]
    ignore: Vec<String>,
    /// Let only clocks differ from the recording, and no id or tool result
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    time_limit: TimeLimit,
    #[command(flatten)]
    sandbox: SandboxFlags,
    /// Use today's version of the files that match, on top of the recorded ones
    #[arg(long, value_name = "GLOB")]
    pub current: Vec<String>,
    /// Use the recorded version of every file, the agent's own source too
    #[arg(long)]
    recorded_files: bool,
    /// Run the command in this folder
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Run this command in place of the recorded one
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

#[derive(clap::Args, Clone, Copy)]
pub struct TimeLimit {
    /// End each rerun after this long; 0 sets no limit [default: 1800]
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<u64>,
}

#[derive(clap::Args, Clone, Default)]
pub struct SandboxFlags {
    /// Let new writes and raw connections really reach this server or Unix socket
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow: Vec<String>,
    /// Confine nothing: files, connections and new requests are real
    #[arg(long)]
    pub no_sandbox: bool,
}

impl RerunFlags {
    pub fn rerun(self) -> RerunOptions {
        RerunOptions {
            command: Some(self.command).filter(|command| !command.is_empty()),
            folder: self.folder,
            upstream: self.upstream,
            on_diverge: if self.on_diverge == "live" { OnDiverge::Live } else { OnDiverge::Stop },
            tools: self.tool.into_iter().collect(),
            ignore: self.ignore,
            strict: self.strict,
            timeout: self.time_limit.timeout,
            allow: self.sandbox.allow,
            no_sandbox: self.sandbox.no_sandbox,
            current: self.current,
            recorded_files: self.recorded_files,
            ..RerunOptions::default()
        }
    }
}

pub fn mode() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(["agent", "model"])
        .map(|word| if word == "agent" { Mode::Agent } else { Mode::Model })
}

fn policy(text: &str) -> Result<(String, ToolPolicy), String> {
    let (name, word) = assignment(text)?;
    Ok((name, word.try_into()?))
}
