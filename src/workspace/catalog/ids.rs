//! Sets of row ids, which mostly lie close together.

use std::cell::Cell;

use foldhash::HashMap;
use rusqlite::{Connection, Row};

use super::Catalog;
use crate::base::error::Result;

/// Passing over this many rows costs less than looking the next one up.
const WIDEST_GAP: i64 = 4;

/// A bit for each id, in words that exist only where there is one.
#[derive(Default)]
pub struct Ids {
    words: HashMap<i64, u64>,
    /// The word that was asked for last, which is mostly the one that is asked for next.
    latest: Cell<Option<(i64, u64)>>,
}

impl Ids {
    fn add_word(&mut self, place: i64, word: u64) {
        *self.words.entry(place).or_default() |= word;
        self.latest.set(None);
    }

    pub fn absorb(&mut self, other: Self) {
        other.words.into_iter().for_each(|(place, word)| self.add_word(place, word));
    }

    #[inline]
    pub fn contains(&self, id: i64) -> bool {
        let (_, word) = self.latest.get().filter(|it| it.0 == id >> 6).unwrap_or_else(|| {
            let found = (id >> 6, self.words.get(&(id >> 6)).copied().unwrap_or(0));
            self.latest.set(Some(found));
            found
        });
        word >> (id & 63) & 1 == 1
    }

    pub fn len(&self) -> usize {
        self.words.values().map(|word| word.count_ones() as usize).sum()
    }

    /// In order.
    pub fn listed(&self) -> Vec<i64> {
        let mut words = Vec::from_iter(self.words.iter());
        words.sort_unstable();
        let ids = words.into_iter().flat_map(|(&place, &word)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| place << 6 | bit)
        });
        ids.collect()
    }
}

impl Extend<i64> for Ids {
    fn extend<T: IntoIterator<Item = i64>>(&mut self, ids: T) {
        let mut latest = (0, 0);
        for id in ids {
            if latest.0 != id >> 6 {
                let (place, word) = std::mem::replace(&mut latest, (id >> 6, 0));
                self.add_word(place, word);
            }
            latest.1 |= 1 << (id & 63);
        }
        self.add_word(latest.0, latest.1);
    }
}

impl FromIterator<i64> for Ids {
    fn from_iter<T: IntoIterator<Item = i64>>(ids: T) -> Self {
        let mut all = Self::default();
        all.extend(ids);
        all
    }
}

impl Catalog {
    /// The first column of each row.
    pub(super) fn ids(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<Ids> {
        let mut statement = self.db.prepare_cached(sql)?;
        Ok(statement.query_map(parameters, |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}

/// Visits the rows that `sql` gives of `ids`, which are sorted. It selects the id first, and takes
/// the ids from `?1` to `?2`, and then `value`.
pub fn each_of(
    db: &Connection,
    ids: &[i64],
    (sql, value): (&str, Option<f64>),
    mut visit: impl FnMut(i64, &Row) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    let mut statement = db.prepare_cached(sql)?;
    for stretch in ids.chunk_by(|id, next| next - id <= WIDEST_GAP) {
        let mut rows = match value {
            Some(value) => statement.query((stretch.first(), stretch.last(), value))?,
            None => statement.query((stretch.first(), stretch.last()))?,
        };
        let mut wanted = stretch.iter().peekable();
        while let Some(row) = rows.next()? {
            let id = row.get(0)?;
            while wanted.next_if(|&&wanted| wanted < id).is_some() {}
            if wanted.peek() == Some(&&id) {
                visit(id, row)?;
            }
        }
    }
    Ok(())
}
