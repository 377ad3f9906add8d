//! Tool calls: which reach the server, and what the run learns of them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::hooks::Hooks;
use super::missed::MissedCalls;
use super::rpc::{self, Reply};
use super::tools::Tools;
use super::{Line, results};
use crate::base::lock;
use crate::protocol::json::{Fields, Node, elements};

const CANCELLED: &str = "mcp.Cancelled";

pub struct Calls {
    hooks: Hooks,
    tools: Tools,
    missed: MissedCalls,
    client: Mutex<Box<dyn FnMut(Line) + Send>>,
    /// The calls that the server is working on, by the key of their request.
    running: Mutex<HashMap<String, Call>>,
    /// Calls that the server answered with `input_required`, and the `requestState` it gave. The
    /// client asks again under a new id, and all rounds make one step.
    paused: Mutex<Vec<(Call, Value)>>,
    /// The keys of replayed calls that wait for the client to give up again.
    stalled: Mutex<Vec<String>>,
}

struct Call {
    request: Value,
    step: Value,
    edited_arguments: Option<Value>,
    started: Instant,
}

fn is_tool_call(message: &Value) -> bool {
    message.str_at("method") == "tools/call" && message["params"]["name"].is_string()
}

/// The messages of a batch, which the 2025-03-26 protocol allows.
fn unbatched(line: Line) -> impl Iterator<Item = Line> {
    Node::new(line).items("").into_iter().map(|message| message.bytes().into())
}

impl Calls {
    pub fn new(
        hooks: Hooks,
        tools: Tools,
        missed: MissedCalls,
        client: impl FnMut(Line) + Send + 'static,
    ) -> Self {
        Self {
            hooks,
            tools,
            missed,
            client: Mutex::new(Box::new(client)),
            running: Mutex::default(),
            paused: Mutex::default(),
            stalled: Mutex::default(),
        }
    }

    fn tell_client(&self, line: Line) {
        lock(&self.client)(line);
    }

    pub fn client_sent(self: &Arc<Self>, line: Line, server: &mut dyn FnMut(Line)) {
        let message = rpc::parse(&line);
        if elements(&message).iter().any(is_tool_call) && self.hooks.in_a_run() {
            for line in unbatched(line) {
                self.client_sent(line, server);
            }
            return;
        }
        if let Some(key) = rpc::cancelled_key(&message) {
            if self.unstall(&key) {
                return;
            }
            self.cancel(&key);
        }
        let key = match rpc::request_key(&message) {
            Some(key) if is_tool_call(&message) && self.hooks.in_a_run() => key,
            _ => return server(line),
        };
        let resumed = self.resume(&message);
        let Some(call) = resumed.or_else(|| self.start(&key, message)) else { return };
        if let Err(name) = self.missed.catch_up(server) {
            let message = format!(
                "the MCP server did not complete the frozen call of {name}, so any state that it \
                 keeps lacks the changes from there on"
            );
            self.hooks.warn_of_frozen_tool(&name, &message);
        }
        let mut request = Node::new(line);
        if let Some(arguments) = &call.edited_arguments {
            request.set("/params/arguments", arguments.clone());
        }
        lock(&self.running).insert(key, call);
        server(request.bytes().into());
    }

    fn resume(&self, request: &Value) -> Option<Call> {
        let params = &request["params"];
        params.get("inputResponses").or(params.get("requestState"))?;
        let mut paused = lock(&self.paused);
        let at = paused.iter().position(|(call, state)| {
            let same = |field| call.request["params"][field] == params[field];
            same("name") && same("arguments") && *state == params["requestState"]
        })?;
        Some(Call { request: request.clone(), ..paused.remove(at).0 })
    }

    /// The call, if it is to run. Otherwise the client is answered here.
    fn start(self: &Arc<Self>, key: &str, request: Value) -> Option<Call> {
        let params = &request["params"];
        let arguments = params.get("arguments").filter(|given| !given.is_null());
        let mut fields =
            json!({"name": params["name"], "arguments": arguments.unwrap_or(&json!({}))});
        fields.put("relayed", true);
        if let Some(id) = params["_meta"]["claudecode/toolUseId"].as_str() {
            fields.put("call_id", id);
        }
        fields.put("missed", json!(self.missed.tool_names()));
        fields.put("remote", self.missed.server_is_remote());
        fields.put("catches_up", self.missed.can_catch_up());
        let answer = self.hooks.post("tool/start", &fields);
        if let Ok(answer) = &answer
            && let Some(is_repeatable) = answer["repeatable"].as_bool()
        {
            // A call that the client gave up on might never end.
            self.missed.add(&request, is_repeatable && answer["error"]["type"] != CANCELLED);
        }
        let reply = match answer {
            // Without an answer the tool must not run: this may be a replay.
            Err(why) => Reply::failure(&why),
            Ok(mut answer) => match answer.pull_text("action").as_str() {
                "run" => {
                    let edited_arguments = answer.get_mut("arguments").map(Value::take);
                    let step = answer.pull("step");
                    return Some(Call { request, step, edited_arguments, started: Instant::now() });
                }
                "return" => self.restore(&request, answer.pull("value"), answer.str_at("type")),
                _ if answer["error"]["type"] == CANCELLED => {
                    self.stall(key.into(), request, answer.pull("error"));
                    return None;
                }
                _ => results::restore_error(answer.pull("error")),
            },
        };
        self.tell_client(reply.to(&request));
        None
    }

    fn restore(&self, request: &Value, value: Value, kind: &str) -> Reply {
        results::restore(value, kind, &self.tools.schema(request, "outputSchema"))
    }

    /// A call that the client gave up on, at a timeout say, waits for it to do so again.
    fn stall(self: &Arc<Self>, key: String, request: Value, error: Value) {
        lock(&self.stalled).push(key.clone());
        let calls = self.clone();
        std::thread::spawn(move || {
            let waited = Duration::from_millis(error.count("/data/milliseconds"));
            std::thread::sleep(2 * waited + Duration::from_secs(1));
            if calls.unstall(&key) {
                calls.tell_client(results::restore_error(error).to(&request));
            }
        });
    }

    fn unstall(&self, key: &str) -> bool {
        lock(&self.stalled).extract_if(.., |stalled| stalled == key).count() > 0
    }

    fn cancel(&self, key: &str) {
        let Some(call) = lock(&self.running).remove(key) else { return };
        let data = json!({"milliseconds": call.started.elapsed().as_millis() as u64});
        let error = json!({"type": CANCELLED, "message": "the call was cancelled", "data": data});
        self.end(&call, json!({"error": error}));
    }

    fn end(&self, call: &Call, mut fields: Value) -> Value {
        fields.put("step", call.step.clone());
        self.hooks.report("tool/end", &fields)
    }

    pub fn server_sent(&self, line: Line) {
        let message = rpc::parse(&line);
        if self.missed.take_reply(&message) {
            return;
        }
        let is_running = |message: &Value| {
            rpc::answered_key(message).is_some_and(|key| lock(&self.running).contains_key(&key))
        };
        if elements(&message).iter().any(is_running) {
            for line in unbatched(line) {
                self.server_sent(line);
            }
            return;
        }
        let call = rpc::answered_key(&message).and_then(|key| lock(&self.running).remove(&key));
        let Some(call) = call else {
            self.tools.learn(&message);
            return self.tell_client(line);
        };
        // The run hears first, so that the result is there when the client acts on it.
        let edited = self.answered(call, Reply::of(message));
        self.tell_client(edited.unwrap_or(line));
    }

    /// The reply that the client gets instead, if the run edits it.
    fn answered(&self, call: Call, reply: Reply) -> Option<Line> {
        let mut fields = results::encode(&reply);
        if let Reply::Result(result) = &reply {
            if result["resultType"] == "input_required" {
                lock(&self.paused).push((call, result["requestState"].clone()));
                return None;
            }
            if result["resultType"] == "task" || result["task"]["taskId"].is_string() {
                // A recorded task id would mean nothing to the next server.
                fields.put("delegated", true);
                let name = call.request["params"].str_at("name");
                self.hooks.warn(&format!("{name} starts an MCP task, so a replay runs it again"));
            }
        }
        let kind = fields.str_at("type").to_owned();
        let value = self.end(&call, fields).get_mut("value")?.take();
        Some(self.restore(&call.request, value, &kind).to(&call.request))
    }

    pub fn server_ended(&self) {
        let running = std::mem::take(&mut *lock(&self.running));
        for call in running.into_values() {
            let reply = Reply::failure("the MCP server ended before it answered");
            self.end(&call, results::encode(&reply));
            self.tell_client(reply.to(&call.request));
        }
    }
}
