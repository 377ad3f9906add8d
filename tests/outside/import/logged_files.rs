//! A log's files at any step, from its commit and its edits, and the step that wrote a line.

use super::*;
use crate::tui::driver::Tui;

const START: &str = "def add(a, b):\n    return a - b\n\ndef one():\n    return 1\n";

/// A repository with one commit, beside which the log will lie.
struct Repository {
    sandbox: Sandbox,
    commit: String,
}

impl Repository {
    fn new() -> Self {
        let mut repository = Self { sandbox: Sandbox::new(), commit: String::new() };
        repository.sandbox.write("app/sum.py", START);
        repository.sandbox.write("app/old.txt", "old\n");
        repository.sandbox.write("notes.txt", "one\r\ntwo\r\n");
        repository.sh("git init -q -b main; chmod +x app/sum.py");
        repository.commit = repository.commit_all("2026-01-01T00:00:00Z");
        repository
    }

    fn sh(&self, script: &str) -> String {
        let mut command = std::process::Command::new("sh");
        command.args(["-ec", script]).current_dir(self.sandbox.folder());
        let output = command.env_clear().envs(self.sandbox.env.clone()).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    fn commit_all(&self, time: &str) -> String {
        let commit = "git -c user.name=Tests -c user.email=tests@example.com commit -qm work";
        self.sh(&format!(
            "git add -A; GIT_COMMITTER_DATE={time} {commit}; git rev-parse --short HEAD"
        ))
    }

    fn path(&self, name: &str) -> String {
        self.sandbox.folder().canonicalize().unwrap().join(name).to_str().unwrap().into()
    }

    /// Step 1 is the prompt, and each call takes two steps, of which the tool's is the second.
    fn claude_log(&self, status: Option<&str>, calls: &[(&str, Value, &str, Value)]) {
        let row = |kind: &str, message: Value| json!({"type": kind, "sessionId": "s", "cwd": self.path(""), "gitBranch": "main", "timestamp": "2026-02-01T00:00:00Z", "message": message});
        let mut rows = vec![row("user", json!({"role": "user", "content": "Fix it."}))];
        if let Some(status) = status {
            let status = format!("Status:\n{status}\n\nRecent commits:\n{} work", self.commit);
            rows.push(json!({"type": "attachment", "sessionId": "s", "attachment": {"type": "session_context", "context": {"gitStatus": status}}}));
        }
        for (id, (name, input, result, details)) in calls.iter().enumerate() {
            let id = format!("c{id}");
            rows.push(row("assistant", json!({"id": id, "content": [{"type": "tool_use", "id": id, "name": name, "input": input}]})));
            let mut result = row(
                "user",
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}),
            );
            result["toolUseResult"] = details.clone();
            rows.push(result);
        }
        self.sandbox.write("../log.jsonl", lines(&rows.into()));
    }

    fn edit(
        &self,
        old: &str,
        new: &str,
        original: &str,
    ) -> (&'static str, Value, &'static str, Value) {
        let input =
            json!({"file_path": self.path("app/sum.py"), "old_string": old, "new_string": new});
        ("Edit", input, "Updated.", json!({"originalFile": original}))
    }

    /// The folder's name, and the warnings.
    fn check_out(&self, step: usize) -> (String, String) {
        let to = format!("../at-{step}");
        let ran = self.sandbox.run(&["checkout", LOG, &step.to_string(), "-o", &to]).expect(0);
        (to, ran.stderr)
    }
}

const LOG: &str = "../log.jsonl";

fn bash(command: &str, result: &'static str) -> (&'static str, Value, &'static str, Value) {
    ("Bash", json!({"command": command}), result, Value::Null)
}

#[test]
fn a_claude_code_log_gives_the_files_at_each_step_and_names_what_it_cannot_know() {
    let repository = Repository::new();
    let fixed = START.replace("a - b", "a + b");
    let renamed = fixed.replace("one", "uno");
    let write = |path: String| {
        (
            "Write",
            json!({"file_path": path, "content": "new\n"}),
            "Created.",
            json!({"type": "create"}),
        )
    };
    let crlf = json!({"file_path": repository.path("notes.txt"), "old_string": "one\ntwo", "new_string": "one\n2"});
    repository.claude_log(
        Some(" M app/old.txt"),
        &[
            repository.edit("a - b", "a + b", START),
            bash("git status | head", ""),
            bash(&format!("sed -i s/one/uno/ app/sum.py; touch {}", repository.path("ran")), ""),
            repository.edit("return 1", "return 2", &renamed),
            (
                "Edit",
                repository.edit("add", "sub", "").1,
                "<tool_use_error>No.</tool_use_error>",
                Value::Null,
            ),
            ("Edit", crlf, "Updated.", json!({"originalFile": "one\ntwo\n"})),
            write(repository.path("docs/new.md")),
            write(repository.path(".git/hooks/post-checkout")),
            write(repository.path("../outside.txt")),
        ],
    );
    // The user has worked on since.
    repository.sh("echo later > app/sum.py");
    repository.commit_all("2026-03-01T00:00:00Z");

    let last = renamed.replace("return 1", "return 2");
    for (step, text, warns_of_shell) in
        [(2, START, false), (5, &fixed, false), (7, &renamed, true), (19, &last, true)]
    {
        let (folder, warnings) = repository.check_out(step);
        assert_eq!(repository.sandbox.read(&format!("{folder}/app/sum.py")), text, "{step}");
        assert_eq!(warnings.contains("none is run again: 7\n"), warns_of_shell, "{warnings}");
        assert!(warnings.contains("does not hold them: app/old.txt"), "{warnings}");
        assert_eq!(warnings.contains("outside the project"), step == 19);
    }
    let status = repository.sh("cd ../at-19; git rev-parse --short HEAD; git status --short; test -x app/sum.py; test ! -e .git/hooks/post-checkout");
    assert_eq!(status, format!("{}\n M app/sum.py\n M notes.txt\n?? docs/", repository.commit));
    assert_eq!(repository.sandbox.read("../at-19/notes.txt"), "one\r\n2\r\n");
    repository.sh("test ! -e ran; test ! -e ../outside.txt");

    let files = repository.sandbox.rows(&["files", LOG]);
    let sum = files.iter().find(|file| file["path"] == "app/sum.py").unwrap();
    assert_eq!(sum["steps"], json!([3, 7, 9]));
    let patch = repository.sandbox.run(&["files", LOG, "--patch"]).expect(0).stdout;
    repository.sandbox.write("../all.patch", patch);
    repository.sh("cd ../at-2; git apply ../all.patch; diff -r -x .git . ../at-19");
}

#[test]
fn a_commit_in_the_session_shows_what_its_commands_wrote() {
    let repository = Repository::new();
    repository.sh("echo made > generated.txt; rm app/old.txt");
    let commit = repository.commit_all("2026-02-01T00:00:01Z");
    let said = format!("[main {commit}] work\n 2 files changed").leak();
    repository.claude_log(
        Some("(clean)"),
        &[bash("make; git commit -am work", said), repository.edit("a - b", "b", START)],
    );
    repository.check_out(2);
    repository.check_out(5);
    assert_eq!(
        repository.sh("cd ../at-2; git rev-parse --short HEAD; git status --short"),
        repository.commit
    );
    let after = repository
        .sh("cd ../at-5; git rev-parse --short HEAD; git status --short; cat generated.txt");
    assert_eq!(after, format!("{commit}\n M app/sum.py\nmade"));
}

#[test]
fn a_log_without_a_commit_says_which_one_it_takes() {
    let repository = Repository::new();
    repository.claude_log(None, &[]);
    repository.sh("echo later > app/sum.py");
    repository.commit_all("2026-03-01T00:00:00Z");
    let (folder, warnings) = repository.check_out(1);
    assert!(
        warnings.contains(&format!("names no commit, so this starts from {}", repository.commit)),
        "{warnings}"
    );
    assert_eq!(repository.sandbox.read(&format!("{folder}/app/sum.py")), START);
}

#[test]
fn a_codex_log_from_another_machines_subfolder_is_rebuilt_in_this_clone() {
    let repository = Repository::new();
    let header =
        json!({"id": "s", "cwd": "/elsewhere/shop/app", "git": {"commit_hash": repository.commit}});
    let mut rows = vec![json!({"type": "session_meta", "payload": header})];
    let patches = [
        "*** Update File: sum.py\n@@ def add(a, b):\n-    return a - b\n+    return a + b\n*** Update File: old.txt\n*** Move to: ../moved.txt\n@@\n-old\n+moved",
        "*** Update File: /elsewhere/shop/app/sum.py\n@@\n-no such line\n+    return 3",
    ];
    for (id, patch) in patches.iter().enumerate() {
        let (id, input) = (format!("c{id}"), format!("*** Begin Patch\n{patch}\n*** End Patch"));
        let call = json!({"type": "custom_tool_call", "call_id": id, "name": "apply_patch", "input": input});
        let result =
            json!({"type": "custom_tool_call_output", "call_id": id, "output": "Success."});
        rows.extend([call, result].map(|item| json!({"type": "response_item", "payload": item})));
    }
    repository.sandbox.write(LOG, lines(&rows.into()));
    assert_eq!(repository.check_out(2).1, "");
    let status =
        repository.sh("cd ../at-2; git status --short; cat moved.txt; sed -n 2p app/sum.py");
    assert_eq!(status, " D app/old.txt\n M app/sum.py\n?? moved.txt\nmoved\n    return a + b");
    assert!(repository.check_out(4).1.contains("does not give the latest text of app/sum.py"));
    repository.sandbox.run(&["files", LOG, "--patch"]).expect(0).says("app/sum.py is left out");

    repository.sandbox.write("app/sum.py", "    return 3\n");
    let origin = repository.sandbox.json(&["why", LOG, "app/sum.py:1"]);
    assert_eq!((&origin["step"], &origin["inferred"]), (&json!(4), &json!(true)));
}

#[test]
fn a_line_of_todays_file_leads_to_the_step_that_wrote_it() {
    let repository = Repository::new();
    let renamed = START.replace("a - b", "a + b").replace("one", "uno");
    repository.claude_log(
        Some("(clean)"),
        &[
            repository.edit("a - b", "a + b", START),
            bash("sed -i s/one/uno/ app/sum.py", ""),
            repository.edit("return 1", "return 2", &renamed),
        ],
    );
    let sandbox = &repository.sandbox;
    sandbox.write(
        "app/sum.py",
        format!("# Added by hand.\n{}", renamed.replace("return 1", "return 2")),
    );
    for (line, step, inferred) in [(3, 3, false), (5, 5, true), (6, 7, false)] {
        let origin = sandbox.json(&["why", LOG, &format!("app/sum.py:{line}")]);
        let found = ["step", "call", "prompt", "inferred"].map(|key| origin[key].clone());
        assert_eq!(found, [json!(step), json!(step - 1), json!(1), json!(inferred)], "{line}");
    }
    for (place, answer) in [
        ("app/sum.py:1", "not in the file"),
        ("app/sum.py:2", "before the run"),
        ("notes.txt:1", "did not change"),
    ] {
        assert!(sandbox.run(&["why", LOG, place]).expect(1).text().contains(answer), "{place}");
    }
    sandbox.run(&["why", LOG, "app/sum.py:99"]).expect(2).says("no line 99");
    sandbox.run(&["why", LOG, "3"]).expect(2).says("a step and a value");

    let mut tui = Tui::start(sandbox, &[LOG]);
    tui.command("why-line app/sum.py:6").sees("step 7/7").sees("step 7 wrote it").quit();
}
