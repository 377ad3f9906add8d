//! A case or a shared copy holds one conversation, judged by its stored bytes.

use super::*;
use crate::trust::unpacked;

pub(super) fn stored(shop: &Shop, file: &str) -> String {
    String::from_utf8_lossy(&unpacked(&shop.sandbox.path(file))).into_owned()
}

/// A run with all that a trace can hold besides its steps. Bob's result is edited in the fork `gift`.
fn shop_with_everything() -> Shop {
    let (mut sandbox, server) = (Sandbox::new(), Mock::new(answer));
    sandbox.set("SHOP_URL", &server.url);
    sandbox.write("customers.txt", "alice, carol");
    sandbox.write("chats.db", "alice: an earlier chat\n");
    let shop = Shop::recorded_in(
        sandbox,
        Mock::new(answer),
        &["NAMES=users"],
        &["--snapshot", "--redirect", "SHOP_URL"],
    );
    for (user, name) in [("bob", "gift"), ("alice", "other")] {
        let (step, result) = (shop.step_of(user, "tool"), format!("a gift for {user}"));
        shop.run(&["fork", TRACE, &step, "--result", &result, "--name", name, "--yes"]).expect(0);
        shop.run(&["note", TRACE, &step, &format!("A note about {user}.")]).expect(0);
    }
    shop.run(&["note", TRACE, "run", "Both alice and carol complained."]).expect(0);
    shop
}

#[test]
fn no_copy_of_one_conversation_holds_anything_of_the_others() {
    let shop = shop_with_everything();
    assert!(stored(&shop, TRACE).contains("/orders/alice"));
    let step = shop.step_of("bob", "model");
    for (name, branch) in [("main", "main"), ("fixed", "gift")] {
        let add = [
            "eval",
            "add",
            TRACE,
            &step,
            "--expect",
            "contains:bob",
            "--name",
            name,
            "--branch",
            branch,
        ];
        shop.run(&add).expect(0).says("only the conversation `user bob`");
        assert_only_bob(
            &(stored(&shop, &format!("evals/{name}.retake"))
                + &stored(&shop, &format!("evals/{name}.toml"))),
        );
    }
    let case = stored(&shop, "evals/main.retake");
    assert!(case.contains("/orders/bob") && case.contains("A note about bob."));

    let choices =
        [["--conversation", "bob"], ["--branch", "gift"], ["--query", "conversation:*bob"]];
    for (index, choice) in choices.iter().enumerate() {
        for format in ["trace", "json", "html", "markdown", "otlp", "messages"] {
            let out = format!("{index}.{format}");
            shop.run(&[&["export", TRACE, "--format", format, "-o", &out], &choice[..]].concat())
                .expect(0);
            assert_only_bob(&stored(&shop, &out));
        }
    }
    for (index, choice) in choices[..2].iter().enumerate() {
        let out = format!("redacted-{index}.retake");
        shop.run(&[&["redact", TRACE, "-o", &out], &choice[..]].concat()).expect(0);
        assert_only_bob(&stored(&shop, &out));
        shop.run(&["verify", &out]).expect(0);
    }
    let [copy, original] = ["redacted-0.retake@gift", "run.retake@gift"]
        .map(|run| shop.sandbox.rows(&["steps", run, "--conversation", "bob"]));
    assert_eq!(column(&copy, "summary"), column(&original, "summary"));
    assert_eq!(column(&copy, "step"), [1, 2, 3, 4, 5, 6, 7]);
    shop.run(&["export", TRACE, "-o", "all.json"]).expect(0).says("all 3 conversations");
}

#[test]
fn a_database_goes_along_only_if_it_is_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.write("chats.db", "dave: an earlier chat\n");
    let shop = Shop::recorded_in(sandbox, Mock::new(answer), &["NAMES=users"], &[]);
    let step = shop.step_of("bob", "model");
    let add = |name: &str, more: &[&str]| {
        shop.run(
            &[&["eval", "add", TRACE, &step, "--expect", "contains:bob", "--name", name], more]
                .concat(),
        )
    };
    add("without", &[]).expect(0).says("chats.db").says("--with-file");
    assert!(!stored(&shop, "evals/without.retake").contains("dave"));
    add("with", &["--with-file", "*.db"]).expect(0);
    assert!(stored(&shop, "evals/with.retake").contains("dave"));
    add("mistyped", &["--with-file", "chat.db"]).expect(2).says("no file like");
    add("all", &["--all-conversations"]).expect(0);
    assert!(stored(&shop, "evals/all.retake").contains("I am carol."));
}

#[test]
fn the_case_of_one_user_of_a_script_runs_without_the_others() {
    for settings in [&[][..], &["NAMES=users"], &["NAMES=random"]] {
        let shop = Shop::recorded(settings);
        let step = shop.step_of("bob", "model");
        let check = format!("reply@{step}:calls:order_of");
        let add = [
            "eval",
            "add",
            TRACE,
            &step,
            "--expect",
            "contains:bob",
            "--expect",
            &check,
            "-n",
            "1",
        ];
        shop.run(&add).expect(0);
        shop.mock.take();
        shop.run(&["eval", "run", "--yes"]).expect(0);
        assert!(shop.mock.take().is_empty());

        shop.run(&["eval", "run", "--update", "--yes"]).expect(0);
        let seen = shop.mock.take();
        assert_eq!(Vec::from_iter(seen.iter().map(|it| it.said("user")[0])), ["I am bob."; 3]);
        shop.run(&["eval", "run", "--yes"]).expect(0);

        shop.sandbox.write("greeting.txt", "Hello.");
        shop.run(&["eval", "run", "--yes"]).expect(1);
        assert!(shop.mock.take().is_empty());
    }
}

/// Opens a history for each of the prompts in `PROMPTS`, which a bar separates.
#[test]
#[ignore = "a program that other tests record"]
fn personal_prompts() {
    for (prompt, user) in setting("PROMPTS").unwrap().split('|').zip(USERS) {
        Chat::new(prompt, &[]).ask(&format!("I am {user}."), |_, _| String::new());
    }
    std::process::exit(0);
}

fn shop_with_prompts(prompts: &str) -> Shop {
    let shop = Shop { sandbox: Sandbox::new(), mock: Mock::new(|_| Answer::text("Hi.")) };
    let setting = format!("PROMPTS={prompts}");
    let command = program("conversations::sharing::personal_prompts", &[&setting]);
    shop.sandbox.record(TRACE, &shop.mock, &command);
    shop
}

const ADD_SECOND_USER: [&str; 8] =
    ["eval", "add", TRACE, "4", "--expect", "contains:Hi", "--name", "bob"];

#[test]
fn users_whose_prompts_are_one_template_are_kept_apart() {
    for prompts in ["You help Ann.|You help Bob.", "You help ann.|You help bob."] {
        let shop = shop_with_prompts(prompts);
        assert!(!shop.run(&ADD_SECOND_USER).expect(0).stderr.contains("separate histories"));
        assert_only_bob(&stored(&shop, "evals/bob.retake"));
    }
}

#[test]
fn a_copy_says_when_a_guess_joined_its_histories() {
    let shop = shop_with_prompts("You are a writer.|You are an editor.");
    let said = "2 separate histories";
    shop.run(&ADD_SECOND_USER).expect(0).says(said);
    shop.run(&["export", TRACE, "-o", "copy.json"]).expect(0).says(said);
    let redacted = shop.run(&["redact", TRACE, "-o", "copy.retake"]).expect(0);
    assert!((redacted.text() + &redacted.stderr).contains(said));
}
