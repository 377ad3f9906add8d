//! The parts of a run, and the changes that concern several of them at once.

use std::collections::BTreeSet;

use foldhash::HashSet;
use serde_json::Value;

use super::built_ins::BuiltIns;
use super::gate::Gate;
use super::halt::Halt;
use super::inbound::InboundRequests;
use super::last_call::LastCall;
use super::live_calls::LiveCalls;
use super::pace::Pace;
use super::rerun::Rerun;
use super::resumed::Resumed;
use super::tools::{ToolKey, ToolTable};
use crate::run::coding::tools::BuiltIn;
use crate::run::control::Warning;
use crate::run::conversation::Conversations;
use crate::run::conversation::tracker::ConversationId;
use crate::run::divergence::Divergence;
use crate::run::edits::EditSet;
use crate::run::files::{Author, FileTracker, Files, Restorer};
use crate::run::net::allowed::Peer;
use crate::run::options::OnDiverge;
use crate::run::outcome::RequestTally;
use crate::run::output::BranchWriter;
use crate::run::routing::Phase;
use crate::trace::{Ending, Step, StepId};

#[derive(Debug, Default)]
pub struct Tally {
    /// How many requests and hooks of any kind have come.
    pub heard: usize,
    /// The program has been given something on its standard input.
    pub has_read_input: bool,
    /// How many left-out conversations have opened just as the recording's own does.
    pub same_openings: usize,
    pub replayed_calls: usize,
    pub inexact_calls: usize,
    pub live_calls: usize,
    pub pinned_calls: usize,
    pub requests: RequestTally,
    pub last_call: LastCall,
    pub divergence: Option<Divergence>,
    /// The first few tool results and responses that differ in a replay which lets them.
    pub differences: Vec<Divergence>,
    /// Why the program's state is known not to be the recorded one, if it is.
    pub wrong_state: Option<String>,
    /// Why the session stopped the agent, if it did.
    pub ending: Option<Ending>,
}

impl Tally {
    const MOST_DIFFERENCES: usize = 5;

    pub fn note_differences(&mut self, found: &[Divergence]) {
        for difference in found {
            // An agent sends each result again with every later call.
            let is_known = self.differences.iter().any(|known| {
                (&known.recorded, &known.actual) == (&difference.recorded, &difference.actual)
            });
            if !is_known && self.differences.len() < Self::MOST_DIFFERENCES {
                self.differences.push(difference.clone());
            }
        }
    }
}

pub struct RunState {
    pub writer: BranchWriter,
    /// A recording has no rerun, and every call in it is live.
    pub rerun: Option<Rerun>,
    /// A recording gets edits only at its breakpoints.
    pub edits: EditSet,
    pub gate: Option<Gate>,
    pub files: Option<Files>,
    /// A replay has no tracker, since it stores nothing.
    pub tracker: Option<FileTracker>,
    /// Only a rerun with private files has a restorer.
    pub restorer: Option<Restorer>,
    pub in_worktree: Option<super::InWorktree>,
    pub tally: Tally,
    pub tools: ToolTable,
    pub inbound: InboundRequests,
    pub(super) built_ins: BuiltIns,
    /// What is known of a resumed agent, until its first call takes it.
    pub(super) resumed: Option<Resumed>,
    pub(super) pace: Pace,
    pub(super) conversations: Conversations,
    pub(super) live_calls: LiveCalls,
    /// The connections that are stored, each with the step that it lies under.
    pub(super) connections: HashSet<(Option<StepId>, Peer)>,
    /// The MCP tools that the program's own hook has frozen, so that no wrapper knows of the calls.
    pub(super) frozen_before_relay: BTreeSet<String>,
}

impl RunState {
    pub fn new(writer: BranchWriter, files: Option<Files>) -> Self {
        Self {
            writer,
            rerun: None,
            edits: EditSet::default(),
            gate: None,
            files,
            tracker: None,
            restorer: None,
            in_worktree: None,
            tally: Tally::default(),
            tools: ToolTable::default(),
            inbound: InboundRequests::default(),
            built_ins: BuiltIns::default(),
            resumed: None,
            pace: Pace::default(),
            conversations: Conversations::default(),
            live_calls: LiveCalls::default(),
            connections: HashSet::default(),
            frozen_before_relay: BTreeSet::new(),
        }
    }

    /// Has the run carry on from the steps that its branch holds.
    pub fn resume(&mut self, resumed: Resumed) {
        self.edits.bind_settings(&resumed.agent);
        self.resumed = Some(resumed);
    }

    /// Whether requests wait for a verdict. A plain recording lets them go, and catches up.
    pub(super) fn holds_requests(&self) -> bool {
        self.rerun.is_some()
            || self.gate.is_some()
            || self.files.is_some()
            || self.resumed.is_some()
    }

    /// How often something other than the recording has reached the agent or a model.
    pub(super) fn departures(&self) -> usize {
        self.rerun.as_ref().map_or(0, |rerun| rerun.phases.departures())
    }

    /// Leaves the recording, which must happen before a fork writes the step for an edit or a live
    /// call. Without a `conversation`, the program as a whole is affected.
    pub(super) fn depart(&mut self, conversation: Option<ConversationId>) {
        if let Some(rerun) = &mut self.rerun {
            rerun.phases.depart(conversation, Phase::Forked);
        }
        self.writer.open();
    }

    /// The agent did something that the recording does not hold, before any edit reached it.
    pub(super) fn diverge(
        &mut self,
        conversation: Option<ConversationId>,
        divergence: Divergence,
    ) -> Result<(), Halt> {
        let may_go_live = |rerun: &&mut Rerun| rerun.options.on_diverge == OnDiverge::Live;
        let Some(rerun) = self.rerun.as_mut().filter(may_go_live) else {
            return Err(Halt::Diverged(divergence));
        };
        let next_call = rerun.next_model_call().map(|call| call.number);
        let expected = next_call.into_iter().chain(divergence.step).min();
        rerun.fork_point.move_back_to(expected);
        rerun.phases.depart(conversation, Phase::Diverged);
        self.writer.warnings.warn(Warning::GoingLive(divergence));
        self.writer.open_at_divergence(expected);
        self.edits.leave_recording();
        Ok(())
    }

    /// Records how the project's files have changed. Each of `tools` is a step and its arguments.
    pub(super) fn track_files(&mut self, tools: &[(&Step, &Value)], is_last: bool) {
        // While a service answers requests, a change could be anybody's, and a database half
        // written.
        if is_last || !self.inbound.is_service {
            self.store_file_changes(tools, is_last);
        }
    }

    fn service_is_idle(&self) -> bool {
        !self.inbound.has_open_work()
            && !self.live_calls.has_model_call()
            && !self.tools.any_runs_under_hook()
    }

    /// Looks at a service's files before a request changes them. If it `may_open` a conversation and
    /// no other is at work, they are stored, as a state for a rerun to start from.
    pub(super) fn look_before_request(&mut self, may_open: bool) {
        let is_idle = self.service_is_idle();
        let Some(tracker) = &mut self.tracker else { return };
        tracker.glance(&mut self.writer, is_idle);
        if may_open && is_idle && tracker.may_take_whole_look() {
            self.store_file_changes(&[], false);
            if let Some(tracker) = &mut self.tracker {
                tracker.note_whole_look();
            }
        }
    }

    /// Notes which of its files a service has changed, and returns how often it has seen that
    /// happen.
    pub(super) fn glance_at_files(&mut self) -> Option<usize> {
        if !self.writer.is_open() || !self.inbound.has_begun() {
            return None;
        }
        let tracker = self.tracker.as_mut()?;
        tracker.glance(&mut self.writer, false);
        Some(tracker.glances.changes())
    }

    pub(super) fn note_tool_start(&mut self, tool: ToolKey) {
        if self.inbound.is_service
            && let Some(changes) = self.glance_at_files()
        {
            self.inbound.changes_before_tool.insert(tool, changes);
        }
    }

    /// Whether a service's files have changed since the tool started.
    pub(super) fn files_changed_during(&mut self, tool: ToolKey) -> bool {
        let before = self.inbound.changes_before_tool.remove(&tool);
        before.is_some() && before != self.glance_at_files()
    }

    fn store_file_changes(&mut self, tools: &[(&Step, &Value)], is_last: bool) {
        if !self.writer.is_open() {
            return;
        }
        let Some(tracker) = &mut self.tracker else { return };
        // Another agent's tool may be running meanwhile. The last author gets what none names.
        let mut authors = Vec::new();
        for tool in self.tools.writing_files() {
            let (step, arguments) = (&tool.step, &tool.request.arguments);
            authors.push(Author { step: step.id, agent: &step.agent, arguments });
        }
        let has_rivals = !authors.is_empty();
        for (tool, arguments) in tools {
            // A tool that only reads a file names it too.
            let yields = has_rivals && BuiltIn::named(&tool.name) == Some(BuiltIn::Other);
            let arguments = if yields { &Value::Null } else { *arguments };
            authors.push(Author { step: tool.id, agent: &tool.agent, arguments });
        }
        if tools.is_empty()
            && let Some(thread) = self.conversations.latest(None)
        {
            authors.push(Author {
                step: thread.step,
                agent: &thread.agent,
                arguments: &Value::Null,
            });
        }
        tracker.note_changes(&mut self.writer, &authors, is_last);
    }

    pub(super) fn note_last_file_changes(&mut self) {
        if self.inbound.is_service && self.writer.is_open() {
            self.look_before_request(false);
        }
        self.note_file_changes(None);
        let running = self.tools.running(None).into_iter().filter_map(|key| self.tools.get(key));
        let running: Vec<_> =
            running.map(|tool| (tool.step.clone(), tool.request.arguments.clone())).collect();
        self.track_files(
            &running.iter().map(|(step, arguments)| (step, arguments)).collect::<Vec<_>>(),
            true,
        );
    }

    /// Records how a snapshot's and watched files have changed, during `tool` if one has just ended.
    pub(super) fn note_file_changes(&mut self, tool: Option<&Step>) {
        if self.writer.is_open()
            && let Some(files) = &mut self.files
        {
            let latest = self.conversations.latest(None).map(|thread| thread.agent.as_str());
            let agent = tool.map(|tool| tool.agent.as_str()).or(latest);
            files.note_changes(&mut self.writer, agent, tool.map(|tool| tool.id));
        }
    }
}
