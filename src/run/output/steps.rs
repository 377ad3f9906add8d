//! Builds steps and stores their bodies, in the same way for every kind of run.

use std::borrow::Cow;

use bytes::Bytes;

use super::BranchWriter;
use crate::analysis::call_summary;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::protocol::{ReplyEdit, Request, Response, usage};
use crate::run::control::Warning;
use crate::run::edits::{EditSet, edit_reply};
use crate::run::net::{Received, Served, headers, urls};
use crate::run::recorded::RecordedBranch;
use crate::secrets::Masker;
use crate::store::Trace;
use crate::trace::*;

/// At a path with one of these, a `token` in the response is a credential.
const LOGIN_WORDS: [&str; 6] = ["login", "signin", "sign-in", "auth", "session", "token"];

/// A step for what a user said.
pub fn user_words(writer: &mut BranchWriter, agent: &str, words: &str) -> Step {
    let summary = one_line(words, SUMMARY_COLUMNS);
    Step { output: writer.put_text(words), summary, ..Step::new(Kind::User, "user", agent) }
}

/// A step for a call in the reply of `parent`, as yet without a result.
pub fn tool_call(writer: &mut BranchWriter, parent: &Step, call: &ToolCall) -> Step {
    let mut step = Step::new(Kind::Tool, &call.name, &parent.agent);
    step.parent = Some(parent.id);
    step.conversation.clone_from(&parent.conversation);
    step.call_id = Some(call.id.clone());
    step.status = Status::Open;
    set_arguments(writer, &mut step, &call.arguments);
    step
}

/// Arguments that are not JSON, as a model may write them, are kept as a string.
pub fn set_arguments(writer: &mut BranchWriter, step: &mut Step, arguments: &str) {
    let mut json = arguments.to_owned();
    if serde_json::from_str::<serde::de::IgnoredAny>(arguments).is_err() {
        json = ToolCall { arguments: json, ..ToolCall::default() }.parsed().to_string();
    }
    step.input = writer.put_bytes(json.as_bytes());
    let value: serde_json::Value = serde_json::from_str(&json).unwrap_or_default();
    // In a row of raw JSON, the keys and the start of a path leave no room for what matters.
    let is_crowded = json.len() > SUMMARY_COLUMNS || value.get("file_path").is_some();
    let summary = call_summary::of_coding_call(&step.name, &value);
    let summary = match summary {
        Some(summary) => summary,
        None if is_crowded => call_summary::of_value(&value),
        None => json,
    };
    step.summary = one_line(&summary, SUMMARY_COLUMNS);
}

/// Makes a tool's or a user's step hold the text that an edit gives it.
pub fn set_edited_output(writer: &mut BranchWriter, step: &mut Step, text: &str) {
    step.output = writer.put_text(text);
    step.status = Status::Ok;
    step.error = None;
    if step.kind == Kind::User {
        step.summary = one_line(text, SUMMARY_COLUMNS);
    }
    step.add(Label::Edited);
}

/// What stands for a recorded retrieval, if the run edits its documents.
pub fn edited_retrieval(
    writer: &mut BranchWriter,
    edits: &EditSet,
    trace: &Trace,
    recorded: &Step,
) -> Result<Option<Step>> {
    if !recorded.is_retrieval() {
        return Ok(None);
    }
    let Some(json) = edits.edited_retrieval(recorded.origin(), &trace.text(recorded.output)?)
    else {
        return Ok(None);
    };
    let mut step = recorded.stand_in();
    step.output = writer.put_bytes(json.as_bytes());
    step.agent_side.output = recorded.agent_output();
    step.summary = one_line(&json, SUMMARY_COLUMNS);
    step.add(Label::Edited);
    Ok(Some(step))
}

fn masked_header(masker: &mut Masker, name: &str, value: &str) -> String {
    if name == "set-cookie" {
        let (cookie, attributes) = value.split_at(value.find(';').unwrap_or(value.len()));
        let (name, value) = cookie.split_once('=').unwrap_or(("", cookie));
        format!("{name}={}{attributes}", masker.hide(value))
    } else if headers::may_be_secret(name) {
        masker.hide(value)
    } else {
        masker.mask_text(value)
    }
}

/// Completes a live call's step with what came back. Returns the masked body, and a model's reply.
pub fn end_call(
    writer: &mut BranchWriter,
    step: &mut Step,
    received: &Received,
) -> (Bytes, Option<Reply>) {
    let masker = &mut writer.secrets.masker;
    // The headers come first, because the body may repeat a cookie or a token.
    let headers = received
        .headers
        .iter()
        .map(|(name, value)| (name.clone(), masked_header(masker, name, value)));
    let headers: Vec<_> = headers.collect();
    let path = step.http.as_ref().map(|http| urls::endpoint(&http.path).to_lowercase());
    if path.is_some_and(|path| LOGIN_WORDS.iter().any(|word| path.contains(word))) {
        masker.learn_from_login(&received.body);
    }
    let body = match masker.mask_response(step.protocol, &received.body) {
        Cow::Borrowed(_) => received.body.clone(),
        Cow::Owned(masked) => {
            step.add(Label::Masked);
            masked.into()
        }
    };
    let failure = received.failure.as_deref().map(|failure| masker.mask_text(failure));
    if let Some(http) = &mut step.http {
        http.status = received.status;
        http.response_headers = headers;
    }
    let answered = received.status != 0;
    step.output = if answered { writer.put_bytes(&body) } else { None };
    step.duration_ms = Some(received.duration_ms);
    step.first_token_ms = received.first_byte_ms;
    step.status = Status::Ok;
    step.error = None;

    let protocol = if answered { step.protocol } else { None };
    let reply = protocol.map(|protocol| Response { protocol, body: body.clone() }.decode());
    if let Some(reply) = &reply {
        step.summary = reply.summary();
        step.version.clone_from(&reply.model);
        if step.usage.is_none() {
            step.usage = reply.usage;
            step.other_passes = reply.other_passes.clone();
        }
    } else if let Some(http) = &step.http
        && let Some((model, usage)) =
            usage::of_other_call(&http.path, &http.response_headers, &body)
    {
        step.version = Some(model);
        step.usage = Some(usage);
    }
    let first_failing_status = if step.protocol.is_some() { 300 } else { 400 };
    let provider_said = reply.as_ref().and_then(|reply| reply.error.clone());
    let error = match (received.status >= first_failing_status, provider_said) {
        (true, Some(said)) => Some(format!("HTTP {}: {said}", received.status)),
        (true, None) => Some(format!("HTTP {}", received.status)),
        (false, said) => failure.or(said),
    };
    if let Some(error) = error {
        step.summary = one_line(&error, SUMMARY_COLUMNS);
        step.fail(one_line(&error, 2000));
    }
    (body, reply)
}

/// Gives a live call the request that is sent in place of one that its provider refuses.
pub fn set_adapted_request(writer: &mut BranchWriter, step: &mut Step, request: &Request) {
    step.input = writer.put_request(&request.body, &[step.input]);
    if step.protocol.replace(request.protocol) != Some(request.protocol) {
        step.add(Label::Translated);
    }
    if let Some(http) = &mut step.http {
        http.path.clone_from(&request.path);
    }
}

/// Keeps the response that the agent got, where it is not the model's own.
pub fn set_agent_response(writer: &mut BranchWriter, step: &mut Step, served: &Served) {
    step.agent_side.output = writer.put_bytes(&served.body);
    let mut http = step.agent_side.http.take().or(step.http.clone()).unwrap_or_default();
    http.status = served.status;
    http.response_headers.clone_from(&served.headers);
    step.agent_side.http = Some(http);
}

/// Labels a live call, and warns once, if another model version answered than in the recording.
pub fn note_other_version(writer: &mut BranchWriter, step: &mut Step, recording: &RecordedBranch) {
    let Some((answered, recorded)) = step.version.clone().zip(recording.versions.get(&step.name))
    else {
        return;
    };
    if answered == *recorded {
        return;
    }
    step.add(Label::OtherVersion);
    let version = answered.clone();
    let recorded = recorded.clone();
    if writer.warnings.warn(Warning::OtherModelVersion { answered, recorded }) {
        writer.set_branch_attribute(attribute::OTHER_VERSION, version);
    }
}

/// A step that stands in for `recorded` with its reply edited, and that reply.
pub fn edited_reply(
    writer: &mut BranchWriter,
    trace: &Trace,
    recorded: &Step,
    edits: &[ReplyEdit],
) -> Result<(Step, Response)> {
    let was_answered = recorded.status == Status::Ok && recorded.output.is_some();
    let original = if was_answered { Some(trace.response(recorded)?) } else { None };
    let response = edit_reply(original, &trace.request(recorded)?, edits)?.value;
    let mut step = recorded.stand_in();
    step.output = writer.put_bytes(&response.body);
    step.summary = response.decode().summary();
    step.status = Status::Ok;
    step.error = None;
    step.mark(attribute::GIVEN_UP, false);
    step.mark(attribute::CANCELLED, false);
    step.agent_side.output = None;
    step.add(Label::Edited);
    for http in step.http.iter_mut().chain(&mut step.agent_side.http) {
        http.status = 200;
        http.response_headers = vec![("content-type".into(), response.content_type().into())];
    }
    Ok((step, response))
}
