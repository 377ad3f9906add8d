//! A database that SQLite cannot rewrite, such as one with a collation of its own.
//!
//! Its placeholders go straight into its pages. That breaks it, but any later version of the
//! database that still has those cells can repair it.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};

use super::Unpacker;
use super::sqlite::{HEADER, SMALLEST_PAGE};
use crate::protocol::framing::splice;

impl Unpacker<'_> {
    /// `bytes` with a placeholder wherever one of `cells` stands, unless a secret would stay.
    pub(super) fn hidden_in_place(
        &mut self,
        bytes: &[u8],
        cells: BTreeSet<&[u8]>,
    ) -> Option<Vec<u8>> {
        if self.change.is_for_sharing() {
            return None;
        }
        let search =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(cells).ok()?;
        let mut blanked = bytes.to_vec();
        let mut changes = Vec::new();
        for found in search.find_iter(bytes).filter(|found| found.start() >= HEADER.len()) {
            blanked[found.range()].fill(b'x');
            changes.push((found.range(), self.change.hide(&bytes[found.range()])?));
        }
        // The search misses a cell that runs on into another page, but SQLite still reads it.
        if !self.shows_nothing(&blanked).ok()? {
            return None;
        }
        let hidden = self.change.binary(&splice(bytes, changes)).into_owned();
        // Only its length tells a rerun that this is no database to open.
        (!hidden.len().is_multiple_of(SMALLEST_PAGE)).then_some(hidden)
    }
}
