//! Making sense of an agent's traffic: which call continues which, and whose it is.

mod casts;
pub mod held;
pub mod items;
mod live_replies;
mod loose_histories;
mod names;
pub mod recent_calls;
mod template;
pub mod tracker;
pub mod unnamed;

use foldhash::HashMap;

use self::casts::Casts;
use self::held::{HeldHistories, WholeRequest};
use self::items::ItemKind;
use self::live_replies::LiveReplies;
use self::names::Identity;
use self::tracker::{CallNumber, CallTracker, ConversationId, ItemId, Link, Thread};
use self::unnamed::{Placement, UnnamedCall, UnnamedConversations};
use crate::protocol::Response;
use crate::trace::{Context, HELPER_AGENT, MAIN_AGENT, Reply, is_named_conversation};

/// The tool call that a sub-agent's first request comes from.
pub struct Caller {
    pub agent: String,
    /// What the call names the sub-agent.
    pub title: Option<String>,
}

/// What a run knows of its conversations so far.
#[derive(Default)]
pub struct Conversations {
    pub held: HeldHistories,
    pub live_replies: LiveReplies,
    tracker: CallTracker,
    casts: Casts,
    pub unnamed: UnnamedConversations,
    /// In a rerun, the recording's name for each conversation that the program now calls otherwise.
    recorded_names: HashMap<String, Option<String>>,
    /// For each item of a reply, how many edits its model had seen.
    edits_seen: HashMap<ItemId, usize>,
}

impl Conversations {
    /// The name that is stored for the conversation which the program calls `given`.
    pub fn stored_name(&self, given: Option<&str>) -> Option<String> {
        let given = given?;
        self.recorded_names.get(given).cloned().unwrap_or_else(|| Some(given.into()))
    }

    /// Notes which recorded conversation a rerun's is. A thread's id is often random.
    pub fn identify(&mut self, given: &str, recorded: Option<&String>) {
        if recorded.is_none_or(|recorded| recorded != given) {
            self.recorded_names.entry(given.into()).or_insert_with(|| recorded.cloned());
        }
    }

    /// Whether this run has had a call of the conversation that is stored under this name.
    pub fn has_begun(&self, name: &str) -> bool {
        self.tracker.latest(Some(name), None).is_some()
    }

    /// The conversation of a new history for which the program names none.
    pub fn infer(&mut self, call: &UnnamedCall, is_taken: impl Fn(&str) -> bool) -> Placement {
        if let Some(placed) = self.unnamed.place(call) {
            return placed;
        }
        let name = self.unnamed.open(is_taken);
        if self.tracker.is_waiting(None, MAIN_AGENT) {
            self.unnamed.note_concurrent(&name);
        }
        Placement { conversation: name, merges: Vec::new(), doubt: None }
    }

    /// Links a request to the call that it continues, in the conversation with this stored name.
    pub fn link(&mut self, request: &WholeRequest, conversation: Option<&str>) -> Link {
        let link = self.tracker.link(&request.context, request.after, conversation);
        if let Some(thread) = link.thread().filter(|thread| thread.edits_seen > 0) {
            for (id, _) in link.fresh().filter(|(_, item)| item.key.kind == ItemKind::Replied) {
                self.edits_seen.insert(id, thread.edits_seen);
            }
        }
        link
    }

    /// Names the agent behind a request, unless its name is `known`.
    pub fn name_agent(
        &mut self,
        known: Option<String>,
        caller: Option<&Caller>,
        context: &Context,
        link: &Link,
    ) -> String {
        let identity = Identity::of(context);
        let conversation = link.conversation_name.as_deref();
        let names = &mut self.casts.of(conversation).names;
        let continued = link.thread().map(|thread| thread.agent.as_str());
        let agent = match (known, continued) {
            (Some(name), _) => name,
            (None, Some(name)) if name != HELPER_AGENT && !names.is_handoff(name, identity) => {
                name.into()
            }
            _ => {
                let lead = continued.and_then(|name| Some(name.rsplit_once('/')?.0));
                let is_busy = |name: &str| self.tracker.is_waiting(conversation, name);
                let title = caller.and_then(|caller| caller.title.clone());
                let outer = caller.map(|caller| caller.agent.as_str()).or(lead);
                names.pick(context, identity, outer, title, is_busy)
            }
        };
        if agent != HELPER_AGENT {
            names.note(&agent, identity);
        }
        agent
    }

    /// Which of its agent's calls in its conversation a request is, from 0. Counts it, unless it is
    /// a retry.
    pub fn take_turn(&mut self, agent: &str, link: &Link) -> usize {
        let next =
            self.casts.of(link.conversation_name.as_deref()).turns.entry(agent.into()).or_default();
        let turn = *next;
        *next += usize::from(!link.retries);
        turn
    }

    /// The first message from which on each reply came from a model that saw all `edits` edits.
    /// What a model signed before that is no longer valid.
    pub fn signed_from(&self, link: &Link, edits: usize) -> usize {
        let is_stale = |id| self.edits_seen.get(&id).copied().unwrap_or(0) < edits;
        let last_stale =
            link.all().rfind(|(id, item)| item.key.kind == ItemKind::Replied && is_stale(*id));
        last_stale.map_or(0, |(_, item)| item.at.0 + 1)
    }

    /// Makes the call one that later requests can continue.
    pub fn add_call(&mut self, call: CallNumber, link: &Link, context: &Context, thread: Thread) {
        if let Some(name) =
            thread.conversation_name.as_ref().filter(|it| !is_named_conversation(it))
        {
            self.unnamed.note_call(name, thread.conversation);
        }
        self.tracker.add(call, link, context, thread);
    }

    /// Notes the response that the agent got. Without a `reply`, the call failed.
    pub fn add_response(
        &mut self,
        call: CallNumber,
        request: &WholeRequest,
        response: &Response,
        reply: Option<&Reply>,
    ) {
        self.tracker.answered(call, reply);
        if let Some(reply) = reply {
            if let Some(thread) = self.tracker.thread_of(call)
                && let Some(name) = &thread.conversation_name
                && !is_named_conversation(name)
            {
                self.unnamed.note_reply(name, thread.conversation, &request.context, reply);
            }
            self.held.remember(
                call,
                &request.whole,
                request.held.as_ref(),
                response,
                reply.id.clone(),
            );
        }
    }

    /// The newest call of `agent`, or of any.
    pub fn latest(&self, agent: Option<&str>) -> Option<&Thread> {
        self.tracker.latest(None, agent)
    }

    /// The newest history of the conversation with this stored name.
    pub fn history_in(&self, conversation: &str) -> Option<ConversationId> {
        self.tracker.latest(Some(conversation), None).map(|thread| thread.conversation)
    }

    /// The newest call of `agent` or of any, within the conversation with this stored name, if one
    /// is given.
    pub fn latest_in(&self, conversation: Option<&str>, agent: Option<&str>) -> Option<&Thread> {
        self.tracker.latest(conversation, agent)
    }
}
