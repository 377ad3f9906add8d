//! What stands in for a hidden value: `[masked:openai-key:0123456789abcdef]`.
//!
//! It has no character that JSON escapes, and it depends on the salt and the value. The salt is in
//! the trace, so for a value that could be guessed it depends on a key of the user's own too.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use memchr::memmem;

use super::encrypted_copy::CopyCipher;
use super::span::Span;
use super::{encoded, shapes, words};
use crate::base::own_key;
use crate::protocol::framing::splice;

const DIGEST_DIGITS: usize = 16;
/// This many digits of a guessable value's placeholder tell whose key made the rest.
const OWNER_DIGITS: usize = 4;
/// The label of a value that could be guessed.
const GUESSABLE: &str = "password";
const SHORTEST_GENERATED: usize = 24;
const LONGEST: usize = 80;
const LARGE_FILE: usize = 1 << 20;

/// `spans` in order, with those that overlap made one.
fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.retain(|span| !span.range.is_empty());
    spans.sort_by_key(|span| (span.range.start, std::cmp::Reverse(span.range.end)));
    spans.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
        }
        overlaps
    });
    spans
}

fn could_be_guessed(value: &[u8]) -> bool {
    let is_generated = value.len() >= SHORTEST_GENERATED
        && words::looks_random(value)
        && !value.iter().any(|byte| b"%\\ ".contains(byte))
        && !encoded::starts_as_text(value);
    !is_generated
}

fn find<'a>(opening: &'a str, bytes: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
    memmem::find_iter(bytes, opening).filter_map(move |start| {
        let from = start + opening.len();
        let rest = &bytes[from..bytes.len().min(start + LONGEST)];
        let inside = &rest[..memchr::memchr(b']', rest)?];
        let (label, digest) = inside.split_last_chunk::<DIGEST_DIGITS>()?;
        let label = label.strip_suffix(b":")?;
        let sound = digest.iter().all(u8::is_ascii_hexdigit)
            && label.iter().all(|&byte| byte.is_ascii_lowercase() || byte == b'-');
        sound.then_some(start..from + inside.len() + 1)
    })
}

/// A digest that tells a credential from the user's few others, and confirms no guess at a
/// password.
pub fn short_digest(credential: &str) -> String {
    let text = format!("retake credential 1 {credential}");
    let digest = if could_be_guessed(credential.as_bytes()) {
        blake3::keyed_hash(own_key::get(), text.as_bytes())
    } else {
        blake3::hash(text.as_bytes())
    };
    digest.to_hex()[..8].into()
}

/// Like `short_digest`, for a digest that is stored. It saves the user's key if the digest depends
/// on it.
pub fn stored_digest(credential: &str) -> String {
    if could_be_guessed(credential.as_bytes()) {
        own_key::keep();
    }
    short_digest(credential)
}

/// Where `text` has the placeholder of a secret.
pub fn masked_parts(text: &str) -> impl Iterator<Item = Range<usize>> {
    find("[masked:", text.as_bytes())
}

/// What two texts that are not equal say about the secrets behind them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SecretMatch {
    /// The recorded one is from Retake 0.1.0, which named the same value without the user's key.
    Same,
    /// Different users' keys made them, so nothing can be told.
    Unknown,
    /// They stand for different values, or they are not placeholders.
    Different,
}

pub fn compare_placeholders(recorded: &str, actual: &str) -> SecretMatch {
    let Some((owner, digest)) = keyed_parts(actual) else { return SecretMatch::Different };
    match keyed_parts(recorded) {
        Some((recorded_owner, _)) if recorded_owner != owner => SecretMatch::Unknown,
        None if keyed_digest(recorded) == digest => SecretMatch::Same,
        _ => SecretMatch::Different,
    }
}

pub fn is_of_guessable(placeholder: &str) -> bool {
    keyed_parts(placeholder).is_some()
}

/// The digits of a guessable value's placeholder: those of the key's owner, and those of the value.
fn keyed_parts(placeholder: &str) -> Option<(&str, &str)> {
    let digits = placeholder.strip_prefix("[masked:")?.strip_prefix(GUESSABLE)?;
    digits.strip_prefix(':')?.strip_suffix(']')?.split_at_checked(OWNER_DIGITS)
}

/// A guessable value's digits are made from the placeholder that it would have without the user's
/// key. Traces of Retake 0.1.0 hold that one, so they can be compared without the value.
fn keyed_digest(unkeyed_placeholder: &str) -> String {
    let digest = blake3::keyed_hash(own_key::get(), unkeyed_placeholder.as_bytes());
    digest.to_hex()[OWNER_DIGITS..DIGEST_DIGITS].into()
}

#[derive(Clone)]
pub struct Placeholders {
    /// How each placeholder starts, such as `[masked:`.
    opening: String,
    key: [u8; 32],
    values: HashMap<String, Vec<u8>>,
    pub copies: CopyCipher,
}

impl Placeholders {
    pub fn new(word: &str, salt: [u8; 16]) -> Self {
        let key = blake3::derive_key("retake placeholder 1", &salt);
        let copies = CopyCipher::new(salt);
        Self { opening: format!("[{word}:"), key, values: HashMap::default(), copies }
    }

    /// The placeholder for `span` of `bytes`, which can be restored from now on.
    pub fn name(&mut self, span: &Span, bytes: &[u8]) -> String {
        let name = self.register(&bytes[span.range.clone()], span.label);
        if name[self.opening.len()..].starts_with(GUESSABLE) {
            own_key::keep();
        }
        name
    }

    /// Makes the placeholder of `value` one that can be restored.
    pub fn register(&mut self, value: &[u8], label: Option<&'static str>) -> String {
        let label = label.unwrap_or_else(|| shapes::label(value));
        let digest = blake3::keyed_hash(&self.key, value).to_hex();
        let name = format!("{}{label}:{}]", self.opening, &digest[..DIGEST_DIGITS]);
        self.values.entry(name.clone()).or_insert_with(|| value.to_vec());
        if label != "secret" || !could_be_guessed(value) {
            return name;
        }
        // The first name stays known, because traces of Retake 0.1.0 hold it.
        self.register_keyed(&name, value)
    }

    /// The placeholder for a whole file. However long that is, all but a password may be known.
    pub fn name_file(&mut self, content: &[u8]) -> String {
        // A run may write many versions of a large file, and only the newest can be wanted back.
        if content.len() > LARGE_FILE {
            self.values.retain(|_, value| value.len() <= LARGE_FILE);
        }
        own_key::keep();
        self.register_keyed(&blake3::keyed_hash(&self.key, content).to_hex(), content)
    }

    fn register_keyed(&mut self, unkeyed: &str, value: &[u8]) -> String {
        let owner = &blake3::keyed_hash(own_key::get(), &self.key).to_hex()[..OWNER_DIGITS];
        let name = format!("{}{GUESSABLE}:{owner}{}]", self.opening, keyed_digest(unkeyed));
        self.values.entry(name.clone()).or_insert_with(|| value.to_vec());
        name
    }

    pub fn replace<'a>(&mut self, bytes: &'a [u8], spans: Vec<Span>) -> Cow<'a, [u8]> {
        splice(bytes, self.changes(bytes, spans))
    }

    /// The placeholders for `spans`, in order, except for those that touch a placeholder.
    pub fn changes(&mut self, bytes: &[u8], mut spans: Vec<Span>) -> Vec<(Range<usize>, String)> {
        if !spans.is_empty() {
            let present: Vec<_> = self.find(bytes).collect();
            spans.retain(|Span { range, .. }| {
                let next = present.partition_point(|found| found.end <= range.start);
                present.get(next).is_none_or(|found| found.start >= range.end)
            });
        }
        merged(spans).iter().map(|span| (span.range.clone(), self.name(span, bytes))).collect()
    }

    /// The values that can be restored, as they were spelled in the bytes that held them.
    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.values.values().map(Vec::as_slice)
    }

    pub fn find<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        find(&self.opening, bytes)
    }

    /// Puts back the values that were seen, and lists the other placeholders.
    pub fn restore<'a>(&self, bytes: &'a [u8]) -> (Cow<'a, [u8]>, Vec<String>) {
        let mut unknown = Vec::new();
        let known = self.find(bytes).filter_map(|range| {
            let name = String::from_utf8_lossy(&bytes[range.clone()]);
            let value = self.values.get(name.as_ref());
            if value.is_none() {
                unknown.push(name.into_owned());
            }
            Some((range, value?))
        });
        let restored = splice(bytes, known);
        unknown.sort();
        unknown.dedup();
        (restored, unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_matches_its_own_placeholder_of_the_first_release_and_no_other() {
        let mut placeholders = Placeholders::new("masked", [7; 16]);
        let right = placeholders.register(b"hunter2", None);
        let unkeyed = placeholders.values.keys().find(|name| **name != right).unwrap().clone();
        let wrong = placeholders.register(b"hunter3", None);
        assert!(unkeyed.starts_with("[masked:secret:"));
        assert_eq!(compare_placeholders(&unkeyed, &right), SecretMatch::Same);
        assert_eq!(compare_placeholders(&unkeyed, &wrong), SecretMatch::Different);
        assert_eq!(compare_placeholders(&right, &wrong), SecretMatch::Different);
    }

    #[test]
    fn nothing_can_be_told_of_passwords_that_two_users_masked() {
        let mine = "[masked:password:aaaa456789abcdef]";
        let theirs = "[masked:password:bbbb000000000000]";
        assert_eq!(compare_placeholders(theirs, mine), SecretMatch::Unknown);
        assert_eq!(compare_placeholders("2026-01-01", mine), SecretMatch::Different);
    }
}
