//! Everything that depends on the platform, and all `unsafe` code.
#![allow(unsafe_code)]

pub mod file_events;
mod files;
mod locks;
mod map;
mod memory;
pub mod process;
pub mod sockets;
pub mod terminal;
pub mod wall;

pub use files::*;
pub use locks::*;
pub use map::Map;
pub use memory::return_large_buffers;
