//! The secrets that are searched for by their value.

use memchr::memmem::Finder;

/// The most spellings that are remembered from one source. Each costs a pass over every body, and a
/// client that signs its requests has no end of them.
pub const MOST_LEARNED: usize = 64;

/// Where a secret was met, from the surest to the least sure. Each source has places of its own, so
/// that a table of passwords cannot push out the token that a run signs in with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// These are never forgotten.
    Environment,
    /// A header, a query string, a command line or a login.
    Credential,
    /// A field of a body, such as `api_key`.
    Field,
    Text,
    Container,
}

/// Each known secret, in each spelling that it can have in a body, with the oldest first.
#[derive(Default)]
pub struct Known(Vec<(Source, Finder<'static>)>);

impl Known {
    /// Whether `text` is known from `source` or from a surer one.
    pub fn has(&self, text: &str, source: Source) -> bool {
        self.0.iter().any(|(from, finder)| *from <= source && finder.needle() == text.as_bytes())
    }

    pub fn add(&mut self, spelling: &str, source: Source) {
        self.0.retain(|(_, finder)| finder.needle() != spelling.as_bytes());
        self.0.push((source, Finder::new(spelling).into_owned()));
        let count = self.0.iter().filter(|(from, _)| *from == source).count();
        if source != Source::Environment
            && count > MOST_LEARNED
            && let Some(oldest) = self.0.iter().position(|(from, _)| *from == source)
        {
            self.0.remove(oldest);
        }
    }

    pub fn finders(&self) -> impl Iterator<Item = &Finder<'static>> {
        self.0.iter().map(|(_, finder)| finder)
    }
}
