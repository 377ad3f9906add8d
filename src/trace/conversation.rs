//! A conversation: one user's exchange with an agent, with its sub-agents. Each step holds the name
//! of its own.

use serde::{Deserialize, Serialize};

use super::{MAIN_AGENT, Step, attribute};

/// How the name of a conversation starts if the program gave it none.
const UNNAMED_PREFIX: &str = "unnamed-";
/// Every step repeats its conversation's name, so a longer one is cut.
const LONGEST_NAME: usize = 200;

/// The name of the conversation that was the `number`th to be told apart by its history.
pub fn unnamed_conversation(number: usize) -> String {
    format!("{UNNAMED_PREFIX}{number}")
}

/// Whether the program named the conversation, so that its bounds are no guess.
pub fn is_named_conversation(name: &str) -> bool {
    name.strip_prefix(UNNAMED_PREFIX).is_none_or(|number| number.parse::<usize>().is_err())
}

/// Whether a conversation of a test file is one of its tests, and not what they share.
pub fn is_test_conversation(name: &str) -> bool {
    name.contains("::")
}

/// A name that a program or a log gives, as it is stored. Different names stay different.
pub fn conversation_name(given: &str) -> Option<String> {
    if given.is_empty() {
        return None;
    }
    if given.len() <= LONGEST_NAME {
        return Some(given.into());
    }
    let start = &given[..given.floor_char_boundary(LONGEST_NAME - 17)];
    Some(format!("{start}~{}", &blake3::hash(given.as_bytes()).to_hex()[..16]))
}

/// Why a history that was put into an unnamed conversation may be another user's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    /// Nothing in it points to one conversation, so it went to the one that had the newest call.
    OnlyByTiming,
    /// It joins several dialogues, or it opens as a user does and quotes only a few words.
    LikeAnotherUser,
}

impl Doubt {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::OnlyByTiming => "timing",
            Self::LikeAnotherUser => "other-user",
        }
    }

    pub fn of(step: &Step) -> Option<Self> {
        let stored = step.attributes.get(attribute::DOUBT)?;
        [Self::OnlyByTiming, Self::LikeAnotherUser].into_iter().find(|it| it.as_str() == stored)
    }
}

/// Says that what seemed to be a conversation of its own was a part of another. The first calls of
/// a map and reduce look like those of several users, until one call reads all of their replies.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Merge {
    pub from: String,
    pub into: String,
    /// The new name of the merged conversation's main agent, if it worked at the same time as the
    /// main agent of `into`.
    pub agent: Option<String>,
}

impl Merge {
    pub fn apply(&self, step: &mut Step) {
        step.conversation = Some(self.into.clone());
        if let Some(agent) = &self.agent
            && let Some(rest) = step.agent.strip_prefix(MAIN_AGENT)
            && (rest.is_empty() || rest.starts_with('/'))
        {
            step.agent = format!("{agent}{rest}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_are_cut_and_stay_apart() {
        let [one, other] =
            ["1", "2"].map(|end| conversation_name(&("é".repeat(500) + end)).unwrap());
        assert!(one != other && one.len() <= LONGEST_NAME);
        assert_eq!(conversation_name(&one), Some(one));
    }
}
