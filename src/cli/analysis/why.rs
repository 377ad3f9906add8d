//! `retake why`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::analysis::why::{Link, Why, why};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::cli::style::{self, Styled};
use crate::cli::{Global, exit_code, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// A trace, or a log to import
    file: PathBuf,
    /// A step that holds the value, or that should have
    step: usize,
    /// An id, an amount, a word or a phrase
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// List every step that holds it and every call that saw it
    #[arg(long)]
    forward: bool,
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<ExitCode> {
    let (trace, branch) = global.read_branch(&arguments.file)?;
    let found = why(&trace, &branch, arguments.step, &arguments.text, &Cancel::default())?;
    if global.json {
        output::json(&found);
    } else {
        print(&found, arguments.forward);
    }
    Ok(exit_code(found.origin.is_some()))
}

fn row(link: &Link) -> Vec<String> {
    vec![format!("  {:>4}", link.step), link.heading(), link.excerpt.clone()]
}

fn section(title: &str, rows: Vec<Vec<String>>) {
    if !rows.is_empty() {
        output::styled(Styled::new(style::STRONG, format_args!("\n{title}")));
        output::styled_table(&rows, &[style::NAME, style::NOTABLE]);
    }
}

fn print(why: &Why, forward: bool) {
    const SHOWN: usize = 5;
    let value = Styled::new(style::NOTABLE.bold(), &why.value);
    output::styled(value.then(style::STRONG, format_args!(": {}", why.answer)));
    section("Chain, back to the origin:", why.chain.iter().map(row).collect());
    section("Also in the context from:", why.other_sources.iter().map(row).collect());
    let near = why
        .near_misses
        .iter()
        .map(|near| vec![format!("  {:>4}", near.link.step), near.link.heading(), near.describe()]);
    section("Near misses in the context:", near.collect());
    let shown = if forward { usize::MAX } else { SHOWN };
    let mut seen: Vec<_> = why
        .seen
        .iter()
        .take(shown)
        .map(|stretch| vec![format!("  {}", stretch.describe())])
        .collect();
    if why.seen.len() > shown {
        seen.push(vec![format!("  and {} more, which --forward lists", why.seen.len() - shown)]);
    }
    section("Seen:", seen);
    if forward {
        section("Steps that hold it:", why.uses.iter().map(row).collect());
    }
}
