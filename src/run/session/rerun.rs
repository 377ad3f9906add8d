//! What a replay or a fork runs against, and how much of that it has used.

use std::sync::Arc;

use super::halt::Halt;
use super::outside::{OutsideAccess, RecordedRequests};
use super::phases::Phases;
use super::set_back::SetBack;
use super::stale_values::StaleValues;
use super::test_selection::TestSelection;
use crate::analysis::effects::Effects;
use crate::analysis::volatile::RunTime;
use crate::base::clock;
use crate::base::error::{Error, Result};
use crate::protocol::Request;
use crate::run::coding::CodingAgent;
use crate::run::control::Control;
use crate::run::conversation::held::WholeRequest;
use crate::run::conversation::tracker::{ItemId, Link};
use crate::run::divergence::Divergence;
use crate::run::matching::*;
use crate::run::net::allowed::Allowed;
use crate::run::net::urls;
use crate::run::options::{OnDiverge, RerunOptions};
use crate::run::recorded::{RecordedBranch, RecordedStep, given_up};
use crate::run::routing::Position;
use crate::trace::{Ending, HELPER_AGENT, Kind, Status, Step, attribute};

/// Where a rerun leaves its recording, by step numbers. The default is a replay's: nowhere.
#[derive(Debug, Clone, Copy, Default)]
pub struct ForkPoint {
    /// The first step that is not the parent's.
    pub first_step: Option<usize>,
    /// The model call that is made again, unless what is edited comes before any.
    pub asked_again: Option<usize>,
}

impl ForkPoint {
    pub fn position_of(self, number: usize) -> Position {
        if self.first_step.is_none_or(|first| number < first) {
            Position::BeforeFork
        } else if self.asked_again == Some(number) {
            Position::AskedAgain
        } else {
            Position::Later
        }
    }

    /// Whether the step lies before the fork point or is its first.
    pub fn is_reached_by(self, number: usize) -> bool {
        self.first_step.is_none_or(|first| number <= first)
    }

    pub fn move_back_to(&mut self, number: Option<usize>) {
        self.first_step = self.first_step.into_iter().chain(number).min();
    }
}

/// What the user has agreed to.
#[derive(Clone)]
pub struct LiveLimits {
    pub max_calls: usize,
    /// A trace is untrusted, so a key goes only to a server that the user was shown.
    pub origins: Vec<String>,
}

impl LiveLimits {
    pub(super) fn check_count(&self, made: usize) -> Result<(), Halt> {
        if made >= self.max_calls { Err(Halt::StepLimit) } else { Ok(()) }
    }

    pub(super) fn check_server(&self, upstream: &str) -> Result<()> {
        let origin = urls::origin(upstream);
        if self.origins.contains(&origin) {
            return Ok(());
        }
        Err(Error::new(format!("the agent called {origin}, which the recording never did"))
            .hint("name the server with --upstream"))
    }
}

/// What a rerun is made from, besides its recording.
pub struct RerunSetup<'a> {
    pub options: RerunOptions,
    pub fork_point: ForkPoint,
    pub limits: LiveLimits,
    pub servers: Servers,
    pub provider_keys: Vec<String>,
    pub effects: &'a Effects,
    pub recording_is_whole: bool,
    pub is_sealed: bool,
    pub allowed: Allowed,
    pub control: Control,
    pub coding_agent: Option<CodingAgent>,
}

pub struct Rerun {
    pub(super) recording: Arc<RecordedBranch>,
    pub(super) options: RerunOptions,
    pub(super) fork_point: ForkPoint,
    pub(super) limits: LiveLimits,
    pub(super) phases: Phases,
    pub(super) calls: CallMatcher,
    pub(super) hooks: HookMatcher,
    pub(super) requests: RecordedRequests,
    /// The recording holds all of the program's requests, and not only those for its model.
    pub(super) recording_is_whole: bool,
    /// Nothing that the program does is real, so a recorded call can safely run again.
    pub(super) is_sealed: bool,
    pub(super) access: OutsideAccess,
    pub(super) control: Control,
    pub(super) tolerance: Tolerance,
    pub(super) tests: TestSelection,
    /// The coding agent that the command starts.
    pub(super) coding_agent: Option<CodingAgent>,
    /// Only a fork sets values back. A test, and a run that may diverge, must change nothing.
    set_back: Option<SetBack>,
    pub(super) stale_values: StaleValues,
    /// The keys that a client may put into a query, where they need not be the recorded ones.
    provider_keys: Vec<String>,
    /// The number of the last model call that the agent cancelled.
    last_cancelled: Option<usize>,
    started: i64,
}

impl Rerun {
    pub fn new(recording: Arc<RecordedBranch>, setup: RerunSetup) -> Self {
        let RerunSetup { options, fork_point, limits, servers, provider_keys, .. } = setup;
        let RerunOptions { strict, mut ignore, noise, learns_noise, .. } = options.clone();
        let labels = setup.coding_agent.into_iter().flat_map(CodingAgent::labels);
        ignore.extend(labels.map(|location| location.to_string()));
        let sets_back = fork_point.first_step.is_some() && options.on_diverge == OnDiverge::Stop;
        let cancelled = recording.all().rfind(|it| it.step.is(attribute::CANCELLED));
        let mut calls = CallMatcher::new(recording.clone(), servers);
        for call in given_up::made_again(&recording) {
            if fork_point.asked_again != Some(call.number) {
                calls.mark_used(call.number);
            }
        }
        Self {
            last_cancelled: cancelled.map(|call| call.number),
            tests: TestSelection::new(recording.test.clone(), options.command.is_some()),
            phases: Phases::new(recording.clone()),
            calls,
            hooks: HookMatcher::new(recording.clone()),
            requests: RecordedRequests::new(&recording, setup.effects),
            recording_is_whole: setup.recording_is_whole,
            is_sealed: setup.is_sealed,
            access: OutsideAccess::new(setup.allowed),
            control: setup.control,
            coding_agent: setup.coding_agent,
            tolerance: Tolerance::new(
                &recording,
                MatchSettings { strict, ignore, noise, learns_noise },
            ),
            set_back: sets_back.then(SetBack::default),
            stale_values: StaleValues::default(),
            started: clock::now(),
            recording,
            options,
            fork_point,
            limits,
            provider_keys,
        }
    }

    pub(super) fn freezes_built_ins(&self) -> bool {
        self.coding_agent.is_some_and(CodingAgent::has_tool_hook)
    }

    /// When the next call began in the recording, while the agent must keep to that order.
    pub(super) fn paced_until(&self) -> Option<i64> {
        let is_paced = self.freezes_built_ins() || self.last_cancelled.is_some();
        if !is_paced || self.phases.any_has_departed() {
            return None;
        }
        let next = self.next_model_call()?;
        let cancels_later = self.last_cancelled.is_some_and(|last| next.number <= last);
        next.step.started.filter(|_| self.freezes_built_ins() || cancels_later)
    }

    /// Whether the live `call` is the one that the fork makes again.
    pub(super) fn asks_again(&self, call: &Step) -> bool {
        let recorded = self.fork_point.asked_again.and_then(|number| self.recording.get(number));
        recorded.is_some_and(|recorded| call.replaces == Some(recorded.step.origin()))
    }

    /// The time from the start of the rerun until now.
    pub(super) fn time(&self) -> RunTime {
        let now = clock::now();
        RunTime::between(self.started, now, clock::utc_offset(now))
    }

    /// The parameters in the query of `path`, which is not masked, that hold a provider's key.
    pub(super) fn key_parameters(&self, path: &str) -> Vec<String> {
        let holds_key = |(_, value): &(String, String)| self.provider_keys.contains(value);
        urls::query_pairs(path).filter(holds_key).map(|(name, _)| name).collect()
    }

    pub(super) fn calls_models_at(&self, origin: &str) -> bool {
        let mut calls = self.recording.model_calls_after(0);
        calls.any(|call| {
            call.step.agent_http().is_some_and(|it| urls::origin(&it.upstream) == origin)
        })
    }

    pub(super) fn next_model_call(&self) -> Option<RecordedStep> {
        self.calls.next_model_call()
    }

    pub(super) fn note_drift(&mut self, drift: &[Drift]) {
        if let Some(set_back) = &mut self.set_back {
            set_back.add_drift(drift);
        }
    }

    /// Has the model see `recorded` as this result, and says whether this run does that at all.
    pub(super) fn set_result_back(&mut self, item: ItemId, recorded: String) -> bool {
        let Some(set_back) = &mut self.set_back else { return false };
        set_back.add_result(item, recorded);
        true
    }

    /// What the model would see without the edits. `found` is the recorded call that it matched.
    pub(super) fn without_drift(
        &self,
        request: &WholeRequest,
        link: &Link,
        found: Option<&CallMatch>,
    ) -> Result<Request> {
        let Some(set_back) = &self.set_back else { return Ok(request.whole.clone()) };
        if let Some(found) = found.filter(|found| found.closeness != Closeness::Exact)
            && self.options.ignore.is_empty()
            && request.held.is_none()
        {
            let recorded = self.recording.trace.agent_request(&found.recorded.step)?;
            return Ok(Request { path: request.sent.path.clone(), ..recorded });
        }
        set_back.apply(&request.whole, link, &|id| self.tolerance.recorded_id(id).map(String::from))
    }

    /// How an agent that has come to this `ending`, and never left the recording, falls short of it.
    /// `unrun` is a recorded call of a hooked tool that it was given and did not run.
    pub fn left_undone(&self, ending: &Ending, unrun: Option<RecordedStep>) -> Option<Divergence> {
        if let Some(test) = self.tests.missing() {
            let recorded = format!("the test {test}");
            let actual = "no such test".into();
            return Some(Divergence { step: None, path: String::new(), recorded, actual });
        }
        let names = self.recording.conversation_names().iter();
        let part = self.tests.part_of(names.map(|(name, _)| name.as_str()));
        let was_run =
            |recorded: &RecordedStep| part.as_ref().is_none_or(|it| it.holds(&recorded.step));
        let is_due = |recorded: &RecordedStep| {
            recorded.step.status != Status::Open
                && was_run(recorded)
                && self.recording.is_expected(&recorded.step)
        };
        // A coding agent leaves out a call for itself when it has cached the answer, as Claude Code
        // does once it has tried which models Bedrock offers.
        let is_work = |step: &Step| step.kind == Kind::Model && step.agent != HELPER_AGENT;
        let unmade =
            || self.calls.unused().filter(|it| !given_up::was_cancelled_unanswered(&it.step));
        let next_call = unmade().find(|it| is_work(&it.step) && was_run(it));
        let mut undone = next_call.filter(is_due);
        if undone.is_none() && self.options.strict {
            let is_read =
                |call: &RecordedStep| call.step.agent_http().is_some_and(|it| it.method == "GET");
            let writes = unmade().filter(|call| !is_read(call));
            let tools = self.hooks.unused().filter(|hook| hook.step.kind == Kind::Tool);
            undone = writes.chain(tools).chain(unrun).filter(is_due).min_by_key(|it| it.number);
        }
        if let Some(undone) = undone {
            let actual = format!("the agent {}", ending.describe());
            return Some(Divergence::instead_of(Some(&undone), &actual));
        }
        let is_in_part =
            |under| part.is_none() || self.recording.get(under).is_some_and(|it| was_run(&it));
        if let Some(write) = self
            .requests
            .unmade_writes()
            .find(|write| is_in_part(write.under) && self.recording.is_expected(&write.step))
        {
            let recorded = write.step.name.clone();
            let actual = "no such request".into();
            return Some(Divergence {
                step: Some(write.under),
                path: String::new(),
                recorded,
                actual,
            });
        }
        // The tests that failed in the recording may be among those that were left out.
        if part.is_some() && *ending == (Ending::Exited { code: 0 }) {
            return None;
        }
        // A copy of a service is ended by Retake. A recording that a signal ended says nothing of
        // how the agent would have.
        let recorded = self.recording.branch.ending.as_ref()?;
        let both_exited = matches!(ending, Ending::Exited { .. })
            && matches!(recorded, Ending::Exited { code } if *code < 128);
        if !both_exited || recorded == ending {
            return None;
        }
        let recorded = recorded.describe();
        let actual = ending.describe();
        Some(Divergence { step: None, path: String::new(), recorded, actual })
    }

    pub fn into_variations(self) -> Variations {
        self.tolerance.into_variations()
    }
}
