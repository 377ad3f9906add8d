//! A case learns its noise: the unchanged agent is rerun, and what varies is written into the case.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use toml_edit::{ArrayOfTables, DocumentMut, Item, Table};

use super::case::Case;
use super::result::{CaseResult, CaseStatus};
use crate::base::cancel::{Cancel, POLL};
use crate::base::error::{Error, Result};
use crate::base::text::{one_line, plural};
use crate::experiment::Rows;
use crate::run::{Control, NoiseRule, Outcome, Plan, RerunOptions, learn_noise};
use crate::trace::Ending;

/// The second rerun starts at least this long after the first, so that a clock in whole seconds
/// is seen to vary.
const LEAST_INTERVAL: Duration = Duration::from_millis(1100);
const NOISE_KEY: &str = "noise";

pub struct Learning {
    file: PathBuf,
    plan: Arc<Plan>,
}

impl Learning {
    /// Why the case has nothing to learn from, if that is so.
    pub fn obstacle(case: &Case) -> Option<&'static str> {
        if !case.runs_agent() {
            Some("it runs no command, so it has no noise")
        } else if case.recording.protection().is_chosen_by_user() {
            Some("its recording is encrypted, and a rule would quote it in plain text")
        } else {
            None
        }
    }

    pub fn plan(case: &Case) -> Result<Self> {
        let options = RerunOptions { learns_noise: true, ..case.rerun() };
        let plan = Plan::replay(&case.recording, case.branch.id, &options)?;
        Ok(Self { file: case.file.clone(), plan: Arc::new(plan) })
    }

    pub fn rows(&self) -> Rows {
        self.plan.preview.effects()
    }

    pub fn run(&self, cancel: &Cancel) -> Result<CaseResult> {
        let started = Instant::now();
        let first = self.rerun(cancel)?;
        let mut reruns = vec![first.variations];
        // One rerun shows that a value differs. Only a second shows that it varies.
        if !reruns[0].is_empty() {
            while started.elapsed() < LEAST_INTERVAL {
                cancel.check()?;
                std::thread::sleep(POLL);
            }
            reruns.push(self.rerun(cancel)?.variations);
        }
        let learned = learn_noise(&reruns);
        add_rules(&self.file, &learned.rules)?;

        let texts: Vec<_> = learned.rules.iter().map(|rule| format!("`{}`", rule.text())).collect();
        let found = match texts.len() {
            0 => "nothing new varies".to_owned(),
            count => {
                format!("{}: {}", plural(count, "noise rule"), one_line(&texts.join(", "), 300))
            }
        };
        let Some(difference) = learned.unexplained.into_iter().chain(first.divergence).next()
        else {
            return Ok(CaseResult::new(CaseStatus::Learned, found));
        };
        let detail = format!("{found}; the agent differs {}", difference.describe());
        let hint = "that is a change and not noise; if it is meant, run `retake eval run --update`";
        Ok(CaseResult {
            hint: Some(hint.into()),
            divergence: Some(difference),
            ..CaseResult::new(CaseStatus::Failed, detail)
        })
    }

    fn rerun(&self, cancel: &Cancel) -> Result<Outcome> {
        let outcome = self.plan.run(None, &Control::silent(cancel.clone()))?;
        match outcome.ending {
            Ending::Exited { .. } | Ending::Finished | Ending::Diverged { .. } => Ok(outcome),
            _ => Err(Error::new(format!("nothing was learned: it {}", outcome.ending.describe()))),
        }
    }
}

/// Changes the rules in a case's file, and leaves its comments and layout as they are.
fn edit_rules(file: &Path, change: impl FnOnce(&mut ArrayOfTables)) -> Result<()> {
    let text = std::fs::read_to_string(file).map_err(|cause| Error::file("read", file, &cause))?;
    let mut document: DocumentMut =
        text.parse().map_err(|cause| Error::new(format!("{}: {cause}", file.display())))?;
    let written = document.remove(NOISE_KEY).and_then(|item| item.into_array_of_tables().ok());
    let mut rules = written.unwrap_or_default();
    change(&mut rules);
    document.insert(NOISE_KEY, Item::ArrayOfTables(rules));
    crate::export::replace_file(file, |out| {
        write!(out, "{document}").map_err(|cause| Error::file("write", file, &cause))
    })
}

fn add_rules(file: &Path, rules: &[NoiseRule]) -> Result<()> {
    if rules.is_empty() {
        return Ok(());
    }
    edit_rules(file, |tables| {
        for rule in rules {
            let mut table = Table::new();
            table["at"] = toml_edit::value(toml_edit::Array::from_iter(&rule.at));
            table["text"] = toml_edit::value(rule.text());
            if let Some(was) = &rule.was {
                table["was"] = toml_edit::value(was);
            }
            tables.push(table);
        }
    })
}

/// Removes the rules that name a value of the recording, for when that has been replaced.
pub fn forget_recorded_values(case: &Case) -> Result<()> {
    if case.settings.noise.iter().all(|rule| rule.was.is_none()) {
        return Ok(());
    }
    edit_rules(&case.file, |tables| tables.retain(|rule| !rule.contains_key("was")))
}
