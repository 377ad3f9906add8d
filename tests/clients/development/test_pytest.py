"""A user's test file: each test is a conversation, and a marked one has its own recording."""

import shutil
import sys
from pathlib import Path

import pytest

from support import BINARY, ROOT

PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
TESTS = ["test_one", "test_more[two]", "test_more[three/3]"]


@pytest.fixture(autouse=True)
def suite(retake, model):
    shutil.copy(Path(__file__).parent / "programs/suite.py", retake.cwd / "test_shop.py")
    (retake.cwd / "prompt.txt").write_text("Be brief.")
    retake.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    model.rule = lambda request: f"{request.system} {request.messages[-1].text}"


@pytest.fixture
def recorded(retake, model):
    retake.observe()
    retake.record(*PYTEST)
    model.take(), ran(retake)


def ran(retake):
    log = retake.cwd / "ran.txt"
    tests = log.read_text().splitlines()
    log.write_text("")
    return tests


def call_of(retake, test):
    [call] = retake.steps(kind="model", conversation=f"test_shop.py::{test}")
    return call["step"]


def test_a_fork_and_its_trials_run_only_their_test(retake, model, recorded):
    step = call_of(retake, TESTS[1])
    fork = retake.json("fork", "run.retake", step, "--system", "Be kind.", "--yes")
    assert (fork["answer"], ran(retake)) == ("Be kind. two", [TESTS[1]])
    assert [sent.text for sent in model.take()] == ["Be kind.\ntwo"]
    retake.run("replay", "run.retake", "--branch", fork["branch"], "--yes")
    assert (ran(retake), model.take()) == ([TESTS[1]], [])

    retake.run("trials", "run.retake", step, "-n", 2, "--expect", "contains:two", "--yes")
    assert [sent.text for sent in model.take()] == ["Be brief.\ntwo"] * 2
    assert set(ran(retake)) == {TESTS[1]}


def test_an_eval_runs_only_its_test_and_fails_without_it(retake, model, recorded):
    step = call_of(retake, TESTS[0])
    retake.run("eval", "add", "run.retake", step, "--expect", "contains:one", "--yes")
    retake.run("eval", "run", "--yes")
    assert model.take() == []
    source = retake.cwd / "test_shop.py"
    source.write_text(source.read_text().replace('"two"', '"changed"'))
    retake.run("eval", "run", "--yes")
    source.write_text(source.read_text().replace("test_one", "test_renamed"))
    assert "test_one" in retake.run("eval", "run", "--yes", code=1).stdout


def test_a_replay_may_leave_tests_out_but_not_their_calls(retake, model, recorded):
    def replay(*words, code):
        return retake.run("replay", "run.retake", "--yes", "--", *PYTEST, *words, code=code)

    replay("-k", "three", code=0)
    assert (ran(retake), model.take()) == ([TESTS[2]], [])
    retake.run("replay", "run.retake", "--yes", "--conversation", f"test_shop.py::{TESTS[0]}")
    assert ran(retake) == [TESTS[0]]
    replay("-k", "misspelt", code=1)
    source = retake.cwd / "test_shop.py"
    source.write_text(source.read_text().replace('ask("one")', '"one"'))
    assert "diverged" in replay("-k", "one", code=1).stderr


def test_workers_and_shared_fixtures_keep_the_tests_apart(retake, model):
    with (retake.cwd / "test_shop.py").open("a") as source:
        source.write('\n@pytest.fixture(scope="session", autouse=True)\ndef warm(): ask("warm")\n')
    retake.record(*PYTEST, "-p", "xdist", "-n", "2")
    for call in retake.steps(kind="model"):
        assert ("warm" in call["summary"]) != call["conversation"].startswith("test_shop.py::")
    model.take()
    step = call_of(retake, TESTS[2])
    retake.run("fork", "run.retake", step, "--system", "Be kind.", "--yes")
    assert [sent.text for sent in model.take()] == ["Be kind.\nthree/3"]


def test_a_marked_test_is_recorded_once_and_then_replayed(retake, model):
    def run(*words, code=0):
        return retake.execute(*PYTEST, "-p", "retake._pytest.plugin", *words, code=code).stdout

    retake.env["PYTHONPATH"] = str(ROOT / "sdk/python")
    retake.env["PATH"] = f"{BINARY.parent}:{retake.env['PATH']}"
    source = retake.cwd / "test_shop.py"
    marked = source.read_text().replace("def test_one", "@pytest.mark.retake\ndef test_one")
    source.write_text(marked)
    assert "--retake=once" in run("--retake=replay", "-k", "one", code=1)

    rule, model.rule = model.rule, lambda request: "Wrong."
    assert "assert 'one' in 'Wrong.'" in run("-k", "one", code=1)
    assert not (retake.cwd / "recordings").exists()
    model.rule = rule
    assert "recorded recordings/test_shop/test_one.retake" in run("test_shop.py::test_one")
    assert retake.rows("files", "recordings/test_shop/test_one.retake", "--all", code=None) == []
    model.take()

    assert "3 passed" in run()
    assert [sent.messages[-1].text for sent in model.take()] == ["two", "three/3"]
    (retake.cwd / "prompt.txt").write_text("Be long.")
    assert "Be long." in run("-k", "one", code=1)
    assert model.take() == []
    run("-k", "one", "--retake=record")
    run("-k", "one", "--retake=replay")
    assert len(model.take()) == 1

    source.write_text(marked.replace('ask("one")', '"one"'))
    assert "diverged" in run("-k", "one", code=1)
    run("-k", "one", "--retake=record")
    run("-k", "one", "--retake=replay")


WITH_PICTURE = """
import base64, openai, pytest

PICTURE = base64.b64encode(b"\\x89PNG\\r\\n\\x1a\\n" + bytes(64)).decode()


@pytest.mark.retake(OPTIONS)
def test_look():
    part = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + PICTURE}}
    messages = [{"role": "user", "content": [part]}]
    openai.OpenAI().chat.completions.create(model="m", messages=messages)
"""


@pytest.mark.parametrize(("options", "code"), [("", 2), ("plaintext=True", 0)])
def test_a_marked_tests_picture_is_not_readable_without_the_key(retake, model, options, code):
    (retake.cwd / "test_shop.py").write_text(WITH_PICTURE.replace("OPTIONS", options))
    retake.env["PYTHONPATH"] = str(ROOT / "sdk/python")
    retake.env["PATH"] = f"{BINARY.parent}:{retake.env['PATH']}"
    command = [*PYTEST, "-p", "retake._pytest.plugin"]
    assert ("is encrypted" in retake.execute(*command).stdout) == (code == 2)
    retake.execute(*command, "--retake=replay")
    assert len(model.take()) == 1
    stranger = {"RETAKE_PLACEHOLDER_KEY": "ab" * 32}
    retake.run("steps", "recordings/test_shop/test_look.retake", env=stranger, code=code)
