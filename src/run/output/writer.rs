//! Writes a run's branch.
//!
//! A fork's branch is opened only when the fork has a step of its own, so a fork that diverges
//! first leaves nothing in the file. A replay never opens one.

use foldhash::HashSet;
use memchr::memmem;
use serde_json::Value;

use super::secrets::SecretFilter;
use crate::base::clock;
use crate::base::error::Result;
use crate::run::control::{Control, Event, Warning, Warnings};
use crate::run::recorded::RecordedStep;
use crate::secrets::{Masker, without_copy};
use crate::store::{BranchUpdate, Trace, Writer};
use crate::trace::*;

/// The writer in the id of a step that was made while no branch was open.
const UNSAVED: u32 = u32::MAX;
const LONGEST_WAITING_INPUT: usize = 256 << 10;

enum Target {
    Nowhere,
    /// A fork that has no step of its own yet.
    Draft {
        writer: Writer,
        branch: Box<Branch>,
    },
    Open {
        writer: Writer,
        branch: BranchId,
    },
}

enum WaitingEffect {
    Recorded(StepId),
    New(Box<Step>),
}

pub struct BranchWriter {
    pub secrets: SecretFilter,
    pub warnings: Warnings,
    control: Control,
    target: Target,
    /// The trace that a rerun runs against.
    source: Option<Trace>,
    /// How many steps the fork shares with its parent.
    shared: usize,
    /// Recorded steps that wait to be placed after the fork's first own step, with their numbers.
    waiting: Option<Vec<(usize, StepId)>>,
    reused: HashSet<StepId>,
    /// The effects from before the branch was opened.
    waiting_effects: Vec<WaitingEffect>,
    reused_effects: HashSet<StepId>,
    /// The positions of this writer's effects among its steps.
    effect_seqs: Vec<u32>,
    /// Input that was read before the branch was opened, and the start of a line.
    waiting_input: Vec<u8>,
    unsaved_steps: u32,
    needs_flush: bool,
    flush_failed: bool,
}

/// Gives a branch what is needed to tell its clocks from other times, on any machine.
fn with_time_zone(mut branch: Branch) -> Branch {
    let offset = clock::utc_offset(clock::now());
    branch.attributes.insert(attribute::UTC_OFFSET.into(), offset.to_string());
    branch
}

impl BranchWriter {
    fn new(masker: Masker, target: Target, source: Option<Trace>, control: &Control) -> Self {
        let warnings = Warnings::new(control);
        Self {
            secrets: SecretFilter::new(masker, warnings.clone()),
            warnings,
            control: control.clone(),
            target,
            waiting: source.as_ref().map(|_| Vec::new()),
            source,
            shared: 0,
            reused: HashSet::default(),
            waiting_effects: Vec::new(),
            reused_effects: HashSet::default(),
            effect_seqs: Vec::new(),
            waiting_input: Vec::new(),
            unsaved_steps: 0,
            needs_flush: false,
            flush_failed: false,
        }
    }

    pub fn for_recording(
        writer: Writer,
        masker: Masker,
        branch: Branch,
        control: &Control,
    ) -> Self {
        let target = Target::Draft { writer, branch: Box::new(branch) };
        let mut recording = Self::new(masker, target, None, control);
        recording.open();
        recording
    }

    /// Without a `draft`, nothing is ever written.
    pub fn for_rerun(
        trace: &Trace,
        masker: Masker,
        draft: Option<Branch>,
        control: &Control,
    ) -> Result<Self> {
        let target = match draft {
            Some(draft) => {
                Target::Draft { writer: Writer::append(trace)?.with_rescue(), branch: draft.into() }
            }
            None => Target::Nowhere,
        };
        Ok(Self::new(masker, target, Some(trace.clone()), control))
    }

    pub fn is_open(&self) -> bool {
        matches!(self.target, Target::Open { .. })
    }

    /// Makes the branch, for a step of its own that comes next.
    pub fn open(&mut self) {
        let (mut writer, mut draft) = match std::mem::replace(&mut self.target, Target::Nowhere) {
            Target::Draft { writer, branch } => (writer, *branch),
            other => {
                self.target = other;
                return;
            }
        };
        if let Some(trace) = &mut self.source {
            // Another fork may have taken the name since this one was planned.
            let _ = trace.refresh();
            let wanted = draft.name.clone();
            let mut number = 1;
            while trace.branches().iter().any(|branch| branch.name == draft.name) {
                number += 1;
                draft.name = format!("{wanted}-{number}");
            }
        }
        self.shared = draft.fork.as_ref().map_or(0, |fork| fork.shared);
        let branch = writer.add_branch(with_time_zone(draft));
        self.target = Target::Open { writer, branch };
        self.needs_flush = true;
        self.flush();
        self.control.tell(Event::Started(branch));
        self.add_input(b"");
        for effect in std::mem::take(&mut self.waiting_effects) {
            match effect {
                WaitingEffect::Recorded(effect) => self.reuse_effect(effect),
                WaitingEffect::New(mut effect) => self.add_effect(&mut effect),
            }
        }
    }

    /// Makes the branch where the agent left the recording, which is before the step numbered
    /// `expected`, if any step was left.
    pub fn open_at_divergence(&mut self, expected: Option<usize>) {
        if let Target::Draft { branch, .. } = &mut self.target
            && let Some(fork) = &mut branch.fork
            && let Some(trace) = &self.source
        {
            let reached = self.waiting.iter().flatten().map(|(number, _)| *number).max();
            fork.shared = fork.shared.min(reached.unwrap_or(0));
            if let Some(expected) = expected {
                fork.shared = fork.shared.min(expected - 1);
            }
            if fork.edits.is_empty() {
                fork.at = trace.timeline(fork.parent).get(fork.shared + 1).unwrap_or(fork.at);
            }
        }
        self.open();
        self.place_waiting();
    }

    /// Makes the branch for a step that ran side by side with the fork point, and comes first. What
    /// led up to that step must stand before it.
    pub fn open_beside_fork_point(&mut self) {
        self.open();
        self.place_waiting();
    }

    fn open_branch(&mut self) -> Option<(&mut Writer, BranchId)> {
        let Target::Open { writer, branch } = &mut self.target else { return None };
        self.needs_flush = true;
        Some((writer, *branch))
    }

    /// Bodies are stored even before the branch opens, because their step may be added after.
    fn body_writer(&mut self) -> Option<&mut Writer> {
        match &mut self.target {
            Target::Draft { writer, .. } | Target::Open { writer, .. } => Some(writer),
            Target::Nowhere => None,
        }
    }

    fn place_waiting(&mut self) {
        for (number, step) in self.waiting.take().unwrap_or_default() {
            self.reuse_by_id(number, step);
        }
    }

    fn reuse_by_id(&mut self, number: usize, step: StepId) {
        if let Some(waiting) = &mut self.waiting {
            waiting.push((number, step));
        } else if number > self.shared
            && self.reused.insert(step)
            && let Some((writer, branch)) = self.open_branch()
        {
            writer.reuse_step(branch, step);
        }
    }

    /// Puts a step of the parent branch on this one too.
    pub fn reuse(&mut self, recorded: &RecordedStep) {
        self.reuse_by_id(recorded.number, recorded.step.id);
    }

    /// Gives the step its id, and puts it on the branch if that is open.
    pub fn add(&mut self, step: &mut Step) {
        step.started.get_or_insert_with(clock::now);
        if let Some((writer, branch)) = self.open_branch() {
            writer.add_step(branch, step);
            self.place_waiting();
        } else {
            self.unsaved_steps += 1;
            step.id = StepId { writer: UNSAVED, seq: self.unsaved_steps };
        }
    }

    /// Stores the newest version of a step. One that began before the branch did joins it now.
    pub fn update(&mut self, step: &mut Step) {
        let is_unsaved = step.id.writer == UNSAVED;
        match self.open_branch() {
            Some(_) if is_unsaved => self.add(step),
            Some((writer, _)) => writer.update_step(step),
            None => {}
        }
    }

    /// How many steps an open fork shares with its parent.
    pub fn shared_steps(&self) -> usize {
        self.shared
    }

    /// The number that a step of a recording has.
    pub fn number_of(&self, step: StepId) -> usize {
        step.seq as usize + 1 - self.effect_seqs.partition_point(|seq| *seq < step.seq)
    }

    /// A fork lists every effect of its run, those before its fork point too.
    pub fn reuse_effect(&mut self, effect: StepId) {
        if matches!(self.target, Target::Draft { .. }) {
            self.waiting_effects.push(WaitingEffect::Recorded(effect));
        } else if self.reused_effects.insert(effect)
            && let Some((writer, branch)) = self.open_branch()
        {
            writer.reuse_step(branch.effects(), effect);
        }
    }

    /// Adds an effect to the branch. Until the branch opens, a finished effect waits for it, and an
    /// unfinished one is kept only once it is updated.
    pub fn add_effect(&mut self, effect: &mut Step) {
        effect.started.get_or_insert_with(clock::now);
        effect.id = StepId { writer: UNSAVED, seq: 0 };
        if let Some((writer, branch)) = self.open_branch() {
            let id = writer.add_step(branch.effects(), effect);
            self.effect_seqs.push(id.seq);
        } else if matches!(self.target, Target::Draft { .. }) && effect.status != Status::Open {
            self.waiting_effects.push(WaitingEffect::New(effect.clone().into()));
        }
    }

    pub fn update_effect(&mut self, effect: &mut Step) {
        if effect.id.writer == UNSAVED {
            self.add_effect(effect);
        } else if let Some((writer, _)) = self.open_branch() {
            writer.update_step(effect);
        }
    }

    pub fn put_bytes(&mut self, bytes: &[u8]) -> Option<BodyId> {
        Some(self.body_writer()?.put_bytes(bytes))
    }

    /// Stores text as a JSON string.
    pub fn put_text(&mut self, text: &str) -> Option<BodyId> {
        Some(self.body_writer()?.put_value(&Value::from(text)))
    }

    /// Stores JSON that repeats much of the bodies in `like`, the closest first.
    pub fn put_request(&mut self, bytes: &[u8], like: &[Option<BodyId>]) -> Option<BodyId> {
        if let (Target::Open { writer, branch }, Some(source)) = (&mut self.target, &self.source) {
            for body in like.iter().flatten().filter(|body| body.writer != branch.writer) {
                // What cannot be shared is stored again.
                let _ = writer.adopt(source, *body);
            }
        }
        Some(self.body_writer()?.put_request(bytes, like.iter().find_map(|body| *body)))
    }

    /// Keeps what the program read from its standard input. A secret may come in two reads, so
    /// the end of a line or of a private key is waited for.
    pub fn add_input(&mut self, bytes: &[u8]) {
        let waiting = &mut self.waiting_input;
        waiting.extend_from_slice(bytes);
        let mut whole = memchr::memrchr2(b'\n', b'\r', waiting).map_or(0, |end| end + 1);
        if let Some(begin) = memmem::rfind(&waiting[..whole], b"-----BEGIN")
            && memmem::find(&waiting[begin..whole], b"-----END").is_none()
        {
            whole = begin;
        }
        if waiting.len() - whole > LONGEST_WAITING_INPUT {
            whole = memchr::memrchr(b' ', &waiting[whole..])
                .map_or(waiting.len(), |end| whole + end + 1);
        }
        self.store_input(whole);
    }

    fn store_input(&mut self, length: usize) {
        if length > 0 && self.is_open() {
            let bytes: Vec<_> = self.waiting_input.drain(..length).collect();
            let masked = self.secrets.masker.mask(&bytes);
            if let Some((writer, branch)) = self.open_branch() {
                // The pieces are joined when they are read, so none may end in an encrypted copy.
                writer.add_stdin(branch, without_copy(&masked));
            }
        }
    }

    pub fn annotate(&mut self, step: StepId, content: Remark) {
        if let Some((writer, branch)) = self.open_branch() {
            writer.annotate(Annotation { branch, step: Some(step), time: clock::now(), content });
        }
    }

    pub fn merge_conversation(&mut self, merge: Merge) {
        if let Some((writer, _)) = self.open_branch() {
            writer.merge_conversation(merge);
        }
    }

    pub fn set_branch_attribute(&mut self, key: &str, value: String) {
        if let Some((writer, branch)) = self.open_branch() {
            let attributes = [(key.into(), value)].into();
            writer.update_branch(branch, BranchUpdate { attributes, ..BranchUpdate::default() });
        }
    }

    /// Saves what was added. A failure costs only a warning: the agent goes on, and the next flush
    /// tries again.
    pub fn flush(&mut self) {
        let Target::Open { writer, .. } = &mut self.target else { return };
        if !self.needs_flush {
            return;
        }
        let result = writer.flush();
        match (&result, self.flush_failed) {
            (Err(error), false) => self.control.warn(Warning::CannotWrite(error.clone())),
            (Ok(()), true) => self.control.warn(Warning::WritingResumed),
            _ => {}
        }
        self.needs_flush = result.is_err();
        self.flush_failed = result.is_err();
        self.control.tell(Event::Progress);
    }

    /// Ends the branch, and returns it if one was made.
    pub fn finish(mut self, ending: &Ending) -> Result<Option<BranchId>> {
        self.place_waiting();
        self.store_input(self.waiting_input.len());
        let Target::Open { mut writer, branch } = self.target else { return Ok(None) };
        writer.end_branch(branch, ending.clone());
        writer.finish()?;
        self.control.tell(Event::Progress);
        Ok(Some(branch))
    }
}
