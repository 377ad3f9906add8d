//! Joins the first call of a resumed agent to the steps that its session was made from.

use crate::base::error::{Error, Result};
use crate::trace::{Context, Role, StepId};

/// The agent works in a worktree, so the model is never told a path into the user's project.
#[derive(Clone, Copy)]
pub struct InWorktree {
    /// Each reply is held, so that such a path in it is turned to the worktree too.
    pub turns_replies: bool,
}

pub struct Resumed {
    /// The name of the agent that carries on.
    pub agent: String,
    /// The model call whose reply ends the history.
    pub previous: Option<StepId>,
    /// The origin of the parent's call that the first one stands in for.
    pub replaces: Option<StepId>,
    /// The agent was started with a prompt, whose step has been written.
    pub is_prompted: bool,
    /// The user's texts in the history, whose steps have been written too.
    pub said: Vec<String>,
    /// The tools that edits change on the wire.
    pub edited_tools: Vec<String>,
    /// What is wrong with a call that holds no earlier reply, if the history has one.
    pub without_history: Option<Error>,
}

impl Resumed {
    /// Fails for an agent that has lost its history, and would act on a prompt alone, and for
    /// an edit that would change nothing.
    pub(super) fn check_first_call(&self, context: &Context) -> Result<()> {
        let is_defined = |name: &String| context.tools.iter().any(|tool| tool.name == *name);
        if let Some(name) = self.edited_tools.iter().find(|name| !is_defined(name)) {
            return Err(Error::new(format!(
                "the agent's request defines no tool `{name}` to edit"
            ))
            .hint("resume without that edit"));
        }
        let has_reply = context.messages.iter().any(|message| message.role == Role::Assistant);
        match &self.without_history {
            Some(error) if !has_reply => Err(error.clone()),
            _ => Ok(()),
        }
    }

    pub(super) fn has_step_for(&self, words: &str) -> bool {
        self.is_prompted || self.said.iter().any(|said| said.trim() == words.trim())
    }
}
