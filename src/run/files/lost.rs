//! The files that nothing can set back, and for which a rerun is therefore refused.

use std::collections::BTreeSet;
use std::path::Path;

use super::history::{FileHistory, Start};
use super::project::Project;
use super::restore::is_log;
use super::scan::{Stamp, is_folder};
use super::walk::{Watch, glob_of, is_storable};
use crate::base::clock;
use crate::base::error::{Error, Result};
use crate::base::text::{one_line, shell_words};
use crate::trace::is_outside_project;

const MOST_GLOBS: usize = 10;

/// Why no rerun can start as the recording did, if that is so. It would find such a file as the run
/// left it, and would for example take the same sum from an account a second time.
/// `takes_as_today` tells of a file that the run did not change whether today's is wanted anyway.
pub fn refusal_for_lost_files(
    history: &FileHistory,
    project: &Project,
    current: &[String],
    takes_as_today: impl Fn(&Path) -> bool,
) -> Result<Option<Error>> {
    if history.has_too_many_files && !current.iter().any(|glob| glob == "**") {
        let message = "the run had too many files to record all that it changed";
        let hint = "make them as the rerun should find them, and add --current '**'";
        return Ok(Some(Error::new(message).hint(hint)));
    }
    let start = history.start.clone().unwrap_or_default();
    let current = Watch::new(&project.folder, current)?;
    let is_needed = |path: &str| {
        let is_todays = is_log(path) || current.matches(&project.root.join(path));
        is_storable(path) && !is_folder(path) && !is_todays
    };
    let mut lost = Vec::from_iter(history.paths_without_start());
    lost.retain(|path| is_needed(path));
    start.remove_committed(project, &mut lost);
    if !lost.is_empty() {
        let what = "the run changed files that were too large or too many to keep";
        return Ok(Some(refusal(what, &lost, &start)));
    }
    for path in &start.dirty {
        let file = project.root.join(path);
        if !history.at_start.contains_key(path)
            && is_needed(path)
            && !takes_as_today(&file)
            && has_changed_since(&file, history.started)
        {
            lost.push(path);
        }
    }
    let what = "uncommitted files that were too large or too many to keep have changed since";
    Ok((!lost.is_empty()).then(|| refusal(what, &lost, &start)))
}

fn has_changed_since(file: &Path, time: Option<i64>) -> bool {
    Stamp::of(file).is_none_or(|stamp| Some(clock::of_system_time(stamp.changed)) > time)
}

fn refusal(what: &str, paths: &[&str], start: &Start) -> Error {
    let globs: BTreeSet<_> =
        paths.iter().map(|path| glob_for(path, paths.len() > 1, start)).collect();
    let flags = globs.into_iter().take(MOST_GLOBS).flat_map(|glob| ["--current".into(), glob]);
    Error::new(format!("{what}: {}", one_line(&paths.join(", "), 200))).hint(format!(
        "make them as the rerun should find them, and add {}",
        shell_words(&Vec::from_iter(flags))
    ))
}

/// A glob for `--current` that covers the file, and its folder too if it is `one_of_several`.
fn glob_for(path: &str, one_of_several: bool, start: &Start) -> String {
    let (up, below) = match path.strip_prefix(&start.subfolder) {
        _ if is_outside_project(path) => (String::new(), path),
        Some(below) => (String::new(), below),
        None => ("../".repeat(start.subfolder.matches('/').count()), path),
    };
    let split =
        if is_outside_project(path) { below.rsplit_once('/') } else { below.split_once('/') };
    match split {
        Some((folder, _)) if one_of_several => format!("{up}{}/**", glob_of(folder)),
        _ => format!("{up}{}", glob_of(below)),
    }
}
