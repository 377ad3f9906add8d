//! The tool calls that have no result yet. A reply or a hook opens one, and a later request or a
//! hook brings its result.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use serde_json::Value;

use crate::run::coding::tools::BuiltIn;
use crate::run::conversation::tracker::{CallNumber, ConversationId, Link};
use crate::run::output::BranchWriter;
use crate::run::recorded::RecordedStep;
use crate::trace::*;

/// Some calls never get a result, such as those that carry a structured answer.
const MOST_OPEN: usize = 4096;
/// So many of the newest tools are asked whether they started a new conversation.
const MOST_ASKED: usize = 64;
/// An argument this long, found in a new conversation, is taken to be what started it.
const SHORTEST_TASK: usize = 8;

/// The number by which hooks know a tool call.
pub type ToolKey = u64;

enum Provenance {
    /// The call is the recorded one, and so far its result is too.
    Recorded(RecordedStep),
    /// The call is the recorded one, but this run has a step of its own for another result.
    StandIn(RecordedStep),
    New,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HookState {
    Unseen,
    /// The program has been asked whether the recorded writes fit its state.
    Checking,
    /// A hook inside the program has let the tool run, and has not reported its end.
    RunningInProgram,
    /// The hook of `mcp-wrap` has let the tool run, and has not reported its end.
    RunningInServer,
    Seen,
}

/// What asked for a tool.
#[derive(Clone, Default)]
pub struct ToolRequest {
    /// The model call whose reply holds it. A tool that only a hook saw has none.
    pub caller: Option<CallNumber>,
    pub conversation: Option<ConversationId>,
    pub call_id: String,
    pub arguments: Value,
    /// How often the run had departed from its recording by then.
    pub departures: usize,
}

impl ToolRequest {
    pub fn of_call(
        call: &ToolCall,
        caller: CallNumber,
        conversation: ConversationId,
        departures: usize,
    ) -> Self {
        Self {
            caller: Some(caller),
            conversation: Some(conversation),
            call_id: call.id.clone(),
            arguments: call.parsed(),
            departures,
        }
    }
}

pub struct OpenTool {
    /// This run's step, or else a copy of the recorded one.
    pub step: Step,
    pub request: ToolRequest,
    /// It would be frozen, but for a change to state that its recording lacks.
    pub is_only_for_state: bool,
    provenance: Provenance,
    /// Whether `step` is on the branch.
    placed: bool,
    hook: HookState,
    since: Instant,
}

impl OpenTool {
    pub fn new(step: Step, request: ToolRequest) -> Self {
        let provenance = Provenance::New;
        let hook = HookState::Unseen;
        let since = Instant::now();
        Self { step, request, is_only_for_state: false, provenance, placed: false, hook, since }
    }

    pub fn as_recorded(recorded: RecordedStep, request: ToolRequest) -> Self {
        let step = Step::clone(&recorded.step);
        Self { provenance: Provenance::Recorded(recorded), ..Self::new(step, request) }
    }

    /// The same call in the recording.
    pub fn recorded(&self) -> Option<&RecordedStep> {
        match &self.provenance {
            Provenance::Recorded(recorded) | Provenance::StandIn(recorded) => Some(recorded),
            Provenance::New => None,
        }
    }

    /// The recorded step, for as long as the branch can share it.
    pub fn unchanged(&self) -> Option<&RecordedStep> {
        match &self.provenance {
            Provenance::Recorded(recorded) => Some(recorded),
            _ => None,
        }
    }

    pub fn has_own_step(&self) -> bool {
        self.unchanged().is_none()
    }

    /// Gives a recorded call a step of this run's, for a result that is not the recorded one.
    pub fn make_own_step(&mut self) {
        let Some(recorded) = self.unchanged().cloned() else { return };
        let mut step = self.step.stand_in();
        step.status = Status::Open;
        step.error = None;
        step.output = None;
        step.agent_side.output = None;
        step.mark(attribute::RAISED, false);
        self.step = step;
        self.provenance = Provenance::StandIn(recorded);
        self.placed = false;
    }

    /// Makes this a call of which the recording says nothing.
    pub fn make_new(&mut self) {
        self.make_own_step();
        self.provenance = Provenance::New;
    }

    /// Puts its step on the branch, or stores the newest version of it.
    pub fn place(&mut self, writer: &mut BranchWriter) {
        let was_placed = std::mem::replace(&mut self.placed, true);
        match &self.provenance {
            Provenance::Recorded(_) if was_placed => {}
            Provenance::Recorded(recorded) => writer.reuse(recorded),
            _ if was_placed => writer.update(&mut self.step),
            _ => writer.add(&mut self.step),
        }
    }

    pub fn set_hook_state(&mut self, state: HookState) {
        if self.hook == HookState::Unseen {
            self.since = Instant::now();
            self.step.add(Label::Hooked);
        }
        self.hook = state;
    }

    pub fn is_being_checked(&self) -> bool {
        self.hook == HookState::Checking
    }

    pub fn elapsed_ms(&self) -> u64 {
        self.since.elapsed().as_millis() as u64
    }

    /// Whether the tool may belong to the conversation with this stored name, if one is given.
    pub fn may_be_in(&self, conversation: Option<&str>) -> bool {
        let named = |name: &&str| is_named_conversation(name);
        let names = self.step.conversation.as_deref().filter(named).zip(conversation.filter(named));
        names.is_none_or(|(own, other)| own == other)
    }

    /// An MCP client may put the server's name in front of the one that a hook gives.
    fn is_named(&self, name: &str) -> bool {
        let prefix = self.step.name.strip_suffix(name);
        prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with(['_', '-', '.']))
    }
}

/// A hook's account of a tool call.
pub struct HookedCall<'a> {
    pub name: &'a str,
    pub call_id: Option<&'a str>,
    pub agent: Option<&'a str>,
    pub conversation: Option<&'a str>,
    pub arguments: &'a Value,
}

fn holds_task(arguments: &Value, said: &[&str]) -> bool {
    match arguments {
        Value::String(task) => {
            let is_distinct = task.len() >= SHORTEST_TASK && task.contains(' ');
            said.iter().any(|text| text == task || (is_distinct && text.contains(task)))
        }
        Value::Array(items) => items.iter().any(|item| holds_task(item, said)),
        Value::Object(fields) => fields.values().any(|field| holds_task(field, said)),
        _ => false,
    }
}

/// How many of the values in `arguments` occur in `text`.
fn values_in(arguments: &Value, text: &str) -> usize {
    match arguments {
        Value::Array(items) => items.iter().map(|item| values_in(item, text)).sum(),
        Value::Object(fields) => fields.values().map(|field| values_in(field, text)).sum(),
        value => text.contains(&value_text(value)).into(),
    }
}

#[derive(Default)]
pub struct ToolTable {
    open: BTreeMap<ToolKey, OpenTool>,
    last_key: ToolKey,
    /// The newest tools that have ended, since one may have started a sub-agent in the background.
    ended: VecDeque<OpenTool>,
}

impl ToolTable {
    pub fn count_keys_from(&mut self, key: ToolKey) {
        self.last_key = key;
    }

    pub fn new_key(&mut self) -> ToolKey {
        self.last_key += 1;
        self.last_key
    }

    pub fn put(&mut self, key: ToolKey, tool: OpenTool) {
        if self.open.len() >= MOST_OPEN {
            self.open.pop_first();
        }
        self.open.insert(key, tool);
    }

    pub fn add(&mut self, tool: OpenTool) -> ToolKey {
        let key = self.new_key();
        self.put(key, tool);
        key
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn all_open(&self) -> impl Iterator<Item = &OpenTool> {
        self.open.values()
    }

    pub fn get(&self, key: ToolKey) -> Option<&OpenTool> {
        self.open.get(&key)
    }

    /// The tool with this key, as a hook or a header writes it.
    pub fn named_by(&self, key: Option<&str>) -> Option<&OpenTool> {
        self.get(key?.parse().ok()?)
    }

    /// Takes a tool out to work on it. One that stays open is then `put` back.
    pub fn take(&mut self, key: ToolKey) -> Option<OpenTool> {
        self.open.remove(&key)
    }

    pub fn with_call_id(&self, id: &str) -> Option<&OpenTool> {
        self.open.values().rfind(|tool| !id.is_empty() && tool.request.call_id == id)
    }

    /// The open calls on the branch that are a coding agent's means of changing files.
    pub fn writing_files(&self) -> impl Iterator<Item = &OpenTool> {
        let writes = |tool: &&OpenTool| {
            BuiltIn::named(&tool.step.name).is_some_and(|kind| kind != BuiltIn::Other)
        };
        self.open.values().rev().take(MOST_ASKED).filter(|tool| tool.placed).filter(writes)
    }

    /// The newest open call of a tool with this name.
    pub fn called(&self, name: &str) -> Option<&OpenTool> {
        self.open.values().rfind(|tool| tool.step.name == name)
    }

    pub fn note_ended(&mut self, tool: OpenTool) {
        self.ended.truncate(MOST_ASKED);
        self.ended.push_front(tool);
    }

    /// The ended tool that has one of `said`, the opening texts of a new conversation, as an
    /// argument.
    pub fn ended_with_task(&self, said: &[&str]) -> Option<&OpenTool> {
        self.ended.iter().find(|tool| {
            let mut values =
                tool.request.arguments.as_object().into_iter().flat_map(|it| it.values());
            values.any(|value| value.as_str().is_some_and(|task| said.contains(&task)))
        })
    }

    /// The newest call that started one of Codex's sub-agents under this name.
    pub fn with_task_name(&self, name: &str) -> Option<&OpenTool> {
        let mut newest = self.open.values().rev().chain(&self.ended);
        newest.find(|tool| tool.request.arguments["task_name"] == name)
    }

    pub fn place_all(&mut self, writer: &mut BranchWriter) {
        for tool in self.open.values_mut() {
            tool.place(writer);
        }
    }

    pub fn called_by(&self, caller: CallNumber) -> impl Iterator<Item = &OpenTool> {
        self.open.values().filter(move |tool| tool.request.caller == Some(caller))
    }

    /// The first call that ran under a hook in the recording, and has not in this run.
    pub fn first_unrun(&self) -> Option<RecordedStep> {
        let unseen = self.open.values().filter(|tool| tool.hook == HookState::Unseen);
        unseen.filter_map(OpenTool::unchanged).find(|it| it.step.has(Label::Hooked)).cloned()
    }

    /// The oldest of the tools with the greatest `rank`. A tool whose rank is `None` is left out.
    fn best<R: Ord>(&self, rank: impl Fn(&OpenTool) -> Option<R>) -> Option<ToolKey> {
        let ranked = self.open.iter().filter_map(|(key, tool)| Some((rank(tool)?, Reverse(*key))));
        ranked.max().map(|(_, Reverse(key))| key)
    }

    /// A client can start a tool before the stream that calls it has ended.
    pub fn started_early(&self, call: &ToolCall, conversation: Option<&str>) -> Option<ToolKey> {
        self.best(|tool| {
            let is_uncalled = tool.has_own_step()
                && tool.request.caller.is_none()
                && tool.may_be_in(conversation);
            (is_uncalled && !call.id.is_empty() && tool.request.call_id == call.id).then_some(())
        })
    }

    /// The running tool whose arguments hold a task in `said`, the opening texts of a new
    /// conversation.
    pub fn running_with_task(
        &self,
        said: &[&str],
        conversation: Option<&str>,
    ) -> Option<&OpenTool> {
        let is_called =
            |tool: &&OpenTool| tool.request.caller.is_some() && tool.may_be_in(conversation);
        let called = self.open.values().rev().filter(is_called);
        called.take(MOST_ASKED).find(|tool| holds_task(&tool.request.arguments, said))
    }

    /// The tools that may be running now. A hook knows that, and otherwise any that a reply called
    /// may.
    pub fn running(&self, conversation: Option<&str>) -> Vec<ToolKey> {
        let newest = |is_wanted: fn(&OpenTool) -> bool| -> Vec<_> {
            self.open
                .iter()
                .rev()
                .filter(|(_, tool)| is_wanted(tool) && tool.may_be_in(conversation))
                .map(|(key, _)| *key)
                .take(MOST_ASKED)
                .collect()
        };
        let mut keys = newest(|tool| {
            matches!(tool.hook, HookState::RunningInProgram | HookState::RunningInServer)
        });
        if keys.is_empty() {
            keys = newest(|tool| tool.hook == HookState::Unseen && tool.request.caller.is_some());
        }
        keys
    }

    pub fn any_runs_under_hook(&self) -> bool {
        let is_running = |tool: &OpenTool| {
            matches!(tool.hook, HookState::RunningInProgram | HookState::RunningInServer)
        };
        self.open.values().any(is_running)
    }

    /// Of these tools, the one with the most of its name and its arguments in the request.
    pub fn likeliest(&self, keys: &[ToolKey], request: &[u8]) -> Option<ToolKey> {
        if keys.len() < 2 {
            return keys.first().copied();
        }
        let request = String::from_utf8_lossy(request);
        keys.iter().copied().max_by_key(|key| {
            let tool = &self.open[key];
            let words =
                tool.step.name.split('_').filter(|word| word.len() > 3 && request.contains(word));
            (
                values_in(&tool.request.arguments, &request),
                words.count(),
                tool.request.caller,
                Reverse(*key),
            )
        })
    }

    /// Whether a running tool of another conversation fits the request as well as this one does.
    pub fn has_rival_in_other_conversation(&self, key: ToolKey, request: &[u8]) -> bool {
        let Some(tool) = self.get(key) else { return false };
        let request = String::from_utf8_lossy(request);
        let fit = |tool: &OpenTool| values_in(&tool.request.arguments, &request);
        let mut others = self.running(None).into_iter().filter_map(|key| self.get(key));
        others.any(|it| it.step.conversation != tool.step.conversation && fit(it) >= fit(tool))
    }

    pub fn running_in_program(&mut self, hooked: &HookedCall) -> Option<&mut OpenTool> {
        self.open.values_mut().find(|tool| {
            tool.hook == HookState::RunningInProgram
                && tool.may_be_in(hooked.conversation)
                && tool.is_named(hooked.name)
                && tool.request.arguments == *hooked.arguments
        })
    }

    /// The call in a reply that a hook is about. `had_these_arguments` says whether a tool's hook
    /// gave the same arguments in the recording.
    pub fn for_hook(
        &self,
        hooked: &HookedCall,
        had_these_arguments: impl Fn(&OpenTool) -> bool,
    ) -> Option<ToolKey> {
        self.best(|tool| {
            if tool.hook != HookState::Unseen {
                return None;
            }
            let caller = tool.request.caller?;
            let same_id = hooked.call_id == Some(&tool.request.call_id);
            if (!same_id && !tool.is_named(hooked.name)) || !tool.may_be_in(hooked.conversation) {
                return None;
            }
            let same_name = tool.step.name == hooked.name;
            let same_arguments =
                tool.request.arguments == *hooked.arguments || had_these_arguments(tool);
            let same_agent = hooked.agent.is_none_or(|agent| agent == tool.step.agent);
            Some((same_id, same_name, same_arguments, same_agent, caller))
        })
    }

    /// The tool whose result a request brings. `call` is the call that the request pairs it with.
    pub fn for_result(
        &self,
        link: &Link,
        call: Option<&ToolCall>,
        result: &ToolResult,
    ) -> Option<ToolKey> {
        let (id, name) = call.map_or((&result.id, &result.name), |call| (&call.id, &call.name));
        let continued = match link.earlier {
            Some((caller, _)) if !link.repeats => Some(caller),
            _ => None,
        };

        self.best(|tool| {
            let follows = continued == Some(tool.request.caller?);
            let same_id = !id.is_empty() && tool.request.call_id == *id;
            let same_name = tool.step.name == *name;
            let name_fits = same_name || name.is_empty();
            let lacks_id = id.is_empty() || tool.request.call_id.is_empty();
            let fits =
                if follows { same_id || (name_fits && lacks_id) } else { same_id && name_fits };
            let same_arguments =
                || call.is_some_and(|call| call.parsed() == tool.request.arguments);
            let fits = fits && tool.may_be_in(link.conversation_name.as_deref());
            fits.then(|| (follows, same_id, same_name, same_arguments()))
        })
    }
}
