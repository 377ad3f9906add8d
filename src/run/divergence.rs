//! Where an agent left its recording: the step, the location and both values.

use serde::Serialize;
use serde_json::Value;

use super::recorded::RecordedStep;
use crate::base::own_key;
use crate::base::text::{one_line, shared_start};
use crate::secrets::{SecretMatch, compare_placeholders, masked_parts};
use crate::trace::value_text;

/// A value is shown up to this many columns.
const SHOWN: usize = 200;
/// Of a longer value, this much is shown before the point where the two part.
const LEAD: usize = 60;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Divergence {
    /// The recorded step that was expected, if any was left.
    pub step: Option<usize>,
    /// The location that differs. It is empty if the agent did another thing altogether.
    pub path: String,
    pub recorded: String,
    pub actual: String,
}

impl Divergence {
    /// Two values at one location of the step with this number. Either may be absent.
    pub(super) fn between(
        step: usize,
        location: &str,
        recorded: Option<&Value>,
        actual: Option<&Value>,
    ) -> Self {
        let [recorded, actual] =
            [recorded, actual].map(|value| value.map_or("(nothing)".into(), value_text));
        let mut start = 0;
        if recorded.len().max(actual.len()) > SHOWN {
            let agreed = shared_start(&recorded, &actual);
            start = recorded.floor_char_boundary(agreed.saturating_sub(LEAD));
        }
        let cut = if start > 0 { "…" } else { "" };
        let [recorded, actual] =
            [recorded, actual].map(|text| format!("{cut}{}", one_line(&text[start..], SHOWN)));
        Self { step: Some(step), path: location.into(), recorded, actual }
    }

    /// The agent did `actual`, where the recording has the `expected` step or has ended.
    pub(super) fn instead_of(expected: Option<&RecordedStep>, actual: &str) -> Self {
        let recorded = match expected {
            Some(expected) => format!("{} {}", expected.step.kind.as_str(), expected.step.name),
            None => "nothing more".into(),
        };
        let step = expected.map(|expected| expected.number);
        Self { step, path: String::new(), recorded, actual: one_line(actual, SHOWN) }
    }

    /// Whether the values hold a password that only the key of whoever recorded it can compare.
    pub fn needs_another_key(&self) -> bool {
        masked_parts(&self.recorded).zip(masked_parts(&self.actual)).any(|(then, now)| {
            compare_placeholders(&self.recorded[then], &self.actual[now]) == SecretMatch::Unknown
        })
    }

    pub fn describe(&self) -> String {
        let Self { step, path, recorded, actual } = self;
        let place =
            step.map_or("after the last recorded step".into(), |step| format!("at step {step}"));
        let comma = if path.is_empty() { "" } else { ", " };
        if self.needs_another_key() {
            return format!(
                "{place}{comma}{path}: a password cannot be compared, because another key masked \
                 it; set {} to what `retake keys --placeholder` prints where it was recorded",
                own_key::VARIABLE
            );
        }
        format!("{place}{comma}{path}: recorded {recorded:?}, now {actual:?}")
    }
}
