//! How many files a trace keeps, and what the user is told of the rest.

use super::entry::LARGEST_FILE;
use super::history::TOO_MANY_EFFECT;
use super::outside;
use super::scan::{MOST_FILES, Scan};
use crate::base::error::Error;
use crate::base::text;
use crate::run::output::BranchWriter;
use crate::trace::*;

/// The limits of a run's start, of the ignored files that are remembered, and of one step's changes.
pub const MOST_STORED: usize = 2000;
pub const MOST_BYTES: u64 = 32 << 20;

/// The first of `paths` that fit the limits.
pub fn within_limits<'a>(
    paths: impl IntoIterator<Item = &'a String>,
    found: &Scan,
) -> Vec<&'a String> {
    let mut taken = Vec::new();
    let mut bytes = 0;
    for path in paths {
        let size = found.files.get(path).map_or(0, |stamp| stamp.size);
        if taken.len() < MOST_STORED && size <= LARGEST_FILE && bytes + size <= MOST_BYTES {
            bytes += size;
            taken.push(path);
        }
    }
    taken
}

pub fn warn_of_gap(writer: &BranchWriter, what: String, lack: &str) {
    let hint = "list what the agent does not need in .gitignore, or run it in a smaller folder";
    writer.secrets.warn(Error::new(format!("{what}, so a rerun will {lack}; {hint}")));
}

pub fn warn_of_lost_start(writer: &BranchWriter, what: String) {
    writer.secrets.warn(Error::new(format!("{what}, so a rerun will need --current for it")));
}

/// Has every rerun refused, since it could not set back what this run changes.
fn note_too_many_files(writer: &mut BranchWriter, what: &str, hint: &str) {
    writer
        .secrets
        .warn(Error::new(format!("{what}, so a rerun will need --current '**'")).hint(hint));
    writer.add_effect(&mut Step::new(Kind::Event, TOO_MANY_EFFECT, MAIN_AGENT));
}

pub fn note_too_many_project_files(writer: &mut BranchWriter) {
    let what = format!("the project holds over {} files", text::count(MOST_FILES as u64));
    let hint =
        "put a file named CACHEDIR.TAG into each large folder that the agent does not change";
    note_too_many_files(writer, &what, hint);
}

pub fn note_too_many_outside_files(writer: &mut BranchWriter) {
    let most = text::count(outside::MOST_FILES as u64);
    let what = format!("the run writes over {most} files outside its project");
    note_too_many_files(writer, &what, "keep scratch files in a folder from mkdtemp");
}
