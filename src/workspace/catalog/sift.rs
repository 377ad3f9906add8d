//! Runs a pattern over stored texts, on every core.

use std::path::Path;
use std::sync::Mutex;

use rusqlite::{Connection, OpenFlags};

use super::ids::{Ids, each_of};
use super::{Catalog, cancelled};
use crate::analysis::query::Pattern;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::parallel::share_out;

const TEXTS_A_SHARE: usize = 500;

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

fn matching(
    db: &Connection,
    texts: &[i64],
    holds: impl Fn(&str) -> bool,
) -> rusqlite::Result<Vec<i64>> {
    let (sql, mut found) = ("SELECT id, text FROM text WHERE id BETWEEN ?1 AND ?2", Vec::new());
    each_of(db, texts, (sql, None), |id, row| {
        found.extend(holds(row.get_ref(1)?.as_str()?).then_some(id));
        Ok(())
    })?;
    Ok(found)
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

    /// Those of `texts` that hold the pattern.
    pub fn sift(&self, texts: &Ids, pattern: &Pattern) -> Result<Ids> {
        let (Self { state, twins, .. }, Catalog { db, path, cancel, .. }) = (self, self.catalog);
        let texts = texts.listed();
        let path = path.as_deref().filter(|_| texts.len() > TEXTS_A_SHARE);
        let holds = |text: &str| !cancel.is_cancelled() && pattern.is_in(text);
        let on_a_twin = |share: &[i64]| {
            let idle = path.and_then(|_| lock(twins).pop());
            let twin = idle.or_else(|| twin(path?, *state))?;
            let found = matching(&twin, share, holds).ok()?;
            lock(twins).push(twin);
            Some(found)
        };
        let shares = |give: &mut dyn FnMut(_)| texts.chunks(TEXTS_A_SHARE).for_each(give);
        let mut all = Ids::default();
        for (share, found) in share_out(shares, |share| vec![(share, on_a_twin(share))]).1 {
            all.extend(found.map_or_else(|| matching(db, share, holds), Ok)?);
        }
        if cancel.is_cancelled() { Err(cancelled()) } else { Ok(all) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::cancel::Cancel;
    use crate::workspace::catalog::index::Batch;

    #[test]
    fn what_another_process_writes_meanwhile_is_not_seen() {
        let folder = tempfile::tempdir().unwrap();
        let connect = || Catalog::connect(Some(folder.path().join("db")), &Cancel::default());
        let (reader, writer) = (connect().unwrap(), connect().unwrap());
        writer.create().unwrap();
        let fill = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 3000)
            INSERT INTO text SELECT i, i, iif(i % 2, 'odd', 'even') FROM n";
        writer.db.execute_batch(fill).unwrap();
        reader.db.execute_batch("BEGIN").unwrap();
        let (early, late) = (Sifter::of(&reader).unwrap(), Sifter::of(&reader).unwrap());
        let (all, odd) = (Ids::from_iter(1..=3000), Pattern::phrase("odd").unwrap());
        let wanted = Vec::from_iter((1..=3000).step_by(2));
        assert_eq!(early.sift(&all, &odd).unwrap().listed(), wanted);
        assert!(!lock(&early.twins).is_empty());

        let batch = Batch::begin(&writer).unwrap();
        writer.db.execute_batch("UPDATE text SET text = 'odd'").unwrap();
        batch.commit(false).unwrap();
        for sifter in [early, late] {
            assert_eq!(sifter.sift(&all, &odd).unwrap().listed(), wanted);
        }
    }
}
