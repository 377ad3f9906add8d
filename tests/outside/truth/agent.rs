//! An agent that follows a script, so that a test changes the agent by rewriting a file.
//!
//! The script is a JSON array of steps:
//!
//! - `{"system": TEXT, "tools": {NAME: RESULT}}` starts a conversation.
//! - `{"say": TEXT}` is a user's turn, with all the tool calls that it leads to. Both of these
//!   take `"chat": NAME` where there are several conversations.
//! - `{"hook": NAME, "arguments": JSON, "result": TEXT}` calls a hooked tool from the agent's code.
//! - `{"post": PATH, "body": JSON}` sends a request and follows redirects. `"bytes": [N]` gives a
//!   binary body, `"type"` its content type, and `"server": VARIABLE` a base URL other than
//!   `OPENAI_BASE_URL`.
//!
//! Any text may hold these placeholders:
//!
//! | Placeholder | Stands for |
//! |---|---|
//! | `<now FORMAT>` | The time in a `strftime` format, with `RETAKE_CLOCK_SHIFT` added. |
//! | `<uuid NAME>` | A UUID that is fresh in each run, and the same for one name throughout it. |
//! | `<hex>` | Sixteen random hexadecimal digits. |
//! | `<seconds>` | A random duration from 0.010 to 0.999. |
//! | `<env NAME>` | The value of a variable. |
//! | `<last>` | The latest answer, hooked tool's value or response body. |
//! | `<hang>` | Nothing, after a wait that outlasts any test. |
//!
//! The agent notes what happens to it in the file that `DIARY` names: `start`, `answer TEXT`,
//! `ran TOOL`, `got VALUE`, `location URL` and `response STATUS BODY`.

use std::collections::HashMap;
use std::fs::File;
use std::process::exit;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use reqwest::Url;
use serde_json::{Value, json};

use crate::support::agents::{Chat, append, program, setting};
use crate::support::http::{self, Message};

/// The command that runs the agent with the script in this file.
pub fn command(script: &str) -> Vec<String> {
    program("truth::agent::scripted", &[&format!("SCRIPT={script}")])
}

/// The time `seconds` from now, in UTC.
pub fn time_in(seconds: i64, format: &str) -> String {
    (Timestamp::now() + SignedDuration::from_secs(seconds)).strftime(format).to_string()
}

pub fn uuid(random: &mut fastrand::Rng) -> String {
    let hex = format!("{:032x}", random.u128(..));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

#[test]
#[ignore = "a program that other tests record"]
fn scripted() {
    note("start");
    let script = std::fs::read(setting("SCRIPT").unwrap()).unwrap();
    let steps: Vec<Value> = serde_json::from_slice(&script).unwrap();
    let mut agent = Agent { seed: fastrand::u64(..), last: String::new() };
    let mut chats = HashMap::new();
    for step in &steps {
        let name = step["chat"].as_str();
        if let Some(system) = step["system"].as_str() {
            let tools = step["tools"].as_object().into_iter().flatten();
            let tools: Vec<_> = tools.map(|(name, _)| name.as_str()).collect();
            chats.insert(name, (Chat::new(&agent.fill(system), &tools), &step["tools"]));
        } else if let Some(words) = step["say"].as_str() {
            let (chat, results) = chats.get_mut(&name).unwrap();
            let run_tool = |tool: &str, _: &Value| agent.fill(results[tool].as_str().unwrap());
            agent.last = chat.ask(&agent.fill(words), run_tool);
            note(&format!("answer {}", agent.last));
        } else if let Some(tool) = step["hook"].as_str() {
            agent.last = agent.call_hooked(tool, step);
            note(&format!("got {}", agent.last));
        } else {
            let response = agent.post(step);
            agent.last = response.text();
            note(&format!("response {} {}", response.target(), agent.last));
        }
    }
    exit(0);
}

struct Agent {
    /// The UUIDs of this run are made from it.
    seed: u64,
    last: String,
}

impl Agent {
    fn fill(&self, text: &str) -> String {
        let Some((before, rest)) = text.split_once('<') else { return text.into() };
        let (placeholder, after) = rest.split_once('>').unwrap();
        let value = match placeholder.split_once(' ').unwrap_or((placeholder, "")) {
            ("now", format) => {
                let shift = setting("RETAKE_CLOCK_SHIFT").map_or(0, |text| text.parse().unwrap());
                time_in(shift, format)
            }
            ("uuid", name) => {
                let seed = self.seed ^ u64::from(crc32fast::hash(name.as_bytes()));
                uuid(&mut fastrand::Rng::with_seed(seed))
            }
            ("hex", _) => format!("{:016x}", fastrand::u64(..)),
            ("seconds", _) => format!("0.{:03}", fastrand::u32(10..1000)),
            ("env", name) => setting(name).unwrap_or_default(),
            ("last", _) => self.last.clone(),
            ("hang", _) => {
                hang();
                String::new()
            }
            _ => panic!("<{placeholder}> is not a placeholder"),
        };
        format!("{before}{value}{}", self.fill(after))
    }

    fn fill_json(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.fill(text).into(),
            Value::Array(items) => items.iter().map(|item| self.fill_json(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, field)| (key.clone(), self.fill_json(field))).collect()
            }
            other => other.clone(),
        }
    }

    fn call_hooked(&self, tool: &str, step: &Value) -> String {
        let arguments = self.fill_json(&step["arguments"]);
        let start = hook("tool/start", json!({"name": tool, "arguments": arguments}));
        let value = if start["action"] == "run" {
            note(&format!("ran {tool}"));
            let value = self.fill_json(&step["result"]);
            let end = hook("tool/end", json!({"step": start["step"], "value": value}));
            end.get("value").cloned().unwrap_or(value)
        } else {
            start["value"].clone()
        };
        value.as_str().map_or_else(|| value.to_string(), String::from)
    }

    fn post(&self, step: &Value) -> Message {
        let base = setting(step["server"].as_str().unwrap_or("OPENAI_BASE_URL")).unwrap();
        let mut url = Url::parse(&(base + &self.fill(step["post"].as_str().unwrap()))).unwrap();
        let (kind, body) = match serde_json::from_value::<Vec<u8>>(step["bytes"].clone()) {
            Ok(bytes) => (step["type"].as_str().unwrap_or("application/octet-stream"), bytes),
            Err(_) => ("application/json", self.fill_json(&step["body"]).to_string().into()),
        };
        let key = format!("Bearer {}", setting("OPENAI_API_KEY").unwrap());
        let headers = [("authorization", key.as_str()), ("content-type", kind)];
        for _ in 0..5 {
            let response = http::post(url.as_str(), &headers, &body);
            let Some(location) = response.header("location") else { return response };
            url = url.join(location).unwrap();
            note(&format!("location {url}"));
        }
        panic!("the redirects do not end");
    }
}

fn hook(name: &str, fields: Value) -> Value {
    let url = format!("{}/hook/{name}", setting("RETAKE_URL").unwrap());
    let response = http::post(&url, &[], fields.to_string().as_bytes());
    if response.target() != "200" {
        exit(4);
    }
    serde_json::from_slice(&response.body).unwrap()
}

/// Holds a lock on the diary while it waits, by which a test can tell that the agent is alive.
fn hang() {
    let diary = File::open(setting("DIARY").unwrap()).unwrap();
    diary.lock_shared().unwrap();
    std::thread::sleep(Duration::from_secs(90));
    note("woke");
}

fn note(line: &str) {
    append(&setting("DIARY").unwrap(), line);
}
