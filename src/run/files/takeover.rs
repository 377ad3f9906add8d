//! Gives a resumed branch its parent's files up to the step that it carries on from.

use super::checkout::git_after;
use super::entry::Entry;
use super::history::FileHistory;
use super::site::Site;
use super::survey::Survey;
use super::tracker::FileTracker;
use crate::base::error::Result;
use crate::run::output::BranchWriter;
use crate::trace::{BranchId, Step};

/// Starts to track `site`, which holds the files of `parent` as they were after step `last`.
pub fn take_over(
    site: &Site,
    history: &FileHistory,
    (parent, last): (BranchId, usize),
    writer: &mut BranchWriter,
) -> Result<Option<FileTracker>> {
    let Some(Survey { found, start, to_store, originals }) = Survey::of(site, writer) else {
        return Ok(None);
    };
    let mut tracker = FileTracker::new(site, found, originals, start.git);
    FileTracker::store_start_effect(&history.start.clone().unwrap_or_default(), writer);
    for path in history.at_start.keys().filter(|path| !path.starts_with('/')) {
        if let Some(entry) = history.read_start(path)? {
            tracker.store_start(&entry, writer);
        }
    }
    // Some files are new to the history, such as the agent's local settings, which were copied in.
    let changed = history.changed_paths();
    let is_new =
        |path: &&String| !history.at_start.contains_key(*path) && !changed.contains(path.as_str());
    for path in to_store.iter().filter(is_new) {
        if let Some(entry) = Entry::read(&site.root_view().join(path), path, &mut writer.secrets) {
            tracker.store_start(&entry, writer);
        }
    }
    let timeline = history.trace.timeline(parent);
    let add_under = |number: usize, mut effect: Step, writer: &mut BranchWriter| {
        effect.parent = timeline.get(number);
        writer.add_effect(&mut effect);
    };
    for change in history.changes.iter().filter(|change| change.number <= last) {
        let entry = history.read_change(change)?;
        add_under(change.number, entry.step(&change.step.agent, writer), writer);
        tracker.know(&entry);
    }
    if let Some(watch) = &mut tracker.git {
        watch.inherit_objects(history, last, writer);
        // The worktree's own commits may be in no other repository.
        if let Some(start) = history.start.as_ref().and_then(|start| start.git.as_ref()) {
            watch.count_from(start);
        }
    }
    let mut known = None;
    for number in 1..=last {
        let state = git_after(history, number);
        if let Some(state) = state.as_ref().filter(|state| Some(*state) != known.as_ref()) {
            add_under(number, state.effect(writer), writer);
        }
        known = state;
    }
    Ok(Some(tracker))
}
