//! Evals: a step and its checks, kept as a test in the user's repository.
//!
//! A case is `NAME.toml`, which a person reads and edits, beside its recording `NAME.retake`.

mod case;
mod junit;
mod learning;
mod offline;
mod recording;
mod result;
mod suite;

pub use case::{DEFAULT_FOLDER, DEFAULT_THRESHOLD, Draft, Settings};
pub use junit::junit;
pub use recording::save as save_recording;
pub use result::{CaseResult, CaseStatus, tally};
pub use suite::{Options, Purpose, Suite, Update};
