//! Choosing workspaces, adding folders and deleting.

use std::time::{Duration, SystemTime};

use super::*;
use crate::support::{BINARY, wait_for};

#[test]
fn two_workspaces_never_see_each_other() {
    let Shop { mut sandbox, monday, .. } = shop();
    sandbox.write("retake.toml", "workspace = \"project\"");
    import(&sandbox, "other", &[episode(9, true, "Count the geese.", "count", "3")]);
    assert_eq!(tasks(&sandbox), ["9"]);
    sandbox.run(&["search", "Refund"]).expect(1);
    // A folder that holds both does not bring the other in.
    sandbox.run(&["workspace", "add", "../home"]).expect(0);
    assert_eq!(tasks(&sandbox), ["9"]);
    sandbox.run(&["workspace", "remove", &monday, "--yes"]).expect(2).says("not a trace of");
    sandbox.set("RETAKE_WORKSPACE", "default");
    assert_eq!(tasks(&sandbox).len(), 6);
    sandbox.run(&["search", "geese"]).expect(1);
    sandbox.run(&["search", "geese", "--workspace", "project"]).expect(0);
    sandbox.run(&["runs", "--workspace", "../project"]).expect(2).says("cannot name");
    sandbox.run(&["workspace", "delete", "project", "--yes"]).expect(0);
    assert_eq!(sandbox.rows(&["workspace", "list"]).len(), 1);
}

#[test]
fn an_added_folder_is_read_where_it_is() {
    let sandbox = Sandbox::new();
    let log = |task| json!([episode(task, false, "Count the geese.", "count", "3")]).to_string();
    sandbox.write("logs/deep/a.json", log(1));
    sandbox.write("logs/package.json", r#"{"name": "no log"}"#);
    assert_eq!(sandbox.json(&["workspace", "add", "logs"])["runs"], 1);
    sandbox.write("logs/b.json", log(2));
    sandbox.write("logs/deep/a.json", log(11));
    assert_eq!(tasks(&sandbox), ["11", "2"]);
    assert_eq!(sandbox.run(&["search", "geese"]).expect(0).stderr, "");
    sandbox.run(&["workspace", "remove", "logs/b.json", "--yes"]).expect(2).says("never deleted");
    sandbox
        .run(&["export", "--format", "messages", "-o", "logs/b.json"])
        .expect(2)
        .says("would be lost");
    // A note saves the log as a trace, which is listed in its place.
    sandbox.run(&["note", "logs/b.json", "3", "one short"]).expect(0);
    sandbox.run(&["note", "logs/b.json", "4", "and says so"]).expect(0);
    assert_eq!(tasks(&sandbox), ["11", "2"]);
    sandbox.run(&["workspace", "forget", "logs"]).expect(0);
    assert_eq!(tasks(&sandbox), ["2"]);
    assert_eq!(sandbox.read("logs/b.json"), log(2));
}

#[test]
fn pruning_asks_first_and_spares_what_has_notes() {
    let Shop { sandbox, monday, tuesday } = shop();
    let new = import(&sandbox, "new", &[episode(7, true, "Hello.", "greet", "hi")]);
    sandbox.run(&["note", &tuesday, "run", "keep this"]).expect(0);
    for path in [&monday, &tuesday] {
        let old = SystemTime::now() - Duration::from_secs(40 * 86_400);
        std::fs::File::options().append(true).open(path).unwrap().set_modified(old).unwrap();
    }
    sandbox.run(&["workspace", "prune"]).expect(2);
    sandbox.run(&["workspace", "prune", "--older-than", "soon"]).expect(2).says("30d");
    sandbox.run(&["workspace", "prune", "--older-than", "30d"]).expect(2).says("--yes");
    assert_eq!(tasks(&sandbox).len(), 7);
    sandbox
        .run(&["workspace", "prune", "--older-than", "30d", "--yes"])
        .expect(0)
        .says("kept 1 trace");
    assert_eq!(tasks(&sandbox), ["4", "5", "6", "7"]);
    // Too far ahead for 63 bits of nanoseconds.
    let ahead = SystemTime::now() + Duration::from_secs(300 * 365 * 86_400);
    std::fs::File::options().append(true).open(&new).unwrap().set_modified(ahead).unwrap();
    sandbox.run(&["workspace", "prune", "--keep", "1", "--all", "--yes"]).expect(0);
    assert_eq!(tasks(&sandbox), ["7"]);
    sandbox.run(&["workspace", "remove", new.rsplit('/').next().unwrap(), "--yes"]).expect(0);
    assert!(!catalog_holds(&sandbox, "You work in a shop") && tasks(&sandbox).is_empty());
}

#[test]
fn an_encrypted_trace_is_not_deleted_while_it_is_recorded() {
    let mut sandbox = Sandbox::new();
    sandbox.set("RETAKE_PASSPHRASE", "a long dummy passphrase");
    let agent = "touch running; while [ -e running ]; do sleep 0.02; done";
    let recording =
        sandbox.command(&["record", "--encrypt", "--", "sh", "-c", agent]).spawn().unwrap();
    wait_for("the agent", || sandbox.path("running").exists());
    sandbox.env.retain(|(name, _)| name != "RETAKE_PASSPHRASE");
    let traces = || column(&sandbox, "SELECT trace FROM traces");
    let (trace, prune) = (traces().remove(0), ["workspace", "prune", "--keep=0", "--all", "--yes"]);

    sandbox.run(&prune);
    assert_eq!(traces().len(), 1);
    sandbox.run(&["workspace", "remove", &trace, "--yes"]).expect(2).says("being recorded");

    std::fs::remove_file(sandbox.path("running")).unwrap();
    recording.wait_with_output().unwrap();
    sandbox.run(&prune).expect(0);
    assert!(traces().is_empty());
}

#[test]
fn more_folders_than_may_be_open_at_once_are_all_read() {
    let Shop { sandbox, monday, .. } = shop();
    for number in 0..80 {
        sandbox.write(&format!("runs/{number}/run.retake"), std::fs::read(&monday).unwrap());
    }
    sandbox.run(&["workspace", "add", "runs"]).expect(0);
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", r#"ulimit -n 40 && exec "$@""#, "sh", BINARY, "runs", "--json"]);
    let listed = limited.env_clear().envs(sandbox.env.clone()).output().unwrap().stdout;
    assert_eq!(String::from_utf8(listed).unwrap().lines().count(), 6 + 80 * 3);
}

#[test]
fn a_folder_that_cannot_be_read_is_named() {
    let Shop { sandbox, monday, .. } = shop();
    sandbox.write("runs/run.retake", std::fs::read(monday).unwrap());
    sandbox.run(&["workspace", "add", "runs"]).expect(0);
    sandbox.bury("runs/deep");
    let listed = sandbox.run(&["runs", "--json"]).expect(0);
    assert_eq!(listed.says("cannot read").says("runs/deep/").rows().len(), 9);

    std::fs::rename(sandbox.path("runs"), sandbox.path("moved")).unwrap();
    let listed = sandbox.run(&["runs", "--json"]).expect(0);
    assert_eq!(listed.says("runs: no such file").says("workspace forget").rows().len(), 6);
    sandbox.run(&["workspace", "forget", "runs"]).expect(0);
    assert_eq!(sandbox.run(&["runs"]).expect(0).stderr, "");
}
