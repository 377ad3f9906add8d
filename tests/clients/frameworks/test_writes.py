"""A frozen tool changes shared state as it did in the recording, or Retake says that it cannot."""

import json
import os
import sys

import pytest

from frameworks import rules
from support import Call, Reply

ADD_TEA, ADD_FIGS = Call("add", {"item": "tea"}), Call("add", {"item": "figs"})
CHECKOUT = Call("checkout", {})
# Every warning about writes ends in this advice.
ADVICE = "rerun with --tool"
both_languages = pytest.mark.parametrize("name", ["writes.py", "writes.mjs"])


def script(*replies):
    """Gives these replies, and then repeats the last tool result."""

    def rule(request):
        done = len(request.results)
        for reply in replies:
            if done == 0:
                return Reply(calls=reply)
            done -= len(reply)
        return request.results[-1]

    return rule


def rerun(retake, *words, **options):
    """The program's outcome and Retake's standard error."""
    done = retake.run(words[0], "run.retake", *words[1:], "--yes", **options)
    return json.loads((retake.cwd / "out.json").read_text()), done.stderr


def rerun_quietly(retake, *words):
    outcome, said = rerun(retake, *words)
    assert ADVICE not in said
    return outcome


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("cart_with_openai_agents.py", "sync"),
        ("cart_with_pydantic_ai.py", "sync"),
        ("cart_with_langchain.py", "context"),
        ("cart_with_langchain.py", "async"),
        ("cart_with_langchain.py", "state"),
        ("cart_with_langchain.py", "store"),
        ("cart_with_langchain.py", "configurable"),
        ("cart_with_crewai.py", "sync"),
        ("cart_with_vercel_ai.mjs", "sync"),
        ("cart_with_vercel_ai.mjs", "async"),
        ("cart_with_vercel_ai.mjs", "variable"),
    ],
)
def test_a_live_tool_sees_what_frozen_tools_wrote(retake, model, program, name, mode):
    model.rule = script([ADD_TEA], [ADD_FIGS], [CHECKOUT])
    assert program.record(name, mode)["answer"] == "tea+figs for 7"
    program.ran()
    third_call = retake.steps(kind="model")[2]["step"]
    assert rerun_quietly(retake, "fork", third_call)["answer"] == "tea+figs for 7"
    assert program.ran() == ["checkout"]


@pytest.mark.parametrize("framework", ["langchain", "openai_agents", "pydantic_ai", "anthropic"])
def test_a_frozen_tool_changes_globals_and_closures_again(retake, model, program, framework):
    model.rule = script([ADD_TEA], [ADD_FIGS], [CHECKOUT])
    answer = "tea+figs for 7, 2 visits, 7 letters"
    assert program.record("cart_in_globals.py", framework)["answer"] == answer
    program.ran()
    third_call = retake.steps(kind="model")[2]["step"]
    assert rerun_quietly(retake, "fork", third_call)["answer"] == answer
    assert program.ran() == ["checkout"]


@pytest.mark.parametrize("is_older", [False, True])
def test_injected_state_is_written(retake, model, program, is_older):
    model.rule = script([ADD_TEA], [CHECKOUT])
    python = os.environ["OLDER_PYTHON"] if is_older else sys.executable
    program.record("cart_with_injected_arguments.py", "sync", python)
    program.ran()
    second_call = retake.steps(kind="model")[1]["step"]
    assert rerun_quietly(retake, "fork", second_call)["answer"] == "tea for 3"
    assert program.ran() == ["checkout"]


@pytest.mark.parametrize("name", ["cart_with_openai_agents.py", "cart_with_pydantic_ai.py"])
def test_an_unedited_trial_passes(retake, model, program, name):
    model.rule = script([ADD_TEA], [CHECKOUT])
    program.record(name)
    second_call = retake.steps(kind="model")[1]["step"]
    check = ["--expect", "contains:tea for 3"]
    done = retake.run("trials", "run.retake", second_call, "-n", "1", *check, "--yes")
    assert "1/1" in done.stdout


def test_a_tool_that_raised_or_was_edited_still_writes(retake, model, program):
    model.rule = script([ADD_TEA], [ADD_FIGS], [CHECKOUT])
    program.record("cart_with_pydantic_ai.py", "raising")
    program.ran()
    figs = retake.steps(kind="tool", name="add")[1]
    assert figs["status"] == "error"
    forked = rerun_quietly(retake, "fork", figs["step"], "--result", "added")
    assert forked["answer"] == "tea+figs for 7"
    assert program.ran() == ["checkout"]


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("cart_with_openai_agents.py", "overlap"),
        ("cart_with_vercel_ai.mjs", "overlap"),
        ("cart_with_vercel_ai.mjs", "marked"),
    ],
)
def test_concurrent_tools_write_once_each_in_the_recorded_order(retake, model, program, name, mode):
    model.rule = script([ADD_TEA, ADD_FIGS], [CHECKOUT])
    assert program.record(name, mode)["answer"] == "figs+tea for 7"
    program.ran()
    second_call = retake.steps(kind="model")[1]["step"]
    assert rerun_quietly(retake, "fork", second_call)["answer"] == "figs+tea for 7"
    assert program.ran() == ["checkout"]

    first = retake.steps(kind="tool", name="add", branch="main")[0]["step"]
    _, said = rerun(retake, "fork", first, "--branch", "main", "--args", '{"item": "jam"}')
    # JavaScript runs one tool at a time, so each change has a known author.
    assert ("may be mixed up with those of a concurrent tool" in said) == name.endswith(".py")


@pytest.mark.parametrize("policy", [[], ["--tool", "pack=frozen"]])
def test_a_sub_agents_writes_are_made_once(retake, model, program, policy):
    lead, packer = script([Call("pack", {"input": "Pack."})], [CHECKOUT]), script([ADD_TEA])
    model.rule = lambda request: (packer if "You pack." in request.system else lead)(request)
    program.record("cart_with_openai_agents.py", "team")
    program.ran()
    second_call = retake.steps(kind="model", agent="shop")[1]["step"]
    assert rerun_quietly(retake, "fork", second_call, *policy)["answer"] == "tea for 3"
    assert program.ran() == ["checkout"]


def test_a_code_agents_variable_is_written(retake, model, program):
    code = ["cart = []\nadd(cart, 'tea')", "final_answer(cart)"]
    model.rule = lambda request: f"Thought: Next.\n<code>\n{code[rules.turn(request)]}\n</code>"
    program.record("cart_with_smolagents.py")
    assert rerun_quietly(retake, "replay")["answer"] == "['tea']"
    assert program.ran() == ["add tea"]


@both_languages
def test_each_kind_of_data_is_restored(retake, program, name):
    recorded = program.record(name, "data")
    assert recorded["held"]["shared"] == [True] * 3
    program.ran()
    assert rerun_quietly(retake, "replay") == recorded
    assert program.ran() == []


@both_languages
def test_clients_stay_themselves_and_are_not_stored(retake, program, name):
    assert "cannot be stored" not in retake.record(*program.command(name, "services")).stderr
    assert rerun_quietly(retake, "replay")["held"] == [1, True, True]
    assert program.ran() == ["change"]
    assert "hunter2" not in program.exported() + json.dumps(retake.steps())


@pytest.mark.parametrize(
    ("name", "mode", "places"),
    [
        ("writes.py", "secrets", "access_token greeting login address other"),
        ("writes.mjs", "secrets", "accessToken greeting login address other"),
        ("writes.py", "foreign", "database jobs report pixels"),
        ("writes.mjs", "foreign", "pixels report purse jobs"),
    ],
)
def test_what_cannot_be_stored_is_named_and_the_rest_is_kept(retake, program, name, mode, places):
    while_recording = retake.record(*program.command(name, mode)).stderr
    replayed, while_replaying = rerun(retake, "replay")
    assert replayed["held"] == 1
    assert f"{ADVICE} change=run" in while_replaying
    for said in while_recording, while_replaying:
        assert [place for place in places.split() if f".{place} (" not in said] == []
        assert "idle_jobs" not in said
    assert "hunter2" not in program.exported() + json.dumps(retake.steps()) + while_recording


@both_languages
def test_state_that_differs_from_the_recording_is_named(retake, program, name):
    program.record(name, "data")
    replayed, said = rerun(retake, "replay", env={"COUNT": "5", "NAMES": "b a c"})
    assert ".count was repeated, but that held something else" in said
    assert ".names cannot be restored" in said
    assert "['b','a','c']" in replayed["held"]["state"].replace(" ", "")


def test_a_change_to_an_array_that_is_passed_by_itself_is_named(retake):
    code = "import numpy, retake; retake.tool(name='t')(lambda grid: grid.fill(1))(numpy.zeros(3))"
    assert "grid (a numpy.ndarray)" in retake.record(sys.executable, "-c", code).stderr


UNRESTORABLE = """if True:
    import queue, threading, retake

    JOBS, IDLE = queue.Queue(), queue.Queue()

    @retake.tool
    def enqueue():
        JOBS.put(1)

    @retake.tool
    def make_lock():
        return threading.Lock()

    @retake.tool
    def peek():
        print("peek ran")
        return IDLE.qsize()

    enqueue(), peek()
    print("size", JOBS.qsize(), type(make_lock()).__name__)
"""


def test_a_tool_that_cannot_be_restored_runs_again_only_where_that_is_safe(retake):
    retake.env.pop("RETAKE_WRITABLE", None)
    assert "size 1 lock" in retake.record(sys.executable, "-c", UNRESTORABLE).stdout
    done = retake.run("replay", "run.retake", "--yes")
    assert "size 1 lock" in done.stdout
    assert "peek ran" not in done.stdout
    assert "enqueue runs again in the sandbox" in done.stderr
    for flags in ["--no-sandbox"], ["--tool", "enqueue=frozen"]:
        done = retake.run("replay", "run.retake", "--yes", *flags)
        assert "size 0" in done.stdout
        assert f"{ADVICE} enqueue=run" in done.stderr


LIBRARY_DATA = """if True:
    import retake
    from langchain_core.chat_history import InMemoryChatMessageHistory

    HISTORY = InMemoryChatMessageHistory()

    @retake.tool
    def remember():
        print("remember ran")
        HISTORY.add_user_message("I like figs.")

    remember()
    print([message.content for message in HISTORY.messages])
"""


def test_a_change_to_a_librarys_data_in_a_global_is_repeated(retake):
    retake.record(sys.executable, "-c", LIBRARY_DATA)
    assert retake.run("replay", "run.retake", "--yes").stdout == "['I like figs.']\n"


FORGER = """if True:
    import json, os, subprocess, sys, types, retake
    from retake import _client

    state = types.SimpleNamespace(module=os, items=[])
    if "CHANGE" in os.environ:
        batch = {"state": "state", "order": 1, "changes": [json.loads(os.environ["CHANGE"])]}
        arguments = {"state": "<types.SimpleNamespace>"}
        start = _client.post("tool/start", {"name": "t", "arguments": arguments})
        writes = {"python": 1, "calls": [1], "batches": [batch]}
        _client.post("tool/end", {"step": start["step"], "value": None, "writes": writes})
    else:
        retake.tool(name="t")(lambda state: None)(state)
        print(sorted(vars(state)), type(state).__name__, os.sep, "wave" in sys.modules)
"""


@pytest.mark.parametrize(
    "change",
    [
        {"path": [["field", "module"]], "field": "sep", "value": "!"},
        {"path": [["field", "__class__"]], "field": "x", "value": 1},
        {"path": [], "field": "__class__", "value": 1},
        {"path": [], "field": "x", "value": {"new": "subprocess.Popen", "number": 0}},
        {"path": [], "field": "x", "value": {"new": "wave.Error", "number": 0}},
        {"path": "nonsense"},
    ],
)
def test_a_trace_reaches_nothing_but_data(retake, change):
    retake.record(sys.executable, "-c", FORGER, env={"CHANGE": json.dumps(change)})
    done = retake.run("replay", "run.retake", "--yes", "--tool", "t=frozen")
    assert "['items', 'module'] SimpleNamespace / False" in done.stdout
    assert "cannot be restored" in done.stderr
