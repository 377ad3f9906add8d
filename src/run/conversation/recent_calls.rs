//! The newest calls of unnamed conversations, and which of them a request builds on.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::tracker::ConversationId;
use crate::base::hash;
use crate::trace::{Context, Reply, Role, results_of};

/// So many of the newest replies are looked for in a new history, each by so many passages.
pub const REMEMBERED_REPLIES: usize = 128;
const PASSAGES_A_REPLY: usize = 12;
/// The fewest bytes by which a whole reply is known, and a line or a JSON string in one.
const SHORTEST_REPLY: usize = 8;
const SHORTEST_PASSAGE: usize = 24;
const LONGEST_PASSAGE: usize = 120;
const LONGEST_WORDS: usize = 2048;

const SHORTEST_VALUE: usize = 4;
/// A program that starts over from a summary of its own usually says so.
const SUMMARY_WORDS: [&str; 3] = ["summary", "so far", "recap"];

/// What is kept of a call that was answered.
pub struct AnsweredCall {
    pub conversation: String,
    pub history: ConversationId,
    /// A hash of the user's last words.
    pub asked: u64,
    /// How those words start.
    words: String,
    /// Whether they came in a later turn, and quote no reply.
    is_follow_up: bool,
    system: u64,
    passages: Vec<String>,
    /// The reply, if it is too short to be a passage.
    short_reply: Option<String>,
    /// Ids and numbers in the newest tool results, which a summary of its history would keep.
    values: Vec<String>,
}

/// The calls whose replies a request holds, or whose results it sums up.
pub struct Quoted<'a> {
    pub calls: Vec<&'a AnsweredCall>,
    /// Whether it holds only a few words, such as "Thank you", that anyone might say.
    pub is_weak: bool,
}

/// The newest comes first.
#[derive(Default)]
pub struct RecentCalls(VecDeque<AnsweredCall>);

pub fn last_words(context: &Context) -> String {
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

impl RecentCalls {
    pub fn iter(&self) -> impl Iterator<Item = &AnsweredCall> {
        self.0.iter()
    }

    pub fn add(
        &mut self,
        conversation: String,
        history: ConversationId,
        context: &Context,
        reply: &Reply,
    ) {
        let (words, system) = (last_words(context), context.system_text());
        let mut passages = passages(reply);
        // What the model only repeated may well be in another user's request too.
        passages.retain(|passage| !words.contains(passage) && !system.contains(passage));
        let mut turns =
            context.messages.iter().filter(|it| it.role == Role::User && !it.text().is_empty());
        let is_follow_up = turns.nth(1).is_some()
            && !self.iter().flat_map(|call| &call.passages).any(|passage| words.contains(passage));
        let short_reply = Some(reply.text().trim().to_owned());
        self.0.truncate(REMEMBERED_REPLIES - 1);
        self.0.push_front(AnsweredCall {
            conversation,
            history,
            asked: hash(&words),
            words: words[..words.floor_char_boundary(LONGEST_WORDS)].trim().into(),
            is_follow_up,
            system: hash(system),
            passages,
            short_reply: short_reply.filter(|it| (1..SHORTEST_REPLY).contains(&it.len())),
            values: values_in_results(context),
        });
    }

    pub fn rename(&mut self, from: &str, into: &str) {
        for call in self.0.iter_mut().filter(|call| call.conversation == from) {
            call.conversation = into.into();
        }
    }

    pub fn is_only_call(&self, call: &AnsweredCall) -> bool {
        self.iter().filter(|other| other.conversation == call.conversation).count() == 1
    }

    /// Whether a user went on talking. A program says the same to each history of a map.
    pub fn is_dialogue(&self, conversation: &str) -> bool {
        let is_said_elsewhere = |call: &AnsweredCall| {
            self.iter().any(|other| other.asked == call.asked && other.conversation != conversation)
        };
        let mut own = self.iter().filter(|call| call.conversation == conversation);
        own.any(|call| call.is_follow_up && !call.words.is_empty() && !is_said_elsewhere(call))
    }

    /// The calls that had the same user's words as this request, or else had them inside others or
    /// have theirs inside its `text`.
    pub fn with_words_of(&self, context: &Context, text: &str) -> Vec<&AnsweredCall> {
        let words = last_words(context);
        let asked = hash(&words);
        let mut calls: Vec<_> = self.iter().filter(|call| call.asked == asked).collect();
        if calls.is_empty() {
            let holds =
                |text: &str, part: &str| part.len() >= SHORTEST_REPLY && text.contains(part);
            calls.extend(
                self.iter().filter(|it| holds(text, &it.words) || holds(&it.words, words.trim())),
            );
        }
        calls
    }

    /// The calls whose short reply, such as a label, is a word of `text`. That may be chance.
    pub fn perhaps_quoted(&self, text: &str) -> impl Iterator<Item = &AnsweredCall> {
        let is_word = move |reply: &String| {
            text.match_indices(reply.as_str()).any(|(at, _)| {
                !text[..at].ends_with(char::is_alphanumeric)
                    && !text[at + reply.len()..].starts_with(char::is_alphanumeric)
            })
        };
        self.iter().filter(move |call| call.short_reply.as_ref().is_some_and(is_word))
    }

    /// What `text`, a request's, quotes. A passage that occurred in several conversations says
    /// nothing about any, unless `may_count_votes` and they only asked one question each.
    pub fn quoted(&self, context: &Context, text: &str, may_count_votes: bool) -> Quoted<'_> {
        let words = last_words(context).to_lowercase();
        let sums_up = SUMMARY_WORDS.iter().any(|word| words.contains(word));
        let mut sources: HashMap<&str, Vec<&AnsweredCall>> = HashMap::default();
        for call in self.iter() {
            let values = if sums_up { call.values.as_slice() } else { &[] };
            for passage in call.passages.iter().chain(values).filter(|it| text.contains(*it)) {
                sources.entry(passage).or_default().push(call);
            }
        }
        let mut quoted = Quoted { calls: Vec::new(), is_weak: !sums_up };
        for (passage, calls) in sources {
            let names: HashSet<_> = calls.iter().map(|call| &call.conversation).collect();
            let is_vote = |call: &&AnsweredCall| {
                (call.asked, call.system) == (calls[0].asked, calls[0].system)
                    && self.is_only_call(call)
            };
            if names.len() == 1 || (may_count_votes && calls.iter().all(is_vote)) {
                quoted.is_weak &= passage.len() < SHORTEST_PASSAGE;
                quoted.calls.extend(calls);
            }
        }
        quoted
    }
}
