//! A database's full-text indexes, which spell out the words of what was put into them.

use rusqlite::{Connection, Result};

/// An index of trigrams finds no shorter word.
const SHORTEST_WORD: usize = 3;
/// A word of this length gives much of a secret away, even without the others.
const LONG_WORD: usize = 16;

/// Quotes a name in SQL, or a phrase in a full-text search.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub struct TextIndex {
    name: String,
    /// Whether it has a table from which it can be built again. A contentless index has none.
    pub has_table: bool,
}

impl TextIndex {
    pub fn all(connection: &Connection) -> Result<Vec<Self>> {
        let sql = "SELECT name, sql FROM sqlite_schema WHERE rootpage = 0 AND type = 'table'
                   AND sql LIKE '%USING fts_%'
                   AND sql NOT LIKE '%fts5vocab%' AND sql NOT LIKE '%fts4aux%'";
        let mut query = connection.prepare(sql)?;
        let indexes = query.query_map([], |row| {
            let mut sql = row.get::<_, String>(1)?.to_ascii_lowercase();
            sql.retain(|c| !c.is_whitespace() && c != '"' && c != '\'');
            let has_table = !sql.contains("content=,") && !sql.contains("content=)");
            Ok(Self { name: row.get(0)?, has_table })
        })?;
        indexes.collect()
    }

    /// Drops the words of what has been changed or deleted. The text behind a contentless index
    /// cannot be searched, so a copy for sharing has that index empty.
    pub fn drop_stale_words(&self, connection: &Connection, is_for_sharing: bool) -> Result<()> {
        let command = match (self.has_table, is_for_sharing) {
            (true, _) => "rebuild",
            (false, true) => "delete-all",
            (false, false) => "optimize",
        };
        let sql = format!("INSERT INTO {0}({0}) VALUES (?)", quoted(&self.name));
        connection.execute(&sql, [command]).map(drop)
    }

    /// Whether one document has all the words of `secret`, or a long one.
    pub fn has_words_of(&self, connection: &Connection, secret: &str) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {0} WHERE {0} MATCH ?", quoted(&self.name));
        let mut search = connection.prepare_cached(&sql)?;
        // The whole secret is tried first, since an index may keep `sk-abc` as one word. An index
        // without positions refuses that search, and the single words below still find it.
        if search.exists([quoted(secret)]).unwrap_or(false) {
            return Ok(true);
        }
        let mut all_words = Vec::new();
        for word in secret.split(|c: char| !c.is_alphanumeric()) {
            if word.len() >= LONG_WORD && search.exists([quoted(word)])? {
                return Ok(true);
            }
            if word.len() >= SHORTEST_WORD {
                all_words.push(quoted(word));
            }
        }
        Ok(all_words.len() > 1 && search.exists([all_words.join(" ")])?)
    }
}
