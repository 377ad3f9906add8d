//! Runs written call by call, as the exchanges that an agent and its model would have had.

use std::sync::Mutex;

use serde_json::{Value, json};

use crate::support::agents::{program, setting};
use crate::support::{Answer, Mock, Sandbox, http};

/// One conversation over OpenAI Chat.
#[derive(Clone)]
pub struct Agent {
    pub request: Value,
}

impl Agent {
    pub fn new(system: &str, task: &str) -> Self {
        let messages =
            json!([{"role": "system", "content": system}, {"role": "user", "content": task}]);
        Self { request: json!({"model": "gpt-4o", "messages": messages}) }
    }

    pub fn with_tool(mut self, name: &str, description: &str, parameters: Value) -> Self {
        let function = json!({"name": name, "description": description, "parameters": parameters});
        let mut tools = self.request["tools"].as_array().cloned().unwrap_or_default();
        tools.push(json!({"type": "function", "function": function}));
        self.request["tools"] = tools.into();
        self
    }

    pub fn messages(&mut self) -> &mut Vec<Value> {
        self.request["messages"].as_array_mut().unwrap()
    }

    pub fn hear(&mut self, text: &str) {
        self.messages().push(json!({"role": "user", "content": text}));
    }
}

/// The `n`th model call or tool call of a script, from 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum At {
    Model(usize),
    Tool(usize),
}

#[derive(Default)]
pub struct Script {
    /// Each path, request and response.
    pub exchanges: Vec<(&'static str, String, Value)>,
    /// A part of every id, for two runs to differ in.
    pub salt: String,
    /// What each model and tool call put out, in order.
    pub texts: Vec<(At, String)>,
    /// When its log says that each call was made. Without this the log has no times.
    pub logged_at: Option<&'static str>,
    tools: usize,
}

impl Script {
    pub fn salted(salt: &str) -> Self {
        Self { salt: salt.into(), ..Self::default() }
    }

    fn reply(&mut self, agent: &mut Agent, message: Value, finish: &str) -> At {
        let (number, request) = (self.exchanges.len(), agent.request.to_string());
        let response = json!({
            "id": format!("chatcmpl-{}{number}", self.salt), "model": agent.request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": request.len() / 4, "completion_tokens": 10},
        });
        self.exchanges.push(("/chat/completions", request, response));
        self.texts.push((At::Model(number), message.to_string()));
        agent.messages().push(message);
        At::Model(number)
    }

    pub fn last_response(&mut self) -> &mut Value {
        &mut self.exchanges.last_mut().unwrap().2
    }

    pub fn say(&mut self, agent: &mut Agent, text: &str) -> At {
        self.reply(agent, json!({"role": "assistant", "content": text}), "stop")
    }

    /// The model calls a tool, whose result `run` gives. Returns the model call and the tool call.
    pub fn delegate(
        &mut self,
        agent: &mut Agent,
        name: &str,
        arguments: Value,
        run: impl FnOnce(&mut Self) -> String,
    ) -> (At, At) {
        let (id, tool) = (format!("call_{}{}", self.salt, self.tools), At::Tool(self.tools));
        self.tools += 1;
        let call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
        let asked = self.reply(
            agent,
            json!({"role": "assistant", "content": null, "tool_calls": [call]}),
            "tool_calls",
        );
        let result = run(self);
        agent.messages().push(json!({"role": "tool", "tool_call_id": id, "content": result}));
        self.texts.push((tool, result));
        (asked, tool)
    }

    pub fn call(
        &mut self,
        agent: &mut Agent,
        name: &str,
        arguments: Value,
        result: impl ToString,
    ) -> (At, At) {
        self.delegate(agent, name, arguments, |_| result.to_string())
    }

    /// The model sums the conversation up as `summary`, which then replaces it.
    pub fn compact(&mut self, agent: &mut Agent, summary: &str) -> At {
        agent.hear("Sum up the conversation so far.");
        let at = self.say(agent, summary);
        agent.messages().truncate(1);
        agent.hear(&format!("Summary of the conversation so far:\n{summary}\nGo on from there."));
        at
    }

    fn write(&self, sandbox: &Sandbox, name: &str) {
        let line = |(path, request, response): &(&str, String, Value)| {
            let status = if response["error"].is_null() { 200 } else { 500 };
            json!({"url": format!("/v1{path}"), "timestamp": self.logged_at, "status": status, "request": request, "response": response.to_string()}).to_string()
        };
        sandbox.write(name, self.exchanges.iter().map(line).collect::<Vec<_>>().join("\n"));
    }

    /// Makes the trace `file` from a log of the exchanges.
    pub fn import(&self, sandbox: &Sandbox, file: &str) {
        self.write(sandbox, "log.jsonl");
        sandbox.run(&["import", "log.jsonl", "-o", file]).expect(0);
    }

    /// Makes it by sending the exchanges through the recorder.
    pub fn record(&self, sandbox: &Sandbox, file: &str) {
        self.write(sandbox, "log.jsonl");
        let responses = Mutex::new(
            self.exchanges.iter().rev().map(|exchange| exchange.2.to_string()).collect::<Vec<_>>(),
        );
        let mock = Mock::new(move |_| {
            let body = responses.lock().unwrap().pop().unwrap();
            let status = if body.starts_with("{\"error\"") { 500 } else { 200 };
            let head = format!(
                "HTTP/1.1 {status} Mock\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length: {}",
                body.len()
            );
            Answer::Raw(Box::new(move |stream| {
                drop(std::io::Write::write_all(stream, format!("{head}\r\n\r\n{body}").as_bytes()))
            }))
        });
        sandbox.record(file, &mock, &program("analysis::script::sender", &[]));
    }
}

#[test]
#[ignore = "a program that other tests record"]
fn sender() {
    for line in std::fs::read_to_string("log.jsonl").unwrap().lines() {
        let exchange: Value = serde_json::from_str(line).unwrap();
        let url =
            setting("OPENAI_BASE_URL").unwrap() + &exchange["url"].as_str().unwrap()["/v1".len()..];
        http::post(
            &url,
            &[("content-type", "application/json")],
            exchange["request"].as_str().unwrap().as_bytes(),
        );
    }
    std::process::exit(0);
}

/// The number that a trace gave to a call of its script.
pub fn number(sandbox: &Sandbox, file: &str, at: At) -> u64 {
    let (query, index) = match at {
        At::Model(index) => ("kind:model", index),
        At::Tool(index) => ("kind:tool", index),
    };
    sandbox.rows(&["search", query, file])[index]["step"].as_u64().unwrap()
}

/// The field `key` of each of `rows`.
pub fn column<'a>(rows: impl IntoIterator<Item = &'a Value>, key: &str) -> Value {
    rows.into_iter().map(|row| row[key].clone()).collect()
}

/// Steps: 1 user, 2 model, 3 lookup, 4 model, 5 place_order, 6 model.
pub fn broker(listing: &str, ordered: &str, receipt: &str) -> Script {
    let (mut script, mut agent) =
        (Script::default(), Agent::new("You are a broker.", "Buy one share of Apple."));
    script.call(&mut agent, "lookup", json!({"company": "Apple"}), listing);
    script.call(&mut agent, "place_order", json!({"symbol": ordered}), receipt);
    script.say(&mut agent, &format!("Your order for {ordered} has been placed."));
    script
}
