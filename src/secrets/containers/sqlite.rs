//! A SQLite database, which is changed cell by cell in a copy in memory.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::limits::Limit;
use rusqlite::types::{ToSqlOutput, Value, ValueRef};
use rusqlite::{Connection, Error, MAIN_DB, Result, params_from_iter};

use super::sqlite_text_index::{TextIndex, quoted};
use super::{Repacked, Unpacker, if_changed};
use crate::base::limits;

pub const HEADER: &[u8] = b"SQLite format 3\0";
pub const JOURNAL_HEADER: &[u8] = b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7";
const LOG_HEADER: &[u8] = b"\x37\x7f\x06";
pub const SMALLEST_PAGE: usize = 512;
/// The bytes of the header that say whether the database uses a write-ahead log.
const LOG_MODE: Range<usize> = 18..20;
/// The header's counters of changes. They are kept, so that equal content gives equal bytes.
const COUNTERS: [Range<usize>; 3] = [24..28, 40..44, 92..100];
const SCHEMA: &str = "sqlite_schema";
/// Its rows are samples of the indexes' keys, which only speed queries up.
const SAMPLES: &str = "sqlite_stat4";
/// How many steps SQLite may take for each byte of a database.
const STEPS_PER_BYTE: usize = 200;
const STEPS_PER_LOOK: usize = 10_000;
/// SQLite refuses a longer name for a function.
const LONGEST_FUNCTION: usize = 255;

/// Whether `bytes` are pages of a database, in which nothing stands between two values.
pub fn holds_pages(bytes: &[u8]) -> bool {
    [HEADER, JOURNAL_HEADER, LOG_HEADER].iter().any(|header| bytes.starts_with(header))
}

/// Keeps a database from running anything of its own.
pub fn distrust(connection: &Connection) -> Result<()> {
    use DbConfig::*;
    for feature in [
        SQLITE_DBCONFIG_ENABLE_TRIGGER,
        SQLITE_DBCONFIG_ENABLE_VIEW,
        SQLITE_DBCONFIG_ENABLE_FKEY,
        SQLITE_DBCONFIG_TRUSTED_SCHEMA,
    ] {
        connection.set_db_config(feature, false)?;
    }
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, limits::BODY as i32).map(drop)
}

fn open(bytes: &[u8]) -> Result<Connection> {
    let mut connection = Connection::open_in_memory()?;
    distrust(&connection)?;
    let mut looks = 100 + bytes.len() * STEPS_PER_BYTE / STEPS_PER_LOOK;
    let has_run_out = move || {
        looks = looks.saturating_sub(1);
        looks == 0
    };
    connection.progress_handler(STEPS_PER_LOOK as i32, Some(has_run_out));
    // A database in memory can have no log.
    let without_log = [&bytes[..LOG_MODE.start], &[1, 1]].concat();
    let patched = io::Read::chain(without_log.as_slice(), &bytes[LOG_MODE.end..]);
    connection.deserialize_read_exact(MAIN_DB, patched, bytes.len(), false)?;
    connection.execute_batch(
        "PRAGMA cell_size_check = ON; PRAGMA temp_store = MEMORY;
         PRAGMA ignore_check_constraints = ON",
    )?;
    Ok(connection)
}

struct Table {
    name: String,
    /// The columns that are not computed from others.
    columns: Vec<String>,
    /// What tells one row from the others, as it is written in a query.
    key: Vec<String>,
}

impl Table {
    fn read(connection: &Connection, name: String, has_row_ids: bool) -> Result<Self> {
        let (mut columns, mut key) = (Vec::new(), Vec::new());
        let mut row_ids = vec!["rowid", "_rowid_", "oid"];
        connection.pragma(Some("main"), "table_xinfo", &name, |row| {
            let column: String = row.get("name")?;
            row_ids.retain(|id| !id.eq_ignore_ascii_case(&column));
            if row.get("pk")? {
                key.push(quoted(&column));
            }
            if !row.get::<_, bool>("hidden")? {
                columns.push(column);
            }
            Ok(())
        })?;
        if has_row_ids {
            key = vec![row_ids.first().ok_or(Error::InvalidQuery)?.to_string()];
        }
        Ok(Self { name, columns, key })
    }

    /// The tables that hold values, with the schema last, since a change to it can rename others.
    fn all(connection: &Connection) -> Result<Vec<Self>> {
        let mut names = Vec::new();
        connection.pragma_query(Some("main"), "table_list", |row| {
            let (name, kind): (String, String) = (row.get("name")?, row.get("type")?);
            // The other shadow tables are indexes, which are built again from this one.
            let holds_values = kind == "table" || (kind == "shadow" && name.ends_with("_content"));
            if holds_values && name != SAMPLES {
                names.push((name == SCHEMA, name, !row.get::<_, bool>("wr")?));
            }
            Ok(())
        })?;
        names.sort();
        names.into_iter().map(|(_, name, has_ids)| Self::read(connection, name, has_ids)).collect()
    }

    fn update(&self, connection: &Connection, row: &ChangedRow) -> Result<()> {
        let set = row.cells.iter().map(|cell| quoted(&self.columns[cell.column]) + " = ?");
        let same = self.key.iter().map(|column| format!("{column} = ?"));
        let sql = format!(
            "UPDATE OR ABORT {} SET {} WHERE {}",
            quoted(&self.name),
            set.collect::<Vec<_>>().join(", "),
            same.collect::<Vec<_>>().join(" AND "),
        );
        let values = row.cells.iter().map(NewCell::value).chain(row.key.iter().map(ValueRef::from));
        let values = params_from_iter(values.map(ToSqlOutput::Borrowed));
        match connection.prepare_cached(&sql)?.execute(values)? {
            1 => Ok(()),
            count => Err(Error::StatementChangedRows(count)),
        }
    }
}

struct NewCell {
    column: usize,
    old: Vec<u8>,
    content: Vec<u8>,
    is_blob: bool,
}

impl NewCell {
    fn value(&self) -> ValueRef<'_> {
        if self.is_blob { ValueRef::Blob(&self.content) } else { ValueRef::Text(&self.content) }
    }
}

struct ChangedRow {
    key: Vec<Value>,
    cells: Vec<NewCell>,
}

type Changes = Vec<(Table, Vec<ChangedRow>)>;

/// Lets SQLite copy a schema that names the application's own functions. A stand-in fails if it is
/// ever called, so no index gets a wrong key.
fn stand_in_for_functions(connection: &Connection) -> Result<()> {
    let texts = |sql| -> Result<BTreeSet<String>> {
        connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect()
    };
    let mut present = texts("PRAGMA function_list")?;
    let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    for sql in texts("SELECT lower(sql) FROM sqlite_schema WHERE sql NOT NULL")? {
        for before in sql.split('(') {
            let mut words = before.trim_end().rsplit(|c: char| !c.is_alphanumeric() && c != '_');
            if let Some(name) =
                words.next().filter(|name| (1..=LONGEST_FUNCTION).contains(&name.len()))
                && present.insert(name.into())
            {
                connection.create_scalar_function(name, -1, flags, |_| {
                    Err::<bool, _>(Error::InvalidQuery)
                })?;
            }
        }
    }
    Ok(())
}

/// The database with `changes` made, and with nothing in its free space.
fn rewrite(connection: &Connection, changes: &Changes, is_for_sharing: bool) -> Result<Vec<u8>> {
    static COPIES: AtomicU64 = AtomicU64::new(0);
    stand_in_for_functions(connection)?;
    connection.execute_batch("BEGIN")?;
    for (table, rows) in changes {
        connection.pragma_update(None, "writable_schema", table.name == SCHEMA)?;
        for row in rows {
            table.update(connection, row)?;
        }
    }
    connection.execute_batch("COMMIT; PRAGMA writable_schema = RESET")?;
    for index in TextIndex::all(connection)? {
        index.drop_stale_words(connection, is_for_sharing)?;
    }
    if connection.table_exists(None, SAMPLES)? {
        connection.execute(&format!("DELETE FROM {SAMPLES}"), [])?;
    }
    // A plain `VACUUM` would give rows new ids.
    let name = format!("file:/copy-{}?vfs=memdb", COPIES.fetch_add(1, Ordering::Relaxed));
    let copy = Connection::open(&name)?;
    distrust(&copy)?;
    connection.execute("VACUUM INTO ?", [&name])?;
    Ok(copy.serialize(MAIN_DB)?.to_vec())
}

impl Unpacker<'_> {
    fn changed_rows(&mut self, connection: &Connection, table: &Table) -> Result<Vec<ChangedRow>> {
        let columns = table.columns.iter().map(|name| quoted(name));
        let selected: Vec<_> = columns.chain(table.key.iter().cloned()).collect();
        let sql = format!("SELECT {} FROM {}", selected.join(", "), quoted(&table.name));
        let mut query = connection.prepare(&sql)?;
        let mut rows = query.query([])?;
        let mut changed = Vec::new();
        // A phone number or a customer's number may be stored as an integer.
        let has_numbers = self.change.is_for_sharing() && !table.name.starts_with("sqlite_");
        while let Some(row) = rows.next()? {
            let mut cells = Vec::new();
            for (column, name) in table.columns.iter().enumerate() {
                let value = row.get_ref(column)?;
                let length = value.as_bytes().map_or(1, <[u8]>::len);
                self.spend(length).map_err(|_| Error::InvalidQuery)?;
                let new = match value {
                    ValueRef::Text(text) => if_changed(self.content(name, text)),
                    ValueRef::Blob(bytes) => self.blob(name, bytes),
                    ValueRef::Integer(number) if has_numbers => {
                        let digits = number.to_string();
                        // A placeholder for a number in JSON comes with quotes.
                        let new = if_changed(self.change.text(name, digits.as_bytes()));
                        new.map(|new| new.into_iter().filter(|byte| *byte != b'"').collect())
                    }
                    _ => None,
                };
                let is_blob = matches!(value, ValueRef::Blob(_));
                if let Some(content) = new {
                    let old = value.as_bytes().unwrap_or_default().to_vec();
                    cells.push(NewCell { column, old, content, is_blob });
                }
            }
            if !cells.is_empty() {
                let key =
                    (table.columns.len()..selected.len()).map(|at| match row.get_ref(at)? {
                        // Taking it as a `Value` would panic if the text is not UTF-8.
                        ValueRef::Text(_) => row.get(at).map(Value::Text),
                        other => Ok(other.into()),
                    });
                changed.push(ChangedRow { key: key.collect::<Result<_>>()?, cells });
            }
        }
        Ok(changed)
    }

    fn changed_tables(&mut self, connection: &Connection) -> Result<Changes> {
        let mut changes = Vec::new();
        for table in Table::all(connection)? {
            let rows = self.changed_rows(connection, &table)?;
            if !rows.is_empty() {
                changes.push((table, rows));
            }
        }
        Ok(changes)
    }

    /// Whether the database opens, has no cell to change, and has no index that spells out its cells.
    pub(super) fn shows_nothing(&mut self, bytes: &[u8]) -> Result<bool> {
        let connection = open(bytes)?;
        let spells_cells = TextIndex::all(&connection)?.iter().any(|index| index.has_table);
        Ok(!spells_cells && self.changed_tables(&connection)?.is_empty())
    }

    /// Whether a secret is among the words of an index that cannot be built again without it.
    fn has_secret_in_contentless_index(&self, connection: &Connection) -> Result<bool> {
        for index in TextIndex::all(connection)?.iter().filter(|index| !index.has_table) {
            for secret in self.change.known_secrets() {
                if index.has_words_of(connection, secret)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub(super) fn sqlite(&mut self, bytes: &[u8]) -> Repacked {
        // A database that could not be opened has its placeholders where the secrets were.
        if !bytes.len().is_multiple_of(SMALLEST_PAGE) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let connection = open(bytes).map_err(io::Error::other)?;
        let changes = self.changed_tables(&connection).map_err(io::Error::other)?;
        // If the search fails and a cell has a secret, the index is taken to have that secret too.
        if self.has_secret_in_contentless_index(&connection).unwrap_or(!changes.is_empty()) {
            return self.hidden_whole(bytes, HEADER.len());
        }
        // A deleted row stays in the file's free space.
        let is_needed = !changes.is_empty() || self.change.is_for_sharing();
        let suspects = if is_needed { 0 } else { self.change.count(bytes) };
        if !is_needed && suspects == 0 {
            return Ok(None);
        }
        let rewritten = rewrite(&connection, &changes, self.change.is_for_sharing());
        let Some(mut new) = rewritten.ok().filter(|it| it.len() >= SMALLEST_PAGE) else {
            let rows = changes.iter().flat_map(|(_, rows)| rows);
            let cells = rows.flat_map(|row| &row.cells).map(|cell| cell.old.as_slice());
            return match self.hidden_in_place(bytes, cells.collect()) {
                Some(hidden) => Ok(Some(self.with_copy(hidden, bytes))),
                None => self.hidden_whole(bytes, HEADER.len()),
            };
        };
        for range in COUNTERS.into_iter().chain([LOG_MODE]) {
            new[range.clone()].copy_from_slice(&bytes[range]);
        }
        Ok((is_needed || self.change.count(&new) < suspects).then_some(new))
    }
}
