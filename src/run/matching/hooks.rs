//! Matches what a program reports through hooks with the recorded steps that only hooks saw.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::compare::Comparison;
use super::content::parse_losslessly;
use super::ids::{Ids, ids_in};
use super::learn::distance;
use super::location;
use super::tolerance::Tolerance;
use crate::analysis::volatile::RunTime;
use crate::run::divergence::Divergence;
use crate::run::recorded::{RecordedBranch, RecordedStep};
use crate::trace::{BodyId, Kind, Label};

/// A value that a hook reports: a tool's arguments or result, a state, or an event.
pub struct HookValue<'a> {
    location: String,
    value: Value,
    ids: Ids,
    /// Whether an id that could be data may be paired here for the first time.
    guesses_ids: bool,
    now: &'a RunTime,
}

impl<'a> HookValue<'a> {
    fn new(location: String, json: &str, guesses_ids: bool, now: &'a RunTime) -> Self {
        let value = parse_losslessly(json.as_bytes()).unwrap_or_default();
        Self { location, value, ids: ids_in(json.as_bytes()), guesses_ids, now }
    }

    /// A tool that `runs` answers for the id that it is given. A frozen one would hand out what
    /// belongs to the recorded id, so for it an id that could be data must be known to be random.
    pub fn arguments(tool: &str, json: &str, runs: bool, now: &'a RunTime) -> Self {
        Self::new(location::of_tool(tool, "arguments"), json, runs, now)
    }

    pub fn result(tool: &str, json: &str, now: &'a RunTime) -> Self {
        Self::new(location::of_tool(tool, "result"), json, true, now)
    }

    pub fn report(json: &str, now: &'a RunTime) -> Self {
        Self::new("report".into(), json, false, now)
    }
}

pub struct HookMatcher {
    recording: Arc<RecordedBranch>,
    unused: BTreeSet<usize>,
}

impl HookMatcher {
    pub fn new(recording: Arc<RecordedBranch>) -> Self {
        let mut unused = BTreeSet::new();
        for RecordedStep { number, step } in recording.all() {
            let is_newest =
                recording.standing_for(step.origin()).is_some_and(|it| it.number == number);
            if step.has(Label::Hooked)
                && !step.has(Label::Driven)
                && step.call_id.is_none()
                && is_newest
            {
                unused.insert(number);
            }
        }
        Self { recording, unused }
    }

    pub fn unused(&self) -> impl Iterator<Item = RecordedStep> + '_ {
        self.unused.iter().filter_map(|number| self.recording.get(*number))
    }

    pub fn mark_used(&mut self, number: usize) {
        self.unused.remove(&number);
    }

    /// The unused steps of this kind and name, those of `agent` first.
    fn named(&self, kind: Kind, name: &str, agent: Option<&str>) -> Vec<RecordedStep> {
        let mut steps: Vec<_> =
            self.unused().filter(|hook| hook.step.kind == kind && hook.step.name == name).collect();
        steps.sort_by_key(|hook| agent.is_some_and(|agent| hook.step.agent != agent));
        steps
    }

    fn compare(
        &self,
        body: Option<BodyId>,
        given: &HookValue,
        tolerance: &Tolerance,
    ) -> Comparison {
        let json = body.and_then(|body| self.recording.trace.body(body).ok());
        let recorded = json.and_then(|json| parse_losslessly(&json)).unwrap_or_default();
        let recorded = tolerance.considered(&given.location, recorded);
        let actual = tolerance.considered(&given.location, given.value.clone());
        tolerance.compare(&[(&given.location, &recorded, &actual)], given.now)
    }

    /// Requires that `given` is the value in `body`, which belongs to the step numbered `number`.
    pub fn confirm(
        &self,
        number: usize,
        body: Option<BodyId>,
        given: &HookValue,
        tolerance: &mut Tolerance,
    ) -> Result<(), Divergence> {
        let comparison = self.compare(body, given, tolerance);
        match tolerance.judge(&comparison, &given.ids, given.guesses_ids) {
            Ok(_) => tolerance.accept(&comparison, &given.ids),
            Err(_) if tolerance.learn(number, &comparison, given.now) => {}
            Err(difference) => return Err(difference.at_step(number)),
        }
        Ok(())
    }

    /// The first unused call of this tool with these arguments. Otherwise, how the nearest differs,
    /// if there is any. The caller marks it as used.
    pub fn find_tool(
        &self,
        name: &str,
        agent: Option<&str>,
        arguments: &HookValue,
        tolerance: &mut Tolerance,
    ) -> Result<RecordedStep, Option<Divergence>> {
        let mut nearest: Option<(RecordedStep, _)> = None;
        for tool in self.named(Kind::Tool, name, agent) {
            let comparison = self.compare(tool.step.agent_input(), arguments, tolerance);
            if tolerance.judge(&comparison, &arguments.ids, arguments.guesses_ids).is_ok() {
                tolerance.accept(&comparison, &arguments.ids);
                return Ok(tool);
            }
            let apart = distance(&comparison.differences);
            if nearest.as_ref().is_none_or(|(_, least)| apart < *least) {
                nearest = Some((tool, apart));
            }
        }
        let (tool, _) = nearest.ok_or(None)?;
        self.confirm(tool.number, tool.step.agent_input(), arguments, tolerance)?;
        Ok(tool)
    }

    /// Takes the recorded state or event that this report is, and says whether its value is the same.
    pub fn take_report(
        &mut self,
        kind: Kind,
        name: &str,
        agent: Option<&str>,
        value: &HookValue,
        tolerance: &Tolerance,
    ) -> Option<(RecordedStep, bool)> {
        let reports = self.named(kind, name, agent);
        let same = reports.iter().find(|report| {
            self.compare(report.step.agent_output(), value, tolerance).differences.is_empty()
        });
        let next = reports.first().filter(|it| agent.is_none_or(|agent| it.step.agent == agent));
        let report = same.or(next)?.clone();
        self.mark_used(report.number);
        Some((report, same.is_some()))
    }
}
