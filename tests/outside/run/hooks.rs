//! Tools and state on the hook API.

use serde_json::json;

use super::*;
use crate::support::Answer;

/// 1 limit, 2 user, 3 model, 4 lookup, 5 model, 6 place_order, 7 model.
fn hooked() -> (Sandbox, Mock) {
    let (sandbox, mock) = recorded(Mock::broker(), &program("hooked_broker", &[]));
    assert_eq!(outline(&sandbox, "main"), "limit user model lookup model place_order model");
    assert_eq!(take(&sandbox, "ran.txt").lines().count(), 2);
    take(&sandbox, "got.txt");
    (sandbox, mock)
}

fn take(sandbox: &Sandbox, file: &str) -> String {
    let text = sandbox.read(file);
    sandbox.write(file, "");
    text
}

#[test]
fn tools_are_frozen_and_an_edit_reaches_the_program() {
    let (sandbox, mock) = hooked();
    replay(&sandbox, &[]).expect(0);
    assert_eq!([take(&sandbox, "ran.txt"), take(&sandbox, "got.txt")], ["", "AAPL\nbought AAPL\n"]);
    fork(&sandbox, 4, &["--result", "AAPL.US", "--name", "fix"]).expect(0);
    assert_eq!(
        [take(&sandbox, "ran.txt"), take(&sandbox, "got.txt")],
        ["place_order {\"symbol\":\"AAPL.US\"}\n", "AAPL.US\nbought AAPL.US\n"]
    );
    assert_eq!((mock.take().len(), outline(&sandbox, "fix")), (2, outline(&sandbox, "main")));
    fork(&sandbox, 7, &["--branch", "fix"]).expect(0);
    assert_eq!(
        [take(&sandbox, "ran.txt"), take(&sandbox, "got.txt")],
        ["", "AAPL.US\nbought AAPL.US\n"]
    );
}

#[test]
fn policies_come_from_flags_and_settings() {
    let (sandbox, mock) = hooked();
    fork(&sandbox, 4, &["--result", "X", "--tool", "place_order=block", "--tool", "lookup=live"])
        .expect(0);
    assert_eq!(take(&sandbox, "ran.txt"), "lookup {\"company\":\"Apple\"}\n");
    assert_eq!(mock.take()[1].said("tool"), ["X", "raised place_order is blocked in this fork"]);
    sandbox.write("retake.toml", "[tools]\nplace_order = \"live\"\n");
    replay(&sandbox, &[]).expect(0).says("place_order: live");
    assert_eq!(take(&sandbox, "ran.txt"), "place_order {\"symbol\":\"AAPL\"}\n");
}

#[test]
fn a_failure_and_a_null_stay_distinct() {
    for (fault, got, status) in [("error", "raised no market", "error"), ("null", "null", "ok")] {
        let (sandbox, mock) = (Sandbox::observed(), Mock::broker());
        sandbox.write("fault.txt", fault);
        sandbox.record(FILE, &mock, &program("hooked_broker", &[]));
        sandbox.write("fault.txt", "");
        take(&sandbox, "got.txt");
        replay(&sandbox, &["--strict"]).expect(0);
        assert_eq!(
            (take(&sandbox, "got.txt").lines().next(), &steps(&sandbox, "main")[3]["status"]),
            (Some(got), &json!(status))
        );
    }
}

#[test]
fn edited_state_reaches_the_program_and_its_forks() {
    let (sandbox, mock) = hooked();
    fork(&sandbox, 1, &["--state", "5", "--name", "less"]).expect(0);
    fork(&sandbox, 7, &["--branch", "less"]).expect(0);
    assert!(mock.take().iter().map(|seen| seen.said("system")).eq([["Spend at most 5."]; 4]));
    fork(&sandbox, 1, &["--state", "5", "--mode", "model"]).expect(2).says("--mode agent");
}

#[test]
fn tools_that_no_reply_calls_are_frozen_and_edited_too() {
    let (sandbox, mock) = recorded(Mock::new(|_| Answer::text("code")), &program("coder", &[]));
    assert_eq!(outline(&sandbox, "main"), "user model lookup place_order user model");
    take(&sandbox, "ran.txt");
    replay(&sandbox, &[]).expect(0);
    fork(&sandbox, 3, &["--result", "AAPL.US"]).expect(0);
    fork(&sandbox, 4, &["--args", r#"{"symbol":"MSFT"}"#]).expect(0);
    assert_eq!(
        take(&sandbox, "ran.txt"),
        "place_order {\"symbol\":\"AAPL.US\"}\nplace_order {\"symbol\":\"MSFT\"}\n"
    );
    assert_eq!(
        mock.take().iter().map(|seen| seen.said("user")[1]).collect::<Vec<_>>(),
        ["Observed: bought \"AAPL.US\"", "Observed: bought \"MSFT\""]
    );

    sandbox.write("company.txt", " Records");
    replay(&sandbox, &[]).expect(1).says("at step 3").says("/company");
    assert_eq!(take(&sandbox, "ran.txt"), "");
}

#[test]
fn a_case_from_an_edited_result_needs_the_fix_even_if_the_tool_is_frozen() {
    let (sandbox, _mock) = hooked();
    fork(&sandbox, 4, &["--result", "AAPL.US", "--name", "fix"]).expect(0);
    let add = ["eval", "add", "run.retake@fix", "5", "--expect", "contains:AAPL.US"];
    sandbox.write("retake.toml", "[tools]\nlookup = \"block\"\n");
    sandbox.run(&add).expect(2).says("would pass without a fix");
    sandbox.write("retake.toml", "[tools]\n\"*\" = \"frozen\"\n");
    sandbox.run(&add).expect(0);
    let result = &sandbox.run(&["eval", "run", "--yes", "--json"]).expect(1).rows()[0];
    assert_eq!(result["divergence"]["actual"], "AAPL");
}
