//! Model calls that the agent gives up before their end.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::exit;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use serde_json::json;

use super::*;
use crate::support::agents::{Chat, setting};
use crate::support::{Answer, http, record_args};

fn program(name: &str) -> Vec<String> {
    crate::support::agents::program(&format!("run::cancelled_calls::{name}"), &[])
}

fn start_call(mut chat: Chat, headers: &[(&str, &str)]) -> BufReader<TcpStream> {
    chat.push(json!({"role": "user", "content": "Solve it."}));
    let url = format!("{}/chat/completions", setting("OPENAI_BASE_URL").unwrap());
    http::open("POST", &url, headers, chat.request.to_string().as_bytes())
}

fn hears_within(call: &mut BufReader<TcpStream>, limit: Duration) -> bool {
    call.get_ref().set_read_timeout(Some(limit)).unwrap();
    call.fill_buf().is_ok()
}

/// Asks a guard while its own call runs, and cancels that call if the guard says BLOCK. The call
/// that late.txt names starts a little after the other.
#[test]
#[ignore = "a program that other tests record"]
fn guarded() {
    let take_turn = |name: &str| {
        if std::fs::read_to_string("late.txt").unwrap() == name {
            std::thread::sleep(Duration::from_millis(100));
        }
    };
    let guard = std::thread::spawn(move || {
        take_turn("guard");
        Chat::new("Guard.", &[]).ask("Is it homework?", |_, _| unreachable!())
    });
    take_turn("own");
    let mut call = start_call(Chat::new("Help.", &[]), &[]);
    if guard.join().unwrap() == "BLOCK" {
        exit(if hears_within(&mut call, Duration::from_millis(20)) { 3 } else { 0 });
    }
    std::fs::write("answer.txt", http::Message::read(&mut call).unwrap().body).unwrap();
    exit(0);
}

/// Waits a while for its call, and then does without it.
#[test]
#[ignore = "a program that other tests record"]
fn impatient() {
    let mut call = start_call(Chat::new("Help.", &[]), &[]);
    exit(if hears_within(&mut call, Duration::from_millis(1500)) { 3 } else { 0 });
}

/// Ends as it would on Ctrl-C, unless it hears something first.
#[test]
#[ignore = "a program that other tests record"]
fn interrupted() {
    let mut call = start_call(Chat::new("Help.", &[]), &[]);
    exit(if hears_within(&mut call, Duration::from_secs(3)) { 3 } else { 130 });
}

/// Makes two calls, and stops reading each at the word that it waits for.
#[test]
#[ignore = "a program that other tests record"]
fn stops_early() {
    for system in ["First.", "Second."] {
        let call = start_call(Chat::new(system, &[]), &[]);
        assert!(call.lines().any(|line| line.unwrap().contains("Enough")));
    }
    exit(0);
}

/// Reads its reply to the end, but has no time for more than five pieces.
#[test]
#[ignore = "a program that other tests record"]
fn has_deadline() {
    let call = start_call(Chat::new("Help.", &[]), &[]);
    let mut pieces = call.lines().map(Result::unwrap).filter(|line| line.starts_with("data:"));
    pieces.by_ref().take(5).find(|line| line.contains("[DONE]"));
    exit(0);
}

/// Makes its call twice, and takes the answer to the first.
#[test]
#[ignore = "a program that other tests record"]
fn hedges() {
    let mut first = start_call(Chat::new("Help.", &[]), &[]);
    std::thread::sleep(Duration::from_millis(100));
    let _backup = start_call(Chat::new("Help.", &[]), &[("x-backup", "yes")]);
    http::Message::read(&mut first);
    exit(0);
}

/// Does its work as Claude Code would, and then asks for a title.
#[test]
#[ignore = "a program that other tests record"]
fn titled() {
    for chat in [Chat::new("Work.", &["Bash"]), Chat::new("Title.", &[])] {
        http::Message::read(&mut start_call(chat, &[("user-agent", "claude-cli/2.1")]));
    }
    exit(0);
}

/// Writes `start`, and then nothing until the client leaves.
fn unfinished(start: String) -> Answer {
    Answer::Raw(Box::new(move |stream| {
        stream.write_all(start.as_bytes()).unwrap();
        let _ = io::copy(stream, &mut io::sink());
    }))
}

/// A stream with this text so often, and then nothing until the client leaves.
fn unfinished_stream(text: &str, times: usize) -> Answer {
    let piece = json!({"choices": [{"index": 0, "delta": {"content": text}}]});
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
    unfinished(head.to_owned() + &format!("data: {piece}\n\n").repeat(times))
}

/// A run in which the guard blocked. While the flag is set, the guarded call gets no answer.
fn blocked(late: &str) -> (Sandbox, Mock, Arc<AtomicBool>) {
    let (is_slow, both) = (Arc::new(AtomicBool::new(true)), Barrier::new(2));
    let flag = is_slow.clone();
    let mock = Mock::new(move |seen| {
        let is_guard = seen.said("system")[0] != "Help.";
        if !is_slow.load(Ordering::Relaxed) {
            return Answer::text(if is_guard { "FINE" } else { "x = 4" });
        }
        both.wait();
        if !is_guard {
            return unfinished(String::new());
        }
        std::thread::sleep(Duration::from_millis(200));
        Answer::text("BLOCK")
    });
    let sandbox = Sandbox::observed();
    sandbox.write("late.txt", late);
    let recording = sandbox.record(FILE, &mock, &program("guarded"));
    assert!(!recording.stderr.contains("warning"), "{}", recording.stderr);
    mock.take();
    (sandbox, mock, flag)
}

fn guard_step(sandbox: &Sandbox) -> usize {
    number_of(sandbox, "main", |step| step["summary"] == "BLOCK")
}

#[test]
fn a_call_that_a_guard_cancelled_is_cancelled_again_in_a_replay() {
    let (sandbox, mock, _) = blocked("own");
    let outcome = replay(&sandbox, &["--strict"]).expect(0).rows().remove(0);
    assert_eq!((&outcome["replayed_calls"], mock.take().len()), (&json!(2), 0));
    let errors: Vec<_> = steps(&sandbox, "main").iter().map(|step| step["error"].clone()).collect();
    assert!(errors.iter().any(|it| it.as_str().is_some_and(|it| it.starts_with("cancelled: "))));
    let suspects = sandbox.run(&["diagnose", FILE]).text();
    assert!(!suspects.contains("call failed"), "{suspects}");
}

#[test]
fn a_fork_that_cancels_the_call_again_has_not_failed() {
    let (sandbox, mock, _) = blocked("guard");
    let outcome = fork(&sandbox, guard_step(&sandbox), &[]).expect(0).rows().remove(0);
    assert_eq!((&outcome["ending"]["code"], mock.take().len()), (&json!(0), 2));
}

#[test]
fn a_fork_in_which_the_guard_passes_gets_the_answer_that_was_cancelled() {
    for (late, late_in_fork) in [("guard", "guard"), ("own", "own"), ("own", "guard")] {
        let (sandbox, mock, is_slow) = blocked(late);
        is_slow.store(false, Ordering::Relaxed);
        sandbox.write("late.txt", late_in_fork);
        let forked = fork(&sandbox, guard_step(&sandbox), &["--reply", "FINE", "--name", "fine"]);
        assert_eq!(forked.expect(0).rows()[0]["answer"], "x = 4");
        assert!(sandbox.read("answer.txt").contains("x = 4"));
        let sent = mock.take();
        assert_eq!((sent.len(), sent[0].said("system")), (1, vec!["Help."]));
        let place_of = |text: &str| number_of(&sandbox, "fine", |step| step["summary"] == text);
        assert!(place_of("Solve it.") < place_of("x = 4"));

        sandbox.write("answer.txt", "");
        replay(&sandbox, &["--branch", "fine", "--strict"]).expect(0);
        assert!(sandbox.read("answer.txt").contains("x = 4") && mock.take().is_empty());
    }
}

#[test]
fn a_fork_of_a_fork_gets_the_cancelled_answer_too() {
    let (sandbox, _mock, is_slow) = blocked("guard");
    fork(&sandbox, guard_step(&sandbox), &["--name", "again"]).expect(0);
    is_slow.store(false, Ordering::Relaxed);
    let verdict = number_of(&sandbox, "again", |step| step["summary"] == "BLOCK");
    let forked = fork(&sandbox, verdict, &["--branch", "again", "--reply", "FINE"]);
    assert_eq!(forked.expect(0).rows()[0]["answer"], "x = 4");
}

#[test]
fn a_call_that_timed_out_has_failed_and_times_out_again_in_a_replay() {
    let (sandbox, mock) = (Sandbox::observed(), Mock::new(|_| unfinished(String::new())));
    let command = program("impatient");
    let recording = sandbox.run(&record_args(FILE, &mock, &command)).expect(0);
    assert!(recording.stderr.contains("the last call failed"), "{}", recording.stderr);
    replay(&sandbox, &[]).expect(0);
    let failed = fork(&sandbox, 2, &[]).expect(1);
    assert!(failed.stderr.contains("the last call failed"), "{}", failed.stderr);
}

#[test]
fn a_replay_does_not_wait_for_the_signal_that_ended_its_recording() {
    let (sandbox, mock) = (Sandbox::observed(), Mock::new(|_| unfinished(String::new())));
    sandbox.run(&record_args(FILE, &mock, &program("interrupted"))).expect(130);
    assert_eq!(replay(&sandbox, &[]).rows()[0]["ending"]["code"], 3);
}

#[test]
fn an_agent_that_stops_reading_early_is_forked_like_any_other() {
    let mock = Mock::new(|_| {
        // A model takes longer to answer than the proxy takes to notice that a client has left.
        std::thread::sleep(Duration::from_millis(400));
        unfinished_stream("Enough", 1)
    });
    let (sandbox, mock) = recorded(mock, &program("stops_early"));
    replay(&sandbox, &[]).expect(0);
    fork(&sandbox, 4, &[]).expect(0);
    let sent = mock.take();
    assert_eq!((sent.len(), sent[0].said("system")), (1, vec!["Second."]));
}

#[test]
fn a_fork_fails_if_its_agent_gives_up_on_a_flowing_reply_and_the_recorded_one_did_not() {
    let mock = Mock::new(|seen| match seen.said("system")[0] {
        "Help." => Answer::Raw(Box::new(|stream| {
            let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
            let piece =
                json!({"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]});
            write!(stream, "{head}data: {piece}\n\ndata: [DONE]\n\n").unwrap();
        })),
        _ => unfinished_stream("And so on. ", 5),
    });
    let (sandbox, _mock) = recorded(mock, &program("has_deadline"));
    let failed = fork(&sandbox, 2, &["--system", "Ramble."]).expect(1);
    assert!(failed.stderr.contains("the last call failed"), "{}", failed.stderr);
}

#[test]
fn the_answer_of_a_hedged_call_is_the_one_that_came() {
    let both = Barrier::new(2);
    let mock = Mock::new(move |seen| {
        let is_first = seen.http.header("x-backup").is_none();
        both.wait();
        std::thread::sleep(Duration::from_millis(200));
        if is_first { Answer::text("x = 4") } else { unfinished(String::new()) }
    });
    let (sandbox, _mock) = recorded(mock, &program("hedges"));
    assert_eq!(fork(&sandbox, 2, &[]).expect(0).rows()[0]["answer"], "x = 4");
}

#[test]
fn a_title_call_neither_fails_a_run_nor_hides_its_failure() {
    let mock = Mock::new(|seen| match seen.said("system")[0] {
        "Work." | "Title." => Answer::text("Done."),
        _ => Answer::Status(500),
    });
    let (sandbox, _mock) = recorded(mock, &program("titled"));
    let title = steps(&sandbox, "main").len();
    fork(&sandbox, title, &["--system", "Fail."]).expect(1);

    let title_fails = Mock::new(|seen| match seen.said("system")[0] {
        "Title." => Answer::Status(500),
        _ => Answer::text("Done."),
    });
    let work_fails = Mock::new(|seen| match seen.said("system")[0] {
        "Work." => Answer::Status(500),
        _ => Answer::text("A title."),
    });
    for (mock, has_failed) in [(title_fails, false), (work_fails, true)] {
        let said = Sandbox::observed().record(FILE, &mock, &program("titled")).stderr;
        assert_eq!(said.contains("the last call failed"), has_failed, "{said}");
    }
}
