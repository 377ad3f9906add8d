//! The recorder, as a command.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::*;
use crate::support::{Answer, KEY, record_args, wait_for};

fn shell(sandbox: &Sandbox, script: &str) -> std::process::Command {
    sandbox.command(&[
        "record",
        "-o",
        FILE,
        "--upstream",
        "http://127.0.0.1:1",
        "--",
        "sh",
        "-c",
        script,
    ])
}

#[test]
fn a_run_becomes_steps_with_exact_bodies() {
    for stream in [&[][..], &["STREAM=1"]] {
        let (sandbox, mock) = (Sandbox::new(), Mock::broker());
        sandbox.record(FILE, &mock, &agent(stream)).says("Recorded 3 model calls");
        assert_eq!(outline(&sandbox, "main"), "user model lookup model place_order model");
        for (step, seen) in [2, 4, 6].into_iter().zip(mock.take()) {
            assert_eq!(body(&sandbox, "main", step, "--request"), seen.http.text());
        }
        let info = sandbox.json(&["info", FILE]);
        let counts = ["model_calls", "tool_calls", "input_tokens", "output_tokens"]
            .map(|field| info[field].as_u64().unwrap());
        assert_eq!(counts, [3, 2, 300, 30]);
        assert!(
            !sandbox
                .run(&["export", FILE, "--format", "json", "-o", "-"])
                .expect(0)
                .text()
                .contains(KEY)
        );
    }
}

#[test]
fn other_endpoints_are_passed_on_kept_and_replayed() {
    let (sandbox, mock) = (Sandbox::observed(), Mock::new(|seen| Answer::text(seen.http.target())));
    sandbox
        .write("bodies.jsonl", "/embeddings?x=1 {\"input\": \"a\"}\n/chat/completions not json\n");
    sandbox.record(FILE, &mock, &program("poster", &[]));
    assert_eq!(
        (outline(&sandbox, "main").as_str(), mock.take().len()),
        ("POST /embeddings POST /chat/completions", 2)
    );
    assert_eq!(body(&sandbox, "main", 2, "--request"), "not json");
    let responses = sandbox.read("responses.txt");
    replay(&sandbox, &[]).expect(0);
    assert_eq!((sandbox.read("responses.txt"), mock.take().len()), (responses.repeat(2), 0));
}

#[test]
fn a_prompt_that_grows_in_place_is_one_conversation_and_keeps_its_edit() {
    let (sandbox, mock) = (Sandbox::new(), Mock::new(|_| Answer::text("ok")));
    let line = |text: &str| {
        format!(
            "/chat/completions {}\n",
            json!({"model": "m", "messages": [{"role": "user", "content": text}]})
        )
    };
    sandbox.write("bodies.jsonl", ["Task.", "Task. ok", "Task. ok ok"].map(line).concat());
    sandbox.record(FILE, &mock, &program("poster", &[]));
    assert_eq!(
        (outline(&sandbox, "main").as_str(), mock.take().len()),
        ("user model model model", 3)
    );
    fork(&sandbox, 1, &["--text", "Job."]).expect(0);
    assert!(mock.take().iter().map(|seen| seen.said("user")[0]).eq([
        "Job.",
        "Job. ok",
        "Job. ok ok"
    ]));
}

#[test]
fn input_output_and_the_exit_code_pass_through() {
    let sandbox = Sandbox::new();
    let words =
        ["record", "-o", FILE, "--upstream", "http://127.0.0.1:1", "--", "sh", "-c", "cat; exit 7"];
    let ran = sandbox
        .run_with_input(&words, b"typed")
        .expect(7)
        .says("no model call was recorded")
        .says("HTTPS_PROXY");
    assert_eq!(ran.text(), "typed");
}

#[test]
fn signals_reach_the_command() {
    let sandbox = Sandbox::new();
    let mut child =
        shell(&sandbox, "trap 'exit 42' TERM; echo ready; while :; do sleep 0.05; done")
            .spawn()
            .unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    std::process::Command::new("sh")
        .args(["-c", &format!("kill -TERM {}", child.id())])
        .status()
        .unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(42));
    assert_eq!(
        sandbox.json(&["info", FILE])["branches"][0]["ending"],
        json!({"how": "exited", "code": 42})
    );
}

#[test]
fn a_crashed_recording_opens_with_its_steps() {
    let (sandbox, mock) = (Sandbox::observed(), Mock::broker());
    let command = program("patient", &["WAIT=1"]);
    let mut recording = sandbox.command(&record_args(FILE, &mock, &command)).spawn().unwrap();
    wait_for("the last call", || sandbox.run(&["steps", FILE]).text().contains("Done"));
    recording.kill().unwrap();
    recording.wait().unwrap();
    sandbox.write("go.txt", "");
    assert_eq!(sandbox.json(&["info", FILE])["branches"][0]["state"], "recovered");
    fork(&sandbox, 3, &["--result", "AAPL.US"]).expect(0);
}

#[test]
fn an_unreachable_upstream_is_an_error_step() {
    let sandbox = Sandbox::new();
    // A port that was merely freed could go to another test's server. A client's own stays taken.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
    let closed = format!("http://{}", client.local_addr().unwrap());
    let command = agent(&[]);
    let words: Vec<_> = ["record", "-o", FILE, "--upstream", &closed, "--"]
        .into_iter()
        .chain(command.iter().map(String::as_str))
        .collect();
    sandbox.run(&words).expect(3).says("cannot reach").says("--upstream");
    assert_eq!(steps(&sandbox, "main")[1]["status"], "error");
}

#[test]
fn what_cannot_start_leaves_no_trace_and_harms_none() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&["record", "-o", FILE, "--", "no-such-program"])
        .expect(2)
        .says("cannot run `no-such-program`");
    assert!(!sandbox.path(FILE).exists());
    sandbox.write(FILE, "mine");
    Ran::from(shell(&sandbox, "true").output().unwrap()).expect(2).says("choose another name");
    assert_eq!(sandbox.read(FILE), "mine");
}

#[test]
fn a_file_that_is_no_trace_gets_a_next_step() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.retake", "");
    sandbox.write("foreign.retake", b"\x89PNG\r\n\x1a\n\0\0\0");
    for file in ["missing.retake", "empty.retake", "foreign.retake"] {
        for words in [
            &["info", file][..],
            &["steps", file],
            &["show", file, "1"],
            &["replay", file, "--yes"],
            &["fork", file, "1", "--yes"],
        ] {
            sandbox.run(words).expect(2).says(file).says("hint: ");
        }
    }
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let (sandbox, _mock) = recorded(
        Mock::new(|_| Answer::text("a\u{1b}]0;title\u{7}\u{9b}2J\u{202e}b")),
        &agent(&["TASK=x\u{1b}[31m"]),
    );
    let commands: [&[&str]; 6] = [
        &["steps", FILE],
        &["show", FILE, "2"],
        &["info", FILE],
        &["search", "title", FILE],
        &["steps", FILE, "--json"],
        &["fork", FILE, "2", "--mode", "model", "--yes"],
    ];
    for words in commands {
        let ran = sandbox.run(words).expect(0);
        assert!(
            !(ran.text() + &ran.stderr).contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']),
            "{words:?}"
        );
    }
}

#[test]
fn a_result_of_five_megabytes_comes_back_whole() {
    let mut random = fastrand::Rng::with_seed(5);
    let result: String = std::iter::repeat_with(|| random.lowercase()).take(5 << 20).collect();
    let mock = Mock::new(|seen| match seen.said("tool").len() {
        0 => Answer::call("lookup", json!({})),
        _ => Answer::text("Done."),
    });
    let sandbox = Sandbox::new();
    sandbox.write("lookup.txt", &result);
    sandbox.record(FILE, &mock, &agent(&[]));
    assert!(body(&sandbox, "main", 3, "--response") == result);
    assert!(body(&sandbox, "main", 4, "--request") == mock.take()[1].http.text());
    // Random letters take about 3 MB, and the step shares them with the request.
    assert!(std::fs::metadata(sandbox.path(FILE)).unwrap().len() < 4 << 20);
}
