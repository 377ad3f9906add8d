//! A rerun never lets the agent reach its server while it claims to keep to the recording.

use super::*;

/// The agent finds its model through the variable `name`, and asks it twice.
fn with_own_variable(name: &str, flags: &[&str]) -> Project {
    let script = json!([model_call(name, "Plan."), model_call(name, "Act.")]);
    let mut project = Project::new(quiet_model(), script);
    project.sandbox.set(name, &project.mock.url.clone());
    assert_eq!(project.record(flags).0.len(), 2);
    project
}

/// Replaces a name in the frames that describe the branches of `TRACE`, and mends their checksums.
fn rename_in_trace(project: &Project, old: &str, new: &str) {
    const PREAMBLE: usize = 28;
    const HEAD: usize = 22;
    const META: u8 = 5;
    assert_eq!(old.len(), new.len());
    let mut bytes = std::fs::read(project.sandbox.path(TRACE)).unwrap();
    assert!(memchr::memmem::find(&bytes, old.as_bytes()).is_some());
    let preamble = bytes[..PREAMBLE].to_vec();
    let mut at = PREAMBLE;
    while at < bytes.len() {
        let (head, rest) = bytes[at..].split_at_mut(HEAD);
        let length = u32::from_be_bytes(*head.last_chunk().unwrap()) as usize;
        let payload = &mut rest[..length];
        while let Some(place) = memchr::memmem::find(payload, old.as_bytes())
            && head[1] == META
        {
            payload[place..place + new.len()].copy_from_slice(new.as_bytes());
        }
        head[8..12].copy_from_slice(&crc32fast::hash(payload).to_be_bytes());
        let summed = [&preamble, &(at as u64).to_be_bytes()[..], &head[..13], &head[17..]].concat();
        head[13..17].copy_from_slice(&crc32fast::hash(&summed).to_be_bytes());
        at += HEAD + length;
    }
    project.sandbox.write(TRACE, bytes);
}

#[test]
fn a_variable_that_was_redirected_in_the_recording_is_redirected_in_a_replay() {
    for name in ["LLM_SERVER", "my_gateway"] {
        let project = with_own_variable(name, &["--redirect", name]);
        let ran = project.replay(&[]);
        project.assert_no_live_call();
        assert_eq!(outcome(ran, 0)["replayed_calls"], 2);
    }
}

#[test]
fn a_fork_redirects_that_variable_too() {
    let project = with_own_variable("LLM_SERVER", &["--redirect", "LLM_SERVER"]);
    let ran = project.fork(3, &["--text", "Wait."]);
    let seen = project.mock.take();
    assert_eq!(seen.iter().flat_map(|seen| seen.said("user")).collect::<Vec<_>>(), ["Wait."]);
    assert_eq!(outcome(ran, 0)["replayed_calls"], 1);
}

#[test]
fn an_offline_eval_redirects_that_variable_too() {
    let project = with_own_variable("LLM_SERVER", &["--redirect", "LLM_SERVER"]);
    project.add_case(&[]);
    let ran = project.eval(&[]);
    project.assert_no_live_call();
    assert_eq!(outcome(ran, 0)["status"], "passed");
}

#[test]
fn a_trace_that_redirects_a_dangerous_variable_is_refused() {
    for [recorded, harmless, dangerous] in
        [["LLM_SERVER", "ANY_SERVER", "LD_PRELOAD"], ["QZXA", "QZXB", "PATH"]]
    {
        let mut project = Project::new(quiet_model(), one_lookup("Help.", "Go.", "done"));
        project.sandbox.set(recorded, &project.mock.url.clone());
        project.record(&["--redirect", recorded]);
        // A harmless name shows that it is not the renaming that gets the trace refused.
        rename_in_trace(&project, recorded, harmless);
        project.replay(&[]).expect(0);
        project.diary();

        rename_in_trace(&project, harmless, dangerous);
        project.replay(&[]).expect(2).says(dangerous);
        project.fork(3, &["--result", "failed"]).expect(2).says(dangerous);
        assert_eq!(project.diary(), [""; 0]);
        project.assert_no_live_call();
    }
}

#[test]
fn a_trace_whose_agent_went_past_the_proxy_is_not_replayed() {
    let project = with_own_variable("LLM_SERVER", &[]);
    let ran = project.replay(&[]);
    project.assert_no_live_call();
    ran.expect(2).says("no model call");
    assert_eq!(project.diary(), [""; 0]);
}

#[test]
fn no_flag_gets_a_trace_without_calls_replayed() {
    let project = Project::recorded(json!([]));
    for flags in [&[][..], &["--strict"], &["--", "touch", "ran.txt"]] {
        project.replay(flags).expect(2).says("no model call");
    }
    assert_eq!(project.diary(), [""; 0]);
    assert!(!project.sandbox.path("ran.txt").exists());
}

#[test]
fn a_trace_with_only_a_hooked_tool_or_only_another_request_replays() {
    let project = Project::recorded(json!([{"hook": "pay", "arguments": {}, "result": "paid"}]));
    project.replay(&[]).expect(0);
    assert_eq!(project.diary(), ["start", "got paid"]);

    let server = Mock::new(|_| respond(200, "", json!([0.5])));
    let project = Project::recorded_with(server, json!([{"post": "/embeddings", "body": {}}]));
    project.replay(&[]).expect(0);
    assert_eq!(project.diary(), ["start", "response 200 [0.5]"]);
    project.assert_no_live_call();
}
