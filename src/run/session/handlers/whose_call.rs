//! Decides which conversation a model call is stored with.

use super::call::ModelCall;
use crate::analysis::volatile::without_candidates;
use crate::run::conversation::items::ItemKind;
use crate::run::conversation::unnamed::{Placement, UnnamedCall};
use crate::run::recorded::RecordedBranch;
use crate::run::session::state::RunState;
use crate::trace::{attribute, is_named_conversation};

/// The name of the call's conversation. The link holds what the program, the history or the
/// calling tool says of it. `agent` is the name that the program gives the agent.
pub fn conversation_of(
    run: &mut RunState,
    call: &mut ModelCall,
    agent: Option<&str>,
) -> Option<String> {
    let recording = run.rerun.as_ref().map(|rerun| rerun.recording.clone());
    if let Some(name) = recording.as_ref().and_then(|it| recorded_conversation(run, it, call)) {
        if let Some(given) = &call.masked.conversation {
            run.conversations.identify(given, name.as_ref());
        }
        return name;
    }
    let unnamed = UnnamedCall {
        agent,
        context: &call.request.context,
        link: &call.link,
        history: call.conversation,
        is_tool_running: !run.tools.is_empty(),
    };
    // A coding agent has one user, however many histories it keeps, and so has a chat in a terminal.
    let has_one_user = call.is_from_coding_agent() || run.tally.has_read_input;
    let is_taken = |name: &str| recording.as_ref().is_some_and(|it| it.has_conversation(name));
    let was_loose = run.conversations.unnamed.has_loose_history();
    let placed = if let Some(name) = &call.link.conversation_name {
        if is_named_conversation(name) || recording.is_some() || call.masked.inbound.is_some() {
            return Some(name.clone());
        }
        let merges = run.conversations.unnamed.note_continued(&unnamed, name);
        Placement { conversation: name.clone(), merges, doubt: None }
    } else if has_one_user && let Some(name) = run.conversations.unnamed.latest().cloned() {
        if call.is_from_coding_agent() || call.masked.inbound.is_some() {
            return Some(name);
        }
        run.conversations.unnamed.place_after_input(&unnamed, name)
    } else if call.masked.inbound.is_some() {
        // A new history in a request that has served no other is a new user's.
        return Some(run.conversations.unnamed.open(is_taken));
    } else {
        run.conversations.infer(&unnamed, is_taken)
    };
    call.doubt = placed.doubt;
    // A fork shares steps with its parent, which it must not change.
    if recording.is_none() {
        for merge in placed.merges {
            run.writer.merge_conversation(merge);
        }
        let is_loose = run.conversations.unnamed.has_loose_history();
        if is_loose != was_loose {
            run.writer.set_branch_attribute(attribute::LOOSE_HISTORY, is_loose.to_string());
        }
    }
    Some(placed.conversation)
}

/// The recorded conversation that a rerun's call belongs to, if any. In a trace from 0.1.0 that
/// one has no name.
fn recorded_conversation(
    run: &RunState,
    recording: &RecordedBranch,
    call: &ModelCall,
) -> Option<Option<String>> {
    let known = call.link.conversation_name.as_ref().filter(|it| recording.has_conversation(it));
    if let Some(name) = known
        && call.masked.conversation.is_some()
    {
        return Some(Some(name.clone()));
    }
    if let Some(recorded) = call.recorded() {
        return Some(recorded.step.conversation.clone());
    }
    if let Some(name) = known {
        return Some(Some(name.clone()));
    }
    let names = recording.conversation_names();
    if names.len() <= 1 && recording.only_conversation().is_none() {
        return Some(names.first().map(|(name, _)| name.clone()));
    }
    // Its prompt may have been changed since, but its user still opens with the same words.
    let said = call.link.items.iter().rfind(|item| item.key.kind == ItemKind::Said);
    let said = without_candidates(said?.text(&call.request.context)?);
    if call.link.earlier.is_some() {
        return None;
    }
    for (name, first_call) in names {
        let words = recording.words_for(*first_call).last();
        let words = words.and_then(|words| recording.trace.text(words.step.agent_output()).ok());
        if !run.conversations.has_begun(name)
            && words.is_some_and(|it| without_candidates(&it) == said)
        {
            return Some(Some(name.clone()));
        }
    }
    None
}
