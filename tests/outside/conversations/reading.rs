//! One conversation in lists, queries, checks and comparisons.

use super::*;

#[test]
fn conversations_are_listed_and_one_is_read_under_the_numbers_of_the_run() {
    let shop = Shop::recorded(&["NAMES=users"]);
    let listed = shop.sandbox.rows(&["conversations", TRACE]);
    assert_eq!(column(&listed, "conversation"), ["user alice", "user bob", "user carol"]);
    let bob = json!({"first_step": 6, "last_step": 19, "steps": 7, "turns": 2, "asked": "I am bob.", "tokens": 330});
    bob.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(listed[1][key], *value));
    let found = shop.sandbox.rows(&["conversations", TRACE, "--query", "result:carol"]);
    assert_eq!(column(&found, "conversation"), ["user carol"]);

    let read = |words: &[&str]| {
        shop.run(&[words, &[TRACE, "--conversation", "bob", "--json"]].concat()).expect(0)
    };
    assert_eq!(column(&read(&["steps"]).rows(), "step"), [6, 7, 8, 9, 10, 18, 19]);
    assert_eq!(read(&["overview"]).rows()[0]["answer"]["step"], 19);
    assert_eq!(column(&read(&["search", "Thanks"]).rows(), "step"), [18]);
    assert_eq!(read(&["sql", "SELECT count(*) AS n FROM steps"]).rows()[0]["n"], 7);
    assert!(shop.sandbox.json(&["overview", TRACE])["answer"].is_null());

    shop.run(&["steps", TRACE, "--conversation", "dave"]).expect(2).says("user alice, user bob");
    shop.run(&["steps", TRACE, "--conversation", "user"]).expect(2).says("several");
    shop.run(&["show", TRACE, "2", "--conversation", "bob"])
        .expect(2)
        .says("not in the conversation");
    shop.run(&["encrypt", TRACE, "--conversation", "bob"])
        .expect(2)
        .says("takes no --conversation");
}

#[test]
fn queries_and_sql_know_the_conversation() {
    let shop = Shop::recorded(&["NAMES=users"]);
    shop.run(&["workspace", "add", "."]).expect(0);
    for place in [&[TRACE][..], &[]] {
        let hits = shop.sandbox.rows(&[&["search", "conversation:*bob kind:user"], place].concat());
        assert_eq!(column(&hits, "step"), [6, 18]);
        assert_eq!(hits[0]["conversation"], "user bob");
    }
    let sql = "SELECT prompt, model_calls, result FROM conversations JOIN tool_calls USING (session_id, conversation)";
    let rows =
        shop.sandbox.rows(&["sql", &format!("{sql} WHERE conversation = 'user bob'"), TRACE]);
    assert_eq!(
        rows,
        [json!({"prompt": "I am bob.", "model_calls": 3, "result": "the parcel of bob"})]
    );
}

#[test]
fn what_several_users_do_alike_is_no_finding_and_explains_nothing_in_another_conversation() {
    let same_for_all = Mock::new(|seen| match seen.said("tool").len() {
        0 => Answer::call("order_of", json!({})),
        _ => Answer::text("It is on its way."),
    });
    let shop = Shop::recorded_in(Sandbox::new(), same_for_all, &[], &[]);
    assert_eq!(shop.sandbox.rows(&["findings", TRACE]), [Value::Null; 0]);
    let step = shop.step_of("bob", "model");
    let why = shop.run(&["why", TRACE, &step, "alice", "--json"]).rows().remove(0);
    assert!(why["origin"].is_null() && why["uses"] == json!([]), "{why}");
}

#[test]
fn a_check_reads_the_reply_in_the_conversation_of_its_step() {
    let shop = Shop::recorded(&[]);
    let step = shop.step_of("bob", "tool");
    let trials = |check: &str, result: &str| {
        shop.run(&[
            "trials", TRACE, &step, "-n", "2", "--result", result, "--expect", check, "--yes",
        ])
        .code
    };
    assert_eq!(trials("not-contains:bob", "the box of bob"), 1);
    assert_eq!(trials("contains:a gift", "a gift"), 0);
}

#[test]
fn blame_asks_which_conversation_fails() {
    let shop = Shop::recorded(&["NAMES=users"]);
    let blame = ["blame", TRACE, "--expect", "contains:bob", "--yes"];
    shop.run(&blame).expect(2).says("--conversation");
    let ran = shop.run(&[&blame[..], &["--conversation", "bob"]].concat());
    assert!(ran.text().contains("this run passes the check"), "{}{}", ran.text(), ran.stderr);
}

#[test]
fn a_diff_is_of_the_forked_conversation_or_of_the_two_that_are_named() {
    let shop = Shop::recorded(&["NAMES=users"]);
    shop.run(&["fork", TRACE, "8", "--result", "a gift", "--name", "gift", "--yes"]).expect(0);
    let forked = shop.run(&["diff", TRACE, "@gift"]).expect(0).text();
    assert!(forked.contains("7 steps of user bob") && forked.contains("at step 8"), "{forked}");
    let two =
        shop.sandbox.json(&["diff", TRACE, "--conversation", "bob", "--conversation-b", "carol"]);
    assert_eq!([&two["changes"][0]["a"], &two["changes"][0]["b"]], [6, 11]);
}

#[test]
fn the_mcp_server_reads_one_conversation() {
    let shop = Shop::recorded(&["NAMES=users"]);
    let arguments = json!({"trace": TRACE, "conversation": "bob"});
    let params = json!({"name": "steps", "arguments": arguments});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let answer = shop.sandbox.run_with_input(&["mcp"], format!("{call}\n").as_bytes()).expect(0);
    assert!(answer.text().contains("I am bob."));
    assert_only_bob(&answer.text());
}
