//! Folded JSON and rendered Markdown, and what the keys do on them.

use super::{Draft, Screen};
use crate::trace::{Kind, Message, Reply, Role, Step};

fn result(text: &str) -> Screen {
    let mut draft = Draft::new();
    draft.tool("lookup", "main", text);
    draft.open()
}

fn prompt(text: &str) -> Screen {
    let mut draft = Draft::new();
    draft.add(Step::new(Kind::User, "user", "main"), text);
    draft.open()
}

impl Screen {
    /// The text of the editor once `e` has opened it and `|` has been typed.
    fn edited_here(&mut self) -> String {
        self.keys("e|");
        let typed = self.app.layers.pop().flatten().and_then(|editor| editor.unsaved());
        typed.expect("an editor with a change")
    }
}

const ORDERS: &str =
    r#"{"orders":[{"id":1,"lines":[[1],[2]]},{"id":2,"note":"a {\nsecret\nb"}],"n":2}"#;

#[test]
fn json_nodes_fold_one_by_one() {
    let mut screen = result(ORDERS);
    screen.keys("2jjjjj ").sees(r#""lines": [ [1], [2] ]  2 items"#).sees("secret\u{20}\u{20}");
    screen.keys("k ").sees(r#"{ "id": 1, "lines": [ [1], [2] ] },  2 keys"#);
    screen.keys("jjjj ").sees(r#""note": """ a { secret b """  3 lines"#);
    screen.keys("l").lacks("3 lines").sees("2 keys").keys("Gkk ").sees("],  2 items");
    assert_eq!(screen.keys("jl").edited_here(), ORDERS.replace(r#""n":2"#, r#""n":2|"#));
}

#[test]
fn a_search_unfolds_the_node_that_hides_its_match() {
    let mut screen = result(ORDERS);
    screen.keys("2jjh").sees("2 items").keys("/secret\r").sees("match 1").lacks("2 items");
    assert_eq!(screen.edited_here(), ORDERS.replace("secret", "secret|"));
}

#[test]
fn a_match_that_only_the_exact_text_has_is_found_too() {
    let mut screen = result(ORDERS);
    screen.keys("//\"id\":2/\r").sees("match 1");
    assert_eq!(screen.edited_here(), ORDERS.replace(r#""id":2"#, r#""id":2|"#));
}

#[test]
fn markdown_is_rendered_and_its_exact_text_is_a_key_away() {
    let source = "## Rules\n- refund **only** once, and *only* in `cents`";
    let mut screen = prompt(source);
    screen.sees("• refund only once, and only in cents").lacks("## Rules");
    assert_eq!(screen.keys("2jjllll").edited_here(), source.replace("*only* in", "*only|* in"));
    screen.keys("vll");
    assert_eq!(screen.app.selection().unwrap().value.unwrap(), "only* in `cents");
    assert_eq!(screen.app.detail().unwrap().value().unwrap(), "only in cents");
    screen.keys("V").sees("- refund **only** once").sees("exact text");
    assert_eq!(screen.edited_here(), source.replace("cents", "cents|"));
    screen.keys("V").sees("• refund");
    assert_eq!(screen.app.detail().unwrap().item_text(), source);
}

#[test]
fn the_caret_is_placed_in_a_wrapped_line_with_colour_codes() {
    let source = format!("\x1b[31mFAIL\x1b[0m {}", "again ".repeat(40));
    let mut screen = result(&source);
    let edited = screen.keys("2j").keys(&"l".repeat(30)).edited_here();
    assert_eq!(
        edited,
        format!("\x1b[31mFAIL\x1b[0m {}again| {}", "again ".repeat(29), "again ".repeat(10))
    );
}

#[test]
fn no_key_on_folded_or_rendered_text_causes_a_panic() {
    let markdown =
        "# Tïtle\n\n| a | **日本** |\n|-|-|\n| `x` | [e](é) |\n\n```py\nx = 'e'\n```\n".repeat(4);
    let json = format!("[{ORDERS},{ORDERS},{}]", serde_json::Value::from(ORDERS));
    let mut random = fastrand::Rng::with_seed(8);
    let keys: Vec<_> = "jjjjkkhhlll  zzVvgGnNe".chars().collect();
    for text in [markdown, json] {
        // In a model's context, a long text is clipped.
        let mut draft = Draft::new();
        let messages = [Message::plain(Role::User, &text)];
        draft.call(Step::new(Kind::Model, "small-1", "main"), &messages, Reply::default());
        let mut screen = draft.open();
        screen.size = (44, 12);
        screen.keys("2/e\r");
        for _ in 0..200 {
            screen.keys(&keys[random.usize(..keys.len())].to_string());
            screen.app.selection().unwrap();
            screen.app.layers.clear();
        }
    }
}
