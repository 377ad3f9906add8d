//! A recorded branch, indexed for running against it. Steps go by their numbers on the branch.

pub mod given_up;
pub mod joined;
pub mod prerequisites;
pub mod scope;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use super::coding::tools::BuiltIn;
use super::options::{RerunOptions, ToolPolicy};
use crate::analysis::effects::Effects;
use crate::base::error::Result;
use crate::store::Trace;
use crate::trace::{Branch, Kind, Label, Media, Step, StepId, ToolCall, attribute, results_of};

/// A step of the recording, and its number.
#[derive(Debug, Clone)]
pub struct RecordedStep {
    pub number: usize,
    pub step: Arc<Step>,
}

impl RecordedStep {
    /// Whether it is a model call that was read from a log, and so never passed through the proxy.
    pub fn is_logged_call(&self) -> bool {
        self.step.kind == Kind::Model && self.step.http.is_none()
    }
}

pub struct RecordedBranch {
    pub trace: Trace,
    pub branch: Branch,
    steps: Vec<Arc<Step>>,
    /// The number of each of `steps`, rising.
    numbers: Vec<usize>,
    /// The conversations that were loaded, if the branch has others.
    scope: Option<BTreeSet<String>>,
    /// The one test of a test file that the recording is cut down to.
    pub test: Option<String>,
    effects: OnceLock<Effects>,
    /// The newest stand-in for each step.
    by_origin: HashMap<StepId, usize>,
    /// The numbers of the steps that have a parent, by the origin of that parent.
    children: HashMap<StepId, Vec<usize>>,
    /// For each model call, the user steps that it was the first to carry.
    words: HashMap<usize, Vec<usize>>,
    /// The version that answered for each model name.
    pub versions: HashMap<String, String>,
    /// The model calls that a later one continues, by their origins.
    continued: HashSet<StepId>,
    /// The name of each conversation that calls a model, and the number of its first call.
    conversations: Vec<(String, usize)>,
    conversation_names: HashSet<String>,
    /// For each step, the number of the step that opened its conversation.
    openings: OnceLock<Vec<usize>>,
}

impl RecordedBranch {
    pub fn load(trace: &Trace, branch: &Branch) -> Self {
        let timeline = trace.timeline(branch.id);
        Self::of_steps(trace, branch, trace.steps(&timeline).map(|(_, step)| step).collect())
    }

    /// The steps need not be the branch's numbered ones. They go by their positions, from 1.
    pub fn of_steps(trace: &Trace, branch: &Branch, steps: Vec<Arc<Step>>) -> Self {
        Self::of_numbered_steps(trace, branch, (1..=steps.len()).collect(), steps)
    }

    fn of_numbered_steps(
        trace: &Trace,
        branch: &Branch,
        numbers: Vec<usize>,
        steps: Vec<Arc<Step>>,
    ) -> Self {
        let numbered = || numbers.iter().copied().zip(&steps);
        let by_origin: HashMap<_, usize> =
            numbered().map(|(number, step)| (step.origin(), number)).collect();
        let (mut children, mut words) = (HashMap::<_, Vec<_>>::default(), HashMap::default());
        let mut unheard: HashMap<_, Vec<usize>> = HashMap::default();
        let mut conversations = Vec::new();
        let mut conversation_names = HashSet::default();
        let origins: HashMap<_, _> = steps.iter().map(|step| (step.id, step.origin())).collect();
        for (number, step) in numbered() {
            if let Some(parent) = step.parent
                && by_origin.get(&step.origin()) == Some(&number)
            {
                let origin =
                    origins.get(&parent).copied().unwrap_or_else(|| trace.step(parent).origin());
                children.entry(origin).or_default().push(number);
            }
            let speaker = (&step.conversation, &step.agent);
            match step.kind {
                Kind::User => unheard.entry(speaker).or_default().push(number),
                Kind::Model => {
                    if let Some(said) = unheard.remove(&speaker) {
                        words.insert(number, said);
                    }
                    if let Some(name) = &step.conversation
                        && conversation_names.insert(name.clone())
                    {
                        conversations.push((name.clone(), number));
                    }
                }
                _ => {}
            }
        }
        let previous = steps.iter().filter_map(|step| step.previous);
        let continued = previous.map(|id| origins.get(&id).copied().unwrap_or(id)).collect();
        let versions = steps
            .iter()
            .filter(|step| step.kind == Kind::Model)
            .filter_map(|step| Some((step.name.clone(), step.version.clone()?)))
            .collect();
        Self {
            trace: trace.clone(),
            branch: branch.clone(),
            versions,
            by_origin,
            children,
            words,
            steps,
            numbers,
            scope: None,
            test: None,
            effects: OnceLock::new(),
            continued,
            conversations,
            conversation_names,
            openings: OnceLock::new(),
        }
    }

    pub fn effects(&self) -> &Effects {
        self.effects.get_or_init(|| Effects::of(&self.trace, self.branch.id))
    }

    fn position_of(&self, number: usize) -> Option<usize> {
        self.numbers.binary_search(&number).ok()
    }

    fn at(&self, position: usize) -> RecordedStep {
        RecordedStep { number: self.numbers[position], step: self.steps[position].clone() }
    }

    pub fn get(&self, number: usize) -> Option<RecordedStep> {
        self.position_of(number).map(|position| self.at(position))
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = RecordedStep> + '_ {
        self.after(0)
    }

    pub fn after(&self, number: usize) -> impl DoubleEndedIterator<Item = RecordedStep> + '_ {
        let first = self.numbers.partition_point(|own| *own <= number);
        (first..self.steps.len()).map(|position| self.at(position))
    }

    pub fn model_calls_after(&self, number: usize) -> impl Iterator<Item = RecordedStep> + '_ {
        self.after(number).filter(|call| call.step.kind == Kind::Model)
    }

    /// The name of each conversation that calls a model, and the number of its first call.
    pub fn conversation_names(&self) -> &[(String, usize)] {
        &self.conversations
    }

    /// The name of the branch's conversation, if it is a copy of one out of a run of several.
    pub fn only_conversation(&self) -> Option<&str> {
        let mut ancestry = self.trace.ancestry(self.branch.id);
        ancestry.find_map(|it| it.attributes.get(attribute::ONLY_CONVERSATION)).map(String::as_str)
    }

    pub fn has_conversation(&self, name: &str) -> bool {
        self.conversation_names.contains(name)
    }

    /// How many model calls the agent of `step` made in its conversation before the step with this
    /// number, retries aside.
    pub fn turns_before(&self, step: &Step, number: usize) -> usize {
        let earlier = self.model_calls_after(0).take_while(|call| call.number < number);
        earlier
            .filter(|call| call.step.has_same_agent(step) && !call.step.has(Label::Retry))
            .count()
    }

    /// What stands on this branch for the step with this id.
    pub fn standing_for(&self, step: StepId) -> Option<RecordedStep> {
        let number = self
            .by_origin
            .get(&step)
            .or_else(|| self.by_origin.get(&self.trace.step(step).origin()));
        self.get(*number?)
    }

    /// Whether a later model call continues the one with this id.
    pub fn is_continued(&self, call: StepId) -> bool {
        self.standing_for(call).is_some_and(|call| self.continued.contains(&call.step.origin()))
    }

    pub fn children(&self, step: &Step) -> impl Iterator<Item = RecordedStep> + use<'_> {
        self.children
            .get(&step.origin())
            .into_iter()
            .flatten()
            .filter_map(|number| self.get(*number))
    }

    /// The user steps that this model call was the first to carry.
    pub fn words_for(&self, call: usize) -> impl Iterator<Item = RecordedStep> + '_ {
        self.words.get(&call).into_iter().flatten().filter_map(|number| self.get(*number))
    }

    /// The user's next turn with the agent of `step`: the call that heard it, and its steps.
    pub fn next_words(&self, step: &Step, after: usize) -> Option<(usize, Vec<RecordedStep>)> {
        let is_its_turn =
            |call: &RecordedStep| call.step.has_same_agent(step) && !call.step.has(Label::Retry);
        for call in self.model_calls_after(after).filter(is_its_turn) {
            // A call that continues nothing opens another conversation.
            call.step.previous?;
            let words: Vec<_> = self.words_for(call.number).collect();
            if !words.is_empty() {
                return Some((call.number, words));
            }
        }
        None
    }

    /// The recorded step of each of `calls`, which `parent` made.
    pub fn tools_of<'a>(
        &self,
        parent: &Step,
        calls: impl Iterator<Item = &'a ToolCall>,
    ) -> Vec<Option<RecordedStep>> {
        let mut tools: Vec<_> =
            self.children(parent).filter(|child| child.step.kind == Kind::Tool).collect();
        tools.retain(|tool| tool.step.call_id.is_some() || !tool.step.has(Label::Hooked));
        // Forks place steps as they complete, but the first of each was made in the reply's order.
        tools.sort_by_key(|tool| tool.step.origin());
        let mut take = |call: &ToolCall| {
            let named = |tool: &RecordedStep| tool.step.name == call.name;
            let same = |tool: &RecordedStep| {
                named(tool) && tool.step.call_id.as_deref().unwrap_or_default() == call.id
            };
            let index = tools.iter().position(same).or_else(|| tools.iter().position(named))?;
            Some(tools.remove(index))
        };
        calls.map(&mut take).collect()
    }

    /// The model call whose reply made this tool call, and the call's position in that reply.
    pub fn caller_of(&self, tool: &RecordedStep) -> Result<Option<(RecordedStep, usize)>> {
        let parent = tool.step.parent.and_then(|parent| self.standing_for(parent));
        let Some(parent) =
            parent.filter(|parent| parent.step.kind == Kind::Model && parent.step.output.is_some())
        else {
            return Ok(None);
        };
        let reply = self.trace.response(&parent.step)?.decode();
        let is_it = |step: &Option<RecordedStep>| {
            step.as_ref().is_some_and(|step| step.step.origin() == tool.step.origin())
        };
        Ok(self
            .tools_of(&parent.step, reply.calls())
            .iter()
            .position(is_it)
            .map(|index| (parent, index)))
    }

    /// In a log, the call whose reply `at` answers in words, not as the result of a tool call.
    pub fn answered_in_words(&self, at: &RecordedStep) -> Option<RecordedStep> {
        let is_own_call =
            |it: &RecordedStep| it.step.kind == Kind::Model && it.step.has_same_agent(&at.step);
        let call = match at.step.kind {
            Kind::Tool => self.standing_for(at.step.parent?)?,
            Kind::User => (1..at.number).rev().filter_map(|it| self.get(it)).find(is_own_call)?,
            _ => return None,
        };
        let reply = self.trace.reply(&call.step).ok()??;
        (call.is_logged_call() && reply.calls().next().is_none()).then_some(call)
    }

    /// The model call of the same agent before this one.
    pub fn call_before(&self, call: &RecordedStep) -> Option<RecordedStep> {
        let linked = call.step.previous.and_then(|previous| self.standing_for(previous));
        linked.or_else(|| {
            let mut earlier = (1..call.number).rev().filter_map(|number| self.get(number));
            earlier.find(|it| it.step.kind == Kind::Model && it.step.has_same_agent(&call.step))
        })
    }

    /// The model call that is the first to see what happened at `at`.
    pub fn next_call(&self, at: &RecordedStep) -> Option<RecordedStep> {
        let parent = match at.step.parent {
            Some(parent) if at.step.kind == Kind::Tool => self.standing_for(parent),
            _ => None,
        };
        let continues = |call: &RecordedStep| {
            let previous = call.step.previous.and_then(|previous| self.standing_for(previous));
            previous
                .zip(parent.as_ref())
                .is_some_and(|(previous, parent)| previous.number == parent.number)
        };
        let later = || self.model_calls_after(at.number);
        let linked = if parent.is_some() { later().find(continues) } else { None };
        let own = linked.or_else(|| later().find(|call| call.step.has_same_agent(&at.step)));
        // In the log of a group chat, words go by the name of a speaker who may call no model.
        own.or_else(|| {
            later().next().filter(|call| at.step.kind == Kind::User && call.is_logged_call())
        })
    }

    /// The images and documents in a tool's result. Only the request that carried it holds them.
    pub fn media_of(&self, tool: &RecordedStep) -> Vec<Media> {
        let found = || {
            let context = self.trace.request(&self.next_call(tool)?.step).ok()?.decode().ok()?;
            let id = tool.step.call_id.as_ref()?;
            let text = self.trace.text(tool.step.output).ok()?;
            let mut results = context.messages.iter().rev().flat_map(|m| results_of(&m.parts));
            let result = results.find(|result| {
                if result.id.is_empty() { result.text == text } else { result.id == *id }
            })?;
            Some(result.media.clone())
        };
        found().unwrap_or_default()
    }

    /// The kind of a coding agent's own tool, if a rerun with these options keeps this call's
    /// result. A tool that runs a sub-agent is entered, so that the sub-agent's calls are replayed.
    pub fn as_frozen_built_in(&self, tool: &Step, options: &RerunOptions) -> Option<BuiltIn> {
        let is_frozen = tool.output.is_some()
            && !tool.has(Label::Hooked)
            && !options.policy(&tool.name).always_runs()
            && !self.children(tool).any(|child| child.step.kind == Kind::Model);
        if is_frozen { BuiltIn::named(&tool.name) } else { None }
    }

    /// Whether this call may run again though its tool is frozen. It may not if the user gave the
    /// tool a policy, or if it opened a connection, which a rerun cannot replay.
    pub fn may_run_again(&self, tool: &RecordedStep, options: &RerunOptions) -> bool {
        let name = &tool.step.name;
        options.policy(name) == ToolPolicy::Frozen
            && !options.names_tool(name)
            && !self.effects().under(tool.number).any(|it| it.step.is(attribute::CONNECTION))
    }

    /// Whether `inner` happened inside the tool `outer`.
    pub fn is_inside(&self, inner: &Step, outer: &Step) -> bool {
        let parent = |step: &Step| self.standing_for(step.parent?);
        let ancestors = std::iter::successors(parent(inner), |child| {
            parent(&child.step).filter(|parent| parent.number < child.number)
        });
        ancestors.into_iter().any(|ancestor| ancestor.step.origin() == outer.origin())
    }

    /// The number of the step that opened the conversation which holds the step numbered `number`.
    /// A sub-agent's steps belong to the conversation of its lead.
    pub fn opening_of(&self, number: usize) -> usize {
        let openings = self.openings.get_or_init(|| {
            let mut openings = Vec::with_capacity(self.steps.len());
            for RecordedStep { number, step } in self.all() {
                let earlier = step.previous.or(step.parent).and_then(|id| self.standing_for(id));
                let inherited =
                    earlier.and_then(|earlier| openings.get(self.position_of(earlier.number)?));
                openings.push(inherited.copied().unwrap_or(number));
            }
            openings
        });
        self.position_of(number).map_or(number, |position| openings[position])
    }

    /// The openings of the conversations that do not build on this one: those of the same agent, as
    /// in a server or a test file, those that waited for a model while this one did, and those that
    /// took turns with it. Any other may be a stage of the same work, which reads what this wrote.
    pub fn independent_of(&self, opening: usize) -> HashSet<usize> {
        let (own, others): (Vec<_>, Vec<_>) =
            self.model_calls_after(0).partition(|call| self.opening_of(call.number) == opening);
        let own_spans: Vec<_> = own.iter().filter_map(|it| it.step.time_span()).collect();
        let agent = own.first().map(|call| &call.step.agent);
        let name = own.first().and_then(|call| call.step.conversation.as_ref());
        let has_own_call_in = |numbers: Range<usize>| {
            let next = own.get(own.partition_point(|call| call.number < numbers.start));
            next.is_some_and(|call| numbers.contains(&call.number))
        };
        let mut independent = HashSet::default();
        let mut called_meanwhile = HashSet::default();
        for call in others {
            let other = self.opening_of(call.number);
            if has_own_call_in(0..call.number) && has_own_call_in(call.number..usize::MAX) {
                called_meanwhile.insert(other);
            }
            let takes_turns =
                called_meanwhile.contains(&other) && has_own_call_in(other..call.number);
            let overlaps = |span: Range<i64>| {
                own_spans.iter().any(|own| own.start < span.end && span.start < own.end)
            };
            let has_same_agent = other == call.number && agent == Some(&call.step.agent);
            let is_other_user =
                name.zip(call.step.conversation.as_ref()).is_some_and(|(own, other)| own != other);
            if is_other_user
                || has_same_agent
                || takes_turns
                || call.step.time_span().is_some_and(overlaps)
            {
                independent.insert(other);
            }
        }
        independent
    }

    /// The steps that happened inside a tool, however deep, in order.
    pub fn steps_inside(&self, tool: &Step) -> Vec<RecordedStep> {
        let mut inside: Vec<_> = self.children(tool).collect();
        let mut next = 0;
        while let Some(outer) = inside.get(next).cloned() {
            inside.extend(self.children(&outer.step).filter(|child| child.number > outer.number));
            next += 1;
        }
        inside.sort_by_key(|step| step.number);
        inside
    }

    /// All that the program read from its standard input, on this branch and those before it.
    pub fn input(&self) -> Result<Vec<u8>> {
        let mut input = Vec::new();
        for branch in self.trace.ancestry(self.branch.id) {
            input.splice(..0, self.trace.stdin(branch.id)?.concat());
        }
        Ok(input)
    }
}

/// Small recordings for the engine's unit tests.
#[cfg(test)]
pub mod fixture;
