//! The overview, the waterfall and the table of episodes, on the command line and in the TUI.

use serde_json::{Value, json};

use super::script::column;
use crate::support::Sandbox;
use crate::tui::driver::Tui;

const LOG: &str = "session.jsonl";

/// A Claude Code transcript, in which each line of an agent follows that agent's last.
#[derive(Default)]
struct Transcript {
    lines: Vec<Value>,
    last: [Option<String>; 3],
}

impl Transcript {
    fn add(&mut self, agent: usize, second: u32, message: Value) {
        let id = format!("line-{}", self.lines.len());
        let time = format!("2026-01-05T10:{:02}:{:02}.000Z", second / 60, second % 60);
        self.lines.push(json!({
            "type": message["role"], "message": message, "uuid": id, "sessionId": "s", "timestamp": time,
            "parentUuid": self.last[agent].replace(id.clone()), "isSidechain": agent > 0,
        }));
    }

    fn hear(&mut self, agent: usize, second: u32, content: impl Into<Value>) {
        self.add(agent, second, json!({"role": "user", "content": content.into()}));
    }

    fn reply(&mut self, agent: usize, second: u32, input_tokens: u64, content: Value) {
        let message = json!({
            "role": "assistant", "id": format!("reply-{}", self.lines.len()), "model": "claude-sonnet-4-5",
            "content": content, "usage": {"input_tokens": input_tokens, "output_tokens": 0},
        });
        self.add(agent, second, message);
    }

    fn result(&mut self, second: u32, id: &str, text: &str) {
        self.hear(0, second, json!([{"type": "tool_result", "tool_use_id": id, "content": text}]));
    }
}

/// Two sub-agents work from 10 s to 60 s and to 80 s. In a second turn, a file is edited.
fn sandbox() -> Sandbox {
    let call =
        |id, name, input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
    let task = |id: &'static str| {
        call(id, "Task", json!({"subagent_type": id, "prompt": format!("Be the {id}.")}))
    };
    let words = |text| json!([{"type": "text", "text": text}]);
    let edit = json!({"file_path": "/shop/cart.py", "old_string": "tax = 0\n", "new_string": "tax = 7\nround_up()\n"});
    let mut log = Transcript::default();
    log.hear(0, 0, "Why is the total wrong?");
    log.reply(0, 10, 1000, json!([task("auditor"), task("tester")]));
    log.hear(1, 10, "Be the auditor.");
    log.reply(1, 60, 2000, words("No tax is added."));
    log.hear(2, 10, "Be the tester.");
    log.reply(2, 80, 3000, words("One test fails."));
    log.result(60, "auditor", "No tax is added.");
    log.result(80, "tester", "One test fails.");
    log.reply(0, 85, 4000, words("The tax is missing."));
    log.hear(0, 600, "Add the tax.");
    log.reply(0, 602, 50_000, json!([call("edit", "Edit", edit)]));
    log.result(603, "edit", "Updated");
    log.reply(0, 604, 40_000, words("The cart now adds tax."));
    let sandbox = Sandbox::new();
    sandbox.write(LOG, Vec::from_iter(log.lines.iter().map(Value::to_string)).join("\n"));
    sandbox
}

#[test]
fn the_overview_adds_a_run_up_by_turn_agent_and_tool() {
    let sandbox = sandbox();
    let overview = sandbox.json(&["overview", LOG]);
    let table = |name: &str, key| column(overview[name].as_array().unwrap(), key);
    assert_eq!(overview["asked"], json!({"step": 1, "text": "Why is the total wrong?"}));
    assert_eq!(overview["answer"]["text"], "The cart now adds tax.");
    // The sub-agents' time counts once, and the wait for the user not at all.
    assert_eq!(overview["total"]["time_ms"], 89_000);
    assert_eq!(table("turns", "tokens"), json!([90_000, 10_000]));
    assert_eq!(table("agents", "name"), json!(["main", "main/tester", "main/auditor"]));
    assert_eq!(table("tools", "tokens"), json!([50_000, 1000]));
    assert!((overview["total"]["cost"].as_f64().unwrap() - 0.3).abs() < 1e-9);
    assert_eq!(table("parallel", "overlap_ms"), json!([50_000]));
    let file = json!({"path": "/shop/cart.py", "change": "modified", "steps": [12], "lines_added": 2, "lines_removed": 1});
    assert_eq!(overview["files"], json!([file]));
    let by_time = sandbox.json(&["overview", LOG, "--sort", "time"]);
    assert_eq!(column(by_time["tools"].as_array().unwrap(), "name"), json!(["Task", "Edit"]));
}

#[test]
fn the_waterfall_draws_agents_that_overlapped_under_one_another() {
    let sandbox = sandbox();
    let picture = sandbox.run(&["waterfall", LOG, "--agents"]).expect(0).text();
    let lane = |agent| {
        let row = picture.lines().find(|row| row.starts_with(agent)).unwrap();
        (row.find('▆').unwrap(), row.matches('▆').count())
    };
    let (auditor, tester) = (lane("main/auditor"), lane("main/tester"));
    assert!(auditor.0 == tester.0 && auditor.1 > 30 && tester.1 > auditor.1, "{picture}");
    assert!(picture.contains("8m35s of pauses"), "{picture}");
    let bars = sandbox.rows(&["waterfall", LOG]);
    let parallel = bars.iter().filter(|bar| bar["parallel"] == true);
    assert_eq!(column(parallel, "agent"), json!(["main/auditor", "main/tester"]));
}

#[test]
fn a_run_opens_on_its_overview_whose_rows_are_jumps() {
    let sandbox = sandbox();
    let mut tui = Tui::start(&sandbox, &[LOG]);
    tui.sees("Why is the total wrong?").sees("The cart now adds tax.").sees("cart.py");
    tui.sees("2 agents overlapped for 50.0s").sees("▾cost");
    tui.press("6").sees("round_up()").press("esc").loses("round_up()");
    tui.press("5").sees("Waterfall").press("n").sees("overlapped for 50.0s: auditor, tester");
    tui.press("enter").sees("[Messages]").sees("No tax is added.");
    tui.press("0")
        .sees("1 file")
        .press("G")
        .press("g j j")
        .sees("step 12/13")
        .press("enter")
        .sees("[Messages]");
    tui.sees("→ No tax").sees("cart.py +2 -1").loses("→ Updated");
    // Sorted by time, the first turn comes before the second.
    tui.press("0 h h").sees("▾time").press("j j enter").sees("step 1/13").loses("Overview");
    tui.quit();
}

#[test]
fn the_keys_of_a_step_work_from_the_overview() {
    let sandbox = sandbox();
    let mut tui = Tui::sized(&sandbox, &[LOG], 80, 24);
    tui.sees("Overview").press("j").sees("step 2/13").loses("Overview");
    tui.press("0")
        .sees("Overview")
        .type_text("/total wrong\r")
        .sees("step 1/13")
        .sees("[Messages]");
    tui.press("0").sees("Overview").press("e").sees("Edit the").press("esc").quit();
}

#[test]
fn a_file_of_many_episodes_opens_on_their_table() {
    let sandbox = Sandbox::new();
    let episode = |task: u32, reward: f64| {
        let traj = json!([{"role": "user", "content": format!("Refund order {task}.")},
            {"role": "assistant", "content": format!("Order {task} is refunded.")}]);
        json!({"task_id": task, "trial": 0, "reward": reward, "info": {}, "traj": traj})
    };
    sandbox.write("runs.json", json!([episode(1, 1.0), episode(2, 0.0)]).to_string());
    let rows = sandbox.rows(&["overview", "runs.json", "--episodes"]);
    assert_eq!(column(&rows, "passed"), json!([true, false]));
    sandbox.run(&["waterfall", "runs.json"]).expect(0).says("does not say when");
    let mut tui = Tui::start(&sandbox, &["runs.json"]);
    tui.sees("2 episodes: 1 passed, 1 failed").sees("Refund order 2.");
    tui.press("l").sees("▾result").press("enter").sees("Order 2 is refunded.");
    tui.sees("no durations recorded").press("7").sees("2 episodes").press("q");
    assert_eq!(tui.ended(), 0);
}
