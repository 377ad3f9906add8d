//! A model call goes to its provider, with the edits that it carries.

use super::Session;
use super::calls::Call;
use super::replies::{Flight, Turn};
use crate::base::error::{Error, Result};
use crate::protocol::Request;
use crate::run::conversation::items::Sort;
use crate::run::net::client::Outgoing;
use crate::run::net::{headers, urls};
use crate::run::proxy::Verdict;
use crate::run::replay::print::Closeness;
use crate::run::replay::rewrite::rewrite;
use crate::run::replay::rules::{Effect, effect};
use crate::trace::*;

/// The request for the model, where it is not the agent's own.
struct Rewrite {
    request: Request,
    pinned: bool,
}

impl Session {
    /// A trace is untrusted, so a key goes only to a server that the user was shown.
    pub(super) fn check_upstream(&self, upstream: &str) -> Result<()> {
        let origin = urls::origin(upstream);
        if self.retake.as_ref().is_some_and(|retake| !retake.origins.contains(&origin)) {
            return Err(Error::new(format!(
                "the agent called {origin}, which the recording never did"
            ))
            .hint("name the server with --upstream"));
        }
        Ok(())
    }

    /// What the model would have seen without the edits: the request with its drift undone.
    fn pinned(&self, call: &Call) -> Result<Request> {
        let Some(retake) = &self.retake else { return Ok(call.view.whole.clone()) };
        match &call.found {
            Some((recorded, closeness))
                if *closeness != Closeness::Exact
                    && retake.rerun.ignore.is_empty()
                    && call.view.held.is_none() =>
            {
                Ok(Request {
                    path: call.view.sent.path.clone(),
                    ..retake.playback.script.trace.agent_request(&recorded.step)?
                })
            }
            _ => self.pins.apply(&call.view.whole, &call.link),
        }
    }

    fn rewritten(&mut self, call: &Call, effect: &Effect) -> Result<Option<Rewrite>> {
        if self.retake.is_none() && self.rules.is_empty() {
            return Ok(None);
        }
        let (view, pinned) = (&call.view, self.pinned(call)?);
        let is_stale = |id| self.edits_seen.get(&id).copied().unwrap_or(0) < effect.rules.len();
        let last_stale =
            call.link.all().rfind(|(id, item)| item.key.sort == Sort::Replied && is_stale(*id));
        let edited = rewrite(&pinned, effect, last_stale.map_or(0, |(_, item)| item.at.0 + 1))?;
        // A provider's copy of the history has no edits, and the original run's must not grow.
        let is_linear = matches!(view.held, Some(HeldHistory::Conversation(_)))
            || view.sent.protocol == Protocol::Anthropic;
        let must_be_whole = view.whole != view.sent && (is_linear || !self.rules.is_empty());
        if edited.value == view.whole && effect.moved.is_none() && !must_be_whole {
            return Ok(None);
        }
        for loss in view.losses.iter().chain(&edited.losses) {
            self.scribe.warn(loss.to_string());
        }
        Ok(Some(Rewrite { request: edited.value, pinned: pinned != view.whole }))
    }

    /// Stores the request in `step`, both sides of it where they differ.
    fn describe(
        &mut self,
        step: &mut Step,
        call: &Call,
        effect: &Effect,
        rewrite: Option<&Rewrite>,
    ) -> Result<()> {
        let recorded =
            call.found.as_ref().map(|(recorded, closeness)| (&recorded.step, *closeness));
        let like = [
            call.link.thread().and_then(|thread| thread.input),
            recorded.and_then(|(step, _)| step.input),
        ];
        let unchanged = recorded
            .filter(|(_, closeness)| *closeness == Closeness::Exact)
            .and_then(|(step, _)| step.agent_input());
        let own_http = Some(Box::new(call.asked.http.clone()));
        let Some(Rewrite { request, pinned }) = rewrite else {
            step.input =
                step.input.or(unchanged).or_else(|| self.scribe.request(&call.asked.body, &like));
            (step.protocol, step.http) = (Some(call.view.sent.protocol), own_http);
            return Ok(());
        };
        step.input = self.scribe.request(&request.body, &like);
        step.agent_side.input =
            unchanged.or_else(|| self.scribe.request(&call.asked.body, &[step.input]));
        (step.protocol, step.name) = (Some(request.protocol), request.decode()?.model);
        let http = match &effect.moved {
            Some(to) => to.http(&request.path, &mut self.scribe.masker),
            None => Http { path: request.path.clone(), ..call.asked.http.clone() },
        };
        step.agent_side.http = own_http.filter(|own| **own != http);
        step.agent_side.protocol =
            Some(call.view.sent.protocol).filter(|own| *own != request.protocol);
        step.http = Some(Box::new(http));
        step.labels.extend(
            [pinned.then_some(Label::Pinned), effect.moved.as_ref().map(|_| Label::Translated)]
                .into_iter()
                .flatten(),
        );
        Ok(())
    }

    fn outgoing(&mut self, call: &Call, effect: &Effect, request: &Request) -> Outgoing {
        let incoming = call.asked.incoming;
        let (base, mut headers) = match &effect.moved {
            Some(to) => (&to.url, to.headers()),
            None => (&incoming.upstream, headers::for_upstream(&incoming.headers)),
        };
        headers.remove("content-encoding");
        let url = urls::join(base, &self.scribe.unmask_text(&request.path));
        Outgoing {
            method: incoming.method.clone(),
            url,
            headers,
            body: self.scribe.unmask(&request.body),
        }
    }

    pub(super) fn go_live(&mut self, mut call: Call, mut effects: Effect) -> Result<Verdict> {
        if self.retake.as_ref().is_some_and(|retake| self.tally.live_calls >= retake.max_calls) {
            return Err(self.stop(Ending::StepLimit));
        }
        if effects.moved.is_none() {
            self.check_upstream(&call.asked.incoming.upstream)?;
        }
        let mut rewrite = self.rewritten(&call, &effects)?;
        self.depart();
        let mut step = Step::new(Kind::Model, &call.view.context.model, &call.agent);
        (step.parent, step.previous, step.replaces) =
            (call.parent, call.link.previous(), call.origin);
        (step.status, step.started) = (Status::Open, Some(call.asked.incoming.started));
        let starts_edit = effects
            .rules
            .iter()
            .map(|index| &self.rules[*index])
            .any(|rule| rule.own && rule.applied == 0 && rule.change.kind() == Kind::Model);
        let inexact =
            call.found.as_ref().is_some_and(|(_, closeness)| *closeness != Closeness::Exact);
        let labels = [
            (starts_edit, Label::Edited),
            (self.retake.is_some(), Label::Live),
            (call.link.retries, Label::Retry),
            (inexact, Label::Inexact),
            (call.asked.masked, Label::Masked),
        ];
        step.labels.extend(labels.into_iter().filter(|(holds, _)| *holds).map(|(_, label)| label));
        self.describe(&mut step, &call, &effects, rewrite.as_ref())?;
        self.scribe.add(&mut step);

        if self.pause_at_request(&mut call, &mut step)? {
            effects = effect(&self.rules, &call.agent, &call.view.context, &call.link);
            rewrite = self.rewritten(&call, &effects)?;
            self.describe(&mut step, &call, &effects, rewrite.as_ref())?;
            self.scribe.update(&step);
        }
        effects.rules.iter().for_each(|index| self.rules[*index].applied += 1);
        self.tally.live_calls += 1;
        self.tracker.add(
            call.number,
            &call.link,
            &call.view.context,
            call.thread(&step, true, effects.rules.len()),
        );
        let instead = rewrite.map(|Rewrite { request, .. }| {
            (self.outgoing(&call, &effects, &request), request.protocol)
        });
        let translated = step.agent_side.protocol.is_some();
        let hold = translated || self.gate.as_ref().is_some_and(|gate| gate.is_armed());
        let turn = Turn { sent: call.view.sent, whole: call.view.whole, held: call.view.held };
        self.flights.insert(call.number, Flight::model(step, turn));
        Ok(Verdict::Send { instead, hold })
    }
}
