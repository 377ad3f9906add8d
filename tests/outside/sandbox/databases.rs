//! A SQLite database is stored without its secrets, and a rerun can still read it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;
use crate::trust::unpacked;

fn sql(script: &str) -> (&'static str, Value) {
    ("sql", json!({"script": script}))
}

/// The binary files in a trace, one after the other.
fn stored_files(machine: &Machine, trace: &str) -> String {
    let text = String::from_utf8_lossy(&unpacked(&machine.sandbox.path(trace))).into_owned();
    let runs = text.split("\"base64\":\"").skip(1).filter_map(|rest| rest.split('"').next());
    let files: Vec<_> = runs.filter_map(|run| BASE64_STANDARD.decode(run).ok()).collect();
    String::from_utf8_lossy(&files.concat()).into_owned()
}

#[test]
fn a_database_and_its_log_are_stored_without_keys_and_read_by_a_rerun() {
    let machine = Machine::new(Wall::Landlock);
    let key = "'sk-' || 'proj-' || hex(randomblob(12)) || 'aLEAK9x'";
    let fill = format!(
        "PRAGMA journal_mode = WAL; CREATE TABLE t(user, note, mail);
         INSERT INTO t VALUES ('ann', {key}, 'ann' || '@' || 'example.com'); SELECT 'filled'"
    );
    machine.record(&model(vec![sql(&fill)]), &[]);
    machine.sh("test -s state.db-wal; rm run.retake");
    let add = format!("INSERT INTO t VALUES ('bob', {key}, ''); SELECT group_concat(user) FROM t");
    let model = model(vec![sql(&add)]);
    machine.record(&model, &[]);
    let stored = stored_files(&machine, TRACE);
    assert!(stored.contains("bob[masked:api-key:") && !stored.contains("LEAK"));

    // Today's log has a row too many, and then no file is left that knows the keys.
    for change in ["true", "rm state.db*"] {
        machine.sh(change);
        machine.retake("fork run.retake 2 -y").expect(0);
        assert_eq!(model.take().pop().unwrap().said("tool"), ["ann,bob"], "{change}");
    }

    machine.retake("redact run.retake -o shared.retake").expect(0);
    assert!(!stored_files(&machine, "shared.retake").contains("example.com"));
    machine.retake("fork shared.retake 2 -y --branch main").expect(0);
    assert_eq!(model.take().pop().unwrap().said("tool"), ["ann,bob"]);
}

#[test]
fn a_binary_file_whose_secret_is_lost_needs_the_key_of_the_recording() {
    let mut machine = Machine::new(Wall::Landlock);
    machine.sh(
        "printf '\\200\\004\\214\\043sk-%s\\224.' aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL > state.pkl",
    );
    machine.record(&model(vec![sh("wc -c state.pkl")]), &[]);
    machine.sh("printf more >> state.pkl");
    machine.retake("fork run.retake 2 -y").expect(0);
    machine.sh("rm state.pkl");
    machine.retake("replay run.retake -y --strict --recorded-files").expect(0);
    machine.sandbox.set("RETAKE_PLACEHOLDER_KEY", &"7".repeat(64));
    let refused = machine.retake("fork run.retake 2 -y").expect(2).says("state.pkl is binary");
    let advice = refused.stderr.split('`').find(|it| it.starts_with("--current")).unwrap();
    machine.retake(&format!("fork run.retake 2 -y {advice}")).expect(0);
}

#[test]
fn a_case_whose_database_has_lost_its_secrets_is_errored_and_not_failed() {
    let machine = Machine::new(Wall::Landlock);
    let fill = "CREATE TABLE t(password); INSERT INTO t VALUES ('tulips'); SELECT 'filled'";
    machine.record(&model(vec![sql(fill)]), &[]);
    machine.sh("rm run.retake");
    let read = "INSERT INTO t VALUES (''); SELECT 'letters: ' || sum(length(password)) FROM t";
    let model = model(vec![sql(read)]);
    machine.record(&model, &[]);
    machine
        .retake("eval add run.retake 2 -y --expect contains:Done")
        .expect(0)
        .says("secrets are masked in state.db");
    machine.retake("eval run -y").expect(0);
    machine.sh("rm state.db*");
    for line in ["eval run -y", "trials run.retake 2 -n 1 -y --expect contains:Never"] {
        let ran = machine.retake(line).expect(1);
        let said = ran.text() + &ran.stderr;
        assert!(said.contains("errored") && said.contains("state.db has masked secrets"), "{said}");
    }
}
