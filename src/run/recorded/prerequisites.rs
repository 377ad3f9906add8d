//! What a copy of one of a service's conversations needs besides its own steps, to be rerun.

use std::sync::Arc;

use super::scope::{ConversationRequests, serving_since, starting_steps};
use crate::analysis::effects::Effects;
use crate::run::files::is_snapshot;
use crate::store::Trace;
use crate::trace::{BranchId, Step, is_named_conversation};

/// Adds to a trace that is narrowed to one conversation what the service did as it started, and
/// the requests that the conversation builds on, such as a login.
pub fn with_prerequisites(view: &Trace, branch: BranchId) -> Trace {
    let whole = view.whole();
    let (Some(name), Some(_)) = (view.conversation(), serving_since(&whole, branch)) else {
        return view.clone();
    };
    let ran = Effects::source(&whole, branch).unwrap_or(branch);
    let timeline = whole.timeline(branch);
    let effects = whole.effects(ran);
    let ConversationRequests { conversations, requests } =
        ConversationRequests::of(&whole, ran, name);
    let mut needed: Vec<_> = requests.iter().map(|request| request.id).collect();
    // One request cannot be sent in part, so the conversations that share it stay together.
    for name in &conversations {
        for steps in [&timeline, &effects] {
            needed.extend(
                whole.conversation_steps(steps, name).into_iter().filter_map(|it| steps.get(it)),
            );
        }
    }
    needed.extend(startup_calls(&whole, branch).iter().map(|step| step.id));
    view.with_steps(needed)
}

/// The steps and requests that a service made as it started, and that each copy of it makes again.
pub(super) fn startup_calls(whole: &Trace, branch: BranchId) -> Vec<Arc<Step>> {
    let since = serving_since(whole, branch);
    let timeline = whole.timeline(branch);
    let effects = whole.effects(Effects::source(whole, branch).unwrap_or(branch));
    // A service that takes up a user's unfinished work as it starts names that conversation.
    let is_no_users =
        |step: &Step| !step.conversation.as_deref().is_some_and(is_named_conversation);
    let starting = starting_steps(whole, branch, &timeline).into_iter();
    let starting = starting.filter_map(|number| Some(whole.step(timeline.get(number)?)));
    let early = whole.steps(&effects).map(|(_, step)| step).take_while(|it| it.started < since);
    let early = early.filter(|effect| effect.http.is_some() && !effect.is_inbound());
    let made = starting.chain(early).filter(|step| is_no_users(step) && step.file().is_none());
    made.filter(|step| !is_snapshot(step)).collect()
}
