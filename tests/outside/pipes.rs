//! A command whose output nobody reads still ends as it would have.

use crate::support::*;

/// Runs `retake ARGS | true`, with the reader gone before the first byte.
fn unread(sandbox: &Sandbox, args: &[&str]) -> Ran {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    sandbox.command(args).stdout(writer).output().unwrap().into()
}

fn recorded(mock: &Mock) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.record("run.retake", mock, &agent(&[]));
    sandbox
}

fn with_eval(check: &str) -> Sandbox {
    let sandbox = recorded(&Mock::broker());
    sandbox.run(&["eval", "add", "run.retake", "4", "--expect", check]).expect(0);
    sandbox
}

const RUN_EVALS: [&str; 5] = ["eval", "run", "--yes", "--junit", "report.xml"];

#[test]
fn a_failing_eval_fails_and_writes_its_report() {
    let sandbox = with_eval("contains:MSFT");
    unread(&sandbox, &RUN_EVALS).expect(1).says("1 failed");
    assert!(sandbox.read("report.xml").contains("failures=\"1\""));
}

#[test]
fn a_damaged_trace_fails_to_verify() {
    let sandbox = recorded(&Mock::broker());
    let mut bytes = std::fs::read(sandbox.path("run.retake")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 0xff;
    sandbox.write("run.retake", bytes);
    unread(&sandbox, &["verify", "run.retake"]).expect(1);
}

#[test]
fn failing_trials_fail() {
    let sandbox = recorded(&Mock::broker());
    let trials = ["trials", "run.retake", "6", "-n", "1", "-y", "--mode=model", "--expect"];
    unread(&sandbox, &[&trials[..], &["contains:MSFT"]].concat()).expect(1);
    unread(&sandbox, &[&trials[..], &["contains:AAPL"]].concat()).expect(0);
}

#[test]
fn commands_that_only_print_end_quietly() {
    let sandbox = Sandbox::new();
    sandbox.write("task.txt", "Buy Apple. ".repeat(10_000));
    sandbox.record("run.retake", &Mock::broker(), &agent(&[]));
    let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n";
    for args in [
        &["steps", "run.retake"][..],
        &["search", "AAPL", "run.retake"],
        &["export", "run.retake", "--format", "json"],
        &["export", "run.retake", "--format", "html"],
        &["sql", endless, "run.retake", "--csv"],
    ] {
        assert_eq!(unread(&sandbox, args).expect(0).stderr, "", "{args:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_is_lost_is_an_error_and_the_report_is_still_written() {
    let sandbox = with_eval("contains:AAPL");
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let ran = sandbox.command(&RUN_EVALS).stdout(full).output().unwrap();
    Ran::from(ran).expect(2).says("cannot write standard output");
    assert!(sandbox.read("report.xml").contains("failures=\"0\""));
}
