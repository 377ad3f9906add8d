//! Runs in which one program serves several users.

mod diagnosing;
mod guesses;
mod identity;
mod reading;
mod sharing;
mod tui;

use std::sync::Barrier;

use serde_json::{Value, json};

use crate::support::agents::{Chat, append, program, setting};
use crate::support::{Answer, Mock, Ran, Sandbox, http};

const TRACE: &str = "run.retake";
const USERS: [&str; 3] = ["alice", "bob", "carol"];

/// Serves `USERS` in two turns each, and logs each turn to chats.db. `NAMES` makes it name their
/// conversations, after the users or at `random`. With `TOGETHER` they talk at once, and otherwise
/// they take turns. The file greeting.txt replaces the first words of each.
#[test]
#[ignore = "a program that other tests record"]
fn shop() {
    let open = |user: &str| {
        let mut chat = Chat::new("You are a shop's assistant.", &["order_of"]);
        chat.name = setting("NAMES").map(|kind| match kind.as_str() {
            "random" => format!("thread-{:x}", fastrand::u64(1 << 60..)),
            _ => format!("user%20{user}"),
        });
        chat
    };
    let serve = |chat: &mut Chat, user: &str, turn: usize| {
        let greeting = std::fs::read_to_string("greeting.txt").unwrap_or(format!("I am {user}."));
        let words = [greeting, format!("Thanks from {user}.")];
        let name = chat.name.as_ref().map(|name| name.replace("%20", " "));
        let answer = chat
            .ask(&words[turn], |tool, arguments| run_tool(tool, arguments, user, name.as_deref()));
        append("chats.db", &format!("{user}: {answer}"));
    };
    let mut chats = USERS.map(|user| (user, open(user)));
    if setting("TOGETHER").is_some() {
        let start = Barrier::new(USERS.len());
        std::thread::scope(|scope| {
            for (user, chat) in &mut chats {
                let (start, serve) = (&start, &serve);
                scope.spawn(move || {
                    start.wait();
                    (0..2).for_each(|turn| serve(chat, user, turn));
                });
            }
        });
    } else {
        for turn in 0..2 {
            chats.iter_mut().for_each(|(user, chat)| serve(chat, user, turn));
        }
    }
    std::process::exit(0);
}

/// A named conversation's tool is hooked, reports a state, and asks the shop's server.
fn run_tool(tool: &str, arguments: &Value, user: &str, conversation: Option<&str>) -> String {
    let order = format!("the parcel of {user}");
    let Some(conversation) = conversation else { return order };
    let hook = |name: &str, mut fields: Value| -> Value {
        fields["conversation"] = conversation.into();
        let url = format!("{}/hook/{name}", setting("RETAKE_URL").unwrap());
        serde_json::from_slice(&http::post(&url, &[], fields.to_string().as_bytes()).body).unwrap()
    };
    hook("state", json!({"name": "customer", "value": user}));
    let start = hook("tool/start", json!({"name": tool, "arguments": arguments}));
    if start["action"] != "run" {
        return start["value"].as_str().unwrap().into();
    }
    if let Some(shop) = setting("SHOP_URL") {
        let parent = [("x-retake-parent", start["step"].as_str().unwrap())];
        http::Message::read(&mut http::open("GET", &format!("{shop}/orders/{user}"), &parent, b""));
    }
    let end = hook(
        "tool/end",
        json!({"step": start["step"], "value": order, "writes": {"served": USERS}}),
    );
    end["value"].as_str().unwrap_or(&order).into()
}

/// Looks the order up, with the same call and the same id for every user, and then repeats it.
fn answer(seen: &crate::support::Seen) -> Answer {
    match seen.said("tool").as_slice() {
        _ if seen.json.is_null() => Answer::text(format!("The shop has {}", seen.http.target())),
        [] => Answer::call("order_of", json!({})),
        [order, ..] => Answer::text(format!("Turn {}: here is {order}.", seen.said("user").len())),
    }
}

struct Shop {
    sandbox: Sandbox,
    mock: Mock,
}

impl Shop {
    #[track_caller]
    fn recorded(settings: &[&str]) -> Self {
        Self::recorded_in(Sandbox::new(), Mock::new(answer), settings, &[])
    }

    #[track_caller]
    fn recorded_in(sandbox: Sandbox, mock: Mock, settings: &[&str], flags: &[&str]) -> Self {
        let command = program("conversations::shop", settings);
        let command: Vec<_> = command.iter().map(String::as_str).collect();
        let record = ["record", "-o", TRACE, "--upstream", &mock.url];
        sandbox.run(&[&record[..], flags, &["--"], &command].concat()).expect(0);
        Self { sandbox, mock }
    }

    fn run(&self, words: &[&str]) -> Ran {
        self.sandbox.run(words)
    }

    fn steps(&self) -> Vec<Value> {
        self.sandbox.rows(&["steps", TRACE])
    }

    /// The name of the conversation in which `user` speaks.
    fn conversation_of(&self, user: &str) -> String {
        let thanks =
            self.steps().into_iter().find(|it| it["summary"] == format!("Thanks from {user}."));
        thanks.unwrap()["conversation"].as_str().unwrap().into()
    }

    /// The number of the first step of this kind in the conversation of `user`.
    fn step_of(&self, user: &str, kind: &str) -> String {
        let name = self.conversation_of(user);
        let is_it = |step: &Value| step["kind"] == kind && step["conversation"] == name;
        self.steps().into_iter().find(is_it).unwrap()["step"].to_string()
    }
}

fn column<'a>(rows: &'a [Value], field: &str) -> Vec<&'a Value> {
    rows.iter().map(|row| &row[field]).collect()
}

#[track_caller]
fn assert_only_bob(text: &str) {
    assert!(text.contains("bob") && !text.contains("alice") && !text.contains("carol"), "{text}");
}
