//! `retake export`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValue, PossibleValuesParser};

use super::workspace::{VerdictFlag, watched};
use super::{Global, output};
use crate::base::error::{ErrorKind, Result};
use crate::workspace::export::{ExportOptions, FormatChoice};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Write runs in a form that other tools or people read
    Export(Arguments),
}

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Traces or logs [default: the workspace]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to write
    #[arg(long, value_name = "NAME", default_value = "json", value_parser = formats())]
    format: String,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Only the runs in which a step matches this, as in `retake search`
    #[arg(long, allow_hyphen_values = true)]
    query: Option<String>,
    #[command(flatten)]
    verdict: VerdictFlag,
    /// In JSON, write every request whole, though it repeats the one before
    #[arg(long)]
    full: bool,
    /// Export an encrypted trace, without encryption
    #[arg(long)]
    plaintext: bool,
    /// Of a fork, write every conversation, and not only the one that was forked
    #[arg(long, conflicts_with = "conversation")]
    all_conversations: bool,
    /// With one conversation, keep what cannot be parted from it, though it may be other users'
    #[arg(long, conflicts_with = "all_conversations")]
    with_joined: bool,
    /// In a trace of one conversation, keep this file as it then was, though it may hold other users' data
    #[arg(long, value_name = "GLOB")]
    with_file: Vec<String>,
}

fn formats() -> PossibleValuesParser {
    PossibleValuesParser::new(
        FormatChoice::all().map(|it| PossibleValue::new(it.name).help(it.about)),
    )
}

/// Standard output when it is not a terminal. Writing fails once the reader has left.
struct Piped;

impl Write for Piped {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        output::bytes(bytes);
        if output::is_closed() {
            return Err(std::io::ErrorKind::BrokenPipe.into());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn to_stdout<T>(write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    if !std::io::stdout().is_terminal() {
        return write(&mut Piped);
    }
    let mut text = Vec::new();
    write(&mut text).inspect(|_| output::bytes(text.trim_ascii_end()))
}

pub(super) fn run(Command::Export(arguments): Command, global: &Global) -> Result<ExitCode> {
    let Arguments { files, format, output, query, verdict, full, plaintext, .. } = arguments;
    let scope = global.scope(&files)?;
    let filter = verdict.filter(query.as_deref(), global)?;
    let order = ExportOptions {
        scope,
        filter,
        format,
        full,
        plaintext,
        all_conversations: arguments.all_conversations,
        with_joined: arguments.with_joined,
        files: arguments.with_file,
    };
    let path = output.filter(|path| path.as_os_str() != "-");
    let exported = watched(|watch| match &path {
        Some(path) => {
            crate::export::check_destination(path, &files)?;
            order.to_path(path, watch)
        }
        None => to_stdout(|out| order.to_stream(out, watch)),
    });
    let exported = match exported {
        // The export stopped because nothing more could be printed. `output::finish` judges that.
        Err(error) if error.kind == ErrorKind::OutputClosed && path.is_none() => {
            return Ok(ExitCode::SUCCESS);
        }
        exported => exported?,
    };
    exported.warnings.iter().for_each(output::warn_of);
    if let Some(path) = path {
        output::note(format_args!("wrote {} to {}", exported.what, path.display()));
    }
    if let Some(holds) = exported.holds {
        output::note(format_args!("it holds {holds}"));
    }
    Ok(ExitCode::SUCCESS)
}
