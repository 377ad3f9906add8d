//! A frozen call that the recording holds only in part runs again, or its fork gets no verdict.

use std::net::TcpListener;

use super::*;

fn losing(script: &str) -> (&'static str, Value) {
    ("sh", json!({"script": script, "loses": true}))
}

#[test]
fn it_runs_again_even_if_its_result_is_edited() {
    let machine = Machine::new(Wall::Landlock);
    // No trace keeps what lies in this folder, so only the call itself can make the file.
    let make = losing("mkdir -p node_modules; echo made > node_modules/state; echo saved");
    let model = model(vec![make, sh("cat node_modules/state # <last>")]);
    machine.record(&model, &["HOOKED=1"]);
    machine.sh("rm -r node_modules");
    machine.retake("fork run.retake 3 -y --result edited --name first").expect(0);
    assert_eq!(model.take().pop().unwrap().said("tool"), ["edited", "made\n"]);
    let other = r#"--args '{"script": "cat node_modules/state"}'"#;
    machine.retake(&format!("fork run.retake@first 5 -y {other}")).expect(0);
    assert_eq!(model.take().pop().unwrap().said("tool"), ["edited", "made\n"]);
    assert_eq!(machine.sh("ls"), "run.retake\n");
}

#[test]
fn another_number_in_its_result_fails_the_fork_and_another_time_does_not() {
    let clock = "echo at $(date -u +%FT%T.%3NZ), took 0.$(date +%N)s";
    for (script, code) in [("echo ticket 1$(date +%N)", 1), (clock, 0)] {
        let machine = Machine::new(Wall::Landlock);
        machine.record(&model(vec![losing(script)]), &["HOOKED=1"]);
        let ran = machine.retake("fork run.retake 4 -y").expect(code);
        assert_eq!(ran.stderr.contains("left another state"), code == 1, "{}", ran.stderr);
    }
}

#[test]
fn one_that_cannot_run_again_fails_the_fork_until_the_user_accepts_that() {
    let machine = Machine::new(Wall::Landlock);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let call = ("tunnel", json!({"address": address, "loses": true}));
    machine.record(&model(vec![call]), &["HOOKED=1"]);

    machine.retake("replay run.retake -y").expect(0);
    for fork in ["fork run.retake 4 -y", "fork run.retake 3 -y --result edited"] {
        machine.retake(fork).expect(1).says("tunnel could not run again");
        machine.retake(&format!("{fork} --tool tunnel=frozen")).expect(0);
    }
    let trials = machine.retake("--json trials run.retake 4 -n 2 -y --expect contains:Done");
    assert_eq!(trials.expect(1).rows()[0]["errored"], 2);
}
