//! Making sense of an agent's traffic: which call continues which, and whose it is.

pub mod held;
pub mod items;
mod live_replies;
mod names;
pub mod tracker;

use foldhash::HashMap;

use self::held::{HeldHistories, WholeRequest};
use self::items::Sort;
use self::live_replies::LiveReplies;
use self::names::{AgentNames, Identity};
use self::tracker::{CallNumber, ItemId, Link, Thread, Tracker};
use crate::protocol::Response;
use crate::trace::{Context, HELPER_AGENT, Reply};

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
    tracker: Tracker,
    names: AgentNames,
    /// How many model calls each agent has made, retries aside.
    turns: HashMap<String, usize>,
    /// For each item of a reply, how many edits its model had seen.
    edits_seen: HashMap<ItemId, usize>,
}

impl Conversations {
    /// Links a request to the call that it continues.
    pub fn link(&mut self, request: &WholeRequest) -> Link {
        let link = self.tracker.link(&request.context, request.after);
        if let Some(thread) = link.thread().filter(|thread| thread.edits_seen > 0) {
            for (id, _) in link.fresh().filter(|(_, item)| item.key.sort == Sort::Replied) {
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
        let continued = link.thread().map(|thread| thread.agent.as_str());
        let agent = match (known, continued) {
            (Some(name), _) => name,
            (None, Some(name))
                if name != HELPER_AGENT && !self.names.is_handoff(name, identity) =>
            {
                name.into()
            }
            _ => {
                let lead = continued.and_then(|name| Some(name.rsplit_once('/')?.0));
                let is_busy = |name: &str| self.tracker.is_waiting(name);
                let title = caller.and_then(|caller| caller.title.clone());
                let outer = caller.map(|caller| caller.agent.as_str()).or(lead);
                self.names.pick(context, identity, outer, title, is_busy)
            }
        };
        if agent != HELPER_AGENT {
            self.names.note(&agent, identity);
        }
        agent
    }

    /// Which of its agent's calls a request is, from 0. Counts it, unless it is a retry.
    pub fn take_turn(&mut self, agent: &str, link: &Link) -> usize {
        let next = self.turns.entry(agent.into()).or_default();
        let turn = *next;
        *next += usize::from(!link.retries);
        turn
    }

    /// The first message from which on each reply came from a model that saw all `edits` edits.
    /// What a model signed before that is no longer valid.
    pub fn signed_from(&self, link: &Link, edits: usize) -> usize {
        let is_stale = |id| self.edits_seen.get(&id).copied().unwrap_or(0) < edits;
        let last_stale =
            link.all().rfind(|(id, item)| item.key.sort == Sort::Replied && is_stale(*id));
        last_stale.map_or(0, |(_, item)| item.at.0 + 1)
    }

    /// Makes the call one that later requests can continue.
    pub fn add_call(&mut self, call: CallNumber, link: &Link, context: &Context, thread: Thread) {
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
        self.tracker.latest(agent)
    }
}
