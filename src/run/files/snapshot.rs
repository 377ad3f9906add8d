//! Files as numbered steps: prompts that are watched, and snapshots of a run's folder.
//!
//! A snapshot is an event with the folder as the run found it, then a state step for each change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::database::database_of;
use super::entry::Entry;
use super::scan::Stamp;
use super::walk::{self, Watch};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::run::output::BranchWriter;
use crate::run::recorded::{RecordedBranch, RecordedStep};
use crate::secrets::is_credential;
use crate::store::{Timeline, Trace};
use crate::trace::*;

const SNAPSHOT_STEP: &str = "snapshot";
const LARGEST_SNAPSHOT: usize = 128 << 20;

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Snapshot {
    files: Vec<Entry>,
}

pub fn is_snapshot(step: &Step) -> bool {
    step.kind == Kind::Event && step.name == SNAPSHOT_STEP
}

/// The files in the step, if it is a snapshot.
pub(super) fn read_snapshot(trace: &Trace, first: &Step) -> Result<Vec<Entry>> {
    if !is_snapshot(first) {
        return Ok(Vec::new());
    }
    let json = first.output.map(|body| trace.body(body)).transpose()?.unwrap_or_default();
    Ok(serde_json::from_slice::<Snapshot>(&json).unwrap_or_default().files)
}

/// A text file as a run with a snapshot found it.
pub fn text_at_start(trace: &Trace, timeline: &Timeline, path: &str) -> Option<String> {
    let files = read_snapshot(trace, &trace.step(timeline.get(1)?)).ok()?;
    files.into_iter().find(|file| file.path == path)?.content.as_str().map(String::from)
}

pub struct Files {
    /// Where the files are, and where the agent sees them.
    root: PathBuf,
    seen_at: PathBuf,
    snapshot: bool,
    watch: Watch,
    /// Whether `root` is a private copy that follows the recording.
    restores: bool,
    /// The files that stay as they are today all the same.
    current: Watch,
    restored_until: usize,
    known: BTreeMap<String, (Option<Stamp>, blake3::Hash)>,
    /// Watched files that a hook saw read. Once there is one, unread files are left out.
    read: Option<BTreeSet<PathBuf>>,
}

impl Files {
    /// Gives `None` if there is no snapshot to take and no file to watch.
    pub fn new(
        root: &Path,
        seen_at: &Path,
        globs: &[String],
        snapshot: bool,
    ) -> Result<Option<Self>> {
        let files = Self {
            root: root.into(),
            seen_at: seen_at.into(),
            snapshot,
            watch: Watch::new(root, globs)?,
            restores: false,
            current: Watch::new(root, &[])?,
            restored_until: 0,
            known: BTreeMap::new(),
            read: None,
        };
        Ok((snapshot || !globs.is_empty()).then_some(files))
    }

    /// Reads the folder, and gives the JSON of its snapshot.
    pub fn survey(&mut self, writer: &mut BranchWriter) -> Result<Vec<u8>> {
        let mut snapshot = Snapshot::default();
        let mut size = 0;
        for path in walk::tracked(&self.root).whole(&self.seen_at)?.files {
            let Some(entry) = self.changed(writer, &path) else { continue };
            size += entry.size();
            if size > LARGEST_SNAPSHOT {
                return Err(Error::new(format!(
                    "{} holds more than {}",
                    self.seen_at.display(),
                    text::bytes(LARGEST_SNAPSHOT as u64)
                ))
                .hint(
                    "list what a snapshot can leave out in .gitignore, or run in a smaller folder",
                ));
            }
            snapshot.files.push(entry);
        }
        Ok(serde_json::to_vec(&snapshot).unwrap_or_default())
    }

    /// Keeps the folder as the run finds it.
    pub fn begin_recording(&mut self, writer: &mut BranchWriter) -> Result<()> {
        if self.snapshot {
            let json = self.survey(writer)?;
            let summary = text::plural(self.known.len(), "file");
            let output = writer.put_request(&json, &[]);
            writer.add(&mut Step {
                summary,
                output,
                ..Step::new(Kind::Event, SNAPSHOT_STEP, MAIN_AGENT)
            });
        }
        Ok(())
    }

    /// Readies a rerun: fills the copy as the recording found it, or takes the files as they are.
    pub fn begin_rerun(
        &mut self,
        recording: &RecordedBranch,
        first_own_step: Option<usize>,
        restores: bool,
        current: &[String],
        writer: &mut BranchWriter,
    ) -> Result<()> {
        self.restores = restores;
        self.current = Watch::new(&self.root, current)?;
        if restores && let Some(first) = recording.get(1) {
            let files = read_snapshot(&recording.trace, &first.step)?;
            let mut newer: BTreeSet<_> =
                walk::tracked(&self.root).files.iter().map(|it| self.name(it)).collect();
            for entry in &files {
                newer.remove(&entry.path);
            }
            for entry in newer.iter().map(|path| Entry::absent(path)).chain(files) {
                self.write(entry, &recording.branch, writer)?;
            }
            return Ok(());
        }
        for recorded in recording.all().take_while(|it| Some(it.number) != first_own_step) {
            if let Some(entry) = Entry::of_step(&recording.trace, &recorded.step)? {
                self.known.insert(entry.path.clone(), (None, entry.hash()));
            }
        }
        if self.snapshot {
            self.survey(writer)?;
        }
        Ok(())
    }

    fn write(&mut self, entry: Entry, branch: &Branch, writer: &mut BranchWriter) -> Result<()> {
        // Watched files outside the folder are not the copy's.
        if Path::new(&entry.path).is_absolute() && self.watch.is_set() {
            return Ok(());
        }
        let is_at_hand = is_credential(&entry.path) && self.root.join(&entry.path).exists();
        if is_at_hand || self.current.matches(&self.root.join(&entry.path)) {
            return Ok(());
        }
        let written = entry.write(&self.root, &self.seen_at, &mut writer.secrets);
        self.known.insert(entry.path.clone(), (None, entry.hash()));
        written.map_err(|error| Error {
            message: format!("cannot restore the files of {}: {error}", branch.name),
            ..error
        })
    }

    pub fn restore(
        &mut self,
        recording: &RecordedBranch,
        recorded: &RecordedStep,
        writer: &mut BranchWriter,
    ) -> Result<()> {
        if self.restores
            && let Some(entry) = Entry::of_step(&recording.trace, &recorded.step)?
        {
            self.write(entry, &recording.branch, writer)?;
        }
        Ok(())
    }

    /// Makes the copy what it was just before the step with this number.
    pub fn restore_until(
        &mut self,
        recording: &RecordedBranch,
        number: usize,
        writer: &mut BranchWriter,
    ) -> Result<()> {
        let from = self.restored_until;
        self.restored_until = from.max(number.saturating_sub(1));
        for step in recording.after(from).take_while(|step| step.number < number) {
            self.restore(recording, &step, writer)?;
        }
        Ok(())
    }

    fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into_owned()
    }

    /// The file, if it is not as it was last seen.
    fn changed(&mut self, writer: &mut BranchWriter, path: &Path) -> Option<Entry> {
        let name = self.name(path);
        let stamp = Stamp::of(path);
        let before = self.known.get(&name).copied();
        let stamps = before.and_then(|(known, _)| known).zip(stamp);
        let is_left_out = is_credential(&name) || database_of(&self.root, &name).is_some();
        if is_left_out || stamps.is_some_and(|(known, now)| known.still_holds(&now)) {
            return None;
        }
        let entry = Entry::read(path, &name, &mut writer.secrets)?;
        self.known.insert(name, (stamp, entry.hash()));
        let has_changed = match before {
            Some((_, hash)) => hash != entry.hash(),
            None => !entry.content.is_null(),
        };
        has_changed.then_some(entry)
    }

    fn note(
        &mut self,
        writer: &mut BranchWriter,
        path: &Path,
        agent: &str,
        parent: Option<StepId>,
    ) {
        if let Some(entry) = self.changed(writer, path) {
            let mut step = Step { parent, ..entry.step(agent, writer) };
            writer.add(&mut step);
        }
    }

    pub fn note_changes(
        &mut self,
        writer: &mut BranchWriter,
        agent: Option<&str>,
        parent: Option<StepId>,
    ) {
        let mut paths = match &mut self.read {
            Some(read) => std::mem::take(read),
            None => self.watch.files().iter().cloned().collect(),
        };
        if self.snapshot {
            paths.extend(walk::tracked(&self.root).files);
            paths.extend(self.known.keys().map(|name| self.root.join(name)));
        }
        for path in &paths {
            self.note(writer, path, agent.unwrap_or(MAIN_AGENT), parent);
        }
    }

    /// The program is about to read `path`.
    pub fn note_read(
        &mut self,
        writer: &mut BranchWriter,
        path: &Path,
        agent: &str,
        parent: Option<StepId>,
    ) {
        let path = self.root.join(path.strip_prefix(&self.seen_at).unwrap_or(path));
        if self.watch.matches(&path) {
            let read = self.read.get_or_insert_default();
            if writer.is_open() {
                self.note(writer, &path, agent, parent);
            } else {
                read.insert(path);
            }
        }
    }
}
