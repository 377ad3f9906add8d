use super::super::json::Node;
use super::*;

#[test]
fn bytes_outside_an_edit_stay() {
    let before = r#" { "n": 1.10, "big": 123456789012345678901234567890, "a/b": [ "\ud83d" , 2 ], "s": "x" } "#;
    let mut node = Node::new(before);
    assert!(node.set("/a~1b/1", "two"));
    assert_eq!(node.bytes(), before.replace(" 2 ", " \"two\" "));
    assert!(node.remove("/s") && node.set("/new/deep", json!(1)));
    assert!(node.compact().ends_with(r#""two"],"new":{"deep":1}}"#));
}

#[test]
fn a_pointer_through_a_scalar_or_past_an_array_is_refused() {
    let mut node = Node::new(r#"{"n":1,"list":[]}"#);
    assert!(!node.set("/n/x", "v") && !node.set("/list/0", "v") && !node.set("n", "v"));
    assert!(!node.set(&"/deep".repeat(10_000), "v"));
    assert!(node.set("/list/-", "v"));
    assert_eq!(node.bytes(), r#"{"n":1,"list":["v"]}"#);
}

#[test]
fn what_clients_really_write_is_read() {
    let value = json::parse(
        b"\xef\xbb\xbf[\"\\ud83d \\ud83d\\ude00 \\\\ud83d \xff NaN\", NaN, -Infinity, -1]",
    );
    assert_eq!(value.unwrap(), json!(["\u{fffd} 😀 \\ud83d \u{fffd} NaN", null, null, -1]));
}
