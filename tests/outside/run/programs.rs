//! Programs that the tests record. Files that they read make two runs differ.

use std::io::BufRead;
use std::process::{Command, exit};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::agents::{Chat, append, setting};
use crate::support::http;

fn file(name: &str) -> String {
    std::fs::read_to_string(name).unwrap_or_default()
}

fn no_tool(_: &str, _: &Value) -> String {
    unreachable!("it has no tools")
}

pub fn hook(name: &str, fields: Value) -> Value {
    let response = http::post(
        &format!("{}/hook/{name}", setting("RETAKE_URL").unwrap()),
        &[],
        fields.to_string().as_bytes(),
    );
    serde_json::from_slice(&response.body).unwrap_or_else(|_| exit(4))
}

/// A tool on the hook API. Each real run is a line of ran.txt.
fn hooked(name: &str, arguments: &Value, run: impl Fn(&Value) -> Result<Value, String>) -> String {
    let answer = hook("tool/start", json!({"name": name, "arguments": arguments}));
    let outcome = match answer["action"].as_str().unwrap_or_else(|| exit(4)) {
        "return" => Ok(answer["value"].clone()),
        "raise" => Err(answer["error"]["message"].as_str().unwrap().to_owned()),
        _ => {
            let arguments = answer.get("arguments").unwrap_or(arguments);
            append("ran.txt", &format!("{name} {arguments}"));
            let outcome = run(arguments);
            let end = match &outcome {
                Ok(value) => json!({"step": answer["step"], "value": value}),
                Err(message) => {
                    json!({"step": answer["step"], "error": {"type": "Failure", "message": message}})
                }
            };
            hook("tool/end", end).get("value").cloned().map_or(outcome, Ok)
        }
    };
    match outcome {
        Ok(Value::String(text)) => text,
        Ok(value) => value.to_string(),
        Err(message) => format!("raised {message}"),
    }
}

macro_rules! programs {
    ($($(#[$doc:meta])* fn $name:ident() $body:block)*) => {$(
        $(#[$doc])*
        #[test]
        #[ignore = "a program that other tests record"]
        fn $name() {
            $body;
            exit(0);
        }
    )*};
}

programs! {
    /// Says each line of its input, until "bye".
    fn chat() {
        let mut chat = Chat::new("Chat.", &[]);
        for line in std::io::stdin().lock().lines().map(Result::unwrap).take_while(|line| line != "bye") {
            println!("> {}", chat.ask(&line, no_tool));
        }
    }

    /// Eight calls at once that differ only in their system prompts, staggered as order.txt says.
    fn eight() {
        let order = file("order.txt");
        std::thread::scope(|scope| {
            for worker in 0..8 {
                let delay = order.find(&worker.to_string()).unwrap_or(worker) as u64;
                scope.spawn(move || {
                    std::thread::sleep(Duration::from_millis(15 * delay));
                    let answer = Chat::new(&format!("Worker {worker}."), &[]).ask("Go.", no_tool);
                    std::fs::write(format!("answer{worker}.txt"), answer).unwrap();
                });
            }
        });
    }

    fn thrice() {
        let answers = [(); 3].map(|()| Chat::new("Pick.", &[]).ask("Go.", no_tool));
        std::fs::write("answers.txt", answers.join(" ")).unwrap();
    }

    /// The broker, with the time in its prompt and in its first tool's result.
    fn clock() {
        let stamp = jiff::Timestamp::now();
        let mut chat = Chat::new(&format!("It is {stamp}."), &["lookup", "place_order"]);
        chat.ask("Buy.", |name, _| if name == "lookup" { format!("AAPL at {} ({stamp})", file("price.txt")) } else { "done".into() });
    }

    /// Two researchers at once, each with a tool, and a writer who gets what both said.
    fn team() {
        let research = |name: &'static str| move || Chat::new(&format!("You are {name}."), &["lookup"]).ask("Research.", |_, _| format!("{name}'s fact"));
        let findings = [std::thread::spawn(research("Ann")), std::thread::spawn(research("Bob"))].map(|agent| agent.join().unwrap());
        Chat::new("You are the writer.", &[]).ask(&findings.join(" / "), no_tool);
    }

    /// A lead whose tool is another agent.
    fn delegation() {
        Chat::new("You are the lead.", &["ask"]).ask("Begin.", |_, arguments| {
            Chat::new("You are the helper.", &["lookup"]).ask(arguments["task"].as_str().unwrap(), |_, _| "a fact".into())
        });
    }

    /// Keeps only its task and its last two turns.
    fn window() {
        let mut chat = Chat::new("Count.", &["next"]);
        chat.push(json!({"role": "user", "content": "Go."}));
        while let Some(call) = chat.complete()["tool_calls"].get(0) {
            chat.push(json!({"role": "tool", "tool_call_id": call["id"], "content": "same"}));
            let messages = chat.request["messages"].as_array_mut().unwrap();
            messages.drain(2..messages.len().saturating_sub(4).max(2));
        }
    }

    /// The broker with its tools hooked, and a limit in its state.
    fn hooked_broker() {
        let limit = hook("state", json!({"name": "limit", "value": 100, "editable": true})).get("value").cloned().unwrap_or(100.into());
        let mut chat = Chat::new(&format!("Spend at most {limit}."), &["lookup", "place_order"]);
        let answer = chat.ask("Buy Apple.", |name, arguments| {
            let result = hooked(name, arguments, |arguments| match (name, file("fault.txt").as_str()) {
                ("lookup", "error") => Err("no market".into()),
                ("lookup", "null") => Ok(Value::Null),
                ("lookup", _) => Ok("AAPL".into()),
                _ => Ok(format!("bought {}", arguments["symbol"].as_str().unwrap()).into()),
            });
            append("got.txt", &result);
            result
        });
        println!("{answer}");
    }

    /// Calls hooked tools from its own code, as an agent that runs the model's code does.
    fn coder() {
        let mut chat = Chat::new("Write code.", &[]);
        chat.ask("Buy Apple.", no_tool);
        let symbol = hooked("lookup", &json!({"company": format!("Apple{}", file("company.txt"))}), |_| Ok("AAPL".into()));
        let receipt = hooked("place_order", &json!({"symbol": symbol}), |arguments| Ok(format!("bought {}", arguments["symbol"]).into()));
        chat.ask(&format!("Observed: {receipt}"), no_tool);
    }

    /// Runs the shell commands that the model asks for.
    fn shell() {
        let run = |arguments: &Value| {
            let output = Command::new("sh").args(["-c", arguments["command"].as_str().unwrap()]).output().unwrap();
            String::from_utf8(output.stdout).unwrap()
        };
        Chat::new(&format!("Work. {}", file("prompt.md")), &["sh"]).ask("Go.", |name, arguments| match setting("HOOKED") {
            Some(_) => hooked(name, arguments, |arguments| Ok(run(arguments).into())),
            None => run(arguments),
        });
    }

    /// The broker, which then waits until go.txt exists. A fork does not wait.
    fn patient() {
        let answer = Chat::new("Broker.", &["lookup", "place_order"]).ask("Buy.", |name, _| if name == "lookup" { "AAPL" } else { "done" }.into());
        while setting("WAIT").is_some() && !std::path::Path::new("go.txt").exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        println!("{answer}");
    }

    /// Posts each body in bodies.jsonl to the path before it, and keeps the responses.
    fn poster() {
        for (path, body) in file("bodies.jsonl").lines().filter_map(|line| line.split_once(' ')) {
            let response = http::post(&format!("{}{path}", setting("OPENAI_BASE_URL").unwrap()), &[], body.as_bytes());
            append("responses.txt", &format!("{} {}", response.target(), response.text()));
        }
    }
}
