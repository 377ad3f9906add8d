//! Links each request to the call that it continues, and gives its items lasting identities.
//!
//! Agents trim, summarise and rewrite their history, and several may share a prompt, so a request
//! is linked to the earlier call that explains most of it, not by a common prefix.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use foldhash::HashMap;

use super::items::{self, Item, ItemKind, Key, align, common_suffix};
use crate::base::hash;
use crate::trace::{BodyId, Context, Part, Reply, Step, StepId, ToolCall};

/// So many calls are remembered, with so many items in all. The oldest are forgotten first.
const MOST_CALLS: usize = 16384;
const MOST_ITEMS: usize = 1 << 20;
/// So many calls that something has continued are remembered, since they may branch again.
const MOST_CONTINUED: usize = 32;
/// A request is compared with so many of the newest calls that it may continue.
const MOST_COMPARED: usize = 1024 + MOST_CONTINUED;
/// How many recent calls are tried as the start of a prompt that grows in place.
const GROWN_CANDIDATES: usize = 16;

/// An item's identity, which is the same in every request that carries the item.
pub type ItemId = u64;
/// The proxy's number for a call.
pub type CallNumber = u64;

/// One history and the sub-agents that its tools start, named after the call that opened it. A
/// conversation as it is stored can hold several, such as the stages of a pipeline.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ConversationId(pub CallNumber);

/// What a call passes on to those that continue it.
#[derive(Debug, Clone, Default)]
pub struct Thread {
    pub step: StepId,
    pub previous: Option<StepId>,
    pub parent: Option<StepId>,
    pub input: Option<BodyId>,
    pub agent: String,
    pub conversation: ConversationId,
    /// The name of the conversation that its step is stored with.
    pub conversation_name: Option<String>,
    /// Whether the reply came from a model, and not from the recording.
    pub live: bool,
    /// How many edits the model had seen when it replied.
    pub edits_seen: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Failed,
    Answered,
    Continued,
}

/// A call that a later request may continue.
struct KnownCall {
    thread: Thread,
    state: State,
    keys: Vec<Key>,
    ids: Vec<ItemId>,
    system: u64,
    /// The length of its last item's text.
    last_text_length: usize,
    reply_text: u64,
    /// The id and name of each call in its reply, and a hash of the arguments.
    reply_calls: Vec<(String, String, u64)>,
}

pub struct Link {
    /// The call that this one continues or repeats.
    pub earlier: Option<(CallNumber, Thread)>,
    /// Whether the request is the `earlier` call again.
    pub repeats: bool,
    /// Whether the request repeats a call that failed.
    pub retries: bool,
    pub items: Vec<Item>,
    pub ids: Vec<ItemId>,
    /// The name of the request's conversation, as far as it is known.
    pub conversation_name: Option<String>,
    first_fresh: ItemId,
    system: u64,
}

impl Link {
    /// The link of a request that continues no other. Each item's id is its position.
    pub fn alone(context: &Context) -> Self {
        let items = items::items(context);
        let ids = (0..items.len() as ItemId).collect();
        Self {
            earlier: None,
            repeats: false,
            retries: false,
            items,
            ids,
            conversation_name: None,
            first_fresh: 0,
            system: 0,
        }
    }

    /// Whether the request may be of the same conversation as `step`.
    pub fn may_share_conversation(&self, step: &Step) -> bool {
        let names = self.conversation_name.as_ref().zip(step.conversation.as_ref());
        names.is_none_or(|(own, other)| own == other)
    }

    pub fn thread(&self) -> Option<&Thread> {
        self.earlier.as_ref().map(|(_, thread)| thread)
    }

    /// The call whose reply this request follows.
    pub fn previous(&self) -> Option<StepId> {
        self.thread()
            .and_then(|thread| if self.repeats { thread.previous } else { Some(thread.step) })
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = (ItemId, &Item)> + Clone {
        self.ids.iter().copied().zip(&self.items)
    }

    /// The items that no earlier request carried.
    pub fn fresh(&self) -> impl DoubleEndedIterator<Item = (ItemId, &Item)> + Clone {
        self.all().filter(|(id, _)| *id >= self.first_fresh)
    }

    /// What the user has said since the model last spoke.
    pub fn new_words(&self) -> impl Iterator<Item = (ItemId, &Item)> {
        let start = last_reply(&self.items).end;
        self.all()
            .skip(start)
            .filter(|(id, item)| *id >= self.first_fresh && item.key.kind == ItemKind::Said)
    }
}

fn last_reply(items: &[Item]) -> Range<usize> {
    let replied = |item: &Item| item.key.kind == ItemKind::Replied;
    let end = items.iter().rposition(replied).map_or(0, |last| last + 1);
    items[..end].iter().rposition(|item| !replied(item)).map_or(0, |before| before + 1)..end
}

fn arguments_hash(call: &ToolCall) -> u64 {
    hash(call.parsed().to_string())
}

/// A request, as far as linking looks at it.
struct RequestOutline<'a> {
    keys: &'a [Key],
    system: u64,
    reply: Range<usize>,
    reply_text: u64,
    reply_calls: Vec<(&'a ToolCall, u64)>,
}

/// How well an earlier call explains a request. The fields are compared in order, and the greatest
/// fit is the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    explained: usize,
    agrees_from: Reverse<usize>,
    same_system: bool,
    same_reply: bool,
    awaited: bool,
    repeats: bool,
    /// Where the earlier request's items end in this one.
    reach: usize,
}

impl KnownCall {
    /// Whether the request's last reply is this call's, and whether it is so to the letter.
    fn echoed_by(&self, seen: &RequestOutline) -> (bool, bool) {
        if !matches!(self.state, State::Answered | State::Continued) || seen.reply.is_empty() {
            return (false, false);
        }
        if seen.reply_calls.is_empty() {
            let same = self.reply_text == seen.reply_text;
            return (same, same);
        }
        let mut echoes = seen
            .reply_calls
            .iter()
            .flat_map(|(call, arguments)| {
                let same = |(id, name, _): &&(String, String, u64)| {
                    *name == call.name && (id.is_empty() || call.id.is_empty() || *id == call.id)
                };
                self.reply_calls.iter().filter(same).map(move |known| known.2 == *arguments)
            })
            .peekable();
        (echoes.peek().is_some(), echoes.any(|same| same))
    }

    /// Whether the request's last reply, with the question before it, was in this call's request
    /// too. It is then an example in a prompt, though this call may have replied the same.
    fn had_as_example(&self, seen: &RequestOutline) -> bool {
        let start = &seen.keys[..seen.reply.end];
        self.keys.starts_with(start) && start.iter().any(|key| key.kind == ItemKind::Said)
    }

    fn fit(&self, seen: &RequestOutline, reach: usize) -> Option<Fit> {
        let (echoed, same_reply) = self.echoed_by(seen);
        let echoed = echoed && reach <= seen.reply.start;
        let run = common_suffix(&self.keys, seen.keys.get(..reach)?);
        let same_system = self.system == seen.system;
        let repeats = reach == seen.keys.len();
        let spoken = |keys: &[Key]| keys.iter().filter(|key| key.kind != ItemKind::System).count();
        let plausible = match (repeats, echoed) {
            // A window that slides over a loop looks the same each time, yet has moved on.
            (true, _) if same_reply && self.state == State::Answered => false,
            // An opening request that was answered is asked afresh, not repeated.
            (true, _) => {
                same_system
                    && run == reach
                    && (self.state == State::Failed || self.thread.previous.is_some())
            }
            (false, true) => run > 0 || (reach == seen.reply.start && !self.had_as_example(seen)),
            (false, false) if run == 0 || self.state == State::Waiting => false,
            (false, false) => {
                let enough = spoken(&self.keys).clamp(1, 2);
                (same_system || reach < seen.reply.end)
                    && spoken(&seen.keys[reach - run..reach]) >= enough
            }
        };
        plausible.then_some(Fit {
            explained: if repeats || echoed { seen.keys.len() } else { reach },
            agrees_from: Reverse(spoken(&seen.keys[..reach - run])),
            same_system,
            same_reply: repeats || same_reply,
            awaited: self.state == if repeats { State::Failed } else { State::Answered },
            repeats,
            reach,
        })
    }

    /// Whether `text` is this call's last text with more added.
    fn grew_into(&self, text: &str) -> bool {
        if self.state != State::Answered
            || self.last_text_length == 0
            || self.last_text_length >= text.len()
        {
            return false;
        }
        let Some(start) = text.get(..self.last_text_length) else { return false };
        self.keys.last() == Some(&Key { kind: ItemKind::Said, hash: hash(start) })
    }
}

#[derive(Default)]
pub struct CallTracker {
    calls: BTreeMap<CallNumber, KnownCall>,
    /// The keys of `calls`, by the name of their conversation.
    by_conversation: HashMap<String, BTreeSet<CallNumber>>,
    /// How many items `calls` hold.
    items: usize,
    continued: VecDeque<CallNumber>,
    next_id: ItemId,
    /// Results that have an id of their own, which can come back after leaving a context.
    /// Each is kept with a hash of its conversation's name.
    results: HashMap<(u64, Key), ItemId>,
}

impl CallTracker {
    /// The calls of the conversation with this name, or of all, from the newest back.
    fn newest(&self, conversation: Option<&str>) -> impl Iterator<Item = (CallNumber, &KnownCall)> {
        let all = conversation.is_none().then(|| self.calls.iter().rev());
        let own = conversation.and_then(|name| self.by_conversation.get(name));
        let own = own.into_iter().flatten().rev().filter_map(|call| self.calls.get_key_value(call));
        all.into_iter().flatten().chain(own).map(|(call, known)| (*call, known)).take(MOST_COMPARED)
    }

    fn forget(&mut self, call: CallNumber) {
        let Some(known) = self.calls.remove(&call) else { return };
        self.items -= known.keys.len();
        if let Some(name) = &known.thread.conversation_name
            && let Some(calls) = self.by_conversation.get_mut(name)
        {
            calls.remove(&call);
            if calls.is_empty() {
                self.by_conversation.remove(name);
            }
        }
    }

    /// `after` is the call that the request itself names as its history. A request that names its
    /// `conversation` is linked only to a call of that one.
    pub fn link(
        &mut self,
        context: &Context,
        after: Option<CallNumber>,
        conversation: Option<&str>,
    ) -> Link {
        let items = items::items(context);
        let keys = items::keys(&items);
        let reply = last_reply(&items);
        let parts = || items[reply.clone()].iter().filter_map(|item| item.part(context));
        let texts: Vec<_> =
            parts().filter(|part| matches!(part, Part::Text { .. })).cloned().collect();
        let calls = parts().filter_map(|part| {
            if let Part::ToolCall(call) = part { Some((call, arguments_hash(call))) } else { None }
        });
        let system = hash(context.system_text());
        let reply_text = hash(crate::trace::text_of(&texts).trim());
        let seen = RequestOutline {
            keys: &keys,
            system,
            reply_calls: calls.collect(),
            reply: reply.clone(),
            reply_text,
        };

        let fits = self.newest(conversation).flat_map(|(call, known)| {
            let reaches = [
                Some(known.keys.len()),
                Some(seen.reply.start).filter(|start| *start != known.keys.len()),
            ];
            let seen = &seen;
            reaches
                .into_iter()
                .flatten()
                .filter_map(move |reach| Some((known.fit(seen, reach)?, call)))
        });
        let best = fits.max().map(|(fit, call)| (call, fit.reach, fit.repeats));
        let named = after.and_then(|call| {
            let known = self.calls.get(&call)?;
            let is_own =
                conversation.is_none() || conversation == known.thread.conversation_name.as_deref();
            is_own.then_some((call, known.keys.len().min(reply.start), false))
        });
        let grown = || {
            let text = items.last()?.text(context)?;
            let mut recent = self.newest(conversation).take(GROWN_CANDIDATES);
            recent
                .find(|(_, known)| known.keys.len() == keys.len() && known.grew_into(text))
                .map(|(call, _)| (call, keys.len(), false))
        };
        let chosen = match best {
            Some((_, _, true)) => best,
            Some((call, ..)) if after.is_none_or(|after| after == call) => best,
            _ => named.or(best).or_else(grown),
        };

        let mut inherited = vec![None; items.len()];
        let known = chosen.and_then(|(call, ..)| self.calls.get(&call));
        if let Some((known, (_, reach, _))) = known.zip(chosen) {
            let places = align(&known.keys, &keys[..reach]);
            for (id, place) in inherited.iter_mut().zip(places) {
                *id = place.map(|place| known.ids[place]);
            }
        }
        let history = chosen.map_or(items.len(), |(_, reach, _)| reach.max(reply.start));
        let first_fresh = self.next_id;
        let mut ids = Vec::with_capacity(items.len());
        for (index, (item, id)) in items.iter().zip(inherited).enumerate() {
            let has_id = id.is_none()
                && matches!(item.part(context), Some(Part::ToolResult(result)) if !result.id.is_empty());
            let returned = self
                .results
                .get(&(hash(conversation), item.key))
                .copied()
                .filter(|id| has_id && index < history.min(reply.start) && *id < first_fresh);
            if let Some(id) = id.or(returned) {
                ids.push(id);
                continue;
            }
            if has_id {
                self.results.insert((hash(conversation), item.key), self.next_id);
            }
            ids.push(self.next_id);
            self.next_id += 1;
        }
        let repeats = chosen.is_some_and(|(.., repeats)| repeats);
        let retries = repeats && known.is_some_and(|known| known.state == State::Failed);
        let earlier = chosen.zip(known).map(|((call, ..), known)| (call, known.thread.clone()));
        let inherited = || earlier.as_ref()?.1.conversation_name.clone();
        let conversation_name = conversation.map(String::from).or_else(inherited);
        Link { earlier, repeats, retries, items, ids, conversation_name, first_fresh, system }
    }

    /// Makes the call one that later requests can continue.
    pub fn add(&mut self, call: CallNumber, link: &Link, context: &Context, thread: Thread) {
        if let Some((earlier, _)) = link.earlier
            && let Some(known) = self.calls.get_mut(&earlier)
        {
            if link.retries {
                self.forget(earlier);
            } else if !link.repeats && known.state != State::Continued {
                known.state = State::Continued;
                self.continued.push_back(earlier);
            }
        }
        if self.continued.len() > MOST_CONTINUED
            && let Some(old) = self.continued.pop_front()
        {
            self.forget(old);
        }
        while (self.calls.len() >= MOST_CALLS || self.items > MOST_ITEMS)
            && let Some((&oldest, _)) = self.calls.first_key_value()
        {
            self.forget(oldest);
        }
        if self.results.len() > MOST_ITEMS / 4 {
            let middle = self.next_id.saturating_sub(MOST_ITEMS as ItemId / 8);
            self.results.retain(|_, id| *id >= middle);
        }
        if let Some(name) = &thread.conversation_name {
            self.by_conversation.entry(name.clone()).or_default().insert(call);
        }
        self.items += link.items.len();
        let last_text_length =
            link.items.last().and_then(|item| item.text(context)).map_or(0, str::len);
        let keys = items::keys(&link.items);
        let ids = link.ids.clone();
        self.calls.insert(
            call,
            KnownCall {
                thread,
                state: State::Waiting,
                keys,
                ids,
                system: link.system,
                last_text_length,
                reply_text: 0,
                reply_calls: Vec::new(),
            },
        );
    }

    /// Notes the reply that the agent got, or that the call failed.
    pub fn answered(&mut self, call: CallNumber, reply: Option<&Reply>) {
        let Some(known) = self.calls.get_mut(&call) else { return };
        known.state = if reply.is_some() { State::Answered } else { State::Failed };
        if let Some(reply) = reply {
            known.reply_text = hash(reply.text().trim());
            known.reply_calls = reply
                .calls()
                .map(|call| (call.id.clone(), call.name.clone(), arguments_hash(call)))
                .collect();
        }
    }

    pub fn thread_of(&self, call: CallNumber) -> Option<&Thread> {
        self.calls.get(&call).map(|known| &known.thread)
    }

    /// Whether `agent` waits for a model, in this conversation or in any.
    pub fn is_waiting(&self, conversation: Option<&str>, agent: &str) -> bool {
        self.newest(conversation)
            .any(|(_, known)| known.state == State::Waiting && known.thread.agent == agent)
    }

    /// The newest call of `agent` or of any, in this conversation or in any.
    pub fn latest(&self, conversation: Option<&str>, agent: Option<&str>) -> Option<&Thread> {
        self.newest(conversation)
            .map(|(_, known)| &known.thread)
            .find(|thread| agent.is_none_or(|agent| thread.agent == agent))
    }
}
