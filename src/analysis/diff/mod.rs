//! What differs between two texts, two contexts or two runs.

mod align;
pub mod context;
mod digest;
mod documents;
mod head;
mod inputs;
pub(super) mod keys;
pub mod noise;
pub mod runs;
pub mod text;
