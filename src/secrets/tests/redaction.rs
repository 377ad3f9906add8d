use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use serde_json::{Value, json};

use super::archives::{from_utf16, member, unzip, utf16, zip, zip_with_odd_member};
use super::{databases, forms};
use crate::secrets::{Patterns, Redacted, redact};
use crate::store::keys::Protection;
use crate::store::{Options, Trace, Writer};
use crate::trace::*;

struct Copy {
    report: Redacted,
    request: String,
    response: String,
    summary: String,
}

fn redacted(request: &str, response: &str, summary: &str, regexes: &[&str]) -> Copy {
    let dir = tempfile::TempDir::new().unwrap();
    let [path, output] = ["a", "b"].map(|name| dir.path().join(name));
    let mut writer = Writer::create(&path, &Options { level: 1, ..Options::default() }).unwrap();
    let branch = writer.add_branch(Branch::named("main"));
    let mut step = Step {
        input: Some(writer.put_request(request.as_bytes(), None)),
        output: Some(writer.put_bytes(response.as_bytes())),
        protocol: Some(Protocol::OpenaiChat),
        summary: summary.into(),
        call_id: Some("call_123456".into()),
        ..Step::new(Kind::Model, "m", "main")
    };
    writer.add_step(branch, &mut step);
    writer.finish().unwrap();
    let regexes = regexes.iter().map(|text| (*text).to_owned()).collect();
    let patterns = Patterns { regexes, ..Patterns::default() };
    let source = Trace::open(&path).unwrap();
    let report = redact(&source, &[branch], &patterns, &output, Protection::None).unwrap();
    let trace = Trace::open(&output).unwrap();
    assert_ne!(trace.salt(), source.salt());
    let step = trace.step(step.id);
    let text =
        |body: Option<BodyId>| String::from_utf8(trace.body(body.unwrap()).unwrap()).unwrap();
    let summary = step.summary.clone();
    Copy { report, request: text(step.input), response: text(step.output), summary }
}

fn in_request(request: &Value, regexes: &[&str]) -> Value {
    serde_json::from_str(&redacted(&request.to_string(), "", "", regexes).request).unwrap()
}

#[test]
fn one_value_gets_one_placeholder_at_any_depth_of_escaping() {
    let request = |a: &str, b: &str| {
        let nested = json!({"to": format!("line\n{a}"), b: 1}).to_string();
        json!({"messages": [format!("Dear\t{a}."), nested, format!("{{'to': 'x\\n{a}'}}")], a: b})
    };
    assert_eq!(
        in_request(&request("zoë@example.com", "bob+1@mail.example.org"), &[]),
        request("[redacted:email:1]", "[redacted:email:2]")
    );
    let escaped = redacted(r#"{"a":["zo\u00eb@example.com","zoë@example.com"]}"#, "", "", &[]);
    assert_eq!(escaped.request, r#"{"a":["[redacted:email:1]","[redacted:email:1]"]}"#);
    assert_eq!(escaped.report.legend, [("[redacted:email:1]".into(), "zoë@example.com".into())]);
}

#[test]
fn phone_numbers_go_and_other_numbers_stay() {
    for phone in
        ["+1 415 555 0123", "+14155550123", "(415) 555-0123", "415-555-0123", "020 7946 0958"]
    {
        let request = json!({"text": format!("call {phone}, today")});
        assert_eq!(in_request(&request, &[])["text"], "call [redacted:phone:1], today");
    }
    let others = "2026-01-02T03:04:05+01:00 1700000000 192.168.100.200 1e+12345678 3.14159265 \
                  550e8400-e29b-41d4-a716-446655440000 1,234,567.89";
    assert_eq!(in_request(&json!({"text": others}), &[])["text"], others);
}

#[test]
fn a_pattern_leaves_json_valid_and_ids_signatures_and_binary_data_alone() {
    let data = "AAECAwQFBgcICQ/123456/".repeat(30);
    let request = |account: Value, word: &str| {
        let result = json!({"account": account}).to_string();
        json!({"messages": [{
            "tool_call_id": "call_123456", "signature": "Eq123456==",
            "thought": {"type": "redacted_thinking", "data": data},
            "id": word, "content": result, "masked": "[masked:secret:0123456789abcdef]",
        }]})
    };
    assert_eq!(
        in_request(&request(654321.into(), "C-654321"), &[r"\d{6}"]),
        request("[redacted:pattern:1]".into(), "C-[redacted:pattern:1]")
    );
}

#[test]
fn a_value_split_across_deltas_or_cut_short_in_a_summary_goes_too() {
    let event = |text| format!("data: {}\n\n", json!({"choices": [{"delta": {"content": text}}]}));
    let stream = ["Write to alice.sm", "ith@exam", "ple.com now"].map(event).concat();
    let copy = redacted("{}", &stream, "Write to alice.smith@ex…", &[]);
    assert_eq!(copy.response, ["Write to [redacted:email:1]", "", " now"].map(event).concat());
    assert_eq!(copy.summary, "Write to [redacted:email:1]…");
}

#[test]
fn secrets_always_go_and_never_reach_the_legend() {
    let key = format!("sk-{}", "a1B2".repeat(8));
    let copy = redacted(&json!({"text": format!("use {key}")}).to_string(), "", "", &["use .*"]);
    assert_eq!(copy.request, r#"{"text":"[redacted:secret:1]"}"#);
    assert_eq!(copy.report.legend, []);
}

#[test]
fn an_address_in_a_base64_mail_is_redacted() {
    let mail = format!(
        "Subject: the order ???>>> {}\nTo: zoe.miller@example.com\n",
        "is late ".repeat(70)
    );
    for engine in [STANDARD, URL_SAFE] {
        let redacted = in_request(&json!({"raw": engine.encode(&mail)}), &[]);
        let new = engine.decode(redacted["raw"].as_str().unwrap()).unwrap();
        assert_eq!(new, mail.replace("zoe.miller@example.com", "[redacted:email:1]").as_bytes());
    }
}

#[test]
fn a_picture_becomes_a_blank_one_of_its_type_and_other_media_a_placeholder() {
    let file = |start: &[u8]| [start, &[0x9c; 300]].concat();
    let (png, jpeg) = (file(b"\x89PNG\r\n\x1a\n"), file(b"\xff\xd8\xff\xe0"));
    let request = json!({
        "url": format!("data:image/png;base64,{}", STANDARD.encode(&png)),
        "text": format!("See\n{}.", URL_SAFE.encode(&jpeg)),
        "document": STANDARD.encode(file(b"%PDF-1.7")),
        "zipped": STANDARD.encode(zip(&png)),
        "thought": {"signature": STANDARD.encode(&jpeg)},
    });
    let copy = redacted(&request.to_string().replace('/', "\\/"), "", "", &[]);
    let new: Value = serde_json::from_str(&copy.request).unwrap();
    let decoded = |field: &str, prefix: &str| {
        let text = new[field].as_str().unwrap().strip_prefix(prefix).unwrap().trim_end_matches('.');
        STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).unwrap()
    };
    let pictures = [
        (decoded("url", "data:image/png;base64,"), "png"),
        (decoded("text", "See\n"), "jpg"),
        (unzip(&decoded("zipped", "")), "png"),
    ];
    for (picture, kind) in pictures {
        assert_eq!(infer::get(&picture).unwrap().extension(), kind);
        assert!(!picture.windows(4).any(|it| it == [0x9c; 4]));
    }
    assert_eq!(decoded("document", ""), b"[redacted:media:0]");
    assert_eq!(new["thought"], request["thought"]);
    let media = copy.report.replaced.iter().find(|it| it.kind == "media").unwrap();
    assert_eq!((media.values, media.places), (3, 4));
}

#[test]
fn an_address_in_a_zipped_document_is_redacted() {
    let document = STANDARD.encode(zip(b"<w:t>zoe@example.com</w:t>"));
    let new = in_request(&json!({"file": document}), &[]);
    let inside = unzip(&STANDARD.decode(new["file"].as_str().unwrap()).unwrap());
    assert_eq!(String::from_utf8(inside).unwrap(), "<w:t>[redacted:email:1]</w:t>");
}

/// What a redacted copy holds for a file that a trace keeps.
fn in_file(file: &[u8]) -> Vec<u8> {
    let new = in_request(&json!({"content": {"base64": STANDARD.encode(file)}}), &[]);
    STANDARD.decode(new["content"]["base64"].as_str().unwrap()).unwrap()
}

const LEFT_OUT: &[u8] = b"[redacted:media:0]";
const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\n and what a customer could be known by";

#[test]
fn a_file_is_searched_as_what_it_is_or_else_left_out() {
    assert_eq!(from_utf16(&in_file(&utf16(b"a@b.co"))), b"[redacted:email:1]");
    assert_eq!(in_file(b"caf\xe9 for zoe@example.com"), b"caf\xe9 for [redacted:email:1]");
    let bundle = [b"# v2 git bundle\nzoe@example.com\n\nPACK\0".as_slice(), &[0x9c; 50]].concat();
    assert_eq!(in_file(&bundle), LEFT_OUT);
    assert_eq!(in_file(b"%PDF-1.4 Zoe"), LEFT_OUT);
    let copy = in_file(&zip_with_odd_member(b"zoe@example.com", 6, 1));
    assert_eq!(member(&copy, "first"), LEFT_OUT);
    assert_eq!(member(&copy, "second"), b"[redacted:email:1]");
}

#[test]
fn sound_without_a_header_is_left_out_and_ids_and_paths_stay() {
    let stays =
        json!(["0123456789abcdef".repeat(16), "/home/Me/src_2".repeat(20), "aB3xY9Qz".repeat(12)]);
    let sound = STANDARD.encode(b"\x01\x80".repeat(30));
    let new = in_request(&json!({"input_audio": {"data": sound}, "stays": stays}), &[]);
    assert_eq!(new["input_audio"]["data"], STANDARD.encode(LEFT_OUT));
    assert_eq!(new["stays"], stays);
}

#[test]
fn uploads_and_mails_lose_their_pictures_and_addresses() {
    for (pack, unpack) in forms::FORMATS {
        let inside = |file: &[u8]| unpack(&in_file(&pack(file)));
        assert_eq!(unzip(&inside(&zip(b"zoe@example.com"))).len(), "[redacted:email:1]".len());
        let picture = inside(PICTURE);
        assert!(picture.starts_with(b"\x89PNG") && !picture.ends_with(b"known by"));
    }
}

#[test]
fn a_redacted_database_opens_and_has_no_address_number_or_picture() {
    let database = databases::database(|connection| {
        connection.execute_batch(
            "CREATE TABLE t(mail, phone, photo, state); CREATE INDEX i ON t(mail);
             INSERT INTO t(mail) VALUES ('gone@example.com'); DELETE FROM t",
        )?;
        let row =
            ("zoe@example.com", 4155550123_i64, PICTURE, databases::msgpack(b"zoe@example.com"));
        connection.execute("INSERT INTO t VALUES (?, ?, ?, ?)", row).map(drop)
    });
    let copy = in_file(&database);
    for gone in ["example.com", "known by"] {
        assert!(memchr::memmem::find(&copy, gone.as_bytes()).is_none(), "{gone}");
    }
    let sql = "SELECT mail || phone FROM t WHERE mail = '[redacted:email:1]'";
    assert_eq!(databases::cell(&copy, sql), b"[redacted:email:1][redacted:phone:1]");
    let state = databases::cell(&copy, "SELECT state FROM t");
    assert_eq!(state, databases::msgpack(b"[redacted:email:1]"));
}

#[test]
fn long_ids_and_urls_stay_and_a_file_in_a_sentence_gets_a_readable_placeholder() {
    let noise = |length| {
        let mut rng = fastrand::Rng::with_seed(7);
        URL_SAFE.encode((0..length).map(|_| rng.u8(..)).collect::<Vec<_>>())
    };
    let stays = json!([
        format!("https://news.example.com/rss/articles/CBMi{}?oc=5", noise(2400)),
        format!("resp_{}", noise(210)),
        format!("ssh-rsa AAAAB3NzaC1yc2E{} me", noise(540)),
    ]);
    let new = in_request(&json!({"stays": stays, "text": format!("See {} now", noise(2400))}), &[]);
    assert_eq!(new["stays"], stays);
    assert_eq!(new["text"], "See [redacted:media:0] now");
}

#[test]
fn a_long_path_that_starts_as_a_picture_does_in_base64_stays() {
    let path = "/workspace/customer-service/releases/current/bin/order-agent-worker1";
    let request = json!({"messages": [{"role": "user", "content": path}]}).to_string();
    assert_eq!(redacted(&request, "{}", path, &[]).summary, path);
}
