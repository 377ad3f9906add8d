//! A SQLite database is kept as one file, with what its log holds taken in.
//!
//! A log that was kept by itself would hide its secrets from masking, and would not fit a database
//! that masking has rewritten.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::secrets::{LOG_ENDINGS, SQLITE_HEADER, merged_with_logs};

const SIDE_ENDINGS: [&str; 3] = ["-wal", "-shm", "-journal"];
const LARGEST_LOG: u64 = 256 << 20;

fn beside(database: &Path, ending: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

pub fn is_database(file: &Path) -> bool {
    let mut header = [0; SQLITE_HEADER.len()];
    file.symlink_metadata().is_ok_and(|found| found.is_file())
        && File::open(file).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header == SQLITE_HEADER
}

/// The path of the database, if `path` under `root` names its log, its journal or their index.
pub fn database_of<'a>(root: &Path, path: &'a str) -> Option<&'a str> {
    let database = SIDE_ENDINGS.iter().find_map(|ending| path.strip_suffix(ending))?;
    is_database(&root.join(database)).then_some(database)
}

/// The `changed` paths, and each database whose log is among them. Older traces keep a log apart.
pub fn with_their_databases<'a>(root: &Path, mut changed: BTreeSet<&'a str>) -> BTreeSet<&'a str> {
    for path in changed.clone() {
        if LOG_ENDINGS.iter().any(|ending| path.ends_with(ending)) {
            changed.extend(database_of(root, path));
        }
    }
    changed
}

/// The log and the journal of `database`, each if it is there and not empty.
pub fn logs_of(database: &Path) -> [Option<(PathBuf, fs::Metadata)>; 2] {
    LOG_ENDINGS.map(|ending| {
        let log = beside(database, ending);
        let found = log.symlink_metadata().ok().filter(|it| it.is_file() && it.len() > 0)?;
        Some((log, found))
    })
}

pub fn has_log(file: &Path) -> bool {
    logs_of(file).iter().any(Option::is_some) && is_database(file)
}

/// What `file` holds, with its log if it is a database.
pub fn read_whole(file: &Path) -> io::Result<Vec<u8>> {
    let bytes = fs::read(file)?;
    if !bytes.starts_with(SQLITE_HEADER) {
        return Ok(bytes);
    }
    let mut logs = [Vec::new(), Vec::new()];
    for (found, content) in logs_of(file).into_iter().zip(&mut logs) {
        match found {
            Some((_, found)) if found.len() > LARGEST_LOG => {
                return Err(io::Error::other("its log is too large"));
            }
            // A log that has just gone was written into the database.
            Some((log, _)) => match fs::read(log) {
                Ok(bytes) => *content = bytes,
                Err(_) => return fs::read(file),
            },
            None => {}
        }
    }
    merged_with_logs(&bytes, [&logs[0], &logs[1]])
}

/// Removes the files that SQLite would apply to another version of `database`, but for those whose
/// ending `stays`.
pub fn remove_side_files(database: &Path, stays: impl Fn(&str) -> bool) {
    for ending in SIDE_ENDINGS.into_iter().filter(|ending| !stays(ending)) {
        let _ = fs::remove_file(beside(database, ending));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_has_changed_if_its_log_has_and_not_if_it_was_only_read() {
        let root = tempfile::tempdir().unwrap();
        for name in ["written.db", "read.db"] {
            fs::write(root.path().join(name), SQLITE_HEADER).unwrap();
        }
        let changed = with_their_databases(root.path(), ["written.db-wal", "read.db-shm"].into());
        assert_eq!(changed, ["written.db", "written.db-wal", "read.db-shm"].into());
    }
}
