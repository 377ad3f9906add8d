//! Which steps belong to which conversation, from the index alone, and the view of just one.

use std::ops::ControlFlow;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::reader::Trace;
use super::record::StepRange;
use super::timeline::Timeline;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::trace::*;

/// An error lists at most this many conversations.
const MOST_NAMED: usize = 6;

/// The steps that one conversation has on a branch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Conversation {
    pub name: String,
    /// The steps' numbers, in rising order. There is at least one.
    pub steps: Vec<usize>,
}

/// What a trace shows where it is narrowed to one conversation.
#[derive(Clone)]
pub(super) struct Narrowing {
    name: String,
    /// The conversation's steps on all branches, and its effects, sorted.
    steps: Vec<StepId>,
    /// The runs that hold the conversation, and their forks at its steps.
    pub branches: Vec<Branch>,
    pub annotations: Vec<Annotation>,
}

/// Whether `branch` is the run of a service. Its files and requests may then be any user's, even if
/// only one user talked to a model.
fn serves_users(branch: &Branch) -> bool {
    let has = |key| branch.attributes.contains_key(key);
    branch.fork.is_none() && has(attribute::SERVING_SINCE) && !has(attribute::ONLY_CONVERSATION)
}

impl Narrowing {
    pub fn of(whole: &Trace, name: &str) -> Self {
        let mut steps = Vec::new();
        let _ = whole.visit_conversations(&whole.all_steps(), |conversation, id| {
            if conversation == name {
                steps.push(id);
            }
            ControlFlow::Continue(())
        });
        steps.sort_unstable();
        steps.dedup();
        let holds = |id: &StepId| steps.binary_search(id).is_ok();
        let mut branches = Vec::new();
        let mut kept = HashSet::default();
        for branch in whole.branches() {
            let belongs = match &branch.fork {
                Some(fork) => kept.contains(&fork.parent) && holds(&fork.at),
                None => {
                    let timeline = whole.timeline(branch.id);
                    steps.iter().any(|id| timeline.number_of(*id).is_some())
                }
            };
            if belongs {
                kept.insert(branch.id);
                branches.push(branch.clone());
            }
        }
        // A note on a whole run, or an experiment's journal, may quote any of its users.
        let is_own = |annotation: &&Annotation| match (&annotation.content, &annotation.step) {
            (Remark::Data { .. }, None) => false,
            (_, Some(step)) => holds(step),
            (_, None) => branches.iter().any(|it| it.id == annotation.branch && it.fork.is_some()),
        };
        let annotations = whole.annotations().iter().filter(is_own).cloned().collect();
        Self { name: name.into(), steps, branches, annotations }
    }

    /// The conversation's part of a timeline.
    pub fn part_of(&self, whole: &Timeline) -> Timeline {
        let numbered = self.steps.iter().filter_map(|id| Some((whole.number_of(*id)?, *id)));
        let mut numbered: Vec<_> = numbered.collect();
        numbered.sort_unstable();
        let mut part = Timeline::default();
        for (number, id) in numbered {
            part.push_after(number - 1, StepRange(id, 1));
        }
        part
    }
}

impl Trace {
    /// The trace as if it held only this conversation, under the same step numbers. It leaves out
    /// whatever may be another user's: standard input, files, and the steps of no conversation.
    /// It is for reading and copying. A rerun needs the `whole` trace.
    #[must_use]
    pub fn only(&self, conversation: &str) -> Self {
        let mut view = self.whole();
        // Where there is no other conversation, all that a run holds belongs to the one.
        let is_service = view.branches().iter().any(serves_users);
        if is_service || view.holds_other_than(&view.all_steps(), Some(conversation)) {
            view.narrowing = Some(Arc::new(Narrowing::of(&view, conversation)));
        }
        view
    }

    /// A narrowed trace that shows these steps or effects too.
    #[must_use]
    pub fn with_steps(&self, steps: impl IntoIterator<Item = StepId>) -> Self {
        let mut view = self.clone();
        if let Some(narrowing) = view.narrowing.as_mut().map(Arc::make_mut) {
            narrowing.steps.extend(steps);
            narrowing.steps.sort_unstable();
            narrowing.steps.dedup();
        }
        view
    }

    /// How `branch` ended. A copy of one conversation gets no reason, which could quote another user.
    pub fn ending_to_share(&self, branch: &Branch) -> Option<Ending> {
        let mut ending = branch.ending.clone()?;
        if let Ending::Diverged { reason }
        | Ending::Failed { reason }
        | Ending::Held { what: reason, .. } = &mut ending
            && self.conversation().is_some()
        {
            *reason = "(left out of this copy)".into();
        }
        Some(ending)
    }

    /// Undoes `only`.
    #[must_use]
    pub fn whole(&self) -> Self {
        let mut whole = self.clone();
        whole.narrowing = None;
        whole
    }

    /// The conversation that this view is narrowed to, if any.
    pub fn conversation(&self) -> Option<&str> {
        self.narrowing.as_ref().map(|narrowing| narrowing.name.as_str())
    }

    /// Only the conversation of the step with this number, if `branch` has several.
    #[must_use]
    pub fn around(&self, branch: BranchId, number: usize) -> Self {
        self.around_step(branch, self.timeline(branch).get(number))
    }

    /// Only the conversation that `branch` was forked in, if it is a fork of a run of several.
    #[must_use]
    pub fn around_fork(&self, branch: &Branch) -> Self {
        self.around_step(branch.id, branch.fork.as_ref().map(|fork| fork.at))
    }

    /// The part of this trace to compare with `other`, on the branch with this name: the same
    /// conversation, if `other` shows one and the branch has several.
    pub fn beside(&self, other: &Self, branch: Option<&str>) -> Result<Self> {
        if self.narrowing.is_some() {
            return Ok(self.clone());
        }
        let Some(name) = other.conversation() else {
            return Ok(self.clone());
        };
        let timeline = self.timeline(self.pick_branch(branch)?.id);
        if !self.has_several_conversations(&timeline) {
            return Ok(self.clone());
        }
        if self.conversation_steps(&timeline, name).is_empty() {
            return Err(Error::new(format!(
                "{} has no conversation `{name}`",
                self.path().display()
            ))
            .hint("`retake diff` takes another name for it in --conversation-b"));
        }
        Ok(self.only(name))
    }

    fn around_step(&self, branch: BranchId, step: Option<StepId>) -> Self {
        if self.narrowing.is_some() {
            return self.clone();
        }
        let step = step.map(|id| self.step(id));
        let Some(name) = step.as_ref().and_then(|step| step.conversation.as_deref()) else {
            return self.clone();
        };
        // A fork may end before any other user speaks, and still start from files that hold them.
        let has_others = |it: &Branch| {
            serves_users(it) || self.holds_other_than(&self.timeline(it.id), Some(name))
        };
        if self.ancestry(branch).any(has_others) { self.only(name) } else { self.clone() }
    }

    /// Says so if the branch has separate histories that only a guess made one conversation.
    pub fn note_on_joined_histories(&self, branch: BranchId) -> Option<String> {
        let mut histories = HashMap::<String, usize>::default();
        for (_, step) in self.steps(&self.timeline(branch)) {
            let opens_history = step.kind == Kind::Model
                && step.http.is_some()
                && step.previous.is_none()
                && step.parent.is_none()
                && step.agent != HELPER_AGENT
                && !step.has(Label::Retry);
            if let Some(name) = &step.conversation
                && opens_history
                && !is_named_conversation(name)
            {
                *histories.entry(name.clone()).or_default() += 1;
            }
        }
        let count = histories.into_values().max().filter(|count| *count > 1)?;
        Some(format!(
            "{count} separate histories that Retake guessed to be one user's; if they are several \
             users', name the conversations and record again"
        ))
    }

    /// How many earlier conversations of `branch` opened with the very request that this view's did.
    pub(super) fn same_openings(&self, branch: BranchId) -> usize {
        let whole = self.whole();
        let timeline = whole.timeline(branch);
        let opening_of = |conversation: &Conversation| {
            let mut steps = conversation.steps.iter().filter_map(|it| timeline.get(*it));
            let call =
                steps.find_map(|id| Some(whole.step(id)).filter(|it| it.kind == Kind::Model))?;
            whole.body(call.agent_input()?).ok()
        };
        let mut all = whole.conversations(&timeline);
        all.retain(|conversation| !is_named_conversation(&conversation.name));
        let Some(own) = all.iter().position(|it| Some(it.name.as_str()) == self.conversation())
        else {
            return 0;
        };
        let opening = opening_of(&all[own]);
        all[..own]
            .iter()
            .filter(|earlier| opening.is_some() && opening_of(earlier) == opening)
            .count()
    }

    pub fn has_several_conversations(&self, timeline: &Timeline) -> bool {
        self.holds_other_than(timeline, None)
    }

    /// Whether `timeline` holds a conversation other than `conversation`. With `None`, this asks
    /// whether it holds more than one.
    fn holds_other_than(&self, timeline: &Timeline, conversation: Option<&str>) -> bool {
        let mut known = conversation;
        let other = self.visit_conversations(timeline, |name, id| {
            if known != Some(name) && timeline.number_of(id).is_some() {
                if known.is_some() {
                    return ControlFlow::Break(());
                }
                known = Some(name);
            }
            ControlFlow::Continue(())
        });
        other.is_break()
    }

    /// The conversation with this name, or else the only one whose name holds it.
    pub fn find_conversation(&self, given: &str) -> Result<String> {
        let roots = self.branches().iter().filter(|branch| branch.fork.is_none());
        let mut all: Vec<_> =
            roots.flat_map(|root| self.conversations(&self.timeline(root.id))).collect();
        let mut seen = HashSet::default();
        all.retain(|conversation| seen.insert(conversation.name.clone()));
        let names = || all.iter().map(|conversation| conversation.name.as_str());
        let alike: Vec<_> = names().filter(|name| name.contains(given)).collect();
        let (problem, offered) = match alike[..] {
            _ if alike.contains(&given) => return Ok(given.into()),
            [only] => return Ok(only.into()),
            [] => ("no conversation is called", names().collect()),
            _ => ("several conversations are called like", alike),
        };
        let list = format!("`retake conversations {}`", self.path().display());
        let first: Vec<_> = offered.iter().take(MOST_NAMED).map(|it| one_line(it, 48)).collect();
        let hint = match offered.len() {
            0 => "no step of this trace belongs to one".into(),
            1..=MOST_NAMED => format!("choose one of {}", first.join(", ")),
            count => format!("{list} lists all {count}, such as {}", first.join(", ")),
        };
        Err(Error::new(format!("{problem} `{}`", one_line(given, 80))).hint(hint))
    }

    /// The conversations of `timeline`, in the order in which they start. No step is decoded.
    pub fn conversations(&self, timeline: &Timeline) -> Vec<Conversation> {
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::default();
        let _ = self.visit_conversations(timeline, |name, id| {
            if let Some(number) = timeline.number_of(id) {
                by_name.entry(name).or_default().push(number);
            }
            ControlFlow::Continue(())
        });
        let mut conversations = Vec::with_capacity(by_name.len());
        for (name, mut steps) in by_name {
            steps.sort_unstable();
            steps.dedup();
            conversations.push(Conversation { name: name.into(), steps });
        }
        conversations.sort_unstable_by_key(|conversation| conversation.steps[0]);
        conversations
    }

    /// The numbers of the steps that the conversation has on `timeline`. No step is decoded.
    pub fn conversation_steps(&self, timeline: &Timeline, name: &str) -> Vec<usize> {
        let mut numbers = Vec::new();
        let _ = self.visit_conversations(timeline, |conversation, id| {
            if conversation == name {
                numbers.extend(timeline.number_of(id));
            }
            ControlFlow::Continue(())
        });
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    /// The numbers of the steps on `timeline` that belong to no conversation. No step is decoded.
    pub fn steps_of_no_conversation(&self, timeline: &Timeline) -> Vec<usize> {
        let mut ids = Vec::new();
        for (&writer, entries) in &self.index.segments {
            for summary in entries.iter().map(|entry| &entry.summary) {
                let first = summary.first.steps;
                let mut is_owned = vec![false; summary.next.steps.saturating_sub(first) as usize];
                for count in summary.conversations.values().flatten() {
                    if let Some(owned) = is_owned.get_mut(*count as usize) {
                        *owned = true;
                    }
                }
                let unowned =
                    (first..summary.next.steps).zip(is_owned).filter(|(_, is_owned)| !is_owned);
                ids.extend(unowned.map(|(seq, _)| StepId { writer, seq }));
            }
        }
        let late = &self.index.late;
        ids.retain(|id| !late.contains_key(id));
        ids.extend(late.iter().filter(|(_, step)| step.conversation.is_none()).map(|(id, _)| *id));
        let mut numbers: Vec<_> = ids.into_iter().filter_map(|id| timeline.number_of(id)).collect();
        numbers.sort_unstable();
        numbers
    }

    /// Visits each step that has a conversation, in the segments that `timeline` has steps in.
    fn visit_conversations<'a>(
        &'a self,
        timeline: &Timeline,
        mut visit: impl FnMut(&'a str, StepId) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let merged = |id, name: &'a str| self.merge_of(id, name).map_or(name, |it| &it.into);
        for (&writer, entries) in &self.index.segments {
            for summary in entries.iter().map(|entry| &entry.summary) {
                let first = StepId { writer, seq: summary.first.steps };
                let ids = first..StepId { writer, seq: summary.next.steps.max(first.seq) };
                if timeline.range_among(ids.clone()).is_none() {
                    continue;
                }
                for (name, counts) in &summary.conversations {
                    let name = merged(first, name);
                    for count in counts {
                        let id = StepId { writer, seq: first.seq.saturating_add(*count) };
                        // A step's last version decides, and the late ones follow below.
                        if !self.index.late.contains_key(&id) {
                            visit(name, id)?;
                        }
                    }
                }
                for (&id, step) in self.index.late.range(ids) {
                    if let Some(name) = &step.conversation {
                        visit(merged(id, name), id)?;
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// The merge that moves the step with this id out of the conversation that is stored with it.
    pub(super) fn merge_of(&self, step: StepId, conversation: &str) -> Option<&Merge> {
        self.index.merges.get(&step.writer)?.get(conversation)
    }
}
