//! Running things: the proxy, the child, recording, replay and forks.
//!
//! `record` and `fork` start a `session`, which decides what the `proxy` does with each call.
//! `conversation` makes sense of the traffic, `replay` compares it with a recording, and the
//! `scribe` writes it down.

mod child;
mod control;
mod conversation;
mod files;
mod fork;
pub mod mcp_wrap;
pub mod net;
mod proxy;
mod record;
mod replay;
mod scribe;
mod session;
mod setup;
mod telemetry;

pub use control::*;
pub use files::{Site, text_at_start, tracked};
pub use fork::*;
pub use net::live::Asker;
pub use record::{RecordOrder, RecordOutcome, Recording};
pub use session::{Breakpoints, Pause, Resume};
pub use setup::Setup;
