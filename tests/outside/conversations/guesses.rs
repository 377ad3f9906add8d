//! A history that may be another user's goes into a copy only if the user agrees.

use super::sharing::stored;
use super::*;
use crate::tui::driver::Tui;

/// Each line of calls.txt is `HISTORY:PROMPT:WORDS`. `<replies>` stands for all replies so far.
#[test]
#[ignore = "a program that other tests record"]
fn scripted() {
    let mut chats = std::collections::HashMap::new();
    let mut replies = String::new();
    for call in std::fs::read_to_string("calls.txt").unwrap().lines() {
        let [history, prompt, words] = call.splitn(3, ':').collect::<Vec<_>>()[..] else {
            panic!()
        };
        let chat = chats.entry(history.to_owned()).or_insert_with(|| Chat::new(prompt, &[]));
        replies += &chat.ask(&words.replace("<replies>", &replies), |_, _| String::new());
    }
    std::process::exit(0);
}

/// The Nth call is step 2N.
fn recorded(calls: &[&str]) -> Shop {
    let reply = |seen: &crate::support::Seen| {
        Answer::text(format!("Noted: {}", seen.said("user").last().unwrap().to_uppercase()))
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
        "a:You are a tutor for a girl who likes tea and horses.:I am alice.",
        "b:You are a tutor to this retired sailor from Cork.:I am bob.",
    ];
    let daily_report = [
        ALICE,
        BOB,
        "a::Where is my order?",
        "b::Please cancel mine.",
        "c:You are a manager.:Report on <replies>",
    ];
    for calls in [&unlike_prompts[..], &daily_report] {
        let shop = recorded(calls);
        assert_eq!(shop.sandbox.rows(&["conversations", TRACE]).len(), 1);
        add(&shop, &[]).expect(2).says("several users");
        add(&shop, &["--all-conversations"]).expect(0);
    }
}

#[test]
fn a_pipeline_or_a_map_and_reduce_is_kept_whole() {
    let pipeline = ["a:You are a writer.:Write on cats.", "b:You are an editor.:Make a title."];
    let map_and_reduce = [ALICE, BOB, "c:You are a manager.:Report on <replies>"];
    for calls in [&pipeline[..], &map_and_reduce] {
        add(&recorded(calls), &[]).expect(0).says("separate histories");
    }
}
