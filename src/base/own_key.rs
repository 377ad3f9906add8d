//! The user's key for the placeholders of secrets that could be guessed, and for the eval cases that
//! may hold one. No trace holds it.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Once, OnceLock};

use crate::base::error::{Error, Result};
use crate::base::home;

/// This variable takes the place of the key's file, so that a team and its CI can share one key.
pub const VARIABLE: &str = "RETAKE_PLACEHOLDER_KEY";

fn file() -> PathBuf {
    home::data_dir().join("placeholder-key")
}

fn parse(text: &str) -> Option<[u8; 32]> {
    blake3::Hash::from_hex(text.trim()).ok().map(Into::into)
}

fn spell(key: &[u8; 32]) -> String {
    blake3::Hash::from(*key).to_hex().to_string()
}

/// The variable's value, unless it is empty. A CI service sets it to nothing where it withholds its
/// secrets.
fn in_variable() -> Option<String> {
    std::env::var(VARIABLE).ok().filter(|text| !text.trim().is_empty())
}

fn in_file() -> Option<[u8; 32]> {
    parse(&std::fs::read_to_string(file()).ok()?)
}

/// Refuses a variable that holds no key, before anything is masked with another one.
pub fn check_variable() -> Result<()> {
    if in_variable().is_some_and(|text| parse(&text).is_none()) {
        return Err(Error::new(format!("{VARIABLE} is not a key of 64 hex digits"))
            .hint("set it to what `retake keys --placeholder` prints, or unset it"));
    }
    Ok(())
}

/// The user's key. Until one is saved, each process has a random one, which gives nothing away
/// either.
pub fn get() -> &'static [u8; 32] {
    static KEY: OnceLock<[u8; 32]> = OnceLock::new();
    KEY.get_or_init(|| {
        in_variable().and_then(|text| parse(&text)).or_else(in_file).unwrap_or_else(|| {
            let mut fresh = [0; 32];
            let _ = getrandom::fill(&mut fresh);
            fresh
        })
    })
}

/// Saves the key once something depends on it, so that a command that only reads leaves no file.
pub fn keep() {
    static KEPT: Once = Once::new();
    KEPT.call_once(|| {
        // Unit tests must not write to the user's folders.
        if !cfg!(test) && in_variable().is_none() && !file().exists() {
            // A lost key costs only the exact comparison of passwords, and the user is then told
            // so.
            let _ = save();
        }
    });
}

fn save() -> Option<()> {
    home::ensure_dir(&home::data_dir()).ok()?;
    let mut draft = tempfile::NamedTempFile::new_in(home::data_dir()).ok()?;
    writeln!(draft, "{}", spell(get())).ok()?;
    draft.persist_noclobber(file()).ok().map(drop)
}

/// The key as another machine takes it in the variable.
pub fn reveal() -> Result<String> {
    keep();
    if in_variable().is_none() && in_file().as_ref() != Some(get()) {
        return Err(Error::new(format!("{} holds no key, or cannot be written", file().display()))
            .hint("restore it from a backup, or delete it and run this again"));
    }
    Ok(spell(get()))
}
