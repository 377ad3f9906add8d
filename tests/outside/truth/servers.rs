//! A request is matched by its server, its whole query and its raw body.

use super::*;

const FIRST: &str = "OPENAI_BASE_URL";
const SECOND: &str = "DEEPSEEK_BASE_URL";

fn provider(name: &'static str) -> Mock {
    Mock::new(move |_| Answer::text(name))
}

/// Two providers, which sign their answers, stand behind the variables `FIRST` and `SECOND`.
fn with_two_providers(script: Value) -> (Project, Mock) {
    let (mut project, second) = (Project::new(provider("first"), script), provider("second"));
    project.sandbox.set(SECOND, &second.url);
    project.record(&[]);
    second.take();
    (project, second)
}

/// A server that numbers its answers, so that each shows which recorded request it belongs to.
fn numbering_server() -> Mock {
    let count = std::sync::atomic::AtomicUsize::new(1);
    Mock::new(move |_| {
        respond(200, "", count.fetch_add(1, std::sync::atomic::Ordering::SeqCst).into())
    })
}

fn assert_providers_keep_their_answers(request: impl Fn(&str) -> Value) {
    let (project, second) = with_two_providers(json!([request(FIRST), request(SECOND)]));
    project.rewrite(json!([request(SECOND), request(FIRST)]));
    project.replay(&[]).expect(0);
    let responses = project.noted("response");
    assert!(responses[0].contains("second") && responses[1].contains("first"), "{responses:?}");
    project.assert_no_live_call();
    assert_untouched(&second);
}

/// Asserts that each request keeps its own response, and that neither can stand for the other.
#[track_caller]
fn assert_told_apart(one: Value, other: Value) {
    let project = Project::recorded_with(numbering_server(), json!([one, other]));
    project.rewrite(json!([other, one]));
    project.replay(&[]).expect(0);
    assert_eq!(project.noted("response"), ["200 2", "200 1"]);
    project.rewrite(json!([one, one]));
    divergence(project.replay(&[]));
    project.assert_no_live_call();
}

fn query(path: &str) -> Value {
    json!({"post": path, "body": {}})
}

fn upload(bytes: &[u8]) -> Value {
    json!({"post": "/files", "bytes": bytes})
}

#[test]
fn two_providers_that_got_the_same_body_keep_their_answers_in_the_other_order() {
    assert_providers_keep_their_answers(|server| model_call(server, "Who are you?"));
}

#[test]
fn two_servers_keep_their_answers_to_a_request_that_is_no_model_call() {
    assert_providers_keep_their_answers(
        |server| json!({"post": "/embeddings", "server": server, "body": {"input": "a"}}),
    );
}

#[test]
fn a_call_that_has_moved_to_another_provider_is_a_divergence() {
    let script = |last| json!([model_call(SECOND, "Plan."), model_call(last, "Act.")]);
    let (project, second) = with_two_providers(script(FIRST));
    project.replay(&[]).expect(0);
    project.rewrite(script(SECOND));
    divergence(project.replay(&[]));
    assert_untouched(&second);
}

#[test]
fn a_fork_that_is_sent_to_another_upstream_still_replays_its_start() {
    let project = Project::recorded(one_lookup("Help.", "Go.", "done"));
    let other = quiet_model();
    let fork = outcome(project.fork(3, &["--result", "failed", "--upstream", &other.url]), 0);
    assert_eq!((&fork["replayed_calls"], other.take().len()), (&json!(1), 1));
    project.assert_no_live_call();
}

#[test]
fn a_query_parameter_called_key_tells_requests_apart() {
    assert_told_apart(query("/records?key=alice"), query("/records?key=bob"));
}

#[test]
fn a_credential_in_the_query_that_is_not_the_providers_tells_requests_apart() {
    assert_told_apart(
        query("/records?page=1&access_token=dummy-token-of-alice-0001"),
        query("/records?page=1&access_token=dummy-token-of-bob-000002"),
    );
}

#[test]
fn only_the_providers_key_from_the_environment_may_differ_in_a_query() {
    let mock = Mock::new(|_| {
        let content = json!({"role": "model", "parts": [{"text": "Noted."}]});
        respond(200, "", json!({"candidates": [{"content": content, "finishReason": "STOP"}]}))
    });
    let server = mock.url.trim_end_matches("/v1").to_owned();
    let script = json!([{
        "post": "/v1beta/models/gemini-mock:generateContent?key=<env GEMINI_API_KEY>",
        "server": "GOOGLE_GEMINI_BASE_URL",
        "body": {"contents": [{"role": "user", "parts": [{"text": "Hello."}]}]},
    }]);
    let mut project = Project::new(mock, script);
    project.sandbox.set("GOOGLE_GEMINI_BASE_URL", &server);
    project.sandbox.set("GEMINI_API_KEY", "dummy-gemini-key-of-the-recording");
    project.record(&[]);
    project.sandbox.set("GEMINI_API_KEY", "dummy-gemini-key-of-the-rerun");
    assert_eq!(outcome(project.replay(&["--strict"]), 0)["replayed_calls"], 1);
    project.change("<env GEMINI_API_KEY>", "dummy-key-of-somebody-else");
    divergence(project.replay(&[]));
    project.assert_no_live_call();
}

#[test]
fn two_binary_bodies_of_one_length_differ() {
    assert_told_apart(upload(&[0x80, 0x81, 0xfe]), upload(&[0x90, 0x91, 0xff]));
}

#[test]
fn a_binary_body_that_has_changed_is_a_divergence() {
    let project = Project::recorded_with(numbering_server(), json!([upload(b"\x89PNG\xfe")]));
    project.replay(&[]).expect(0);
    project.rewrite(json!([upload(b"\x89PNG\xff")]));
    divergence(project.replay(&[]));
}

#[test]
fn a_form_may_change_its_boundary_but_not_a_byte_of_its_file() {
    let form = |boundary: &str, file: &[u8]| {
        let head = format!("--{boundary}\r\ncontent-disposition: form-data; name=\"f\"\r\n\r\n");
        let tail = format!("\r\n--{boundary}--\r\n");
        let mut step = upload(&[head.as_bytes(), file, tail.as_bytes()].concat());
        step["type"] = format!("multipart/form-data; boundary={boundary}").into();
        json!([step])
    };
    let project = Project::recorded_with(numbering_server(), form("a1b2c3d4", b"\x00\xfe"));
    project.rewrite(form("e5f6a7b8", b"\x00\xfe"));
    project.replay(&[]).expect(0);
    project.rewrite(form("e5f6a7b8", b"\x00\xff"));
    divergence(project.replay(&[]));
}
