//! A fork sets a changed result back, so the model may pass on an id that the program does not have.

use super::*;

/// It makes a file with a new name, and returns that name.
const MAKE_ID: &str = "id=T1$(date +%N); echo open > $id; echo $id";

/// Step 3 makes an id, and step 5 runs `then`.
fn recorded_with(then: &str, settings: &[&str]) -> (Machine, Mock) {
    let machine = Machine::new(Wall::Landlock);
    let model = model(vec![sh(MAKE_ID), sh(then)]);
    machine.record(&model, settings);
    (machine, model)
}

#[test]
fn a_call_that_fails_on_a_recorded_id_fails_the_fork() {
    let (machine, model) = recorded_with("cat <last>", &[]);
    // The call is new in the first fork, and recorded in the second.
    for step in [4, 6] {
        let fork = format!("fork run.retake {step} -y");
        machine.retake(&fork).expect(1).says("returned in the recording and not in this run");
        machine.retake(&format!("{fork} --strict --on-diverge live")).expect(0);
        assert_eq!(model.take().pop().unwrap().said("tool")[1], "open\n");
    }
    machine.retake("fork run.retake 6 -y --on-diverge live").expect(1).says("sh got `T1");
    let ending = &machine.json("info run.retake")[0]["branches"][1]["ending"];
    assert!(ending.to_string().contains("sh got `T1"), "{ending}");
    let trials = machine.retake("--json trials run.retake 4 -n 2 -y --expect contains:open");
    assert_eq!(trials.expect(1).rows()[0]["errored"], 2);
}

#[test]
fn a_fork_passes_if_the_id_is_frozen_or_no_call_fails_on_it() {
    for (then, settings) in
        [("cat <last>", &["HOOKED=1"][..]), ("echo noted <last>", &[]), ("cat missing", &[])]
    {
        let (machine, _model) = recorded_with(then, settings);
        machine.retake("fork run.retake 4 -y").expect(0);
    }
}

#[test]
fn a_crash_on_a_recorded_id_is_no_result() {
    let machine = Machine::new(Wall::Landlock);
    let model = model(vec![sh(MAKE_ID), ("read", json!({"path": "<last>"}))]);
    machine.record(&model, &[]);
    machine.retake("fork run.retake 4 -y").expect(1).says("and the program failed");
}

#[test]
fn an_empty_answer_to_a_time_or_to_a_note_is_no_failure() {
    for (first, then) in [("date +%FT%T.%6N", "<last>"), (MAKE_ID, "I have opened <last>")] {
        let machine = Machine::new(Wall::Landlock);
        let calls = |last: &str| vec![sh(first), ("note", json!({"text": last}))];
        machine.record(&model(calls("none")), &[]);
        let other = model(calls(then));
        machine.retake(&format!("fork run.retake 4 -y --upstream {}", other.url)).expect(0);
    }
}
