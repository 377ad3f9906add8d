//! What every layer needs: errors, text, the clock, folders, settings and the operating system.

pub mod cancel;
pub mod clock;
pub mod config;
pub mod error;
pub mod home;
pub mod limits;
pub mod log;
pub mod os;
pub mod own_key;
pub mod source;
pub mod text;

use std::hash::{BuildHasher, Hash};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A quick hash that is the same throughout a process. It is not for keeping in a file.
pub fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// Locks `mutex`, even after a panic of another thread that held it.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
