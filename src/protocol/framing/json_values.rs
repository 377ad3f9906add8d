//! Streams that are JSON values one after another: on lines of their own, or in one array.

use bytes::Bytes;

use super::{Event, NewEvent};
use crate::protocol::json::scan;

/// Whether `body` starts with one JSON object and goes on with another.
pub fn opens_lines(body: &[u8]) -> bool {
    let more_follows = |end| body.get(scan::skip_space(body, end)) == Some(&b'{');
    body.starts_with(b"{") && scan::value_end(body, 0).is_some_and(more_follows)
}

/// Reads on past the end of an array, so that masking also sees whatever follows it.
pub fn split(body: &[u8], mut at: usize) -> Vec<Event> {
    let mut events = Vec::new();
    loop {
        at = scan::skip_space(body, at);
        match body.get(at) {
            None => return events,
            Some(b',' | b']') => at += 1,
            Some(_) => {
                let end = scan::value_end(body, at).unwrap_or(body.len());
                events.push(Event::at(at..end));
                at = end;
            }
        }
    }
}

pub fn join(events: &[NewEvent], opening: &str, separator: &str, closing: &str) -> Bytes {
    let payloads: Vec<&[u8]> = events.iter().map(|event| &event.payload[..]).collect();
    [opening.as_bytes(), &payloads.join(separator.as_bytes()), closing.as_bytes()].concat().into()
}
