//! Finds the files that a text carries in base64, and tells them from ids and tokens.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;

use super::base64_run::Base64Run;
use super::{Format, Unpacker, if_changed, is_binary, is_pdf_or_git_pack};
use crate::protocol::framing::splice;
use crate::secrets::span::in_base64;
use crate::secrets::{encoded, encrypted_copy, media, shapes};

/// No container that holds a secret is shorter in base64.
const SHORTEST_RUN: usize = 32;
/// Redaction looks at shorter runs too, since a stored file can be tiny.
const SHORTEST_SHARED_RUN: usize = 8;
/// So many characters tell a format. The mark of a tar file comes last.
const HEAD: usize = 360;
/// A shorter run may start as a picture does only by chance.
const SHORTEST_MEDIA: usize = 56;
/// A shorter run of no known type is taken for an id or a token.
const SHORTEST_UNKNOWN: usize = 2048;
/// How far from a run the type of its object is looked for.
const NEARBY: usize = 200;
/// How a trace keeps a file that is no text.
const STORED_FILE: &[u8] = b"\"base64\":\"";
/// A file that is hidden whole has this near its start, and may have lost the mark of its format.
const PLACEHOLDER_START: &[u8] = b"[masked:";
/// What comes before a run that is sure to be a file.
const DECLARATIONS: [&[u8]; 3] = [b";base64,", b"\"data\":\"", b"\"data\": \""];
/// The types of the objects in whose `data` a provider keeps a model's thinking.
const OPAQUE_TYPES: [&str; 2] = ["redacted_thinking", "reasoning.encrypted"];
/// Fields that a provider or a client must get back as they were, besides those that masking knows.
const OPAQUE_FIELDS: [&str; 3] = ["redactedContent", "reasoning_opaque", "embedding"];

/// Where the next run of at least `length` may start. Looking at its end first skips most text.
fn next_start(text: &[u8], mut at: usize, length: usize) -> Option<usize> {
    let may_be_in_run = |byte: &u8| in_base64(*byte) || b"-_\\%".contains(byte);
    while let Some(gap) = text.get(at..at + length)?.iter().rposition(|it| !may_be_in_run(it)) {
        at += gap + 1;
    }
    // An escape such as `\n` or `%2C` is no part of the run, unless it stands for its first letter.
    let escapes = text[at..].iter().take_while(|byte| **byte == b'\\').count();
    Some(match &text[at + escapes..] {
        [b'/', ..] => at,
        _ if escapes > 0 => text.len().min(at + escapes + 1),
        [b'%', b'2', b'F' | b'B', ..] => at,
        [b'%', ..] => at + 3,
        _ => at,
    })
}

/// The base64 of each file that is stored in `json`.
pub fn stored_files(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let starts = memmem::find_iter(json, STORED_FILE).map(|at| at + STORED_FILE.len());
    starts.map(|start| Base64Run::at(json, start, 0).range)
}

/// Whether `text` starts with a container or a text in base64.
pub fn opens_in_base64(text: &[u8]) -> bool {
    let start = memmem::find(&text[..text.len().min(HEAD)], b";base64,").map_or(0, |at| at + 8);
    let head = Base64Run::at(text, start, HEAD).decoded;
    Format::of(&head).is_some() || !is_binary(&head)
}

fn is_opaque(text: &[u8], run: &Range<usize>) -> bool {
    let before = &text[run.start.saturating_sub(NEARBY)..run.start];
    let before = before.rsplit(|byte| *byte == b'{').next().unwrap_or_default();
    let after = &text[run.end..text.len().min(run.end + NEARBY)];
    let after = after.split(|byte| *byte == b'}').next().unwrap_or_default();
    let has_type =
        |kind: &&str| [before, after].iter().any(|it| memmem::find(it, kind.as_bytes()).is_some());
    shapes::in_opaque_field(text, run.start)
        || shapes::in_field(text, run.start, &OPAQUE_FIELDS)
        || OPAQUE_TYPES.iter().any(has_type)
}

fn is_in_url(text: &[u8], start: usize) -> bool {
    let before = &text[start.saturating_sub(SHORTEST_UNKNOWN)..start];
    let word = before.rsplit(|byte| byte.is_ascii_whitespace() || b"\"'<>".contains(byte)).next();
    let word = word.unwrap_or_default();
    let line = memmem::rfind(word, b"\\n").map_or(word, |at| &word[at..]);
    memmem::find(line, b"://").is_some()
}

/// Whether the run is a word in a sentence, which no program expects to be base64.
fn is_in_prose(text: &[u8], run: &Range<usize>) -> bool {
    let is_wrapped =
        text[run.clone()].contains(&b'\n') || memmem::find(&text[run.clone()], b"\\n").is_some();
    !is_wrapped && matches!(text[..run.start], [.., b' ' | b'\n'] | [.., b'\\', b'n'])
}

/// Whether a run that is neither a container nor a text is a file all the same.
fn is_file(text: &[u8], run: &Base64Run) -> bool {
    let written = &text[run.range.clone()];
    if written.len() < SHORTEST_MEDIA {
        return false;
    }
    // A path or a digest in hex has few capitals.
    let capitals = written.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    let is_mixed = capitals * 4 >= written.len() && written.iter().any(u8::is_ascii_lowercase);
    let is_declared = DECLARATIONS.iter().any(|it| text[..run.range.start].ends_with(it));
    let is_long = written.len() >= SHORTEST_UNKNOWN && !is_in_url(text, run.range.start);
    // Some types have a mark of only two bytes, which `/wo` at the start of a path spells.
    let is_path = !is_mixed && written.iter().filter(|byte| **byte == b'/').count() > 3;
    (infer::get(&run.decoded).is_some() && !(is_path && written.len() < SHORTEST_UNKNOWN))
        || (is_mixed && (is_declared || is_long))
}

impl Unpacker<'_> {
    pub(super) fn in_base64<'a>(&mut self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let is_for_sharing = self.change.is_for_sharing();
        let shortest = if is_for_sharing { SHORTEST_SHARED_RUN } else { SHORTEST_RUN };
        let mut changes = Vec::new();
        let mut at = 0;
        while let Some(start) = next_start(text, at, shortest) {
            let head = Base64Run::at(text, start, HEAD);
            at = head.range.end.max(start + usize::from(start == at));
            let is_stored = is_for_sharing && text[..start].ends_with(STORED_FILE);
            if head.range.len() < SHORTEST_RUN && !is_stored {
                continue;
            }
            // Masking never decodes a picture, which each request would repeat.
            let may_open = Format::of(&head.decoded).is_some()
                || is_pdf_or_git_pack(&head.decoded)
                || memmem::find(&head.decoded, PLACEHOLDER_START).is_some()
                || encoded::starts_as_text(&text[head.range.clone()])
                || !is_binary(&head.decoded);
            if !(is_for_sharing || may_open) || is_opaque(text, &head.range) {
                continue;
            }
            let run = Base64Run::at(text, start, usize::MAX);
            let format = Format::of(&run.decoded);
            let is_content = if encrypted_copy::split(&run.decoded).is_some() {
                true
            } else if is_for_sharing {
                is_stored || is_file(text, &run) || !is_binary(&run.decoded)
            } else {
                format.is_some() || is_pdf_or_git_pack(&run.decoded)
            };
            let changed = if is_content {
                let changed = self.deeper(|it| Ok(if_changed(it.content("", &run.decoded))));
                changed.or_else(|_| {
                    Ok(is_for_sharing.then(|| self.change.hide(&run.decoded)).flatten())
                })
            } else if let Some(format) = format {
                self.open(format, &run.decoded)
            } else if is_for_sharing {
                continue;
            } else {
                // Masking finds a secret in any other text where it stands.
                self.deeper(|it| Ok(if_changed(it.in_base64(&run.decoded))))
            };
            if let Ok(Some(new)) = changed {
                let is_readable = new == media::LEFT_OUT && is_in_prose(text, &run.range);
                let new = if is_readable { new } else { run.encode(&new).into_bytes() };
                changes.push((run.range, new));
            }
        }
        splice(text, changes)
    }
}
