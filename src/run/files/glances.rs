//! A service's files are stored only between its requests. In the meantime they get glances, which
//! tell only which of them have changed, and whether the service or its developer changed them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use foldhash::HashMap;

use super::scan::Stamp;
use super::walk::is_storable;

pub const DATABASE_ENDINGS: [&str; 5] = [".db", ".sqlite", ".sqlite3", ".duckdb", "-wal"];
/// So much of a file is read to tell whether it is text.
const SAMPLE_BYTES: u64 = 4096;

type Stamps = HashMap<String, Stamp>;

#[derive(Default)]
pub struct Glances {
    stamps: Option<Stamps>,
    /// How many glances have found a change.
    changes: usize,
    /// The files that the service has changed.
    touched: BTreeSet<String>,
    /// When the stored versions were last those of all the files, and `changes` at that time.
    whole_look: Option<(i64, usize)>,
    /// A file has outgrown what is stored, so no later look can be whole.
    is_outgrown: bool,
}

/// A program's log changes all the time, and nothing reads it back.
fn is_state(path: &str) -> bool {
    !path.ends_with(".log")
}

/// Whether a person could have made this change in an editor.
fn could_be_an_edit(root: &Path, path: &str) -> bool {
    let mut sample = Vec::new();
    let file = root.join(path);
    if file.symlink_metadata().is_ok_and(|found| found.is_file()) {
        let _ = File::open(file).and_then(|file| file.take(SAMPLE_BYTES).read_to_end(&mut sample));
    }
    let is_binary = sample.contains(&0)
        || std::str::from_utf8(&sample).is_err_and(|error| error.error_len().is_some());
    !is_binary && !DATABASE_ENDINGS.iter().any(|ending| path.ends_with(ending))
}

impl Glances {
    /// Takes in the stamps of the files under `root`, and returns the files that the service has
    /// changed for the first time. `first` are the stamps from before the first glance. `was_idle`
    /// says that no request has been at work since the last.
    pub fn take(
        &mut self,
        root: &Path,
        first: &Stamps,
        now: Stamps,
        was_idle: bool,
    ) -> Vec<String> {
        let before = self.stamps.as_ref().unwrap_or(first);
        let is_same = |path: &String, now: &Stamp| {
            before.get(path).is_some_and(|old| (old.changed, old.size) == (now.changed, now.size))
        };
        let changed = now.iter().filter(|(path, now)| !is_same(path, now)).map(|(path, _)| path);
        let deleted = before.keys().filter(|path| !now.contains_key(*path));
        let mut paths: Vec<_> =
            changed.chain(deleted).filter(|it| is_storable(it)).cloned().collect();
        self.changes += usize::from(paths.iter().any(|path| is_state(path)));
        self.stamps = Some(now);
        // A rerun must get the developer's fix, though it was made while the recording ran.
        paths.retain(|path| {
            let is_edit = was_idle && could_be_an_edit(root, path);
            !is_edit && !self.touched.contains(path)
        });
        self.touched.extend(paths.iter().cloned());
        paths
    }

    /// Takes in a file that no earlier glance could see, so that it does not count as changed.
    pub fn add(&mut self, path: &str, stamp: Stamp) {
        if let Some(stamps) = &mut self.stamps {
            stamps.insert(path.into(), stamp);
        }
    }

    /// How many glances have found a change.
    pub fn changes(&self) -> usize {
        self.changes
    }

    /// When the stored versions were last those of all the files.
    pub fn last_whole_look(&self) -> Option<i64> {
        self.whole_look.map(|(time, _)| time)
    }

    /// Whether a file has changed since then.
    pub fn are_ahead_of_store(&self) -> bool {
        self.changes != self.whole_look.map_or(0, |(_, changes)| changes)
    }

    pub fn wants_whole_look(&self) -> bool {
        self.are_ahead_of_store() && !self.is_outgrown
    }

    /// Notes a look that has stored every change but to the files that `is_unstored` names.
    pub fn note_look(&mut self, time: i64, is_unstored: impl Fn(&String) -> bool) {
        self.is_outgrown = self.touched.iter().any(|path| is_state(path) && is_unstored(path));
        if !self.is_outgrown {
            self.whole_look = Some((time, self.changes));
        }
    }
}
