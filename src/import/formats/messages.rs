//! Plain messages in any provider's or framework's dialect, and logs of requests and responses.

use std::path::Path;

use serde_json::Value;

use super::exchange::Exchange;
use super::{Format, Importer, Reader, boxed};
use crate::import::build::{Call, Calls, Conversation, Sink, Times};
use crate::import::read::{self, decoded, is_message, take, take_text};
use crate::protocol::json::{Fields, elements, into_text};
use crate::protocol::parts::non_empty;
use crate::trace::{MAIN_AGENT, Reply, Role};

pub const FORMAT: Format =
    Format { name: "messages", recognises, reader: Reader::Stream(boxed::<Messages>) };

const LISTS: [&str; 9] = [
    "messages",
    "contents",
    "input",
    "conversations",
    "conversation",
    "data",
    "items",
    "history",
    "chat_history",
];
const REQUESTS: [&str; 5] = ["request", "request_body", "requestBody", "body", "kwargs"];
const RESPONSES: [&str; 6] =
    ["response", "response_body", "responseBody", "response_obj", "completion", "output"];

fn holds_messages(list: &Value) -> bool {
    elements(list).iter().any(is_message)
}

fn list_key(record: &Value) -> Option<&'static str> {
    LISTS.into_iter().find(|key| holds_messages(&record[*key]))
}

fn is_request(body: &Value) -> bool {
    match body {
        Value::String(_) => {
            Some(decoded(body.clone())).filter(Value::is_object).is_some_and(|it| is_request(&it))
        }
        Value::Object(_) => {
            let prompted =
                ["input", "contents", "messages"].iter().any(|key| read::is_set(&body[key]));
            prompted && body["model"].is_string()
                || list_key(body).is_some()
                || body["contents"].is_array()
                || is_request(&body["body"])
        }
        _ => false,
    }
}

fn recognises(record: &Value) -> bool {
    is_message(record)
        || holds_messages(record)
        || is_request(record)
        || REQUESTS.iter().any(|key| is_request(&record[key]))
}

#[derive(Default)]
enum Messages {
    #[default]
    Between,
    /// The records are single messages.
    Transcript(Box<Conversation>),
    /// The records are whole calls. They stay one episode, also when each has its own file.
    Log(Box<Calls>),
}

impl Importer for Messages {
    fn restart(&mut self, _file: &Path) {
        if matches!(self, Self::Transcript(_)) {
            *self = Self::Between;
        }
    }

    fn record(&mut self, sink: &mut Sink, mut record: Value) -> bool {
        if !recognises(&record) {
            return false;
        }
        if is_message(&record) {
            if !matches!(self, Self::Transcript(_)) {
                sink.begin("");
                *self = Self::Transcript(Conversation::main().into());
            }
            if let Self::Transcript(conversation) = self {
                say(sink, conversation, record);
            }
        } else if RESPONSES.iter().any(|key| record.get(key).is_some())
            || REQUESTS.iter().any(|key| is_request(&record[key]))
        {
            if !matches!(self, Self::Log(_)) {
                sink.begin("");
                *self = Self::Log(Calls::counting_history().into());
            }
            if let Self::Log(calls) = self {
                let call = logged_call(sink, record);
                calls.call(sink, call);
            }
        } else {
            *self = Self::Between;
            sink.begin(&take_text(&mut record, &["id", "instance_id", "conversation_id"]));
            let task = non_empty(take_text(&mut record, &["task_id"]));
            sink.set_outcome(task, read::passed(&take(&mut record, &["resolved", "reward"])));
            transcript(sink, record);
        }
        true
    }
}

/// Takes a field, or else the whole.
fn part(key: Option<&str>, record: &mut Value) -> Value {
    match key {
        Some(key) => record.pull(key),
        None => record.take(),
    }
}

/// Adds a list of messages, or an object that holds one beside its system prompt and tools.
pub fn transcript(sink: &mut Sink, mut record: Value) {
    let list = part(list_key(&record), &mut record);
    let mut conversation = Conversation::main();
    let list = match list {
        Value::Array(list) => {
            conversation.prepare(sink, &read::request(record));
            list
        }
        request => {
            let context = read::request(request);
            conversation.prepare(sink, &context);
            return context.messages.iter().for_each(|said| conversation.hear(sink, said, None));
        }
    };
    list.into_iter().filter(is_message).for_each(|message| say(sink, &mut conversation, message));
}

/// Adds one message, with the time, usage and model that it carries.
pub fn say(sink: &mut Sink, conversation: &mut Conversation, mut message: Value) {
    let time = sink.clock.time(&take(&mut message, &["timestamp", "created_at", "created"]));
    // The Responses API splits a reply into items.
    let is_item =
        message["type"].is_string() && !matches!(message.str_at("type"), "ai" | "constructor");
    let read = read::message(message.clone());
    if read.role != Role::Assistant {
        return conversation.say(sink, read, false, time);
    }
    let reply = Reply { parts: read.parts, ..read::reply(message) };
    if is_item && reply.usage.is_none() && conversation.has_the_floor() {
        conversation.amend(sink, reply, time);
    } else {
        conversation.reply(sink, reply, Times::until(time));
    }
}

/// A body, out of the envelope that holds it beside its headers or its status.
fn body(mut envelope: Value) -> Value {
    if envelope.get("body").is_some() { envelope.pull("body") } else { envelope }
}

fn logged_call(sink: &mut Sink, mut record: Value) -> Call {
    let time =
        sink.clock.time(&take(&mut record, &["timestamp", "startTime", "start_time", "time"]));
    let times =
        Times { start: time, end: sink.clock.time(&take(&mut record, &["endTime", "end_time"])) };
    let (response, error) = (take(&mut record, &RESPONSES), take(&mut record, &["error"]));
    let status = [&record["status"], &response["status"], &response["status_code"]];
    let status = status.into_iter().find_map(read::integer).unwrap_or(200);
    let key = REQUESTS.into_iter().find(|key| !is_request(&record) && is_request(&record[key]));
    let mut request = part(key, &mut record);
    let url = non_empty(take_text(&mut request, &["url"]));
    let url = url.unwrap_or_else(|| take_text(&mut record, &["url", "path"]));
    let (request, response) = (body(request), body(response));
    if let (Some(sent), Some(got)) = (request.as_str(), response.as_str()) {
        let (request, response) = (sent.into(), got.into());
        let exchange = Exchange { url, status, request, response, ..Exchange::default() };
        if let Some(call) = exchange.into_call(times) {
            return call;
        }
    }
    let context = read::request(request);
    let mut reply = read::reply(response);
    reply.error = reply.error.or(non_empty(into_text(error)));
    Call { agent: MAIN_AGENT.into(), context, reply, times, ..Call::default() }
}
