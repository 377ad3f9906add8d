//! An answer reaches the agent: from a provider, from the recording, or edited.

use bytes::Bytes;

use super::Session;
use super::calls::Call;
use crate::base::error::Result;
use crate::base::log;
use crate::protocol::{ReplyEdit, Request, Response, error_body};
use crate::run::Divergence;
use crate::run::conversation::tracker::CallNumber;
use crate::run::net::{Received, Served};
use crate::run::replay::print::Closeness;
use crate::run::replay::rewrite::edit_reply;
use crate::run::replay::script::Recorded;
use crate::trace::*;

const REMEMBERED_REPLIES: usize = 64;

/// A model call's request, as the agent sent it.
#[derive(Clone)]
pub struct Turn {
    pub sent: Request,
    pub whole: Request,
    pub held: Option<HeldHistory>,
}

/// A live call that has not been closed.
pub struct Flight {
    step: Step,
    turn: Option<Turn>,
    request: Bytes,
}

impl Flight {
    pub fn model(step: Step, turn: Turn) -> Self {
        Self { step, request: turn.sent.body.clone(), turn: Some(turn) }
    }

    pub fn other(step: Step, request: Bytes) -> Self {
        Self { step, turn: None, request }
    }
}

fn whole(response: Response) -> Served {
    Served::new(200, response.content_type(), response.body)
}

impl Session {
    /// Records a live call's response. If it is `held`, also says what the agent gets.
    pub(super) fn response(
        &mut self,
        number: CallNumber,
        received: &Received,
        held: bool,
    ) -> Result<Option<Served>> {
        let Some(mut flight) = self.flights.remove(&number) else { return Ok(None) };
        log::debug(format_args!(
            "call {number}: status {}, {} bytes in {} ms",
            received.status,
            received.body.len(),
            received.duration_ms
        ));
        let is_first = flight.step.status == Status::Open;
        let (body, reply) = self.scribe.end_call(&mut flight.step, received);
        let recorded_version = self
            .retake
            .as_ref()
            .and_then(|retake| retake.playback.script.versions.get(&flight.step.name));
        self.scribe.compare_version(&mut flight.step, recorded_version);
        let mut served =
            Served { status: received.status, headers: received.headers.clone(), body };
        if let Some(turn) = flight.turn.as_ref().filter(|_| is_first) {
            self.model_replied(number, &mut flight.step, turn, reply, &mut served, held)?;
        } else {
            self.scribe.update(&flight.step);
            flight.step.http.iter().filter(|_| is_first).for_each(|http| {
                self.note_conversation(number, http, &flight.request, &served.body)
            });
        }
        self.flights.insert(number, flight);
        Ok(held.then(|| self.unmasked(served)))
    }

    fn model_replied(
        &mut self,
        number: CallNumber,
        step: &mut Step,
        turn: &Turn,
        reply: Option<Reply>,
        served: &mut Served,
        held: bool,
    ) -> Result<()> {
        self.tally.provider_error = step.error.clone();
        self.count_spending(step);
        let mut reply = reply.filter(|reply| {
            served.status < 300
                && reply.error.is_none()
                && (step.error.is_none() || reply.stop.is_some())
        });
        if step.agent_side.protocol.is_some() {
            *served = match &reply {
                Some(reply) => whole(Response::encode(reply, &turn.sent)),
                None => {
                    let status = if served.status < 300 { 502 } else { served.status };
                    let body = error_body(
                        Some(turn.sent.protocol),
                        status,
                        step.error.as_deref().unwrap_or_default(),
                    );
                    let retry = served
                        .headers
                        .iter()
                        .filter(|(name, _)| name.starts_with("retry-after"))
                        .cloned();
                    let json = Served::new(status, "application/json", body);
                    Served { headers: json.headers.into_iter().chain(retry).collect(), ..json }
                }
            };
            reply = reply.map(|_| {
                Response { protocol: turn.sent.protocol, body: served.body.clone() }.decode()
            });
            self.keep_agent_side(step, served);
        }
        self.scribe.update(step);
        let tools = reply
            .as_ref()
            .map(|reply| self.open_live_tools(number, step, reply))
            .unwrap_or_default();
        if held && let Some(edits) = self.pause_at_reply(step, reply.as_ref(), &tools)? {
            let response = reply
                .as_ref()
                .map(|_| Response { protocol: turn.sent.protocol, body: served.body.clone() });
            let edited = edit_reply(response, &turn.sent, &edits)?.value;
            reply = Some(edited.decode());
            *served = whole(edited);
            step.add(Label::Edited);
            self.keep_agent_side(step, served);
            self.scribe.update(step);
        }
        self.note_live_text(reply.as_ref());
        self.agent_got(number, turn, &served.body, reply.as_ref());
        Ok(())
    }

    fn keep_agent_side(&mut self, step: &mut Step, served: &Served) {
        step.agent_side.output = self.scribe.bytes(&served.body);
        let http = step.agent_side.http.take().or(step.http.clone()).unwrap_or_default();
        step.agent_side.http = Some(Box::new(Http {
            status: served.status,
            response_headers: served.headers.clone(),
            ..*http
        }));
    }

    fn note_live_text(&mut self, reply: Option<&Reply>) {
        let text = reply.filter(|_| self.retake.is_some()).map(Reply::text).unwrap_or_default();
        self.live_texts.extend(Some(text.trim().to_owned()).filter(|text| !text.is_empty()));
        self.live_texts.drain(..self.live_texts.len().saturating_sub(REMEMBERED_REPLIES));
    }

    fn agent_got(&mut self, number: CallNumber, turn: &Turn, body: &Bytes, reply: Option<&Reply>) {
        self.tracker.answered(number, reply);
        if let Some(reply) = reply {
            let response = Response { protocol: turn.sent.protocol, body: body.clone() };
            self.memory.remember(
                number,
                &turn.whole,
                turn.held.as_ref(),
                &response,
                reply.id.clone(),
            );
        }
    }

    pub(super) fn unmasked(&mut self, served: Served) -> Served {
        Served { body: self.scribe.unmask(&served.body), ..served }
    }

    /// What the agent got for a recorded call, still masked.
    pub(super) fn recorded_response(&mut self, call: &Recorded) -> Result<Served> {
        let step = &call.step;
        if step.status == Status::Open {
            let divergence = Divergence {
                step: Some(call.number),
                path: String::new(),
                recorded: "no response: the recording ends here".into(),
                actual: "the agent waits for one".into(),
            };
            self.tally.divergence.get_or_insert(divergence.clone());
            return Err(self.stop(Ending::Diverged { reason: divergence.describe() }));
        }
        // The agent's side has a status only if its response differed too.
        let http = step
            .agent_side
            .http
            .as_deref()
            .filter(|http| http.status != 0)
            .or(step.http.as_deref());
        let mut served = match http.zip(step.agent_output()).zip(self.retake.as_ref()) {
            Some(((http, body), retake)) => Served {
                status: http.status,
                headers: http.response_headers.clone(),
                body: retake.playback.script.trace.body(body)?.into(),
            },
            None => Served::error(
                step.agent_protocol(),
                502,
                step.error.as_deref().unwrap_or("no response came"),
            ),
        };
        if served.status >= 400 {
            // The wait is in the past.
            served.headers.retain(|(name, _)| !name.starts_with("retry-after"));
            served.headers.extend([
                ("retry-after-ms".into(), "1".into()),
                ("retry-after".into(), "0".into()),
            ]);
        }
        Ok(served)
    }

    /// Answers a model call from the recording, with this fork's edits of that reply.
    pub(super) fn replay_call(
        &mut self,
        call: &Call,
        recorded: &Recorded,
        edits_seen: usize,
    ) -> Result<Served> {
        let own = self.rules.iter_mut().filter(|rule| rule.own && rule.binding.is_none());
        let edits: Vec<_> = own
            .filter_map(|rule| rule.reply_edit(recorded.step.origin()).inspect(|_| rule.deliver()))
            .collect();
        let (step, served) = if edits.is_empty() {
            let served = self.recorded_response(recorded)?;
            self.scribe.keep(recorded.number, recorded.step.id);
            (Step::clone(&recorded.step), served)
        } else {
            self.edited_reply(call, recorded, &edits)?
        };
        self.tally.replayed_calls += 1;
        self.tally.inexact_calls += usize::from(
            call.found.as_ref().is_some_and(|(_, closeness)| *closeness != Closeness::Exact),
        );

        let reply =
            Response { protocol: call.view.sent.protocol, body: served.body.clone() }.decode();
        let is_whole = step.status == Status::Ok || reply.stop.is_some();
        let reply =
            Some(reply).filter(|reply| served.status < 300 && reply.error.is_none() && is_whole);
        self.tracker.add(
            call.number,
            &call.link,
            &call.view.context,
            call.thread(&step, !edits.is_empty(), edits_seen),
        );
        reply.iter().for_each(|reply| {
            self.open_recorded_tools(call.number, &step, recorded, reply, &edits)
        });
        self.note_live_text(
            reply.as_ref().filter(|_| matches!(edits[..], [ReplyEdit::Text(_), ..])),
        );
        let turn = Turn {
            sent: call.view.sent.clone(),
            whole: call.view.whole.clone(),
            held: call.view.held.clone(),
        };
        self.agent_got(call.number, &turn, &served.body, reply.as_ref());
        Ok(self.unmasked(served))
    }

    fn edited_reply(
        &mut self,
        call: &Call,
        recorded: &Recorded,
        edits: &[ReplyEdit],
    ) -> Result<(Step, Served)> {
        let Some(trace) = self.retake.as_ref().map(|retake| retake.playback.script.trace.clone())
        else {
            return Err(self.stop(Ending::Cancelled));
        };
        let answered = recorded.step.status == Status::Ok;
        let for_agent = edit_reply(
            answered.then(|| trace.agent_response(&recorded.step)).transpose()?,
            &call.view.sent,
            edits,
        )?;
        for loss in for_agent.losses {
            self.scribe.warn(loss.text);
        }
        self.depart();
        let (mut step, _) = self.scribe.edited_reply(&trace, &recorded.step, edits)?;
        (step.previous, step.parent) = (call.link.previous(), call.parent);
        let served = whole(for_agent.value);
        if step.agent_side.protocol.is_some() {
            self.keep_agent_side(&mut step, &served);
        }
        self.scribe.add(&mut step);
        Ok((step, served))
    }
}
