//! Server-sent events.

use bytes::Bytes;

use super::{Event, NewEvent};
use crate::protocol::json::scan;

/// Whether `body` starts with a field or a comment.
pub fn opens(body: &[u8]) -> bool {
    ["data:", "event:", "id:", "retry:", ":"].iter().any(|start| body.starts_with(start.as_bytes()))
}

pub fn split(body: &[u8], mut at: usize) -> Vec<Event> {
    let mut events = Vec::new();
    let mut data = Vec::new();
    while at < body.len() {
        let end = memchr::memchr2(b'\n', b'\r', &body[at..]).map_or(body.len(), |n| at + n);
        let mut next = body.len().min(end + if body[end..].starts_with(b"\r\n") { 2 } else { 1 });
        let line = &body[at..end];
        if let Some(payload) = line.strip_prefix(b"data:") {
            data.push(end - payload.strip_prefix(b" ").unwrap_or(payload).len()..end);
        } else if line.starts_with(b"{") && data.is_empty() {
            // Gemini reports an error in mid-stream as bare JSON.
            next = scan::value_end(body, at).unwrap_or(body.len());
            data.push(at..next);
        }
        if (line.is_empty() || next == body.len()) && !data.is_empty() {
            events.push(Event { ranges: std::mem::take(&mut data) });
        }
        at = next;
    }
    events
}

pub fn join(events: &[NewEvent]) -> Bytes {
    let mut body = Vec::new();
    for event in events {
        if let Some(name) = &event.name {
            body.extend_from_slice(format!("event: {name}\n").as_bytes());
        }
        body.extend_from_slice(b"data: ");
        body.extend_from_slice(&event.payload);
        body.extend_from_slice(b"\n\n");
    }
    body.into()
}

pub fn ends_with_blank_line(tail: &[u8]) -> bool {
    tail.ends_with(b"\n\n") || tail.ends_with(b"\r\n\r\n") || tail.ends_with(b"\r\r")
}

/// The last two events of a stream, or nothing while one is still arriving. Looking no further
/// back keeps a check after each chunk linear in the stream's length.
pub fn last_events(tail: &[u8]) -> &[u8] {
    if !ends_with_blank_line(tail) {
        return &[];
    }
    let breaks = memchr::memrchr_iter(b'\n', tail.trim_ascii_end());
    let start = breaks.filter(|at| ends_with_blank_line(&tail[..=*at])).nth(1);
    &tail[start.unwrap_or(0)..]
}
