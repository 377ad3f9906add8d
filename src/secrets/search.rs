//! Finding patterns in the texts of a body, however deeply JSON has escaped them.

use std::ops::Range;

use foldhash::HashSet;
use regex::bytes::{Regex, RegexBuilder};
use serde::de::IgnoredAny;

use super::span::Span;
use super::stream::string_end;
use super::{containers, encoded, phones};
use crate::base::error::{Error, Result};

const EMAIL: &str =
    r"[\p{Latin}0-9][\p{Latin}0-9._%+'-]{0,63}(?:@|%40)(?:[\p{Latin}0-9-]+\.)+[A-Za-z]{2,}";
const PHONE: &str = "phone";
const SIGNATURES: &[&str] =
    &["signature", "thoughtSignature", "thought_signature", "encrypted_content"];
/// A shorter string of these characters is searched like any other.
const SHORTEST_ENCODED: usize = 512;
const DEEPEST: usize = 6;

/// What to take out of a copy, besides secrets. With none chosen, e-mail addresses and phone numbers.
#[derive(Debug, Clone, Default)]
pub struct Patterns {
    pub email: bool,
    pub phone: bool,
    pub regexes: Vec<String>,
    /// Whether pictures and the like stay, though no pattern can be matched in them.
    pub keep_media: bool,
}

pub struct Hit {
    pub range: Range<usize>,
    pub label: &'static str,
    /// The matched text, without escapes.
    pub value: String,
    /// For a JSON number, whose stand-in needs quotes: how many strings enclose it.
    pub number_depth: Option<usize>,
}

pub struct Search {
    patterns: Vec<(&'static str, Regex)>,
    finds_phones: bool,
    /// Whole strings that stay, because a provider pairs by them.
    pub call_ids: HashSet<Vec<u8>>,
    /// How many strings were passed over as images, audio or other binary data.
    pub encoded: usize,
}

impl Search {
    pub fn new(Patterns { email, phone, regexes, .. }: &Patterns) -> Result<Self> {
        let usual = !email && !phone && regexes.is_empty();
        let chosen = (*email || usual).then_some(("email", EMAIL));
        let compile = |(label, text): (&'static str, &str)| {
            let regex = RegexBuilder::new(text).multi_line(true).build().map_err(|cause| {
                let reason = cause.to_string();
                let reason = reason.rsplit("error: ").next().unwrap_or_default();
                Error::new(format!("`{text}` is not a regular expression: {reason}"))
                    .hint("put a backslash before any of ()[]{}+*?.|^$ that is meant as it is")
            })?;
            Ok((label, regex))
        };
        let own = regexes.iter().map(|text| ("pattern", text.as_str()));
        let patterns = own.chain(chosen).map(compile).collect::<Result<_>>()?;
        Ok(Self {
            patterns,
            finds_phones: *phone || usual,
            call_ids: HashSet::default(),
            encoded: 0,
        })
    }

    pub fn labels(&self) -> impl Iterator<Item = &'static str> {
        self.patterns.iter().map(|(label, _)| *label).chain(self.finds_phones.then_some(PHONE))
    }

    /// Searches JSON, lines that end with JSON as those of a stream do, or any other text.
    pub fn text(&mut self, text: &[u8], depth: usize) -> Vec<Hit> {
        if depth < DEEPEST && is_json(text, depth) {
            return self.json(text, depth);
        }
        if depth > 0 {
            return self.plain(text, depth);
        }
        let mut hits = Vec::new();
        // The text from this offset on has not been searched yet.
        let mut plain = 0;
        let mut at = 0;
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            if let Some(open) = memchr::memchr(b'{', line).filter(|&i| is_json(&line[i..], 0)) {
                hits.extend(shifted(self.plain(&text[plain..at + open], depth), plain));
                hits.extend(shifted(self.json(&line[open..], depth), at + open));
                plain = at + line.len();
            }
            at += line.len();
        }
        hits.extend(shifted(self.plain(&text[plain..], depth), plain));
        hits
    }

    /// Finds a phone number that only the name of its column or field gives away.
    pub fn in_field(&self, field: &str, text: &[u8]) -> Option<Hit> {
        let mut found = self.phones(if field.is_empty() { b"" } else { text }, field.as_bytes());
        found.find(|hit| hit.range.len() == text.len())
    }

    /// Searches what lies between the quotes of a JSON string.
    pub fn string(&mut self, raw: &[u8], depth: usize) -> Vec<Hit> {
        if is_encoded(raw) {
            self.encoded += usize::from(!containers::opens_in_base64(raw));
            return Vec::new();
        }
        let text = Unescaped::of(raw);
        text.in_original(self.text(&text.bytes, depth + 1))
    }

    fn json(&mut self, json: &[u8], depth: usize) -> Vec<Hit> {
        let mut hits = Vec::new();
        let mut at = 0;
        let mut previous: &[u8] = b"";
        while let Some(&byte) = json.get(at) {
            if byte == b'"' {
                let raw = &json[at + 1..string_end(json, at + 1)];
                let signed = SIGNATURES.iter().any(|name| name.as_bytes() == previous);
                if !(signed && raw.iter().copied().all(in_base64) || self.call_ids.contains(raw)) {
                    hits.extend(shifted(self.string(raw, depth), at + 1));
                    let labelled =
                        self.phones(raw, previous).filter(|hit| hit.range.len() == raw.len());
                    hits.extend(shifted(labelled, at + 1));
                }
                previous = raw;
                at += raw.len() + 2;
            } else if byte == b'-' || byte.is_ascii_digit() {
                let length = json[at..].iter().take_while(|b| b"+-.eE0123456789".contains(b));
                let number = &json[at..at + length.count()];
                let whole = self
                    .matches(number)
                    .chain(self.phones(number, previous))
                    .find(|hit| hit.range.len() == number.len());
                hits.extend(shifted(whole.map(|hit| Hit { number_depth: Some(depth), ..hit }), at));
                at += number.len();
            } else {
                at += 1;
            }
        }
        hits
    }

    /// Text that is not JSON can still hold its escapes: a cut body, or a printed object.
    fn plain(&self, text: &[u8], depth: usize) -> Vec<Hit> {
        if depth >= DEEPEST || !text.contains(&b'\\') {
            return self.matches(text).collect();
        }
        let unescaped = Unescaped::of(text);
        let mut hits = if unescaped.bytes.len() < text.len() {
            unescaped.in_original(self.plain(&unescaped.bytes, depth + 1))
        } else {
            Vec::new()
        };
        let starts: HashSet<_> = hits.iter().map(|hit| hit.range.start).collect();
        // In `\nbob@example.com` the address starts after the n.
        hits.extend(self.matches(text).filter(|Hit { range, .. }| {
            !(text[..range.start].ends_with(b"\\") && starts.contains(&(range.start + 1)))
        }));
        hits
    }

    fn matches<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Hit> + 'a {
        let in_base64 = encoded::find(text, |decoded| {
            let hits = self.matches_as_written(decoded);
            hits.map(|hit| Span { range: hit.range, label: Some(hit.label) }).collect()
        });
        let hit = |span: Span| Some(Hit::at(text, span.range, span.label?));
        self.matches_as_written(text).chain(in_base64.into_iter().filter_map(hit))
    }

    fn matches_as_written<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Hit> + 'a {
        let matched = self.patterns.iter().flat_map(move |(label, regex)| {
            let found = regex.find_iter(text).filter(|found| !found.is_empty());
            found.map(move |found| Hit::at(text, found.range(), label))
        });
        matched.chain(self.phones(text, b""))
    }

    /// `field` is the name under which `text` stands.
    fn phones<'a>(&self, text: &'a [u8], field: &[u8]) -> impl Iterator<Item = Hit> + use<'a> {
        let found = if self.finds_phones { phones::find(text, field) } else { Vec::new() };
        found.into_iter().map(move |range| Hit::at(text, range, PHONE))
    }
}

impl Hit {
    pub fn at(text: &[u8], range: Range<usize>, label: &'static str) -> Self {
        let value = String::from_utf8_lossy(&text[range.clone()]).into_owned();
        Self { range, label, value, number_depth: None }
    }
}

fn shifted(hits: impl IntoIterator<Item = Hit>, by: usize) -> impl Iterator<Item = Hit> {
    hits.into_iter().map(move |hit| Hit { range: hit.range.start + by..hit.range.end + by, ..hit })
}

/// A string that holds only a number is text.
fn is_json(text: &[u8], depth: usize) -> bool {
    let opens = matches!(text.trim_ascii_start().first(), Some(b'{' | b'[' | b'"'));
    (opens || depth == 0) && serde_json::from_slice::<IgnoredAny>(text).is_ok()
}

fn in_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=_-\\".contains(&byte)
}

/// Whether a string holds a picture, a sound or the like, where a pattern could match only by
/// chance.
fn is_encoded(raw: &[u8]) -> bool {
    let comma =
        if raw.starts_with(b"data:") { memchr::memmem::find(raw, b";base64,") } else { None };
    let data = &raw[comma.filter(|&at| at < 80).map_or(0, |at| at + 8)..];
    // Words with escaped newlines between them are made of the same characters.
    data.len() >= SHORTEST_ENCODED
        && data.iter().copied().all(in_base64)
        && !encoded::starts_as_text(data)
        && data.windows(2).all(|pair| pair[0] != b'\\' || pair[1] == b'/')
}

/// Text with one level of JSON escapes undone.
struct Unescaped {
    bytes: Vec<u8>,
    /// After each escape: the position in `bytes`, and that in the original.
    shifts: Vec<(usize, usize)>,
}

impl Unescaped {
    fn of(raw: &[u8]) -> Self {
        let mut bytes = Vec::with_capacity(raw.len());
        let mut shifts = vec![(0, 0)];
        let mut at = 0;
        while let Some(plain) = memchr::memchr(b'\\', &raw[at..]) {
            bytes.extend_from_slice(&raw[at..at + plain]);
            at += plain;
            // A simple escape, one code unit, or a surrogate pair.
            let (length, c) = [2, 6, 12]
                .into_iter()
                .find_map(|length| {
                    let quoted = [b"\"", raw.get(at..at + length)?, b"\""].concat();
                    Some((length, serde_json::from_slice::<char>(&quoted).ok()?))
                })
                .unwrap_or((1, '\\'));
            bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
            at += length;
            shifts.push((bytes.len(), at));
        }
        bytes.extend_from_slice(&raw[at..]);
        Self { bytes, shifts }
    }

    /// Moves hits from their positions in the unescaped text to those in the original.
    fn in_original(&self, mut hits: Vec<Hit>) -> Vec<Hit> {
        let original = |at: usize| {
            let (here, there) = self.shifts[self.shifts.partition_point(|it| it.0 <= at) - 1];
            there + (at - here)
        };
        for Hit { range, .. } in &mut hits {
            *range = original(range.start)..original(range.end);
        }
        hits
    }
}
