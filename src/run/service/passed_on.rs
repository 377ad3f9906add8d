//! Whether a service's response still carries the model's reply.
//!
//! Checks judge the reply, so they say nothing of a user who never gets it. A service may wrap a
//! reply, stream it in pieces or turn it into HTML, and so only its words are looked for.

use foldhash::HashSet;

/// A shorter reply, such as a router's one word, can stand in a response by chance.
const FEWEST_WORDS: usize = 3;

/// Only ASCII counts, since JSON may spell any other letter with an escape.
fn words(text: &str) -> HashSet<String> {
    let text = text.replace("\\n", " ");
    let parts = text.split(|c: char| !c.is_ascii_alphanumeric());
    parts.filter(|word| word.len() > 1).map(str::to_lowercase).collect()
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
}
