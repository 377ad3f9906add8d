//! How a fork in `model` mode starts: from a recorded request, or from a recorded reply.

use super::edits::Point;
use super::preview::Preview;
use crate::base::error::{Error, Result};
use crate::protocol::{Request, RequestEdit, Rewritten};
use crate::run::conversation::items::{Item, Sort, items};
use crate::run::net::providers::{Choice, Destination};
use crate::run::net::urls::upstream_for;
use crate::run::replay::rewrite::rewrite;
use crate::run::replay::rules::{Effect, Rule};
use crate::run::replay::script::{Recorded, Script};
use crate::secrets::Masker;
use crate::trace::*;

/// A recorded call, and what the fork's edits up to it do to its request.
pub struct Redo {
    pub call: Recorded,
    pub request: Request,
    pub effect: Effect,
    missing: Vec<String>,
}

/// Where in `context` a tool's result or a user's words are, and the edit that replaces them.
fn replacement(
    script: &Script,
    edited: &Recorded,
    context: &Context,
    new: &str,
) -> Result<Option<RequestEdit>> {
    let (step, items) = (&edited.step, items(context));
    let old = script.trace.text(step.output)?;
    let edit = |item: &Item, text: String| RequestEdit::PartText {
        message: item.at.0,
        part: item.at.1,
        text,
    };
    // Of several that are alike, this one is as far from the end as it has such steps after it.
    let later = script
        .after(edited.number)
        .take_while(|other| other.step.kind != Kind::Model || other.step.agent != step.agent);
    let twins: Vec<_> = later
        .filter(|other| {
            other.step.kind == step.kind
                && other.step.agent == step.agent
                && other.step.call_id == step.call_id
        })
        .collect();
    let identical = twins
        .iter()
        .filter(|twin| script.trace.text(twin.step.output).is_ok_and(|text| text == old))
        .count();
    let id = step.call_id.as_deref().unwrap_or_default();
    let answers = |item: &&Item| matches!(item.part(context), Some(Part::ToolResult(result)) if step.kind == Kind::Tool && (result.id == id || result.id.is_empty()));
    let is_same = |item: &&Item| item.text(context) == Some(&old);
    let heard = || items.iter().rev().filter(|item| item.key.sort != Sort::Replied);
    let whole =
        heard().filter(answers).filter(is_same).nth(identical).or_else(|| {
            heard().filter(answers).filter(|_| step.call_id.is_some()).nth(twins.len())
        });
    if let Some(item) = whole.or_else(|| heard().filter(is_same).nth(identical)) {
        return Ok(Some(edit(item, new.into())));
    }
    let around = |item: &Item| {
        let (before, after) =
            item.text(context).filter(|_| !old.trim().is_empty())?.rsplit_once(&old)?;
        Some(edit(item, format!("{before}{new}{after}")))
    };
    Ok(heard().find_map(around))
}

/// What an edit of a model step does to the request, whose messages are as the user saw them.
pub fn add_request_edit(effect: &mut Effect, index: usize, rule: &Rule) {
    let edit = match &rule.change {
        Change::Message { number, text } => {
            Some(RequestEdit::MessageText { message: number - 1, text: text.clone() })
        }
        Change::Drop { number } => Some(RequestEdit::Drop { message: number - 1 }),
        change => Rule::agent_edit(change),
    };
    effect.choose(rule.choice.clone());
    effect.rules.extend((edit.is_some() || rule.choice.is_some()).then_some(index));
    effect.edits.extend(edit);
}

impl Redo {
    /// The first call that sees the fork's edits. There is none if they are in a reply, or come
    /// after the last call.
    pub fn of(script: &Script, point: &Point) -> Result<Option<Self>> {
        let Some(first) = script.get(point.anchor) else { return Ok(None) };
        let call = match first.step.kind {
            Kind::Model => Some(first.clone()).filter(|_| point.trigger == Some(first.number)),
            _ => script.next_call(&first),
        };
        call.map(|call| Self::at(script, point, call)).transpose()
    }

    fn at(script: &Script, point: &Point, call: Recorded) -> Result<Self> {
        let (request, context) = script.trace.whole_request(&call.step)?;
        let mut effect = Effect::default();
        for (index, rule) in point.rules.iter().enumerate().filter(|(_, rule)| rule.own) {
            let Some(edited) = script
                .standing_for(rule.step.origin())
                .filter(|edited| edited.number <= call.number)
            else {
                continue;
            };
            match &rule.change {
                Change::Result(text) | Change::Text(text) => {
                    let edit = replacement(script, &edited, &context, text)?;
                    if edit.is_none() && !rule.loose {
                        return Err(Error::new(format!(
                            "the next model call, step {}, does not hold the text of step {}",
                            call.number, edited.number
                        ))
                        .hint(format!(
                            "edit what it does hold: `retake show FILE {}`, then --message",
                            call.number
                        )));
                    }
                    effect.rules.extend(edit.as_ref().map(|_| index));
                    effect.edits.extend(edit);
                }
                _ if edited.number == call.number => add_request_edit(&mut effect, index, rule),
                _ => {}
            }
        }
        Ok(Self { call, request, effect, missing: context.missing })
    }

    /// Its losses include what the model saw and the trace does not hold.
    pub fn rewritten(&self) -> Result<Rewritten<Request>> {
        let mut rewritten = rewrite(&self.request, &self.effect, usize::MAX)?;
        for what in &self.missing {
            if !rewritten.losses.iter().any(|loss| loss.text.contains(what)) {
                let kind = crate::protocol::LossKind::NotInTrace;
                rewritten.losses.push(crate::protocol::Loss { kind, text: what.clone() });
            }
        }
        Ok(rewritten)
    }
}

pub struct Opening {
    pub redo: Redo,
    /// The call is not made again: its recorded reply, edited or not, is continued.
    pub keeps_reply: bool,
    /// Absent for a log, if the fork ends with its edited reply.
    pub to: Option<Destination>,
}

impl Opening {
    pub fn new(
        script: &Script,
        point: &Point,
        upstream: Option<&str>,
        masker: &Masker,
        preview: &mut Preview,
    ) -> Result<Self> {
        let needs_agent = |what: &str| {
            Error::new(format!("{what}, and in model mode no program runs"))
                .hint("fork with --mode agent, or edit what the model saw")
        };
        for rule in point.rules.iter().filter(|rule| !rule.loose) {
            match rule.change {
                Change::State(_) => return Err(needs_agent("a state is the program's")),
                Change::Args(_) if rule.in_reply.is_none() => {
                    return Err(needs_agent("no reply holds this call as a tool call"));
                }
                _ => {}
            }
        }
        let (mut redo, keeps_reply) = match Redo::of(script, point)? {
            Some(redo) => (redo, false),
            None => {
                let first = script.get(point.anchor);
                let caller = first
                    .as_ref()
                    .map(|first| script.caller_of(first))
                    .transpose()?
                    .flatten()
                    .map(|(caller, _)| caller)
                    .or_else(|| script.answered_in_words(first.as_ref()?));
                let call = first.filter(|first| first.step.kind == Kind::Model).or(caller);
                let nothing = || {
                    Error::new("no model call follows this step").hint("fork at an earlier step")
                };
                (
                    Redo::at(
                        script,
                        &Point {
                            rules: point
                                .rules
                                .iter()
                                .map(|rule| Rule {
                                    own: rule.change.kind() == Kind::Model,
                                    ..rule.clone()
                                })
                                .collect(),
                            ..*point
                        },
                        call.ok_or_else(nothing)?,
                    )?,
                    true,
                )
            }
        };
        redo.request = redo.request.in_foreground();
        let step = redo.call.step.clone();
        let ends_at_once = point.rules.iter().any(|rule| matches!(rule.change, Change::Reply(_)))
            && next_words(script, &step.agent, redo.call.number).is_none();
        if step.http.is_none() && redo.effect.moved.is_none() && !ends_at_once {
            if step.name.is_empty() || step.name == UNKNOWN_MODEL {
                return Err(Error::new("the log does not name the model")
                    .hint("choose one with --model PROVIDER/NAME"));
            }
            redo.effect.choose(Some(Choice::new(&step.name, None, upstream)?));
        }
        let recorded = || {
            let Some((http, protocol)) = step.http.as_ref().zip(step.protocol) else {
                return Ok(None);
            };
            let own = || {
                Ok(String::from_utf8_lossy(&masker.restore(http.upstream.as_bytes()).0)
                    .into_owned())
            };
            Destination::recorded(
                &step,
                &upstream
                    .map_or_else(own, |upstream| upstream_for(upstream, protocol, &http.path))?,
            )
        };
        let to = redo.effect.moved.clone().map_or_else(recorded, |to| Ok(Some(to)))?;

        if !ends_at_once {
            let moved = point.rules.iter().filter_map(|rule| rule.choice.as_ref()?.moved.as_ref());
            for to in to.iter().chain(moved) {
                to.check_key()?;
                preview.add_upstream(to.describe());
            }
        }
        let first = redo.rewritten()?;
        let (restored, unknown) = masker.restore(&first.value.body);
        if *restored != first.value.body {
            preview.warn("masked secrets are put back from your environment, and sent".into());
        }
        for secret in unknown {
            preview.warn(format!(
                "{secret} is sent as it is: the secret that it stands for is not in the environment"
            ));
        }
        preview.losses = first.losses.iter().map(ToString::to_string).collect();
        Ok(Self { redo, keeps_reply, to })
    }
}

/// The next turn of the user's in the conversation of `agent`: the call that heard it, and its steps.
pub fn next_words(script: &Script, agent: &str, after: usize) -> Option<(usize, Vec<Recorded>)> {
    let calls = script
        .model_calls_after(after)
        .filter(|call| call.step.agent == agent && !call.step.has(Label::Retry));
    let mut turns = calls
        .take_while(|call| call.step.previous.is_some())
        .map(|call| (call.number, script.words_for(call.number).collect::<Vec<_>>()));
    turns.find(|(_, words)| !words.is_empty())
}
