//! Whether a service's response still carries the model's reply.
//!
//! Checks judge the reply, so they say nothing of a user who never gets it. A service may wrap a
//! reply, stream it in pieces or turn it into HTML, and so only its words are looked for.

use std::sync::LazyLock;

use foldhash::HashSet;
use regex::{Captures, Regex};

use crate::analysis::texts;

/// A shorter reply, such as a router's one word, can stand in a response by chance.
const FEWEST_WORDS: usize = 3;
/// From here on come the scripts that put no space between words.
const FIRST_WORD_SIGN: char = '\u{2e80}';

static ESCAPE: LazyLock<Regex> = LazyLock::new(|| texts::regex(r"\\(u[0-9a-fA-F]{4}|[nrt])"));

fn words(text: &str) -> HashSet<String> {
    let unescaped = ESCAPE.replace_all(text, |escape: &Captures| {
        serde_json::from_str::<String>(&format!("\"{}\"", &escape[0])).unwrap_or_default()
    });
    let signs = unescaped.chars().filter(|c| *c >= FIRST_WORD_SIGN && c.is_alphanumeric());
    let parts = unescaped.split(|c: char| c >= FIRST_WORD_SIGN || !c.is_alphanumeric());
    let words = parts.filter(|word| word.len() > 1).map(str::to_lowercase);
    words.chain(signs.map(String::from)).collect()
}

/// A reply of a model, and the body of the response to the request for which it was made.
pub struct Exchange<'a> {
    pub reply: &'a str,
    pub response: &'a str,
}

impl Exchange<'_> {
    fn share_passed_on(&self) -> Option<f64> {
        let (said, sent) = (words(self.reply), words(self.response));
        let shared = said.intersection(&sent).count();
        (said.len() >= FEWEST_WORDS).then(|| shared as f64 / said.len() as f64)
    }

    /// Whether this response lacks its reply, although the `recorded` one had its own.
    pub fn drops_reply(&self, recorded: &Self) -> bool {
        recorded.share_passed_on().is_some_and(|share| share >= 0.8)
            && self.share_passed_on().is_some_and(|share| share <= 0.25)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_counts_as_dropped_only_if_the_recording_passed_its_own_on() {
        let drops = |recorded_response, response| {
            let recorded = Exchange { reply: "I cannot find it.", response: recorded_response };
            Exchange { reply: "Your order has shipped.", response }.drops_reply(&recorded)
        };
        let passed_on = r#"{"answer": "I cannot find it."}"#;
        assert!(drops(passed_on, r#"{"answer": null}"#));
        assert!(!drops(passed_on, "<p>Your <b>order</b> has shipped.</p>"));
        assert!(!drops(passed_on, "data: Your\n\ndata:  order\n\ndata:  has ship\n\ndata: ped."));
        assert!(!drops(r#"{"job": "queued"}"#, r#"{"job": "queued"}"#));
    }

    #[test]
    fn a_reply_in_another_script_is_found_behind_its_escapes() {
        let recorded = Exchange { reply: "已发货", response: r#"{"a": "\u5df2\u53d1\u8d27"}"# };
        assert!(Exchange { reply: "заказ уже в пути", response: "{}" }.drops_reply(&recorded));
        assert!(!recorded.drops_reply(&recorded));
    }
}
