//! A history that may be another user's goes into a copy only if the user agrees.

use super::sharing::stored;
use super::*;
use crate::tui::driver::Tui;

/// Each line of calls.txt is `HISTORY:PROMPT:WORDS`. `<replies>` stands for its input and all replies.
#[test]
#[ignore = "a program that other tests record"]
fn scripted() {
    let mut chats = std::collections::HashMap::new();
    let mut replies = std::io::read_to_string(std::io::stdin()).unwrap();
    for call in std::fs::read_to_string("calls.txt").unwrap().lines() {
        let [history, prompt, words] = call.splitn(3, ':').collect::<Vec<_>>()[..] else {
            panic!()
        };
        let chat = chats.entry(history.to_owned()).or_insert_with(|| Chat::new(prompt, &[]));
        if let Some(example) = setting("EXAMPLE") {
            chat.push(json!({"role": "user", "content": "I was overcharged."}));
            chat.push(json!({"role": "assistant", "content": example}));
        }
        replies += &chat.ask(&words.replace("<replies>", &replies), |_, _| String::new());
    }
    std::process::exit(0);
}

/// The Nth call is step 2N. Its reply is in capitals, and is whatever follows " Say ".
fn recorded(calls: &[&str]) -> Shop {
    let reply = |seen: &crate::support::Seen| {
        let words = *seen.said("user").last().unwrap();
        match words.split_once(" Say ") {
            Some((_, reply)) => Answer::text(reply.to_uppercase()),
            None => Answer::text(format!("Noted, and with care: {}", words.to_uppercase())),
        }
    };
    let shop = Shop { sandbox: Sandbox::new(), mock: Mock::new(reply) };
    shop.sandbox.write("calls.txt", calls.join("\n"));
    shop.sandbox.record(TRACE, &shop.mock, &program("conversations::guesses::scripted", &[]));
    shop
}

fn add(shop: &Shop, more: &[&str]) -> Ran {
    let add = ["eval", "add", TRACE, "4", "--expect", "contains:Noted", "--name", "bob"];
    shop.run(&[&add[..], more].concat())
}

const ALICE: &str = "a:You are a clerk.:I am alice.";
const BOB: &str = "b:You are a clerk.:I am bob.";
const UNTIED_STAGE: [&str; 3] = [ALICE, BOB, "c:You are a critic.:Rate the account of alice."];

#[test]
fn a_stage_that_only_its_timing_ties_to_a_user_is_in_no_copy_of_theirs() {
    let shop = recorded(&UNTIED_STAGE);
    add(&shop, &[]).expect(2).says("step 6").says("--with-joined");
    let one = [TRACE, "--conversation", "unnamed-2", "-o", "copy"];
    for command in [
        &["redact"][..],
        &["export"],
        &["export", "--format=trace"],
        &["export", "--format=parquet"],
    ] {
        shop.run(&[command, &one].concat()).expect(2).says("only its timing");
    }
    assert!(!shop.sandbox.path("copy").exists() && !shop.sandbox.path("evals").exists());

    shop.run(&["export", TRACE, "--conversation", "unnamed-1"]).expect(0);
    shop.run(&["export", TRACE]).expect(0);
    shop.run(&[&["redact", "--with-joined"], &one[..]].concat()).expect(0);
    add(&shop, &["--with-joined"]).expect(0).says("2 separate histories");
    assert!(stored(&shop, "evals/bob.retake").contains("account of alice"));
}

#[test]
fn the_tui_asks_before_it_writes_such_a_copy() {
    let shop = recorded(&UNTIED_STAGE);
    let mut tui = Tui::start(&shop.sandbox, &[TRACE, "--conversation", "unnamed-2"]);
    tui.sees("I am bob.").command("redact").sees("only its timing").press("n").loses("only its");
    tui.command("export trace").sees("Export to").press("enter").sees("Files to keep");
    tui.press("enter").sees("only its timing").press("n").loses("only its");
    assert!(!shop.sandbox.path("run-redacted.retake").exists());
    assert!(!shop.sandbox.path("run-main.retake").exists());
    tui.command("redact").sees("only its timing").press("y").sees("Redacted");
    assert!(stored(&shop, "run-redacted.retake").contains("account of alice"));
}

#[test]
fn a_stage_that_holds_a_users_words_goes_to_that_user() {
    let shop = recorded(&[ALICE, BOB, "c:You are a critic.:Rate this. I am alice."]);
    add(&shop, &[]).expect(0);
    assert_only_bob(&stored(&shop, "evals/bob.retake"));
}

#[test]
fn users_who_were_taken_for_one_are_not_kept_as_a_case() {
    let unlike_prompts = [
        "a:Customer Alice owes 300. Be kind.:Hello there.",
        "b:Bob has a complaint. Be kind.:My parcel!",
    ];
    let same_role = [
        "a:You are a tutor for a girl who likes tea.:Hello.",
        "b:You are a tutor to this old sailor from Cork.:Ahoy.",
    ];
    let by_chance =
        ["a:You are a clerk.:I am alice. Say Thank you", "b:You are a clerk.:THANK YOU, I am bob."];
    let daily_report = [
        ALICE,
        BOB,
        "a::Where is my order?",
        "b::Please cancel mine.",
        "c:You are a manager.:Report on <replies>",
    ];
    for calls in [&unlike_prompts[..], &same_role, &by_chance, &daily_report] {
        let shop = recorded(calls);
        assert_eq!(shop.sandbox.rows(&["conversations", TRACE]).len(), 1, "{calls:?}");
        add(&shop, &[]).expect(2).says("other users' data");
        add(&shop, &["--all-conversations"]).expect(0);
    }
}

#[test]
fn a_stage_that_only_a_one_word_reply_ties_to_the_last_makes_no_case_that_fails_unchanged() {
    let shop = recorded(&["a::Name a city. Say Paris", "b::Write on <replies>"]);
    assert_eq!(shop.sandbox.rows(&["conversations", TRACE]).len(), 1);
    add(&shop, &[]).expect(2).says("--all-conversations");
    add(&shop, &["--all-conversations"]).expect(0);
    shop.run(&["eval", "run", "--yes"]).expect(0).says("1 passed");

    let strangers = recorded(&["a::Name a city. Say Paris", "b::Write on Rome."]);
    assert_eq!(strangers.sandbox.rows(&["conversations", TRACE]).len(), 2);
}

#[test]
fn users_are_told_apart_after_a_call_that_only_tests_the_model() {
    let shop = recorded(&["p::ping", ALICE, BOB, "c:You are a clerk.:I am carol."]);
    shop.run(&["redact", TRACE, "--conversation", "unnamed-2", "-o", "bob.retake"]).expect(0);
    assert_only_bob(&stored(&shop, "bob.retake"));
}

#[test]
fn one_users_stages_are_kept_whole() {
    let vote = "You are a solver.:What is it? Say The answer is 51.";
    let votes = ["a", "b", "c"].map(|history| format!("{history}:{vote}"));
    let programs: [&[&str]; 9] = [
        &["a:Translate to SQL.:How many users?", "b:Put this into words.:[(42,)]"],
        &["a::Give a topic. Say urban gardens", "b::Write on <replies>"],
        &["a:You are a writer.:Write on cats.", "b:You are an editor.:Make a title."],
        &["a:Find the city.:Where to? Say Paris", "b:Give the weather.:PARIS"],
        &["a:Read the filings.:Lawsuits", "b:Check the books.:Debts", "c:Decide.:<replies>"],
        &[ALICE, BOB, "c:You are a manager.:Report on <replies>"],
        &[ALICE, BOB, "a::Check that.", "b::Check that.", "c:You are a manager.:<replies>"],
        &[&votes[0], &votes[1], &votes[2], "d:Check the result.:<replies>"],
        &[
            "g1:You are a guard.:Is this safe? Where is my order?",
            "a:You are a clerk.:Where is my order?",
            "g2:You are a guard.:Is this safe? Can I return it?",
            "a::Can I return it?",
        ],
    ];
    for calls in programs {
        let shop = recorded(calls);
        assert_eq!(shop.sandbox.rows(&["conversations", TRACE]).len(), 1, "{calls:?}");
        add(&shop, &[]).expect(0).says("separate histories");
    }
}

#[test]
fn the_case_of_a_user_who_opens_like_an_earlier_one_passes() {
    let shop = recorded(&[
        "a:You are a clerk.:Hi",
        "a::I am alice.",
        "b:You are a clerk.:Hi",
        "b::I am bob.",
    ]);
    let name = shop.steps().pop().unwrap()["conversation"].clone();
    let step =
        shop.steps().into_iter().find(|it| it["conversation"] == name).unwrap()["step"].to_string();
    shop.run(&["eval", "add", TRACE, &step, "--expect", "contains:BOB", "--name", "bob"]).expect(0);
    assert_only_bob(&stored(&shop, "evals/bob.retake"));
    shop.run(&["eval", "run", "--yes"]).expect(0);
}

#[test]
fn a_batch_from_standard_input_is_not_taken_for_one_user() {
    let shop = recorded(&[ALICE, BOB]);
    std::fs::remove_file(shop.sandbox.path(TRACE)).unwrap();
    let command = program("conversations::guesses::scripted", &[]);
    let mut record = vec!["record", "-o", TRACE, "--upstream", &shop.mock.url, "--"];
    record.extend(command.iter().map(String::as_str));
    shop.sandbox.run_with_input(&record, b"alice\nbob\n").expect(0);
    add(&shop, &[]).expect(2).says("other users' data");
}

#[test]
fn an_example_in_a_prompt_is_not_taken_for_an_earlier_users_reply() {
    let shop =
        recorded(&["a:Classify.:I am alice. Say billing", "b:Classify.:I am bob. Say billing"]);
    let command = program("conversations::guesses::scripted", &["EXAMPLE=BILLING"]);
    shop.sandbox.record("examples.retake", &shop.mock, &command);
    assert_eq!(shop.sandbox.rows(&["conversations", "examples.retake"]).len(), 2);
}
