//! What a request leaves with the provider, and what a fork sends in its place.

use super::*;
use base64::prelude::{BASE64_STANDARD, Engine};

/// Speaks OpenAI Responses. It calls `shot` where it is offered, until it has a result.
fn provider() -> Mock {
    Mock::new(|seen| {
        let calls = seen.json["tools"].is_array() && !seen.http.text().contains("call_output");
        let said = json!({"type": "message", "role": "assistant", "content": "Seen"});
        let output = if calls { shot() } else { said };
        let body = match seen.http.target() {
            "/v1/conversations" => json!({"id": "conv_new", "object": "conversation"}),
            _ => json!({"id": "resp_1", "status": "completed", "output": [output]}),
        };
        raw(response(200, "", body.to_string().as_bytes()))
    })
}

fn shot() -> Value {
    json!({"type": "function_call", "call_id": "c", "name": "shot", "arguments": "{}"})
}

/// Records the calls, forks at the first model call, and gives the last request that this sent.
fn forked(calls: &[(&str, Value)]) -> (Ran, Value) {
    let mock = provider();
    let sandbox = sandbox_with(&mock.url);
    record(&sandbox, |agent| {
        for (path, body) in calls {
            http::post(&agent.url("OPENAI_BASE_URL", path), &[], body.to_string().as_bytes());
        }
    });
    mock.take();
    let steps = sandbox.rows(&["steps", TRACE]);
    let step = steps.iter().find(|step| step["kind"] == "model").unwrap()["step"].to_string();
    let ran = sandbox.run(&["fork", TRACE, &step, "--mode", "model", "--yes"]).expect(0);
    (ran, mock.take().pop().unwrap().json)
}

#[test]
fn a_conversation_is_rebuilt_from_its_creation() {
    let create = ("/conversations", json!({"items": [{"role": "user", "content": "Seed"}]}));
    let ask = ("/responses", json!({"model": "m", "conversation": "conv_new", "input": "Hi"}));
    let (ran, sent) = forked(&[create, ask]);
    assert_eq!((&sent["input"][0]["content"], sent.get("conversation")), (&json!("Seed"), None));
    assert!(!ran.stderr.contains("before the recording"), "{}", ran.stderr);
}

#[test]
fn a_fork_leaves_out_a_conversation_from_before_the_recording_only_when_told_to() {
    let mock = provider();
    let sandbox = sandbox_with(&mock.url);
    record(&sandbox, |agent| {
        for words in ["Hi", "And then?"] {
            let body = json!({"model": "m", "conversation": "conv_old", "input": words, "prompt": {"id": "pmpt_1"}});
            let url = agent.url("OPENAI_BASE_URL", "/responses");
            http::post(&url, &[], body.to_string().as_bytes());
        }
    });
    mock.take();
    let fork = |step, flags: &[&str]| {
        sandbox.run(&[&["fork", TRACE, step, "--mode", "model", "--yes"], flags].concat())
    };
    for step in ["1", "2", "4"] {
        fork(step, &[]).expect(2).says("a fork would lack it");
    }
    fork("4", &["--set", r#"/conversation="conv_old""#]).expect(2);
    assert!(mock.take().is_empty());

    fork("4", &["--set", "/conversation=null", "--name", "apart"]).expect(0);
    fork("4", &["--branch", "apart"]).expect(0);
    for seen in mock.take() {
        assert_eq!(seen.json["input"].as_array().unwrap().len(), 3);
        assert_eq!(seen.json.get("conversation"), None);
    }
}

#[test]
fn retakes_own_calls_do_not_run_in_the_background() {
    let call = json!({"model": "m", "background": true, "input": "Hi"});
    assert_eq!(forked(&[("/responses", call)]).1, json!({"model": "m", "input": "Hi"}));
}

#[test]
fn a_recorded_result_keeps_its_image() {
    let image = json!({"type": "input_image", "image_url": "data:image/png;base64,iVBORw0K"});
    let result = json!({"type": "function_call_output", "call_id": "c", "output": [image]});
    let task = json!({"role": "user", "content": "Look"});
    let tools = json!([{"type": "function", "name": "shot"}]);
    let ask = |input| ("/responses", json!({"model": "m", "tools": tools, "input": input}));
    let (_, sent) = forked(&[ask(json!([task])), ask(json!([task, shot(), result]))]);
    assert_eq!(sent["input"][2]["output"][0]["image_url"], image["image_url"]);
}

#[test]
fn no_fork_adds_to_a_thread_from_before_the_recording() {
    let content = json!([{"type": "text", "text": "Seen"}]);
    let reply =
        json!({"id": "msg_new", "type": "message", "role": "assistant", "content": content});
    let mock = always(response(200, "", reply.to_string().as_bytes()));
    let mut sandbox = Sandbox::observed();
    sandbox.set("ANTHROPIC_BASE_URL", mock.url.trim_end_matches("/v1"));
    sandbox.set("ANTHROPIC_API_KEY", crate::support::KEY);
    let thread = json!({"type": "continue", "previous_message_id": "msg_old"});
    let call =
        json!({"model": "m", "thread": thread, "messages": [{"role": "user", "content": "Hi"}]});
    sandbox.write("call.json", call.to_string());
    let command = crate::support::agents::program("protocol::history::thread_client", &[]);
    let command: Vec<_> = command.iter().map(String::as_str).collect();
    sandbox.run(&[&["record", "-o", TRACE, "--"], &command[..]].concat()).expect(0);
    assert_eq!(mock.take().len(), 1);

    sandbox.run(&["replay", TRACE, "--yes"]).expect(0);
    for mode in ["model", "agent"] {
        let ran = sandbox.run(&["fork", TRACE, CALL, "--mode", mode, "--yes"]);
        assert_ne!(ran.code, 0);
        assert!((ran.text() + &ran.stderr).contains("real thread"), "{}", ran.stderr);
        assert!(mock.take().is_empty());
    }
}

#[test]
#[ignore = "a program that other tests record"]
fn thread_client() {
    let url = format!("{}/v1/messages", std::env::var("ANTHROPIC_BASE_URL").unwrap());
    http::post(&url, &[], &std::fs::read("call.json").unwrap());
    std::process::exit(0);
}

#[test]
fn a_file_with_a_secret_is_sent_whole_or_not_at_all() {
    let mock = provider();
    let mut sandbox = sandbox_with(&mock.url);
    let file = format!("%PDF-1.4\n{}{}\n", "sk-proj-", "Zk3vQ8pLm2Xw9RtB".repeat(3));
    let data = format!("data:application/pdf;base64,{}", BASE64_STANDARD.encode(&file));
    let content = json!([{"type": "input_file", "filename": "a.pdf", "file_data": data}]);
    let body = json!({"model": "m", "input": [{"role": "user", "content": content}]});
    record(&sandbox, |agent| {
        http::post(&agent.url("OPENAI_BASE_URL", "/responses"), &[], body.to_string().as_bytes());
    });
    mock.take();
    let fork = ["fork", TRACE, "1", "--mode", "model", "--yes"];
    sandbox.run(&fork).expect(0);
    assert_eq!(mock.take().pop().unwrap().json["input"][0]["content"], content);
    let steps = sandbox.rows(&["steps", TRACE]);
    let step = steps.iter().find(|step| step["kind"] == "model").unwrap()["step"].to_string();
    let save = ["show", TRACE, &step, "--media", "1"];
    assert_eq!(sandbox.run(&save).expect(0).text(), file);
    let exported = sandbox.run(&["export", TRACE, "--format", "messages"]).expect(0).text();
    let exported = exported.split("base64,").nth(1).unwrap().split('"').next().unwrap();
    let exported = String::from_utf8(BASE64_STANDARD.decode(exported).unwrap()).unwrap();
    assert!(exported.starts_with("%PDF-1.4\n[masked:") && exported.ends_with("]\n"));

    sandbox.set("RETAKE_PLACEHOLDER_KEY", &"7".repeat(64));
    sandbox.run(&save).expect(2).says("RETAKE_PLACEHOLDER_KEY");
    sandbox.run(&fork).expect(2).says("broken without the secret");
    assert!(mock.take().is_empty());
}
