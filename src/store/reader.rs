//! Reading a trace: branches, steps and totals. Segments are decoded when first needed.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::cache::Cache;
use super::conversations::Narrowing;
use super::file::{TraceFile, Visit};
use super::index::{Index, SegmentEntry};
use super::keys::Protection;
use super::record::{Counts, StepRange, add_call};
use super::segment::Segment;
use super::timeline::Timeline;
use crate::base::error::{Error, Result};
use crate::base::os;
use crate::base::text::plural;
use crate::protocol::price::tariff::add_step;
use crate::trace::*;

/// A view of a trace as it stood when opened or last refreshed. Clones are cheap, share a cache,
/// and can go to other threads.
#[derive(Clone)]
pub struct Trace {
    pub(super) file: TraceFile,
    pub(super) index: Arc<Index>,
    pub(super) cache: Arc<Mutex<Cache>>,
    /// The log that the trace was imported from, if the trace's own file has no name.
    log: Option<Arc<Path>>,
    /// This is set if the view shows only one conversation.
    pub(super) narrowing: Option<Arc<Narrowing>>,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::over(TraceFile::open(path)?))
    }

    /// Opens a damaged trace by reading every frame, trusting neither checkpoints nor the header.
    pub(super) fn salvage(path: &Path) -> Result<Self> {
        Ok(Self::until(&TraceFile::salvage(path)?, usize::MAX))
    }

    /// The trace as it stood when it was `end` bytes long, from every frame.
    pub(super) fn until(file: &TraceFile, end: usize) -> Self {
        Self::with_index(Index::empty(file), file.clone(), end)
    }

    pub(super) fn over(file: TraceFile) -> Self {
        Self::with_index(Index::from_checkpoints(&file), file, usize::MAX)
    }

    fn with_index(index: Index, file: TraceFile, end: usize) -> Self {
        let mut trace = Self {
            index: Arc::new(index),
            file,
            cache: Arc::default(),
            log: None,
            narrowing: None,
        };
        trace.extend_index(end);
        trace
    }

    fn extend_index(&mut self, end: usize) {
        let mut index = Arc::unwrap_or_clone(std::mem::take(&mut self.index));
        index.extend(&self.file, end, |writer, range| {
            let segment = self.decode(writer, range);
            (segment.summarize(), !segment.is_sound())
        });
        self.index = Arc::new(index);
    }

    /// Takes in what writers have added, and says whether they had. After an error, which means
    /// that the file was truncated or replaced, what was read before is still there.
    pub fn refresh(&mut self) -> Result<bool> {
        self.file.check_not_replaced()?;
        let grown = self.file.grow()?;
        if grown {
            self.extend_index(usize::MAX);
            if let Some(view) = self.conversation().map(|name| self.only(name)) {
                *self = view;
            }
        }
        Ok(grown)
    }

    pub fn path(&self) -> &Path {
        self.log.as_deref().unwrap_or(&self.file.path)
    }

    /// Gives the trace the path of the log that it was imported from.
    #[must_use]
    pub fn standing_for(self, log: &Path) -> Self {
        Self { log: Some(log.into()), ..self }
    }

    /// Whether the trace stands for a log, so that nothing can be added to it before `save_as`.
    pub fn is_import(&self) -> bool {
        self.log.is_some()
    }

    /// Copies the trace, byte for byte, to a new file.
    pub fn save_as(&self, path: &Path) -> Result<Self> {
        let failed = |cause| Error::file("write", path, &cause);
        let file = os::private_file().write(true).create_new(true).open(path).map_err(failed)?;
        let written = self.file.map.read(|bytes| os::write_at(&file, bytes, 0));
        if let Err(cause) = written {
            let _ = std::fs::remove_file(path);
            return Err(failed(cause));
        }
        Self::open(path)
    }

    pub fn size(&self) -> u64 {
        self.file.map.len() as u64
    }

    /// The trace's random salt, which all of its copies share.
    pub fn salt(&self) -> [u8; 16] {
        self.file.envelope.salt()
    }

    pub fn is_encrypted(&self) -> bool {
        self.file.envelope.cipher.is_some()
    }

    /// The protection for a copy that the same people can open, and no others.
    pub fn protection(&self) -> Protection {
        self.file.key.clone().map_or(Protection::None, Protection::Like)
    }

    /// A warning, if damage was found while the trace was opened. Damage elsewhere shows when its
    /// steps are read.
    pub fn damage(&self) -> Option<Error> {
        Some(self.damaged_at(self.index.damage.first()?.start))
    }

    /// Like `damage`, but it first checks every frame if the file has at most `size` bytes.
    pub fn damage_within(&self, size: u64) -> Option<Error> {
        let mut first = self.index.damage.first().map(|range| range.start);
        if first.is_none() && self.size() <= size {
            self.file.walk(self.file.start..self.index.end, |visit| {
                if let Visit::Damage(range) = visit {
                    first.get_or_insert(range.start);
                }
            });
        }
        first.map(|first| self.damaged_at(first))
    }

    fn damaged_at(&self, first: usize) -> Error {
        let message = format!(
            "{} is damaged at byte {first}, so steps may be missing",
            self.path().display()
        );
        Error::new(message).hint(self.repair_hint())
    }

    fn repair_hint(&self) -> String {
        format!(
            "`retake repair {}` saves what is intact and lists what is lost",
            self.path().display()
        )
    }

    pub(super) fn lost(&self) -> Error {
        Error::new(format!("this content was in a damaged part of {}", self.path().display()))
            .hint(self.repair_hint())
    }

    /// The branches in the order they were made, so a parent comes before its forks. Hidden ones
    /// are included, and deleted ones are not.
    pub fn branches(&self) -> &[Branch] {
        self.narrowing.as_ref().map_or(&self.index.branches, |narrowing| &narrowing.branches)
    }

    /// The branch with this id, even if it is deleted, since a note or a fork may still refer to
    /// it.
    pub fn branch(&self, id: BranchId) -> Option<&Branch> {
        self.index.branch(id)
    }

    /// The branch called `name`, or else the first.
    pub fn pick_branch(&self, name: Option<&str>) -> Result<&Branch> {
        let Some(name) = name else {
            let empty = || {
                Error::new(format!("{} holds no run", self.path().display()))
                    .hint("record the run again")
            };
            return self.branches().first().ok_or_else(|| self.damage().unwrap_or_else(empty));
        };
        self.branches().iter().find(|branch| branch.name == name).ok_or_else(|| {
            let names: Vec<_> =
                self.branches().iter().take(12).map(|branch| branch.name.as_str()).collect();
            let more = if self.branches().len() > names.len() {
                ", … (`retake info` lists all)"
            } else {
                ""
            };
            let place = self.conversation().map(|it| format!(" of the conversation `{it}`"));
            Error::new(format!("no branch{} is called `{name}`", place.unwrap_or_default()))
                .hint(format!("the branches are: {}{more}", names.join(", ")))
        })
    }

    /// `branch`, its parent, and so on to the root.
    pub fn ancestry(&self, branch: BranchId) -> impl Iterator<Item = &Branch> {
        std::iter::successors(self.branch(branch), |branch| {
            self.branch(branch.fork.as_ref()?.parent)
        })
    }

    /// The command that a rerun of `branch` runs: its own, or its nearest ancestor's.
    pub fn command(&self, branch: BranchId) -> Option<&Command> {
        self.ancestry(branch).find_map(|branch| branch.command.as_ref())
    }

    /// The folder in which the trace's first run was recorded, or else the current one.
    pub fn folder(&self) -> &Path {
        let command = self.branches().first().and_then(|first| first.command.as_ref());
        command.map(|it| Path::new(&it.folder)).filter(|it| it.is_dir()).unwrap_or(".".as_ref())
    }

    pub fn is_sealed(&self) -> bool {
        self.index.has_seal
    }

    pub fn has_running_writer(&self, branch: &Branch) -> bool {
        os::slot_is_held(&self.file.file, branch.id.writer)
    }

    pub fn state(&self, branch: &Branch) -> BranchState {
        match branch.ending {
            Some(_) => BranchState::Complete,
            None if self.has_running_writer(branch) => BranchState::Recording,
            // The branch may have ended since the last refresh.
            None if self.file.has_grown() => BranchState::Recording,
            None => BranchState::Recovered,
        }
    }

    /// The annotations, in the order they were made.
    pub fn annotations(&self) -> &[Annotation] {
        self.narrowing.as_ref().map_or(&self.index.annotations, |narrowing| &narrowing.annotations)
    }

    pub(super) fn entries(&self, writer: u32) -> &[SegmentEntry] {
        self.index.segments.get(&writer).map_or(&[], Vec::as_slice)
    }

    pub fn timeline(&self, branch: BranchId) -> Timeline {
        let mut timeline = Timeline::default();
        for branch in self.ancestry(branch).collect::<Vec<_>>().into_iter().rev() {
            timeline.truncate(branch.fork.as_ref().map_or(0, |fork| fork.shared));
            self.add_placed(branch.id, &mut timeline);
        }
        self.shown(timeline)
    }

    /// The part of a timeline that this view of the trace shows.
    fn shown(&self, whole: Timeline) -> Timeline {
        match &self.narrowing {
            Some(narrowing) => narrowing.part_of(&whole),
            None => whole,
        }
    }

    /// The requests and file changes of the run that made `branch`, from its start.
    pub fn effects(&self, branch: BranchId) -> Timeline {
        let mut timeline = Timeline::default();
        self.add_placed(branch.effects(), &mut timeline);
        self.shown(timeline)
    }

    fn add_placed(&self, branch: BranchId, timeline: &mut Timeline) {
        let placed = self.entries(branch.writer).iter().flat_map(|entry| &entry.summary.placed);
        for &(id, range) in placed {
            if id == branch {
                timeline.push(range);
            }
        }
    }

    /// How many of the stored steps have a number on some branch.
    pub fn step_count(&self) -> usize {
        let mut effects = foldhash::HashSet::default();
        for branch in self.branches().iter().chain(self.index.deleted.values()) {
            effects.extend(self.effects(branch.id).iter().map(|(_, id)| id));
        }
        self.all_steps().len().saturating_sub(effects.len())
    }

    /// Every stored step once, whichever branches it is on, and every effect.
    pub fn all_steps(&self) -> Timeline {
        let mut all = Timeline::default();
        for (&writer, entries) in &self.index.segments {
            for summary in entries.iter().map(|entry| &entry.summary) {
                let first = StepId { writer, seq: summary.first.steps };
                all.push(StepRange(first, summary.next.steps.saturating_sub(first.seq)));
            }
        }
        self.shown(all)
    }

    /// The step with this number on `branch`.
    pub fn step_at(&self, branch: &Branch, number: usize) -> Result<Arc<Step>> {
        let timeline = self.timeline(branch.id);
        let id = timeline.get(number).ok_or_else(|| {
            if let Some(name) = self.conversation() {
                return Error::new(format!("step {number} is not in the conversation `{name}`"))
                    .hint("leave --conversation out, since a step's number is enough to name it");
            }
            Error::new(format!(
                "there is no step {number}: `{}` has {}",
                branch.name,
                plural(timeline.len(), "step")
            ))
            .hint(format!("list them with `retake steps {}`", self.path().display()))
        })?;
        self.try_step(id)
    }

    pub fn try_step(&self, id: StepId) -> Result<Arc<Step>> {
        let mut step = self.stored_step(id)?;
        if let Some(merge) = step.conversation.as_ref().and_then(|name| self.merge_of(id, name)) {
            merge.apply(Arc::make_mut(&mut step));
        }
        // A tool's changes to a cache or a log of the program's can repeat what others put there.
        if self.conversation().is_some() && step.attributes.contains_key(attribute::WRITES) {
            let withheld = r#"{"lost":["state that other conversations may share"]}"#;
            Arc::make_mut(&mut step).attributes.insert(attribute::WRITES.into(), withheld.into());
        }
        Ok(step)
    }

    fn stored_step(&self, id: StepId) -> Result<Arc<Step>> {
        if let Some(step) = self.index.late.get(&id) {
            return Ok(step.clone());
        }
        let (segment, _) = self.segment_of(id.writer, id.seq, |counts| counts.steps)?;
        // In a spoiled segment, an open step's end may be among the lost frames.
        segment
            .step(id.seq)
            .filter(|step| !segment.spoiled || step.status != Status::Open)
            .cloned()
            .ok_or_else(|| self.lost())
    }

    /// The step, or an event that says it was lost to damage.
    pub fn step(&self, id: StepId) -> Arc<Step> {
        self.try_step(id).unwrap_or_else(|error| {
            let mut lost = Step {
                id,
                summary: "lost to damage".into(),
                ..Step::new(Kind::Event, "lost", MAIN_AGENT)
            };
            lost.fail(error.message);
            Arc::new(lost)
        })
    }

    /// Each step of `timeline` with its number.
    pub fn steps<'a>(
        &'a self,
        timeline: &'a Timeline,
    ) -> impl DoubleEndedIterator<Item = (usize, Arc<Step>)> + 'a {
        timeline.iter().map(|(number, id)| (number, self.step(id)))
    }

    /// Each segment that holds steps of `timeline`, with those steps and the number of the first.
    fn spans<'a>(
        &'a self,
        timeline: &'a Timeline,
    ) -> impl Iterator<Item = (&'a SegmentEntry, Range<StepId>, usize)> {
        timeline.ranges.iter().flat_map(move |&(before, range)| {
            self.entries(range.0.writer).iter().filter_map(move |entry| {
                let seqs = range.0.seq.max(entry.summary.first.steps)
                    ..range.end().min(entry.summary.next.steps);
                let ids =
                    StepId { seq: seqs.start, ..range.0 }..StepId { seq: seqs.end, ..range.0 };
                (!seqs.is_empty())
                    .then(|| (entry, ids, before + (seqs.start - range.0.seq) as usize + 1))
            })
        })
    }

    /// The totals of the steps of `timeline`. They come from the index, except for segments that
    /// `timeline` holds only a part of.
    pub fn totals(&self, timeline: &Timeline) -> Totals {
        let mut totals = Totals::default();
        for (entry, ids, _) in self.spans(timeline) {
            let summary = &entry.summary;
            let is_whole =
                (ids.start.seq, ids.end.seq) == (summary.first.steps, summary.next.steps);
            if !is_whole || !summary.has_bill {
                for step in
                    (ids.start.seq..ids.end.seq).map(|seq| self.step(StepId { seq, ..ids.start }))
                {
                    add_call(&mut totals, &step);
                    add_step(&mut totals.bill, &step);
                }
                continue;
            }
            totals.model_calls = totals.model_calls.saturating_add(summary.totals.model_calls);
            totals.tool_calls = totals.tool_calls.saturating_add(summary.totals.tool_calls);
            totals.bill.merge(&summary.totals.bill);
            for &seq in &summary.pending {
                if let Some(step) = self.index.late.get(&StepId { seq, ..ids.start }) {
                    add_step(&mut totals.bill, step);
                }
            }
        }
        totals
    }

    /// The totals of a whole branch, with the embeddings and the like that its tools asked for.
    pub fn branch_totals(&self, branch: BranchId) -> Totals {
        let mut totals = self.totals(&self.timeline(branch));
        totals.bill.merge(&self.totals(&self.effects(branch)).bill);
        totals
    }

    /// The numbers of the steps that failed, from the index alone.
    pub fn errors(&self, timeline: &Timeline) -> Vec<usize> {
        let mut numbers = Vec::new();
        for (entry, ids, first) in self.spans(timeline) {
            let early = entry.summary.errors.iter().map(|&seq| StepId { seq, ..ids.start });
            let early = early.filter(|id| ids.contains(id) && !self.index.late.contains_key(id));
            let late = self
                .index
                .late
                .range(ids.clone())
                .filter(|(_, step)| step.status == Status::Error)
                .map(|(id, _)| *id);
            numbers.extend(early.chain(late).map(|id| first + (id.seq - ids.start.seq) as usize));
        }
        numbers.sort_unstable();
        numbers
    }

    /// What the command of `branch` read from its standard input, as it came.
    pub fn stdin(&self, branch: BranchId) -> Result<Vec<Vec<u8>>> {
        if self.narrowing.is_some() {
            return Ok(Vec::new());
        }
        let chunks = self.entries(branch.writer).iter().flat_map(|entry| &entry.summary.stdin);
        chunks.filter(|(id, _)| *id == branch).map(|(_, body)| self.body(*body)).collect()
    }

    /// The segment that holds the `seq`th of what `count` counts, and its position there.
    pub(super) fn segment_of(
        &self,
        writer: u32,
        seq: u32,
        count: fn(&Counts) -> u32,
    ) -> Result<(Arc<Segment>, usize)> {
        let entry = self.index.locate(writer, seq, count).ok_or_else(|| self.lost())?;
        let segment = self.decode(writer, entry.range.clone());
        if segment.summary.first != entry.summary.first {
            return Err(self.lost());
        }
        Ok((segment, (seq - count(&entry.summary.first)) as usize))
    }

    #[cfg(test)]
    pub fn segments_decoded(&self) -> usize {
        self.cache().decoded
    }
}
