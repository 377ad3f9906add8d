"""How the SDK gets into a program, and that it stays out of the way."""

import json
import os
import socket
import sys

import pytest

from frameworks import rules
from support import ROOT, MockModel


def python(retake, code, **options):
    return retake.record(sys.executable, "-c", code, **options)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_an_existing_sitecustomize_still_runs(retake):
    write(retake.cwd, {"own/sitecustomize.py": "print('customised'); MARK = 7"})
    code = "import retake, sitecustomize; print(sitecustomize.MARK)"
    assert python(retake, code, env={"PYTHONPATH": "own"}).stdout == "customised\n7\n"


def test_startup_imports_next_to_nothing(retake):
    code = "import sys; print(*sys.modules)"
    plain = retake.execute(sys.executable, "-c", code).stdout.split()
    added = set(python(retake, code).stdout.split()) - set(plain)
    assert "retake._imports" in added
    own = {"retake", "retake._environment", "retake._imports", "retake._outside", "retake._watch"}
    assert added <= {"__future__", "sitecustomize", *own}


def test_no_sdk_turns_injection_off(retake):
    code = "import importlib.util; print(importlib.util.find_spec('retake'))"
    assert python(retake, code, flags=["--no-sdk"]).stdout == "None\n"


@pytest.mark.parametrize("tools_module", ["tools.py", "moved.py"])
def test_a_hook_that_does_not_fit_warns_and_the_agent_works(retake, tools_module):
    files = ["smolagents-99.0.dist-info/METADATA", "smolagents/__init__.py"]
    write(retake.cwd, dict.fromkeys([*files, f"smolagents/{tools_module}"], ""))
    done = python(retake, f"import smolagents.{tools_module[:-3]}; print('working')")
    assert done.stdout == "working\n"
    assert "tools hook does not fit smolagents-99.0" in done.stderr
    for line in done.stderr.splitlines():
        assert ("tools run again" in line) == ("the tools hook" in line)


def test_a_programs_own_package_called_agents_is_left_alone(retake):
    write(retake.cwd, {"agents/__init__.py": "", "agents/tool.py": "print('mine')"})
    done = python(retake, "import agents.tool")
    assert done.stdout == "mine\n"
    assert "does not fit" not in done.stderr


def test_requests_name_their_agent_to_retake_and_to_no_server(retake, model):
    code = """if True:
        import json, os, sys, urllib.request, httpx, requests, retake

        body = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
        for base in os.environ["OPENAI_BASE_URL"], sys.argv[1]:
            url = base + "/chat/completions"
            with retake.agent("Zoë"), retake.agent("UI/UX"):
                httpx.post(url, json=body)
                requests.post(url, json=body)
                urllib.request.urlopen(url, json.dumps(body).encode()).read()
    """
    with MockModel() as elsewhere:
        retake.record(sys.executable, "-c", code, elsewhere.url)
    assert [step["agent"] for step in retake.steps(kind="model")] == ["Zoë/UI-UX"] * 6
    assert len(elsewhere.requests) == 3
    assert not [key for sent in elsewhere.requests for key in sent.headers if "retake" in key]


def test_retrievals_are_recorded(retake):
    code = """if True:
        import retake
        from langchain_core.documents import Document
        from langchain_core.retrievers import BaseRetriever

        class Shelf(BaseRetriever):
            def _get_relevant_documents(self, query):
                return [Document("second text", id="b", metadata={"score": 0.25})]

        retake.retrieval("q", [{"id": "a", "text": "first text", "score": 0.5}], index_version="v7")
        Shelf().invoke("q")
    """
    python(retake, code)
    steps = retake.steps(kind="event", name="retrieval")
    first, second = (retake.run("show", "run.retake", step["step"]).stdout for step in steps)
    assert all(text in first for text in ("first text", "0.5", "v7"))
    assert all(text in second for text in ("second text", "0.25"))


def test_watched_files_are_kept_in_each_version_that_was_read(retake):
    write(retake.cwd, {"skills/a/SKILL.md": "first version", "notes.md": "not watched"})
    code = """if True:
        from pathlib import Path

        skill = Path("skills/a/SKILL.md")
        skill.read_text(), skill.read_text(), Path("notes.md").read_text()
        skill.write_text("second version")
        skill.read_text()
    """
    python(retake, code, flags=["--watch", "skills/**/SKILL.md"])
    steps = retake.steps(kind="state")
    assert [step["name"] for step in steps] == ["file:skills/a/SKILL.md"] * 2
    for step, text in zip(steps, ["first version", "second version"], strict=True):
        assert text in retake.run("show", "run.retake", step["step"]).stdout


def test_the_wheel_installs_and_does_nothing_outside_retake(retake):
    uv = [os.environ["UV"], "--offline", "--no-cache"]
    build = ["build", "--wheel", "--no-build-isolation", "--python", sys.executable]
    retake.execute(*uv, *build, "--out-dir", "dist", ROOT / "sdk/python")
    [wheel] = (retake.cwd / "dist").glob("retake_sdk-*.whl")
    retake.execute(*uv, "venv", "--python", sys.executable, "env")
    retake.execute(*uv, "pip", "install", "--python", "env", wheel)
    assert list(retake.cwd.glob("env/lib/*/site-packages/retake/py.typed"))
    code = """if True:
        import retake

        value = object()
        with retake.agent("a"):
            assert retake.tool(len) is len and retake.state("s", value) is value
            retake.retrieval("q", [])
    """
    assert retake.execute("env/bin/python", "-c", code).stderr == ""

    # pytest finds the installed plugin, and under Retake has already been given the same one.
    [site] = retake.cwd.glob("env/lib/*/site-packages")
    write(retake.cwd, {"test_a.py": "import pytest\n@pytest.mark.retake\ndef test_a(): pass"})
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-W",
        "error",
        "-p",
        "no:langsmith_plugin",
        "test_a.py",
    ]
    retake.record(*command, env={"PYTHONPATH": str(site)})


def test_the_npm_package_does_nothing_outside_retake(retake, model, program):
    model.rule = rules.trade
    assert retake.execute(*program.command("with_vercel_ai.mjs", "state")).stderr == ""
    out = json.loads((retake.cwd / "out.json").read_text())
    assert out == {"answer": "Bought AAPL.", "held": {"limit": 1}}
    assert not [key for sent in model.requests for key in sent.headers if "retake" in key]


@pytest.mark.parametrize("name", ["values.py", "values.mjs"])
def test_a_tool_does_not_run_if_retake_does_not_answer(retake, program, name):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}/token"
        env = {"RETAKE_URL": url, "PYTHONPATH": str(ROOT / "sdk/python")}
        done = retake.execute(*program.command(name, "sync"), env=env, code=None)
    out = retake.cwd / "out.json"
    assert "Retake did not answer" in (out.read_text() if out.exists() else done.stderr)
    assert program.ran() == []
