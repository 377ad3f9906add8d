//! Running things: recording, replay and forks. docs/architecture.md explains how they fit.
//!
//! A `plan` or a `record` starts a `session`, which tells the `proxy` what to do with each call.
//! The session asks `conversation` whose call it is, `matching` which recorded call it is, `edits`
//! what the user changed in it, and `routing` whether it is replayed or sent. For a tool's request,
//! `request_routing` decides that. `files` keeps what the run writes apart from the real files.
//! `service` records the requests that come in to a server, and sends them again.

mod child;
pub mod coding;
mod control;
mod conversation;
mod divergence;
mod edits;
mod files;
mod matching;
pub mod mcp_wrap;
pub mod net;
mod options;
mod outcome;
mod output;
mod plan;
mod proxy;
mod record;
mod recorded;
mod request_routing;
mod resume;
mod routing;
mod service;
mod session;
mod setup;

pub use child::take_keyboard;
pub use control::{Console, Control, Event, Held, Pause, Release, Resume, Warning};
pub use divergence::Divergence;
pub use files::{
    CarriedFiles, ChangedFile, ConversationFiles, FileHistory, LineOrigin, Project, Site,
    StaleReads, changed_files, changes_and_gaps, check_out, has_recorded_files, is_storable,
    line_origin, split_line, strongest_wall, summarize_files, text_at_start, tracked, whole_patch,
};
pub use matching::{NoiseRule, learn_noise};
pub use net::live::Asker;
pub use options::*;
pub use outcome::{Fault, Outcome};
pub use plan::{Plan, edits_of};
pub use record::{RecordOptions, RecordOutcome, Recording, export_command, export_lines};
pub use recorded::joined::Joined;
pub use recorded::prerequisites::with_prerequisites;
pub use resume::{
    PATH_FILTER, ResumeOptions, ResumePlan, ResumePreview, filter_paths, is_best_resumed,
    needs_resume, resumable_in,
};
pub use service::front::FrontPorts;
pub use session::Breakpoints;
pub use setup::Setup;
