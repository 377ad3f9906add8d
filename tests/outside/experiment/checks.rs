use std::process::Command;

use serde_json::json;

use super::*;

#[test]
fn each_check_can_pass_and_can_fail() {
    let answer = json!({"symbol": "AAPL", "fills": [{"price": 231.5}]});
    let mock = broker_ending(move |_, _| Answer::text(format!("```json\n{answer}\n```")));
    let sandbox = recorded(&mock);
    sandbox.write("schema.json", r#"{"type": "object", "required": ["fills"]}"#);
    for (passing, failing) in [
        ("contains:AAPL", "contains:aapl"),
        ("not-contains:MSFT", "not-contains:AAPL"),
        ("matches:(?i)aapl", "not-matches:\\d+\\.5"),
        ("calls:lookup", "not-calls:lookup"),
        (r#"calls:place_order={"symbol":"AAPL"}"#, r#"calls:place_order={"symbol":"AAP"}"#),
        (r#"not-calls:place_order={"symbol":"X"}"#, "calls:refund"),
        ("json:$.fills[0].price=231.5", "json:/fills/0/price=231"),
        ("json:/symbol", "json:/fills/1"),
        ("schema:@schema.json", r#"schema:{"properties":{"symbol":{"type":"number"}}}"#),
        ("reply:calls:lookup", "reply:calls:place_order"),
        ("reply@4:calls:place_order", "reply@4:equals:hello"),
        ("shell:grep -q AAPL", "shell:grep -q MSFT"),
    ] {
        assert_eq!(state(&sandbox, "model", passing), "passed", "{passing}");
        assert_eq!(state(&sandbox, "model", failing), "failed", "{failing}");
    }
    assert_eq!(state(&sandbox, "model", "grounded"), "failed", "no tool gave the price");
    assert_eq!(state(&sandbox, "model", "shell:no-such-program"), "errored");
    assert_eq!(state(&sandbox, "model", "exit:0"), "incomplete");
}

#[test]
fn checks_see_the_agents_exit_and_its_files() {
    let sandbox = recorded(&Mock::broker());
    std::fs::remove_file(sandbox.path("orders.txt")).unwrap();
    for passing in
        ["exit:0", "grounded", "equals:Done: bought AAPL", "shell:grep -x AAPL orders.txt"]
    {
        assert_eq!(state(&sandbox, "agent", passing), "passed", "{passing}");
    }
    assert_eq!(state(&sandbox, "agent", "exit:1"), "failed");
    assert!(!sandbox.path("orders.txt").exists());
}

#[test]
fn a_judge_is_labelled_and_counted_apart() {
    let mock = Mock::new(|seen| match (seen.json["model"] == "critic", seen.said("user")[0]) {
        (false, _) => Answer::text("Sold."),
        (true, case) if case.contains("polite") => Answer::text("FAIL: it is curt."),
        (true, case) if case.contains("short") && case.contains("Sold.") => {
            Answer::text("**Pass**")
        }
        (true, _) => Answer::text("Hmm."),
    });
    let sandbox = recorded(&mock);
    assert_eq!(state(&sandbox, "model", "judge@critic:It is short"), "passed");
    assert_eq!(state(&sandbox, "model", "judge@critic:It rhymes"), "errored");
    let words = "trials run.retake 2 -n 2 --mode model --expect";
    let result = conduct(&sandbox, words, &["judge@critic:It is polite"], 1);
    assert_eq!([&result["failed"], &result["live_calls"], &result["judge_calls"]], [2, 2, 2]);
    assert!(result["outcomes"][0]["reason"].as_str().unwrap().contains("in a model's opinion"));
}

#[test]
fn a_shell_check_sees_the_folder_as_the_agent_did() {
    let sandbox = recorded(&Mock::broker());
    std::fs::remove_file(sandbox.path("orders.txt")).unwrap();
    // A large folder that git ignores is shared with each trial, and not copied.
    sandbox.write(".gitignore", "vendor\n");
    sandbox.write("vendor/large", "");
    std::fs::File::create(sandbox.path("vendor/large")).unwrap().set_len(64 << 20).unwrap();
    let whole = r#"shell:test -s vendor/large -a -s orders.txt -a -s "$RETAKE_TRIAL_TRACE""#;
    assert_eq!(state(&sandbox, "agent", whole), "passed");

    sandbox.write("app/lookup.txt", "AAPL");
    let words = "trials run.retake 4 -n 1 --in-place --folder app --expect";
    assert_eq!(conduct(&sandbox, words, &["shell:test -s orders.txt"], 0)["passed"], 1);
}

#[test]
fn an_interrupted_shell_check_ends_with_all_that_it_started() {
    let sandbox = recorded(&Mock::broker());
    let pipe = sandbox.path("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let check = "shell:(sleep 30; echo alive) > pipe; true";
    let args = ["trials", "run.retake", "6", "-n", "1", "-y", "--mode=model", "--expect", check];
    let trials = sandbox.command(&args).spawn().unwrap();
    // Opening it waits for the check to do the same.
    let output = std::fs::File::open(pipe).unwrap();
    Command::new("sh").args(["-c", &format!("kill -TERM {}", trials.id())]).status().unwrap();
    Ran::from(trials.wait_with_output().unwrap()).expect(1);
    assert_eq!(std::io::read_to_string(output).unwrap(), "");
}

#[test]
fn a_schema_is_held_to_its_less_common_keywords_too() {
    let answer = json!({"lots": [10, 10, 25], "side": "buy", "x-limit": 0.3});
    let sandbox = recorded(&broker_ending(move |_, _| Answer::text(answer.to_string())));
    let field = |name: &str, schema| json!({"properties": {name: schema}});
    let buying = |then| json!({"if": field("side", json!({"const": "buy"})), "then": then});
    let lots = |schema| field("lots", schema);
    let limit = |step| json!({"patternProperties": {"^x-": {"multipleOf": step}}});
    let needs = |name| json!({"dependentRequired": {"side": [name]}});
    for pair in [
        [false, true].map(|unique| lots(json!({"uniqueItems": unique}))),
        [25, 26].map(|lot| lots(json!({"contains": {"const": lot}}))),
        [0.1, 0.2].map(limit),
        ["price", "side"].map(|name| json!({"not": {"required": [name]}})),
        ["lots", "price"].map(|name| buying(json!({"required": [name]}))),
        ["lots", "price"].map(needs),
        [3, 2].map(|most| json!({"maxProperties": most})),
        [7, 6].map(|most| json!({"propertyNames": {"maxLength": most}})),
    ] {
        let states = pair.each_ref().map(|it| state(&sandbox, "model", &format!("schema:{it}")));
        assert_eq!(states, ["passed", "failed"], "{}", pair[1]);
    }
}
