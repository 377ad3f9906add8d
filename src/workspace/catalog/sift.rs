//! Runs a pattern over stored texts, on every core.

use std::path::Path;
use std::sync::Mutex;

use rusqlite::{Connection, OpenFlags};

use super::Catalog;
use super::scan::{Asked, Share, matching};
use crate::base::error::Result;
use crate::base::lock;
use crate::base::parallel::share_out;

const TEXTS_A_SHARE: usize = 500;
const MOST_SHARES: usize = 4096;

/// Tells one state of a catalog from every other.
type State = (i64, i64);

fn state(db: &Connection) -> rusqlite::Result<State> {
    db.query_row("SELECT number, commits FROM generation", [], |row| row.try_into())
}

/// Another connection that sees what the first does, unless the catalog has changed since.
fn twin(path: &Path, seen: State) -> Option<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags).ok()?;
    // It reads each page once, so a few buffers that stay in the processor's cache serve best.
    db.execute_batch("PRAGMA busy_timeout = 0; PRAGMA cache_size = 16; BEGIN").ok()?;
    (state(&db).ok()? == seen).then_some(db)
}

pub struct Sifter<'a> {
    pub catalog: &'a Catalog,
    state: State,
    /// Those that no thread is using.
    twins: Mutex<Vec<Connection>>,
}

impl<'a> Sifter<'a> {
    pub fn of(catalog: &'a Catalog) -> Result<Self> {
        Ok(Self { catalog, state: state(&catalog.db)?, twins: Mutex::default() })
    }

    /// `texts` are sorted.
    pub fn sift(&self, texts: &[i64], asked: Asked) -> Result<Vec<i64>> {
        self.sift_shares(texts.chunks(TEXTS_A_SHARE).map(Share::Texts).collect(), asked)
    }

    pub fn sift_all(&self, asked: Asked) -> Result<Vec<i64>> {
        let last = self.catalog.last_id("packed")?;
        let width = TEXTS_A_SHARE.max(last as usize / MOST_SHARES);
        let share = |first: i64| Share::Packs(first, first.saturating_add(width as i64 - 1));
        self.sift_shares((0..=last).step_by(width).map(share).collect(), asked)
    }

    fn sift_shares(&self, shares: Vec<Share>, asked: Asked) -> Result<Vec<i64>> {
        let (Self { state, twins, .. }, Catalog { db, path, cancel, .. }) = (self, self.catalog);
        let path = path.as_deref().filter(|_| shares.len() > 1);
        let search = |db: &Connection, share: Share| match cancel.is_cancelled() {
            true => Ok(Vec::new()),
            false => matching(db, share, asked),
        };
        let on_a_twin = |share: Share| {
            let idle = path.and_then(|_| lock(twins).pop());
            let twin = idle.or_else(|| twin(path?, *state))?;
            let found = search(&twin, share).ok()?;
            lock(twins).push(twin);
            Some(found)
        };
        let give_all = |give: &mut dyn FnMut(_)| shares.into_iter().for_each(give);
        let mut all = Vec::new();
        for (share, found) in share_out(give_all, |share| vec![(share, on_a_twin(share))]).1 {
            all.extend(found.map_or_else(|| search(db, share), Ok)?);
        }
        cancel.check()?;
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::analysis::query::Pattern;
    use crate::base::cancel::Cancel;
    use crate::workspace::catalog::{index::Batch, pack::Pack};

    #[test]
    fn what_another_process_writes_meanwhile_is_not_seen() {
        let folder = tempfile::tempdir().unwrap();
        let connect = || Catalog::connect(Some(folder.path().join("db")), &Cancel::default());
        let (reader, writer) = (connect().unwrap(), connect().unwrap());
        writer.create().unwrap();
        let fill = |text: fn(i64) -> &'static str| {
            let (batch, mut pack) = (Batch::begin(&writer).unwrap(), Pack::default());
            writer.db.execute_batch("DELETE FROM pack; DELETE FROM packed").unwrap();
            (1..=3000)
                .for_each(|id| pack.add(&writer.db, id, &id.to_le_bytes(), text(id)).unwrap());
            pack.save(&writer.db).unwrap();
            batch.commit(false).unwrap();
        };
        fill(|id| if id % 2 == 1 { "odd" } else { "even" });
        reader.db.execute_batch("BEGIN").unwrap();
        let (early, late) = (Sifter::of(&reader).unwrap(), Sifter::of(&reader).unwrap());
        let (all, odd) = (Vec::from_iter(1..=3000), Pattern::phrase("odd").unwrap());
        let sifted =
            |sifter: &Sifter| BTreeSet::from_iter(sifter.sift(&all, Asked::Holding(&odd)).unwrap());
        let wanted = BTreeSet::from_iter((1..=3000).step_by(2));
        assert_eq!(sifted(&early), wanted);
        assert!(!lock(&early.twins).is_empty());

        fill(|_| "odd");
        assert_eq!((sifted(&early), sifted(&late)), (wanted.clone(), wanted));
    }
}
