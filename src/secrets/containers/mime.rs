//! Multipart forms and mails. Only the parts that change are written again, so a boundary stays.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem;
use regex::bytes::Regex;

use super::{Repacked, Unpacker, if_changed};
use crate::protocol::framing::splice;
use crate::secrets::encoded::LENIENT;
use crate::secrets::encrypted_copy;

const LINE_LENGTH: usize = 76;

fn pattern(source: &str) -> Option<Regex> {
    Regex::new(&format!("(?i-u){source}")).ok()
}

/// A form has its boundary in a header of the request, but also in its own first line.
static FORM: LazyLock<Option<Regex>> =
    LazyLock::new(|| pattern(r"\A(?:\r\n)?--([!-~]{1,80})\r?\ncontent-[a-z-]+:"));
static MAIL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(concat!(
        r"\A(?:[a-z0-9-]+:[^\n]*\n(?:[ \t][^\n]*\n)*)*",
        r"(?:content-type:\s*multipart/|content-transfer-encoding:)",
    ))
});
static BLANK_LINE: LazyLock<Option<Regex>> = LazyLock::new(|| pattern(r"(?:\A|\n)\r?\n"));
static PARAMETER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?:;\s*(boundary|name|filename)=|(content-transfer-encoding):\s*)"#,
        r#"(?:"([^"]*)"|([^\s;]+))"#,
    ))
});

pub fn is_mime(bytes: &[u8]) -> bool {
    [&FORM, &MAIL].into_iter().any(|it| it.as_ref().is_some_and(|it| it.is_match(bytes)))
}

/// What the headers of a part say about its content.
#[derive(Default)]
struct Head {
    boundary: String,
    field: String,
    file: String,
    encoding: String,
}

impl Head {
    fn of(headers: &[u8]) -> Self {
        let mut head = Self::default();
        for found in PARAMETER.iter().flat_map(|it| it.captures_iter(headers)) {
            let either = |one, other| {
                let text = found.get(one).or(found.get(other)).map_or(&[][..], |it| it.as_bytes());
                String::from_utf8_lossy(text).into_owned()
            };
            let value = either(3, 4);
            match either(1, 2).to_ascii_lowercase().as_str() {
                "boundary" => head.boundary = value,
                "name" => head.field = value,
                "filename" => head.file = value,
                _ => head.encoding = value.to_ascii_lowercase(),
            }
        }
        head
    }

    fn decode(&self, body: &[u8]) -> Option<Vec<u8>> {
        match self.encoding.as_str() {
            "base64" => {
                let characters = body.iter().copied().filter(|it| !it.is_ascii_whitespace());
                LENIENT.decode(characters.collect::<Vec<_>>()).ok()
            }
            "quoted-printable" if body.is_ascii() => {
                quoted_printable::decode(body, quoted_printable::ParseMode::Robust).ok()
            }
            _ => None,
        }
    }

    /// `content` in place of the `old` body.
    fn encode(&self, content: &[u8], old: &[u8]) -> Vec<u8> {
        if self.encoding != "base64" {
            return quoted_printable::encode(content);
        }
        let line_break: &[u8] = if old.contains(&b'\r') { b"\r\n" } else { b"\n" };
        let encoded = BASE64_STANDARD.encode(content);
        let lines: Vec<_> = encoded.as_bytes().chunks(LINE_LENGTH).collect();
        [&lines.join(line_break), &old[old.trim_ascii_end().len()..]].concat()
    }
}

impl Unpacker<'_> {
    pub(super) fn mime(&mut self, bytes: &[u8]) -> Repacked {
        match FORM.as_ref().and_then(|it| it.captures(bytes)) {
            Some(form) => self.parts(&form[1], bytes),
            None => self.part(bytes),
        }
    }

    fn parts(&mut self, boundary: &[u8], body: &[u8]) -> Repacked {
        let delimiter = [b"--", boundary].concat();
        let starts_a_line = |at: &usize| *at == 0 || body[at - 1] == b'\n';
        let mut changes = Vec::new();
        let mut start = 0;
        for at in memmem::find_iter(body, &delimiter).filter(starts_a_line).chain([body.len()]) {
            // The line breaks on both sides belong to the delimiter.
            let mut part = &body[start..at];
            for (before, after) in [(b"\r", b"\n"), (b"\n", b"\r")] {
                if let Some(rest) = part.strip_prefix(before).filter(|_| start > 0) {
                    (part, start) = (rest, start + 1);
                }
                part = part.strip_suffix(after).filter(|_| at < body.len()).unwrap_or(part);
            }
            if let Some(new) = self.deeper(|it| it.part(part))? {
                changes.push((start..start + part.len(), new));
            }
            start = at + delimiter.len();
        }
        Ok(if_changed(splice(body, changes)))
    }

    /// Headers, a blank line and a body.
    fn part(&mut self, bytes: &[u8]) -> Repacked {
        let blank_line = BLANK_LINE.as_ref().and_then(|it| it.find(bytes));
        let (headers, body) = bytes.split_at(blank_line.map_or(bytes.len(), |it| it.end()));
        let head = Head::of(headers);
        let new_headers = if_changed(self.plain("", headers));
        let new_headers = new_headers.map(|it| encrypted_copy::without_copy(&it).to_vec());
        let new_body = if !head.boundary.is_empty() {
            self.parts(head.boundary.as_bytes(), body)?
        } else if let Some(content) = head.decode(body) {
            self.file(&head.file, &content).map(|new| head.encode(&new, body))
        } else if head.file.is_empty() {
            if_changed(self.content(&head.field, body))
        } else {
            self.file(&head.file, body)
        };
        if new_headers.is_none() && new_body.is_none() {
            return Ok(None);
        }
        let headers = new_headers.as_deref().unwrap_or(headers);
        Ok(Some([headers, new_body.as_deref().unwrap_or(body)].concat()))
    }
}
