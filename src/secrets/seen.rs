//! The secrets that a run has seen. They stay in memory, so that checks can judge what was really
//! said and still quote none of it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

use super::changes::Restoring;
use super::placeholder::Placeholders;
use super::span::{LONGEST_VALUE, Span, Strictness};
use super::{ESCAPE_DEPTH, Masker, shapes, spellings};

/// Any value of `?key=` counts as a secret. Hiding a shorter one wherever it occurs would garble words.
const SHORTEST_HIDDEN: usize = 4;

#[derive(Clone)]
pub struct Secrets(Arc<Placeholders>);

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets")
    }
}

impl Default for Secrets {
    /// The secrets of the environment, for text that belongs to no trace. The salt is random, since
    /// a known one would let a reader try guesses against a digest.
    fn default() -> Self {
        let mut salt = [0; 16];
        let _ = getrandom::fill(&mut salt);
        Self::of_environment(salt)
    }
}

impl Secrets {
    pub(super) fn new(placeholders: Placeholders) -> Self {
        Self(Arc::new(placeholders))
    }

    /// All that can be known of a trace's secrets once the run that wrote it is over.
    pub fn of_environment(salt: [u8; 16]) -> Self {
        Masker::new(salt).secrets()
    }

    /// Puts the known secrets back into a stored body. Borrowed means unchanged.
    pub fn restore<'a>(&self, body: &'a [u8]) -> Cow<'a, [u8]> {
        crate::protocol::framing::change_as_text(body, |text| Restoring::new(&self.0).restore(text))
    }

    /// Where `text` has a placeholder, whether or not its secret is known.
    pub fn placeholders(&self, text: &str) -> Vec<Range<usize>> {
        self.0.find(text.as_bytes()).collect()
    }

    /// `text` without the known secrets and key-shaped strings. Shorten a text only afterwards:
    /// half a key is not recognised.
    pub fn hide(&self, text: &str) -> String {
        let bytes = text.as_bytes();
        let mut spans = shapes::find(bytes, Strictness::Content);
        for spelling in self.spellings() {
            let found = memmem::find_iter(bytes, &spelling);
            spans.extend(found.map(|at| Span::secret(at..at + spelling.len())));
        }
        if spans.is_empty() {
            return text.into();
        }
        String::from_utf8_lossy(&Placeholders::clone(&self.0).replace(bytes, spans)).into_owned()
    }

    /// A secret was found inside JSON, and may be quoted with fewer escapes or with more.
    fn spellings(&self) -> BTreeSet<String> {
        let mut plain = BTreeSet::new();
        for value in self.0.values().filter(|value| value.len() <= LONGEST_VALUE) {
            let mut text = String::from_utf8_lossy(value).into_owned();
            for _ in 0..=ESCAPE_DEPTH {
                let unescaped = serde_json::from_str(&format!("\"{text}\""));
                plain.insert(text);
                let Ok(unescaped) = unescaped else { break };
                text = unescaped;
            }
        }
        plain.retain(|secret| secret.len() >= SHORTEST_HIDDEN);
        plain.iter().flat_map(|secret| spellings(secret)).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_that_only_its_name_gave_away_is_hidden_without_that_name() {
        let mut masker = Masker::credentials_only([7; 16]);
        let secret = "c0rrect-\"h0rse\"-battery";
        masker.mask(json!({"api_key": secret}).to_string().as_bytes());
        let secrets = masker.secrets();
        for text in [format!("it is {secret}."), json!({"said": secret}).to_string()] {
            let hidden = secrets.hide(&text);
            assert!(!hidden.contains("h0rse"), "{hidden}");
            assert_eq!(secrets.placeholders(&hidden).len(), 1);
        }
        assert!(!format!("{secrets:?}").contains("h0rse"));
    }
}
