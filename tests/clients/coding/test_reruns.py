"""Recorded headless sessions replay, fork, run trials and pass offline evals."""

import hashlib
import json
import re
import shlex

import pytest

from coding import project
from support import Call, Reply
from support.terminal import Terminal

TRACE = "../run.retake"
SETTINGS = ("settings", "config")


def state(retake):
    return retake.execute("sh", "-c", "git log --oneline; git status --short; git diff").stdout


def test_trials_show_edited_instructions_at_work_and_the_eval_outlives_other_work(agent, retake):
    retake.record(*agent.headless(project.TASK), trace=TRACE)
    history = agent.history()
    retake.run("eval", "add", TRACE, 2, "--name", "fix", "--expect", "contains:I changed", "--yes")
    assert "noise" not in (retake.cwd / "evals/fix.toml").read_text()
    (retake.cwd / project.CODE).write_text("raise SystemExit('rewritten since')\n")
    retake.execute("sh", "-c", "echo x > new.py && git add . && git commit -qm 'Other work'")
    agent.model.take()
    retake.run("eval", "run", "--yes")
    assert agent.model.take() == []

    (retake.cwd / agent.instructions).write_text(project.RULE + "\n")
    before = state(retake)
    assert project.RULE in retake.run("eval", "run", "--yes", code=1).stdout
    fixed = f"shell:{project.RUN_TESTS} && git diff --quiet HEAD~ -- {project.TEST}"
    compare = ("--current", agent.instructions, "--compare", "--expect", fixed)
    arms = retake.json("trials", TRACE, 2, "-n", 1, *compare, "--yes")["arms"]
    assert [(arm["label"], arm["passed"], arm["failed"]) for arm in arms] == [
        ("before", 0, 1),
        ("after", 1, 0),
    ]
    assert (state(retake), agent.history()) == (before, history)


def add_own_hook(agent, command):
    """Gives the user a hook before each tool, and returns the options that make it run."""
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": command}]}]}
    if agent.name == "claude":
        return ["--settings", json.dumps({"hooks": hooks})]
    file = agent.folder / "hooks.json"
    file.write_text(json.dumps({"hooks": hooks}))
    handler = {"async": False, "command": command, "timeout": 600, "type": "command"}
    identity = json.dumps({"event_name": "pre_tool_use", "hooks": [handler]}, separators=",:")
    digest = hashlib.sha256(identity.encode()).hexdigest()
    agent.configure(f'[hooks.state."{file}:pre_tool_use:0:0"]\ntrusted_hash = "sha256:{digest}"')
    return []


@pytest.mark.usefixtures("each_wall")
def test_a_fork_repeats_no_command_and_goes_on_from_what_they_left(agent, retake, tmp_path):
    seen = tmp_path / "seen"
    seen.mkdir()
    retake.env["RETAKE_WRITABLE"] = str(seen)
    own = add_own_hook(agent, f"echo hook >> {seen}/hooks")
    # Many users keep the agent's settings in a repository, behind a link.
    (retake.home / "dotfiles").mkdir()
    kept = agent.folder.rename(retake.home / "dotfiles/agent")
    agent.folder.symlink_to(kept)
    (agent.folder / "large").write_bytes(bytes(5 << 20))
    work = f"echo ran >> {seen}/commands; mkdir sub; echo $RANDOM$RANDOM | tee sub/n; cd sub"
    memory = agent.sessions / re.sub(r"\W|_", "-", str(retake.cwd)) / "memory"
    memory.mkdir(parents=True)
    (memory / "MEMORY.md").write_text("Remember the milk.\n")
    lasts = agent.name == "claude"
    turns = [
        agent.shell(work),
        agent.shell("echo it\\'s $RANDOM; exit 3"),
        agent.shell("cat n" if lasts else "cat sub/n"),
        "Done.",
    ]
    agent.model.rule = project.script(agent, lambda request: turns)
    retake.record(*agent.headless("Go."), *own, trace=TRACE)
    recorded, history = agent.model.take()[-1], agent.history()
    settings = {file: file.read_bytes() for file in kept.iterdir() if file.stem in SETTINGS}
    number = (retake.cwd / "sub/n").read_text().strip()
    (retake.cwd / "sub/n").write_text("changed since")

    retake.run("fork", TRACE, 6, "--yes")
    first, last = agent.model.take()
    assert first.results == last.results[:2] == recorded.results[:2]
    assert number in last.results[2]
    assert (seen / "commands").read_text() == "ran\n"
    assert (seen / "hooks").read_text() == "hook\n" * 6
    assert agent.history() == history
    assert settings == {file: file.read_bytes() for file in settings}


def test_parallel_results_and_a_background_sub_agent_keep_their_recorded_order(claude, retake):
    task = {"description": "Look", "prompt": "Look around.", "run_in_background": True}

    def turns(request):
        if "x-claude-code-agent-id" in request.headers:
            return [claude.shell("true"), claude.shell("echo $RANDOM"), "Looked."]
        both = Reply(calls=[claude.shell("sleep 0.3"), claude.read(project.CODE)])
        return [both, None, Call("Agent", task), claude.shell("sleep 2"), "Done."]

    claude.model.rule = project.script(claude, turns)
    retake.record(*claude.headless("Go."), trace=TRACE)
    assert "<task-notification>" in claude.model.take()[-1].raw.decode()
    retake.run("replay", TRACE, "--yes")


def test_a_fork_fails_if_it_lacks_a_command_that_was_left_running(claude, retake):
    start = claude.shell("echo $$ > server.pid; exec sleep 4")
    start.arguments["run_in_background"] = True
    turns = [start, claude.shell("sleep 0.5; kill -0 $(cat server.pid) && echo is up"), "Done."]
    claude.model.rule = project.script(claude, lambda request: turns)
    retake.record(*claude.headless("Go."), trace=TRACE)

    assert "had left running" in retake.run("fork", TRACE, 4, "--yes", code=1).stderr
    assert "is up" not in claude.model.take()[-1].results[1]
    retake.run("fork", TRACE, 4, "--yes", "--tool", "Bash=run")
    assert "is up" in claude.model.take()[-1].results[1]


def test_a_script_of_codexs_newest_model_is_frozen(codex, retake, tmp_path):
    seen = tmp_path / "seen"
    seen.touch()
    retake.env["RETAKE_WRITABLE"] = str(seen)

    def script(command):
        arguments = json.dumps(codex.shell(command).arguments)
        return Call("exec", f"text((await tools.exec_command({arguments})).output)")

    turns = [script(f"echo ran >> {seen}; echo $RANDOM$RANDOM > n"), script("cat n"), "Done."]
    codex.model.rule = lambda request: turns[len(request.results)]
    retake.record(*codex.headless("Go."), "--model", "gpt-6.3-astra", trace=TRACE)
    retake.run("fork", TRACE, 4, "--yes")
    assert (retake.cwd / "n").read_text() in codex.model.take()[-1].results[1]
    assert seen.read_text() == "ran\n"


def test_without_a_sandbox_tools_stay_frozen_and_obey_their_policy(agent, retake):
    retake.record(*agent.headless(project.TASK), trace=TRACE)
    retake.execute("git", "reset", "--hard", "HEAD~")
    before, history = state(retake), agent.history()
    policy = f"{agent.shell('').name}=return:given"
    retake.run("fork", TRACE, 8, "--no-sandbox", "--tool", policy, "--yes")
    assert agent.model.take()[-1].results[3:] == ["given", "given"]
    assert (state(retake), agent.history()) == (before, history)


def test_a_headless_session_pauses_in_the_tui(agent, retake):
    turns = [agent.shell("touch made"), "It is made."]
    agent.model.rule = project.script(agent, lambda request: turns)
    command = shlex.split(f"record -o {TRACE} --tui --break tool:{turns[0].name} --")
    with Terminal(retake, *command, *agent.headless("Go.")) as terminal:
        terminal.see("Paused at")
        assert not (retake.cwd / "made").exists()
        terminal.type(":resume\r")
        terminal.see("exited with code 0")
    assert (retake.cwd / "made").exists()


def test_a_command_for_a_log_is_refused(claude, retake):
    claude.model.rule = lambda request: "Done."
    retake.execute(*claude.headless("Go."))
    [log] = claude.history()
    refused = retake.run("fork", log, 2, "--yes", "--", "claude", code=2)
    assert "retake resume" in refused.stderr
