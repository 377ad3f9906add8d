//! The user's key for the placeholders of secrets that could be guessed. No trace holds it.

use std::io::Write;
use std::sync::OnceLock;

use crate::base::home;

/// Where the key cannot be kept, it lasts for this process, and so still gives nothing away.
pub fn get() -> &'static [u8; 32] {
    static KEY: OnceLock<[u8; 32]> = OnceLock::new();
    KEY.get_or_init(|| {
        let mut fresh = [0; 32];
        let _ = getrandom::fill(&mut fresh);
        // Unit tests must not write to the user's folders.
        if cfg!(test) { fresh } else { read_or_keep(fresh).unwrap_or(fresh) }
    })
}

fn read_or_keep(fresh: [u8; 32]) -> Option<[u8; 32]> {
    let folder = home::data_dir();
    let file = folder.join("placeholder-key");
    if !file.exists() {
        home::ensure_dir(&folder).ok()?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder).ok()?;
        draft.write_all(&fresh).ok()?;
        // This fails if another process was first, and its key is then the one to use.
        let _ = draft.persist_noclobber(&file);
    }
    std::fs::read(file).ok()?.try_into().ok()
}
