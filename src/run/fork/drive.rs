//! A fork in `model` mode: Retake is the agent, and its tools are the recorded results.

use std::sync::mpsc::channel;

use foldhash::HashSet;
use serde_json::Value;

use super::opening::{Opening, add_request_edit, next_words};
use super::{Outcome, Plan};
use crate::base::error::Result;
use crate::protocol::{ReplyEdit, Request, Response};
use crate::run::net::live::Caller;
use crate::run::net::providers::Destination;
use crate::run::replay::rewrite::rewrite;
use crate::run::replay::rules::{Effect, Rule};
use crate::run::replay::script::{Recorded, Script};
use crate::run::scribe::Scribe;
use crate::run::{Control, Event};
use crate::trace::*;

/// An error here is how the branch ends.
type Onward<T> = std::result::Result<T, Ending>;

struct Driver<'a> {
    plan: &'a Plan,
    script: &'a Script,
    scribe: Scribe,
    control: &'a Control,
    caller: Caller,
    rules: Vec<Rule>,
    /// The rules that the request carries.
    carried: Vec<usize>,
    to: Option<Destination>,
    request: Request,
    /// What is still to be done to the request before it is sent.
    effect: Effect,
    /// The last call, and which of its agent's the next is.
    last: Step,
    turn: usize,
    /// The last recorded call whose user turn has been said.
    heard: usize,
    used: HashSet<StepId>,
    live_calls: usize,
    provider_error: Option<String>,
}

fn failed(error: crate::base::error::Error) -> Ending {
    Ending::Failed { reason: error.to_string() }
}

pub fn run(
    plan: &Plan,
    opening: &Opening,
    mut scribe: Scribe,
    control: &Control,
) -> Result<Outcome> {
    let (call, caller) = (&opening.redo.call, Caller::new()?);
    scribe.open();
    let mut driver = Driver {
        plan,
        script: &plan.script,
        scribe,
        control,
        caller,
        rules: plan.point.rules.clone(),
        carried: Vec::new(),
        to: opening.to.clone(),
        request: opening.redo.request.clone(),
        effect: opening.redo.effect.clone(),
        last: Step::clone(&call.step),
        turn: plan.script.turns_before(&call.step.agent, call.number + 1),
        heard: call.number,
        used: HashSet::default(),
        live_calls: 0,
        provider_error: None,
    };
    let Err(ending) = driver.converse(opening);
    let Driver { scribe, rules, live_calls, provider_error, .. } = driver;
    let applied = rules.iter().map(|rule| (rule.change.describe(), rule.applied)).collect();
    let secrets = scribe.masker.secrets();
    let branch = scribe.finish(&ending)?;
    Ok(Outcome {
        branch,
        ending,
        divergence: None,
        replayed_calls: 0,
        inexact_calls: 0,
        live_calls,
        applied,
        provider_error,
        site: None,
        secrets,
    })
}

impl Driver<'_> {
    fn converse(&mut self, opening: &Opening) -> Onward<std::convert::Infallible> {
        let call = &opening.redo.call;
        let (mut response, mut recorded) = if opening.keeps_reply {
            self.recorded_reply(call)?
        } else {
            for between in self
                .script
                .after(self.plan.point.anchor - 1)
                .take_while(|step| step.number < call.number)
            {
                let is_heard =
                    between.step.kind == Kind::User && between.number == self.plan.point.anchor;
                if is_heard || between.step.agent == call.step.agent {
                    self.reuse(&between, None)?;
                }
            }
            (self.ask(Some(&call.step))?, Vec::new())
        };
        let mut unheard = if opening.keeps_reply { self.last_words()? } else { None };
        loop {
            let reply = response.decode();
            recorded.resize(reply.calls().count(), None);
            let results = reply
                .calls()
                .zip(std::mem::take(&mut recorded))
                .map(|(call, recorded)| self.answer(call, recorded));
            let mut messages: Vec<_> = results.collect::<Onward<_>>()?;
            messages.extend(unheard.take());
            if messages.is_empty() && reply.stop != Some(Stop::Other("pause_turn".into())) {
                messages = self.next_turn()?;
            }
            self.request = self.request.extend(&response, &messages).map_err(failed)?;
            let is_due = |rule: &Rule| {
                rule.loose
                    && rule.ordinal == self.turn
                    && rule.step.agent == self.last.agent
                    && rule.seen.is_none()
            };
            for (index, rule) in self.rules.iter().enumerate().filter(|(_, rule)| is_due(rule)) {
                add_request_edit(&mut self.effect, index, rule);
            }
            self.turn += 1;
            response = self.ask(None)?;
        }
    }

    /// The reply of `call` with its edits, and the recorded step of each of its tool calls.
    fn recorded_reply(&mut self, call: &Recorded) -> Onward<(Response, Vec<Option<Recorded>>)> {
        let edits = self
            .rules
            .iter_mut()
            .filter_map(|rule| rule.reply_edit(call.step.origin()).inspect(|_| rule.deliver()));
        let edits: Vec<_> = edits.collect();
        let response = if edits.is_empty() {
            self.script.trace.response(&call.step).map_err(failed)?
        } else {
            let (mut step, response) =
                self.scribe.edited_reply(&self.script.trace, &call.step, &edits).map_err(failed)?;
            self.scribe.add(&mut step);
            self.last = step;
            response
        };
        let mut tools = self.script.tools_of(&call.step, response.decode().calls());
        for edit in &edits {
            if let ReplyEdit::Arguments { call, .. } = edit {
                tools.get_mut(*call).map(Option::take);
            }
        }
        Ok((response, tools))
    }

    /// If the fork is at an answer in words that no call heard: that answer, in the user's voice.
    fn last_words(&mut self) -> Onward<Option<Message>> {
        let script = self.script;
        let Some(at) = script.get(self.plan.point.anchor) else { return Ok(None) };
        let Some(call) = script.answered_in_words(&at) else { return Ok(None) };
        let is_part = |it: &Recorded| match at.step.kind {
            Kind::Tool => it.step.kind == Kind::Tool && it.step.parent == at.step.parent,
            kind => {
                it.step.kind == kind && it.step.agent == at.step.agent && it.number <= at.number
            }
        };
        let parts = script.after(call.number).filter(is_part);
        let told = parts.map(|part| self.reuse(&part, None).map(|(text, _)| Part::text(text)));
        Ok(Some(Message::new(Role::User, told.collect::<Onward<_>>()?)))
    }

    /// The newest edit of what `step` gave.
    fn edit_of(&mut self, step: &Step) -> Option<String> {
        let mut edits =
            self.rules.iter().enumerate().rev().filter(|(_, rule)| rule.is_at(step.origin()));
        let (index, text) = edits.find_map(|(index, rule)| match &rule.change {
            Change::Result(text) | Change::Text(text) => Some((index, text.clone())),
            _ => None,
        })?;
        self.carried.extend((!self.carried.contains(&index)).then_some(index));
        Some(text)
    }

    /// Puts a recorded step on the branch, edited if it is, or as the result of another `call`.
    /// Returns its text, and whether that is an error.
    fn reuse(&mut self, recorded: &Recorded, call: Option<&ToolCall>) -> Onward<(String, bool)> {
        let edit = self.edit_of(&recorded.step);
        self.used.insert(recorded.step.origin());
        let mut step = match call {
            Some(call) => Step {
                output: recorded.step.output,
                status: recorded.step.status,
                error: recorded.step.error.clone(),
                labels: vec![Label::Frozen],
                ..self.scribe.called(&self.last, call)
            },
            None => Step { labels: Vec::new(), ..recorded.step.stand_in() },
        };
        if let Some(text) = &edit {
            (step.output, step.status, step.error, step.agent_side.output) =
                (self.scribe.text(text), Status::Ok, None, None);
            step.summary = if step.kind == Kind::User {
                crate::base::text::one_line(text, SUMMARY_COLUMNS)
            } else {
                step.summary
            };
            step.add(Label::Edited);
        }
        if edit.is_some() || call.is_some() {
            step.add(Label::Driven);
            self.scribe.add(&mut step);
        } else {
            self.scribe.keep(recorded.number, recorded.step.id);
        }
        let text = edit.map_or_else(|| self.script.trace.text(step.output), Ok).map_err(failed)?;
        Ok((text, step.status == Status::Error))
    }

    /// The recorded call with this name and these arguments: the next unused one on the branch,
    /// else the latest, else one on a branch that this was forked from.
    fn find_result(&self, call: &ToolCall) -> Option<Recorded> {
        let (trace, arguments) = (&self.script.trace, call.parsed());
        let is_it = |step: &Step| {
            let same = |body| trace.value(body).is_ok_and(|recorded: Value| recorded == arguments);
            step.kind == Kind::Tool
                && step.name == call.name
                && step.output.is_some()
                && step.input.is_some_and(same)
        };
        let next = self
            .script
            .after(self.plan.point.anchor - 1)
            .find(|tool| !self.used.contains(&tool.step.origin()) && is_it(&tool.step));
        next.or_else(|| self.script.all().rfind(|tool| is_it(&tool.step))).or_else(|| {
            trace.ancestry(self.script.branch.id).skip(1).find_map(|ancestor| {
                let found = trace.steps(&trace.timeline(ancestor.id)).find(|(_, step)| is_it(step));
                found.map(|(number, step)| Recorded { number, step })
            })
        })
    }

    fn answer(&mut self, call: &ToolCall, recorded: Option<Recorded>) -> Onward<Message> {
        let is_edited =
            |tool: &Recorded| self.rules.iter().any(|rule| rule.is_at(tool.step.origin()));
        let ((text, is_error), media) = match recorded
            .filter(|tool| tool.step.output.is_some() || is_edited(tool))
        {
            Some(recorded) => (self.reuse(&recorded, None)?, self.script.media_of(&recorded)),
            None => {
                // Edited arguments may come with their own result.
                let mut arguments = self.rules.iter().filter(|rule| {
                    rule.in_reply.is_some_and(|(caller, _)| caller == self.last.origin())
                        && rule.step.name == call.name
                });
                let edited = arguments.next().map(|rule| rule.step.clone()).filter(|step| {
                    self.rules.iter().any(|rule| {
                        rule.is_at(step.origin()) && matches!(rule.change, Change::Result(_))
                    })
                });
                match edited
                    .map(|step| Recorded { number: 0, step })
                    .or_else(|| self.find_result(call))
                {
                    Some(found) => (self.reuse(&found, Some(call))?, self.script.media_of(&found)),
                    None => ((self.ask_user(call)?, false), Vec::new()),
                }
            }
        };
        let result =
            ToolResult { id: call.id.clone(), name: call.name.clone(), text, media, is_error };
        Ok(Message::new(Role::Tool, vec![Part::ToolResult(result)]))
    }

    fn ask_user(&mut self, call: &ToolCall) -> Onward<String> {
        let mut step = self.scribe.called(&self.last, call);
        step.add(Label::Driven);
        self.scribe.add(&mut step);
        self.scribe.flush();
        let (answer, answered) = channel();
        self.control.tell(Event::NeedsResult {
            tool: call.name.clone(),
            arguments: call.arguments.clone(),
            answer,
        });
        let typed = self.control.cancel.receive(&answered).map_err(|_| Ending::Cancelled)?;
        let typed = typed.ok_or_else(|| Ending::NeedsResult { tool: call.name.clone() })?;
        let text = String::from_utf8_lossy(&self.scribe.masker.mask(typed.as_bytes())).into_owned();
        (step.output, step.status) = (self.scribe.text(&text), Status::Ok);
        step.add(Label::Edited);
        self.scribe.update(&step);
        Ok(text)
    }

    fn next_turn(&mut self) -> Onward<Vec<Message>> {
        let (call, words) =
            next_words(self.script, &self.last.agent, self.heard).ok_or(Ending::Finished)?;
        self.heard = call;
        let said =
            words.iter().map(|words| self.reuse(words, None).map(|(text, _)| Part::text(text)));
        Ok(vec![Message::new(Role::User, said.collect::<Onward<_>>()?)])
    }

    /// Sends the request, and tries again as the official clients do. `replaced` is the recorded
    /// call that it stands for.
    fn ask(&mut self, replaced: Option<&Step>) -> Onward<Response> {
        let effect = std::mem::take(&mut self.effect);
        let rewritten = rewrite(&self.request, &effect, usize::MAX).map_err(failed)?;
        for loss in rewritten.losses {
            self.scribe.warn(loss.text);
        }
        self.request = rewritten.value;
        self.to = effect.moved.clone().or(self.to.take());
        let nowhere =
            || Ending::Failed { reason: "the step does not say where it was sent".into() };
        let to = self.to.clone().ok_or_else(nowhere)?;
        let new_rules: Vec<_> =
            effect.rules.iter().filter(|index| !self.carried.contains(index)).copied().collect();
        self.carried.extend(&new_rules);

        let mut step =
            Step::new(Kind::Model, self.request.decode().map_err(failed)?.model, &self.last.agent);
        (step.parent, step.replaces) = (self.last.parent, replaced.map(Step::origin));
        step.previous = replaced.map_or(Some(self.last.id), |step| step.previous);
        (step.protocol, step.http) = (
            Some(self.request.protocol),
            Some(Box::new(to.http(&self.request.path, &mut self.scribe.masker))),
        );
        let is_edited =
            new_rules.iter().any(|index| self.rules[*index].change.kind() == Kind::Model);
        let labels = [
            Some(Label::Live),
            Some(Label::Driven),
            is_edited.then_some(Label::Edited),
            effect.moved.map(|_| Label::Translated),
        ];
        (step.labels, step.status) = (labels.into_iter().flatten().collect(), Status::Open);
        let sent = Request {
            path: self.scribe.unmask_text(&self.request.path),
            body: self.scribe.unmask(&self.request.body),
            ..self.request.clone()
        };
        for attempt in 0.. {
            if self.control.cancel.is_cancelled() {
                return Err(Ending::Cancelled);
            } else if self.live_calls >= self.plan.max_calls {
                return Err(Ending::StepLimit);
            }
            step.input =
                step.input.or_else(|| self.scribe.request(&self.request.body, &[self.last.input]));
            let mut made = step.clone();
            self.scribe.add(&mut made);
            self.scribe.flush();
            self.live_calls += 1;
            self.carried.iter().for_each(|index| self.rules[*index].applied += 1);
            let received = self.caller.call(&to, &sent, self.control);
            let (body, _) = self.scribe.end_call(&mut made, &received);
            let recorded_version = self.script.versions.get(&made.name);
            self.scribe.compare_version(&mut made, recorded_version);
            self.scribe.update(&made);
            self.scribe.flush();
            self.provider_error =
                made.error.clone().filter(|_| !self.control.cancel.is_cancelled());
            if made.error.is_none() {
                self.last = made;
                return Ok(Response { protocol: sent.protocol, body });
            } else if !self.caller.wait_to_retry(&received, attempt, self.control) {
                break;
            }
            (step.replaces, step.labels) = (None, vec![Label::Live, Label::Driven, Label::Retry]);
        }
        Err(self
            .provider_error
            .clone()
            .filter(|_| !self.control.cancel.is_cancelled())
            .map_or(Ending::Cancelled, |reason| Ending::Failed { reason }))
    }
}
