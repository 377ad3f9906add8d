use std::io::{Read, Write};

use serde_json::json;

use super::driver::Tui;
use super::{TRACE, recorded};
use crate::support::agents::{Chat, program};
use crate::support::{Answer, Mock, Sandbox, agent};

const PASTED: &str = "東京 👩‍🔬 10\u{202f}000\nsecond line";

impl Tui {
    /// Waits for the preview, and agrees to it.
    #[track_caller]
    pub fn run_fork(&mut self) -> &mut Self {
        self.sees("Enter run it").press("enter")
    }
}

#[test]
fn an_edited_result_forks_the_agent_into_a_new_branch() {
    let sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE]);
    tui.press("j j e").sees("Edit the result (lookup, step 3)").type_text(".US").press("ctrl-s");
    tui.sees("Fork at step 3").sees("result = AAPL.US").sees("support::agents::broker");
    assert!(mock.take().is_empty(), "a call was made before the user agreed");
    tui.press("n").type_text("fixed\r").loses("fork-1").run_fork();
    tui.sees("fixed exited with code 0").sees("run › fixed › step 6/6").sees("Output");
    tui.sees("Done: bought AAPL.US");
    assert_eq!(sandbox.read("orders.txt"), "AAPL\n");
    tui.command("files").sees("orders.txt").sees("+AAPL.US").press("esc").loses("+AAPL.US");
    tui.press("{").sees("run › main").sees("└ fork fixed").press("}").sees("run › fixed");
    tui.press("r ctrl-u").type_text("good\r").sees("run › good").press("H").sees("1 hidden").quit();
    assert_eq!(sandbox.json(&["info", TRACE])["branches"][1]["name"], "good");
}

#[test]
fn pasted_text_reaches_the_model_unchanged() {
    let sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    let mut tui = Tui::sized(&sandbox, &[TRACE, "--step", "2"], 80, 24);
    tui.paste("q").press("e").sees("Edit which part").press("enter").sees("You are a broker.");
    tui.press("ctrl-l").paste(PASTED).sees("second line").press("ctrl-s").run_fork();
    tui.sees("fork-1 exited");
    let seen = mock.take();
    assert_eq!(seen.len(), 3);
    assert!(seen.iter().all(|request| request.said("system") == [PASTED]));
    tui.press("{").command("3").press("e ctrl-l").paste(PASTED).press("ctrl-s").run_fork();
    tui.sees("fork-2 exited").quit();
    assert_eq!(mock.take()[0].said("tool"), [PASTED]);
}

#[test]
fn each_part_of_a_context_is_edited_where_it_is_shown() {
    let sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "2"]);
    tui.press("2 e").sees("Edit the message 2").type_text(" Now.").press("ctrl-s");
    tui.sees("Fork at step 2").press("esc").sees("edit, not yet forked");
    tui.type_text("/Runs lookup\r").sees("match 1 of 1").press("e").sees("description of lookup");
    tui.press("ctrl-e")
        .type_text(" Carefully.")
        .press("ctrl-s")
        .sees("Fork at step 2")
        .press("esc");
    tui.type_text("/Runs place_order\r")
        .sees("▾ place_order")
        .press("D")
        .sees("drop tool place_order");
    tui.press("esc").command("set /temperature=0").sees("/temperature = 0");
    tui.press("M").sees("as the agent asks").type_text("mock-2\r").sees("model = mock-2");
    tui.run_fork().sees("fork-1 exited").quit();
    let request = mock.take().remove(0);
    assert_eq!(request.said("user"), ["Buy one share of Apple. Now."]);
    assert_eq!(
        (&request.json["model"], &request.json["temperature"]),
        (&json!("mock-2"), &json!(0))
    );
    let tools = request.json["tools"].as_array().unwrap();
    assert_eq!(tools.len(), 1);
    assert_eq!(tools[0]["function"]["description"], "Runs lookup. Carefully.");
}

#[test]
fn a_change_deep_in_a_long_result_is_shown_before_and_after_the_fork() {
    let sandbox = Sandbox::new();
    sandbox.write("lookup.txt", format!("{}\nsymbol AAPL here", "filler ".repeat(20)));
    recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "3"]);
    tui.press("2").type_text("/AAPL\r").sees("match 1").press("e").type_text(".US").press("ctrl-s");
    tui.sees("symbol AAPL.US here").run_fork().sees("fork-1 exited").command("3");
    tui.sees("- symbol AAPL here").sees("+ symbol AAPL.US here").quit();
}

#[test]
fn forking_a_log_writes_a_trace_and_says_where() {
    let mut sandbox = Sandbox::new();
    let mock = Mock::new(|_| Answer::text("a second opinion"));
    sandbox.set("OPENAI_BASE_URL", &mock.url);
    let messages =
        json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]);
    let log = json!({"model": "gpt-4o", "messages": messages}).to_string();
    sandbox.write("chat.json", &log);
    let mut tui = Tui::start(&sandbox, &["chat.json"]);
    tui.sees("IMPORTED").press("e").type_text(" there").press("ctrl-s").sees("Fork at step 1");
    tui.sees(mock.url.trim_end_matches("/v1"));
    tui.run_fork()
        .sees("a second opinion")
        .sees("fork-1 finished")
        .sees("You are now in its trace")
        .quit();
    assert_eq!(mock.take()[0].said("user"), ["Hi there"]);
    assert_eq!(sandbox.read("chat.json"), log);
}

#[test]
fn nothing_typed_is_lost_without_a_question() {
    let sandbox = Sandbox::new();
    recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "3"]);
    tui.command("edit args").sees("Edit the arguments").type_text("oops").press("ctrl-s");
    tui.sees("not valid JSON").press("esc").sees("Discard what you typed?").press("n").sees("oops");
    tui.press("esc y e").type_text("!").press("ctrl-s").sees("Fork at step 3").press("esc q");
    tui.sees("Quit?").sees("result = AAPL!").press("n u").sees("Discarded").press("q");
    assert_eq!(tui.ended(), 0);
}

#[test]
fn an_external_editor_makes_the_same_edit() {
    let mut sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    sandbox.set("EDITOR", "sh -c 'echo MSFT > \"$0\"'");
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "3"]);
    tui.press("E").sees("result = MSFT").run_fork().sees("Done: bought MSFT").sees("exited").quit();
    assert_eq!(mock.take()[0].said("tool"), ["MSFT"]);
}

#[test]
fn model_mode_asks_for_a_result_that_was_never_recorded() {
    let sandbox = Sandbox::new();
    recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "3"]);
    tui.press("e").type_text(".US").press("ctrl-s").sees("agents::broker").press("m");
    tui.loses("agents::broker").run_fork().sees("What does place_order return?").sees("AAPL.US");
    tui.type_text("filled by hand")
        .press("ctrl-s")
        .sees("Done: filled by hand")
        .sees("finished")
        .quit();
    assert_eq!(sandbox.read("orders.txt"), "AAPL\n");
}

#[test]
fn a_fork_streams_in_and_can_be_cancelled() {
    let sandbox = Sandbox::new();
    let mock = Mock::new(|seen| match seen.said("user")[..] {
        ["slowly"] => Answer::Raw(Box::new(|stream| {
            let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n";
            write!(stream, "{head}transfer-encoding: chunked\r\n\r\n").unwrap();
            // The second piece comes right after the first, and must show although no third does.
            let pieces = ["the first", " words"].map(|text| {
                let delta = json!({"choices": [{"index": 0, "delta": {"content": text}}]});
                let event = format!("data: {delta}\n\n");
                format!("{:x}\r\n{event}\r\n", event.len())
            });
            stream.write_all(pieces.concat().as_bytes()).unwrap();
            let _ = stream.read(&mut [0]);
        })),
        _ => Answer::text("at once"),
    });
    sandbox.record(TRACE, &mock, &agent(&["STREAM=1"]));
    let mut tui = Tui::start(&sandbox, &[TRACE]);
    tui.press("e ctrl-l").type_text("slowly").press("ctrl-s").run_fork();
    tui.sees("LIVE").sees("the first words").press("k").sees("step 1/2");
    tui.press("ctrl-c").sees("fork-1 cancelled").quit();
}

#[test]
#[ignore = "a program that other tests record"]
fn chatter() {
    let mut chat = Chat::new("You chat.", &[]);
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let answer = chat.ask(&line, |_, _| String::new());
        println!("bot: {answer}");
        if answer.ends_with("bye") {
            break;
        }
    }
    std::process::exit(0);
}

#[test]
fn a_forked_chat_takes_new_input() {
    let sandbox = Sandbox::new();
    let mock = Mock::new(|seen| Answer::text(format!("heard {}", seen.said("user").join("+"))));
    let command = program("tui::forking::chatter", &[]);
    let arguments = crate::support::record_args(TRACE, &mock, &command);
    let mut recorder = Tui::start(&sandbox, &arguments);
    assert_eq!(recorder.sees("running 1 test").send("bye\r").ended(), 0);
    let mut tui = Tui::start(&sandbox, &[TRACE]);
    tui.press("e ctrl-l").type_text("uno").press("ctrl-s").run_fork().sees("bot: heard uno");
    tui.sees("i to type").press("i").type_text("dos\r").sees("bot: heard uno+dos");
    tui.command("close-input").sees("fork-1 exited with code 0").quit();
}

#[test]
fn a_replay_makes_no_call_and_shows_where_it_diverges() {
    let sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE]);
    tui.press("R").sees("Replay main").press("enter").sees("3 calls replayed, 0 live");
    sandbox.write("task.txt", "Sell everything.");
    tui.press("R").sees("Replay main").press("enter").sees("Diverged at step 2");
    tui.sees("Sell everything.").press("esc").quit();
    assert!(mock.take().is_empty());
}

#[test]
fn the_preview_sets_how_requests_are_matched() {
    let sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    sandbox.write("lookup.txt", "AAPL.US");
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "6"]);
    let preview_strictly = |tui: &mut Tui| {
        tui.press("ctrl-s").sees("Enter run it").press("c").type_text("lookup.txt\r");
        tui.sees("Enter run it").press("x").sees("strict: no id");
    };
    preview_strictly(&mut tui);
    tui.run_fork().sees("Diverged at step 4").press("esc").command("6");
    assert!(mock.take().is_empty());
    preview_strictly(&mut tui);
    tui.press("i").type_text("/messages/3\r");
    tui.sees("ignores").run_fork().sees("exited with code 0").quit();
    assert_eq!(mock.take().len(), 1);
}

#[test]
fn the_demo_leads_from_a_diagnosis_to_an_eval() {
    let sandbox = Sandbox::new();
    let mut tui = Tui::start(&sandbox, &["demo", "--folder", "broker"]);
    tui.sees("Press Y to diagnose").press("Y").sees("Press f").press("f").sees("2. step 4");
    tui.press("j j j j j enter").sees("Would that have changed").press("e").sees("Make it");
    tui.type_text(".US").press("ctrl-s").sees("what the fork will do");
    tui.run_fork().sees("It bought Apple").sees("fork-1 exited with code 0");

    tui.press("{").command("2").command("edit system").sees("Add US symbols");
    tui.type_text(" US symbols end in .US.").press("ctrl-s").sees("Enter run it");
    tui.press("esc").loses("Enter run it").press("t").sees("with 1 edit");
    tui.type_text("contains:Apple Inc\r").sees("Enter yes").press("enter");
    tui.sees("ten forks").sees("before 0/10, after 10/10").sees("Fisher");
    tui.press("esc").sees("Timeline").press("ctrl-s").run_fork().sees("Press P");
    tui.press("P").sees("Write this into your source?").press("y").sees("Press Ctrl-t");
    tui.press("ctrl-t").sees("this run passes").press("enter").sees("Learn its noise?");
    tui.press("enter").sees("1 learned").press("esc").sees("Timeline");
    tui.command("evals").sees("Enter yes").press("enter").sees("1 passed").press("esc").quit();

    assert!(sandbox.read("broker/prompt.md").ends_with("you bought. US symbols end in .US.\n"));
    assert_eq!(sandbox.read("broker/orders.txt"), "10 AAPL\n");
}

#[test]
fn an_edited_reply_reaches_the_agent_with_no_live_call() {
    let sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "4"]);
    tui.command("edit reply").sees("Edit the reply").type_text("No sale.").press("ctrl-s");
    tui.sees("reply = No sale.").run_fork().sees("fork-1 exited with code 0").sees("step 4/4");
    tui.press("o").loses("Timeline").sees("No sale.").press("esc").quit();
    assert!(mock.take().is_empty());
    assert_eq!(sandbox.read("orders.txt"), "AAPL\n");
}

#[test]
fn an_edited_state_reaches_the_program() {
    let (sandbox, mock) = (Sandbox::new(), Mock::broker());
    sandbox.record(TRACE, &mock, &program("run::programs::hooked_broker", &[]));
    mock.take();
    let mut tui = Tui::start(&sandbox, &[TRACE]);
    tui.press("e").sees("Edit the state (limit, step 1)").press("backspace ctrl-s");
    tui.sees("state = 10").run_fork().sees("fork-1 exited with code 0").quit();
    assert!(mock.take().iter().map(|seen| seen.said("system")).eq([["Spend at most 10."]; 3]));
}

#[test]
fn a_dropped_message_stays_out_of_every_later_request() {
    let sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "2"]);
    tui.press("2 D").sees("drop message 2").run_fork().sees("fork-1 exited with code 0").quit();
    let seen = mock.take();
    assert_eq!(seen.len(), 3);
    assert!(seen.iter().all(|request| request.said("user").is_empty()));
}

#[test]
fn the_keys_of_the_editor_and_the_preview_can_be_rebound() {
    let sandbox = Sandbox::new();
    let mock = recorded(&sandbox);
    let keys = "editor-save = 'ctrl-o'\neditor-clear = 'ctrl-t'\npreview-run = 'n'\nback = 'x'";
    sandbox.write("../home/config.toml", format!("[keys]\n{keys}"));
    let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "3"]);
    tui.press("e").sees("Ctrl-o fork").sees("Ctrl-t clear").press("ctrl-t").type_text("MSFT");
    tui.press("ctrl-o").sees("n run it").sees("x back").loses("n name").press("n");
    tui.sees("fork-1 exited").quit();
    assert_eq!(mock.take()[0].said("tool"), ["MSFT"]);
}

#[test]
fn an_edit_outlives_a_fork_that_the_provider_refuses() {
    let sandbox = Sandbox::new();
    let mock = Mock::new(|seen| match seen.said("user")[..] {
        ["refused"] => Answer::Status(400),
        _ => Answer::text("at once"),
    });
    sandbox.record(TRACE, &mock, &agent(&[]));
    let mut tui = Tui::start(&sandbox, &[TRACE]);
    tui.press("e ctrl-l").type_text("refused").press("ctrl-s").run_fork();
    tui.sees("The last call failed").press("{").sees("run › main").sees("±");
}
