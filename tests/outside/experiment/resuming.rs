//! Trials of old code are not counted with those of new code.

use std::path::Path;
use std::time::{Duration, SystemTime};

use super::*;

const SCRIPT: &str = r#"exec "$@""#;
const TRIALS: &str = "trials run.retake 6 -n 3 --expect contains:Done";
const RESUME: [&str; 5] = ["experiments", "run.retake", "trials-1", "--resume", "--yes"];

/// Runs the first two of three trials.
fn cap(sandbox: &Sandbox, more: &[&str]) {
    let stopped = conduct(sandbox, TRIALS, &[&["--max-calls", "2"], more].concat(), 1);
    assert_eq!(stopped["trials"], 2);
}

/// Runs the command again, and returns the name of its experiment and how many calls it made.
fn again(sandbox: &Sandbox, mock: &Mock, more: &[&str]) -> (String, usize) {
    mock.take();
    let result = conduct(sandbox, TRIALS, more, 0);
    (result["experiment"].as_str().unwrap().into(), mock.take().len())
}

#[test]
fn changed_code_starts_anew_and_cannot_be_resumed() {
    let mock = Mock::broker();
    let sandbox = recorded(&mock);
    sandbox.write("lib/agent.py", "old");
    cap(&sandbox, &[]);
    sandbox.write("lib/agent.py", "new");
    sandbox.run(&RESUME).expect(2).says("the code has changed");
    assert_eq!(again(&sandbox, &mock, &[]), ("trials-2".into(), 3));
}

#[test]
fn the_same_code_resumes_whatever_its_trials_wrote() {
    for more in [&[][..], &["--in-place"]] {
        let mock = Mock::broker();
        let sandbox = recorded(&mock);
        cap(&sandbox, more);
        assert_eq!(again(&sandbox, &mock, more), ("trials-1".into(), 1), "{more:?}");
    }
}

#[test]
fn a_script_outside_the_folder_is_code_too() {
    let (sandbox, mock) = (Sandbox::new(), Mock::broker());
    sandbox.write("../agent.sh", r#"exec "$@""#);
    let script = sandbox.path("../agent.sh").canonicalize().unwrap().display().to_string();
    sandbox.record("run.retake", &mock, &[vec!["sh".into(), script], agent(&[])].concat());
    cap(&sandbox, &[]);
    sandbox.write("../agent.sh", r#"true; exec "$@""#);
    assert_eq!(again(&sandbox, &mock, &[]), ("trials-2".into(), 3));
}

#[test]
fn in_model_mode_only_a_checks_script_is_code() {
    let more = ["--mode", "model", "--expect", "shell:sh check.sh"];
    for (changed, name, calls) in [("agent.py", "trials-1", 1), ("check.sh", "trials-2", 3)] {
        let mock = Mock::broker();
        let sandbox = recorded(&mock);
        sandbox.write("check.sh", "true");
        cap(&sandbox, &more);
        sandbox.write(changed, "exit 0");
        assert_eq!(again(&sandbox, &mock, &more), (name.into(), calls));
    }
}

/// Records the broker behind `agent.sh`. `meanwhile` gets the folder during the second trial.
fn with_edit_in_second_trial(meanwhile: fn(&Path)) -> (Sandbox, Mock) {
    let sandbox = Sandbox::new();
    sandbox.write("agent.sh", SCRIPT);
    sandbox.write("notes.md", "old");
    let folder = sandbox.folder();
    let mock = broker_ending(move |n, _| {
        if n == 2 {
            meanwhile(&folder);
        }
        Answer::text("Done.")
    });
    let command = [vec!["sh".into(), "agent.sh".into()], agent(&[])].concat();
    sandbox.record("run.retake", &mock, &command);
    (sandbox, mock)
}

#[test]
fn an_edit_of_the_code_stops_the_trials_even_if_it_is_taken_back() {
    let (sandbox, mock) = with_edit_in_second_trial(|folder| {
        std::fs::write(folder.join("agent.sh"), "exit 1").unwrap();
        std::fs::write(folder.join("agent.sh"), SCRIPT).unwrap();
    });
    let stopped = conduct(&sandbox, TRIALS, &["--jobs", "1"], 1);
    assert!(stopped["summary"].to_string().contains("agent.sh changed while it ran"), "{stopped}");
    assert_eq!(stopped["trials"], 1);
    assert_eq!(again(&sandbox, &mock, &["--jobs", "1"]), ("trials-1".into(), 2));
}

#[test]
fn an_edit_of_a_file_that_trials_get_as_recorded_stops_only_an_eval() {
    let edit: fn(&Path) = |folder| std::fs::write(folder.join("notes.md"), "new").unwrap();
    let (sandbox, _mock) = with_edit_in_second_trial(edit);
    assert_eq!(conduct(&sandbox, TRIALS, &["--jobs", "1"], 0)["passed"], 3);

    let (sandbox, _mock) = with_edit_in_second_trial(edit);
    conduct(&sandbox, "eval add run.retake 6 -n 2 --expect contains:Done", &[], 0);
    let result = conduct(&sandbox, "eval run --live --jobs 1", &[], 1);
    assert_eq!(result["status"], "errored", "{result}");
}

#[test]
fn a_file_that_takes_the_experiments_output_is_no_code() {
    let (sandbox, _mock) = with_edit_in_second_trial(|folder| {
        std::fs::write(folder.join("results.txt"), "trial 1 passed").unwrap();
    });
    conduct(&sandbox, "eval add run.retake 6 -n 2 --expect contains:Done", &[], 0);
    sandbox.write("results.txt", "");
    // A busy machine may take long to start the command.
    let file = std::fs::File::options().write(true).open(sandbox.path("results.txt")).unwrap();
    file.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    assert_eq!(conduct(&sandbox, "eval run --live --jobs 1", &[], 0)["status"], "passed");
}

#[test]
fn a_file_that_a_check_writes_to_is_no_code() {
    let sandbox = recorded(&Mock::broker());
    sandbox.write("answers.txt", "");
    let file = std::fs::File::options().write(true).open(sandbox.path("answers.txt")).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let more = ["--mode", "model", "--expect", "shell:tee -a answers.txt"];
    assert_eq!(conduct(&sandbox, TRIALS, &more, 0)["passed"], 3);
}

#[test]
fn other_variables_ignored_files_or_packages_count_together_only_on_request() {
    type Change = fn(&mut Sandbox);
    let changes: [(&str, Change); 4] = [
        ("environment variables", |it| it.set("STYLE", "terse")),
        ("environment variables", |it| it.write(".env", "MODEL=large\n")),
        ("ignored files", |it| it.write("local/prompt.md", "Be brief.")),
        ("installed packages", |it| it.write("venv/lib/python3/site-packages/a-2.dist-info/x", "")),
    ];
    let mock = Mock::broker();
    let mut sandbox = recorded(&mock);
    sandbox.write(".gitignore", "local\n.env\n");
    sandbox.write("venv/pyvenv.cfg", "");
    for (kind, change) in changes {
        cap(&sandbox, &["--fresh"]);
        change(&mut sandbox);
        let words: Vec<_> = TRIALS.split(' ').chain(["--yes"]).collect();
        mock.take();
        sandbox.run(&words).expect(0).says(&format!("{kind} have changed"));
        assert_eq!(mock.take().len(), 3, "{kind}");
    }
    let resumed = sandbox.json(&RESUME);
    assert_eq!(mock.take().len(), 1);
    assert!(resumed["notes"].to_string().contains("may not be alike"), "{resumed}");
}

#[test]
fn another_terminal_or_key_goes_on() {
    let mock = Mock::broker();
    let mut sandbox = recorded(&mock);
    cap(&sandbox, &[]);
    sandbox.set("TMUX_PANE", "%7");
    sandbox.set("OTHER_API_KEY", "Zk3vQ8pLm2Xw9RtB");
    assert_eq!(again(&sandbox, &mock, &[]), ("trials-1".into(), 1));
}

#[test]
fn code_elsewhere_in_the_repository_counts() {
    let (sandbox, mock) = (Sandbox::new(), Mock::broker());
    let mut init = std::process::Command::new("git");
    assert!(init.args(["init", "-q"]).current_dir(sandbox.folder()).status().unwrap().success());
    sandbox.write("app/agent.py", "");
    let command = agent(&[]);
    let mut record = vec!["record", "-o", "../run.retake", "--upstream", &mock.url, "--"];
    record.extend(command.iter().map(String::as_str));
    assert!(sandbox.command(&record).current_dir(sandbox.path("app")).status().unwrap().success());
    cap(&sandbox, &[]);
    sandbox.write("shared/tools.py", "fixed");
    assert_eq!(again(&sandbox, &mock, &[]), ("trials-2".into(), 3));
}
