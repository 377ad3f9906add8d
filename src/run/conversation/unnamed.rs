//! Tells conversations apart by their histories, where the program does not name them.
//!
//! A new history is another user's if it is addressed to the agent that the run began with, and
//! quotes no earlier reply. Any other new history is a later stage of work that is under way.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::items::ItemKind;
use super::template::{Filling, filling, first_sentence, give_same_job};
use super::tracker::Link;
use crate::analysis::volatile::without_candidates;
use crate::base::hash;
use crate::trace::{Context, Doubt, Merge, Reply, Role, results_of, unnamed_conversation};

/// So many of the newest replies are looked for in a new history, each by so many passages.
const REMEMBERED_REPLIES: usize = 128;
const PASSAGES_A_REPLY: usize = 12;
/// The fewest bytes by which a whole reply is known, and a line or a JSON string in one.
const SHORTEST_REPLY: usize = 8;
const SHORTEST_PASSAGE: usize = 24;
const LONGEST_PASSAGE: usize = 120;

const SHORTEST_VALUE: usize = 4;
/// A program that starts over from a summary of its own usually says so.
const SUMMARY_WORDS: [&str; 3] = ["summary", "so far", "recap"];

/// What is kept of a call that was answered.
struct AnsweredCall {
    conversation: String,
    /// A hash of the user's last words.
    asked: u64,
    /// How those words start.
    words: String,
    passages: Vec<String>,
    /// Ids and numbers in the newest tool results, which a summary of its history would keep.
    values: Vec<String>,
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
    count: usize,
    latest: Option<String>,
    recent: VecDeque<AnsweredCall>,
    /// For each conversation that opened while another waited for a model, the name that its agent
    /// takes if the two are merged.
    concurrent_names: HashMap<String, String>,
    merges: HashMap<String, Merge>,
}

/// What tells whether two histories are addressed to the same agent.
#[derive(Clone)]
struct AgentOutline {
    name_and_tools: u64,
    /// The system prompt, without its clocks and ids.
    prompt: String,
    /// A hash of the user's last words.
    asked: u64,
}

impl AgentOutline {
    fn of(agent: Option<&str>, context: &Context) -> Self {
        let mut tools: Vec<_> = context.tools.iter().map(|tool| &tool.name).collect();
        tools.sort();
        Self {
            name_and_tools: hash((agent, tools)),
            prompt: without_candidates(&context.system_text()).to_string(),
            asked: hash(last_words(context)),
        }
    }
}

fn last_words(context: &Context) -> String {
    let said = context.messages.iter().rfind(|message| message.role == Role::User);
    said.map(|message| message.text()).unwrap_or_default()
}

fn values_in_results(context: &Context) -> Vec<String> {
    let results =
        context.messages.iter().rev().take(PASSAGES_A_REPLY).flat_map(|it| results_of(&it.parts));
    let words =
        results.flat_map(|it| it.text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)));
    let is_value = |word: &&str| {
        (SHORTEST_VALUE..LONGEST_PASSAGE).contains(&word.len())
            && word.contains(|c: char| c.is_ascii_digit())
    };
    words.filter(is_value).take(PASSAGES_A_REPLY).map(String::from).collect()
}

fn add_strings(value: &Value, strings: &mut Vec<String>) {
    match value {
        Value::String(text) => strings.push(text.clone()),
        Value::Array(items) => {
            for item in items {
                add_strings(item, strings);
            }
        }
        Value::Object(fields) => {
            for field in fields.values() {
                add_strings(field, strings);
            }
        }
        _ => {}
    }
}

/// The parts of a reply that a program may pass on: all of it, a line, or a string in its JSON.
fn passages(reply: &Reply) -> Vec<String> {
    let text = reply.text();
    let text = text.trim();
    let mut parts = Vec::new();
    match serde_json::from_str(text) {
        Ok(value) => add_strings(&value, &mut parts),
        Err(_) => {
            let without_bullet =
                |line: &str| line.trim_start_matches(|c: char| !c.is_alphabetic()).to_owned();
            parts.extend(text.lines().map(without_bullet));
        }
    }
    for call in reply.calls() {
        add_strings(&call.parsed(), &mut parts);
    }
    let parts = parts.iter().map(|part| part.trim()).filter(|it| it.len() >= SHORTEST_PASSAGE);
    let whole = Some(text).filter(|text| text.len() >= SHORTEST_REPLY);
    whole.into_iter().chain(parts).take(PASSAGES_A_REPLY).map(start_of).collect()
}

fn start_of(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_PASSAGE)].to_owned()
}

fn whole_text(context: &Context, link: &Link) -> String {
    let mut text = context.system_text();
    for item in link.items.iter().filter(|item| item.key.kind != ItemKind::System) {
        text.push('\n');
        text.push_str(item.text(context).unwrap_or_default());
    }
    text
}

impl UnnamedConversations {
    /// The conversation of the newest call.
    pub fn latest(&self) -> Option<&String> {
        self.latest.as_ref()
    }

    pub fn note_call(&mut self, conversation: &str) {
        self.latest = Some(self.merged(conversation).into());
    }

    pub fn note_reply(&mut self, conversation: &str, context: &Context, reply: &Reply) {
        let words = last_words(context);
        let system = context.system_text();
        let mut passages = passages(reply);
        // What the model only repeated may well be in another user's request too.
        passages.retain(|passage| !words.contains(passage) && !system.contains(passage));
        self.recent.truncate(REMEMBERED_REPLIES - 1);
        let conversation = self.merged(conversation).into();
        let values = values_in_results(context);
        let (asked, words) = (hash(&words), start_of(words.trim()));
        self.recent.push_front(AnsweredCall { conversation, asked, words, passages, values });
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

    /// Whether a history for this agent and prompt is how a conversation starts in this run.
    fn is_opening(&mut self, agent: Option<&str>, context: &Context) -> bool {
        let this = AgentOutline::of(agent, context);
        let first = self.first_agent.get_or_insert_with(|| this.clone());
        if first.name_and_tools != this.name_and_tools {
            return false;
        }
        // The rest of a prompt often describes the user.
        if first_sentence(&first.prompt) == first_sentence(&this.prompt) {
            return true;
        }
        match filling(&first.prompt, &this.prompt) {
            Some(Filling::Values) => true,
            // Similar prompts for the same words are rather two stages than two users.
            Some(Filling::Words) => {
                let asked = hash(last_words(context));
                first.asked != asked && self.recent.iter().all(|call| call.asked != asked)
            }
            None => false,
        }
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

    /// The conversation that a new history builds on, if there is one.
    pub fn place(
        &mut self,
        agent: Option<&str>,
        context: &Context,
        link: &Link,
    ) -> Option<Placement> {
        let is_opening = self.is_opening(agent, context);
        let text = whole_text(context, link);
        let mut quoted = self.quoted(context, &text);
        if quoted.is_empty() {
            return if is_opening { None } else { self.place_stage(agent, context, &text) };
        }
        // The calls of a map and reduce are asked once each, and users go on talking.
        let dialogues = quoted.iter().filter(|name| self.is_dialogue(name)).count();
        let doubt = (dialogues > 1).then_some(Doubt::LikeAnotherUser);
        // The names differ only in their numbers, so this puts the oldest first.
        quoted.sort_by_key(|name| (name.len(), name.clone()));
        let conversation = quoted.remove(0);
        let mut merges = Vec::new();
        for from in quoted {
            self.merge(from, &conversation, &mut merges);
        }
        Some(Placement { conversation, merges, doubt })
    }

    /// Places a history for another agent that quotes no reply. It may still hold a user's words.
    fn place_stage(&self, agent: Option<&str>, context: &Context, text: &str) -> Option<Placement> {
        let asked = hash(last_words(context));
        let mut askers: Vec<_> = self.recent.iter().filter(|it| it.asked == asked).collect();
        if askers.is_empty() {
            let is_repeated =
                |it: &&AnsweredCall| it.words.len() >= SHORTEST_REPLY && text.contains(&it.words);
            askers.extend(self.recent.iter().filter(is_repeated));
        }
        let conversation = askers.first().map(|it| &it.conversation).or(self.latest.as_ref())?;
        let this = AgentOutline::of(agent, context);
        let is_like_first = self.first_agent.as_ref().is_some_and(|first| {
            first.name_and_tools == this.name_and_tools
                && give_same_job(&first.prompt, &this.prompt)
        });
        let doubt = if askers.is_empty() && is_like_first {
            Some(Doubt::LikeAnotherUser)
        } else if askers.is_empty() || askers.iter().any(|it| it.conversation != *conversation) {
            Some(Doubt::OnlyByTiming)
        } else {
            None
        };
        Some(Placement { conversation: conversation.clone(), merges: Vec::new(), doubt })
    }

    fn is_dialogue(&self, conversation: &str) -> bool {
        let own = self.recent.iter().filter(|it| it.conversation == conversation);
        let turns: HashSet<_> = own.filter(|it| !it.words.is_empty()).map(|it| it.asked).collect();
        turns.len() > 1
    }

    /// Adds the records of the merge to `merges`. A reader follows only one from each name, so
    /// those that led to `from` are written again.
    fn merge(&mut self, from: String, into: &str, merges: &mut Vec<Merge>) {
        for earlier in self.merges.values_mut().filter(|earlier| earlier.into == from) {
            earlier.into = into.into();
            merges.push(earlier.clone());
        }
        for exchange in self.recent.iter_mut().filter(|it| it.conversation == from) {
            exchange.conversation = into.into();
        }
        let merge = Merge { agent: self.concurrent_names.remove(&from), from, into: into.into() };
        self.merges.insert(merge.from.clone(), merge.clone());
        merges.push(merge);
    }

    /// The conversations whose replies the request holds, or whose results it sums up. A passage
    /// that occurred in several of them says nothing about any.
    fn quoted(&self, context: &Context, text: &str) -> Vec<String> {
        let words = last_words(context).to_lowercase();
        let sums_up = SUMMARY_WORDS.iter().any(|word| words.contains(word));
        let mut sources: HashMap<&str, HashSet<&str>> = HashMap::default();
        for exchange in &self.recent {
            let values = if sums_up { exchange.values.as_slice() } else { &[] };
            for passage in exchange.passages.iter().chain(values).filter(|it| text.contains(*it)) {
                sources.entry(passage).or_default().insert(&exchange.conversation);
            }
        }
        let sure: HashSet<_> = sources.into_values().filter(|it| it.len() == 1).flatten().collect();
        sure.into_iter().map(String::from).collect()
    }
}
