use super::*;
use crate::tui::driver::Tui;

/// Agrees to a preview, however many pages it has.
fn agree(tui: &mut Tui, title: &str) {
    tui.sees(title).sees("Enter yes").press("enter").loses(title);
}

fn start(sandbox: &Sandbox, step: &str) -> Tui {
    Tui::sized(sandbox, &["run.retake", "--step", step], 120, 50)
}

#[test]
fn trials_show_their_progress_and_become_an_eval() {
    let (release, held) = std::sync::mpsc::channel::<()>();
    let held = Mutex::new(held);
    let mock = broker_ending(move |n, _| {
        if n == 10 {
            let _ = held.lock().unwrap().recv();
        }
        Answer::text(if n < 4 { "wrong" } else { "right" })
    });
    let sandbox = recorded(&mock);
    let mut tui = start(&sandbox, "6");
    tui.press("t").sees("not-calls:TOOL").type_text("contains:right").sees("this run fails");
    agree(tui.press("enter"), "Run trials-1?");
    tui.sees("9 of 10 trials");
    drop(release);
    tui.sees("7/10 passed").sees("0.397 to 0.892");
    tui.press("ctrl-t").sees("this run passes").press("enter");
    agree(&mut tui, "Learn its noise?");
    tui.sees("1 learned").loses("evals…");
    agree(tui.press("r"), "Run the evals?");
    tui.sees("3 requests as recorded").loses("evals…");
    sandbox.write("lookup.txt", "MSFT");
    agree(tui.press("r"), "Run the evals?");
    tui.sees("0 passed, 1 failed").sees("MSFT");
    tui.press("esc esc T").sees("Experiments").press("enter").sees("0.397 to 0.892");
    tui.press("G enter").loses("0.397").sees("trials-1.").quit();
}

#[test]
fn blame_names_a_step_and_shrink_leaves_a_branch() {
    let sandbox = recorded(&Mock::broker());
    sandbox
        .run(&["fork", "run.retake", "3", "--result", "AAPL.US", "--name", "fix", "--yes"])
        .expect(0);
    let mut tui = start(&sandbox, "4");
    tui.press("Z").type_text("nonsense\r").sees("is not a check");
    agree(tui.press("ctrl-u").type_text("not-calls:place_order\r"), "Run shrink-1?");
    tui.sees("2 of 4 messages").sees("shrink-1.result").press("esc");
    tui.command(&format!("blame {GOOD}"))
        .sees("@fix")
        .press("tab tab tab space enter")
        .sees("budget");
    agree(&mut tui, "Run blame-1?");
    tui.sees("step 3 decides the failure").press("esc").quit();
}

#[test]
fn stats_count_verdicts() {
    let sandbox = recorded(&Mock::broker());
    sandbox.run(&["verdict", "run.retake", "fail"]).expect(0);
    assert_eq!(sandbox.json(&["stats", "run.retake"])["pass_rate"], 0.0);
    start(&sandbox, "1").command("stats").sees("0 of 1 episode").press("esc").quit();
}

#[test]
fn trials_take_variants_and_a_depth() {
    let mock = Mock::broker();
    let sandbox = recorded(&mock);
    mock.take();
    let mut tui = start(&sandbox, "2");
    tui.press("t tab ctrl-u 1 tab tab").type_text("terse=--sistem x\r").sees("unexpected argument");
    tui.press("ctrl-u").type_text("terse=--system 'Be brief.'\tkind=--system 'Be kind.'");
    agree(tui.press("tab tab space tab tab 1 enter"), "Run trials-1?");
    tui.sees("2 trials, 2 live calls").loses("cancel").press("esc").quit();
    let mut prompts: Vec<_> = mock.take().iter().map(|seen| seen.said("system").concat()).collect();
    prompts.sort();
    assert_eq!(prompts, ["Be brief.", "Be kind."]);
}

#[test]
fn blame_takes_a_depth() {
    let sandbox = recorded(&Mock::broker());
    let mut tui = start(&sandbox, "1");
    tui.command(&format!("blame {GOOD}"))
        .press("tab tab tab tab 0 enter")
        .sees("depth: `0` is not");
    tui.press("ctrl-u 2 enter").sees("Run blame-1?").press("esc esc").quit();
}

#[test]
fn a_log_is_saved_only_once_its_trials_are_agreed_to() {
    let (mut sandbox, mock) = (Sandbox::new(), Mock::new(|_| Answer::text("Hey")));
    sandbox.set("OPENAI_BASE_URL", &mock.url);
    let messages =
        json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]);
    sandbox.write("chat.json", json!({"model": "gpt-4o", "messages": messages}).to_string());
    let mut tui = Tui::sized(&sandbox, &["chat.json", "--step", "2"], 120, 50);
    tui.command("trials contains:Hey").press("enter").sees("Run trials-1?");
    assert!(sandbox.rows(&["runs"]).is_empty());
    agree(&mut tui, "Run trials-1?");
    tui.sees("10/10 passed").sees("You are now in its trace").press("esc").sees("10 trials").quit();
    assert_eq!(sandbox.rows(&["runs"]).len(), 1);
}
