//! SQLite's write-ahead log and rollback journal, which hold a part of a database's state.

use std::{fs, io};

use rusqlite::Connection;

use super::sqlite::{JOURNAL_HEADER, distrust};
use crate::base::os;

/// What the names of the log and the journal add to that of their database.
pub const LOG_ENDINGS: [&str; 2] = ["-wal", "-journal"];
/// SQLite makes a database as large as its log says.
const LARGEST: u64 = 64 << 20;

/// The database as its next reader would see it, in one file. `logs` are in the order of
/// `LOG_ENDINGS`.
pub fn merged(database: &[u8], [log, journal]: [&[u8]; 2]) -> io::Result<Vec<u8>> {
    // A journal that ends as it starts names another file, which SQLite would delete.
    let is_hot = journal.starts_with(JOURNAL_HEADER) && !journal.ends_with(JOURNAL_HEADER);
    if log.is_empty() && !is_hot {
        return Ok(database.into());
    }
    let place = os::scratch_dir(true).or_else(|_| os::scratch_dir(false))?;
    let folder = os::private_temp_dir_in(&place).or_else(|_| os::private_temp_dir())?;
    let file = folder.path().join("copy");
    fs::write(&file, database)?;
    let (name, side) = if is_hot { ("copy-journal", journal) } else { ("copy-wal", log) };
    fs::write(folder.path().join(name), side)?;
    let settle = || {
        let connection = Connection::open(&file)?;
        distrust(&connection)?;
        connection.execute_batch("PRAGMA synchronous = OFF")?;
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
    };
    settle().map_err(io::Error::other)?;
    if fs::metadata(&file)?.len() > LARGEST {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    fs::read(&file)
}
