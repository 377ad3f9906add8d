//! Which conversations go into a copy that is to be shared.

use crate::analysis::query::Query;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::store::Trace;
use crate::trace::{BranchId, attribute};

/// The part of `trace` that a user means by naming a `branch` or giving a `query`. A fork is about
/// one conversation, though it shares the earlier steps of all.
pub fn shared_part(trace: &Trace, branch: Option<&str>, query: Option<&Query>) -> Result<Trace> {
    if let Some(query) = query.filter(|query| query.names_conversations()) {
        let all = trace.conversations(&trace.all_steps());
        let wanted: Vec<_> = all.iter().filter(|it| query.admits_conversation(&it.name)).collect();
        return match wanted[..] {
            [one] => Ok(trace.only(&one.name)),
            _ if wanted.len() == all.len() => Ok(trace.clone()),
            _ => Err(Error::new(format!(
                "the query names {} conversations of {}, and an export holds one or all",
                wanted.len(),
                trace.path().display()
            ))
            .hint("export them one by one")),
        };
    }
    Ok(match branch {
        Some(name) => trace.around_fork(trace.pick_branch(Some(name))?),
        None => trace.clone(),
    })
}

/// Tells the user whose conversations a copy of `branches` holds, unless that goes without saying.
pub fn whose_conversations(trace: &Trace, branches: &[BranchId]) -> Option<String> {
    let branch = *branches.first()?;
    if let Some(name) = trace.conversation() {
        let joined = trace.note_on_joined_histories(branch).map(|note| format!(", with {note}"));
        let name = one_line(name, 80);
        let effects = trace.effects(branch);
        if trace.steps(&effects).any(|(_, it)| it.attributes.contains_key(attribute::SERVES)) {
            return Some(format!(
                "the conversation `{name}`, and those that share a request with it"
            ));
        }
        return Some(format!("only the conversation `{name}`{}", joined.unwrap_or_default()));
    }
    let timeline = trace.timeline(branch);
    if !trace.has_several_conversations(&timeline) {
        return trace.note_on_joined_histories(branch);
    }
    let count = trace.conversations(&timeline).len();
    Some(format!(
        "all {count} conversations; to share one, name it with --conversation or open it in the TUI"
    ))
}
