//! A rerun that says "passed" is right, and an agent that has not changed passes.

mod agent;
mod conversations;
mod edits;
mod eval_noise;
mod explanations;
mod ids;
mod no_silent_live;
mod property;
mod redirects;
mod servers;
mod setting_back;
mod time_limits;
mod times;

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Answer, Mock, Ran, Sandbox, Seen};

const TRACE: &str = "run.retake";
const SCRIPT: &str = "agent.json";
const CASE: &str = "evals/case.toml";
const DAY: i64 = 24 * 60 * 60;
const ALICE: &str = "11111111-aaaa-4aaa-8aaa-111111111111";
const BOB: &str = "22222222-bbbb-4bbb-8bbb-222222222222";
const CAROL: &str = "33333333-cccc-4ccc-8ccc-333333333333";

/// A user's folder with the scripted agent in it, and the server that the agent calls.
struct Project {
    sandbox: Sandbox,
    mock: Mock,
}

impl Project {
    fn new(mock: Mock, script: Value) -> Self {
        let mut sandbox = Sandbox::new();
        // The diary is the one file that a rerun really writes.
        sandbox.write("../diary.txt", "");
        let diary = sandbox.folder().with_file_name("diary.txt");
        sandbox.set("DIARY", diary.to_str().unwrap());
        sandbox.set("RETAKE_WRITABLE", diary.to_str().unwrap());
        sandbox.set("OPENAI_BASE_URL", &mock.url);
        sandbox.write(SCRIPT, script.to_string());
        Self { sandbox, mock }
    }

    /// Records `script` against a model whose replies repeat nothing that it was sent.
    #[track_caller]
    fn recorded(script: Value) -> Self {
        Self::recorded_with(quiet_model(), script)
    }

    /// Records `script`, and leaves the mock and the diary empty.
    #[track_caller]
    fn recorded_with(mock: Mock, script: Value) -> Self {
        let project = Self::new(mock, script);
        project.record(&[]);
        project
    }

    /// Records the agent into `TRACE`, and returns what the mock got and what the agent noted.
    #[track_caller]
    fn record(&self, flags: &[&str]) -> (Vec<Seen>, Vec<String>) {
        self.record_into(TRACE, SCRIPT, flags)
    }

    #[track_caller]
    fn record_into(&self, trace: &str, script: &str, flags: &[&str]) -> (Vec<Seen>, Vec<String>) {
        let command = agent::command(script);
        let command: Vec<_> = command.iter().map(String::as_str).collect();
        self.sandbox.run(&[&["record", "-o", trace], flags, &["--"], &command].concat()).expect(0);
        (self.mock.take(), self.diary())
    }

    fn rewrite(&self, script: Value) {
        self.sandbox.write(SCRIPT, script.to_string());
    }

    /// Changes the agent, by replacing every `old` in its script.
    #[track_caller]
    fn change(&self, old: &str, new: &str) {
        let script = self.sandbox.read(SCRIPT);
        assert!(script.contains(old), "no {old:?} in {script}");
        self.sandbox.write(SCRIPT, script.replace(old, new));
    }

    /// Sets the clocks of Retake and of the agent this many seconds ahead of the real time.
    fn shift_clock(&mut self, seconds: i64) {
        self.sandbox.set("RETAKE_CLOCK_SHIFT", &seconds.to_string());
    }

    /// The lines that the agent has noted since the last call. It is empty if no agent ran.
    fn diary(&self) -> Vec<String> {
        let text = std::fs::read_to_string(self.sandbox.path("../diary.txt")).unwrap_or_default();
        self.sandbox.write("../diary.txt", "");
        text.lines().map(String::from).collect()
    }

    /// Takes the diary, and returns the rest of each line that starts with `word`.
    fn noted(&self, word: &str) -> Vec<String> {
        lines_after(word, &self.diary())
    }

    #[track_caller]
    fn assert_no_live_call(&self) {
        assert_untouched(&self.mock);
    }

    fn replay(&self, more: &[&str]) -> Ran {
        self.sandbox.run(&[&["replay", TRACE, "--yes", "--json"], more].concat())
    }

    fn fork(&self, step: usize, more: &[&str]) -> Ran {
        self.sandbox.run(&[&["fork", TRACE, &step.to_string(), "--yes", "--json"], more].concat())
    }

    /// Writes `CASE`, which starts at step 2 and has a check that `quiet_model` always passes.
    #[track_caller]
    fn add_case(&self, more: &[&str]) {
        self.add_case_from(TRACE, "case", "contains:Noted", more);
    }

    #[track_caller]
    fn add_case_from(&self, trace: &str, name: &str, check: &str, more: &[&str]) {
        let words = ["eval", "add", trace, "2", "-n", "3", "--name", name, "--expect", check];
        self.sandbox.run(&[&words, more].concat()).expect(0);
    }

    fn eval(&self, more: &[&str]) -> Ran {
        self.sandbox.run(&[&["eval", "run", "--yes", "--json"], more].concat())
    }

    #[track_caller]
    fn assert_eval_passes(&self) {
        assert_eq!(outcome(self.eval(&[]), 0)["status"], "passed");
    }

    /// Asserts that the offline eval fails because of a difference at the JSON pointer `path`.
    #[track_caller]
    fn assert_eval_fails_at(&self, path: &str) -> Value {
        let result = outcome(self.eval(&[]), 1);
        assert_eq!([&result["status"], &result["divergence"]["path"]], ["failed", path]);
        result
    }
}

/// Asserts the exit code, and returns the first JSON object that was printed.
#[track_caller]
fn outcome(ran: Ran, code: i32) -> Value {
    ran.expect(code).rows().remove(0)
}

/// Asserts that a replay or a fork was stopped by a divergence, and returns that divergence.
#[track_caller]
fn divergence(ran: Ran) -> Value {
    let outcome = outcome(ran, 1);
    assert!(outcome["ok"] == false && outcome["divergence"].is_object(), "{outcome}");
    outcome["divergence"].clone()
}

#[track_caller]
fn assert_untouched(mock: &Mock) {
    let requests: Vec<_> = mock.take().into_iter().map(|seen| seen.http.line).collect();
    assert!(requests.is_empty(), "the server got {requests:?}");
}

fn lines_after(word: &str, lines: &[String]) -> Vec<String> {
    let rest = |line: &String| Some(line.strip_prefix(word)?.strip_prefix(' ')?.to_owned());
    lines.iter().filter_map(rest).collect()
}

/// Calls each tool that it is offered once, in order, and then answers.
fn answer_after_tools(seen: &Seen, answer: &str) -> Answer {
    match seen.json["tools"][seen.said("tool").len()]["function"]["name"].as_str() {
        Some(name) => Answer::call(name, json!({})),
        None => Answer::text(answer),
    }
}

fn quiet_model() -> Mock {
    Mock::new(|seen| answer_after_tools(seen, "Noted."))
}

/// Its answer repeats the last message that it was sent.
fn echoing_model() -> Mock {
    Mock::new(|seen| {
        let last = seen.json["messages"].as_array().and_then(|messages| messages.last());
        let text = last.and_then(|message| message["content"].as_str()).unwrap_or_default();
        answer_after_tools(seen, &format!("Noted: {text}"))
    })
}

/// A response with this status and JSON body. Each of `headers` ends in CRLF.
fn respond(status: u16, headers: &str, body: Value) -> Answer {
    let body = body.to_string();
    let response = format!(
        "HTTP/1.1 {status} Mock\r\n{headers}content-type: application/json\r\n\
         connection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    Answer::Raw(Box::new(move |stream| drop(stream.write_all(response.as_bytes()))))
}

/// An agent with one tool. Its steps are 1 user, 2 model, 3 lookup and 4 model, and the messages
/// of its last request are 0 `system`, 1 `task`, 2 the call and 3 `result`.
fn one_lookup(system: &str, task: &str, result: &str) -> Value {
    json!([{"system": system, "tools": {"lookup": result}}, {"say": task}])
}

/// A step that posts a model call to the server that the variable `server` names.
fn model_call(server: &str, text: &str) -> Value {
    let body = json!({"model": "mock-1", "messages": [{"role": "user", "content": text}]});
    json!({"post": "/chat/completions", "server": server, "body": body})
}
