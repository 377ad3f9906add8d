//! `retake findings`.

use std::path::PathBuf;

use serde::Serialize;

use crate::analysis::findings::{Finding, findings};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::cli::style::{self, Styled};
use crate::cli::{Global, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// A trace, or a log to import. Without --branch, all its branches but trials are checked
    file: PathBuf,
}

#[derive(Serialize)]
struct Row<'a> {
    branch: &'a str,
    #[serde(flatten)]
    finding: &'a Finding,
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<()> {
    let (trace, picked) = global.read_branch(&arguments.file)?;
    let mut reported = foldhash::HashSet::default();
    for branch in trace.branches() {
        if branch.id != picked.id
            && (global.branch.is_some() || branch.hidden || branch.experiment.is_some())
        {
            continue;
        }
        let timeline = trace.timeline(branch.id);
        for finding in findings(&trace, branch.id, &Cancel::default())? {
            if reported.insert((timeline.get(finding.step), finding.kind)) {
                print(&branch.name, &finding, global);
            }
        }
    }
    if reported.is_empty() {
        output::note("no findings");
    }
    Ok(())
}

fn print(branch: &str, finding: &Finding, global: &Global) {
    if global.json {
        return output::json(&Row { branch, finding });
    }
    let Finding { step, kind, message, evidence, .. } = finding;
    output::styled(
        Styled::new(style::NAME, format_args!("{}:{step}  ", one_line(branch, 80)))
            .then(style::NOTABLE.bold(), kind)
            .then(style::PLAIN, format_args!(": {message}")),
    );
    for evidence in evidence {
        let place = Styled::new(style::DIM, format_args!("    step {}: ", evidence.step));
        output::styled(place.then(style::PLAIN, &evidence.text));
    }
}
