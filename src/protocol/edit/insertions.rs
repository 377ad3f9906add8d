//! New messages among a request's own.

use crate::base::error::{Error, Result};
use crate::protocol::api::Api;
use crate::protocol::history::messages_of;
use crate::protocol::json::Node;
use crate::protocol::loss::Losses;
use crate::protocol::parts::{FILLER, written};
use crate::trace::{Message, Role};

pub struct Insertion {
    /// The index of the message that follows it.
    pub before: usize,
    pub message: Message,
}

pub fn check(api: &dyn Api, role: Role, text: &str) -> Result<()> {
    if role == Role::Tool {
        return Err(Error::new("a tool's result cannot be inserted without its call")
            .hint("insert it as a user message"));
    }
    if role == Role::System && api.strict_turns() {
        return Err(Error::new("this provider takes no system message among the others")
            .hint("insert a user message, or add to the prompt with --system-append"));
    }
    if text.trim().is_empty() {
        return Err(Error::new("the message to insert has no text").hint("write N=ROLE:TEXT"));
    }
    Ok(())
}

/// `roles` are those of the messages in `body`. Insertions at one place keep their order.
pub fn insert(
    api: &dyn Api,
    body: &mut Node,
    roles: &[Role],
    mut insertions: Vec<Insertion>,
    losses: &mut Losses,
) {
    let list = format!("/{}", api.list_key());
    if !body.at(&list).is_some_and(|list| list.is_array()) {
        body.set(&list, Node::array(messages_of(api, body)));
    }
    insertions.sort_by_key(|insertion| insertion.before);
    for group in insertions.chunk_by(|one, next| one.before == next.before).rev() {
        let before = group[0].before;
        let mut messages: Vec<_> = group.iter().map(|it| it.message.clone()).collect();
        if api.strict_turns() {
            let previous = before.checked_sub(1).and_then(|index| roles.get(index));
            messages = with_user_turns(previous, messages, roles.get(before));
        }
        if messages.len() > group.len() {
            losses.note(format!(
                "\"{FILLER}\" is added beside the inserted reply: this provider needs a user turn there"
            ));
        }
        for node in written(api, &messages).into_iter().rev() {
            body.insert(&list, before, node);
        }
    }
}

/// Makes the user speak before and after each reply among `messages`.
fn with_user_turns(
    previous: Option<&Role>,
    messages: Vec<Message>,
    next: Option<&Role>,
) -> Vec<Message> {
    let is_user = |role: Option<&Role>| role.is_some_and(|role| *role != Role::Assistant);
    let mut follows_user = is_user(previous);
    let mut all = Vec::new();
    for message in messages {
        if message.role == Role::Assistant && !follows_user {
            all.push(Message::plain(Role::User, FILLER));
        }
        follows_user = message.role != Role::Assistant;
        all.push(message);
    }
    if !follows_user && !is_user(next) {
        all.push(Message::plain(Role::User, FILLER));
    }
    all
}
