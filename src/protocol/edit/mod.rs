//! Applies edits to a request of any API.

mod insertions;
mod system;
mod tools;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::insertions::Insertion;
pub use self::system::{append as append_to_system, paragraph_separator};
pub use self::tools::{read_schema, read_tool};
use super::api::{Api, EditImpact, Fate, Place};
use super::json::Node;
use super::loss::{LossKind, Losses};
use super::pairing::{At, close_drops, next_gap};
use super::parts::FILLER;
use super::swap::{self, Swap};
use super::{BedrockPath, Request, RequestEdit, Rewritten, api, models};
use crate::base::error::{Error, Result};
use crate::base::text::plural;
use crate::trace::{Context, Message, Part, Role};

/// A change to a part of the system prompt.
enum SystemChange {
    Append(String),
    Passage { old: String, new: String },
}

/// Changes that keep every index valid are made at once; removals and insertions wait for the end.
pub struct Editor<'a> {
    api: &'static dyn Api,
    request: &'a Request,
    context: Context,
    body: Node,
    path: String,
    impact: EditImpact,
    losses: Losses,
    dropped: BTreeSet<usize>,
    /// The messages that a new system prompt replaces. Dropping them is no loss.
    superseded: BTreeSet<usize>,
    dropped_parts: BTreeSet<At>,
    dropped_tools: Vec<String>,
    added_texts: Vec<(usize, String)>,
    added_system: Option<String>,
    system_changes: Vec<SystemChange>,
    insertions: Vec<Insertion>,
    /// The pointers to the fields that an edit sets.
    chosen: Vec<String>,
}

impl<'a> Editor<'a> {
    pub fn new(request: &'a Request, signed_from: usize) -> Result<Self> {
        let context = request.decode()?;
        let fates = vec![Fate::Kept; context.messages.len()];
        let model = context.model.clone();
        Ok(Self {
            api: api(request.protocol),
            request,
            context,
            body: Node::new(request.body.clone()),
            path: request.path.clone(),
            impact: EditImpact { fates, model, signed_from, ..EditImpact::default() },
            losses: Losses::default(),
            dropped: BTreeSet::new(),
            superseded: BTreeSet::new(),
            dropped_parts: BTreeSet::new(),
            dropped_tools: Vec::new(),
            added_texts: Vec::new(),
            added_system: None,
            system_changes: Vec::new(),
            insertions: Vec::new(),
            chosen: Vec::new(),
        })
    }

    /// Readies the request for another provider of the same API.
    pub fn move_to(&mut self, model: &str) {
        self.path = self.api.path(model, self.context.stream);
        self.set_model(model);
        if self.context.stream
            && BedrockPath::of(&self.request.path).is_some_and(|it| it.is_invoke())
        {
            self.body.set("/stream", Value::from(true));
        }
        self.impact.other_provider = true;
    }

    fn set_model(&mut self, model: &str) {
        self.api.set_model(&mut self.body, &mut self.path, model);
        self.impact.model = model.into();
    }

    pub fn apply(&mut self, edit: &RequestEdit) -> Result<()> {
        match edit {
            RequestEdit::PartText { message, part, text } => {
                self.part_text(*message, *part, text)?
            }
            RequestEdit::MessageText { message, text } => self.message_text(*message, text)?,
            RequestEdit::Drop { message } => {
                self.message(*message)?;
                self.dropped.insert(*message);
            }
            RequestEdit::System(text) => self.system(text)?,
            RequestEdit::SystemAppend(text) => {
                self.impact.changes_preamble = true;
                self.system_changes.push(SystemChange::Append(text.clone()));
            }
            RequestEdit::SystemPassage { old, new } => {
                self.impact.changes_preamble = true;
                self.system_changes
                    .push(SystemChange::Passage { old: old.clone(), new: new.clone() });
            }
            RequestEdit::Insert { before, role, text } => self.insert(*before, *role, text)?,
            RequestEdit::AddTool(json) => self.add_tool(json)?,
            RequestEdit::ToolSchema { name, json } => {
                self.impact.changes_preamble |=
                    tools::set_schema(self.api, &mut self.body, name, json)?;
            }
            RequestEdit::ToolDescription { name, text } => {
                self.impact.changes_preamble |=
                    tools::set_description(self.api, &mut self.body, name, text)?;
            }
            RequestEdit::DropTool { name } => self.dropped_tools.push(name.clone()),
            RequestEdit::Model(model) if *model == self.impact.model => {}
            RequestEdit::Model(model) => self.set_model(model),
            RequestEdit::Set { pointer, json } => self.set(pointer, json)?,
        }
        Ok(())
    }

    fn message(&self, index: usize) -> Result<&Message> {
        self.context.messages.get(index).ok_or_else(|| {
            let count = plural(self.context.messages.len(), "message");
            Error::new(format!("there is no message {}: the request has {count}", number(index)))
                .hint("`retake show FILE STEP` numbers the messages")
        })
    }

    fn list_pointer(&self) -> String {
        format!("/{}", self.api.list_key())
    }

    /// The message, marked as changed, and the places of its parts.
    fn change(&mut self, index: usize) -> Result<(&mut Node, Vec<Place>)> {
        let api = self.api;
        let list = self.list_pointer();
        if let Some(fate) = self.impact.fates.get_mut(index) {
            *fate = Fate::Changed;
        }
        let list = self.body.at(&list);
        let node =
            list.and_then(|l| if l.is_array() { l.at(&format!("/{index}")) } else { Some(l) });
        let node = node.ok_or_else(|| {
            Error::new(format!("another edit removed message {}", number(index)))
                .hint("make one of the two edits in a fork of this fork")
        })?;
        let places = api.message(node.read("")).places;
        Ok((node, places))
    }

    fn part_text(&mut self, message: usize, part: usize, text: &str) -> Result<()> {
        let (old, is_result) = match self.message(message)?.parts.get(part) {
            Some(Part::Text { text }) => (text, false),
            Some(Part::ToolResult(result)) => (&result.text, true),
            _ => return Err(no_text(message)),
        };
        if old == text {
            return Ok(());
        }
        let api = self.api;
        if !is_result && text.trim().is_empty() && api.strict_turns() {
            return Err(Error::new("this provider rejects a message with no text")
                .hint(format!("remove it with --drop {}", number(message))));
        }
        let (node, places) = self.change(message)?;
        let target = places.get(part).and_then(|place| node.at(&place.pointer()));
        let target = target.ok_or_else(|| no_text(message))?;
        let mut losses = Losses::default();
        if is_result {
            api.check_result(target, text)?;
            api.set_result(target, text);
        } else if !api.set_wrapped_text(target, text, &mut losses) && set_text(target, text) {
            losses.note("the citations and signature of the edited text are dropped");
        }
        for loss in losses.with(()).losses {
            self.losses.note_as(loss.kind, loss.text);
        }
        Ok(())
    }

    fn message_text(&mut self, index: usize, text: &str) -> Result<()> {
        let message = self.message(index)?;
        if message.editable_text() == text {
            return Ok(());
        }
        if let Some(part) = message.parts.iter().position(|p| matches!(p, Part::ToolResult(_))) {
            return self.part_text(index, part, text);
        }
        let is_text = |part: &usize| matches!(message.parts[*part], Part::Text { .. });
        let texts: Vec<_> = (0..message.parts.len()).filter(is_text).collect();
        let Some((first, others)) = texts.split_first() else {
            self.added_texts.push((index, text.into()));
            return Ok(());
        };
        self.dropped_parts.extend(others.iter().map(|part| (index, *part)));
        self.part_text(index, *first, text)
    }

    fn add_text(&mut self, index: usize, text: &str) -> Result<()> {
        let api = self.api;
        let role = self.message(index)?.role;
        let (node, places) = self.change(index)?;
        if places.iter().any(|place| place.key.is_none()) {
            return Err(no_text(index));
        }
        let content = format!("/{}", api.content_key());
        let parts = api.message(node.read("")).message.parts;
        let thinks = |(part, place): &(&Part, &Place)| {
            matches!(part, Part::Thinking { .. }) && place.key == Some(api.content_key())
        };
        let after_thinking = parts.iter().zip(&places).filter(thinks).count();
        match node.get(&content) {
            Some(list) if list.is_array() => {}
            Some(part) if part.is_object() => {
                node.set(&content, Node::array([part]));
            }
            _ if api.content_key() == "content" => {
                node.set(&content, text);
            }
            _ => {
                node.set(&content, json!([]));
            }
        }
        node.insert(&content, after_thinking, api.text_part(role, text));
        Ok(())
    }

    fn system(&mut self, text: &str) -> Result<()> {
        if self.context.system_text() == text {
            return Ok(());
        }
        self.impact.changes_preamble = true;
        // A leading item without text, such as one that offers tools, is no part of the prompt.
        let is_text = |part: &Part| matches!(part, Part::Text { .. });
        let leading = self.context.leading_system().iter().enumerate();
        let leading: Vec<_> =
            leading.filter(|(_, it)| it.parts.iter().any(is_text)).map(|(at, _)| at).collect();
        let is_set_apart = (self.context.system.is_some() || leading.is_empty())
            && self.api.set_system(&mut self.body, text);
        let goes_in_message = !is_set_apart && !text.is_empty();
        for &index in leading.iter().skip(usize::from(goes_in_message)) {
            let parts = &self.context.messages[index].parts;
            if parts.iter().all(is_text) {
                self.superseded.insert(index);
            } else {
                let texts = (0..parts.len()).filter(|part| is_text(&parts[*part]));
                self.dropped_parts.extend(texts.map(|part| (index, part)));
            }
        }
        if goes_in_message && let Some(first) = leading.first() {
            self.message_text(*first, text)?;
        } else if goes_in_message {
            self.added_system = Some(text.into());
        }
        Ok(())
    }

    fn insert(&mut self, before: usize, role: Role, text: &str) -> Result<()> {
        insertions::check(self.api, role, text)?;
        let before = next_gap(&self.context.messages, before);
        let earliest = self.impact.after_insertion.unwrap_or(before).min(before);
        self.impact.after_insertion = Some(earliest);
        self.insertions.push(Insertion { before, message: Message::plain(role, text) });
        Ok(())
    }

    fn add_tool(&mut self, json: &str) -> Result<()> {
        let name = read_tool(json)?.name;
        self.dropped_tools.retain(|dropped| *dropped != name);
        self.impact.changes_preamble = true;
        tools::add(self.api, &mut self.body, json)
    }

    fn set(&mut self, pointer: &str, json: &str) -> Result<()> {
        let value = Node::checked(json)?;
        self.chosen.push(pointer.into());
        if self.body.get(pointer).is_some() && self.body.read(pointer) == value.read("") {
            return Ok(());
        }
        // A fork has already left the conversation, and another API would refuse the field.
        if pointer == "/conversation" && self.body.get(pointer).is_none() && json.trim() == "null" {
            return Ok(());
        }
        if let ("/model", Value::String(model)) = (pointer, value.read("")) {
            return self.apply(&RequestEdit::Model(model));
        }
        if pointer.is_empty() || !self.body.set(pointer, value) {
            return Err(Error::new(format!("`{pointer}` leads nowhere in the request")).hint(
                "give a JSON pointer such as /temperature; `show --request` prints the request",
            ));
        }
        let mut tokens = pointer.split('/').skip(1);
        match (tokens.next(), tokens.next().map(str::parse::<usize>)) {
            (Some(key), Some(Ok(index))) if key == self.api.list_key() => {
                self.change(index)?;
            }
            (Some(key), None) if key == self.api.list_key() => self.impact.changes_preamble = true,
            (Some("system" | "tools" | "toolConfig"), _) => self.impact.changes_preamble = true,
            _ => {}
        }
        Ok(())
    }

    /// Settles which messages and parts go, and keeps the turns in an order that the API takes.
    fn settle_drops(&mut self) -> Result<()> {
        let asked = self.dropped.clone();
        let parts = close_drops(&self.context.messages, &mut self.dropped);
        let paired = self.dropped.difference(&asked).chain(parts.iter().map(|(m, _)| m));
        for index in paired {
            let message = number(*index);
            let text =
                format!("the matching tool call or result in message {message} is dropped too");
            self.losses.note_as(LossKind::KnockOn, text);
        }
        self.dropped_parts.extend(parts);
        self.dropped.append(&mut self.superseded);

        let role = |index: usize| self.context.messages[index].role;
        let count = self.context.messages.len();
        if !asked.is_empty() && self.dropped.len() == count {
            return Err(Error::new("dropping that leaves the request with no message")
                .hint("replace its text with --message instead"));
        }
        if !self.api.strict_turns() {
            return Ok(());
        }
        let mut fillers = Vec::new();
        for &index in &self.dropped {
            let stays = |other: &usize| !self.dropped.contains(other) || fillers.contains(other);
            let sides = [(0..index).rfind(stays), (index + 1..count).find(stays)];
            let between_replies = sides.iter().flatten().all(|s| role(*s) == Role::Assistant);
            if between_replies && matches!(role(index), Role::User | Role::Tool) {
                fillers.push(index);
            }
        }
        for index in fillers {
            self.dropped.remove(&index);
            self.losses.note(format!(
                "message {} becomes \"{FILLER}\": this provider needs a user turn there",
                number(index)
            ));
            let filler = self.api.write_message(&Message::plain(Role::User, FILLER)).pop();
            self.change(index)?.0.set("", filler.unwrap_or_default());
            self.dropped_parts.retain(|(message, _)| *message != index);
        }
        Ok(())
    }

    /// Runs once the dropped messages are gone, so it counts only those that stay.
    fn make_insertions(&mut self) {
        let mut added = std::mem::take(&mut self.insertions);
        if added.is_empty() {
            return;
        }
        let stays = |index: &usize| self.impact.fates[*index] != Fate::Dropped;
        for insertion in &mut added {
            insertion.before = (0..insertion.before).filter(stays).count();
        }
        let messages = &self.context.messages;
        let roles: Vec<_> = (0..messages.len()).filter(stays).map(|at| messages[at].role).collect();
        insertions::insert(self.api, &mut self.body, &roles, added, &mut self.losses);
    }

    /// Drops each system message that only added a removed tool, since providers refuse an empty
    /// one.
    fn drop_emptied_system_messages(&mut self) {
        let nodes = self.body.items(&self.list_pointer());
        for (index, (message, node)) in self.context.messages.iter().zip(nodes).enumerate() {
            let had_parts = message.role == Role::System && !message.parts.is_empty();
            if had_parts && node.read("/content") == json!([]) {
                self.dropped.insert(index);
            }
        }
    }

    pub fn finish(mut self) -> Result<Rewritten<Request>> {
        self.settle_drops()?;
        let inserts = !self.insertions.is_empty();
        let drops_tools = !self.dropped_tools.is_empty();
        for (message, part) in std::mem::take(&mut self.dropped_parts).into_iter().rev() {
            let (node, places) = self.change(message)?;
            node.remove(&places.get(part).copied().unwrap_or_default().pointer());
            if node.read("/tool_calls") == json!([]) {
                node.remove("/tool_calls");
            }
        }
        for (index, text) in std::mem::take(&mut self.added_texts) {
            self.add_text(index, &text)?;
        }
        for name in std::mem::take(&mut self.dropped_tools) {
            if tools::remove(self.api, &mut self.body, &name, &mut self.losses) {
                self.impact.changes_preamble = true;
                self.drop_emptied_system_messages();
            }
        }
        for &index in &self.dropped {
            self.impact.fates[index] = Fate::Dropped;
        }
        self.impact.other_model = self.impact.other_provider
            || !models::same_family(&self.context.model, &self.impact.model);

        let list = self.list_pointer();
        if let Some(messages) = self.body.at(&list) {
            self.api.drop_opaque(messages, &mut self.impact, &mut self.losses);
            for (index, fate) in self.impact.fates.iter().enumerate().rev() {
                if *fate == Fate::Dropped {
                    messages.remove(&format!("/{index}"));
                }
            }
        }
        self.make_insertions();
        if inserts || self.impact.fates.contains(&Fate::Dropped) {
            self.api.mend_messages(&mut self.body);
        }
        if drops_tools {
            self.api.mend_tools(&mut self.body, &mut self.losses);
        }
        if let Some(text) = &self.added_system {
            system::add_as_message(self.api, &mut self.body, text);
        }
        for edit in &self.system_changes {
            match edit {
                SystemChange::Append(text) => system::append(self.api, &mut self.body, text),
                SystemChange::Passage { old, new } => {
                    system::replace_passage(self.api, &mut self.body, old, new)
                }
            }
        }
        let protocol = self.request.protocol;
        let mut edited = Request { protocol, path: self.path, body: self.body.bytes() };
        let (old_model, model) = (&self.context.model, &self.impact.model);
        if old_model != model || self.impact.other_provider {
            let swap = Swap { old_model, is_translated: false, chosen: &self.chosen };
            edited = swap::fit(edited, model, &swap, &mut self.losses)?;
        }
        Ok(self.losses.with(edited))
    }
}

/// Replaces the text of a string or of a text part. True if something that described the old
/// text had to go.
fn set_text(part: &mut Node, text: &str) -> bool {
    if !part.is_object() {
        part.set("", text);
        return false;
    }
    part.set(if part.has("/refusal") { "/refusal" } else { "/text" }, text);
    let mut lost = !part.items("/annotations").is_empty() && part.set("/annotations", json!([]));
    for pointer in ["/citations", "/thoughtSignature", "/thought_signature"] {
        lost |= part.has(pointer) && part.remove(pointer);
    }
    lost
}

/// The number by which users know the message at `index`.
fn number(index: usize) -> usize {
    index.saturating_add(1)
}

fn no_text(message: usize) -> Error {
    Error::new(format!("message {} has no text to replace there", number(message)))
        .hint("change a tool call with --args on its step, or remove the message with --drop")
}
