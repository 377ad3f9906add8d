//! Runs a pattern over stored texts. One thread reads, so all are of one state of the catalog, and
//! every core matches.

use std::ops::Range;

use super::ids::Ids;
use super::{Catalog, cancelled};
use crate::analysis::query::Pattern;
use crate::base::error::Result;
use crate::base::parallel::share_out;

/// Small enough to still be in the processor's cache when it is matched.
const BATCH_BYTES: usize = 60_000;

struct Batch {
    bytes: Vec<u8>,
    texts: Vec<(i64, Range<usize>)>,
}

impl Batch {
    fn new() -> Self {
        Self { bytes: Vec::with_capacity(BATCH_BYTES), texts: Vec::new() }
    }

    fn add(&mut self, id: i64, text: &[u8]) {
        self.texts.push((id, self.bytes.len()..self.bytes.len() + text.len()));
        self.bytes.extend_from_slice(text);
    }

    fn matching(self, pattern: &Pattern) -> Vec<i64> {
        let holds = |at| str::from_utf8(&self.bytes[at]).is_ok_and(|text| pattern.is_in(text));
        self.texts.into_iter().filter_map(|(id, at)| holds(at).then_some(id)).collect()
    }
}

impl Catalog {
    /// Those of `texts` that hold the pattern.
    pub(super) fn sift(&self, texts: &Ids, pattern: &Pattern) -> Result<Vec<i64>> {
        let read = |give: &mut dyn FnMut(Batch)| {
            let mut batch = Batch::new();
            self.each_of(
                texts,
                ("SELECT id, text FROM text WHERE id BETWEEN ?1 AND ?2", None),
                |id, row| {
                    let text = row.get_ref(1)?.as_bytes()?;
                    if batch.bytes.len() + text.len() > BATCH_BYTES {
                        give(std::mem::replace(&mut batch, Batch::new()));
                    }
                    batch.add(id, text);
                    Ok(())
                },
            )
            .map(|()| give(batch))
        };
        let cancel = &self.cancel;
        let work =
            |batch: Batch| if cancel.is_cancelled() { Vec::new() } else { batch.matching(pattern) };
        let (read, matching) = share_out(read, work);
        if cancel.is_cancelled() { Err(cancelled()) } else { read.map(|()| matching) }
    }
}
