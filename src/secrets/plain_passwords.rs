//! Finds the user's passwords that are one word or a number, where they stand as a password does.
//!
//! In a sentence such a word is usually just a word. Masking it there would spoil the text, and its
//! sense would give the password away.

use std::ops::Range;

use memchr::memmem::{self, Finder};

use super::words::{self, Secrecy};

const SHORTEST: usize = 6;
/// Guides and containers use these, and they name other things too.
const STOCK: &str = "administrator airflow database default development docker elastic example \
    localhost mariadb minioadmin mongodb password postgres postgresql rabbitmq secret superuser testing \
    wordpress";
/// A word counts as a password if one of these comes shortly before it.
const CUES: [&str; 5] = ["pass", "pwd", "login", "secret", "identified by"];
const CUE_DISTANCE: usize = 40;

#[derive(Default)]
pub struct PlainPasswords(Vec<Finder<'static>>);

impl PlainPasswords {
    pub fn among(variables: &[(String, String)]) -> Self {
        let mut passwords = Vec::new();
        for (name, value) in variables {
            let is_plain = Secrecy::of(name) == Secrecy::Certain
                && value.len() >= SHORTEST
                && !words::is_distinctive(value)
                && !words::is_stand_in(value)
                && !value.contains("://")
                && !STOCK.split(' ').any(|stock| value.eq_ignore_ascii_case(stock));
            // A password that is also the name of the user or the database hides nothing.
            let is_other_value =
                |(name, other): &(String, String)| other == value && !words::names_a_secret(name);
            if is_plain && !variables.iter().any(is_other_value) {
                passwords.push(Finder::new(value).into_owned());
            }
        }
        Self(passwords)
    }

    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for finder in &self.0 {
            for start in finder.find_iter(text) {
                let end = start + finder.needle().len();
                if stands_as_password(&text[..start], finder.needle(), &text[end..]) {
                    found.push(start..end);
                }
            }
        }
        found
    }
}

fn stands_as_password(before: &[u8], word: &[u8], after: &[u8]) -> bool {
    let is_of_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    if after.first().is_some_and(is_of_word) {
        return false;
    }
    let starts_line = before.is_empty() || before.ends_with(b"\n") || before.ends_with(b"\\n");
    let unescaped_after = &after[after.iter().take_while(|byte| **byte == b'\\').count()..];
    match before {
        [.., b'-', b'p'] | [.., b'-', b'p', b' '] | [.., b'='] => true,
        [.., quote @ (b'"' | b'\'')] if unescaped_after.first() == Some(quote) => true,
        _ if starts_line => matches!(after, [] | [b'\n', ..] | [b'\\', b'n', ..]),
        [.., last] if is_of_word(last) => false,
        // A placeholder in place of a bare number would break JSON.
        _ if word[0].is_ascii_digit() && is_json_position(before) => false,
        [.., b':'] => true,
        _ => {
            let nearby = before[before.len().saturating_sub(CUE_DISTANCE)..].to_ascii_lowercase();
            CUES.iter().any(|cue| memmem::find(&nearby, cue.as_bytes()).is_some())
        }
    }
}

fn is_json_position(before: &[u8]) -> bool {
    matches!(before.trim_ascii_end(), [.., b'"', b':'] | [.., b'[' | b',' | b'.' | b'-'])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(text: &str) -> usize {
        let variables = [
            ("DB_PASSWORD", "sunflower"),
            ("PG_PASSWORD", "48213377"),
            ("CACHE_PASSWORD", "postgres"),
            ("SHOP_PASSWORD", "bookshop"),
            ("SHOP_USER", "bookshop"),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        PlainPasswords::among(&variables).find(text.as_bytes()).len()
    }

    #[test]
    fn a_plain_password_is_found_where_a_password_stands() {
        for text in [
            "['mysql', '-uroot', '-psunflower']",
            "connect('db', 'root', '48213377')",
            r#"{"result": "login(\"root\", \"sunflower\")"}"#,
            "curl -u root:sunflower https://db.example",
            "The password for root is sunflower.",
            "The password for root is 48213377.",
            r"$ cat pw\nsunflower\n",
        ] {
            assert_eq!(count(text), 1, "{text}");
        }
    }

    #[test]
    fn the_same_word_in_a_sentence_a_json_number_and_a_stock_password_stay() {
        for text in [
            "She painted a sunflower in May.",
            "'sunflowers'",
            r#"{"pass_count": 48213377, "ids": [48213377]}"#,
            "connect('postgres', 'bookshop')",
        ] {
            assert_eq!(count(text), 0, "{text}");
        }
    }
}
