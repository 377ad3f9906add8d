mod archives;
mod databases;
mod encrypted_copies;
mod forms;
mod names;
mod pdf_and_git;
mod redaction;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

const PASSWORD: &str = "p\"ä/ss\\<w0rd> 77";

fn masker() -> Masker {
    let variables = [
        ("DB_PASSWORD", PASSWORD),
        ("DATABASE_URL", "postgres://app:hunter2-from-a-url@db/app"),
        ("USE_AUTH", "true"),
        ("A_TOKEN", "test"),
        ("B_KEY", "password"),
        ("C_SECRET", "1234567890"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/key.json"),
        ("PWD", "my-working-folder-1"),
    ];
    Masker::with_variables([7; 16], variables.iter().map(|(k, v)| (k.to_string(), v.to_string())))
}

/// It knows no secret, and can open no encrypted copy that `masker` has made.
fn stranger() -> Masker {
    Masker::credentials_only([8; 16])
}

/// Built at run time, so that no scanner takes this file for a leak.
fn fake(prefix: &str, length: usize) -> String {
    prefix.chars().chain("A1B2C3D4E5".chars().cycle().take(length)).collect()
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

/// Each is some text, and the secret in it.
fn planted() -> Vec<(String, String)> {
    let jwt = [fake("eyJ", 20), fake("eyJ", 30), fake("", 30)].join(".");
    let alone =
        [fake("sk-proj-", 48), fake("sk-ant-", 40), fake("AKIA", 16), fake("AIza", 35), jwt];
    let alone = alone.into_iter().chain([PASSWORD.into(), "hunter2-from-a-url".into()]);
    let within = [
        "curl -H 'Authorization: Bearer @'",
        "STRIPE_SECRET=@\nDEBUG=1",
        r#"{"apiKey": "@"}"#,
        "https://example.com/a?key=@&b=1",
        "redis://user:@@host:1/0",
        "-----BEGIN RSA PRIVATE KEY-----\n@\n-----END RSA PRIVATE KEY-----",
    ];
    let within = within.map(|text| (text.replacen('@', &fake("", 32), 1), fake("", 32)));
    alone.map(|secret| (format!("use\n{secret}."), secret)).chain(within).collect()
}

#[test]
fn a_secret_is_masked_and_restored_at_any_depth_of_json() {
    for (mut body, secret) in planted() {
        let mut spelled = secret.clone();
        for depth in 0..=3 {
            let mut first = masker();
            let masked = first.mask(body.as_bytes()).into_owned();
            assert!(!text(&masked).contains(&spelled), "{}", text(&masked));
            assert!(text(&masked).contains("[masked:"));
            assert_eq!(masker().mask(body.as_bytes()), masked);
            assert!(matches!(first.mask(&masked), Cow::Borrowed(_)), "{}", text(&masked));
            assert_eq!(first.restore(&masked), (body.as_bytes().into(), vec![]));
            (0..depth).fold(text(&masked).to_owned(), |json, _| {
                serde_json::from_str::<Value>(&json).unwrap()["a"].as_str().unwrap().into()
            });
            body = json!({"a": body}).to_string();
            spelled = spelled.chars().map(|c| escaped(c, false)).collect();
        }
    }
}

#[test]
fn another_salt_gives_another_placeholder_and_an_unseen_one_is_listed() {
    let key = fake("sk-", 40);
    let masked = masker().mask_text(&key);
    assert_ne!(Masker::credentials_only([8; 16]).mask_text(&key), masked);
    assert_eq!(masker().restore(masked.as_bytes()).1, [masked.as_str()]);
    let from_environment = masker().mask_text(PASSWORD);
    assert_eq!(text(&masker().restore(from_environment.as_bytes()).0), PASSWORD);
}

#[test]
fn ordinary_content_is_left_alone() {
    let rng = &mut Rng::with_seed(1);
    let noise: Vec<u8> = (0..300_000).map(|_| rng.u8(..)).collect();
    let media = format!("{}/{}+{}", STANDARD.encode(&noise), fake("AKIA", 16), fake("", 80));
    let body = json!({
        "text": "true test 1234567890 password /home/me/key.json my-working-folder-1 \
            task-management-for-large-teams sk-learn-compatible-estimator-api ASIA \
            api_key=os.environ['KEY'] key=base64_decode_v2_final(x) postgres://user:pass@host \
            Bearer tokens, OPENAI_API_KEY=sk-your-key-here",
        "next_page_token": fake("", 40),
        "max_tokens": 1234567890,
        "agent_key": fake("", 32),
        "id": fake("sk-", 30),
        "signature": format!("x/{}", fake("sk-", 30)),
        "call": fake("call_sk-", 30),
        "data": [media, URL_SAFE.encode(&noise)],
        "tools": [{"parameters": {"properties": {"authorization": {}, "headers": {"a": "b c"}}}}],
    });
    let mut masker = masker();
    ["Bearer dummy", "ollama", "Bearer test", ""].into_iter().for_each(|key| masker.learn(key));
    assert!(matches!(masker.mask(body.to_string().as_bytes()), Cow::Borrowed(_)));
}

#[test]
fn credentials_in_body_fields_are_masked_even_with_content_masking_off() {
    let body = json!({
        "tools": [{"type": "mcp", "authorization": "tiny", "headers": {"X-Org": "Bearer other-credential"}}],
        "mcp_servers": [{"authorization_token": "third-credential"}],
        "input": format!("third-credential from-a-header {}", fake("sk-", 40)),
    });
    let mut masker = Masker::credentials_only([0; 16]);
    masker.learn("Bearer from-a-header");
    let masked = masker.mask(body.to_string().as_bytes()).into_owned();
    for secret in ["tiny", "-credential", "from-a-header"] {
        assert!(!text(&masked).contains(secret), "{}", text(&masked));
    }
    assert!(text(&masked).contains(&fake("sk-", 40)));
    assert_eq!(text(&masker.restore(&masked).0), body.to_string());
}

#[test]
fn addresses_and_commands_lose_their_credentials() {
    let mut masker = masker();
    let url = masker.mask_text("https://me:abc@host/v1?api-version=1&key=def&access_token=g%20h");
    assert_eq!((url.matches("[masked:").count(), url.contains("api-version=1")), (3, true));
    let error = "Invalid API key: please see the documentation";
    assert_eq!(masker.mask_text(error), error);
    let argv = "env MY_TOKEN=one1 run --api-key two2 --password=three3 -u me:four4 --max-tokens 50 \
        --key name --token dummy";
    let mut argv: Vec<String> = argv.split_whitespace().map(String::from).collect();
    argv.push("curl -H 'x-api-key: five55' --api-key=six666 && true".into());
    let masked = masker.mask_command(&argv).join(" ");
    assert_eq!(masked.matches("[masked:").count(), 6, "{masked}");
    assert!(masked.contains("--max-tokens 50 --key name --token dummy"));
    assert_eq!(text(&masker.restore(masked.as_bytes()).0), argv.join(" "));
}

#[test]
fn a_secret_split_across_deltas_is_masked_and_the_client_gets_the_same_text() {
    type Event = fn(usize, &str) -> Value;
    let forms: [(Protocol, &str, Event); 3] = [
        (Protocol::OpenaiChat, "/choices/0/delta/tool_calls/0/function/arguments", |i, s| {
            let calls = json!([{"function": {"arguments": s}, "index": i}]);
            json!({"choices": [{"index": 0, "delta": {"tool_calls": calls}}]})
        }),
        (Protocol::Anthropic, "/delta/text", |i, s| json!({"index": i, "delta": {"text": s}})),
        (Protocol::OpenaiResponses, "/delta", |i, s| json!({"output_index": i, "delta": s})),
    ];
    let rng = &mut Rng::with_seed(3);
    for (protocol, pointer, event) in forms {
        for (said, _) in planted() {
            let mut stream = String::from(": a \"comment\n\n");
            let mut rest = said.as_str();
            while !rest.is_empty() {
                let delta;
                (delta, rest) = rest.split_at(rest.ceil_char_boundary(rng.usize(..30)));
                stream += &format!("data: {}\n\ndata: {}\n\n", event(1, delta), event(0, "x"));
            }
            let joined = |stream: &[u8]| -> String {
                let events = text(stream).lines().filter_map(|line| line.strip_prefix("data: "));
                let events = events.map(|json| serde_json::from_str::<Value>(json).unwrap());
                let delta =
                    |event: Value| event.pointer(pointer).unwrap().as_str().map(String::from);
                events.step_by(2).filter_map(delta).collect()
            };
            let mut masker = masker();
            let masked = masker.mask_response(Some(protocol), stream.as_bytes());
            // The next request echoes the text, and must match what was recorded.
            let echo = masker.mask(json!(said).to_string().as_bytes()).into_owned();
            assert_eq!(json!(joined(&masked)).to_string(), text(&echo));
            assert_eq!(joined(&masker.restore(&masked).0), said);
        }
    }
}

#[test]
fn a_secret_in_two_deltas_is_masked_in_every_framing() {
    let (start, end) = PASSWORD.split_at(PASSWORD.len() / 2);
    for layout in [
        "data: <1>\n\ndata: <2>\n\n",
        "data: <1>\ndata: <2>\n",
        // A brace or a quote outside the payloads must not hide them.
        ": {\"\n\ndata: <1>\n\ndata: <2>\n\n",
        "<1>\n<2>\n",
        "[<1>,\n<2>]",
        "[<1>]\n[<2>]",
        // Retake does not know this framing.
        "0:<1>\n0:<2>\n",
    ] {
        let stream = |first: &str, second: &str| {
            let [first, second] = [first, second].map(|delta| json!({"text": delta}).to_string());
            layout.replace("<1>", &first).replace("<2>", &second)
        };
        let mut masker = masker();
        let body = stream(start, end);
        let masked = masker.mask_response(None, body.as_bytes());
        let unsplit = stream(PASSWORD, "");
        assert!(text(&masked).contains("[masked:"), "{layout}");
        assert_eq!(text(&masked), text(&masker.mask(unsplit.as_bytes())));
    }
}

#[test]
fn any_bytes_come_back_and_json_stays_json() {
    let rng = &mut Rng::with_seed(5);
    let (key, random) = (fake("sk-", 30), fake("", 24));
    let parts = [
        "\"",
        "\\",
        "\n",
        "é",
        ":",
        "=",
        " ",
        "?",
        "&",
        "@",
        "://",
        "{",
        "}",
        "api_key",
        "Bearer ",
        "token",
        "eyJ",
        ".",
        "n",
        "-----BEGIN PRIVATE KEY-----",
        PASSWORD,
        &key,
        &random,
    ];
    for _ in 0..3_000 {
        let said: String = (0..rng.usize(..14)).map(|_| rng.choice(parts).unwrap()).collect();
        let mut masker = masker_without_variables();
        let masked = masker.mask_text(&said);
        assert_eq!(text(&masker.restore(masked.as_bytes()).0), said);
        masker.mask_response(None, said.as_bytes());
        let body = json!({"token": said, "secret": 12, "b": json!([said]).to_string()}).to_string();
        let masked = masker.mask(body.as_bytes());
        let value: Value = serde_json::from_slice(&masked).expect(&body);
        serde_json::from_str::<Value>(value["b"].as_str().unwrap()).expect(&body);
        assert_eq!(text(&masker.restore(&masked).0), body);
    }
}

fn masker_without_variables() -> Masker {
    Masker::with_variables([7; 16], std::iter::empty())
}

#[test]
fn the_name_of_a_key_variable_is_no_secret() {
    let argv = ["run", "-c", "p={env_key='OPENAI_API_KEY'}", "--api-key", "MY_TOKEN"];
    let argv = argv.map(String::from);
    assert_eq!(Masker::credentials_only([0; 16]).mask_command(&argv), argv);
}

#[test]
fn no_credential_is_forgotten_however_many_follow() {
    let token = |number: usize| format!("dY5cR3wB7nT4-{number:04}-vX9mL2kH8qz{}", number % 7);
    let mut masker = masker();
    for number in 0..1000 {
        masker.learn(&token(number));
    }
    for number in [0, 63, 64, 500, 999] {
        let said = format!("rejected: {}.", token(number));
        let masked = masker.mask(said.as_bytes());
        assert!(text(&masked).starts_with("rejected: [masked:") && masked.ends_with(b"]."));
        assert_eq!(text(&masker.restore(&masked).0), said);
    }
    assert!(matches!(masker.mask(token(1000).as_bytes()), Cow::Borrowed(_)));
}

#[test]
fn a_password_that_is_only_a_number_is_masked_and_put_back() {
    let said = "connect('db', 'root', '1234567890')";
    let masked = masker().mask(said.as_bytes()).into_owned();
    assert!(text(&masked).starts_with("connect('db', 'root', '[masked:password:"));
    assert_eq!(text(&masker().restore(&masked).0), said);
}
