//! SQL, similar failures and the taxonomy.

use super::*;

#[test]
fn the_runs_where_a_tool_gave_null_take_one_line_either_way() {
    let Shop { sandbox, .. } = shop();
    let query = "SELECT task FROM sessions WHERE id IN
        (SELECT session_id FROM tool_calls WHERE name = 'get_order' AND empty) ORDER BY 1";
    assert_eq!(column(&sandbox, query), ["2", "6"]);
    let mut runs = sandbox.rows(&["runs", "tool:get_order result:null"]);
    runs.sort_by_key(|run| run["task"].to_string());
    let found: Vec<_> = runs.iter().map(|run| json!([run["task"], run["hit"]["step"]])).collect();
    assert_eq!(found, [json!(["2", 3]), json!(["6", 3])]);
    let roles = "SELECT role FROM messages JOIN sessions ON id = session_id WHERE task = '2' ORDER BY step, position";
    assert_eq!(column(&sandbox, roles), ["user", "system", "assistant", "tool", "assistant"]);
}

#[test]
fn sql_only_reads() {
    let Shop { sandbox, .. } = shop();
    for query in [
        "DELETE FROM sessions",
        "DELETE FROM step RETURNING id",
        "DROP VIEW steps",
        "CREATE TEMP TABLE t (a)",
        "SELECT 1; DELETE FROM run",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'copy.db'",
        "PRAGMA query_only = OFF",
        "COMMIT",
        "-- nothing",
    ] {
        sandbox.run(&["sql", query]).expect(2).says("only one SELECT");
    }
    assert!(!sandbox.path("other.db").exists() && !sandbox.path("copy.db").exists());
    assert_eq!(tasks(&sandbox).len(), 6);
    sandbox.run(&["sql", "SELECT tool FROM tool_calls"]).expect(2).says("tool_calls(session_id");
    sandbox.run(&["sql", "SELEC 1"]).expect(2).says("syntax error");
    sandbox.run(&["sql", "SELECT 'a' REGEXP '('"]).expect(2).says("in the query");
}

#[test]
fn rows_come_as_a_table_json_or_csv() {
    let Shop { sandbox, .. } = shop();
    let query =
        "SELECT '=1+1' AS a, -2 AS a, 'x,\"y\"' AS b, NULL AS c, ' @sum' AS d, 0.1 + 0.2 AS e;";
    let csv = sandbox.run(&["sql", "--csv", query]).expect(0).text();
    assert_eq!(csv, "a,a_2,b,c,d,e\n'=1+1,-2,\"x,\"\"y\"\"\",,' @sum,0.30000000000000004\n");
    assert_eq!(sandbox.json(&["sql", query])["a_2"], -2);
    let table = sandbox.run_with_input(&["sql", "-"], query.as_bytes()).expect(0).text();
    assert_eq!(table, "a     a_2  b      c  d     e\n=1+1  -2   x,\"y\"     @sum  0.3\n");
    let all =
        sandbox.run(&["sql", "SELECT text FROM messages WHERE text REGEXP 'scr.pt'"]).expect(0);
    assert!(all.text().contains("␛[2J"));
    assert_eq!(sandbox.json(&["sql", "SELECT count(*) AS n FROM sessions", "monday.json"])["n"], 3);
}

#[test]
fn the_manual_has_every_column() {
    let (sandbox, manual) = (Sandbox::new(), include_str!("../../../docs/sql.md"));
    for table in sandbox.rows(&["sql"]) {
        let name = table["table"].as_str().unwrap();
        assert!(sandbox.rows(&["sql", &format!("SELECT * FROM {name}")]).is_empty());
        let section =
            manual.split("\n### ").find(|it| it.starts_with(&format!("`{name}`"))).unwrap();
        for column in table["columns"].as_array().unwrap() {
            let column = column["name"].as_str().unwrap();
            assert!(section.contains(&format!("`{column}`")), "{name}.{column}");
        }
    }
    assert!(!sandbox.path("../home/workspaces").exists());
}

#[test]
fn the_same_error_ranks_above_the_same_tool() {
    let shop = shop();
    let similar = shop.sandbox.rows(&["similar", &shop.monday, "3", "--branch", &shop.branch(3)]);
    assert_eq!(json!([similar[0]["task"], similar[0]["step"]]), json!(["5", 3]));
    assert!(similar.iter().all(|it| it["task"] != "3" && it["verdict"] == "fail"), "{similar:?}");
    shop.sandbox.run(&["similar", &shop.monday, "3"]).expect(1);
    shop.sandbox.run(&["similar", &shop.monday, "99"]).expect(2).says("no step 99");
}

#[test]
fn a_review_goes_on_where_it_stopped() {
    let Shop { sandbox, .. } = shop();
    let sample = sandbox.rows(&["review", "--verdict", "fail", "-n", "3"]);
    assert!(sample.len() == 3 && sample.iter().all(|run| run["step"] == 3), "{sample:?}");
    for (run, tag) in sample.iter().zip(["money", "lookup", "money"]).take(3) {
        let (trace, branch) = (run["trace"].as_str().unwrap(), run["branch"].as_str().unwrap());
        sandbox.run(&["tag", trace, "3", tag, "--branch", branch]).expect(0);
        sandbox.run(&["tag", trace, "run", tag, "--branch", branch]).expect(0);
    }
    assert_eq!(sandbox.rows(&["review", "--verdict", "fail"]).len(), 1);
    let counts: Vec<_> =
        sandbox.rows(&["taxonomy"]).iter().map(|it| json!([it["tag"], it["runs"]])).collect();
    assert_eq!(counts, [json!(["money", 2]), json!(["lookup", 1])]);
    sandbox.run(&["lessons", "mony"]).expect(2).says("money, lookup");
    sandbox.run(&["lessons", "money", "-o", "skill"]).expect(0).says("no edit has been shown");
    sandbox.run(&["lessons", "lookup", "-o", "skill"]).expect(2).says("exists");
    assert!(sandbox.read("skill/SKILL.md").starts_with("---\nname: money\n"));
}

#[test]
fn lessons_and_pairs_hold_only_the_edits_that_trials_bore_out() {
    let shop = shop();
    let mock = Mock::new(|seen| match seen.said("system").concat().contains("say so") {
        true => Answer::text("It was not found."),
        false => Answer::text("It has shipped."),
    });
    let branch = shop.branch(2);
    for system in ["You work in a shop.\nIf it is null, say so.", "You work in a shop.\nBe brief."]
    {
        let trials = ["trials", &shop.monday, "4", "--branch", &branch, "-n", "2", "--yes"];
        let rest = ["--expect", "contains:not found", "--upstream", &mock.url, "--model", "mock-1"];
        let ran = shop.sandbox.run(&[&trials[..], &rest, &["--system", system]].concat());
        assert!(ran.code < 2, "{}", ran.stderr);
    }
    shop.sandbox.run(&["tag", &shop.monday, "run", "lookup", "--branch", &branch]).expect(0);
    let text = shop.sandbox.run(&["lessons", "lookup"]).expect(0).text();
    assert!(
        text.contains("```text\nIf it is null, say so.\n```") && text.contains("2/2 trials"),
        "{text}"
    );
    assert!(!text.contains("Be brief"), "{text}");
    assert_eq!(shop.sandbox.rows(&["runs"]).len(), 6);
    // The two trials that passed said the same.
    let pairs = shop.sandbox.run(&["export", "--format", "pairs"]).expect(0).rows();
    assert!(
        pairs.len() == 1 && pairs[0]["chosen"][0]["content"] == "It was not found.",
        "{pairs:?}"
    );
}
