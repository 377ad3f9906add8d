//! The files that a run changed, and that nothing can set back.

use super::history::FileHistory;
use super::project::Project;
use super::restore::is_log;
use super::walk::{Watch, is_storable};
use crate::base::error::{Error, Result};
use crate::base::text::{one_line, shell_words};

/// Why no rerun can start as the recording did, if that is so. It would find such a file as the run
/// left it, and would for example take the same sum from an account a second time.
pub fn lost_files(
    history: &FileHistory,
    project: &Project,
    current: &[String],
) -> Result<Option<Error>> {
    let Some(start) = &history.start else { return Ok(None) };
    let current = Watch::new(&project.folder, current)?;
    let mut lost = Vec::new();
    for path in history.paths_without_start() {
        let is_todays = is_log(path) || current.matches(&project.root.join(path));
        if is_storable(path) && !is_todays && !start.is_in_git(project, path) {
            lost.push(path);
        }
    }
    let Some(first) = lost.first() else { return Ok(None) };
    let up = "../".repeat(start.subfolder.matches('/').count());
    let relative = first.strip_prefix(&start.subfolder).map_or(up + first, String::from);
    let glob = match relative.rsplit_once('/') {
        Some((folder, _)) if lost.len() > 1 => format!("{folder}/**"),
        _ => relative,
    };
    let names = one_line(&lost.join(", "), 200);
    let message = format!("the run changed {names}, which was too large to keep as it was before");
    Ok(Some(Error::new(message).hint(format!(
        "make it as it was, or as the rerun should find it, and add --current {}",
        shell_words(&[glob])
    ))))
}
