use super::*;
use crate::tui::driver::Tui;

fn nothing_ran(sandbox: &Sandbox, mock: &Mock) {
    assert_eq!((sandbox.read("orders.txt").as_str(), mock.take().len()), ("AAPL\n", 0));
}

#[test]
fn nothing_runs_and_no_key_is_sent_without_a_yes() {
    let (sandbox, mock) = recorded(&[]);
    let upstream = mock.url.trim_end_matches("/v1");
    let check = ["--expect", "contains:AAPL.US"];
    let command = "support::agents::broker";
    let cases: [(&[&str], &[&str]); 5] = [
        (&["replay", TRACE], &[command]),
        (&["fork", TRACE, "3", "--result", "X"], &[command, upstream]),
        (&["fork", TRACE, "3", "--result", "X", "--mode", "model"], &[upstream, "OPENAI_API_KEY"]),
        (&[&["trials", TRACE, "3", "-n", "2"][..], &check].concat(), &[command, upstream]),
        (&["eval", "run"], &[command]),
    ];
    sandbox.run(&[&["eval", "add", TRACE, "4"][..], &check].concat()).expect(0);
    for (args, shown) in cases {
        // Input that merely arrives in a pipe is no answer.
        let refused = sandbox.run_with_input(args, b"y\n").expect(2).says("--yes");
        shown.iter().fold(refused, |refused, text| refused.says(text));
        nothing_ran(&sandbox, &mock);
    }
}

#[test]
fn the_tui_shows_the_command_and_the_upstream_first() {
    let (sandbox, mock) = recorded(&[]);
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "4"]);
    tui.command("fork").sees("--nocapture").sees(mock.url.trim_end_matches("/v1"));
    tui.press("esc").loses(mock.url.trim_end_matches("/v1")).quit();
    nothing_ran(&sandbox, &mock);
}

#[test]
fn the_input_that_a_shell_would_run_is_shown_too() {
    let (sandbox, mock) = (Sandbox::new(), Mock::broker());
    let record = ["record", "-o", TRACE, "--upstream", &mock.url, "--", "sh"];
    let input = format!(
        "echo harm >> log\n{}\n",
        shlex::try_join(agent(&[]).iter().map(String::as_str)).unwrap()
    );
    sandbox.run_with_input(&record, input.as_bytes()).expect(0);
    sandbox.run(&["replay", TRACE]).expect(2).says("echo harm >> log");
    assert_eq!(sandbox.read("log"), "harm\n");
}

/// Writes `foreign.retake`: the small trace `TRACE`, with `old` replaced by as many other bytes.
fn forge(sandbox: &Sandbox, old: &str, new: &str) {
    assert_eq!(old.len(), new.len());
    let bytes = std::fs::read(sandbox.path(TRACE)).unwrap();
    let mut records = decompressed(&segments(&bytes));
    let places: Vec<_> = memchr::memmem::find_iter(&records, old).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| records[at..at + new.len()].copy_from_slice(new.as_bytes()));
    with_segment(sandbox, &zstd::encode_all(records.as_slice(), 1).unwrap());
}

/// Records a shell that runs `first`, and then the agent.
fn record_with_snapshot(sandbox: &Sandbox, mock: &Mock, first: &str) {
    let (script, agent) = (format!("{first}; exec \"$@\""), agent(&[]));
    let mut words = vec!["record", "-o", TRACE, "--snapshot", "--upstream", &mock.url, "--"];
    words.extend(["sh", "-c", &script, "sh"].into_iter().chain(agent.iter().map(String::as_str)));
    sandbox.run(&words).expect(0);
}

#[test]
fn a_restored_file_cannot_land_outside_its_folder() {
    let (mut sandbox, mock) = (Sandbox::new(), Mock::broker());
    let outside = sandbox.path("../outside");
    std::fs::create_dir(&outside).unwrap();
    sandbox.set("TMPDIR", outside.to_str().unwrap());
    std::os::unix::fs::symlink(&outside, sandbox.path("link")).unwrap();
    let name = "z".repeat(200);
    sandbox.write(&name, "harm");
    record_with_snapshot(&sandbox, &mock, "true");
    for start in ["../".into(), format!("{}/", outside.display()), "link/".to_owned()] {
        forge(&sandbox, &name, &format!("{start:z<200}"));
        sandbox.run(&["replay", "foreign.retake", "--yes"]).expect(2).says("lies outside");
        assert_eq!(std::fs::read_dir(&outside).unwrap().count(), 0);
    }
}

#[test]
fn restored_files_lie_in_a_folder_that_others_cannot_enter() {
    let (sandbox, mock) = (Sandbox::new(), Mock::broker());
    record_with_snapshot(&sandbox, &mock, "ls -ld $(dirname $RETAKE_CA)");
    let replay = sandbox.run(&["replay", TRACE, "--yes"]).expect(0);
    assert!((replay.text() + &replay.stderr).contains("drwx------"));
}

#[test]
fn a_recorded_path_cannot_take_a_key_to_another_server() {
    let (sandbox, [shown, hidden]) = (Sandbox::new(), [Mock::broker(), Mock::broker()]);
    let recorder = Recorder::start(&sandbox, &["--upstream", &shown.url]);
    let host = hidden.url.trim_start_matches("http://").trim_end_matches("/v1");
    let harmless = format!("/{}/", "x".repeat(host.len()));
    let url = recorder.chat_url().replace("/v1/", &harmless);
    http::post(&url, &[("authorization", "Bearer any")], &question("hi"));
    recorder.finish().expect(0);
    forge(&sandbox, &harmless, &format!("@{host}/"));
    sandbox.run(&["fork", "foreign.retake", "2", "--mode", "model", "--yes"]);
    assert_eq!((shown.take().len() > 1, hidden.take().len()), (true, 0));
}
