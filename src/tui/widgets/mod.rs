//! Parts that every view is built from.

mod chrome;
mod confirm;
mod diff;
mod editor;
mod highlight;
pub mod hunks;
mod item;
pub mod json;
mod lines;
mod list;
mod listing;
mod mapped;
mod markdown;
mod picker;
mod prompt;
mod spot;
mod text;
mod text_view;
mod viewer;
pub mod wrap;

pub use chrome::*;
pub use confirm::{Confirm, Facts};
pub use editor::{Editor, KEYS as EDITOR_KEYS};
pub(super) use highlight::start as start_highlighter;
pub use item::{Item, Link};
pub use list::{List, draw_row, scrolled};
pub use picker::Picker;
pub use prompt::{Field, History, Prompt};
pub use spot::Spot;
pub use text_view::TextView;
pub use viewer::{KEYS as VIEWER_KEYS, Viewer, follow};
