//! Tells conversations apart by their histories, where the program does not name them.
//!
//! A new history is another user's if it is addressed to an agent that a conversation began with,
//! and quotes no earlier reply. Any other new history is a later stage of work that is under way.

use foldhash::HashMap;

use super::items::{Item, ItemKind};
use super::loose_histories::LooseHistories;
use super::recent_calls::{AnsweredCall, REMEMBERED_REPLIES, RecentCalls, last_words};
use super::template::{Filling, declared_role, filling, first_sentence, may_be_one_agent};
use super::tracker::{ConversationId, Link};
use crate::analysis::volatile::without_candidates;
use crate::base::hash;
use crate::trace::{Context, Doubt, Merge, Reply, unnamed_conversation};

const MOST_LATER_AGENTS: usize = 16;

/// A model call for which the program names no conversation.
pub struct UnnamedCall<'a> {
    /// The name that the program gives its agent.
    pub agent: Option<&'a str>,
    pub context: &'a Context,
    pub link: &'a Link,
    pub history: ConversationId,
    /// Whether it may come from inside a tool.
    pub is_tool_running: bool,
}

/// Where a new history belongs.
pub struct Placement {
    pub conversation: String,
    /// The other conversations that it builds on, which are therefore the same one.
    pub merges: Vec<Merge>,
    pub doubt: Option<Doubt>,
}

#[derive(Default)]
pub struct UnnamedConversations {
    first_agent: Option<AgentOutline>,
    /// The other agents that started from nothing, each with the conversation where it last did.
    later_agents: Vec<(AgentOutline, String)>,
    count: usize,
    latest: Option<(String, ConversationId)>,
    recent: RecentCalls,
    loose: LooseHistories,
    /// For each conversation that opened while another waited for a model, the name that its agent
    /// takes if the two are merged.
    concurrent_names: HashMap<String, String>,
    merges: HashMap<String, Merge>,
}

/// What tells whether two histories are addressed to the same agent.
#[derive(Clone)]
struct AgentOutline {
    name: Option<String>,
    tools: u64,
    has_tools: bool,
    /// The system prompt, without its clocks and ids.
    prompt: String,
    /// A hash of the user's last words.
    asked: u64,
}

impl AgentOutline {
    fn of(call: &UnnamedCall) -> Self {
        let mut tools: Vec<_> = call.context.tools.iter().map(|tool| &tool.name).collect();
        tools.sort();
        Self {
            name: call.agent.map(String::from),
            has_tools: !tools.is_empty(),
            tools: hash(tools),
            prompt: without_candidates(&call.context.system_text()).to_string(),
            asked: hash(last_words(call.context)),
        }
    }

    fn is_same_agent(&self, new: &Self, recent: &RecentCalls) -> bool {
        if (&self.name, self.tools) != (&new.name, new.tools) {
            return false;
        }
        // The rest of a prompt often describes the user.
        if first_sentence(&self.prompt) == first_sentence(&new.prompt) {
            return true;
        }
        match filling(&self.prompt, &new.prompt) {
            Some(Filling::Values) => true,
            // Similar prompts for the same words are rather two stages than two users.
            Some(Filling::Words) => {
                self.asked != new.asked && recent.iter().all(|call| call.asked != new.asked)
            }
            None => false,
        }
    }

    /// Whether this may be the `earlier` agent with a prompt or tools for another user.
    fn resembles(&self, earlier: &Self) -> bool {
        let have_roles = [self, earlier].iter().all(|it| declared_role(&it.prompt).is_some());
        let share_tools = self.tools == earlier.tools && self.has_tools && !have_roles;
        self.name == earlier.name
            && (share_tools || may_be_one_agent(&self.prompt, &earlier.prompt))
    }
}

fn text_of<'a>(context: &Context, items: impl Iterator<Item = &'a Item>) -> String {
    let texts: Vec<_> = items.filter_map(|item| item.text(context)).collect();
    texts.join("\n")
}

fn histories_of<'a>(calls: impl IntoIterator<Item = &'a AnsweredCall>) -> Vec<ConversationId> {
    calls.into_iter().map(|call| call.history).collect()
}

impl UnnamedConversations {
    /// The conversation of the newest call.
    pub fn latest(&self) -> Option<&String> {
        self.latest.as_ref().map(|(conversation, _)| conversation)
    }

    /// Whether a history has nothing in common with the rest of its conversation.
    pub fn has_loose_history(&self) -> bool {
        self.loose.any()
    }

    pub fn note_call(&mut self, conversation: &str, history: ConversationId) {
        self.latest = Some((self.merged(conversation).into(), history));
    }

    pub fn note_reply(
        &mut self,
        conversation: &str,
        history: ConversationId,
        context: &Context,
        reply: &Reply,
    ) {
        self.recent.add(self.merged(conversation).into(), history, context, reply);
    }

    fn merged<'a>(&'a self, conversation: &'a str) -> &'a str {
        self.merges.get(conversation).map_or(conversation, |merge| &merge.into)
    }

    /// A name for a new conversation. In a rerun, `is_taken` tells the names of the recording.
    pub fn open(&mut self, is_taken: impl Fn(&str) -> bool) -> String {
        self.count += 1;
        while is_taken(&unnamed_conversation(self.count)) {
            self.count += 1;
        }
        unnamed_conversation(self.count)
    }

    /// Notes that the newest conversation opened while another one waited for a model.
    pub fn note_concurrent(&mut self, conversation: &str) {
        if self.concurrent_names.len() > 4 * REMEMBERED_REPLIES {
            let recent = &self.recent;
            self.concurrent_names
                .retain(|name, _| recent.iter().any(|it| it.conversation == *name));
        }
        self.concurrent_names.insert(conversation.into(), format!("agent-{}", self.count));
    }

    fn is_first_agent(&self, agent: &AgentOutline) -> bool {
        self.first_agent.as_ref().is_some_and(|first| first.is_same_agent(agent, &self.recent))
    }

    /// The conversation that a new history builds on. With `None`, it opens a new one.
    pub fn place(&mut self, call: &UnnamedCall) -> Option<Placement> {
        let agent = AgentOutline::of(call);
        self.first_agent.get_or_insert_with(|| agent.clone());
        let is_opening = self.is_first_agent(&agent);
        let items = call.link.items.iter().filter(|item| item.key.kind != ItemKind::System);
        let text = format!("{}\n{}", call.context.system_text(), text_of(call.context, items));
        let mut quoted = self.recent.quoted(call.context, &text, !is_opening);
        // Without a prompt or tools, each stage of a script looks like the first. A one-word reply
        // may then be all that ties a stage to the last, though another user could say it by chance.
        let is_bare = agent.prompt.is_empty() && !agent.has_tools;
        let rests_on_a_word = is_opening && is_bare && quoted.calls.is_empty();
        if rests_on_a_word {
            let latest = self.latest.as_ref().map(|(_, history)| *history);
            quoted
                .calls
                .extend(self.recent.perhaps_quoted(&text).find(|it| Some(it.history) == latest));
        }
        if quoted.calls.is_empty() {
            return if is_opening { None } else { self.place_stage(call, agent, &text) };
        }
        let mut names: Vec<_> = quoted.calls.iter().map(|it| it.conversation.clone()).collect();
        // The names differ only in their numbers, so this puts the oldest first.
        names.sort_by_key(|name| (name.len(), name.clone()));
        names.dedup();
        let dialogues = names.iter().filter(|name| self.recent.is_dialogue(name)).count();
        let is_doubtful = dialogues > 1
            || rests_on_a_word
            || (is_opening && quoted.is_weak && !agent.prompt.is_empty());
        let sources = quoted.calls.into_iter().chain(self.recent.perhaps_quoted(&text));
        self.loose.tie(&histories_of(sources), Some(call.history));
        let conversation = names.remove(0);
        let merges = names.into_iter().flat_map(|from| self.merge(from, &conversation)).collect();
        let doubt = is_doubtful.then_some(Doubt::LikeAnotherUser);
        Some(Placement { conversation, merges, doubt })
    }

    /// Like `place`, for a program that reads its standard input. A history that opens as another
    /// user's would is then a chat's next question, unless the input is a list of users.
    pub fn place_after_input(&mut self, call: &UnnamedCall, latest: String) -> Placement {
        self.place(call).unwrap_or_else(|| {
            self.loose.add(call.history);
            Placement { conversation: latest, merges: Vec::new(), doubt: Some(Doubt::OnlyByTiming) }
        })
    }

    /// Places a history for another agent that quotes no reply. It may still hold a user's words.
    fn place_stage(
        &mut self,
        call: &UnnamedCall,
        agent: AgentOutline,
        text: &str,
    ) -> Option<Placement> {
        let askers = self.recent.with_words_of(call.context, text);
        if let Some(AnsweredCall { conversation, history, .. }) = askers.first() {
            let is_sure = askers.iter().all(|other| other.conversation == *conversation);
            self.loose.tie(&[*history], Some(call.history));
            let doubt = (!is_sure).then_some(Doubt::OnlyByTiming);
            return Some(Placement {
                conversation: conversation.clone(),
                merges: Vec::new(),
                doubt,
            });
        }
        let (latest, latest_history) = self.latest.clone()?;
        let mut sources = histories_of(self.recent.perhaps_quoted(text));
        sources.extend(call.is_tool_running.then_some(latest_history));
        if !sources.is_empty() {
            self.loose.tie(&sources, Some(call.history));
        } else if self.starts_for_another_user(agent, call.history, &latest) {
            return None;
        }
        Some(Placement {
            conversation: latest,
            merges: Vec::new(),
            doubt: Some(Doubt::OnlyByTiming),
        })
    }

    /// Notes a history that builds on nothing. It is another user's if its agent has already started
    /// so in the `latest` conversation, as when the run began with a call that only tests the model.
    fn starts_for_another_user(
        &mut self,
        agent: AgentOutline,
        history: ConversationId,
        latest: &str,
    ) -> bool {
        let known =
            self.later_agents.iter().position(|it| it.0.is_same_agent(&agent, &self.recent));
        if let Some(index) = known {
            let is_new_user = self.merged(&self.later_agents[index].1) == latest;
            self.later_agents[index].1 =
                if is_new_user { unnamed_conversation(self.count + 1) } else { latest.into() };
            return is_new_user;
        }
        let mut earlier = self.first_agent.iter().chain(self.later_agents.iter().map(|it| &it.0));
        if earlier.any(|earlier| agent.resembles(earlier)) {
            self.loose.add(history);
        }
        if self.later_agents.len() < MOST_LATER_AGENTS {
            self.later_agents.push((agent, latest.into()));
        }
        false
    }

    /// Takes in a call that continues a history of `conversation`, and returns the merges that it
    /// shows to be needed.
    pub fn note_continued(&mut self, call: &UnnamedCall, conversation: &str) -> Vec<Merge> {
        let fresh = || call.link.fresh().map(|(_, item)| item);
        if self.loose.any() {
            let text = text_of(call.context, fresh().filter(|it| it.key.kind != ItemKind::Replied));
            let quoted = self.recent.quoted(call.context, &text, false).calls;
            let mut histories =
                histories_of(quoted.into_iter().chain(self.recent.perhaps_quoted(&text)));
            histories.push(call.history);
            self.loose.tie(&histories, None);
        }
        let has_new_words = call.link.new_words().next().is_some();
        if self.count < 2
            || !has_new_words
            || self.first_agent.is_none()
            || self.is_first_agent(&AgentOutline::of(call))
        {
            return Vec::new();
        }
        // A guardrail or a router that sees each turn first only seemed to open a conversation.
        let into = self.merged(conversation).to_owned();
        let askers = self.recent.with_words_of(call.context, "");
        let guard =
            askers.into_iter().find(|it| it.conversation != into && self.recent.is_only_call(it));
        match guard.map(|guard| guard.conversation.clone()) {
            Some(from) => self.merge(from, &into),
            None => Vec::new(),
        }
    }

    /// Returns the records of the merge. A reader follows only one from each name, so those that
    /// led to `from` are written again.
    fn merge(&mut self, from: String, into: &str) -> Vec<Merge> {
        let mut records = Vec::new();
        for earlier in self.merges.values_mut().filter(|earlier| earlier.into == from) {
            earlier.into = into.into();
            records.push(earlier.clone());
        }
        self.recent.rename(&from, into);
        let merge = Merge { agent: self.concurrent_names.remove(&from), from, into: into.into() };
        self.merges.insert(merge.from.clone(), merge.clone());
        records.push(merge);
        records
    }
}
