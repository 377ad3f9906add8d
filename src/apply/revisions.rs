//! A branch's edits as texts to change: what the program wrote, and what the model got instead.

use serde_json::Value;

use crate::base::error::Result;
use crate::protocol::paragraph_separator;
use crate::run::edits_of;
use crate::store::Trace;
use crate::trace::{Branch, Change, Context, Edit, Role, Step, results_of};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Revision {
    /// Such as `description of lookup`.
    pub subject: String,
    pub agent: String,
    pub old: String,
    pub new: String,
    /// It is a user's message, which may have been typed and so be in no file.
    pub may_be_input: bool,
}

#[derive(Default)]
pub struct Revisions {
    pub texts: Vec<Revision>,
    /// The edits that are not of a text in the source, in words.
    pub others: Vec<String>,
}

/// Collects each changed `description` in two schemas. False if they differ in more than that.
fn changed_descriptions(
    name: &str,
    old: &Value,
    new: &Value,
    found: &mut Vec<[String; 3]>,
) -> bool {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) if old.len() == new.len() => {
            old.iter().all(|(key, one)| match (key.as_str(), one, new.get(key)) {
                ("description", Value::String(one), Some(Value::String(other))) => {
                    found.push([name.into(), one.clone(), other.clone()]);
                    true
                }
                ("properties", _, Some(other)) => changed_descriptions(name, one, other, found),
                (_, _, Some(other)) => {
                    changed_descriptions(&format!("{name}.{key}"), one, other, found)
                }
                (_, _, None) => false,
            })
        }
        _ => old == new,
    }
}

impl Revisions {
    pub fn of(trace: &Trace, branch: &Branch) -> Result<Self> {
        let mut all = Self::default();
        for Edit { step, change } in edits_of(trace, branch)? {
            if !all.add(trace, &*trace.try_step(step)?, &change)? {
                all.others.push(change.describe());
            }
        }
        // Blanks at the ends and line endings are the file's own.
        for Revision { old, new, .. } in &mut all.texts {
            for text in [old, new] {
                *text = text.replace("\r\n", "\n").trim().into();
            }
        }
        all.texts.retain(|revision| revision.old != revision.new);
        Ok(all)
    }

    /// The new text of what the agent sends as `old`. A later fork goes on from an earlier one's.
    fn text(&mut self, subject: &str, step: &Step, old: String) -> &mut String {
        let known =
            self.texts.iter().position(|it| it.subject == subject && it.agent == step.agent);
        let index = known.unwrap_or_else(|| {
            let (subject, agent, new) = (subject.into(), step.agent.clone(), old.clone());
            self.texts.push(Revision { subject, agent, old, new, may_be_input: false });
            self.texts.len() - 1
        });
        &mut self.texts[index].new
    }

    fn add_message(&mut self, step: &Step, old: String, new: &str) {
        let earlier = self.texts.iter_mut().find(|it| it.may_be_input && it.new == old);
        if let Some(earlier) = earlier {
            earlier.new = new.into();
            return;
        }
        let (subject, agent) = ("user message".into(), step.agent.clone());
        self.texts.push(Revision { subject, agent, old, new: new.into(), may_be_input: true });
    }

    /// False if the change is not of a prompt or a description.
    fn add(&mut self, trace: &Trace, step: &Step, change: &Change) -> Result<bool> {
        const SYSTEM: &str = "system prompt";
        let sent = || -> Result<Context> { Ok(trace.whole_agent_request(step)?.1) };
        let tool = |name: &str| sent().map(|it| it.tools.into_iter().find(|it| it.name == name));
        match change {
            Change::System(text) => self.text(SYSTEM, step, sent()?.system_text()).clone_from(text),
            Change::SystemAppend(text) => {
                let prompt = self.text(SYSTEM, step, sent()?.system_text());
                *prompt = format!("{prompt}{}{text}", paragraph_separator(prompt, text));
            }
            Change::ToolDescription { name, text } => {
                let Some(tool) = tool(name)? else { return Ok(false) };
                self.text(&format!("description of {name}"), step, tool.description)
                    .clone_from(text);
            }
            Change::ToolSchema { name, json } => {
                let Some(tool) = tool(name)? else { return Ok(false) };
                let (schema, mut found) =
                    (serde_json::from_str(json).unwrap_or_default(), Vec::new());
                if !changed_descriptions(name, &tool.schema, &schema, &mut found) {
                    return Ok(false);
                }
                for [name, old, new] in found {
                    *self.text(&format!("description in the schema of {name}"), step, old) = new;
                }
            }
            Change::Text(text) => self.add_message(step, trace.text(step.output)?, text),
            Change::Message { number, text } => {
                let (index, mut context) = (number.wrapping_sub(1), trace.context(step)?);
                // At a breakpoint the step itself was edited, so only the agent's side is as it was.
                if context.messages.get(index).is_some_and(|it| it.editable_text() == *text) {
                    let count = context.messages.len();
                    context = sent()?;
                    if context.messages.len() != count {
                        return Ok(false);
                    }
                }
                let Some(message) = context.messages.get(index) else { return Ok(false) };
                match message.role {
                    Role::System if *number <= context.leading_system().len() => {
                        let prompt = self.text(SYSTEM, step, sent()?.system_text());
                        *prompt = prompt.replacen(&message.text(), text, 1);
                    }
                    Role::System | Role::User if results_of(&message.parts).next().is_none() => {
                        self.add_message(step, message.text(), text);
                    }
                    _ => return Ok(false),
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
