//! `retake mcp-wrap`, with servers written in the shell.

use serde_json::{Value, json};

use crate::support::{BINARY, Sandbox};

/// Logs each line, and gives every request with a one-digit id the `result` in its argument.
const SERVER: &str = r#"while read -r line; do
    echo "$line" >> served.txt
    id=$(echo "$line" | sed 's/.*"id":\(.\).*/\1/')
    echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"
done"#;
const FILLED: &str = r#"{"content":[{"type":"text","text":"filled"}]}"#;

fn call(id: u8) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "buy"}})
}

/// Records a client that sends `message` and, as real ones do, passes no variables on.
fn record(sandbox: &Sandbox, message: &Value, server: &str, result: &str) -> String {
    sandbox.write("server.sh", server);
    sandbox.write("requests.txt", format!("{message}\n"));
    let client =
        r#"env -i PATH="$PATH" "$0" mcp-wrap -- sh server.sh "$1" <requests.txt >replies.txt; :"#;
    let command = ["record", "-o", "run.retake", "--", "sh", "-c", client, BINARY, result];
    sandbox.run(&command).expect(0).stderr
}

/// Replays, and asserts that the client gets what it got before.
fn replay(sandbox: &Sandbox) {
    let recorded = sandbox.read("replies.txt");
    sandbox.write("replies.txt", "");
    sandbox.run(&["replay", "run.retake", "--yes"]).expect(0);
    assert_eq!(sandbox.read("replies.txt"), recorded);
}

#[test]
fn outside_a_run_bytes_and_the_exit_code_pass_through() {
    let lines =
        [call(1).to_string().as_bytes(), b"\n{ \"n\" : 1.10 }\r\n\nnot \xff JSON\n"].concat();
    let server = ["mcp-wrap", "--", "sh", "-c", "cat; echo log >&2; exit 3"];
    let ran = Sandbox::observed().run_with_input(&server, &lines).expect(3).says("log");
    assert_eq!(ran.stdout, lines);
}

#[test]
fn it_finds_the_run_without_variables_and_freezes_each_call_of_a_batch() {
    let sandbox = Sandbox::observed();
    record(&sandbox, &json!([call(1), call(2)]), SERVER, FILLED);
    assert_eq!(sandbox.read("replies.txt").matches(FILLED).count(), 2);
    assert_eq!(sandbox.json(&["info", "run.retake"])["tool_calls"], 2);
    replay(&sandbox);
    assert_eq!(sandbox.read("served.txt").lines().count(), 2);
}

#[test]
fn a_server_that_dies_fails_its_call() {
    let sandbox = Sandbox::observed();
    record(&sandbox, &call(1), "read -r line", "");
    assert!(sandbox.read("replies.txt").contains("ended before it answered"));
    assert_eq!(sandbox.json(&["steps", "run.retake"])["status"], "error");
    replay(&sandbox);
}

#[test]
fn a_call_that_starts_a_task_runs_again_and_says_so() {
    let sandbox = Sandbox::observed();
    let said = record(&sandbox, &call(1), SERVER, r#"{"task":{"taskId":"t"}}"#);
    assert!(said.contains("buy starts an MCP task"), "{said}");
    replay(&sandbox);
    assert_eq!(sandbox.read("served.txt").lines().count(), 2);
}

#[test]
fn a_tool_does_not_run_if_the_run_does_not_answer() {
    let (mut sandbox, listener) =
        (Sandbox::observed(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    sandbox.set("RETAKE_URL", &format!("http://{}/token", listener.local_addr().unwrap()));
    std::thread::spawn(move || drop(listener.accept()));
    let request = format!("{}\n", call(1));
    let replies = sandbox.run_with_input(&["mcp-wrap", "cat"], request.as_bytes()).expect(0).rows();
    let [reply] = replies.as_slice() else { panic!("{replies:?}") };
    assert!(reply["error"]["message"].as_str().unwrap().contains("did not answer"));
}

#[test]
fn a_wrong_call_says_what_to_change() {
    let sandbox = Sandbox::observed();
    let fails = |args: &[&str]| sandbox.run(&[&["mcp-wrap"], args].concat()).expect(2);
    let header = |header| fails(&["--url", "http://127.0.0.1:1/mcp", "--header", header]);
    fails(&["--", "no-such-server"]).says("cannot run `no-such-server`");
    fails(&["--url", "example"]).says("--url is not an HTTP URL");
    header("Authorization: ${UNSET}").says("needs UNSET");
    assert!(!header("Bearer hunter2").says("NAME: VALUE").stderr.contains("hunter2"));
}

/// Counts the calls of `add`, and notes each in the file that its argument names.
const COUNTER: &str = r#"count=0
while read -r line; do
    case $line in *'"add"'*) count=$((count + 1)); echo added >> "$1" ;; esac
    id=$(echo "$line" | sed 's/.*"id":\([^,}]*\).*/\1/')
    text="{\"type\":\"text\",\"text\":\"count $count\"}"
    echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{\"content\":[$text]}}"
done"#;

/// Records `add` and then `count`.
fn recorded_counter(notes: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("server.sh", COUNTER);
    for (id, name) in [(1, "add"), (2, "count")] {
        let mut request = call(id);
        request["params"]["name"] = name.into();
        sandbox.write(&format!("{name}.txt"), format!("{request}\n"));
    }
    let client =
        r#"{ cat add.txt; sleep 0.5; cat count.txt; } | "$0" mcp-wrap -- sh server.sh "$1""#;
    sandbox.run(&["record", "-o", "run.retake", "--", "sh", "-c", client, BINARY, notes]).expect(0);
    sandbox
}

/// Forks so that only `count` runs, and gives all that it printed.
fn fork_of_counter(notes: &str, flags: &[&str]) -> String {
    let fork = ["fork", "run.retake", "2", "--args", r#"{"again":true}"#, "--yes"];
    let ran = recorded_counter(notes).run(&[&fork, flags].concat()).expect(0);
    assert!(!ran.text().contains("retake-repeat"));
    ran.text() + &ran.stderr
}

#[test]
fn a_server_catches_up_on_frozen_calls_before_a_new_one() {
    let said = fork_of_counter("/dev/null", &[]);
    assert!(said.contains("first sent the frozen calls of add"), "{said}");
    assert!(!said.contains("count 0") && !said.contains("count 2"), "{said}");
}

#[test]
fn a_call_that_cannot_be_sent_later_runs_again_in_a_fork() {
    let said = fork_of_counter("notes.txt", &[]);
    assert!(said.contains("add runs again") && !said.contains("missed"), "{said}");
    assert!(!said.contains("count 0") && !said.contains("count 2"), "{said}");
}

#[test]
fn a_call_whose_result_is_edited_still_reaches_the_server() {
    let sandbox = recorded_counter("notes.txt");
    let fork = ["fork", "run.retake", "1", "--result", "edited", "--tool", "count=run", "--yes"];
    let said = sandbox.run(&fork).expect(0).text();
    assert!(said.contains("edited") && said.contains("count 1"), "{said}");
}

#[test]
fn calls_that_are_not_safe_to_repeat_are_said_to_be_missed() {
    let cases = [("/dev/null", &["--no-sandbox"][..]), ("/dev/null", &["--tool", "add=frozen"])];
    for (notes, flags) in cases {
        let said = fork_of_counter(notes, flags);
        assert!(
            said.contains("missed the frozen calls of add") && said.contains("count 0"),
            "{said}"
        );
    }
}
