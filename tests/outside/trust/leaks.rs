//! Secrets and personal data, planted wherever a run can hold them, and looked for in every file.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fastrand::Rng;
use serde_json::Value;

use super::*;
use crate::support::Answer;
use crate::support::agents::{Chat, program, setting};

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
const BASE64: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/";
const HEX: &str = "0123456789abcdef";
const DJANGO: &str = "abcdefghijklmnopqrstuvwxyz0123456789!@#$%^&*(-_=+)";

/// How each kind is written, with `@@` for its random part, and that part's alphabet and length.
const KINDS: [(&str, &str, usize); 20] = [
    ("sk-proj-@@", LETTERS, 80),
    ("sk-ant-api03-@@AA", LETTERS, 93),
    ("AIza@@", LETTERS, 35),
    ("AKIA@@", "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 16),
    ("ghp_@@", LETTERS, 36),
    ("glpat-@@", LETTERS, 20),
    ("xoxb-2031-4711-@@", LETTERS, 24),
    ("sk_live_@@", LETTERS, 24),
    ("hf_@@", LETTERS, 34),
    ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.@@", LETTERS, 43),
    ("-----BEGIN PRIVATE KEY-----\n@@\n-----END PRIVATE KEY-----", BASE64, 64),
    ("postgres://app:@@@db.example/shop", LETTERS, 16),
    ("DB_PASSWORD=@@", LETTERS, 12),
    ("DJANGO_SECRET_KEY=@@", DJANGO, 50),
    ("MISTRAL_API_KEY=@@", LETTERS, 32),
    ("AWS_SECRET_ACCESS_KEY=@@", BASE64, 40),
    ("{\"client_secret\": \"@@\"}", HEX, 40),
    ("Authorization: Bearer @@", LETTERS, 40),
    ("Set-Cookie: sessionid=@@; HttpOnly", HEX, 32),
    ("https://files.example/a.pdf?X-Amz-Expires=60&X-Amz-Signature=@@", HEX, 64),
];
const PLACES: [&str; 15] = [
    "system",
    "task",
    "stdin",
    "argv",
    "arguments",
    "result",
    "reply",
    "stream",
    "request",
    "response",
    "old file",
    "new file",
    "base64",
    "note",
    "edit",
];

/// One secret of each kind, on lines of their own, and the random part of each.
fn secrets_in(place: &str) -> (String, Vec<String>) {
    let seed = PLACES.iter().position(|known| *known == place).unwrap();
    let rng = &mut Rng::with_seed(seed as u64);
    let (mut lines, mut parts) = (String::new(), Vec::new());
    for (form, alphabet, length) in KINDS {
        let letter = |_| char::from(*rng.choice(alphabet.as_bytes()).unwrap());
        let part: String = (0..length).map(letter).collect();
        lines += &(form.replacen("@@", &part, 1) + "\n");
        parts.push(part);
    }
    (lines, parts)
}

fn planted(place: &str) -> String {
    secrets_in(place).0
}

/// Its one tool posts to `SHOP` through the proxy, writes a file and returns what it has read.
#[test]
#[ignore = "a program that other tests record"]
fn leaky() {
    let input = std::io::read_to_string(std::io::stdin()).unwrap();
    let task = format!("{}{input}{}", planted("task"), BASE64_STANDARD.encode(planted("base64")));
    let mut chat = Chat::new(&planted("system"), &["work"]);
    chat.ask(&task, |_, _| {
        let response = http::through_proxy("POST", &setting("SHOP").unwrap(), &planted("request"));
        std::fs::write("written.txt", planted("new file")).unwrap();
        planted("result") + &response
    });
    chat.ask("Again.", |_, _| String::new());
    std::process::exit(0);
}

fn raw(content_type: &'static str, body: String) -> Answer {
    Answer::Raw(Box::new(move |stream| {
        let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: {content_type}");
        let _ = write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    }))
}

/// A choice for each three characters of `text`, with their `logprobs`.
fn tokens(text: &str) -> Vec<Value> {
    let choice = |token: &[u8]| {
        let text = std::str::from_utf8(token).unwrap();
        let logprob = json!({"token": text, "logprob": -0.1, "bytes": token, "top_logprobs": []});
        json!({"delta": {"content": text}, "logprobs": {"content": [logprob]}})
    };
    text.as_bytes().chunks(3).map(choice).collect()
}

fn streamed(text: &str) -> Answer {
    let event = |choice| format!("data: {}\n\n", json!({"choices": [choice]}));
    let events: String = tokens(text).into_iter().map(event).collect();
    raw("text/event-stream", events + "data: [DONE]\n\n")
}

fn with_logprobs(text: &str) -> Answer {
    let all: Vec<_> = tokens(text).iter().map(|it| it["logprobs"]["content"][0].clone()).collect();
    let message = json!({"role": "assistant", "content": text});
    let choice = json!({"message": message, "logprobs": {"content": all}});
    raw("application/json", json!({"choices": [choice]}).to_string())
}

/// The file's text, then what its logprobs' tokens spell, then what its base64 holds.
fn readings(file: &Path) -> String {
    let text = String::from_utf8_lossy(&unpacked(file)).into_owned();
    let token = regex::Regex::new(r#"(?-u)token\\*":\\*"([ !#-\[\]-~]*)"#).unwrap();
    let spelled: String = token.captures_iter(&text).map(|it| it[1].to_owned()).collect();
    let mut decoded = Vec::new();
    for run in text.split(|c| !BASE64.contains(c)).filter(|run| run.len() > 24) {
        for run in (0..4).map(|skip| &run[skip..]) {
            decoded.extend(BASE64_STANDARD.decode(&run[..run.len() / 4 * 4]).unwrap());
        }
    }
    format!("{text}\n{spelled}\n{}", String::from_utf8_lossy(&decoded))
}

#[test]
fn twenty_kinds_of_secret_in_every_place_reach_no_trace_case_catalog_or_export() {
    let sandbox = Sandbox::new();
    let shop = Mock::new(|_| raw("text/plain", planted("response")));
    let mock = Mock::new(|seen| match (seen.said("tool").len(), seen.said("user").len()) {
        (0, _) => Answer::call("work", json!({"text": planted("arguments")})),
        (_, 1) => with_logprobs(&planted("reply")),
        _ => streamed(&planted("stream")),
    });
    sandbox.write("settings.txt", planted("old file"));
    let settings = [format!("SHOP={}/orders", shop.url), format!("TEXT=\n{}", planted("argv"))];
    let command = program("trust::leaks::leaky", &[&settings[0], &settings[1]]);
    let mut record = vec!["record", "--upstream", &mock.url, "--"];
    record.extend(command.iter().map(String::as_str));
    sandbox.run_with_input(&record, planted("stdin").as_bytes()).expect(0);
    assert_eq!(shop.take()[0].http.text(), planted("request"));
    assert_eq!(mock.take()[2].said("assistant")[1], planted("reply"));

    let files = all_files(&sandbox);
    let trace = files.iter().find(|file| file.extension().is_some_and(|it| it == "retake"));
    let trace = trace.unwrap().to_str().unwrap();
    let note = planted("note").replace("-----BEGIN", "Key: -----BEGIN");
    sandbox.run(&["note", trace, "2", &note]).expect(0);
    sandbox
        .run(&["eval", "add", trace, "2", "--expect", "calls:work", "--mode", "model"])
        .expect(0);
    let edit = planted("edit");
    sandbox.run(&["fork", trace, "2", "--mode", "model", "--system", &edit, "--yes"]).expect(0);
    sandbox.run(&["search", "masked"]).expect(0);
    sandbox.run(&["redact", trace, "-o", "shared.retake"]).expect(0);
    for format in ["json", "messages", "otlp", "parquet", "html", "markdown"] {
        sandbox.run(&["export", trace, "--format", format, "-o", format]).expect(0);
    }

    let found_in = |file: &Path| {
        let (content, mut found) = (readings(file), Vec::new());
        for place in PLACES {
            for (part, (form, ..)) in secrets_in(place).1.iter().zip(KINDS) {
                if [&part[..10], &part[part.len() - 10..]].iter().any(|it| content.contains(it)) {
                    found.push(format!("{place}: {form}"));
                }
            }
        }
        found
    };
    for file in all_files(&sandbox) {
        let is_the_users = file.extension().is_some_and(|it| it == "txt");
        let (found, expected) = (found_in(&file), if is_the_users { KINDS.len() } else { 0 });
        assert_eq!(found.len(), expected, "{}: {found:#?}", file.display());
    }
}

#[test]
fn the_values_in_a_dotenv_file_are_masked_where_no_name_gives_them_away() {
    let (sandbox, mock) = (Sandbox::new(), Mock::new(|_| Answer::text("Noted.")));
    let lines = ["# local\rDB_PASSWORD='blue-horse-42' # old", "JIRA_PROJECT_KEY=PLATFORM", ""];
    sandbox.write(".env", format!("\u{feff}{}", lines.join("\r\n")));
    let recorder = Recorder::start(&sandbox, &["--upstream", &mock.url]);
    recorder.ask(&[], "Log in with blue-horse-42 and close PLATFORM-12.");
    recorder.finish().expect(0);
    assert_eq!(holders(&sandbox, "blue-horse"), [sandbox.path(".env")]);
    assert_eq!(sandbox.json(&["search", "PLATFORM-12", TRACE])["step"], 1);
    sandbox.run(&["fork", TRACE, "2", "--mode", "model", "--system", "Hi.", "--yes"]).expect(0);
    assert!(mock.take()[1].said("user")[0].contains("with blue-horse-42 and"));
}

#[test]
fn a_key_that_comes_on_standard_input_in_two_reads_is_masked() {
    let sandbox = Sandbox::new();
    let script = "dd bs=1 count=12 of=first 2>/dev/null; cat > /dev/null";
    let mut record = sandbox.command(&["record", "-o", TRACE, "--", "sh", "-c", script]);
    let mut child = record.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.as_ref().unwrap().write_all(b"sk-proj-Zq7x").unwrap();
    wait_for("the first read", || sandbox.path("first").metadata().is_ok_and(|it| it.len() == 12));
    sandbox.write("first", "");
    child.stdin.take().unwrap().write_all(b"4f9a1c7e2b8d6350Rt5yUw2e\n").unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(holders(&sandbox, "[masked:api-key"), [sandbox.path(TRACE)]);
    assert_eq!(holders(&sandbox, "4f9a1c7e"), [] as [PathBuf; 0]);
}

#[test]
fn files_that_the_root_of_a_repository_or_the_user_ignores_are_not_stored() {
    let sandbox = Sandbox::new();
    assert!(
        Command::new("git").args(["init", "-q"]).arg(sandbox.folder()).status().unwrap().success()
    );
    sandbox.write(".gitignore", "*.csv\n");
    sandbox.write("../home/.config/git/ignore", "*.notes\n");
    for name in ["customers.csv", "my.notes", "agent.txt"] {
        sandbox.write(&format!("app/{name}"), format!("the content of {name}"));
    }
    for flags in [&["-o", "../a.retake"][..], &["-o", "../b.retake", "--snapshot"]] {
        let mut record = sandbox.command(&[&["record"], flags, &["--", "true"]].concat());
        Ran::from(record.current_dir(sandbox.path("app")).output().unwrap()).expect(0);
    }
    for (name, files) in [("customers.csv", 1), ("my.notes", 1), ("agent.txt", 3)] {
        assert_eq!(holders(&sandbox, &format!("the content of {name}")).len(), files, "{name}");
    }
}

#[test]
fn a_redacted_copy_has_no_phone_number_and_no_address_in_its_logprobs() {
    let sandbox = Sandbox::new();
    let mock = Mock::new(|seen| match seen.said("user")[0] {
        "stream" => streamed("Write to zoe.miller@example.com now."),
        _ => with_logprobs("Write to zoe.miller@example.com now."),
    });
    let private = [
        "415-555-0131x22",
        "030/12345678",
        "tel:4155550130",
        r#"{"phone": 4155550126}"#,
        "415\u{a0}555\u{a0}0127",
        "415\u{2013}555\u{2013}0128",
    ];
    let kept = "order 4155550999 of 2031-05-20 cost 1234.50 at 192.168.10.200";
    let recorder = Recorder::start(&sandbox, &["--upstream", &mock.url]);
    recorder.ask(&[], &format!("{}; {kept}", private.join(" or ")));
    recorder.ask(&[], "stream");
    recorder.finish().expect(0);
    sandbox.run(&["redact", TRACE, "-o", "shared.retake"]).expect(0);
    let (original, copy) =
        (readings(&sandbox.path(TRACE)), readings(&sandbox.path("shared.retake")));
    assert!(original.contains("now.Write to zoe") && copy.contains(kept));
    for gone in ["zoe", "0131x22", "12345678", "550130", "550126", "\u{a0}0127", "\u{2013}0128"] {
        assert!(original.contains(gone) && !copy.contains(gone), "{gone}");
    }
}

#[test]
fn recipients_in_the_settings_encrypt_each_recording_and_import() {
    let (sandbox, mock) = (Sandbox::new(), Mock::broker());
    let own = sandbox.json(&["keys"])["recipient"].clone();
    sandbox.write("../home/config.toml", format!("[encryption]\nrecipients = [{own}]"));
    sandbox.record(TRACE, &mock, &agent(&["TASK=Buy Initech."]));
    let log = json!({"messages": [{"role": "user", "content": "Sell Initech."}]});
    sandbox.write("log.json", log.to_string());
    sandbox.run(&["import", "log.json", "-o", "log.retake"]).expect(0);
    assert_eq!(holders(&sandbox, "Initech"), [sandbox.path("log.json")]);
    assert_eq!(sandbox.json(&["search", "Initech", TRACE])["step"], 1);
    sandbox.run(&["import", "log.json", "-o", "open.retake", "--plaintext"]).expect(0);
    assert_eq!(holders(&sandbox, "Initech").len(), 2);
}

#[test]
fn a_setting_that_would_have_no_effect_stops_the_command() {
    let cases = [
        ("retake.toml", "[tool]\nrefund = 'freeze'", "there is no setting `tool`"),
        ("retake.toml", "[encryption]\nrecipients = []", "cannot be set for a project"),
        ("retake.toml", "[network]\nalow = []", "alow"),
        ("../home/config.toml", "[encryption]\nrecipient = []", "recipient"),
        ("../home/config.toml", "[encrypt]\nrecipients = []", "there is no setting `encrypt`"),
    ];
    for (file, content, complaint) in cases {
        let sandbox = Sandbox::new();
        sandbox.write(file, content);
        sandbox.run(&["record", "-o", TRACE, "--", "touch", "ran"]).expect(2).says(complaint);
        assert!(!sandbox.path("ran").exists(), "{content}");
    }
}

/// The header with which a `model` fork of one recorded call comes, under these variables.
fn fork_sends(call: (&str, &str), header: (&str, &str), variables: &[(&str, &str)]) -> Vec<String> {
    let (mut sandbox, mock) = (Sandbox::new(), Mock::new(|_| Answer::text("Noted.")));
    let recorder = Recorder::start(&sandbox, &["--upstream", &mock.url]);
    let body = match call.0 {
        "GOOGLE_GEMINI_BASE_URL" => {
            br#"{"contents":[{"role":"user","parts":[{"text":"Hi"}]}]}"#.into()
        }
        _ => question("Hi"),
    };
    http::post(&format!("{}{}", recorder.variable(call.0).unwrap(), call.1), &[header], &body);
    recorder.finish();
    mock.take();
    variables.iter().for_each(|(name, value)| sandbox.set(name, value));
    sandbox.run(&["fork", TRACE, "2", "--mode", "model", "--system", "New.", "--yes"]);
    let names = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
    let mut sent = Vec::new();
    for seen in mock.take() {
        sent.extend(names.map(|name| Some(format!("{name}: {}", seen.http.header(name)?))));
    }
    sent.into_iter().flatten().collect()
}

#[test]
fn a_model_fork_sends_the_kind_of_key_that_the_run_used_or_none() {
    let azure = ("OPENAI_BASE_URL", "/openai/deployments/d/chat/completions?api-version=1");
    let entra = ("authorization", "Bearer entra-token-of-yesterday");
    assert_eq!(fork_sends(azure, entra, &[]), [""; 0]);
    let today = [("AZURE_OPENAI_AD_TOKEN", "entra-today")];
    assert_eq!(fork_sends(azure, entra, &today), ["authorization: Bearer entra-today"]);

    let (claude, bearer) =
        (("ANTHROPIC_BASE_URL", "/v1/messages"), ("authorization", "Bearer old"));
    let both = [("ANTHROPIC_API_KEY", "the-key"), ("ANTHROPIC_AUTH_TOKEN", "the-token")];
    assert_eq!(fork_sends(claude, bearer, &both), ["authorization: Bearer the-token"]);

    let gemini = ("GOOGLE_GEMINI_BASE_URL", "/v1beta/models/g:generateContent");
    let both = [("GEMINI_API_KEY", "gemini-key-0001"), ("GOOGLE_API_KEY", "google-key-0002")];
    for (_, key) in both {
        let sent = fork_sends(gemini, ("x-goog-api-key", key), &both);
        assert_eq!(sent, [format!("x-goog-api-key: {key}")]);
    }

    let gateway = ("OPENAI_BASE_URL", "/chat/completions");
    assert_eq!(fork_sends(gateway, ("authorization", "Bearer gateway-key-0003"), &[]), [""; 0]);
}

#[test]
fn a_stranger_cannot_confirm_a_guess_at_a_password_and_can_still_replay() {
    let (name, value) =
        ("TASK", &format!("Buy Apple with DB_PASSWORD=hunter2 and ghp_{}", &LETTERS[20..56]));
    let (mut sandbox, mock) = (Sandbox::new(), Mock::broker());
    sandbox.set(name, value);
    sandbox.record(TRACE, &mock, &agent(&[]));
    // A note is masked as the run was, so its placeholders tell whether a guess was right.
    let confirmed = |sandbox: &Sandbox| {
        std::fs::copy(sandbox.path(TRACE), sandbox.path("copy.retake")).unwrap();
        sandbox.run(&["note", "copy.retake", "1", value]).expect(0);
        let note = sandbox.json(&["note", "copy.retake"]).to_string();
        let run = readings(&sandbox.path(TRACE));
        let placeholders = note.split("[masked:").skip(1).filter_map(|it| it.split(']').next());
        placeholders.map(|it| run.contains(it)).collect::<Vec<_>>()
    };
    assert_eq!(confirmed(&sandbox), [true, true]);
    sandbox.set(name, &value.replace("hunter2", "hunter3"));
    sandbox.run(&["replay", TRACE, "--strict", "--yes"]).expect(1);

    std::fs::remove_file(sandbox.path("../home/placeholder-key")).unwrap();
    assert_eq!(confirmed(&sandbox), [false, true]);
    sandbox.set(name, value);
    let replay = sandbox.json(&["replay", TRACE, "--yes"]);
    assert!(replay["inexact_calls"].as_u64().unwrap() > 0, "{replay}");
    sandbox.run(&["replay", TRACE, "--strict", "--yes"]).expect(1);
}

#[test]
fn a_case_with_a_password_passes_elsewhere_only_with_the_key_and_the_right_password() {
    let task = "Buy Apple with DB_PASSWORD=hunter2";
    let (mut sandbox, mock) = (Sandbox::new(), Mock::broker());
    sandbox.set("TASK", task);
    sandbox.record(TRACE, &mock, &agent(&[]));
    sandbox.run(&["eval", "add", TRACE, "1", "--expect", "not-contains:zebra"]).expect(0);
    let key = sandbox.json(&["keys", "--placeholder"])["placeholder_key"].clone();
    std::fs::remove_file(sandbox.path("../home/placeholder-key")).unwrap();
    let run = |sandbox: &Sandbox, code| {
        sandbox.run(&["eval", "run", "--yes", "--json"]).expect(code).rows().remove(0)
    };

    let without = run(&sandbox, 1);
    assert_eq!(without["status"], "errored");
    assert!(without["detail"].as_str().unwrap().contains("RETAKE_PLACEHOLDER_KEY"), "{without}");
    sandbox.set("RETAKE_PLACEHOLDER_KEY", key.as_str().unwrap());
    assert_eq!(run(&sandbox, 0)["status"], "passed");
    sandbox.set("TASK", &task.replace("hunter2", "hunter3"));
    assert_eq!(run(&sandbox, 1)["status"], "failed");

    sandbox.set("TASK", &format!("Buy Apple with {}", key.as_str().unwrap()));
    sandbox.record("key.retake", &mock, &agent(&[]));
    assert!(!readings(&sandbox.path("key.retake")).contains(key.as_str().unwrap()));
    sandbox.set("RETAKE_PLACEHOLDER_KEY", "too short");
    assert!(sandbox.run(&["eval", "run", "--yes"]).expect(2).stderr.contains("64 hex digits"));
}

/// The files in a trace that start so in base64.
fn files_in(trace: &Path, start: &str) -> Vec<Vec<u8>> {
    let text = String::from_utf8_lossy(&unpacked(trace)).into_owned();
    let runs = text.split(|c| !BASE64.contains(c) && c != '=').filter(|it| it.starts_with(start));
    runs.filter_map(|run| BASE64_STANDARD.decode(run).ok()).collect()
}

fn gunzipped(packed: &[u8]) -> String {
    std::io::read_to_string(flate2::read::GzDecoder::new(packed)).unwrap()
}

#[test]
fn a_compressed_file_is_stored_without_its_secrets_and_gets_them_back() {
    let (sandbox, mock) = (Sandbox::new(), Mock::broker());
    let (text, secrets) = secrets_in("old file");
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packer.write_all(text.as_bytes()).unwrap();
    sandbox.write("backup.gz", packer.finish().unwrap());
    sandbox.record(TRACE, &mock, &agent(&[]));

    let stored = gunzipped(&files_in(&sandbox.path(TRACE), "H4sI")[0]);
    assert!(stored.contains("DB_PASSWORD=[masked:"), "{stored}");
    assert!(secrets.iter().all(|secret| !stored.contains(secret)), "{stored}");
    sandbox.run(&["checkout", TRACE, "0", "-o", "../then"]).expect(0);
    assert_eq!(gunzipped(&std::fs::read(sandbox.path("../then/backup.gz")).unwrap()), text);
}

#[test]
fn a_redacted_copy_keeps_a_picture_only_when_asked() {
    let (sandbox, mock) = (Sandbox::new(), Mock::broker());
    let picture = [b"\x89PNG\r\n\x1a\n".as_slice(), &[0x9c; 900]].concat();
    sandbox.write("inbox.png", &picture);
    sandbox.record(TRACE, &mock, &agent(&[]));
    for (name, flags) in [("without", &[][..]), ("with", &["--keep-media"])] {
        sandbox.run(&[&["redact", TRACE, "-o", name], flags].concat()).expect(0);
        let pictures = files_in(&sandbox.path(name), "iVBOR");
        assert!(!pictures.is_empty());
        assert_eq!(pictures.contains(&picture), name == "with");
    }
}
