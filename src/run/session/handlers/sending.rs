//! Sends a model call to its provider, with the edits that it carries.

use super::call::ModelCall;
use super::pauses::{self, Flow};
use super::whose_request;
use crate::base::error::Result;
use crate::protocol::Request;
use crate::run::conversation::tracker::CallNumber;
use crate::run::edits::{Effect, SwappedCall, rewrite};
use crate::run::matching::Closeness;
use crate::run::net::client::Outgoing;
use crate::run::net::providers::Destination;
use crate::run::net::{Received, Served, aws, coding, urls};
use crate::run::output::{BranchWriter, SecretFilter, steps};
use crate::run::proxy::{Incoming, Verdict};
use crate::run::session::halt::Halt;
use crate::run::session::live_calls::{CallKind, LiveCall, Resendable};
use crate::run::session::state::RunState;
use crate::trace::*;

/// The request for the model, where it is not the agent's own.
struct Rewritten {
    request: Request,
    /// A value that had drifted was set back to the recorded one.
    pinned: bool,
}

/// A call that has its step, and has yet to go out.
pub struct Sending {
    pub(super) call: ModelCall,
    pub(super) step: Step,
    effect: Effect,
    rewritten: Option<Rewritten>,
}

pub fn send(
    run: &mut RunState,
    call: ModelCall,
    effect: Effect,
) -> Result<Flow<Verdict, Sending>, Halt> {
    if let Some(rerun) = &run.rerun {
        rerun.limits.check_count(run.tally.live_calls)?;
        if effect.moved.is_none() {
            rerun.limits.check_server(&call.masked.incoming.upstream)?;
        }
    }
    let rewritten = rewrite_request(run, &call, &effect)?;
    if run.rerun.is_some() {
        let request = rewritten.as_ref().map_or(&call.request.sent, |it| &it.request);
        request.check_adds_to_no_thread()?;
    }
    run.depart(Some(call.conversation));
    let mut step = new_step(&call, &effect, run.rerun.is_some());
    store_request(&mut run.writer, &mut step, &call, &effect, rewritten.as_ref())?;
    run.writer.add(&mut step);
    whose_request::tie(run, &call, &step);
    let sending = Sending { call, step, effect, rewritten };
    if run.gate.is_some() {
        return Ok(Flow::AtGate(Box::new(sending)));
    }
    sending.go_on(run, &[]).map(Flow::Done)
}

impl Sending {
    /// `changes` are those that the user made at a breakpoint.
    pub fn go_on(self, run: &mut RunState, changes: &[(Step, Change)]) -> Result<Verdict, Halt> {
        let Self { mut call, mut step, mut effect, mut rewritten } = self;
        if !changes.is_empty() {
            pauses::edit_request(run, &mut call, &mut step, changes)?;
            effect = run.edits.effect(&call.agent, &call.request.context, &call.link);
            rewritten = rewrite_request(run, &call, &effect)?;
            store_request(&mut run.writer, &mut step, &call, &effect, rewritten.as_ref())?;
            run.writer.update(&mut step);
        }
        run.edits.count_applied(&effect);
        run.tally.live_calls += 1;
        if step.has(Label::Pinned) {
            run.tally.pinned_calls += 1;
        }
        let number = call.masked.number;
        let thread = call.thread(&step, true, effect.edit_count());
        run.conversations.add_call(number, &call.link, &call.request.context, thread);

        let incoming = &call.masked.incoming;
        let mut request = rewritten.map(|it| it.request);
        let mut swapped = None;
        if let Some(written) = &mut request
            && let Some(model) = effect.model.as_deref()
        {
            let mut swap = SwappedCall::new(written.clone(), model, &effect);
            run.live_calls.refusals.avoid(&mut swap, &mut step)?;
            if swap.request != *written {
                written.clone_from(&swap.request);
                store_adapted(&mut run.writer, &mut step, written, &call.request.sent);
            }
            let incoming = Incoming::clone(incoming);
            let moved = effect.moved.clone();
            swapped = Some(Box::new(Resendable { call: swap, incoming, moved }));
        }
        if request.is_none() && names_real_project(run, &call) {
            request = Some(call.request.sent.clone());
        }
        let mut instead = None;
        if let Some(request) = request {
            let outgoing =
                outgoing(&mut run.writer.secrets, incoming, effect.moved.as_ref(), &request)?;
            instead = Some((outgoing, request.protocol));
        }
        let hold = must_hold(run, &step);
        let request = Box::new(call.request);
        let conversation = call.conversation;
        let kind = CallKind::Model { request, conversation, swapped };
        run.live_calls.add(number, LiveCall { step, kind });
        Ok(Verdict::Send { instead, hold })
    }
}

/// Sends a swapped call again if its provider has refused a parameter. For any other refusal
/// nothing is sent instead. The agent sent one request, so there is one step, with the last attempt.
pub fn refusal(
    run: &mut RunState,
    number: CallNumber,
    received: &Received,
) -> Result<Verdict, Halt> {
    let Some(mut live) = run.live_calls.remove(number) else {
        return Ok(Verdict::Serve(Served::error(None, 503, "the run has ended")));
    };
    let mut instead = None;
    if let CallKind::Model { request, swapped: Some(swapped), .. } = &mut live.kind
        && run.tally.ending.is_none()
        && run.live_calls.refusals.learn(
            &mut swapped.call,
            received,
            &mut live.step,
            &mut run.writer,
        )
    {
        let Resendable { call, incoming, moved } = &**swapped;
        store_adapted(&mut run.writer, &mut live.step, &call.request, &request.sent);
        let outgoing = outgoing(&mut run.writer.secrets, incoming, moved.as_ref(), &call.request)?;
        instead = Some((outgoing, call.request.protocol));
    }
    let hold = must_hold(run, &live.step);
    run.live_calls.add(number, live);
    Ok(Verdict::Send { instead, hold })
}

/// The agent must not see the response before it is translated back, or a breakpoint is tested.
fn must_hold(run: &RunState, step: &Step) -> bool {
    step.agent_side.protocol.is_some()
        || run.gate.as_ref().is_some_and(|gate| gate.is_armed())
        || run.in_worktree.is_some_and(|it| it.turns_replies)
}

/// Whether a resumed agent's request has a path that unmasking turns to the worktree. It may come
/// from outside the project, as the user's own instructions and words do.
fn names_real_project(run: &RunState, call: &ModelCall) -> bool {
    let Incoming { headers, body, .. } = &*call.masked.incoming;
    run.in_worktree.is_some()
        && *run.writer.secrets.masker.restore(&call.request.sent.body).0
            != *coding::decode(headers, body).unwrap_or(body.clone())
}

/// Puts an adapted request in place of the one that `step` has for the model.
fn store_adapted(writer: &mut BranchWriter, step: &mut Step, adapted: &Request, own: &Request) {
    if step.protocol != Some(adapted.protocol) {
        step.agent_side.http = step.agent_side.http.take().or(step.http.clone());
        step.agent_side.protocol = own.needs_reply_translated(adapted).then_some(own.protocol);
    }
    steps::set_adapted_request(writer, step, adapted);
    writer.update(step);
}

fn new_step(call: &ModelCall, effect: &Effect, is_rerun: bool) -> Step {
    let labels = [
        (effect.starts_own_edit, Label::Edited),
        (is_rerun, Label::Live),
        (call.link.retries, Label::Retry),
        (call.is_inexact(), Label::Inexact),
        (call.masked.had_secrets, Label::Masked),
    ];
    let doubt = call.doubt.map(|doubt| (attribute::DOUBT.into(), doubt.as_str().into()));
    Step {
        conversation: call.link.conversation_name.clone(),
        attributes: doubt.into_iter().collect(),
        parent: call.parent,
        previous: call.previous(),
        replaces: call.origin,
        status: Status::Open,
        started: Some(call.masked.incoming.started),
        labels: labels.into_iter().filter(|(holds, _)| *holds).map(|(_, label)| label).collect(),
        ..Step::new(Kind::Model, &call.request.context.model, &call.agent)
    }
}

fn rewrite_request(run: &RunState, call: &ModelCall, effect: &Effect) -> Result<Option<Rewritten>> {
    let request = &call.request;
    let unedited = match &run.rerun {
        Some(rerun) => rerun.without_drift(request, &call.link, call.found.as_ref())?,
        None if run.edits.is_empty() => return Ok(None),
        None => request.whole.clone(),
    };
    let edited =
        rewrite(&unedited, effect, run.conversations.signed_from(&call.link, effect.edit_count()))?;
    // A provider's copy of the history has no edits.
    let must_be_whole = request.whole != request.sent
        && (request.would_extend_held_history() || !run.edits.is_empty());
    let is_as_sent = edited.value == request.whole && !call.masked.is_restored;
    if is_as_sent && effect.moved.is_none() && !must_be_whole {
        return Ok(None);
    }
    run.writer.warnings.warn_of_losses(&request.losses);
    run.writer.warnings.warn_of_losses(&edited.losses);
    Ok(Some(Rewritten { request: edited.value, pinned: unedited != request.whole }))
}

/// Stores the request in `step`, both sides of it where they differ.
fn store_request(
    writer: &mut BranchWriter,
    step: &mut Step,
    call: &ModelCall,
    effect: &Effect,
    rewritten: Option<&Rewritten>,
) -> Result<()> {
    let (sent, agents_protocol) = (&call.masked.content, call.request.sent.protocol);
    let like = [
        call.link.thread().and_then(|thread| thread.input),
        call.recorded().and_then(|recorded| recorded.step.input),
    ];
    let exact = call.found.as_ref().filter(|found| found.closeness == Closeness::Exact);
    let stored = exact.and_then(|found| found.recorded.step.agent_input());
    let Some(Rewritten { request, pinned }) = rewritten else {
        step.input = step.input.or(stored).or_else(|| writer.put_request(&sent.body, &like));
        step.protocol = Some(agents_protocol);
        step.http = Some(Box::new(sent.http.clone()));
        return Ok(());
    };
    step.input = writer.put_request(&request.body, &like);
    step.agent_side.input = stored.or_else(|| writer.put_request(&sent.body, &[step.input]));
    step.protocol = Some(request.protocol);
    step.name = request.decode()?.model;
    let http = match &effect.moved {
        Some(to) => to.http(&request.path, &mut writer.secrets.masker),
        None => Http { path: request.path.clone(), ..sent.http.clone() },
    };
    step.agent_side.http = (sent.http != http).then(|| Box::new(sent.http.clone()));
    step.agent_side.protocol =
        call.request.sent.needs_reply_translated(request).then_some(agents_protocol);
    step.http = Some(Box::new(http));
    if *pinned {
        step.add(Label::Pinned);
    }
    if effect.moved.is_some() || request.protocol != agents_protocol {
        step.add(Label::Translated);
    }
    Ok(())
}

fn outgoing(
    secrets: &mut SecretFilter,
    incoming: &Incoming,
    moved: Option<&Destination>,
    request: &Request,
) -> Result<Outgoing> {
    let path = secrets.unmask_text(&request.path);
    let body = secrets.unmask(&request.body);
    if let Some(to) = moved {
        return to.outgoing(&path, body);
    }
    let mut outgoing =
        Outgoing { url: urls::join(&incoming.upstream, &path), body, ..incoming.passed_on() };
    outgoing.headers.remove("content-encoding");
    aws::sign_again(outgoing)
}
