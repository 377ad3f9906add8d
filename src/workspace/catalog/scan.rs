//! Runs a pattern over some packs, on one thread.

use rusqlite::{Connection, Result, Row};

use super::pack::{LONGEST_WITH_READINGS, PACK_BYTES, Place, as_text, damaged, entries};
use crate::analysis::query::Pattern;

/// A part of the texts.
#[derive(Clone, Copy)]
pub enum Share<'a> {
    /// By their ids, which are sorted.
    Texts(&'a [i64]),
    /// All that are in the packs from one id to another.
    Packs(i64, i64),
}

/// Which texts a search is to give.
#[derive(Clone, Copy)]
pub enum Asked<'a> {
    Holding(&'a Pattern),
    /// Those and a few more, which is sooner told.
    MaybeHolding(&'a Pattern),
}

pub fn matching(db: &Connection, share: Share, asked: Asked) -> Result<Vec<i64>> {
    let (Asked::Holding(pattern) | Asked::MaybeHolding(pattern)) = asked;
    let is_exact = matches!(asked, Asked::Holding(_));
    let mut search = Search { pattern, is_exact, found: Vec::new() };
    match share {
        Share::Texts(wanted) => search.texts(db, wanted)?,
        Share::Packs(first, last) => {
            let mut packs = db.prepare_cached("SELECT * FROM pack WHERE id BETWEEN ? AND ?")?;
            let mut packs = packs.query([first, last])?;
            while let Some(pack) = packs.next()? {
                if !search.long_text(pack)? {
                    search.readings(pack.get_ref(2)?.as_blob()?, entries(pack)?)?;
                }
            }
        }
    }
    search.found.sort_unstable();
    search.found.dedup();
    Ok(search.found)
}

struct Search<'a> {
    pattern: &'a Pattern,
    is_exact: bool,
    found: Vec<i64>,
}

impl Search<'_> {
    /// Gathers their readings until there are enough to be sketched together.
    fn texts(&mut self, db: &Connection, mut wanted: &[i64]) -> Result<()> {
        let mut holding =
            db.prepare_cached("SELECT * FROM pack WHERE id <= ? ORDER BY id DESC LIMIT 1")?;
        let (mut gathered, mut places) = (Vec::new(), Vec::new());
        while let Some(&next) = wanted.first() {
            let mut packs = holding.query([next])?;
            let pack = packs.next()?.ok_or_else(damaged)?;
            let (bytes, mut latest) = (pack.get_ref(2)?.as_blob()?, None);
            let is_searched = self.long_text(pack)?;
            for (id, place) in entries(pack)? {
                if let Some(rest) = wanted.strip_prefix(&[id]) {
                    (wanted, latest) = (rest, Some(id));
                }
                if latest == Some(id) && !is_searched {
                    let start = gathered.len();
                    gathered.extend_from_slice(bytes.get(place).ok_or_else(damaged)?);
                    places.push((id, start..gathered.len()));
                }
            }
            latest.ok_or_else(damaged)?;
            if gathered.len() > PACK_BYTES / 2 || wanted.is_empty() {
                self.readings(&gathered, places.drain(..))?;
                gathered.clear();
            }
        }
        Ok(())
    }

    /// Searches a pack if it is one text that may lack its other readings, and says whether it is.
    fn long_text(&mut self, pack: &Row) -> Result<bool> {
        let bytes = pack.get_ref(2)?.as_blob()?;
        let is_long = |(_, place): &Place| place.len() > LONGEST_WITH_READINGS + 1;
        let Some((id, _)) = entries(pack)?.next().filter(is_long) else { return Ok(false) };
        self.found.extend(self.pattern.is_in(as_text(bytes)?).then_some(id));
        Ok(true)
    }

    fn readings(&mut self, bytes: &[u8], places: impl Iterator<Item = Place>) -> Result<()> {
        let reading = |place| bytes.get(place).ok_or_else(damaged).and_then(as_text);
        let (marks, mut places, mut start) = (self.pattern.marks(bytes), places, 0);
        while let Some(mark) = marks.first_from(start)
            && let Some((id, place)) = places.find(|(_, place)| mark < place.end)
        {
            start = place.end;
            if !self.is_exact || self.pattern.matches(reading(place)?) {
                self.found.push(id);
            }
        }
        Ok(())
    }
}
