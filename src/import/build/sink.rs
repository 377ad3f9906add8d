//! Where an importer puts its episodes and steps.

use serde_json::Value;

use super::content::{Content, History};
use super::episode::{At, Episode, Names, store_reply};
use crate::base::error::Result;
use crate::import::read::Clock;
use crate::store::Writer;
use crate::trace::{Branch, Ending, Kind, Label, Message, PieceId, Role, Step, value_text};

/// How many steps can wait, which bounds both memory and the loss in a crash.
const LOOKAHEAD: usize = 4096;

pub struct Sink {
    pub(super) content: Content,
    pub(super) episode: Episode,
    names: Names,
    /// The format that is being read.
    pub format: &'static str,
    /// A name for an episode that has none of its own.
    pub file_stem: String,
    pub clock: Clock,
    /// The steps of the episodes before this one.
    earlier_steps: usize,
}

impl Sink {
    pub fn new(writer: Writer) -> Self {
        Self {
            content: Content::new(writer),
            episode: Episode::default(),
            names: Names::default(),
            format: "",
            file_stem: String::new(),
            clock: Clock::default(),
            earlier_steps: 0,
        }
    }

    /// Ends the present episode. One that never gets a step leaves no branch.
    pub fn begin(&mut self, name: &str) {
        self.close(&Ending::Finished);
        let name = if name.is_empty() { &self.file_stem } else { name };
        self.episode.about = Branch { source: Some(self.format.into()), ..Branch::named(name) };
    }

    /// Gives the present episode its branch before it has a step.
    pub fn open_branch(&mut self) {
        self.episode.open(&mut self.content, &mut self.names);
    }

    fn close(&mut self, ending: &Ending) {
        self.episode.write(&mut self.content, &mut self.names, true);
        self.episode.describe(&mut self.content, Some(ending));
        self.earlier_steps += std::mem::take(&mut self.episode).len();
    }

    pub fn set_outcome(&mut self, task: Option<String>, passed: Option<bool>) {
        (self.episode.about.task, self.episode.about.passed) = (task, passed);
    }

    /// Keeps a fact about the episode, unless it is empty.
    pub fn attribute(&mut self, key: &str, value: &Value) {
        if !value.is_null() && value != "" {
            self.episode.about.attributes.insert(key.into(), value_text(value));
        }
    }

    /// The same for a fact about the start, which later records do not replace.
    pub fn first_attribute(&mut self, key: &str, value: &Value) {
        if !self.episode.about.attributes.contains_key(key) {
            self.attribute(key, value);
        }
    }

    /// Has a credential masked wherever it appears from now on.
    pub fn learn_secret(&mut self, secret: &str) {
        self.content.masker.learn(secret);
    }

    pub fn note(&mut self, at: At, text: String) {
        self.episode.notes.push((at, text));
    }

    pub fn steps(&self) -> usize {
        self.earlier_steps + self.episode.len()
    }

    /// Those of the present episode.
    pub fn model_calls(&self) -> usize {
        self.episode.count(Kind::Model)
    }

    /// The steps of the present episode.
    pub fn episode_steps(&self) -> usize {
        self.episode.len()
    }

    /// The steps that came since the present episode had `count`.
    pub fn steps_after(&self, count: usize) -> Vec<At> {
        self.episode.after(count).collect()
    }

    pub fn add(&mut self, mut step: Step, parent: Option<At>) -> At {
        if std::mem::take(&mut self.content.masked) {
            step.add(Label::Masked);
        }
        self.episode.add(step, parent)
    }

    /// Adds a step whose output is `value`: a user's words, a state or an event.
    pub fn add_value(&mut self, mut step: Step, parent: Option<At>, value: &Value) -> At {
        if !value.is_null() {
            step.output = Some(self.content.json(value));
            if step.summary.is_empty() {
                step.summary = match value {
                    Value::String(text) => self.content.summary(text),
                    state if step.kind == Kind::State => self.content.line(&state.to_string()),
                    details => self.content.value_summary(details),
                };
            }
        }
        self.add(step, parent)
    }

    /// Stores a message for the histories that will hold it.
    pub fn message(&mut self, message: &Message) -> PieceId {
        self.content.message(message)
    }

    pub fn history(&mut self, messages: &[PieceId]) -> History {
        messages.iter().fold(History::default(), |list, last| self.content.extend(list, *last))
    }

    pub fn messages(&self, history: History) -> Vec<PieceId> {
        self.content.messages(history)
    }

    pub fn step(&self, at: At) -> &Step {
        &self.episode.entry(at).step
    }

    pub fn step_mut(&mut self, at: At) -> &mut Step {
        &mut self.episode.entry_mut(at).step
    }

    /// Keeps what a tool gave the program, beside what the model was told.
    pub fn set_program_result(&mut self, tool: At, value: &Value) {
        self.step_mut(tool).agent_side.output = Some(self.content.json(value));
    }

    /// Marks a command's step as failed, unless its exit code is 0.
    pub fn exited(&mut self, tool: At, code: i64) {
        if code != 0 {
            // A timeline shows a step's error in place of its summary.
            let step = self.step_mut(tool);
            let separator = if step.summary.is_empty() { "" } else { ": " };
            step.fail(format!("exit code {code}{separator}{}", step.summary));
        }
    }

    /// The model call that asked for a tool step.
    pub fn asker(&self, tool: At) -> Option<At> {
        let entry = self.episode.entry(tool);
        entry
            .parent
            .filter(|it| entry.step.kind == Kind::Tool && self.step(*it).kind == Kind::Model)
    }

    /// Gives a step to another agent, and to the step that started that agent.
    pub fn reassign(&mut self, at: At, agent: &str, started_by: Option<At>) {
        let (entry, parent) = (self.episode.entry(at), self.asker(at).or(started_by));
        if entry.step.agent != agent || entry.parent != parent {
            let entry = self.episode.entry_mut(at);
            (entry.step.agent, entry.parent) = (agent.into(), parent);
        }
    }

    /// Stores a reply as it stands, for good, and returns it as a message.
    pub(super) fn seal(&mut self, at: At) -> Option<PieceId> {
        if self.episode.entry(at).reply.is_some() {
            let entry = self.episode.entry_mut(at);
            let reply = entry.reply.take()?;
            store_reply(&mut entry.step, &reply, &mut self.content);
            let message = Message::new(Role::Assistant, reply.parts);
            entry.said = (!message.parts.is_empty()).then(|| self.content.message(&message));
        }
        self.episode.entry(at).said
    }

    /// The step that the next one follows.
    pub fn tip(&self) -> Option<At> {
        self.episode.tip
    }

    /// Goes on after an earlier step. The steps since become a branch of their own.
    pub fn rewind(&mut self, tip: Option<At>) {
        self.episode.tip = tip;
    }

    /// The same, where the steps that follow are a fork with this name.
    pub fn branch_off(&mut self, tip: Option<At>, name: &str) {
        self.rewind(tip);
        self.episode.forks.insert(self.episode.next(), name.into());
    }

    /// Writes the steps that wait if there are many, and reports a disk that is full.
    pub fn relieve(&mut self) -> Result<()> {
        if self.episode.waiting() > LOOKAHEAD { self.publish() } else { Ok(()) }
    }

    /// Makes all steps so far visible to readers.
    pub fn publish(&mut self) -> Result<()> {
        self.episode.write(&mut self.content, &mut self.names, false);
        self.episode.describe(&mut self.content, None);
        self.content.writer.flush()
    }

    /// Returns the number of branches.
    pub fn finish(mut self, ending: &Ending) -> Result<usize> {
        self.close(ending);
        self.content.writer.finish().map(|()| self.names.len())
    }
}
