//! `retake why`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::analysis::why::{Link, Why, why};
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::cli::style::{self, Styled};
use crate::cli::{Global, exit_code, output};
use crate::run::{LineOrigin, line_origin, split_line};

#[derive(clap::Args)]
pub struct Arguments {
    /// A trace, or a log to import
    file: PathBuf,
    /// A step that holds the value, or that should have. Or PATH:LINE, for the step that wrote it
    #[arg(value_name = "STEP")]
    place: String,
    /// An id, an amount, a word or a phrase
    #[arg(allow_hyphen_values = true)]
    text: Option<String>,
    /// List every step that holds it and every call that saw it
    #[arg(long)]
    forward: bool,
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<ExitCode> {
    let (trace, branch) = global.read_branch(&arguments.file)?;
    let (step, text) =
        match (split_line(&arguments.place), arguments.place.parse(), &arguments.text) {
            (Some((path, line)), _, None) => {
                return Ok(print_line(&line_origin(&trace, &branch, path, line)?, global));
            }
            (_, Ok(step), Some(text)) => (step, text),
            _ => {
                return Err(Error::new("`why` takes a step and a value, or a line of a file")
                    .hint("write `retake why FILE 12 AAPL` or `retake why FILE src/app.py:40`"));
            }
        };
    let found = why(&trace, &branch, step, text, &Cancel::default())?;
    if global.json {
        output::json(&found);
    } else {
        print(&found, arguments.forward);
    }
    Ok(exit_code(found.origin.is_some()))
}

fn print_line(origin: &LineOrigin, global: &Global) -> ExitCode {
    if global.json {
        output::json(origin);
    } else {
        let place = Styled::new(style::NAME, format_args!("{}:{}  ", origin.path, origin.line));
        output::styled(place.then(style::PLAIN, origin.text.trim()));
        output::styled(Styled::new(style::STRONG, &origin.answer));
        let steps =
            [("asked for by the model", origin.call), ("the user last spoke", origin.prompt)];
        output::facts(
            steps.into_iter().filter_map(|(what, step)| Some((what, format!("at step {}", step?)))),
        );
    }
    exit_code(origin.step.is_some())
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
