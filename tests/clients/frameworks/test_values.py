"""What a frozen tool hands back is what it returned, or raised, when it ran."""

import json
import sys

import pytest


@pytest.mark.parametrize(
    ("name", "edited"),
    [
        (
            "values.py",
            "returned Quote Quote(ticker='MSFT', day=datetime.date(2027, 3, 4), notes=[])",
        ),
        ("values.mjs", "returned { ticker: 'MSFT', day: 2027-03-04T00:00:00.000Z }"),
    ],
    ids=["python", "javascript"],
)
def test_values_and_errors_come_back_as_they_were(retake, program, name, edited):
    held = program.record(name)["held"]
    assert program.ran() == list(held)
    steps = retake.steps(kind="tool")
    returned = [outcome.startswith("returned") for outcome in held.values()]
    assert [step["status"] == "ok" for step in steps] == returned

    assert program.replay()["held"] == held
    assert program.ran() == []

    edit = json.dumps({"ticker": "MSFT", "day": "2027-03-04"})
    assert program.fork(steps[0], "--result", edit)["held"] == held | {"quote": edited}


def test_a_value_that_is_not_data_is_reported(retake):
    retake.observe()
    code = """if True:
        import pathlib, retake

        class Handle:
            def __str__(self):
                return "handle 7"

        @retake.tool
        def connect():
            with open("ran.txt", "a") as log:
                log.write("ran")
            return Handle()

        pathlib.Path("got.txt").write_text(repr(connect()))
    """
    assert "connect returned a __main__.Handle" in retake.record(sys.executable, "-c", code).stderr
    assert "cannot be restored" in retake.run("replay", "run.retake", "--yes").stderr
    assert (retake.cwd / "got.txt").read_text() == "'handle 7'"
    assert (retake.cwd / "ran.txt").read_text() == "ran"


def test_an_error_from_a_module_that_only_the_tool_imports_keeps_its_base_and_text(retake):
    retake.observe()
    (retake.cwd / "lazy.py").write_text("class Gone(LookupError): pass")
    code = """if True:
        import sys, retake

        @retake.tool
        def find():
            import lazy
            raise lazy.Gone("no such thing")

        try:
            find()
        except LookupError as error:
            open("got.txt", "w").write(f"{error!r} {'lazy' in sys.modules}")
    """
    retake.record(sys.executable, "-c", code)
    assert "cannot be restored as lazy.Gone" in retake.run("replay", "run.retake", "--yes").stderr
    assert (retake.cwd / "got.txt").read_text() == "Gone('no such thing') False"


def test_a_fork_fails_if_a_frozen_result_cannot_have_its_class(retake):
    module = "import collections\nPair = collections.namedtuple('Pair', 'a')"
    (retake.cwd / "lazy.py").write_text(module)
    code = """if True:
        import retake

        @retake.tool
        def find():
            import lazy
            return lazy.Pair(1)

        print(type(find()).__name__, retake.state("limit", 1))
    """
    retake.record(sys.executable, "-c", code)
    (step,) = retake.steps(kind="state")
    fork = ["fork", "run.retake", step["step"], "--state", "2", "--yes"]
    assert "--tool find=run" in retake.run(*fork, code=1).stderr
    assert "Pair 2" in retake.run(*fork, "--tool", "find=run").stdout
