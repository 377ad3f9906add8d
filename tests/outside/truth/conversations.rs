//! What a fork does to other conversations: those of the same run, and those that a server holds.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

/// Ann and Bob take turns with one program. Ann's first words are step 1, and Bob's tool is
/// called only after her fork has gone live.
fn two_customers() -> Value {
    json!([
        {"chat": "ann", "system": "You serve Ann."},
        {"chat": "bob", "system": "You serve Bob.", "tools": {"lookup": "101 euros"}},
        {"chat": "ann", "say": "Ann says hello."},
        {"chat": "bob", "say": "Bob asks for a price."},
        {"chat": "ann", "say": "Ann asks again."},
        {"chat": "bob", "say": "Bob buys one."},
        {"chat": "ann", "say": "Ann leaves."},
    ])
}

fn fork_ann(project: &Project) -> Ran {
    project.fork(1, &["--text", "Ann complains."])
}

#[track_caller]
fn assert_only_ann_went_live(project: &Project) {
    let seen = project.mock.take();
    let prompts: Vec<_> = seen.iter().flat_map(|seen| seen.said("system")).collect();
    assert!(prompts.iter().all(|prompt| *prompt == "You serve Ann."), "{prompts:?}");
    assert_eq!(seen[0].said("user"), ["Ann complains."]);
}

#[test]
fn a_conversation_that_overlapped_the_forked_one_stays_on_the_recording() {
    let project = Project::recorded_with(echoing_model(), two_customers());
    let fork = outcome(fork_ann(&project), 0);
    assert_only_ann_went_live(&project);
    assert_eq!([&fork["live_calls"], &fork["replayed_calls"]], [3, 3]);
}

#[test]
fn the_other_conversation_stays_on_the_recording_though_its_result_has_drifted() {
    let project = Project::recorded_with(echoing_model(), two_customers());
    project.change("101 euros", "202 euros");
    let fork = outcome(fork_ann(&project), 0);
    assert_only_ann_went_live(&project);
    assert_eq!([&fork["live_calls"], &fork["replayed_calls"]], [3, 3]);
}

#[test]
fn a_change_in_the_other_conversation_is_a_divergence_and_no_live_call() {
    let project = Project::recorded_with(echoing_model(), two_customers());
    project.change("Bob buys one.", "Bob buys ten.");
    let ran = fork_ann(&project);
    assert_only_ann_went_live(&project);
    assert_eq!(divergence(ran)["actual"], "Bob buys ten.");
}

#[test]
fn a_new_conversation_that_is_told_a_live_answer_goes_live() {
    let script = json!([
        {"chat": "ann", "system": "You serve Ann."},
        {"chat": "ann", "say": "Ann says hello."},
        {"chat": "summary", "system": "You summarise."},
        {"chat": "summary", "say": "Shorten this. <last>"},
    ]);
    let project = Project::recorded_with(echoing_model(), script);
    fork_ann(&project).expect(0);
    assert_eq!(project.mock.take()[1].said("user"), ["Shorten this. Noted: Ann complains."]);
}

/// A server for both of OpenAI's APIs and for anything else, which never answers alike twice.
fn server() -> Mock {
    let count = AtomicUsize::new(0);
    Mock::new(move |seen| {
        let text = format!("This is answer {}.", count.fetch_add(1, Ordering::SeqCst));
        let output = json!([{"type": "message", "role": "assistant", "content": text}]);
        match seen.http.target() {
            "/v1/chat/completions" => Answer::text(text),
            "/v1/responses" => {
                respond(200, "", json!({"id": "resp_1", "status": "completed", "output": output}))
            }
            _ => respond(200, "", json!("saved")),
        }
    })
}

fn responses_call() -> Value {
    json!({"post": "/responses", "body": {"model": "mock-1", "input": "Hello."}})
}

/// Records `call` and a post of its answer to `path`, either on the model's server or on a help
/// desk's. It then asks the model again in a fork that may write to both, and returns the response that the post got
/// and how many such posts arrived.
fn fork_and_post(call: Value, variable: &str, path: &str) -> (String, usize) {
    let post = json!({"post": path, "server": variable, "body": {"text": "<last>"}});
    let (mut project, desk) = (Project::new(server(), json!([call, post])), server());
    project.sandbox.set("DESK_URL", &desk.url);
    project.record(&["--redirect", "DESK_URL"]);
    desk.take();
    project.fork(2, &["--allow", "127.0.0.1"]);
    let seen = [project.mock.take(), desk.take()].concat();
    let arrived = seen.iter().filter(|seen| seen.http.target().ends_with(path)).count();
    (project.noted("response").remove(1), arrived)
}

#[track_caller]
fn assert_posted_live(call: Value, variable: &str, path: &str) {
    assert_eq!(fork_and_post(call, variable, path), (r#"200 "saved""#.into(), 1));
}

#[test]
fn a_new_post_through_a_redirected_variable_is_held_like_any_other() {
    let post = json!({"post": "/conversations/42/reply", "server": "DESK_URL", "body": {"text": "<last>"}});
    let script = json!([model_call("OPENAI_BASE_URL", "Hello."), post]);
    let (mut project, desk) = (Project::new(server(), script), server());
    project.sandbox.set("DESK_URL", &desk.url);
    project.record(&["--redirect", "DESK_URL"]);
    desk.take();
    project.sandbox.run(&["fork", "run.retake", "2", "--yes"]).expect(1).says("--allow");
    assert!(desk.take().is_empty());
}

#[test]
fn a_fork_may_post_to_the_conversations_of_a_help_desk() {
    let call = model_call("OPENAI_BASE_URL", "Hello.");
    assert_posted_live(call, "DESK_URL", "/conversations/42/reply");
}

#[test]
fn a_fork_may_post_to_conversations_on_a_model_server_that_is_not_asked_for_responses() {
    let call = model_call("OPENAI_BASE_URL", "Hello.");
    assert_posted_live(call, "OPENAI_BASE_URL", "/conversations/conv_1/items");
}

#[test]
fn using_the_responses_api_on_one_server_does_not_guard_conversations_on_another() {
    assert_posted_live(responses_call(), "DESK_URL", "/conversations/conv_1/items");
}

#[test]
fn a_fork_may_not_add_to_a_conversation_that_the_responses_api_holds() {
    let path = "/conversations/conv_1/items";
    let (response, arrived) = fork_and_post(responses_call(), "OPENAI_BASE_URL", path);
    assert!(response.starts_with("409 ") && arrived == 0, "{response}, and {arrived} arrived");
}
