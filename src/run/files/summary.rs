//! The files for a run's overview: as they were recorded, or else as its tools' calls tell.

use super::{ChangedFile, FileHistory, changed_files};
use crate::analysis::overview::{FileSummary, Files};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::store::Trace;
use crate::trace::Branch;

pub fn has_recorded_files(trace: &Trace, branch: &Branch) -> Result<bool> {
    Ok(FileHistory::of_branch(trace, branch.id)?.start.is_some())
}

pub fn summarize_files(trace: &Trace, branch: &Branch, cancel: &Cancel) -> Result<Files> {
    if !has_recorded_files(trace, branch)? {
        return Files::edited(trace, branch.id, cancel);
    }
    let summary = |ChangedFile { path, change, steps, lines_added, lines_removed, .. }| {
        FileSummary { path, change, steps, lines_added, lines_removed }
    };
    Ok(Files::new(changed_files(trace, branch, false)?.into_iter().map(summary).collect(), true))
}
