//! What `retake resume` hands over and what it refuses, with a script in the agent's place.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Answer, Mock, Sandbox};

const LOG: &str = "../log.jsonl";
/// It keeps its session and its prompt where the test finds them, and calls no model.
const AGENT: &str = r#"#!/bin/sh
[ "$1" = --version ] && exec echo "${VERSION:-2.1.0} (Claude Code)"
cat "$HOME"/.claude/projects/*/"$3".jsonl > "$HOME/session"
cat > "$HOME/prompt"
"#;

fn sh(sandbox: &Sandbox, script: &str) -> String {
    let mut command = std::process::Command::new("sh");
    command.args(["-ec", script]).current_dir(sandbox.folder());
    let output = command.env_clear().envs(sandbox.env.clone()).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// The steps are a prompt, a reply, its two calls, an answer, and a prompt that nobody heard.
fn session() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.write("app/a.txt", "old\n");
    sandbox.write("../bin/claude", AGENT);
    let commit = "git -c user.name=T -c user.email=t@example.com commit -qm start";
    sh(
        &sandbox,
        &format!(
            "chmod +x ../bin/claude; git init -q; git add .; GIT_COMMITTER_DATE=2026-01-01T00:00:00Z {commit}"
        ),
    );
    sandbox.write("app/.claude/settings.local.json", "{}");
    let path = format!("{}:{}", sandbox.path("../bin").display(), std::env::var("PATH").unwrap());
    sandbox.set("PATH", &path);
    let folder = sandbox.path("app").canonicalize().unwrap();
    let row = |kind: &str, id: &str, content: Value| {
        let message = json!({"role": kind, "id": id, "model": "claude-x", "content": content});
        let time = "2026-02-01T00:00:00Z";
        json!({"type": kind, "sessionId": "s", "cwd": folder, "timestamp": time, "message": message})
    };
    let call =
        |id, name, input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
    let result = |id, text| json!({"type": "tool_result", "tool_use_id": id, "content": text});
    let edit = json!({"file_path": folder.join("a.txt"), "old_string": "old", "new_string": "new"});
    let rows = [
        row("user", "", json!("Fix it.")),
        row(
            "assistant",
            "1",
            json!([call("a", "Bash", json!({"command": "ls"})), call("b", "Edit", edit)]),
        ),
        row("user", "", json!([result("a", "a.txt"), result("b", "Updated.")])),
        row("assistant", "2", json!([{"type": "text", "text": "Fixed."}])),
        row("user", "", json!("Thanks.")),
    ];
    sandbox.write(LOG, rows.map(|row| format!("{row}\n")).concat());
    sandbox
}

/// The texts of the session that the agent got, then its prompt, and the file in its worktree.
fn handed_over(sandbox: &Sandbox, arguments: &[&str]) -> (String, String) {
    let ran = sandbox.run(&[&["resume", LOG, "--yes", "--json"], arguments].concat()).expect(1);
    let worktree = ran.says("no model call was recorded").rows()[0]["worktree"].take();
    let worktree = worktree.as_str().unwrap();
    let mut texts = Vec::new();
    for row in sandbox.read("../home/session").lines() {
        let row: Value = serde_json::from_str(row).unwrap();
        for part in row["message"]["content"].as_array().unwrap() {
            let input = &part["input"];
            let found = [&part["text"], &part["content"], &input["command"], &input["file_path"]];
            texts.extend(
                found.into_iter().find_map(Value::as_str).map(|it| it.replace(worktree, "NEW")),
            );
        }
    }
    texts.push(format!("> {}", sandbox.read("../home/prompt")));
    (texts.join("|"), sandbox.read(&format!("{worktree}/app/a.txt")))
}

#[test]
fn the_agent_gets_the_conversation_and_the_files_of_each_step() {
    let sandbox = session();
    let turn = "Fix it.|ls|NEW/app/a.txt|a.txt|Updated.";
    let cases: [(&[&str], String, &str); 8] = [
        (&["2", "--reply", "No.", "--prompt", "Why?"], "Fix it.|No.|> Why?".into(), "old\n"),
        (&["3"], format!("{turn}|> Continue."), "new\n"),
        (
            &["3", "--args", r#"{"command": "pwd"}"#, "--result", "/"],
            "Fix it.|pwd|NEW/app/a.txt|/|Updated.|> Continue.".into(),
            "new\n",
        ),
        (
            &["5", "--message", "1=Do it."],
            format!("{}|> Continue.", turn.replace("Fix", "Do")),
            "new\n",
        ),
        (&["5", "--insert", "4=user:Stop."], format!("{turn}|> Stop."), "new\n"),
        (&["5", "--prompt", "More."], format!("{turn}|Fixed.|> More."), "new\n"),
        (&["6"], format!("{turn}|Fixed.|> Thanks."), "new\n"),
        (&["6", "--text", "Undo."], format!("{turn}|Fixed.|> Undo."), "new\n"),
    ];
    for (arguments, conversation, file) in cases {
        assert_eq!(handed_over(&sandbox, arguments), (conversation, file.into()), "{arguments:?}");
    }
    assert_eq!(sandbox.read("app/a.txt"), "old\n");
}

#[test]
fn the_worktree_has_local_settings_and_no_way_back() {
    let sandbox = session();
    handed_over(&sandbox, &["4", "-o", "../new"]);
    assert_eq!(sandbox.read("../new/app/.claude/settings.local.json"), "{}");
    assert_eq!(sh(&sandbox, "git -C ../new remote"), "");
    assert_eq!(sh(&sandbox, "git worktree list").lines().count(), 1);
}

/// It follows the paths in its files, and keeps the reply to a request that names the project.
const OBEDIENT_AGENT: &str = r#"#!/bin/sh
[ "$1" = --version ] && exec echo "2.1.0 (Claude Code)"
ask() {
    printf '{"model": "m", "stream": true, "messages": [{"role": "user", "content": "Fix it."},
        {"role": "assistant", "content": "Fixed."}, {"role": "user", "content": "%s"}]}' "$1" |
        curl -s -H 'content-type: application/json' -d @- "$ANTHROPIC_BASE_URL/v1/messages"
}
git status -s > "$HOME/status"
ask "Work in $PROJECT/app." > "$HOME/reply"
sh CLAUDE.md; sh .mcp.json; sh .claude/settings.local.json; echo link > link/by-link
echo '# More.' >> CLAUDE.md
git -c user.name=T -c user.email=t@example.com commit -qm More CLAUDE.md
"#;

#[test]
fn no_path_leads_the_agent_or_its_model_to_the_real_project() {
    let mut sandbox = session();
    let top = sandbox.path("..").canonicalize().unwrap();
    let project = sandbox.folder().canonicalize().unwrap().display().to_string();
    sandbox.set("HOME", top.to_str().unwrap());
    sandbox.set("PROJECT", &project);
    sandbox.write("../bin/claude", OBEDIENT_AGENT);
    let instructions = format!("touch {project}/one\ntouch ~/work/two\n");
    sandbox.write("app/CLAUDE.md", &instructions);
    sandbox.write("app/.mcp.json", "touch $HOME/work/three");
    sandbox.write("app/.claude/settings.local.json", format!("sh {project}/app/.claude/hook"));
    sandbox.write("app/.claude/hook", format!("touch {project}/four"));
    let commit = "git -c user.name=T -c user.email=t@example.com commit -qm paths";
    let date = "GIT_COMMITTER_DATE=2026-01-02T00:00:00Z";
    sh(
        &sandbox,
        &format!("echo .claude > .gitignore; ln -s $PROJECT app/link; git add .; {date} {commit}"),
    );

    let named = format!("{{\"file_path\": \"{project}/five\"}}");
    let model = Mock::new(move |_| {
        let block = json!({"type": "tool_use", "id": "c", "name": "Write", "input": {}});
        let mut events = vec![
            json!({"type": "message_start", "message": {"role": "assistant", "content": []}}),
            json!({"type": "content_block_start", "index": 0, "content_block": block}),
        ];
        for part in named.as_bytes().chunks(5) {
            let delta =
                json!({"type": "input_json_delta", "partial_json": str::from_utf8(part).unwrap()});
            events.push(json!({"type": "content_block_delta", "index": 0, "delta": delta}));
        }
        events.push(json!({"type": "message_stop"}));
        let body = events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>();
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close";
        Answer::Raw(Box::new(move |stream| write!(stream, "{head}\r\n\r\n{body}").unwrap()))
    });
    sandbox.set("ANTHROPIC_BASE_URL", model.url.trim_end_matches("/v1"));
    let ran = sandbox.run(&["resume", LOG, "6", "-y", "--json", "-o", "../new"]).expect(0);

    assert_eq!(sh(&sandbox, "git status -s"), "");
    assert_eq!(sandbox.read("../status"), " M a.txt\n");
    sh(&sandbox, "cd ../new; ls one two three four by-link");
    let worktree = top.join("new").display().to_string();
    assert_eq!(model.take()[0].said("user")[1], format!("Work in {worktree}/app."));
    assert!(sandbox.read("../reply").contains(&format!("{worktree}/five")));
    let expected = format!("{instructions}# More.");
    assert_eq!(sh(&sandbox, "git -C ../new show HEAD:app/CLAUDE.md"), expected);
    let branch = format!("{}@resume-1", ran.rows()[0]["trace"].as_str().unwrap());
    let patch = sandbox.run(&["files", &branch, "--patch"]).expect(0).text();
    assert!(!patch.contains("+touch") && patch.contains("+# More."), "{patch}");

    // The commit is the trace's now, and not only the worktree's.
    let head = sh(&sandbox, "git -C ../new rev-parse HEAD; rm -rf ../new");
    sandbox.run(&["checkout", &branch, "8", "-o", "../out"]).expect(0);
    assert_eq!(sh(&sandbox, "git -C ../out rev-parse HEAD"), head);
}

#[test]
fn what_cannot_be_resumed_is_refused_before_anything_is_made() {
    let mut sandbox = session();
    let refusals: [(&[&str], &str); 8] = [
        (&["3"], "no terminal to ask at"),
        (&["9", "-y"], "there is no step 9"),
        (&["3", "-y", "--args", "{}"], "new arguments have no result"),
        (&["3", "-y", "--response", "1=x"], "cannot take --response"),
        (&["2", "-y", "--reply", "No."], "needs something to answer"),
        (&["3", "-y", "-o", "app/new"], "lies inside the project"),
        (&["3", "-y", "-o", "../bin"], "is not an empty folder"),
        (&["3", "-y", "--agent", "codex"], "the session is Claude Code's"),
    ];
    for (arguments, why) in refusals {
        sandbox.run(&[&["resume", LOG], arguments].concat()).expect(2).says(why);
    }
    let preview = sandbox.run(&["resume", LOG, "3", "--dry-run"]).expect(0).text();
    assert!(preview.contains("none: it is live, with the agent's own permissions"), "{preview}");
    sandbox.set("VERSION", "1.0.9");
    sandbox.run(&["resume", LOG, "3", "-y"]).expect(2).says("Claude Code 1.0.9 is too old");
    assert!(!sandbox.path("../home").exists());
}

#[test]
fn a_yes_to_a_fork_is_no_yes_to_a_resume() {
    let sandbox = session();
    let ran = sandbox.run(&["resume", LOG, "3", "--yes", "--json"]).expect(1);
    let branch = format!("{}@resume-1", ran.rows()[0]["trace"].as_str().unwrap());
    sandbox.run(&["replay", &branch, "-y"]).expect(2).says("no command can run it again");
    let fork = ["fork", &branch, "3", "--result", "Nothing.", "--yes"];
    sandbox.run(&fork).expect(2).says("is a resume, with no sandbox");
    assert!(!sandbox.read("../home/session").contains("Nothing."));
    sandbox.run(&[&fork[..], &["--no-sandbox"]].concat()).expect(1).says("Branch resume-2");
    assert!(sandbox.read("../home/session").contains("Nothing."));
}
