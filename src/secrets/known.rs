//! The secrets that are searched for by their value. None is ever forgotten.

use std::ops::Range;

use foldhash::HashMap;
use memchr::memmem::Finder;

/// The most spellings from one source that get a fast search of their own. Each costs a pass over
/// every body, and a service meets a new token with each user.
pub const MOST_LEARNED: usize = 64;
/// No secret that is searched for is shorter. Many tokens start alike, so the end tells them apart.
const ENDING: usize = 8;

/// Where a secret was met.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Environment,
    Run,
}

/// Each known secret, in each spelling that it can have in a body.
#[derive(Default)]
pub struct Known {
    first: Vec<Finder<'static>>,
    /// How many of `first` the run itself has met.
    learned: usize,
    /// All later ones, by their last bytes. One slower pass finds any number of them.
    later: HashMap<[u8; ENDING], Vec<Box<[u8]>>>,
}

impl Known {
    pub fn has(&self, text: &str) -> bool {
        let text = text.as_bytes();
        let alike = text.last_chunk().and_then(|ending| self.later.get(ending));
        self.first.iter().any(|finder| finder.needle() == text)
            || alike.is_some_and(|alike| alike.iter().any(|known| **known == *text))
    }

    pub fn add(&mut self, spelling: &str, source: Source) {
        match spelling.as_bytes().last_chunk() {
            Some(ending) if source == Source::Run && self.learned == MOST_LEARNED => {
                self.later.entry(*ending).or_default().push(spelling.as_bytes().into());
            }
            _ => {
                self.learned += usize::from(source == Source::Run && self.learned < MOST_LEARNED);
                self.first.push(Finder::new(spelling).into_owned());
            }
        }
    }

    pub fn find(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for finder in &self.first {
            let length = finder.needle().len();
            // Most of a database's cells are short, and nearly all are clean.
            if length <= bytes.len() && finder.find(bytes).is_some() {
                found.extend(finder.find_iter(bytes).map(|start| start..start + length));
            }
        }
        if self.later.is_empty() {
            return found;
        }
        for (end, ending) in (ENDING..).zip(bytes.windows(ENDING)) {
            let alike = ending.first_chunk().and_then(|ending| self.later.get(ending));
            for known in alike.into_iter().flatten() {
                if bytes[..end].ends_with(known) {
                    found.push(end - known.len()..end);
                }
            }
        }
        found
    }
}
