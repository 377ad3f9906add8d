//! Everything that depends on the platform, and all `unsafe` code.
#![allow(unsafe_code)]

mod files;
mod locks;
mod map;
pub mod process;
pub mod terminal;

pub use files::*;
pub use locks::*;
pub use map::Map;
