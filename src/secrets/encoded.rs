//! Secrets in other guises: in base64, and spelled out by a reply's token probabilities.

use std::borrow::Cow;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, STANDARD_NO_PAD};
use base64::engine::{DecodePaddingMode, GeneralPurposeConfig};
use memchr::memmem;

use super::span::{Span, in_base64, run_end};
use crate::protocol::framing::splice;
use crate::protocol::json::scan;

const SHORTEST_RUN: usize = 24;
/// Tools wrap base64 in lines of these lengths.
pub const LINE_LENGTHS: [usize; 3] = [60, 64, 76];
pub const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
const LOGPROB_FIELDS: [&str; 2] = ["\"logprobs\"", "\"logprobsResult\""];

/// The characters of a base64 text that depend only on the decoded bytes in `range`.
fn characters_of(range: &Range<usize>) -> Range<usize> {
    (range.start * 4).div_ceil(3)..range.end * 4 / 3
}

/// What `secret` becomes in base64, for each number of bytes that can come before it in a group.
pub fn spellings(secret: &[u8]) -> [String; 3] {
    [0, 1, 2].map(|before| {
        let encoded = STANDARD_NO_PAD.encode([&[0; 2][..before], secret].concat());
        encoded[characters_of(&(before..before + secret.len()))].to_owned()
    })
}

/// The next run of base64's characters from `at`. Looking at its last one first skips most text.
fn next_run(bytes: &[u8], mut at: usize) -> Option<Range<usize>> {
    while let Some(gap) =
        bytes.get(at..at + SHORTEST_RUN)?.iter().rposition(|byte| !in_base64(*byte))
    {
        at += gap + 1;
    }
    let end = at + bytes[at..].iter().take_while(|byte| in_base64(**byte)).count();
    // The letter of an escape such as `\n` is no part of the run.
    Some(at + usize::from(bytes[..at].ends_with(b"\\"))..end)
}

/// The run, and the lines that continue it.
fn lines_from(bytes: &[u8], first: Range<usize>) -> Vec<Range<usize>> {
    let mut lines = vec![first.clone()];
    while let Some(last) = lines.last().filter(|last| LINE_LENGTHS.contains(&last.len())) {
        let escape = bytes[last.end..].iter().take_while(|byte| **byte == b'\\').count();
        if bytes.get(last.end + escape) != Some(if escape > 0 { &b'n' } else { &b'\n' }) {
            break;
        }
        let start = last.end + escape + 1;
        lines.push(
            start..start + bytes[start..].iter().take_while(|byte| in_base64(**byte)).count(),
        );
    }
    lines
}

pub fn starts_as_text(run: &[u8]) -> bool {
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    let head = LENIENT.decode(&run[..run.len().min(SHORTEST_RUN - 4)]).unwrap_or_default();
    head.iter().all(is_text) && head.iter().filter(|byte| byte.is_ascii()).count() >= 12
}

/// What `find` sees in the text of each run of base64. An image is never decoded.
pub fn find(bytes: &[u8], find: impl Fn(&[u8]) -> Vec<Span>) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut at = 0;
    while let Some(run) = next_run(bytes, at) {
        at = run.end;
        if !starts_as_text(&bytes[run.clone()]) {
            continue;
        }
        // The alphabet for URLs has two characters of its own, which text seldom needs.
        let run = run.start..run_end(bytes, run.end, |it| in_base64(it) || b"-_".contains(&it));
        let lines = lines_from(bytes, run.clone());
        at = lines.last().map_or(run.end, |last| last.end);
        let mut joined: Vec<u8> =
            lines.iter().flat_map(|line| &bytes[line.clone()]).copied().collect();
        for byte in &mut joined {
            match byte {
                b'-' => *byte = b'+',
                b'_' => *byte = b'/',
                _ => {}
            }
        }
        joined.truncate(joined.len() - usize::from(joined.len() % 4 == 1));
        let mut starts = vec![0];
        for line in &lines {
            starts.push(starts[starts.len() - 1] + line.len());
        }
        let position = |character: usize| {
            let line = starts.partition_point(|start| *start <= character) - 1;
            lines[line].start + character - starts[line]
        };
        for Span { range, label } in find(&LENIENT.decode(&joined).unwrap_or_default()) {
            let characters = characters_of(&range);
            if !characters.is_empty() {
                let range = position(characters.start)..position(characters.end - 1) + 1;
                spans.push(Span { range, label });
            }
        }
    }
    spans
}

/// Takes the token probabilities out of a model's request or response that has a placeholder,
/// because their tokens and their alternatives spell out what it hides.
pub fn without_logprobs(body: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    let holds = |text: &str| memmem::find(&body, text.as_bytes()).is_some();
    if !holds("\"logprobs") || !(holds("[masked:") || holds("[redacted:")) {
        return body;
    }
    let mut emptied = Vec::new();
    for field in LOGPROB_FIELDS {
        for name in memmem::find_iter(&body, field) {
            let colon = scan::skip_space(&body, name + field.len());
            let start = scan::skip_space(&body, colon + 1);
            let empty = match (body.get(colon), body.get(start)) {
                (Some(b':'), Some(b'[')) => "[]",
                (Some(b':'), Some(b'{')) => "null",
                _ => continue,
            };
            emptied.push((start..scan::value_end(&body, start).unwrap_or(body.len()), empty));
        }
    }
    emptied.sort_by_key(|(range, _)| range.start);
    emptied.dedup_by(|inner, outer| inner.0.start < outer.0.end);
    splice(&body, emptied).into_owned().into()
}
