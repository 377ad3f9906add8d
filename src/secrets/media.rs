//! Takes out of a redacted copy the files that no pattern can search: pictures, sound and the like.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use infer::MatcherType;
use regex::bytes::Regex;

use super::base64_run::Base64Run;
use super::{archives, shapes};
use crate::protocol::framing::splice;

/// Grey squares. A provider checks a picture against its stated type, and the copy can be forked
/// only if it accepts them.
const BLANK_PICTURES: [(&str, &str); 4] = [
    (
        "png",
        "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgCAAAAABWESUoAAAAGElEQVR42mNsYMAPmBhGFYwqGFUwQhUAAJe+AMD8\
         WknZAAAAAElFTkSuQmCC",
    ),
    (
        "jpg",
        "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAP//////////////////////////////////////////////////////\
         ////////////////////////////////wAALCAAgACABAREA/8QAFAABAAAAAAAAAAAAAAAAAAAAAP/EABQQAQAA\
         AAAAAAAAAAAAAAAAAAD/2gAIAQEAAD8AAAAAAP/Z",
    ),
    (
        "gif",
        "R0lGODdhIAAgAIEAAICAgAAAAAAAAAAAACwAAAAAIAAgAEAINQABCBxIsKDBgwgTKlzIsKHDhxAjSpxIsaLFixgz\
         atzIsaPHjyBDihxJsqTJkyhTqlzJUmRAADs=",
    ),
    ("webp", "UklGRh4AAABXRUJQVlA4TBEAAAAvH8AHAAdQwAIWsP+BiOh/AAA="),
];
/// What stands for a file of any other type.
const LEFT_OUT: &[u8] = b"[redacted:media:0]";

static LONG_RUN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?:[A-Za-z0-9+/_-]|\\+/){56}").ok());

/// What takes the place of `file`, if it cannot be searched.
fn stand_in(file: &[u8]) -> Option<Vec<u8>> {
    let kind = infer::get(file)?;
    // Some types are known by two letters, with which a text may start too.
    if kind.extension() != "pdf" && std::str::from_utf8(file).is_ok() {
        return None;
    }
    let is_searched = match kind.matcher_type() {
        MatcherType::Image | MatcherType::Audio | MatcherType::Video => false,
        MatcherType::Archive | MatcherType::Book | MatcherType::Doc => {
            kind.extension() == "sqlite" || archives::can_be_opened(file)
        }
        _ => true,
    };
    if is_searched {
        return None;
    }
    let blank = BLANK_PICTURES.iter().find(|(extension, _)| *extension == kind.extension());
    Some(blank.and_then(|(_, it)| BASE64_STANDARD.decode(it).ok()).unwrap_or(LEFT_OUT.into()))
}

/// `bytes` without such files, whether they are one or hold some in base64. `on_found` gets each.
pub fn without_media<'a>(bytes: &'a [u8], mut on_found: impl FnMut(&[u8])) -> Cow<'a, [u8]> {
    if let Some(blank) = stand_in(bytes) {
        on_found(bytes);
        return Cow::Owned(blank);
    }
    let mut changes = Vec::new();
    let mut at = 0;
    while let Some(found) = LONG_RUN.as_ref().and_then(|it| it.find_at(bytes, at)) {
        // The letter of an escape such as `\n` is no part of the run.
        let is_escaped = bytes[..found.start()].ends_with(b"\\");
        let run = Base64Run::at(bytes, found.start() + usize::from(is_escaped));
        at = run.range.end.max(found.end());
        if let Some(blank) = stand_in(&run.decoded)
            && !shapes::in_opaque_field(bytes, run.range.start)
        {
            on_found(&run.decoded);
            changes.push((run.range.clone(), run.encode(&blank)));
        }
    }
    splice(bytes, changes)
}
