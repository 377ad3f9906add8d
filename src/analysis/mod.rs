//! Questions about a recorded run: search, why, diffs, findings and notes. All work offline.
//!
//! Whatever covers a whole run is one pass over `walk`, `deltas` or `reading`, which yield only
//! what each request changed.

pub mod answer;
pub mod call_summary;
pub mod chart;
pub mod commands;
mod deltas;
pub mod diagnose;
pub mod diff;
pub mod effects;
pub mod failure;
pub mod file_edits;
pub mod findings;
pub mod json_schema;
pub mod notes;
pub mod overview;
pub mod query;
mod reading;
pub mod search;
mod sieve;
pub mod texts;
pub mod value;
pub mod volatile;
pub mod walk;
pub mod waterfall;
pub mod why;
