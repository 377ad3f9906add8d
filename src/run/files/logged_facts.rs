//! What a log tells of its files beside their texts, and what it cannot tell.

use super::logged_start::LoggedStart;
use crate::base::text::plural;

const MOST_STEPS_NAMED: usize = 12;

#[derive(Debug, Clone)]
pub struct LoggedFacts {
    pub start: LoggedStart,
    /// The commits that steps made, by the steps' numbers.
    pub commits: Vec<(usize, String)>,
    /// The steps that may have written files that the log does not show.
    pub unseen_writers: Vec<usize>,
    /// What cannot be known from the step with this number on.
    pub gaps: Vec<(usize, String)>,
}

impl LoggedFacts {
    /// A sentence for each thing that is not known of the files after that step.
    pub fn gaps_until(&self, number: usize) -> Vec<String> {
        let mut gaps = Vec::from_iter(self.start.doubt.clone());
        gaps.extend(self.gaps.iter().filter(|(from, _)| *from <= number).map(|it| it.1.clone()));
        let steps = &self.unseen_writers[..self.unseen_writers.partition_point(|it| *it <= number)];
        if !steps.is_empty() {
            let latest = &steps[steps.len().saturating_sub(MOST_STEPS_NAMED)..];
            let earlier = if latest.len() < steps.len() { "…, " } else { "" };
            let named = Vec::from_iter(latest.iter().map(usize::to_string)).join(", ");
            gaps.push(format!(
                "{} ran a command whose writes the log does not hold, and none is run again: {earlier}{named}",
                plural(steps.len(), "step")
            ));
        }
        gaps
    }
}
