//! Texts are stored many to a row, since SQLite takes longer over a row than a search over its text.
//!
//! A pack holds each text, then its other readings, with `END` after each. Its directory has two
//! numbers of four bytes for each of those: the text's id, counted from the pack's, and where it ends.

use std::borrow::Cow;
use std::mem::replace;
use std::ops::Range;

use rusqlite::{Connection, OptionalExtension, Result, Row};

use crate::analysis::query::END;
use crate::analysis::texts::readings;

/// With its directory, this much fits one page.
pub const PACK_BYTES: usize = 16_300;
/// A longer text is stored without its other readings, and a search works them out.
pub const LONGEST_WITH_READINGS: usize = 1 << 20;

/// One that is being filled. Its id is no greater than its texts', and greater than earlier packs'.
#[derive(Default)]
pub struct Pack {
    id: i64,
    directory: Vec<u8>,
    bytes: Vec<u8>,
    unsaved: bool,
}

impl Pack {
    /// The last one, unless it is full.
    pub fn last(db: &Connection) -> Result<Self> {
        let sql = "SELECT * FROM pack WHERE id = (SELECT max(id) FROM pack) AND length(bytes) < ?";
        let last = db.query_row(sql, [PACK_BYTES], |row| row.try_into()).optional()?;
        let (id, directory, bytes) = last.unwrap_or_default();
        Ok(Self { id, directory, bytes, unsaved: false })
    }

    /// Stores a new text, whose id is greater than any other's. A full pack is saved and left.
    pub fn add(&mut self, db: &Connection, id: i64, digest: &[u8], text: &str) -> Result<()> {
        let readings = stored_readings(text);
        let needed: usize = readings.iter().map(|it| size_of::<Entry>() + it.len() + 1).sum();
        if self.bytes.is_empty() || self.directory.len() + self.bytes.len() + needed > PACK_BYTES {
            self.save(db)?;
            *self = Self { id, ..Self::default() };
        }
        let row = (id, digest, self.id, self.bytes.len(), text.len());
        db.prepare_cached("INSERT INTO packed VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
        self.push(id, &readings);
        Ok(())
    }

    fn push(&mut self, id: i64, readings: &[Cow<str>]) {
        for reading in readings {
            self.bytes.extend(reading.as_bytes());
            self.bytes.push(END);
            self.directory.extend((id.wrapping_sub(self.id) as u32).to_le_bytes());
            self.directory.extend((self.bytes.len() as u32).to_le_bytes());
        }
        self.unsaved = true;
    }

    pub fn save(&mut self, db: &Connection) -> Result<()> {
        if std::mem::take(&mut self.unsaved) {
            let row = (self.id, &self.directory, &self.bytes);
            db.prepare_cached("REPLACE INTO pack VALUES (?, ?, ?)")?.execute(row)?;
        }
        Ok(())
    }

    /// Writes a pack again, without the texts that have left `packed`.
    pub fn trim(db: &Connection, id: i64) -> Result<()> {
        let sql = "SELECT id, text FROM text WHERE id >= ?1
            AND id < ifnull((SELECT min(id) FROM pack WHERE id > ?1), 9223372036854775807) ORDER BY id";
        let kept: Vec<(i64, String)> = db
            .prepare_cached(sql)?
            .query_map([id], |row| row.try_into())?
            .collect::<Result<_>>()?;
        db.prepare_cached("DELETE FROM pack WHERE id = ?")?.execute([id])?;
        let mut pack = Self { id, ..Self::default() };
        for (id, text) in kept {
            let mut moved = db.prepare_cached("UPDATE packed SET start = ? WHERE id = ?")?;
            moved.execute((pack.bytes.len(), id))?;
            pack.push(id, &stored_readings(&text));
        }
        pack.save(db)
    }
}

/// The text itself comes first.
fn stored_readings(text: &str) -> Vec<Cow<'_, str>> {
    let all = if text.len() > LONGEST_WITH_READINGS { Vec::new() } else { readings(text) };
    let others = all.into_iter().filter(|reading| matches!(reading, Cow::Owned(_)));
    [text.into()].into_iter().chain(others).collect()
}

type Entry = [[u8; 4]; 2];

/// The id of a reading's text, and where the reading is, with its `END`.
pub type Place = (i64, Range<usize>);

pub fn entries<'a>(pack: &'a Row) -> Result<impl Iterator<Item = Place> + 'a> {
    let (first, directory): (i64, _) = (pack.get(0)?, pack.get_ref(1)?.as_blob()?);
    let entries: &[Entry] = directory.as_chunks().0.as_chunks().0;
    let end = entries.last().map(|&[_, end]| u32::from_le_bytes(end) as usize);
    if end != Some(pack.get_ref(2)?.as_blob()?.len()) {
        return Err(damaged());
    }
    Ok(entries.iter().scan(0, move |start, entry| {
        let [id, end] = entry.map(u32::from_le_bytes);
        Some((first.wrapping_add(id.into()), replace(start, end as usize)..end as usize))
    }))
}

pub fn damaged() -> rusqlite::Error {
    let code = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
    rusqlite::Error::SqliteFailure(code, Some("a pack of texts is damaged".into()))
}

pub fn as_text(reading: &[u8]) -> Result<&str> {
    reading.strip_suffix(&[END]).and_then(|it| str::from_utf8(it).ok()).ok_or_else(damaged)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::analysis::query::Pattern;
    use crate::analysis::query::samples::Samples;
    use crate::workspace::catalog::scan::{Asked, Share, matching};

    fn empty() -> Connection {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(include_str!("schema.sql")).unwrap();
        db
    }

    fn add(db: &Connection, texts: &mut BTreeMap<i64, String>, more: Vec<String>) {
        let mut pack = Pack::last(db).unwrap();
        for text in more {
            let id = texts.last_key_value().map_or(1, |(last, _)| last + 1);
            pack.add(db, id, &id.to_le_bytes(), &text).unwrap();
            texts.insert(id, text);
        }
        pack.save(db).unwrap();
    }

    #[test]
    fn texts_are_read_and_found_as_they_come_and_go() {
        let (db, mut texts) = (empty(), BTreeMap::new());
        let (mut samples, mut chance, mut hits) = (Samples::new(5), fastrand::Rng::with_seed(5), 0);
        for round in 0..30 {
            let sizes = [1, 1, 8, 8, 8, 40, 40, 400, 2000 + round % 3 * 4000];
            let more = sizes.map(|most| samples.text(most));
            add(&db, &mut texts, [&more[..], &["".into(), "a\0b".into()]].concat());
            let share = chance.f32().powi(4);
            for (id, _) in texts.extract_if(.., |_, _| chance.f32() < share) {
                let sql = "DELETE FROM packed WHERE id = ? RETURNING pack";
                Pack::trim(&db, db.query_row(sql, [id], |row| row.get(0)).unwrap()).unwrap();
            }

            let mut all = db.prepare("SELECT id, text FROM text").unwrap();
            let read = all.query_map([], |row| row.try_into()).unwrap();
            assert_eq!(read.collect::<Result<BTreeMap<_, _>>>().unwrap(), texts);
            let sql = "SELECT ifnull(sum(length(bytes)), 0) FROM pack";
            let needed = texts.values().flat_map(|it| stored_readings(it)).map(|it| it.len() + 1);
            assert_eq!(db.query_row(sql, [], |row| row.get(0)), Ok(needed.sum::<usize>()));

            for (source, pattern) in (0..3).map(|_| samples.pattern()) {
                let mut wanted = Vec::from_iter(texts.keys().copied().filter(|_| chance.bool()));
                let holds = |id: &i64| readings(&texts[id]).iter().any(|it| pattern.matches(it));
                let found = matching(&db, Share::Texts(&wanted), Asked::Holding(&pattern)).unwrap();
                wanted.retain(holds);
                assert_eq!(found, wanted, "{source:?}");
                let [all, maybe] = [Asked::Holding(&pattern), Asked::MaybeHolding(&pattern)]
                    .map(|asked| matching(&db, Share::Packs(0, i64::MAX), asked).unwrap());
                assert_eq!(all, Vec::from_iter(texts.keys().copied().filter(holds)), "{source:?}");
                assert!(all.iter().all(|id| maybe.contains(id)), "{source:?}");
                hits += found.len();
            }
        }
        assert!(hits > 100, "{hits}");
    }

    #[test]
    fn a_text_too_long_to_keep_its_readings_is_still_searched_in_them() {
        let db = empty();
        let long = |length: usize| format!("{}a\\nb", " ".repeat(length - 4));
        let lengths = [LONGEST_WITH_READINGS - 1, LONGEST_WITH_READINGS, LONGEST_WITH_READINGS + 1];
        add(&db, &mut BTreeMap::new(), lengths.map(long).into());
        for share in [Share::Texts(&[1, 2, 3]), Share::Packs(1, 3)] {
            let found = |source| {
                matching(&db, share, Asked::Holding(&Pattern::regex(source).unwrap())).unwrap()
            };
            assert_eq!((found("a$"), found("b\\s")), (vec![1, 2, 3], vec![]));
        }
    }

    #[test]
    fn damage_is_reported() {
        for change in ["bytes = x'61'", "bytes = x'618062ff'", "id = 9", "directory = x''"] {
            let db = empty();
            add(&db, &mut BTreeMap::new(), vec!["a b".into()]);
            db.execute_batch(&format!("UPDATE pack SET {change}")).unwrap();
            let found =
                matching(&db, Share::Texts(&[1]), Asked::Holding(&Pattern::phrase("a").unwrap()));
            assert_eq!(found, Err(damaged()), "{change}");
        }
    }
}
