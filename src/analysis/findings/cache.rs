//! A prompt cache that stopped being read, or that can never be.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use regex::Regex;

use super::{Detector, Report};
use crate::analysis::diff::noise::Noise;
use crate::analysis::diff::text::{Op, differences};
use crate::analysis::reading::{Call, Read};
use crate::analysis::texts;
use crate::analysis::turns::Head;
use crate::analysis::volatile::without_candidates;
use crate::base::text::{count, duration};
use crate::trace::{Step, Usage};

/// No provider caches fewer tokens.
const SMALLEST_CACHE: u64 = 1024;
const SHORTEST_LIFE_MS: u64 = 5 * 60_000;

#[derive(Default)]
pub struct Broken {
    /// Each call, and whether its cache was broken already.
    calls: HashMap<usize, (Arc<Step>, bool)>,
    /// Some providers miss now and then for no reason, which is worth saying once.
    unexplained: bool,
}

/// Goes by shape alone, unlike a diff, because a time or an id breaks the cache even if it is data.
fn without_times_and_ids(text: &str) -> String {
    // The last group of a UUID has twelve digits, and must stay for the UUID to be found.
    static HEX_ID: LazyLock<Regex> = LazyLock::new(|| texts::regex("[0-9a-f]{13,}"));
    without_candidates(&HEX_ID.replace_all(text, "\0"))
}

/// The first change to the system prompt, in words.
fn system_change(call: &Call) -> Option<String> {
    let found = differences(&call.turn.old_head.system(), &call.turn.head.system(), Noise::Counted);
    let side =
        |op: Op| Some(found.first()?.side(op).map(|span| span.text.as_str()).collect::<String>());
    Some(format!(
        "the system prompt changed from \"{}\" to \"{}\"",
        side(Op::Removed)?,
        side(Op::Added)?
    ))
}

fn reason(call: &Call, before: &Step, step: &Step) -> Option<String> {
    let tools = |head: &Head| {
        head.context().tools.into_iter().filter(|tool| !tool.inferred).collect::<Vec<_>>()
    };
    let idle = step
        .started
        .zip(before.started)
        .map(|(now, then)| now.abs_diff(then))
        .filter(|idle| *idle > SHORTEST_LIFE_MS);
    match () {
        () if before.name != step.name => Some("the model changed".into()),
        () if tools(&call.turn.old_head) != tools(&call.turn.head) => {
            Some("the tools changed".into())
        }
        () => system_change(call)
            .or_else(|| {
                call.dropped
                    .iter()
                    .any(|old| !call.added.contains(old))
                    .then(|| "earlier messages changed".into())
            })
            .or_else(|| Some(format!("{} had passed, so it may have expired", duration(idle?)))),
    }
}

impl Detector for Broken {
    fn see(&mut self, read: &Read, _: Option<&str>) -> Option<Report> {
        let (call, step) = (read.call.as_ref()?, &read.step);
        self.calls.insert(read.number, (step.clone(), false));
        let base = call.turn.base.filter(|_| call.turn.continues)?;
        let (before, known) = self.calls.get(&base)?.clone();
        let (old, new): (Usage, Usage) = before.usage.zip(step.usage)?;
        let cached = old.cache_read.saturating_add(old.cache_write);
        // A context that was compacted has less to read.
        let lost = cached >= SMALLEST_CACHE && new.cache_read < cached / 2 && new.input >= cached;
        let cold = new.cache_read == 0
            && old.input.min(new.input) >= SMALLEST_CACHE
            && !Arc::ptr_eq(&call.turn.head, &call.turn.old_head);
        let clocked = || {
            let (was, is) = (call.turn.old_head.system(), call.turn.head.system());
            was != is && without_times_and_ids(&was) == without_times_and_ids(&is)
        };
        if !(lost || cold && (known || clocked())) {
            return None;
        }
        self.calls.insert(read.number, (step.clone(), true));
        let reason = reason(call, &before, step);
        if known || reason.is_none() && std::mem::replace(&mut self.unexplained, true) {
            return None;
        }
        let report = match lost {
            true => Report::new(format!(
                "only {} of {} cached tokens were read",
                count(new.cache_read),
                count(cached)
            )),
            false => Report::new("a time or an id in the system prompt keeps it from being cached"),
        };
        let report = report.citing(
            base,
            format!("{} tokens in, {} of them in the cache", count(old.input), count(cached)),
        );
        Some(report.citing(
            read.number,
            reason.as_deref().unwrap_or(
                "nothing in the trace explains it, and later misses like it are not listed",
            ),
        ))
    }
}
