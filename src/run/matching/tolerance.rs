//! What may differ from a recording in one rerun: its settings, and the ids paired so far.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::compare::{self, Comparer, Comparison, Difference};
use super::content::parse_losslessly;
use super::ids::{IdPairs, Ids};
use super::learn::Variations;
use super::location::{self, RESPONSE};
use super::noise::NoiseRule;
use crate::analysis::volatile::{Clocks, RunTime};
use crate::base::hash;
use crate::protocol::json::pointer;
use crate::run::coding::calls::remove_noise;
use crate::run::divergence::Divergence;
use crate::run::recorded::RecordedBranch;

#[derive(Debug, Clone, Default)]
pub struct MatchSettings {
    /// Only clocks and `noise` may differ.
    pub strict: bool,
    pub ignore: Vec<String>,
    pub noise: Vec<NoiseRule>,
    /// Any string or number may differ, and is noted as a variation.
    pub learns_noise: bool,
}

impl Difference {
    pub(super) fn at_step(&self, step: usize) -> Divergence {
        Divergence::between(step, &self.location, self.recorded.as_ref(), self.actual.as_ref())
    }
}

fn is_other_serial_number(difference: &Difference) -> bool {
    let key = difference.location.rsplit('/').next().unwrap_or_default();
    let is_number = |value: &Option<Value>| value.as_ref().is_some_and(Value::is_u64);
    (key == "id" || key.ends_with("_id") || key.ends_with("Id"))
        && is_number(&difference.recorded)
        && is_number(&difference.actual)
}

pub struct Tolerance {
    settings: MatchSettings,
    recording_time: RunTime,
    ids: IdPairs,
    /// The shapes of texts by their hash. An agent sends most texts again with every call.
    text_shapes: HashMap<u64, u64>,
    variations: Variations,
}

impl Tolerance {
    pub fn new(recording: &Arc<RecordedBranch>, settings: MatchSettings) -> Self {
        let steps = recording.all().map(|recorded| recorded.step);
        let recording_time = RunTime::of_steps(&recording.trace, &recording.branch, steps);
        Self {
            settings,
            variations: Variations::against(recording_time.clone()),
            recording_time,
            ids: IdPairs::new(recording.clone()),
            text_shapes: HashMap::default(),
        }
    }

    pub fn settings(&self) -> &MatchSettings {
        &self.settings
    }

    pub fn recording_time(&self) -> &RunTime {
        &self.recording_time
    }

    /// The recorded id that a new one stands for.
    pub fn recorded_id(&self, new: &str) -> Option<&str> {
        self.ids.recorded_for(new)
    }

    pub fn into_variations(self) -> Variations {
        self.variations
    }

    /// `value`, which stands at the location `root`, without what is to be ignored.
    pub(super) fn considered(&self, root: &str, mut value: Value) -> Value {
        location::remove_ignored(&self.settings.ignore, root, &mut value);
        remove_noise(&mut value);
        value
    }

    /// A hash that is equal for values that could match. It only narrows a search down.
    pub(super) fn shape(&mut self, location: &str, value: &Value) -> u64 {
        match value {
            Value::Object(fields) => {
                let mut shapes = Vec::with_capacity(fields.len());
                for (key, field) in fields {
                    shapes
                        .push((key, self.shape(&format!("{location}{}", pointer::to(key)), field)));
                }
                shapes.sort_unstable();
                hash(shapes)
            }
            Value::Array(items) => {
                let mut shapes = Vec::with_capacity(items.len());
                for (index, item) in items.iter().enumerate() {
                    shapes.push(self.shape(&format!("{location}/{index}"), item));
                }
                if compare::is_tool_list(location) {
                    shapes.sort_unstable();
                }
                hash(shapes)
            }
            _ => {
                let Some(text) = compare::leaf_text(value) else { return hash(value.as_bool()) };
                let noise = self.settings.noise.iter();
                let rules: Vec<_> = noise.filter(|rule| rule.applies_at(location)).collect();
                let shape =
                    || hash(compare::fixed_parts(&text, &compare::variable_parts(&text, &rules)));
                if rules.is_empty() {
                    *self.text_shapes.entry(hash(&text)).or_insert_with(shape)
                } else {
                    shape()
                }
            }
        }
    }

    fn comparer<'a>(&'a self, now: &'a RunTime) -> Comparer<'a> {
        Comparer {
            clocks: Clocks { recording: &self.recording_time, rerun: now },
            noise: &self.settings.noise,
            lets_ids_vary: !self.settings.strict,
        }
    }

    /// Compares values that have been `considered`: a location, the recorded value, the new one.
    pub(super) fn compare(&self, values: &[(&str, &Value, &Value)], now: &RunTime) -> Comparison {
        let comparer = self.comparer(now);
        let mut comparison = Comparison::default();
        for (location, recorded, actual) in values {
            comparer.compare(location, recorded, actual, &mut comparison);
        }
        comparison
    }

    /// How a service's JSON response differs from the recorded one of the call at `step`. It hands
    /// out new UUIDs on each run. Its serial numbers differ too if the rerun `lacks_other_users`.
    pub fn compare_responses(
        &mut self,
        step: usize,
        bodies: [&[u8]; 2],
        lacks_other_users: bool,
        now: &RunTime,
    ) -> Option<Divergence> {
        let [Some(recorded), actual] = bodies.map(parse_losslessly) else { return None };
        let actual = actual.unwrap_or_else(|| String::from_utf8_lossy(bodies[1]).into());
        let [recorded, actual] = [recorded, actual].map(|it| self.considered(RESPONSE, it));
        let mut comparison = Comparison::default();
        let comparer = Comparer { lets_ids_vary: true, ..self.comparer(now) };
        comparer.compare(RESPONSE, &recorded, &actual, &mut comparison);
        comparison.differences.retain(|it| !(lacks_other_users && is_other_serial_number(it)));
        let first = comparison.differences.first()?.at_step(step);
        (!self.learn(step, &comparison, now)).then_some(first)
    }

    /// How many ids a match would pair anew, or else why it is no match. `present` are the ids in
    /// the new values. Without `guesses`, an id that could be data must have been paired before.
    pub(super) fn judge(
        &self,
        comparison: &Comparison,
        present: &Ids,
        guesses: bool,
    ) -> Result<usize, Box<Difference>> {
        match comparison.differences.first() {
            Some(difference) => Err(difference.clone().into()),
            None => self.ids.check(&comparison.id_changes, present, guesses),
        }
    }

    /// Takes on a match that `judge` has passed.
    pub(super) fn accept(&mut self, comparison: &Comparison, present: &Ids) {
        self.ids.commit(&comparison.id_changes, present);
    }

    /// Notes what differs at this step, if noise is being learned and all of it could be noise.
    pub(super) fn learn(&mut self, step: usize, comparison: &Comparison, now: &RunTime) -> bool {
        self.settings.learns_noise && self.variations.add(step, &comparison.differences, now)
    }
}
