use ::zip::CompressionMethod::Deflated;
use rusqlite::{Connection, MAIN_DB};

use super::archives::{ENV, member, survives_masking, zip_of};
use super::*;

pub(super) fn database(fill: impl FnOnce(&Connection) -> rusqlite::Result<()>) -> Vec<u8> {
    let connection = Connection::open_in_memory().unwrap();
    fill(&connection).unwrap();
    connection.serialize(MAIN_DB).unwrap().to_vec()
}

/// What `sql` selects first, from a database that must be sound.
pub(super) fn cell(database: &[u8], sql: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("db"), database).unwrap();
    let connection = Connection::open(folder.path().join("db")).unwrap();
    let first = |sql| connection.query_row(sql, [], |row| Ok(row.get_ref(0)?.as_bytes()?.to_vec()));
    assert_eq!(first("PRAGMA integrity_check").unwrap(), b"ok");
    first(sql).unwrap()
}

fn holding(value: impl rusqlite::ToSql, schema: &str) -> Vec<u8> {
    database(|connection| {
        connection.execute_batch(schema)?;
        connection.execute("INSERT INTO t VALUES ('ann', ?)", [value]).map(drop)
    })
}

fn value(database: &[u8]) -> Vec<u8> {
    cell(database, "SELECT b FROM t")
}

fn holds(bytes: &[u8], text: &str) -> bool {
    memmem::find(bytes, text.as_bytes()).is_some()
}

/// A message as LangGraph keeps it, in an extension.
pub(super) fn msgpack(said: &[u8]) -> Vec<u8> {
    let message =
        rmp_serde::to_vec(&json!(["Message", {"content": text(said), "n": 300}])).unwrap();
    let mut packed = b"\x81\xa8messages".to_vec();
    rmp::encode::write_ext_meta(&mut packed, message.len() as u32, 5).unwrap();
    [packed, message].concat()
}

fn from_msgpack(packed: &[u8]) -> Vec<u8> {
    let mut message = &packed[10..];
    assert_eq!(rmp::decode::read_ext_meta(&mut message).unwrap().size as usize, message.len());
    rmp_serde::from_slice::<Value>(message).unwrap()[1]["content"].as_str().unwrap().into()
}

const PLAIN: &str = "CREATE TABLE t(a, b)";
const GUARDED: &str =
    "CREATE TABLE t(a, b, c AS (a || b) STORED, PRIMARY KEY (b, a)) WITHOUT ROWID;
    CREATE TRIGGER wipe AFTER UPDATE ON t BEGIN DELETE FROM t; END";

#[test]
fn a_secret_in_a_cell_is_masked_and_put_back_and_the_database_is_sound() {
    survives_masking(&[
        (|it| holding(text(it), PLAIN), value),
        (|it| holding(text(it), GUARDED), value),
        (|it| holding(text(it), "CREATE VIRTUAL TABLE t USING fts5(a, b)"), value),
        (|it| holding(msgpack(it), PLAIN), |it| from_msgpack(&value(it))),
    ]);
}

#[test]
fn no_key_stays_in_a_cell_an_index_the_schema_or_free_space() {
    let key = fake("sk-proj-", 48);
    let long = format!("{} {key}", "words ".repeat(1400));
    for script in [
        format!(
            "{PLAIN}; CREATE INDEX i ON t(a, b); INSERT INTO t VALUES ('ann', '{key}'); ANALYZE"
        ),
        format!("{PLAIN}; INSERT INTO t VALUES ('ann', '{long}')"),
        format!(
            "{PLAIN}; INSERT INTO t VALUES ('ann', '{key}'), (1, 2); DELETE FROM t WHERE a != 1"
        ),
        format!("CREATE TABLE t(a, b DEFAULT '{key}')"),
        format!("CREATE VIRTUAL TABLE t USING fts5(b); INSERT INTO t VALUES ('{key}')"),
        "CREATE TABLE t(password); INSERT INTO t VALUES ('A1B2C3')".into(),
    ] {
        let (plain, mut masker) = (database(|it| it.execute_batch(&script)), masker());
        assert!(holds(&plain, "A1B2C3"));
        let masked = masker.mask(&plain).into_owned();
        assert!(!holds(&masked.to_ascii_uppercase(), "A1B2C3"), "{script}");
        assert_eq!(cell(&masked, "SELECT 'opens'"), b"opens");
        // A rerun may send the database that it was given.
        assert!(masker.mask(&masker.restore(&masked).0.clone()) == masked, "{script}");
    }
}

#[test]
fn rows_keep_their_ids_and_a_clean_database_its_bytes() {
    let with = |value: &str| {
        let rows = format!("INSERT INTO t(rowid, a, b) VALUES (7, 'ann', '{value}')");
        database(|it| it.execute_batch(&format!("{PLAIN}; {rows}")))
    };
    assert_eq!(cell(&masker().mask(&with(ENV)), "SELECT a FROM t WHERE rowid = 7"), b"ann");
    assert!(matches!(masker().mask(&with(&fake("task-", 40))), Cow::Borrowed(_)));
}

/// A database with an index on `key`, which this program could not have made.
fn indexed_by(key: &str, cell: &str, more: &str) -> Vec<u8> {
    database(|it| {
        it.execute_batch(&format!(
"CREATE TABLE t(a, b); CREATE INDEX i ON t(lower(a)); INSERT INTO t VALUES ('Ann', '{cell}');
             {more}; PRAGMA writable_schema = ON;
             UPDATE sqlite_schema SET sql = 'CREATE INDEX i ON t({key})' WHERE name = 'i'"
))
    })
}

#[test]
fn a_database_with_its_own_function_or_an_index_without_content_is_rewritten() {
    let words = "CREATE VIRTUAL TABLE v USING fts5(a, content = ''); INSERT INTO v VALUES ('hi')";
    let masked = masker().mask(&indexed_by("lower(a)", ENV, words)).into_owned();
    assert_eq!(cell(&masked, "SELECT 'found' FROM v('hi')"), b"found");
    assert!(holds(&value(&masked), "=[masked:"));

    let masked = masker().mask(&indexed_by("norm(a)", ENV, "")).into_owned();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("db"), masked).unwrap();
    let connection = Connection::open(folder.path().join("db")).unwrap();
    let flags = rusqlite::functions::FunctionFlags::SQLITE_DETERMINISTIC;
    connection
        .create_scalar_function("norm", 1, flags, |it| Ok(it.get::<String>(0)?.to_lowercase()))
        .unwrap();
    let first = |sql| connection.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap();
    assert_eq!(first("PRAGMA integrity_check"), "ok");
    assert!(first("SELECT b FROM t INDEXED BY i WHERE norm(a) = 'ann'").contains("=[masked:"));
}

#[test]
fn a_database_that_cannot_be_rewritten_is_repaired_from_a_later_version() {
    let users = "CREATE TABLE users(password); INSERT INTO users VALUES ('tulips')";
    let plain = indexed_by("a COLLATE own", ENV, users);
    let masked = masker().mask(&plain).into_owned();
    assert!(!holds(&masked, "Zk3v") && !holds(&masked, "tulips"));
    assert_eq!(masker().restore(&masked).0, plain);
    let (masked, mut later) = (without_copy(&masked).to_vec(), masker());
    assert!(later.missing_in_binary(&masked).is_some());
    later.mask(&indexed_by("a COLLATE own", ENV, &format!("{users}, ('roses')")));
    assert_eq!(later.restore(&masked).0, plain);
}

#[test]
fn such_a_database_is_hidden_whole_if_a_secret_would_stay_in_its_pages() {
    let long = "words ".repeat(1400) + ENV;
    let words = format!("CREATE VIRTUAL TABLE v USING fts5(a); INSERT INTO v VALUES ('{ENV}')");
    for plain in [indexed_by("a COLLATE own", &long, ""), indexed_by("a COLLATE own", "", &words)] {
        let mut first = masker();
        let masked = first.mask(&plain).into_owned();
        assert!(
            without_copy(&masked).len() < 100 && stranger().missing_in_binary(&masked).is_some()
        );
        assert_eq!(first.restore(without_copy(&masked)).0, plain);
        assert_eq!(masker().restore(&masked).0, plain);
    }
}

#[test]
fn a_database_is_hidden_whole_if_a_contentless_index_spells_a_secret() {
    let key = fake("sk-proj-", 48);
    let kinds = [
        "fts5(a, content = '')",
        "fts5(a, content = '', detail = none)",
        "fts5(a, content = '', tokenize = trigram)",
        "fts5(a, content = '', tokenize = \"porter unicode61 tokenchars '-'\")",
        "fts4(a, content='')",
    ];
    for kind in kinds {
        let with = |cell: &str, indexed: &str| {
            database(|it| {
                it.execute_batch(&format!(
                    "{PLAIN}; INSERT INTO t VALUES ('ann', '{cell}');
                     CREATE VIRTUAL TABLE v USING {kind};
                     INSERT INTO v(rowid, a) VALUES (1, 'please use {indexed} here')"
                ))
            })
        };
        // The second secret is in no cell, and is known from the environment.
        for plain in [with(&key, &key), with("hello", "hunter2-from-a-url")] {
            let mut first = masker();
            let masked = first.mask(&plain).into_owned();
            assert!(without_copy(&masked).len() < 100, "{kind}");
            assert_eq!(first.restore(without_copy(&masked)).0, plain);
            assert_eq!(masker().restore(&masked).0, plain);
        }
        // SQLite's integrity check, which `cell` runs, fails any contentless index of FTS4.
        let read = |bytes: &[u8], sql| {
            let mut connection = Connection::open_in_memory().unwrap();
            connection.deserialize_read_exact(MAIN_DB, bytes, bytes.len(), false).unwrap();
            connection.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap()
        };
        let plain = with(&key, "a test password from a url");
        let masked = masker().mask(&plain).into_owned();
        let found = read(&masked, "SELECT b FROM t, v WHERE v MATCH 'use'");
        assert!(found.starts_with("[masked:"), "{kind}");
        assert_eq!(read(&masked, "PRAGMA integrity_check"), read(&plain, "PRAGMA integrity_check"));
        assert!(matches!(masker().mask(&with("hello", "a test")), Cow::Borrowed(_)), "{kind}");
    }
}

#[test]
fn a_flood_of_found_secrets_pushes_out_no_credential() {
    let (token, named) = ("dY5cR3wB7nT4vX9mL2kH8qz", "Qw7Er5Ty3Ui1Op9As");
    let mut masker = masker();
    masker.mask(format!("API_TOKEN={token} DB_PASSWORD={named}").as_bytes());
    masker.learn(token);
    let users = database(|it| {
        it.execute_batch(
"CREATE TABLE users(password, settings);
             WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 200) INSERT INTO users
             SELECT 'LEAK$' || hex(randomblob(16)), json_object('api_key', hex(randomblob(16))) FROM n")
    });
    assert!(!holds(&masker.mask(&users), "LEAK"));
    assert!(masker.learned < 40, "learning is slow");
    assert!(!holds(&masker.mask(named.as_bytes()), named));
    for number in 0..200 {
        masker.mask(format!("DB_PASSWORD=Zk3v{number}Q8pLm2Xw").as_bytes());
    }
    assert!(!holds(&masker.mask(token.as_bytes()), token));
}

#[test]
fn a_database_in_an_archive_takes_in_its_log() {
    let folder = tempfile::tempdir().unwrap();
    let connection = Connection::open(folder.path().join("db")).unwrap();
    let key = fake("sk-proj-", 48);
    let script =
        format!("PRAGMA journal_mode = WAL; {PLAIN}; INSERT INTO t VALUES ('ann', '{key}')");
    connection.execute_batch(&script).unwrap();
    let [main, log] = ["db", "db-wal"].map(|name| std::fs::read(folder.path().join(name)).unwrap());
    let masked = masker().mask(&zip_of(&[("db", &main), ("db-wal", &log)], Deflated)).into_owned();
    assert!(value(&member(&masked, "db")).starts_with(b"[masked:"));
    assert_eq!(cell(&member(&masked, "db"), "PRAGMA journal_mode"), b"wal");
    assert_eq!(member(&masked, "db-wal"), b"");
    assert!(!holds(&masker().mask(&log), "A1B2C3"));
}

#[test]
fn a_change_that_was_never_committed_is_rolled_back() {
    let folder = tempfile::tempdir().unwrap();
    let connection = Connection::open(folder.path().join("db")).unwrap();
    let script = "INSERT INTO t VALUES (1, 'old'); PRAGMA cache_size = 1; BEGIN;
        UPDATE t SET b = 'new'; INSERT INTO t VALUES (2, zeroblob(200000))";
    connection.execute_batch(&format!("{PLAIN}; {script}")).unwrap();
    let read = |name| std::fs::read(folder.path().join(name)).unwrap();
    let whole = merged_with_logs(&read("db"), [b"", &read("db-journal")]).unwrap();
    assert!(whole.len() < read("db").len());
    assert_eq!(value(&whole), b"old");
}

#[test]
fn damaged_databases_cause_no_panic() {
    let (rng, whole) =
        (&mut Rng::with_seed(7), holding(ENV, &format!("PRAGMA page_size = 512; {GUARDED}")));
    let mut masker = masker();
    for _ in 0..200 {
        let mut damaged = whole.clone();
        damaged[rng.usize(..whole.len())] = rng.u8(..);
        let masked = masker.mask(&damaged).into_owned();
        assert_eq!(masker.restore(&masked).1, [""; 0]);
    }
}
