//! The user's key for the placeholders of secrets that could be guessed. No trace holds it.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Once, OnceLock};

use crate::base::home;

fn file() -> PathBuf {
    home::data_dir().join("placeholder-key")
}

/// Until a key is kept, each process has a random one, which gives nothing away either.
pub fn get() -> &'static [u8; 32] {
    static KEY: OnceLock<[u8; 32]> = OnceLock::new();
    KEY.get_or_init(|| {
        let kept = std::fs::read(file()).ok().and_then(|bytes| bytes.try_into().ok());
        kept.unwrap_or_else(|| {
            let mut fresh = [0; 32];
            let _ = getrandom::fill(&mut fresh);
            fresh
        })
    })
}

/// Saves the key once something depends on it, so that a command that only reads leaves no file.
pub fn keep() {
    static KEPT: Once = Once::new();
    let save = || {
        home::ensure_dir(&home::data_dir()).ok()?;
        let mut draft = tempfile::NamedTempFile::new_in(home::data_dir()).ok()?;
        draft.write_all(get()).ok()?;
        draft.persist_noclobber(file()).ok()
    };
    // Unit tests must not write to the user's folders.
    KEPT.call_once(|| drop((!cfg!(test) && !file().exists()).then(save)));
}
