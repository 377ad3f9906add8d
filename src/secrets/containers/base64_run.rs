//! A file that a text carries in base64.

use std::ops::Range;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};

use crate::secrets::encoded::{LENIENT, LINE_LENGTHS};
use crate::secrets::span::in_base64;

pub struct Base64Run {
    pub range: Range<usize>,
    pub decoded: Vec<u8>,
    is_for_urls: bool,
    is_in_form: bool,
}

/// The length of the line break at the start of `rest`, whether or not JSON has escaped it.
fn line_break(rest: &[u8]) -> Option<usize> {
    let control = |rest: &[u8], plain: u8, letter: u8| {
        let escapes = rest.iter().take_while(|byte| **byte == b'\\').count();
        let expected = if escapes > 0 { letter } else { plain };
        (rest.get(escapes) == Some(&expected)).then_some(escapes + 1)
    };
    let carriage_return = control(rest, b'\r', b'r').unwrap_or(0);
    Some(carriage_return + control(&rest[carriage_return..], b'\n', b'n')?)
}

/// Whether `rest` starts with the percent escape that has these digits.
fn is_percent(rest: &[u8], digits: &[u8; 2]) -> bool {
    rest.starts_with(b"%") && rest.get(1..3).is_some_and(|it| it.eq_ignore_ascii_case(digits))
}

impl Base64Run {
    /// Reads the run that begins at `start`, in either alphabet, across wrapped lines and through
    /// the escapes of JSON and of forms. Only the first `most` characters are decoded.
    pub fn at(text: &[u8], start: usize, most: usize) -> Self {
        let mut characters = Vec::new();
        let (mut is_for_urls, mut is_in_form) = (false, false);
        let (mut at, mut end, mut line_length) = (start, start, 0);
        while let Some(&byte) = text.get(at) {
            let rest = &text[at..];
            let plain = rest.iter().take_while(|byte| in_base64(**byte)).count();
            let escapes = rest.iter().take_while(|byte| **byte == b'\\').count();
            let (found, length): (&[u8], usize) = if plain > 0 {
                (&rest[..plain], plain)
            } else if byte == b'-' || byte == b'_' {
                is_for_urls = true;
                (if byte == b'-' { b"+" } else { b"/" }, 1)
            } else if is_percent(rest, b"2B") || is_percent(rest, b"2F") {
                is_in_form = true;
                (if is_percent(rest, b"2B") { b"+" } else { b"/" }, 3)
            } else if escapes > 0 && rest.get(escapes) == Some(&b'/') {
                (b"/", escapes + 1)
            } else if let Some(length) = line_break(rest)
                && LINE_LENGTHS.contains(&line_length)
            {
                (at, line_length) = (at + length, 0);
                continue;
            } else {
                break;
            };
            characters.extend_from_slice(&found[..found.len().min(most - characters.len())]);
            line_length += found.len();
            at += length;
            end = at;
        }
        for _ in 0..2 {
            if text.get(end) == Some(&b'=') {
                end += 1;
            } else if is_percent(&text[end..], b"3D") {
                (end, is_in_form) = (end + 3, true);
            }
        }
        characters.truncate(characters.len() - usize::from(characters.len() % 4 == 1));
        let decoded = LENIENT.decode(&characters).unwrap_or_default();
        Self { range: start..end, decoded, is_for_urls, is_in_form }
    }

    /// Other content in this run's alphabet.
    pub fn encode(&self, content: &[u8]) -> String {
        let text = if self.is_for_urls { BASE64_URL_SAFE } else { BASE64_STANDARD }.encode(content);
        if !self.is_in_form {
            return text;
        }
        text.replace('+', "%2B").replace('/', "%2F").replace('=', "%3D")
    }
}
