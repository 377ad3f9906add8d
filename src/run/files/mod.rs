//! The files that a run works on.
//!
//! A `survey` finds the state of a run's `project`, and a `tracker` records that and what the run
//! changes, within the `limits`. `history` reads both back.
//!
//! A rerun works at a private `site`, which `restore` and `git_restore` set back to that start.
//! `outside` adds the files that lie elsewhere. `unrecorded` lists those that it missed, and
//! `stale_reads` notices a rerun that reads one.
//!
//! `snapshot` keeps whole folders and watched prompts as numbered steps. `export` and `checkout` get
//! files out of a trace. For a session that was only logged, `logged` rebuilds the history from its
//! edits.

mod checkout;
mod copy;
mod database;
mod entry;
mod export;
mod git;
mod git_restore;
mod glances;
mod history;
mod limits;
mod line_origin;
mod logged;
mod logged_facts;
mod logged_start;
mod lost;
mod named_paths;
mod of_conversation;
mod originals;
mod outside;
mod project;
mod restore;
mod scan;
mod site;
mod snapshot;
mod stale_reads;
mod summary;
mod survey;
mod takeover;
mod tracker;
mod unrecorded;
mod user_files;
mod walk;

pub use checkout::{check_out, gaps};
pub use entry::place;
pub use export::{ChangedFile, changed_files, changes_and_gaps, whole_patch};
pub use git::Git;
pub use history::{CarriedFiles, FileHistory};
pub use line_origin::{LineOrigin, line_origin, split_line};
pub use logged::recorded_or_logged;
pub use lost::refusal_for_lost_files;
pub use of_conversation::ConversationFiles;
pub use project::Project;
pub use restore::{Restorer, TodaysFiles, is_log};
pub use site::{Site, SitePlan, describe_wall, strongest_wall};
pub use snapshot::{Files, is_snapshot, text_at_start};
pub use stale_reads::StaleReads;
pub use summary::{has_recorded_files, summarize_files};
pub use takeover::take_over;
pub use tracker::{Author, FileTracker};
pub use unrecorded::{OutsideAtStart, UnrecordedChange, unrecorded_files};
pub use walk::{Watch, is_storable, tracked};
