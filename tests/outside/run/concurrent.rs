//! Several agents, and several writers.

use serde_json::json;

use super::*;
use crate::support::{Answer, record_args, wait_for};

#[test]
fn shuffled_calls_each_get_their_own_answer() {
    let (sandbox, mock) = recorded(
        Mock::new(|seen| Answer::text(format!("For {}", seen.said("system")[0]))),
        &program("eight", &[]),
    );
    for order in ["76543210", "30617254"] {
        sandbox.write("order.txt", order);
        (0..8).for_each(|worker| sandbox.write(&format!("answer{worker}.txt"), ""));
        replay(&sandbox, &[]).expect(0);
        (0..8).for_each(|worker| {
            assert_eq!(
                sandbox.read(&format!("answer{worker}.txt")),
                format!("For Worker {worker}.")
            )
        });
    }
    assert!(mock.take().is_empty());
}

fn researchers() -> Mock {
    Mock::new(|seen| match (seen.json.get("tools"), seen.said("tool").first()) {
        (Some(_), None) => Answer::call("lookup", json!({})),
        (Some(_), Some(fact)) => Answer::text(format!("I found {fact}")),
        (None, _) => Answer::text("The report."),
    })
}

#[test]
fn a_sibling_stays_on_the_recording_and_the_agent_that_both_feed_goes_live() {
    let (sandbox, mock) = recorded(researchers(), &program("team", &[]));
    let main = steps(&sandbox, "main");
    let tool_of = |name: &str| {
        (1..=main.len())
            .find(|step| {
                main[step - 1]["kind"] == "tool"
                    && body(&sandbox, "main", *step, "--response").contains(name)
            })
            .unwrap()
    };
    for (name, other, report) in [
        ("Ann", "Bob", "I found news / I found Bob's fact"),
        ("Bob", "Ann", "I found Ann's fact / I found news"),
    ] {
        let outcome = fork(&sandbox, tool_of(name), &["--result", "news", "--name", name])
            .expect(0)
            .rows()
            .remove(0);
        let seen = mock.take();
        assert!(seen.iter().all(|seen| !seen.said("system")[0].contains(other)));
        assert_eq!(
            (seen.len(), seen[1].said("user"), &outcome["replayed_calls"]),
            (2, vec![report], &json!(3))
        );
        assert_eq!(steps(&sandbox, name).len(), main.len());
    }
    // The reply is the recorded one again, but it is live, and so is the call that it feeds.
    let second_call = number_of(&sandbox, "main", |step| step["summary"] == "I found Ann's fact");
    fork(&sandbox, second_call, &["--system", "Be brief."]).expect(0);
    assert_eq!(
        mock.take().iter().map(|seen| seen.said("system")[0]).collect::<Vec<_>>(),
        ["Be brief.", "You are the writer."]
    );
}

#[test]
fn a_sub_agent_is_recognised_and_its_fork_reaches_its_caller() {
    let mock = Mock::new(|seen| match (seen.said("system")[0], seen.said("tool").first()) {
        ("You are the lead.", None) => Answer::call("ask", json!({"task": "Find one fact."})),
        (_, None) => Answer::call("lookup", json!({})),
        (_, Some(result)) => Answer::text(format!("[{result}]")),
    });
    let (sandbox, mock) = recorded(mock, &program("delegation", &[]));
    let agents: Vec<_> = steps(&sandbox, "main").iter().map(|step| step["agent"].clone()).collect();
    assert_eq!(
        agents,
        [
            "main",
            "main",
            "main",
            "main/helper",
            "main/helper",
            "main/helper",
            "main/helper",
            "main"
        ]
    );
    let outcome = fork(&sandbox, 6, &["--result", "news"]).expect(0).rows().remove(0);
    assert_eq!((&outcome["answer"], mock.take().len()), (&json!("[[news]]"), 2));
}

#[test]
fn a_running_recording_can_be_forked() {
    let (sandbox, mock) = (Sandbox::observed(), Mock::broker());
    let command = program("patient", &[]);
    let recording =
        sandbox.command(&record_args(FILE, &mock, &command)).env("WAIT", "1").spawn().unwrap();
    wait_for("the last call", || sandbox.run(&["steps", FILE]).text().contains("Done"));
    fork(&sandbox, 3, &["--result", "AAPL.US", "--name", "fix"]).expect(0);
    assert_eq!(sandbox.json(&["info", FILE])["branches"][0]["state"], "recording");
    sandbox.write("go.txt", "");
    Ran::from(recording.wait_with_output().unwrap()).expect(0);
    assert_eq!(outline(&sandbox, "fix"), outline(&sandbox, "main"));
    assert!(
        body(&sandbox, "fix", 6, "--request").contains("AAPL.US")
            && !body(&sandbox, "main", 6, "--request").contains("AAPL.US")
    );
    sandbox.run(&["verify", FILE]).expect(0);
}
