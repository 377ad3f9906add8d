//! The model's side of a fork in `model` mode: the history so far, and the calls that send it.

use super::{End, ModelFork};
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::protocol::{Request, Response};
use crate::run::conversation::tracker::Link;
use crate::run::edits::{CallPlace, Effect, Refusals, SwappedCall, rewrite};
use crate::run::net::Received;
use crate::run::net::live::Caller;
use crate::run::net::providers::{Choice, Destination};
use crate::run::output::steps;
use crate::run::plan::model_rerun::ModelRerun;
use crate::run::recorded::RecordedBranch;
use crate::trace::*;

pub struct Model {
    caller: Caller,
    request: Request,
    to: Option<Destination>,
    fallback: Option<Choice>,
    /// The model that the history was not written for, once an edit has chosen one.
    swapped_to: Option<String>,
    refusals: Refusals,
    /// Which of its agent's calls the request is after the next `extend`, from 0.
    turn: usize,
    max_calls: usize,
    live_calls: usize,
    last_error: Option<String>,
}

impl Model {
    pub fn new(plan: &ModelRerun, recording: &RecordedBranch) -> Result<Self> {
        let first = &plan.first;
        Ok(Self {
            caller: Caller::new()?,
            request: first.request.clone(),
            to: plan.to.clone(),
            fallback: first.fallback.clone(),
            turn: recording.turns_before(&first.call.step, first.call.number + 1),
            swapped_to: None,
            refusals: Refusals::default(),
            max_calls: plan.max_calls,
            live_calls: 0,
            last_error: None,
        })
    }

    pub fn live_calls(&self) -> usize {
        self.live_calls
    }

    pub fn last_error(&self) -> Option<String> {
        self.last_error.clone()
    }

    /// Adds a reply and the answers to it, and binds the edits that were made at the next call.
    pub fn extend(
        &mut self,
        fork: &mut ModelFork,
        response: &Response,
        answers: &[Message],
    ) -> Result<()> {
        self.request = self.request.extend(response, answers)?;
        if !fork.edits.is_empty() {
            let context = self.request.decode()?;
            let place = CallPlace { agent: &fork.last_call.agent, turn: self.turn, origin: None };
            fork.edits.bind_call(&place, &context, &Link::alone(&context));
        }
        self.turn += 1;
        Ok(())
    }

    /// Writes the edits that are due into the history.
    fn apply_edits(&mut self, fork: &mut ModelFork) -> Result<Effect> {
        let context = self.request.decode()?;
        let mut effect = fork.edits.effect(&fork.last_call.agent, &context, &Link::alone(&context));
        if let Some(fallback) = self.fallback.take() {
            effect.choose(fallback);
        }
        let rewritten = rewrite(&self.request, &effect, usize::MAX)?;
        fork.writer.warnings.warn_of_losses(&rewritten.losses);
        fork.edits.keep_in_history(&effect);
        self.request = rewritten.value;
        self.swapped_to = effect.model.clone().or(self.swapped_to.take());
        self.to = effect.moved.clone().or(self.to.take());
        Ok(effect)
    }

    fn send(&self, fork: &mut ModelFork, to: &Destination) -> Received {
        let secrets = &mut fork.writer.secrets;
        let path = secrets.unmask_text(&self.request.path);
        let body = secrets.unmask(&self.request.body);
        self.caller.call(to, &Request { protocol: self.request.protocol, path, body }, fork.control)
    }

    /// Sends the history, and tries again as the official clients do. `replaced` is the recorded
    /// call that this one stands for.
    pub fn ask(&mut self, fork: &mut ModelFork, replaced: Option<&Step>) -> Result<Response, End> {
        let protocol = self.request.protocol;
        let effect = self.apply_edits(fork)?;
        let to =
            self.to.clone().ok_or_else(|| Error::new("the step does not say where it was sent"))?;
        let last = &fork.last_call;
        let mut step = Step {
            conversation: last.conversation.clone(),
            parent: last.parent,
            replaces: replaced.map(Step::origin),
            previous: replaced.map_or(Some(last.id), |step| step.previous),
            protocol: Some(self.request.protocol),
            http: Some(Box::new(to.http(&self.request.path, &mut fork.writer.secrets.masker))),
            labels: vec![Label::Live, Label::Driven],
            status: Status::Open,
            ..Step::new(Kind::Model, self.request.decode()?.model, &last.agent)
        };
        if effect.starts_own_edit {
            step.add(Label::Edited);
        }
        if effect.moved.is_some() || self.request.protocol != protocol {
            step.add(Label::Translated);
        }
        let swap = |model| SwappedCall::new(self.request.clone(), model, &effect);
        let mut swapped = self.swapped_to.as_deref().map(swap);
        let mut attempt = 0;
        loop {
            if fork.control.cancel.is_cancelled() {
                return Err(fork.interrupted());
            } else if self.live_calls >= self.max_calls {
                return Err(End(Ending::StepLimit));
            }
            if step.input.is_none() {
                step.input = fork.writer.put_request(&self.request.body, &[fork.last_call.input]);
            }
            let mut made = step.clone();
            fork.writer.add(&mut made);
            fork.writer.flush();
            log::debug(format_args!(
                "call {}: sent, because no call is replayed in model mode",
                self.live_calls
            ));
            self.live_calls += 1;
            fork.edits.count_applied(&effect);

            let mut received = self.send(fork, &to);
            while let Some(call) = &mut swapped
                && self.refusals.learn(call, &received, &mut made, &mut fork.writer)
            {
                // The history keeps the change, so no later call is refused for the same.
                self.request.clone_from(&call.request);
                steps::set_adapted_request(&mut fork.writer, &mut made, &self.request);
                step = Step { id: step.id, started: None, ..made.clone() };
                received = self.send(fork, &to);
            }
            let (body, _) = steps::end_call(&mut fork.writer, &mut made, &received);
            steps::note_other_version(&mut fork.writer, &mut made, fork.recording);
            fork.writer.update(&mut made);
            fork.writer.flush();
            self.last_error =
                if fork.control.cancel.is_cancelled() { None } else { made.error.clone() };
            let Some(reason) = made.error.clone() else {
                fork.last_call = made;
                return Ok(Response { protocol: self.request.protocol, body });
            };
            let retries = self.caller.wait_to_retry(&received, attempt, fork.control);
            if !retries && !fork.control.cancel.is_cancelled() {
                return Err(End(Ending::Failed { reason }));
            }
            step.replaces = None;
            step.labels = vec![Label::Live, Label::Driven, Label::Retry];
            attempt += 1;
        }
    }
}
