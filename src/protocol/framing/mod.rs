//! How a response body is cut into events. Only this module knows the bytes between the payloads.
//!
//! A new framing is a variant of `Framing` and a test in `Framing::of`. The compiler then asks for
//! its content type, and for how to split, join and splice it.

mod json_values;
pub(super) mod sse;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;

use super::json::{Node, into_text, scan};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// The body is no stream, and counts as one event.
    Whole,
    /// Server-sent events.
    Sse,
    /// One JSON value a line.
    Lines,
    /// One JSON array, sent an element at a time.
    Array,
}

/// Where the payload of one event lies in a body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    /// There is one range, except that a server-sent event has one for each `data:` line.
    ranges: Vec<Range<usize>>,
}

impl Event {
    fn at(range: Range<usize>) -> Self {
        Self { ranges: vec![range] }
    }

    /// The range of the body from the payload's first byte to its last.
    pub fn range(&self) -> Range<usize> {
        self.ranges[0].start..self.ranges[self.ranges.len() - 1].end
    }

    pub fn payload<'a>(&self, body: &'a [u8]) -> Cow<'a, [u8]> {
        let line = |range: &Range<usize>| &body[range.clone()];
        match self.ranges.as_slice() {
            [only] => Cow::Borrowed(line(only)),
            lines => Cow::Owned(lines.iter().map(line).collect::<Vec<_>>().join(&b'\n')),
        }
    }
}

/// An event that is yet to be framed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewEvent {
    /// A framing that has no place for a name leaves it out.
    name: Option<String>,
    /// It holds no line break, which would end the event in some framings.
    payload: Bytes,
}

impl NewEvent {
    pub fn unnamed(payload: &Node) -> Self {
        Self { name: None, payload: payload.compact().into() }
    }

    /// An event that is named after its `type` field, as in OpenAI Responses and Anthropic.
    pub fn named_by_type(payload: &Node) -> Self {
        Self { name: Some(into_text(payload.read("/type"))), ..Self::unnamed(payload) }
    }
}

impl Framing {
    /// Goes by the first bytes, because a body from a log comes without its content type.
    pub fn of(body: &[u8]) -> Self {
        let body = &body[scan::start(body)..];
        if body.starts_with(b"[") {
            Self::Array
        } else if sse::opens(body) {
            Self::Sse
        } else if json_values::opens_lines(body) {
            Self::Lines
        } else {
            Self::Whole
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Sse => "text/event-stream",
            Self::Lines => "application/x-ndjson",
            Self::Whole | Self::Array => "application/json",
        }
    }

    /// The events that carry a payload, in order. The last may be cut short.
    pub fn split(self, body: &[u8]) -> Vec<Event> {
        let start = scan::start(body);
        match self {
            Self::Whole => vec![Event::at(start..body.len())],
            Self::Sse => sse::split(body, start),
            Self::Lines => json_values::split(body, start),
            Self::Array => json_values::split(body, start + 1),
        }
    }

    pub fn join(self, events: &[NewEvent]) -> Bytes {
        match self {
            Self::Whole => json_values::join(events, "", "", ""),
            Self::Sse => sse::join(events),
            Self::Lines => json_values::join(events, "", "\n", "\n"),
            Self::Array => json_values::join(events, "[", ",", "]"),
        }
    }
}

/// Replaces ranges of `body`, which come in order, and keeps its framing valid. The result is
/// borrowed if there was no change.
pub fn splice<T: AsRef<[u8]>>(
    body: &[u8],
    changes: impl IntoIterator<Item = (Range<usize>, T)>,
) -> Cow<'_, [u8]> {
    let mut changes = changes.into_iter().peekable();
    if changes.peek().is_none() {
        return Cow::Borrowed(body);
    }
    match Framing::of(body) {
        // These state no length and no checksum, so nothing outside the ranges has to change.
        Framing::Whole | Framing::Sse | Framing::Lines | Framing::Array => {
            let mut spliced = Vec::with_capacity(body.len());
            let mut done = 0;
            for (range, new) in changes {
                spliced.extend_from_slice(&body[done..range.start]);
                spliced.extend_from_slice(new.as_ref());
                done = range.end;
            }
            spliced.extend_from_slice(&body[done..]);
            Cow::Owned(spliced)
        }
    }
}
