//! Messages in the shape of OpenAI Chat, which training tools read.
//!
//! Unlike a translation for a live call, this mends nothing: no turn or result is made up.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::media::exported;
use crate::protocol::json_schema;
use crate::protocol::kinds::{is_unknown, plain_text};
use crate::protocol::pairing::{Pair, pairs};
use crate::trace::*;

/// The history with an id on each call and its result, which Gemini and Ollama do without.
fn with_ids(messages: &[Message]) -> Vec<Message> {
    let mut identified = messages.to_vec();
    for (index, message) in identified.iter_mut().enumerate() {
        identify_calls(&mut message.parts, index);
    }
    for Pair { call, result } in pairs(messages) {
        if let (Part::ToolCall(call), Part::ToolResult(result)) =
            (identified[call.0].parts[call.1].clone(), &mut identified[result.0].parts[result.1])
        {
            result.id = call.id;
        }
    }
    identified
}

/// `index` is that of the message which has these parts.
fn identify_calls(parts: &mut [Part], index: usize) {
    for (at, part) in parts.iter_mut().enumerate() {
        if let Part::ToolCall(call) = part
            && call.id.is_empty()
        {
            call.id = format!("call_{index}_{at}");
        }
    }
}

/// The text of the parts, with that of documents, search results and summaries.
fn all_text(parts: &[Part]) -> String {
    let text = |part: &Part| match part {
        Part::Text { text } => Some(text.clone()),
        Part::Other { kind, value } => plain_text(kind, value),
        _ => None,
    };
    parts.iter().filter_map(text).collect::<Vec<_>>().join("\n")
}

/// Adds `left_out` to `example`, if it lacks parts of types that Retake does not know.
pub(super) fn add_left_out(example: &mut Value, context: &Context, replies: &[&Reply]) {
    let in_history = context.messages.iter().flat_map(|message| &message.parts);
    let mut kinds = BTreeSet::new();
    for part in in_history.chain(replies.iter().flat_map(|reply| &reply.parts)) {
        match part {
            Part::Other { kind, .. } => {
                kinds.insert(kind);
            }
            Part::ToolResult(result) => kinds.extend(result.media.iter().map(|it| &it.mime)),
            _ => {}
        }
    }
    kinds.extend(context.params.keys());
    kinds.retain(|kind| is_unknown(kind));
    if !kinds.is_empty() {
        example["left_out"] = json!(kinds);
    }
}

/// The system prompt, then the history.
pub(super) fn prompt(context: &Context) -> Vec<Value> {
    let system = context.system.iter().filter(|text| !text.is_empty());
    let mut out: Vec<_> = system.map(|text| json!({"role": "system", "content": text})).collect();
    // Some APIs list a reply's thinking, text and calls as separate items.
    let one_reply = |a: &Message, b: &Message| {
        (a.role, b.role) == (Role::Assistant, Role::Assistant)
            && a.name == b.name
            && (b.text().is_empty() || a.text().is_empty())
    };
    for turn in with_ids(&context.messages).chunk_by(one_reply) {
        let parts: Vec<_> = turn.iter().flat_map(|message| message.parts.clone()).collect();
        let Some(first) = turn.first() else { continue };
        for result in results_of(&parts) {
            out.push(json!({"role": "tool", "tool_call_id": result.id, "content": result.text}));
        }
        let mut message = match first.role {
            Role::Assistant if parts.iter().all(is_left_out) && !parts.is_empty() => continue,
            Role::Assistant => assistant(&parts),
            role => match user_or_system(role, &parts) {
                Some(message) => message,
                None => continue,
            },
        };
        if let Some(name) = &first.name {
            message["name"] = name.as_str().into();
        }
        out.push(message);
    }
    out
}

fn is_left_out(part: &Part) -> bool {
    matches!(part, Part::Other { kind, value } if plain_text(kind, value).is_none())
}

fn user_or_system(role: Role, parts: &[Part]) -> Option<Value> {
    let media = parts.iter().flat_map(|part| match part {
        Part::Media(media) => std::slice::from_ref(media),
        Part::ToolResult(result) => &result.media,
        _ => &[],
    });
    let media = media.filter(|media| !is_unknown(&media.mime));
    let media: Vec<_> = media.map(attachment).collect();
    let text = all_text(parts);
    let content = match (media.is_empty(), text.is_empty()) {
        (true, true) if results_of(parts).next().is_some() => return None,
        (true, true) if parts.iter().all(is_left_out) => return None,
        (true, _) => text.into(),
        (false, true) => Value::Array(media),
        (false, false) => {
            [json!({"type": "text", "text": text})].into_iter().chain(media).collect()
        }
    };
    Some(json!({"role": if role == Role::System { "system" } else { "user" }, "content": content}))
}

fn attachment(media: &Media) -> Value {
    let media = exported(media);
    let url = if media.data.is_empty() { media.reference.clone() } else { media.data_url() };
    match (media.mime.starts_with("image"), media.data.is_empty()) {
        (true, _) => json!({"type": "image_url", "image_url": {"url": url}}),
        (false, true) => json!({"type": "file", "file": {"file_id": url}}),
        (false, false) => json!({"type": "file", "file": {"file_data": url}}),
    }
}

/// The message for the reply to `context`.
pub(super) fn reply(reply: &Reply, context: &Context) -> Value {
    let mut parts = reply.parts.clone();
    identify_calls(&mut parts, context.messages.len());
    assistant(&parts)
}

fn assistant(parts: &[Part]) -> Value {
    let call = |call: &ToolCall| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        json!({"id": call.id, "type": "function", "function": function})
    };
    let text = all_text(parts);
    let calls: Vec<_> = calls_of(parts).map(call).collect();
    if calls.is_empty() {
        return json!({"role": "assistant", "content": text});
    }
    let content = Some(text).filter(|text| !text.is_empty());
    json!({"role": "assistant", "content": content, "tool_calls": calls})
}

/// Adds `tools` to `example`, if the model was given any that the agent runs.
pub(super) fn add_tools(example: &mut Value, context: &Context) {
    let define = |tool: &ToolDef| {
        let mut function = json!({"name": tool.name, "description": tool.description});
        if !tool.schema.is_null() {
            function["parameters"] = json_schema(tool.schema.clone());
        }
        json!({"type": "function", "function": function})
    };
    let real = context.tools.iter().filter(|tool| !tool.server && !tool.inferred);
    let tools: Vec<_> = real.map(define).collect();
    if !tools.is_empty() {
        example["tools"] = tools.into();
    }
}
