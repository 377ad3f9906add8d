//! Traces in forms that other tools and people read.

mod branch;
mod chat;
mod file;
mod html;
mod json;
mod json_request;
mod json_value;
pub mod markdown;
mod media;
mod otlp;
mod receipts;
mod sharing;
mod training;
mod transcript;

use std::io::Write;

pub use branch::branch_as_trace;
pub use file::{check_destination, replace_file};
pub use receipts::write_receipt;
pub use sharing::{shared_part, whose_conversations};
pub use training::Flaws;

use crate::base::error::{Error, Result};
use crate::store::Trace;
use crate::trace::{Branch, BranchId};

/// What to export of one trace.
pub struct Selection {
    pub trace: Trace,
    /// The branches to export, with parents before their forks.
    pub branches: Vec<BranchId>,
    /// Write every request whole, though it repeats the one before.
    pub full: bool,
    /// Forks that count as fixes, unless they have a verdict of their own.
    pub vouched: Vec<BranchId>,
}

impl Selection {
    pub fn each_branch(&self) -> impl Iterator<Item = &Branch> {
        self.branches.iter().filter_map(|&id| self.trace.branch(id))
    }
}

pub struct Format {
    pub name: &'static str,
    pub about: &'static str,
    pub extension: &'static str,
    /// Writes the selection, and counts the lines of training data that the user is warned of.
    pub write: fn(&Selection, &mut dyn Write, &mut Flaws) -> Result<()>,
}

pub const FORMATS: &[Format] = &[
    Format {
        name: "json",
        about: "the whole trace",
        extension: "json",
        write: |selection, out, _| json::write(selection, out),
    },
    Format {
        name: "otlp",
        about: "OpenTelemetry spans, as OTLP JSON",
        extension: "otlp.json",
        write: |selection, out, _| otlp::write(selection, out),
    },
    Format {
        name: "html",
        about: "one page that needs nothing else",
        extension: "html",
        write: |selection, out, _| html::write(selection, out),
    },
    Format {
        name: "markdown",
        about: "a transcript for an issue",
        extension: "md",
        write: |selection, out, _| markdown::write(selection, out),
    },
    Format {
        name: "messages",
        about: "conversations for fine-tuning",
        extension: "jsonl",
        write: training::messages,
    },
    Format {
        name: "pairs",
        about: "preference pairs from failing branches and their fixes",
        extension: "jsonl",
        write: training::pairs,
    },
];

/// What a trace must hold for `format` to give anything.
pub fn what_it_takes(format: &Format) -> &'static str {
    match format.name {
        "pairs" => {
            "a pair needs a fork that replies otherwise than its parent: mark the fork with `retake verdict`, or name it with --branch"
        }
        _ => "it needs a model call that got an answer",
    }
}

/// A failure to write an export's text.
pub fn write_error(cause: impl Into<std::io::Error>) -> Error {
    Error::file("write", "the export".as_ref(), &cause.into())
}

/// Refuses to write out an encrypted trace's content, unless the user has asked for just that.
pub fn check_secrecy(trace: &Trace, plaintext: bool) -> Result<()> {
    if trace.is_encrypted() && !plaintext {
        let path = trace.path().display();
        return Err(Error::new(format!("{path} is encrypted, and the export would not be"))
            .hint("add --plaintext to export it all the same"));
    }
    Ok(())
}
