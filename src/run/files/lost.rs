//! The files that a run changed, and that nothing can set back.

use super::history::FileHistory;
use super::project::Project;
use super::restore::is_log;
use super::scan::is_folder;
use super::walk::{Watch, is_storable};
use crate::base::error::{Error, Result};
use crate::base::text::{one_line, shell_words};
use crate::trace::is_outside_project;

/// Why no rerun can start as the recording did, if that is so. It would find such a file as the run
/// left it, and would for example take the same sum from an account a second time.
pub fn refusal_for_lost_files(
    history: &FileHistory,
    project: &Project,
    current: &[String],
) -> Result<Option<Error>> {
    let Some(start) = &history.start else { return Ok(None) };
    let current = Watch::new(&project.folder, current)?;
    let mut lost = Vec::from_iter(history.paths_without_start());
    lost.retain(|path| {
        let is_todays = is_log(path) || current.matches(&project.root.join(path));
        is_storable(path) && !is_folder(path) && !is_todays
    });
    start.remove_committed(project, &mut lost);
    let Some(first) = lost.first() else { return Ok(None) };
    let (up, below) = match first.strip_prefix(&start.subfolder) {
        _ if is_outside_project(first) => (String::new(), *first),
        Some(below) => (String::new(), below),
        None => ("../".repeat(start.subfolder.matches('/').count()), *first),
    };
    let glob = match below.split_once('/') {
        Some((folder, _)) if lost.len() > 1 && !folder.is_empty() => format!("{up}{folder}/**"),
        _ => format!("{up}{below}"),
    };
    let names = one_line(&lost.join(", "), 200);
    let message = format!("the run changed files that were too large or too many to keep: {names}");
    Ok(Some(Error::new(message).hint(format!(
        "make them as the rerun should find them, and add --current {}",
        shell_words(&[glob])
    ))))
}
