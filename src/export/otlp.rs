//! `otlp`: OpenTelemetry spans in OTLP's JSON encoding, with the GenAI conventions' attributes.
//!
//! A run and its forks are one OpenTelemetry trace. What the conventions have no name for is under
//! `retake.*`, so that an import gives the same steps.

use std::io::Write;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::media::exported;
use super::{Selection, write_error};
use crate::base::error::Result;
use crate::protocol;
use crate::protocol::json::Fields;
use crate::protocol::kinds::{is_unknown, system_blocks};
use crate::store::Trace;
use crate::trace::*;

/// A larger export is several requests, one a line, as the collector's file exporter writes them.
const REQUEST_BYTES: usize = 64 << 20;
const INTERNAL: u8 = 1;
const CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;
/// The conventions give each setting a type, whichever way the request wrote its number.
const REAL_SETTINGS: [&str; 5] =
    ["temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty"];
const WHOLE_SETTINGS: [&str; 2] = ["max_tokens", "seed"];

struct Requests<'a> {
    out: &'a mut dyn Write,
    /// The bytes in the request that is open.
    bytes: usize,
}

impl Requests<'_> {
    fn open(&mut self) -> std::io::Result<()> {
        let resource = json!({"attributes": attributes(json!({"service.name": "retake"}))});
        let scope = json!({"name": "retake", "version": env!("CARGO_PKG_VERSION")});
        self.bytes = 0;
        write!(
            self.out,
            r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"scope":{scope},"spans":["#
        )
    }

    fn close(&mut self) -> std::io::Result<()> {
        writeln!(self.out, "]}}]}}]}}")
    }

    fn add(&mut self, span: &Value) -> std::io::Result<()> {
        if self.bytes > REQUEST_BYTES {
            self.close()?;
            self.open()?;
        }
        let text = format!("{}{span}", if self.bytes > 0 { "," } else { "" });
        self.bytes += text.len();
        self.out.write_all(text.as_bytes())
    }
}

/// Where a branch's spans went.
struct Written {
    root: BranchId,
    /// The span of each of its steps, in order.
    spans: Vec<String>,
}

pub(super) fn write(selection: &Selection, out: &mut dyn Write) -> Result<()> {
    let trace = &selection.trace;
    let mut requests = Requests { out, bytes: 0 };
    requests.open().map_err(write_error)?;
    let mut written: HashMap<BranchId, Written> = HashMap::default();
    let mut order = 0_u64;
    for branch in selection.each_branch() {
        let base =
            branch.fork.as_ref().and_then(|fork| Some((written.get(&fork.parent)?, fork.shared)));
        let root = base.map_or(branch.id, |(parent, _)| parent.root);
        let mut spans: Vec<String> = match base {
            Some((parent, shared)) => parent.spans.iter().take(shared).cloned().collect(),
            None => Vec::new(),
        };
        let trace_id = id(trace, 32, &root.to_string());
        let branch_span = id(trace, 16, &branch.id.to_string());
        let timeline = trace.timeline(branch.id);
        let shared = spans.len();
        let mut first = None;
        let mut clock = branch.created;
        let mut last = clock;
        for (number, step) in trace.steps(&timeline).skip(shared) {
            let (name, mut facts) = describe(trace, &step)?;
            order += 1;
            facts.put("retake.order", order);
            if base.is_some() && number == shared + 1 {
                facts.put("retake.fork", branch.name.as_str());
                facts.put("retake.fork.after", spans.last().cloned());
            }
            let start = step.started.unwrap_or(clock);
            clock = start.saturating_add_unsigned(step.duration_ms.unwrap_or_default());
            last = if first.is_none() { clock } else { last.max(clock) };
            first = Some(first.unwrap_or(start).min(start));
            // A sub-agent's spans lie within the tool that started it. A tool does not lie within a call.
            let above = std::iter::successors(step.parent, |above| trace.step(*above).parent);
            let tool = above.take(2).find(|above| trace.step(*above).kind == Kind::Tool);
            let parent = tool.and_then(|tool| spans.get(timeline.number_of(tool)? - 1));
            let span_id = id(trace, 16, &format!("{} {number}", branch.id));
            let mut span = span(
                &name,
                [&trace_id, &span_id, parent.unwrap_or(&branch_span)],
                [start, clock],
                facts,
            );
            span.put("kind", if step.kind == Kind::Model { CLIENT } else { INTERNAL });
            if step.status == Status::Error {
                span.put("status", json!({"code": STATUS_ERROR, "message": step.error.as_deref().unwrap_or_default()}));
            }
            requests.add(&span).map_err(write_error)?;
            spans.push(span_id);
        }
        let facts = json!({
            "gen_ai.operation.name": "invoke_agent",
            "retake.branch": branch.name,
            "retake.order": order,
            "retake.task": branch.task,
            "retake.passed": branch.passed,
        });
        let above = if base.is_some() { id(trace, 16, &root.to_string()) } else { String::new() };
        let name = format!("invoke_agent {}", branch.name);
        let times = [first.unwrap_or(last), last];
        requests
            .add(&span(&name, [&trace_id, &branch_span, &above], times, facts))
            .map_err(write_error)?;
        written.insert(branch.id, Written { root, spans });
    }
    requests.close().map_err(write_error)
}

/// The id of a trace or a span. It is the same in each export of a trace, and differs between
/// traces.
fn id(trace: &Trace, digits: usize, seed: &str) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&trace.salt()).update(&digits.to_be_bytes()).update(seed.as_bytes());
    hasher.finalize().to_hex()[..digits].into()
}

fn span(name: &str, [trace, id, parent]: [&str; 3], millis: [i64; 2], facts: Value) -> Value {
    let [start, end] = millis.map(|millis| millis.max(0).saturating_mul(1_000_000).to_string());
    json!({
        "traceId": trace,
        "spanId": id,
        "parentSpanId": parent,
        "name": name,
        "kind": INTERNAL,
        "startTimeUnixNano": start,
        "endTimeUnixNano": end,
        "attributes": attributes(facts),
    })
}

fn attributes(facts: Value) -> Value {
    let Value::Object(facts) = facts else { return json!([]) };
    let known = facts.into_iter().filter(|(_, value)| !value.is_null());
    known.map(|(key, value)| json!({"key": key, "value": any_value(value)})).collect()
}

fn any_value(value: Value) -> Value {
    match value {
        Value::Bool(flag) => json!({"boolValue": flag}),
        Value::Number(whole) if whole.is_i64() => json!({"intValue": whole.to_string()}),
        Value::Number(number) => json!({"doubleValue": number}),
        Value::Array(items) => {
            json!({"arrayValue": {"values": items.into_iter().map(any_value).collect::<Value>()}})
        }
        other => json!({"stringValue": value_text(&other)}),
    }
}

/// A step's span name and attributes.
fn describe(trace: &Trace, step: &Step) -> Result<(String, Value)> {
    let text = |body: Option<BodyId>| body.map(|_| trace.text(body)).transpose();
    let (name, mut facts) = match step.kind {
        Kind::Model => (format!("chat {}", step.name), model_call(trace, step)?),
        Kind::Tool => {
            let facts = json!({
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": step.name,
                "gen_ai.tool.call.id": step.call_id,
                "gen_ai.tool.call.arguments": text(step.input)?,
                "gen_ai.tool.call.result": text(step.output)?,
            });
            (format!("execute_tool {}", step.name), facts)
        }
        kind => {
            let facts = json!({"retake.step.kind": kind, "retake.step.value": text(step.output)?});
            (step.name.clone(), facts)
        }
    };
    facts.put("gen_ai.agent.name", step.agent.as_str());
    if let Some(name) = &step.conversation {
        // Other tools join the spans of one id across runs, and every run has an `unnamed-1`.
        let key = if is_named_conversation(name) {
            "gen_ai.conversation.id"
        } else {
            "retake.conversation"
        };
        facts.put(key, name.as_str());
    }
    facts.put("retake.step.untimed", step.started.is_none().then_some(true));
    facts.put("retake.step.open", (step.status == Status::Open).then_some(true));
    Ok((name, facts))
}

fn model_call(trace: &Trace, step: &Step) -> Result<Value> {
    // A request that is lost to damage is an error, but one that is not JSON was still a call.
    if let Some(body) = step.input {
        trace.pieces(body)?;
    }
    let context = trace.context(step).unwrap_or_default();
    let reply = trace.reply(step)?.unwrap_or_default();
    let reason = reply.stop.as_ref().map(|stop| match stop {
        Stop::End => "stop",
        Stop::ToolUse => "tool_call",
        Stop::Filtered => "content_filter",
        other => other.as_str(),
    });
    let mut answer = message(&Message::new(Role::Assistant, reply.parts.clone()));
    answer.put("finish_reason", reason.unwrap_or_default());
    let encoded = |list: Vec<Value>| (!list.is_empty()).then(|| Value::from(list).to_string());
    let system = context.system.iter().map(Part::text).chain(system_blocks(&context));
    let system = system.map(|it| part(&it)).collect();
    let provider = step.protocol.map_or("unknown", |it| protocol::describe(it).otel_provider);
    let count = |pick: fn(Usage) -> u64| step.usage.map(pick).filter(|count| *count > 0);
    let mut facts = json!({
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": step.name,
        "gen_ai.response.model": step.version,
        "gen_ai.response.id": reply.id,
        "gen_ai.response.finish_reasons": reason.map(|reason| [reason]),
        "gen_ai.system_instructions": encoded(system),
        "gen_ai.tool.definitions": encoded(context.tools.iter().map(tool).collect()),
        "gen_ai.input.messages": encoded(context.messages.iter().map(message).collect()),
        "gen_ai.output.messages": encoded(vec![answer]),
        "gen_ai.usage.input_tokens": step.usage.map(|usage| usage.input),
        "gen_ai.usage.output_tokens": step.usage.map(|usage| usage.output),
        "gen_ai.usage.cache_read.input_tokens": count(|usage| usage.cache_read),
        "gen_ai.usage.cache_creation.input_tokens": count(|usage| usage.cache_write),
        "gen_ai.usage.reasoning.output_tokens": count(|usage| usage.reasoning),
        "retake.missing": Some(&context.missing).filter(|missing| !missing.is_empty()),
    });
    let settings = Value::Object(crate::protocol::named_settings(&context));
    for name in REAL_SETTINGS {
        facts.put(&format!("gen_ai.request.{name}"), settings[name].as_f64());
    }
    for name in WHOLE_SETTINGS {
        facts.put(&format!("gen_ai.request.{name}"), settings[name].as_i64());
    }
    Ok(facts)
}

fn tool(tool: &ToolDef) -> Value {
    if tool.server {
        return tool.schema.clone();
    }
    let mut definition = crate::protocol::parts::write_function(tool, "parameters");
    definition.put("type", "function");
    if tool.inferred {
        definition.put("inferred", true);
    }
    definition
}

fn message(message: &Message) -> Value {
    let mut written =
        json!({"role": message.role, "parts": message.parts.iter().map(part).collect::<Value>()});
    if let Some(name) = &message.name {
        written.put("name", name.as_str());
    }
    written
}

fn part(part: &Part) -> Value {
    match part {
        Part::Text { text } => json!({"type": "text", "content": text}),
        Part::Thinking { text, .. } => json!({"type": "reasoning", "content": text}),
        Part::ToolCall(ToolCall { id, name, arguments }) => {
            json!({"type": "tool_call", "id": id, "name": name, "arguments": arguments})
        }
        Part::ToolResult(result) => {
            let mut response = Value::from(result.text.as_str());
            if !result.media.is_empty() {
                let text = self::part(&Part::text(&result.text));
                response = std::iter::once(text).chain(result.media.iter().map(media)).collect();
            }
            let mut written =
                json!({"type": "tool_call_response", "id": result.id, "response": response});
            if !result.name.is_empty() {
                written.put("name", result.name.as_str());
            }
            if result.is_error {
                written.put("is_error", true);
            }
            written
        }
        Part::Media(item) => media(item),
        Part::Other { kind, value } => {
            let mut written = value.clone();
            if !written["type"].is_string() {
                written = json!({"type": kind, "content": value});
            }
            if is_unknown(kind) {
                written.put("unknown", true);
            }
            written
        }
    }
}

fn media(media: &Media) -> Value {
    let (kind, key, content) = if media.data.is_empty() {
        ("uri", "uri", media.reference.clone())
    } else {
        ("blob", "content", exported(media).standard_base64())
    };
    let modality = media.mime.split('/').next();
    json!({"type": kind, "modality": modality, "mime_type": media.mime, key: content})
}
