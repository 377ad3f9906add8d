//! A fork in `model` mode: Retake is the agent, and its tools are the recorded results.
//!
//! It uses the same edits as any other run. The one difference is that it keeps each edited request
//! as its history, where an agent would send its unedited one again.

mod answers;
mod model;

use std::convert::Infallible;

use self::answers::RecordedAnswers;
use self::model::Model;
use super::model_rerun::ModelRerun;
use crate::base::error::{Error, Result};
use crate::protocol::{ReplyEdit, Response};
use crate::run::control::Control;
use crate::run::edits::EditSet;
use crate::run::outcome::Outcome;
use crate::run::output::{BranchWriter, steps};
use crate::run::recorded::{RecordedBranch, RecordedStep};
use crate::trace::*;

/// How the branch ends. It is the error of every step of the conversation.
struct End(Ending);

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self(Ending::Failed { reason: error.to_string() })
    }
}

/// What the model's side and the tools' side both write to.
struct ModelFork<'a> {
    recording: &'a RecordedBranch,
    control: &'a Control,
    writer: BranchWriter,
    edits: EditSet,
    /// The model call whose reply is being answered.
    last_call: Step,
}

impl ModelFork<'_> {
    fn interrupted(&self) -> End {
        End(self.control.interruption().unwrap_or(Ending::Cancelled))
    }
}

pub fn run(
    plan: &ModelRerun,
    recording: &RecordedBranch,
    mut writer: BranchWriter,
    control: &Control,
) -> Result<Outcome> {
    let mut model = Model::new(plan, recording)?;
    writer.open();
    let edits = plan.first.edits.clone();
    let last_call = Step::clone(&plan.first.call.step);
    let mut fork = ModelFork { recording, control, writer, edits, last_call };
    let Err(End(ending)) = converse(&mut fork, &mut model, plan);
    Ok(Outcome {
        responses: Vec::new(),
        applied: fork.edits.applied_counts(),
        secrets: fork.writer.secrets.masker.secrets(),
        masked_file: None,
        differences: Vec::new(),
        branch: fork.writer.finish(&ending)?,
        ending,
        divergence: None,
        replayed_calls: 0,
        inexact_calls: 0,
        live_calls: model.live_calls(),
        pinned_calls: 0,
        provider_error: model.last_error(),
        site: None,
        stale_reads: None,
        requests: Default::default(),
        variations: Default::default(),
    })
}

fn converse(fork: &mut ModelFork, model: &mut Model, plan: &ModelRerun) -> Result<Infallible, End> {
    let call = &plan.first.call;
    let mut answers =
        RecordedAnswers::new(plan.first_step, call.number, plan.first.request.clone());
    let (mut response, mut recorded_tools, mut last_words) = if plan.keeps_reply {
        let (response, tools) = recorded_reply(fork, call)?;
        (response, tools, answers.unheard_words(fork)?)
    } else {
        answers.write_steps_before(fork, call)?;
        (model.ask(fork, Some(&call.step))?, Vec::new(), None)
    };
    loop {
        let reply = response.decode();
        let mut recorded = std::mem::take(&mut recorded_tools).into_iter();
        let mut messages = Vec::new();
        for tool_call in reply.calls() {
            messages.push(answers.tool_result(fork, tool_call, recorded.next().flatten())?);
        }
        messages.extend(last_words.take());
        if messages.is_empty() && !reply.is_paused() {
            messages.push(answers.next_user_turn(fork)?);
        }
        model.extend(fork, &response, &messages)?;
        response = model.ask(fork, None)?;
    }
}

/// The reply of `call` with its edits, and the recorded step of each of its tool calls.
fn recorded_reply(
    fork: &mut ModelFork,
    call: &RecordedStep,
) -> Result<(Response, Vec<Option<RecordedStep>>)> {
    let trace = &fork.recording.trace;
    let edits = fork.edits.deliver_reply_edits(call.step.origin());
    let response = if edits.is_empty() {
        trace.response(&call.step)?
    } else {
        let (mut step, response) =
            steps::edited_reply(&mut fork.writer, trace, &call.step, &edits)?;
        fork.writer.add(&mut step);
        fork.last_call = step;
        response
    };
    let mut tools = fork.recording.tools_of(&call.step, response.decode().calls());
    for edit in &edits {
        if let ReplyEdit::Arguments { call, .. } = edit
            && let Some(tool) = tools.get_mut(*call)
        {
            *tool = None;
        }
    }
    Ok((response, tools))
}
