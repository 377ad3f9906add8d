//! The ids of git's objects that a redacted copy must not keep.
//!
//! An id is a digest without a salt. It would confirm a guess at what was taken out of its object,
//! and so would the id of each tree and commit above that object.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::protocol::framing::splice;
use crate::store::Trace;
use crate::trace::attribute;

/// Git shortens an id to as few as seven digits.
static ID: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?-u)(?:\b|\\[nt])([0-9a-f]{7,64})\b").ok());

fn ids_in(text: &[u8]) -> impl Iterator<Item = regex::bytes::Match<'_>> {
    ID.iter().flat_map(move |it| it.captures_iter(text)).filter_map(|found| found.get(1))
}

/// A random id for each telling one. A rerun makes such an object again, under its true id.
#[derive(Default)]
pub struct GitIds(BTreeMap<Vec<u8>, String>);

impl GitIds {
    /// `is_whole` says whether the copy has an object's stored content as git had it.
    pub fn of(trace: &Trace, mut is_whole: impl FnMut(&[u8]) -> bool) -> Self {
        let mut telling = Vec::new();
        let mut holders = BTreeMap::<Vec<u8>, Vec<Vec<u8>>>::new();
        for (_, step) in trace.steps(&trace.all_steps()) {
            let Some(id) = step.attributes.get(attribute::OBJECT) else { continue };
            let body = step.output.and_then(|body| trace.body(body).ok());
            let Some(body) = body.filter(|body| is_whole(body)) else {
                telling.push(id.clone().into_bytes());
                continue;
            };
            for part in ids_in(&body).filter(|part| part.len() == id.len()) {
                holders.entry(part.as_bytes().into()).or_default().push(id.clone().into_bytes());
            }
        }
        let mut key = [0; 32];
        let _ = getrandom::fill(&mut key);
        let mut new_ids = BTreeMap::new();
        while let Some(id) = telling.pop() {
            telling.extend(holders.remove(&id).unwrap_or_default());
            let new = blake3::keyed_hash(&key, &id).to_hex().to_string();
            new_ids.insert(id, new);
        }
        Self(new_ids)
    }

    /// `text` with the random ids, each as short as the one that it replaces.
    pub fn replace<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        if self.0.is_empty() {
            return Cow::Borrowed(text);
        }
        let changes = ids_in(text).filter_map(|found| {
            let (id, new) = self.0.range(found.as_bytes().to_vec()..).next()?;
            let mut new = new.as_bytes()[..found.len()].to_vec();
            // It may be a number that equals a short id by chance, and JSON needs a number there.
            if found.len() < id.len() && found.as_bytes().iter().all(u8::is_ascii_digit) {
                new.iter_mut().for_each(|digit| *digit = b'1' + *digit % 9);
            }
            id.starts_with(found.as_bytes()).then_some((found.range(), new))
        });
        splice(text, changes)
    }
}
