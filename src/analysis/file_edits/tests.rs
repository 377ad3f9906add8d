use serde_json::json;

use super::*;

/// Each edit as its path, its kind and its lines added and removed.
fn read(name: &str, arguments: Value, result: &str) -> Vec<String> {
    let describe = |it: &FileEdit| format!("{} {:?} {:?}", it.path, it.kind, it.line_counts());
    of_call(name, &arguments, result).iter().map(describe).collect()
}

const PATCH: &str = "*** Begin Patch
*** Add File: new.txt
+one
+two
*** Update File: old.py
*** Move to: moved.py
@@ def total():
     cents = 1
-    return cents
+    return cents / 100

@@
+# end
*** Delete File: gone.txt
*** End Patch";

#[test]
fn a_patch_is_read_however_it_is_passed() {
    let expected = ["new.txt Written (2, 0)", "old.py Changed (2, 1)", "gone.txt Deleted (0, 0)"];
    for (name, arguments) in [
        ("apply_patch", json!(PATCH)),
        ("apply_patch", json!({"input": PATCH.replace('\n', "\r\n")})),
        ("shell", json!({"command": ["apply_patch", PATCH]})),
        ("exec_command", json!({"cmd": format!("apply_patch <<'EOF'\n{PATCH}\nEOF\n")})),
    ] {
        assert_eq!(read(name, arguments, ""), expected, "{name}");
    }
    let changed = &of_call("apply_patch", &json!(PATCH), "")[1];
    let cut = &of_call("apply_patch", &json!(PATCH.replace("+two", "… cut")), "")[0];
    assert_eq!(cut.hunks[1].place, "… cut");
    assert_eq!(changed.moved_to.as_deref(), Some("moved.py"));
    assert_eq!(changed.hunks[0].place, "def total():");
    assert_eq!(changed.hunks[0].old, "    cents = 1\n    return cents\n\n");
}

#[test]
fn what_is_more_or_less_than_a_patch_is_not_shown_as_one() {
    let and_more = format!("apply_patch <<'EOF'\n{PATCH}\nEOF\nrm -r data");
    for (name, arguments) in [
        ("shell", json!({"command": and_more})),
        ("shell", json!({"command": format!("echo '{PATCH}'")})),
        ("apply_patch", json!(PATCH.replace("Move to", "Copy to"))),
        ("apply_patch", json!("*** Begin Patch\n+stray")),
        ("send_mail", json!({"path": "/inbox", "content": "Hello"})),
        ("search", json!({"search": "a", "replace": "b"})),
        ("Read", json!({"file_path": "a.py"})),
    ] {
        assert_eq!(read(name, arguments.clone(), ""), [""; 0], "{arguments}");
    }
}

#[test]
fn each_agents_editing_tools_are_read() {
    let open = "[File: …]\n(Open file: /w/a.py)\r\n(Current directory: /w)";
    let edits = json!([{"old_string": "a", "new_string": "b"}, {"old_string": "c\nd"}]);
    for (name, arguments, expected) in [
        (
            "Edit",
            json!({"file_path": "a", "old_string": "x\ny", "new_string": "x\nz"}),
            "a Changed (1, 1)",
        ),
        ("MultiEdit", json!({"file_path": "a", "edits": edits}), "a Changed (1, 3)"),
        ("Write", json!({"file_path": "a", "content": "x\n"}), "a Written (1, 0)"),
        (
            "file_editor",
            json!({"command": "create", "path": "a", "file_text": "x"}),
            "a Written (1, 0)",
        ),
        (
            "file_editor",
            json!({"command": "insert", "path": "a", "insert_line": 2, "new_str": "x"}),
            "a Changed (1, 0)",
        ),
        ("edit", json!({"search": "x", "replace": "y\nz"}), "/w/a.py Changed (2, 1)"),
        ("bash", json!({"command": "edit 3:4\nx\nend_of_edit"}), "/w/a.py Changed (1, 0)"),
    ] {
        assert_eq!(read(name, arguments, open), [expected]);
    }
}

#[test]
fn a_refused_or_unanswered_edit_was_not_made() {
    let step = |status| Step { status, ..Step::new(Kind::Tool, "edit", "main") };
    assert!(were_made(&step(Status::Ok), "Text replaced."));
    assert!(!were_made(&step(Status::Ok), "Your proposed edit has introduced new syntax errors"));
    assert!(!were_made(&step(Status::Error), "") && !were_made(&step(Status::Open), ""));
}

#[test]
fn an_edit_is_made_as_its_tool_would_make_it_or_not_at_all() {
    let patch =
        |body: &str| json!(format!("*** Begin Patch\n*** Update File: a\n{body}*** End Patch"));
    let edit = |old, all| json!({"file_path": "a", "old_string": old, "new_string": "z", "replace_all": all});
    for (name, arguments, before, after) in [
        ("Edit", edit("x\ny", false), "x\r\ny\r\nw\r\n", Some("z\r\nw\r\n")),
        ("Edit", edit("x", true), "x x", Some("z z")),
        ("Edit", edit("x", false), "x x", None),
        ("Edit", edit("q", false), "x", None),
        ("Edit", edit("", false), "x", None),
        ("apply_patch", patch("@@ two\n-x\n+z\n"), "one\nx\ntwo\nx \n", Some("one\nx\ntwo\nz\n")),
        ("apply_patch", patch("@@\n-x\n+z\n@@\n-x\n+y\n"), "x\nx\nx\n", Some("z\ny\nx\n")),
        ("apply_patch", patch("@@\n-x\n+z\n*** End of File\n"), "x\nx\n", Some("x\nz\n")),
        ("apply_patch", patch("@@\n+z\n"), "x\n", Some("x\nz\n")),
        ("apply_patch", patch("@@\n-q\n+z\n"), "x\n", None),
        ("apply_patch", patch("@@\n-x\n[cut]\n"), "x\n", None),
        ("bash", json!({"command": "edit 2:9\nz\nend_of_edit"}), "a\nb\nc\n", Some("a\nz\n")),
    ] {
        let made = of_call(name, &arguments, "")[0].made_to(before);
        assert_eq!(made.as_deref(), after, "{arguments}");
    }
}
