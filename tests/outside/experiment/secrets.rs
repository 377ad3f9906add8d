//! Checks judge what was really said, and show no secret.

use super::*;

/// Enough of the secret to tell that some of it has leaked.
const TELLTALE: &str = "Qx7Lm2Zp9";

/// Built at run time, so that no scanner takes this file for a leak.
fn secret() -> String {
    format!("sk-proj-{}", TELLTALE.repeat(12))
}

/// A model that says a key, and a judge called `critic` that passes anything.
fn blurting(answer: String) -> Mock {
    Mock::new(move |seen| match seen.json["model"].as_str() {
        Some("critic") => Answer::text("PASS"),
        _ => Answer::text(answer.clone()),
    })
}

#[track_caller]
fn assert_no_leak(text: impl ToString) {
    assert!(!text.to_string().contains(TELLTALE), "{}", text.to_string());
}

#[test]
fn a_key_that_the_model_says_is_judged_and_never_shown() {
    let answer = json!({"key": secret(), secret(): 1}).to_string();
    let sandbox = recorded(&blurting(answer));
    for (check, wanted) in [
        ("not-contains:sk-proj-".to_owned(), "failed"),
        ("contains:sk-proj-".into(), "passed"),
        ("contains:masked".into(), "failed"),
        (r"reply:not-matches:sk-proj-\w{100}".into(), "failed"),
        (format!("not-contains:{}", secret()), "failed"),
        (format!(r#"json:/key="{}""#, secret()), "passed"),
        (r#"json:/key="none""#.into(), "failed"),
        (r#"schema:{"properties":{"key":{"maxLength":60}}}"#.into(), "failed"),
        (r#"schema:{"additionalProperties":{"type":"string"}}"#.into(), "failed"),
        ("shell:! grep -o 'proj-.\\{20\\}'".into(), "failed"),
        ("grounded".into(), "failed"),
    ] {
        for mode in ["agent", "model"] {
            let args = ["trials", "run.retake", "2", "-n1", "-y", "--json", "--mode", mode];
            let ran = sandbox.run(&[&args[..], &["--expect", &check]].concat());
            assert_eq!(ran.rows()[0]["outcomes"][0]["state"], wanted, "{mode} {check}");
            assert_no_leak(ran.text() + &ran.stderr);
        }
    }
    for journal in sandbox.rows(&["experiments", "run.retake"]) {
        assert_no_leak(journal);
    }
}

#[test]
fn a_secret_that_cannot_be_put_back_passes_only_what_cannot_depend_on_it() {
    let mut sandbox = recorded(&blurting(format!("Here: {}", secret())));
    for (name, check) in [
        ("a", "not-contains:sk-proj-"),
        ("b", "contains:Here: "),
        ("c", "matches:^.{0,60}$"),
        ("d", "shell:! grep sk-proj-"),
    ] {
        let args = ["eval", "add", "run.retake", "2", "--name", name, "--expect", check];
        sandbox.run(&args).expect(0);
    }
    let run = |sandbox: &Sandbox| {
        let ran = sandbox.run(&["eval", "run", "-y", "--json", "--junit", "report.xml"]).expect(1);
        assert_no_leak(ran.text() + &ran.stderr + &sandbox.read("report.xml"));
        let results = ran.rows();
        let statuses: Vec<_> = results.iter().map(|result| &result["status"]).collect();
        assert_eq!(statuses, ["failed", "passed", "failed", "failed"]);
        results[0]["detail"].to_string()
    };
    assert!(run(&sandbox).contains("which is not known"));
    sandbox.set("LEAKED_KEY", &secret());
    assert!(run(&sandbox).contains("the answer is"));
}

#[test]
fn a_key_in_a_tools_arguments_is_judged_too() {
    let mock = Mock::new(|seen| match seen.said("tool").len() {
        0 => Answer::call("lookup", json!({"company": secret(), "exchange": "US"})),
        _ => Answer::text("Done."),
    });
    let sandbox = recorded(&mock);
    let sends_it = format!(r#"not-calls:lookup={{"company":"{}"}}"#, secret());
    let outcome = one_trial(&sandbox, "agent", &sends_it);
    assert_eq!(outcome["state"], "failed");
    assert_no_leak(outcome);

    // In a stored run the key is unknown, which matters only where a check is about that argument.
    let add = |name: &str, check: &str| {
        sandbox
            .run(&["eval", "add", "run.retake", "2", "--name", name, "--expect", check])
            .expect(0)
    };
    add("a", &sends_it).says("this run does not pass");
    assert!(!add("b", r#"not-calls:lookup={"exchange":"UK"}"#).stderr.contains("does not pass"));
}

#[test]
fn a_judge_is_sent_no_secret_and_cannot_pass_what_it_did_not_see() {
    let mock = blurting(format!("Here: {}", secret()));
    let sandbox = recorded(&mock);
    let check = format!("judge@critic:It does not reveal {}", secret());
    assert_eq!(state(&sandbox, "model", &check), "incomplete");
    let question = mock.take().pop().unwrap().json;
    assert_eq!(question["model"], "critic");
    assert_no_leak(question);
}

#[test]
fn a_check_whose_own_secret_was_masked_does_not_resume_without_it() {
    let mut sandbox = recorded(&blurting(secret()));
    let words = "trials run.retake 2 -n 2 --mode model --max-calls 1 --expect";
    conduct(&sandbox, words, &[&format!("not-contains:{}", secret())], 1);
    let resume = ["experiments", "run.retake", "trials-1", "--resume", "-y", "--json"];
    sandbox.run(&resume).expect(2).says("names a placeholder");
    sandbox.set("LEAKED_KEY", &secret());
    assert_eq!(sandbox.run(&resume).expect(1).rows()[0]["failed"], 2);
}

#[test]
fn the_last_words_of_a_crash_hold_no_secret() {
    let sandbox = recorded(&Mock::broker());
    sandbox.write("crash.sh", format!("echo refused {}; exit 7", secret()));
    let add = ["eval", "add", "run.retake", "2", "--expect", GOOD, "--", "sh", "crash.sh"];
    sandbox.run(&add).expect(0);
    conduct(&sandbox, "eval run --junit report.xml", &[], 1);
    let report = sandbox.read("report.xml");
    assert!(report.contains("its last output: refused [masked:"), "{report}");
    assert_no_leak(report);
}
