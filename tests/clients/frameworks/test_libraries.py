"""A call that may have changed what a library keeps runs again, and an ordinary one does not."""

import socket
import sys
from pathlib import Path

import pytest

from support.server import Answer, Server

PROGRAM = Path(__file__).parent / "programs/libraries.py"
PYTHON_LIBRARIES = {
    "notebook.py": """
_lines = []
def write(line): _lines.append(line)
def read(): return list(_lines)
""",
    "shouting.py": """
calls = []
def write(line):
    import notebook
    notebook.write(line.upper())
def count():
    print("ran", end=" ")
    calls.append(1)
""",
}
NODE_LIBRARY = """
const lines = [];
exports.write = (line) => lines.push(line);
exports.read = () => lines;
exports.Stream = class extends require("stream").PassThrough {};
exports.Notebook = class { add(line) { lines.push(line); } };
"""
# It stands for winston's logger, which is a stream of a package that is not known.
NODE_LOGGER = """
exports.Logger = class extends require("notebook").Stream { info(line) { this.write(line); } };
"""


@pytest.fixture
def shop(retake):
    def respond(received):
        cookie = {"set-cookie": "visit=0123456789abcdef"} if received.path == "/login" else {}
        return Answer([b"{}"], headers=cookie)

    with Server(respond) as server:
        retake.env["SHOP"] = server.url
        yield server


@pytest.fixture
def command(request, retake, tmp_path):
    """The words that run the program of a language, whose libraries are installed."""
    if request.param == "python":
        folder = tmp_path / "site-packages"
        folder.mkdir()
        for name, text in PYTHON_LIBRARIES.items():
            (folder / name).write_text(text)
        retake.env["PYTHONPATH"] = str(folder)
        return [sys.executable, PROGRAM]
    project = request.getfixturevalue("node_project")
    for name, text in {"notebook": NODE_LIBRARY, "winston": NODE_LOGGER}.items():
        (project / "node_modules" / name).mkdir(exist_ok=True)
        (project / "node_modules" / name / "index.js").write_text(text)
    return ["node", project / "libraries.mjs"]


both_languages = pytest.mark.parametrize("command", ["python", "node"], indirect=True)


def replay(retake, *flags):
    return retake.run("replay", "run.retake", "--yes", *flags)


@both_languages
def test_a_change_inside_a_library_is_made_again(retake, shop, command):
    recorded = retake.record(*command, "changing").stdout.splitlines()
    requests = len(shop.received)
    assert retake.steps(kind="event") == []
    assert replay(retake).stdout.splitlines() == recorded
    assert len(shop.received) == requests


@both_languages
def test_ordinary_tools_stay_frozen(retake, shop, command):
    recorded = retake.record(*command, "ordinary")
    assert "cannot be stored" not in recorded.stderr
    replayed = replay(retake)
    assert replayed.stdout == recorded.stdout.replace("ran ", "")
    assert "warning:" not in replayed.stderr


TABLE = """if True:
    import duckdb, retake

    @retake.tool
    def load():
        duckdb.sql("create table prices as from (values ('tea', 3), ('figs', 5)) t(item, price)")

    @retake.tool
    def price(item):
        return duckdb.execute("select price from prices where item = ?", [item]).fetchone()[0]

    load()
    print(price(retake.state("item", "tea")))
"""


def test_a_live_tool_finds_the_table_that_an_earlier_one_made(retake):
    assert retake.record(sys.executable, "-c", TABLE).stdout == "3\n"
    [state] = retake.steps(kind="state")
    fork = ["fork", "run.retake", state["step"], "--state", '"figs"', "--yes"]
    assert retake.run(*fork).stdout.startswith("5\n")
    unsafe = retake.run(*fork, "--no-sandbox", code=None)
    assert "cannot repeat what load changes in duckdb" in unsafe.stderr


# The ids differ on each run, and so does which of the calls raise an error.
UNSTEADY = {
    "python": """if True:
        import os, socket, uuid, notebook, requests, retake

        @retake.tool
        def order(mode):
            notebook.write(mode)
            if mode == os.environ["FAILS"]:
                raise ValueError(mode)
            id = str(uuid.uuid4())
            requests.post(f"{os.environ['SHOP']}/orders/{id}", json={"id": id})
            if os.environ["FAILS"] == "a":
                socket.create_connection(("127.0.0.1", int(os.environ["DATABASE"]))).recv(1)
            return {"id": (id,)}

        for mode in "abc":
            try:
                print(order(mode))
            except ValueError as error:
                print("raised", error)
        print(notebook.read())
    """,
    "node": """
        import { read, write } from "notebook";
        import * as retake from "retake-sdk";

        const order = retake.tool("order", async ({ mode }) => {
            write(mode);
            if (mode === process.env.FAILS) throw new RangeError(mode);
            const id = crypto.randomUUID();
            await fetch(`${process.env.SHOP}/orders/${id}`, { method: "POST", body: id });
            return new Set([id]);
        });
        for (const mode of "abc") console.log(await order({ mode }).catch(String));
        console.log(read());
    """,
}


@both_languages
def test_a_call_that_runs_again_for_its_state_looks_frozen(retake, shop, command):
    if command[0] == "node":
        command[1] = command[1].with_name("unsteady.mjs")
        command[1].write_text(UNSTEADY["node"])
    else:
        command[1:] = ["-c", UNSTEADY["python"]]
    recorded = retake.record(*command, env={"FAILS": "b"})
    with socket.create_server(("127.0.0.1", 0)) as database:
        retake.env.update(FAILS="a", DATABASE=str(database.getsockname()[1]))
        replayed = replay(retake, "--strict")
        database.setblocking(False)
        with pytest.raises(BlockingIOError):
            database.accept()
    assert replayed.stdout == recorded.stdout
    assert "the program got the recorded result" in replayed.stderr
    assert command[0] == "node" or "was refused a connection" in replayed.stderr
    assert len(shop.received) == 2


NEW_ID = """if True:
    import os, uuid, notebook, openai, retake

    @retake.tool
    def open_ticket():
        notebook.write(str(uuid.uuid4()) if os.environ["ID"] == "new" else "same")
        return notebook.read()[-1]

    ticket = open_ticket()
    openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "Go"}])
    raise SystemExit(ticket not in notebook.read())
"""


@pytest.mark.parametrize("command", ["python"], indirect=True)
@pytest.mark.parametrize(("kind", "state"), [("new", "errored"), ("same", "failed")])
def test_a_run_on_another_state_neither_passes_nor_fails(retake, model, command, kind, state):
    retake.env["ID"] = kind
    retake.record(sys.executable, "-c", NEW_ID)
    [call] = retake.steps(kind="model")
    trials = ["trials", "run.retake", call["step"], "-n", 1, "--yes", "--expect"]
    assert retake.json(*trials, "contains:Never", code=None)[state] == 1
    assert retake.json(*trials, "not-contains:Never", code=None)["passed"] == (kind == "same")
    retake.run("fork", "run.retake", call["step"], "--yes", code=int(kind == "new"))
