//! Sets values that drifted before the fork point back to the recorded ones, in live requests, so
//! that a fork changes one thing.
//!
//! A clock is set back only in the text where it was seen to be one. The same characters elsewhere
//! may be data.

use foldhash::HashMap;
use serde_json::Value;

use crate::analysis::volatile::find_ids;
use crate::base::error::Result;
use crate::base::text::shared_start;
use crate::protocol::json::{self, Node, pointer};
use crate::protocol::{Request, RequestEdit};
use crate::run::conversation::tracker::{ItemId, Link};
use crate::run::matching::{Drift, leaf_text};

/// Gives the recorded id that a new one stands for.
pub type RecordedIdOf<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
pub struct SetBack {
    /// What the model saw of tool results that have changed since.
    results: HashMap<ItemId, String>,
    by_text: HashMap<String, Drift>,
    /// The newest drift at each location, for a text that grows or changes further on.
    by_location: HashMap<String, Drift>,
}

impl SetBack {
    pub fn add_result(&mut self, item: ItemId, recorded: String) {
        self.results.insert(item, recorded);
    }

    pub fn add_drift(&mut self, drift: &[Drift]) {
        for drift in drift {
            if !self.by_text.contains_key(&drift.actual) {
                self.by_text.insert(drift.actual.clone(), drift.clone());
            }
            self.by_location.insert(drift.location.clone(), drift.clone());
        }
    }

    pub fn apply(
        &self,
        request: &Request,
        link: &Link,
        recorded_id: RecordedIdOf,
    ) -> Result<Request> {
        let mut request = request.clone();
        if !self.by_text.is_empty() {
            let mut body = Node::new(request.body.clone());
            self.set_back_value("", &json::parse(&request.body)?, &mut body, recorded_id);
            request.body = body.bytes();
        }
        let mut edits = Vec::new();
        for (id, item) in link.all() {
            if let Some(text) = self.results.get(&id) {
                let (message, part) = item.at;
                edits.push(RequestEdit::PartText { message, part, text: text.clone() });
            }
        }
        // This is what the model saw, so all that it signed is valid.
        Ok(if edits.is_empty() { request } else { request.edit(&edits, 0)?.value })
    }

    fn set_back_value(&self, location: &str, value: &Value, body: &mut Node, id_of: RecordedIdOf) {
        match value {
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.set_back_value(
                        &format!("{location}{}", pointer::to(key)),
                        field,
                        body,
                        id_of,
                    );
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.set_back_value(&format!("{location}/{index}"), item, body, id_of);
                }
            }
            _ => {
                let Some(text) = leaf_text(value) else { return };
                let recorded = self.set_back_text(location, &text, id_of);
                if recorded != text && value.is_string() {
                    body.set(location, Value::from(recorded));
                } else if recorded != text
                    && let Ok(number) = Node::checked(&recorded)
                {
                    body.set(location, number);
                }
            }
        }
    }

    fn set_back_text(&self, location: &str, text: &str, recorded_id: RecordedIdOf) -> String {
        let mut result = text.to_owned();
        // A text that is only a time could as well be data, unless it is in the same place.
        let is_bare = |drift: &Drift| drift.parts.iter().any(|(part, _)| part.len() == text.len());
        let moved = self.by_text.get(text).filter(|it| it.location == location || !is_bare(it));
        if let Some(drift) = moved.or(self.by_location.get(location)) {
            let shared = shared_start(&drift.actual, text);
            for (part, recorded) in drift.parts.iter().rev().filter(|(part, _)| part.end <= shared)
            {
                result.replace_range(part.clone(), recorded);
            }
        }
        let ids: Vec<_> = find_ids(&result).map(|(range, _)| range).collect();
        for range in ids.into_iter().rev() {
            if let Some(recorded) = recorded_id(&result[range.clone()]) {
                result.replace_range(range, &recorded);
            }
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_is_set_back_where_it_was_seen_and_the_same_date_elsewhere_is_not() {
        let mut set_back = SetBack::default();
        set_back.add_drift(&[Drift {
            location: "/a".into(),
            actual: "Today is 2027-01-07.".into(),
            parts: vec![(9..19, "2026-12-30".into())],
        }]);
        for (location, text, expected) in [
            ("/a", "Today is 2027-01-07.", "Today is 2026-12-30."),
            ("/moved", "Today is 2027-01-07.", "Today is 2026-12-30."),
            ("/a", "Today is 2027-01-07. Due 2027-01-07", "Today is 2026-12-30. Due 2027-01-07"),
            ("/a", "Leave on 2027-01-07.", "Leave on 2027-01-07."),
            ("/b", "2027-01-07", "2027-01-07"),
        ] {
            assert_eq!(set_back.set_back_text(location, text, &|_| None), expected);
        }
    }
}
