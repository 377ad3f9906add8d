//! Copying branches step by step into another trace. Each distinct piece is read once.

use std::borrow::Cow;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::cut::Place;
use super::reader::Trace;
use super::record::ListOp;
use super::stored::StoredBody;
use super::writer::{Options, Writer};
use crate::base::error::Result;
use crate::base::text::plural;
use crate::trace::*;

/// A list of this many pieces is copied as its change to its parent. Working a shorter one out
/// anew is quick, and finds what it shares with other lists too.
const LONG_LIST: usize = 1024;

/// What kind of bytes a filter is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// A JSON value, or any piece of a request.
    Json,
    /// A whole response, which may be a stream.
    Response(Option<Protocol>),
    /// What a command read from its standard input.
    Input,
}

/// Changes what is copied. A step's bodies pass through before its texts.
pub trait Filter {
    fn bytes<'a>(&mut self, _content: Content, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        Cow::Borrowed(bytes)
    }

    /// Changes a text, such as a summary, an error, a note, an edit or a word of a command.
    fn text(&mut self, _text: &mut String) {}

    /// Changes a branch, before its texts go through `text`.
    fn branch(&mut self, _branch: &mut Branch) {}

    /// Changes a step, before its bodies are copied. Its ids are still those of the source.
    fn step(&mut self, _step: &mut Step) {}

    fn keeps_effect(&mut self, _effect: &Step) -> bool {
        true
    }

    fn keeps(&mut self, _annotation: &Annotation) -> bool {
        true
    }

    /// Adds steps or effects of its own to a branch, once all others have been copied.
    fn add_to(&mut self, _branch: BranchId, _writer: &mut Writer) -> Result<()> {
        Ok(())
    }
}

pub struct Unchanged;

impl Filter for Unchanged {}

#[derive(Debug, Default)]
pub struct Copied {
    /// The new id of each branch, in the source's order.
    pub branches: Vec<BranchId>,
    pub steps: usize,
    pub losses: Vec<Loss>,
}

/// Something that the copy lacks.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Loss {
    pub branch: String,
    pub step: Option<usize>,
    pub what: String,
}

/// Adds `branches` of `trace` to `writer`, with their notes and input. Steps keep their numbers and
/// get new ids. A fork whose parent is left out becomes a root. What is damaged is listed.
/// The steps of a trace that is narrowed to one conversation are numbered anew, from 1.
pub fn copy(
    trace: &Trace,
    branches: &[BranchId],
    writer: &mut Writer,
    filter: &mut dyn Filter,
) -> Result<Copied> {
    let wanted: HashSet<_> = branches.iter().collect();
    let chosen = || trace.branches().iter().filter(|branch| wanted.contains(&branch.id));
    let mut copier = Copier {
        trace,
        writer,
        filter,
        steps: HashMap::default(),
        bodies: HashMap::default(),
        pieces: HashMap::default(),
        branches: HashMap::default(),
        last_list: None,
        copied: Copied::default(),
    };
    // A step can refer to a later one, so all get their ids first.
    let mut next = copier.writer.next_step();
    for branch in chosen() {
        let timeline = trace.timeline(branch.id);
        let effects = copier.kept_effects(branch);
        for id in timeline.iter().map(|(_, id)| id).chain(effects) {
            copier.steps.entry(id).or_insert_with(|| {
                next.seq += 1;
                StepId { seq: next.seq - 1, ..next }
            });
        }
    }
    for branch in chosen() {
        copier.branch(branch);
    }
    for annotation in trace.annotations() {
        copier.annotation(annotation);
    }
    for branch in &copier.copied.branches {
        copier.filter.add_to(*branch, copier.writer)?;
    }
    copier.writer.flush()?;
    Ok(copier.copied)
}

/// Like `copy`, but into a new file, which is removed again after a failure.
pub fn copy_to_file(
    trace: &Trace,
    branches: &[BranchId],
    output: &Path,
    options: &Options,
    filter: &mut dyn Filter,
) -> Result<Copied> {
    let mut writer = Writer::create(output, options)?;
    let copied = copy(trace, branches, &mut writer, filter);
    copied
        .and_then(|copied| writer.finish().map(|()| copied))
        .inspect_err(|_| drop(std::fs::remove_file(output)))
}

struct Copier<'a> {
    trace: &'a Trace,
    writer: &'a mut Writer,
    filter: &'a mut dyn Filter,
    steps: HashMap<StepId, StepId>,
    bodies: HashMap<BodyId, BodyId>,
    pieces: HashMap<PieceId, PieceId>,
    branches: HashMap<BranchId, BranchId>,
    last_list: Option<BodyId>,
    copied: Copied,
}

impl Copier<'_> {
    fn lose(&mut self, branch: &Branch, step: Option<usize>, what: impl Into<String>) {
        self.copied.losses.push(Loss { branch: branch.name.clone(), step, what: what.into() });
    }

    fn branch(&mut self, old: &Branch) {
        let timeline = self.trace.timeline(old.id);
        let mut new = old.clone();
        new.fork = old.fork.as_ref().and_then(|fork| self.fork(fork));
        if old.fork.is_some() && new.fork.is_none() {
            let ancestry = || self.trace.ancestry(old.id);
            let edits: usize = ancestry().flat_map(|one| &one.fork).map(|f| f.edits.len()).sum();
            new.command = self.trace.command(old.id).cloned();
            if let Some(list) = ancestry().find_map(|one| one.attributes.get(attribute::UNRECORDED))
            {
                new.attributes.insert(attribute::UNRECORDED.into(), list.clone());
            }
            if edits > 0 {
                let edits = plural(edits, "edit");
                self.lose(old, None, format!("the {edits} that a rerun of its command would need"));
            }
        }
        self.keep_to_conversation(old, &mut new);
        self.filter.branch(&mut new);
        for text in branch_texts(&mut new) {
            self.filter.text(text);
        }
        let shared = new.fork.as_ref().map_or(0, |fork| fork.shared);
        let is_root = new.fork.is_none();
        let id = self.writer.add_branch(new);
        self.branches.insert(old.id, id);
        self.copied.branches.push(id);
        for (number, step) in timeline.iter().skip(shared) {
            self.step(old, Some(number), step, id);
        }
        for effect in self.kept_effects(old) {
            self.step(old, None, effect, id.effects());
        }
        // A fork holds only the input that came after its ancestors'.
        let lineage = self.trace.ancestry(old.id).take(if is_root { usize::MAX } else { 1 });
        match lineage.map(|branch| self.trace.stdin(branch.id)).collect::<Result<Vec<_>>>() {
            Ok(chunks) => {
                // What a filter looks for may have come in two reads.
                let input: Vec<u8> = chunks.into_iter().rev().flatten().flatten().collect();
                for part in self.filter.bytes(Content::Input, &input).chunks(1 << 20) {
                    self.writer.add_stdin(id, part);
                }
            }
            Err(_) => self.lose(old, None, "what the command read from its standard input"),
        }
    }

    /// If only one conversation is copied, this marks the branch as such, and takes out what could
    /// reveal the others.
    fn keep_to_conversation(&self, old: &Branch, new: &mut Branch) {
        let key = attribute::ONLY_CONVERSATION;
        let inherited = self.trace.ancestry(old.id).find_map(|branch| branch.attributes.get(key));
        let name = self.trace.conversation().or(inherited.map(String::as_str));
        if let Some(name) = name {
            new.attributes.insert(key.into(), name.into());
        }
        if self.trace.conversation().is_none() {
            return;
        }
        // A service is sent only the requests of the copy's own conversation.
        let is_service = self
            .trace
            .ancestry(old.id)
            .any(|it| it.attributes.contains_key(attribute::SERVING_SINCE));
        if new.fork.is_none()
            && !is_service
            && let count @ 1.. = self.trace.same_openings(old.id)
        {
            new.attributes.insert(attribute::SAME_OPENINGS.into(), count.to_string());
        }
        if let Some(command) = &mut new.command {
            // A rerun would take the missing snapshot for an empty folder.
            command.options.remove("snapshot");
        }
        new.ending = self.trace.ending_to_share(old);
    }

    fn fork(&self, fork: &Fork) -> Option<Fork> {
        let edit = |edit: &Edit| Some(Edit { step: *self.steps.get(&edit.step)?, ..edit.clone() });
        let parent = *self.branches.get(&fork.parent)?;
        Some(Fork {
            parent,
            shared: self.trace.timeline(fork.parent).count_until(fork.shared),
            at: *self.steps.get(&fork.at)?,
            mode: fork.mode,
            edits: fork.edits.iter().map(edit).collect::<Option<_>>()?,
        })
    }

    fn kept_effects(&mut self, branch: &Branch) -> Vec<StepId> {
        let effects = self.trace.effects(branch.id);
        let ids = effects.iter().map(|(_, id)| id);
        ids.filter(|id| self.filter.keeps_effect(&self.trace.step(*id))).collect()
    }

    /// Copies a step, or an effect if there is no `number`, to the end of `target`.
    fn step(&mut self, old: &Branch, number: Option<usize>, id: StepId, target: BranchId) {
        if let Some(&new) = self.steps.get(&id).filter(|new| **new < self.writer.next_step()) {
            return self.writer.reuse_step(target, new);
        }
        let mut step = Step::clone(&self.trace.step(id));
        self.filter.step(&mut step);
        let lost = match self.trace.try_step(id) {
            Ok(_) => self.step_bodies(&mut step),
            Err(_) => Some("everything"),
        };
        if let Some(what) = lost {
            step.fail(format!("{what} was lost to damage"));
            self.lose(old, number, if number.is_some() { what } else { "a request or a file" });
        }
        // An effect can lie under a step of the parent branch, for which this one has a stand-in.
        if number.is_none()
            && let Some(parent) = step.parent.filter(|parent| !self.steps.contains_key(parent))
        {
            let origin = self.trace.step(parent).origin();
            let timeline = self.trace.timeline(old.id);
            let mut steps = self.trace.steps(&timeline).map(|(_, step)| step);
            step.parent = steps.find(|step| step.origin() == origin).map(|step| step.id);
        }
        for link in [&mut step.parent, &mut step.previous, &mut step.replaces] {
            *link = link.and_then(|id| self.steps.get(&id).copied());
        }
        for text in step_texts(&mut step) {
            self.filter.text(text);
        }
        self.writer.add_step(target, &mut step);
        self.copied.steps += usize::from(number.is_some());
    }

    /// Copies the bodies that `step` refers to, and says which could not be read.
    fn step_bodies(&mut self, step: &mut Step) -> Option<&'static str> {
        let content_of = |protocol: Option<Protocol>| {
            if protocol.is_some() || step.http.is_some() {
                Content::Response(protocol)
            } else {
                Content::Json
            }
        };
        let output = content_of(step.protocol);
        let agent_output = content_of(step.agent_protocol());
        let mut lost = None;
        for (body, content, what) in [
            (&mut step.agent_side.input, Content::Json, "the agent's input"),
            (&mut step.agent_side.output, agent_output, "the agent's output"),
            (&mut step.input, Content::Json, "the input"),
            (&mut step.output, output, "the output"),
        ] {
            if let Some(old) = *body {
                *body = self.body(old, content).ok();
                if body.is_none() {
                    lost = Some(if lost.is_some() { "the content" } else { what });
                }
            }
        }
        lost
    }

    fn body(&mut self, old: BodyId, content: Content) -> Result<BodyId> {
        if let Some(&new) = self.bodies.get(&old) {
            return Ok(new);
        }
        let list = self.trace.with_body(old, |record| match record {
            StoredBody::List(list) => Some(Some((list.parent, list.separator.to_vec()))),
            StoredBody::Bytes(_) => Some(None),
        })?;
        if let Some((Some(parent), separator)) = &list
            && let Some(&new_parent) = self.bodies.get(parent)
            && self.trace.list_length(*parent)? >= LONG_LIST
            && self.trace.list_length(old)? >= LONG_LIST
        {
            let mut ops = self.trace.list_changes(old, Some(*parent))?;
            for op in &mut ops {
                if let ListOp::Add(id) = op {
                    *id = self.piece(*id)?;
                }
            }
            let new = self.writer.put_changed_list(new_parent, separator, ops);
            self.bodies.insert(old, new);
            return Ok(new);
        }
        let pieces = self.trace.pieces(old)?;
        let new = match list {
            Some((parent, separator)) if pieces.len() > 1 => {
                let pieces = pieces.iter().map(|&id| self.piece(id)).collect::<Result<_>>()?;
                let like = parent.and_then(|id| self.bodies.get(&id).copied().or(self.last_list));
                let new = self.writer.put_list(pieces, &separator, like);
                self.last_list = Some(new);
                new
            }
            _ => self.writer.put_bytes(&self.filter.bytes(content, &self.trace.body(old)?)),
        };
        self.bodies.insert(old, new);
        Ok(new)
    }

    fn piece(&mut self, old: PieceId) -> Result<PieceId> {
        if let Some(&new) = self.pieces.get(&old) {
            return Ok(new);
        }
        let mut piece = self.trace.piece(old)?;
        if let Place::Member(field) | Place::Element(field) = &mut piece.place {
            self.filter.text(field);
        }
        let bytes = self.filter.bytes(Content::Json, &piece.bytes);
        let new = self.writer.put_piece(&piece.place, &bytes);
        self.pieces.insert(old, new);
        Ok(new)
    }

    fn annotation(&mut self, old: &Annotation) {
        // A note on a shared step follows it into a fork that is copied without its parent, and
        // outlives the branch on which it was written.
        let is_orphaned = self.trace.branch(old.branch).is_some_and(|branch| branch.deleted);
        let heir = || {
            let holds = |id: &&BranchId| {
                old.step.is_some_and(|step| self.trace.timeline(**id).number_of(step).is_some())
                    && (is_orphaned || self.trace.ancestry(**id).any(|it| it.id == old.branch))
            };
            self.branches.get(self.branches.keys().filter(holds).min()?)
        };
        let Some(&branch) = self.branches.get(&old.branch).or_else(heir) else { return };
        let step = old.step.and_then(|id| self.steps.get(&id).copied());
        if step.is_some() != old.step.is_some() || !self.filter.keeps(old) {
            return;
        }
        let mut new = Annotation { branch, step, ..old.clone() };
        match &mut new.content {
            Remark::Note(text) | Remark::Tag(text) | Remark::Untag(text) => self.filter.text(text),
            Remark::Data { json, .. } => {
                let bytes = self.filter.bytes(Content::Json, json.as_bytes());
                *json = String::from_utf8_lossy(&bytes).into_owned();
            }
            Remark::Verdict(_) => {}
        }
        self.writer.annotate(new);
    }
}

fn step_texts(step: &mut Step) -> impl Iterator<Item = &mut String> {
    let http = step.http.iter_mut().chain(&mut step.agent_side.http).flat_map(|http| {
        let Http { upstream, path, request_headers, response_headers, .. } = &mut **http;
        let headers = request_headers.iter_mut().chain(response_headers);
        headers.map(|(_, value)| value).chain([upstream, path])
    });
    [&mut step.summary, &mut step.name, &mut step.agent]
        .into_iter()
        .chain(&mut step.conversation)
        .chain(&mut step.error)
        .chain(step.attributes.values_mut())
        .chain(http)
}

fn branch_texts(branch: &mut Branch) -> Vec<&mut String> {
    let mut texts = vec![&mut branch.name];
    texts.extend(branch.task.iter_mut().chain(branch.attributes.values_mut()));
    if let Some(Command { argv, folder, upstreams, options }) = &mut branch.command {
        texts.extend(argv.iter_mut().chain([folder]).chain(upstreams.values_mut()));
        texts.extend(options.values_mut().flatten());
    }
    match &mut branch.ending {
        Some(Ending::Diverged { reason } | Ending::Failed { reason }) => texts.push(reason),
        Some(Ending::Held { what, peer }) => texts.extend([what, peer]),
        _ => {}
    }
    let changes =
        branch.fork.iter_mut().flat_map(|fork| &mut fork.edits).map(|edit| &mut edit.change);
    // A model's name is no content.
    texts.extend(
        changes.filter(|change| !matches!(change, Change::Model(_))).filter_map(Change::text_mut),
    );
    texts
}
