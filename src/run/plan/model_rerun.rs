//! How a fork in `model` mode starts: from a recorded request, or from a recorded reply.

use super::fork_edits::ForkEdits;
use super::preview::Preview;
use crate::base::error::{Error, Result};
use crate::base::own_key;
use crate::protocol::{Request, Rewritten};
use crate::run::conversation::tracker::Link;
use crate::run::edits::*;
use crate::run::net::providers::{Choice, Destination};
use crate::run::net::urls::upstream_for;
use crate::run::recorded::{RecordedBranch, RecordedStep};
use crate::secrets::Masker;
use crate::trace::*;

/// The recorded call that a fork goes on from, with the fork's edits bound to its request.
#[derive(Clone)]
pub struct FirstCall {
    pub call: RecordedStep,
    pub request: Request,
    pub edits: EditSet,
    /// The provider for a log, which does not say where its calls went.
    pub fallback: Option<Choice>,
    context: Context,
}

/// What `step` gave, with what tells it from the like steps of its turn.
fn output_of<'a>(recording: &RecordedBranch, step: &'a RecordedStep, text: &'a str) -> Output<'a> {
    let RecordedStep { number, step } = step;
    let is_in_turn = |it: &RecordedStep| it.step.kind != Kind::Model || it.step.agent != step.agent;
    let is_twin = |it: &RecordedStep| {
        (it.step.kind, &it.step.agent, &it.step.call_id) == (step.kind, &step.agent, &step.call_id)
    };
    let is_identical =
        |it: &RecordedStep| recording.trace.text(it.step.output).is_ok_and(|it| it == text);
    let later = || recording.after(*number).take_while(is_in_turn).filter(is_twin);
    let earlier = (1..*number).rev().filter_map(|number| recording.get(number));
    Output {
        text,
        is_result: step.kind == Kind::Tool,
        call_id: step.call_id.as_deref(),
        later_twins: later().count(),
        identical_later: later().filter(is_identical).count(),
        identical_earlier: earlier
            .take_while(is_in_turn)
            .filter(is_twin)
            .filter(is_identical)
            .count(),
    }
}

fn not_found(why: NotFound, edited: usize, call: usize) -> Error {
    let problem = match why {
        NotFound::Absent => "does not hold the text of",
        NotFound::Ambiguous => "holds in several places the text of",
    };
    Error::new(format!("the next model call, step {call}, {problem} step {edited}"))
        .hint(format!("edit what it does hold: `retake show FILE {call}`, then --message"))
}

impl FirstCall {
    /// The first call that sees the fork's edits. There is none if they are in a reply, or come
    /// after the last call.
    pub fn of(recording: &RecordedBranch, fork: &ForkEdits) -> Result<Option<Self>> {
        let Some(first) = recording.get(fork.first_step) else { return Ok(None) };
        let call = match first.step.kind {
            Kind::Model => Some(first).filter(|first| fork.asked_again == Some(first.number)),
            Kind::Event if let Some(reader) = fork.first_reader => recording.get(reader),
            _ => recording.next_call(&first),
        };
        call.map(|call| Self::at(recording, fork, call)).transpose()
    }

    fn at(recording: &RecordedBranch, fork: &ForkEdits, call: RecordedStep) -> Result<Self> {
        let (request, context) = recording.trace.whole_request(&call.step)?;
        let mut edits = EditSet::default();
        let link = Link::alone(&context);
        let mut previous = None;
        for edit in &fork.own {
            let id = edits.add(edit.clone());
            let edited = recording.standing_for(edit.step.origin());
            let Some(edited) =
                edited.filter(|it| it.number < call.number && edit.output_text().is_some())
            else {
                continue;
            };
            let previous = previous.get_or_insert_with(|| {
                recording.call_before(&call).and_then(|it| recording.trace.context(&it.step).ok())
            });
            let text = recording.trace.text(edited.step.output)?;
            match find_output(
                &output_of(recording, &edited, &text),
                &context,
                &link.items,
                previous.as_ref(),
            ) {
                Ok(Place { item, span: Some(span) }) => edits.bind_span(id, link.ids[item], span),
                Ok(Place { item, span: None }) => {
                    edits.bind_item(id, (link.ids[item], &link.items[item]), &context)
                }
                Err(_) if edit.by_content => {}
                Err(why) => return Err(not_found(why, edited.number, call.number)),
            }
        }
        let agent = &call.step.agent;
        let turn = recording.turns_before(&call.step, call.number);
        edits.bind_call(
            &CallPlace { agent, turn, origin: Some(call.step.origin()) },
            &context,
            &link,
        );
        Ok(Self { call, request, edits, fallback: None, context })
    }

    fn effect(&self) -> Effect {
        let mut effect =
            self.edits.effect(&self.call.step.agent, &self.context, &Link::alone(&self.context));
        if let Some(fallback) = &self.fallback {
            effect.choose(fallback.clone());
        }
        effect
    }

    fn rewritten(&self) -> Result<Rewritten<Request>> {
        rewrite(&self.request, &self.effect(), usize::MAX)
    }

    /// What the rewrite drops, and what the model saw that the trace does not hold.
    pub fn losses(&self) -> Result<Vec<String>> {
        let losses = self.rewritten()?.losses;
        let mut texts: Vec<_> = losses.iter().map(ToString::to_string).collect();
        // A translation names the missing parts itself.
        if !losses.iter().any(|loss| loss.kind == crate::protocol::LossKind::NotInTrace) {
            texts.extend(self.context.missing.iter().cloned());
        }
        Ok(texts)
    }
}

/// A fork in `model` mode, ready to run.
pub struct ModelRerun {
    pub first: FirstCall,
    /// The number of the first step that is not the parent's.
    pub first_step: usize,
    /// The first call is not made again: its recorded reply, edited or not, is continued.
    pub keeps_reply: bool,
    /// Where live calls go. A fork of a log has none if it ends with its edited reply.
    pub to: Option<Destination>,
    pub max_calls: usize,
}

fn check_needs_no_program(fork: &ForkEdits) -> Result<()> {
    for edit in fork.own.iter().filter(|edit| !edit.by_content) {
        let why = match edit.change {
            Change::State(_) => "a state is the program's",
            Change::Args(_) if edit.call_in_reply().is_none() => {
                "no reply holds this call as a tool call"
            }
            _ => continue,
        };
        return Err(Error::new(format!("{why}, and in model mode no program runs"))
            .hint("fork with --mode agent, or edit what the model saw"));
    }
    Ok(())
}

/// The call whose reply is the step with this number, or is answered by it.
fn call_to_continue(recording: &RecordedBranch, number: usize) -> Result<RecordedStep> {
    let nothing = || Error::new("no model call follows this step").hint("fork at an earlier step");
    let first = recording.get(number).ok_or_else(nothing)?;
    if first.step.kind == Kind::Model {
        return Ok(first);
    }
    let caller = recording.caller_of(&first)?.map(|(caller, _)| caller);
    caller.or_else(|| recording.answered_in_words(&first)).ok_or_else(nothing)
}

/// Where the call went, or the same API at `upstream`.
fn recorded_destination(
    step: &Step,
    upstream: Option<&str>,
    masker: &Masker,
) -> Result<Option<Destination>> {
    let Some((http, protocol)) = step.http.as_ref().zip(step.protocol) else { return Ok(None) };
    let url = match upstream {
        Some(upstream) => upstream_for(upstream, protocol, &http.path)?,
        None => String::from_utf8_lossy(&masker.restore(http.upstream.as_bytes()).0).into_owned(),
    };
    Destination::recorded(step, &url)
}

impl ModelRerun {
    pub fn new(
        recording: &RecordedBranch,
        fork: &ForkEdits,
        upstream: Option<&str>,
        masker: &Masker,
        preview: &mut Preview,
    ) -> Result<Self> {
        check_needs_no_program(fork)?;
        let (mut first, keeps_reply) = match FirstCall::of(recording, fork)? {
            Some(first) => (first, false),
            None => (
                FirstCall::at(recording, fork, call_to_continue(recording, fork.first_step)?)?,
                true,
            ),
        };
        first.request = first.request.in_foreground();
        let step = first.call.step.clone();
        let ends_at_once = fork.own.iter().any(|edit| matches!(edit.change, Change::Reply(_)))
            && recording.next_words(&step, first.call.number).is_none();
        if first.call.is_logged_call() && first.effect().moved.is_none() && !ends_at_once {
            if step.name.is_empty() || step.name == UNKNOWN_MODEL {
                return Err(Error::new("the log does not name the model")
                    .hint("choose one with --model PROVIDER/NAME"));
            }
            first.fallback = Some(Choice::new(&step.name, None, upstream)?);
        }
        let to = match first.effect().moved {
            Some(to) => Some(to),
            None => recorded_destination(&step, upstream, masker)?,
        };
        let request = first.rewritten()?.value;
        if !ends_at_once {
            request.check_adds_to_no_thread()?;
            let moved = fork.own.iter().filter_map(|edit| edit.choice()?.moved.as_ref());
            for to in to.iter().chain(moved) {
                to.check_key()?;
                preview.add_upstream(to.describe());
            }
        }
        let body = request.body;
        let (restored, unknown) = masker.restore(&body);
        if *restored != body {
            preview.warn("masked secrets are put back, and sent".into());
        }
        if !ends_at_once && let Some(secret) = masker.missing_in_binary(&body) {
            let problem =
                format!("the request has a file that is broken without the secret of {secret}");
            return Err(Error::new(problem).hint(format!(
                "fork with --mode agent, which sends the agent's own copy, or set {} to the key \
                 of whoever recorded it",
                own_key::VARIABLE
            )));
        }
        for secret in unknown {
            preview.warn(format!(
                "{secret} is sent as it is: the secret that it stands for is not in the environment"
            ));
        }
        preview.losses = first.losses()?;
        Ok(Self {
            first,
            first_step: fork.first_step,
            keeps_reply,
            to,
            max_calls: preview.max_calls,
        })
    }
}
