//! The values that a fork told the model and that its program does not have.
//!
//! A tool that makes up an id gives a new one in each run. A replayed reply, or a model whose
//! request was set back, passes on the recorded id, which the program's next tool has never seen.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use crate::analysis::texts::unescape;
use crate::analysis::volatile::{TimePhrase, find_times};
use crate::run::matching::leaf_text;

/// Inside a longer argument, a shorter word than this could be there by chance.
const SHORTEST_QUOTED: usize = 3;

/// A word of a recorded result that the same call did not return in this run.
#[derive(Debug, PartialEq, Eq)]
pub struct StaleValue {
    pub value: String,
    /// The tool that returned it in the recording.
    pub tool: String,
    /// It is only a word in a longer argument.
    pub is_quoted: bool,
}

#[derive(Default)]
pub struct StaleValues {
    tool_by_value: HashMap<String, String>,
}

impl StaleValues {
    /// Notes that the replies build on `recorded` as a result of `tool`, which returned `actual`.
    pub fn add(&mut self, tool: &str, recorded: &str, actual: &str) {
        let [recorded, actual] = [recorded, actual].map(|it| unescape(it).unwrap_or(it.into()));
        let present: HashSet<_> = words(&actual).collect();
        for word in words(&without_times(recorded)) {
            if !present.contains(word) {
                self.tool_by_value.entry(word.into()).or_insert_with(|| tool.into());
            }
        }
    }

    /// Finds a stale value that is one of the arguments, or that looks like an id and is in one.
    pub fn find_in(&self, arguments: &Value) -> Option<StaleValue> {
        match arguments {
            Value::Object(fields) => fields.values().find_map(|field| self.find_in(field)),
            Value::Array(items) => items.iter().find_map(|item| self.find_in(item)),
            leaf => {
                let text = leaf_text(leaf)?;
                words(&text).find_map(|word| {
                    let tool = self.tool_by_value.get(word)?;
                    let is_quoted = word != text;
                    (!is_quoted || looks_like_id(word)).then(|| StaleValue {
                        value: word.into(),
                        tool: tool.clone(),
                        is_quoted,
                    })
                })
            }
        }
    }
}

/// Blanks the times, since a recorded one is still a valid argument. A time that may be an id stays,
/// as in `T-1798643045`.
fn without_times(mut text: String) -> String {
    for TimePhrase { range, .. } in find_times(&text).into_iter().rev() {
        let is_in_word =
            text[..range.start].ends_with(is_of_word) || text[range.end..].starts_with(is_of_word);
        let is_number = text[range.clone()].parse::<f64>().is_ok();
        if !is_in_word && !is_number {
            text.replace_range(range.clone(), &" ".repeat(range.len()));
        }
    }
    text
}

fn is_of_word(c: char) -> bool {
    c.is_alphanumeric() || c == '-' || c == '_'
}

/// An id such as `T-48_a` is one word.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_of_word(c)).filter(|word| word.contains(char::is_alphanumeric))
}

fn looks_like_id(word: &str) -> bool {
    word.len() >= SHORTEST_QUOTED && word.contains(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_tool_no_longer_returns_is_stale() {
        let mut stale = StaleValues::default();
        stale.add(
            "open_ticket",
            r#"{"id": "T-48213", "row": 7, "queue": "Q-12", "text": "Opened by\nkim at 2026-12-30T15:04:05.393771"}"#,
            r#"{"id": "T-99120", "row": 8, "queue": "Q-12", "text": "Opened by\nlee"}"#,
        );
        for (arguments, expected) in [
            (json!({"id": "T-48213"}), Some("T-48213")),
            (json!({"urls": ["/tickets/T-48213/close"]}), Some("T-48213")),
            (json!({"row": 7}), Some("7")),
            (json!({"owner": "kim"}), Some("kim")),
            (json!({"after": "2026-12-30T15:04:05.393771"}), None),
            (json!({"note": "kim waited 7 days"}), None),
            (json!({"id": "T-99120", "queue": "Q-12", "T-48213": true}), None),
        ] {
            let found = stale.find_in(&arguments);
            assert_eq!(found.as_ref().map(|it| it.value.as_str()), expected, "{arguments}");
            assert!(found.is_none_or(|it| it.tool == "open_ticket"));
        }
    }
}
