//! A file that a text carries in base64.

use std::ops::Range;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};

use super::encoded::{LENIENT, LINE_LENGTHS};
use super::span::in_base64;

pub struct Base64Run {
    pub range: Range<usize>,
    pub decoded: Vec<u8>,
    is_for_urls: bool,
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

impl Base64Run {
    /// Reads the run that begins at `start`, in either alphabet and across wrapped lines.
    pub fn at(text: &[u8], start: usize) -> Self {
        let mut characters = Vec::new();
        let mut is_for_urls = false;
        let (mut at, mut end, mut line_start) = (start, start, 0);
        while let Some(&byte) = text.get(at) {
            let escapes = text[at..].iter().take_while(|byte| **byte == b'\\').count();
            if in_base64(byte) {
                characters.push(byte);
            } else if byte == b'-' || byte == b'_' {
                is_for_urls = true;
                characters.push(if byte == b'-' { b'+' } else { b'/' });
            } else if escapes > 0 && text.get(at + escapes) == Some(&b'/') {
                at += escapes;
                continue;
            } else if let Some(length) = line_break(&text[at..])
                && LINE_LENGTHS.contains(&(characters.len() - line_start))
            {
                (at, line_start) = (at + length, characters.len());
                continue;
            } else {
                break;
            }
            at += 1;
            end = at;
        }
        end += text[end..].iter().take(2).take_while(|byte| **byte == b'=').count();
        characters.truncate(characters.len() - usize::from(characters.len() % 4 == 1));
        let decoded = LENIENT.decode(&characters).unwrap_or_default();
        Self { range: start..end, decoded, is_for_urls }
    }

    /// Other content in this run's alphabet.
    pub fn encode(&self, content: &[u8]) -> String {
        if self.is_for_urls { BASE64_URL_SAFE } else { BASE64_STANDARD }.encode(content)
    }
}
