//! What a run writes: its branch, the steps on it, and the masking of their secrets.

mod secrets;
pub mod steps;
mod writer;

pub use secrets::{SecretFilter, masked_change};
pub use writer::BranchWriter;
