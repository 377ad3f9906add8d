"""A TypeScript tool's changes to closures, modules and private fields survive a rerun."""

import json

import pytest


@pytest.fixture
def program(program, retake):
    """A call runs again only in a sandbox that lets nothing out, so these programs print."""
    del retake.env["RETAKE_WRITABLE"]
    return program


def printed(done):
    """The tools that ran, and the other lines."""
    lines = done.stdout.splitlines()
    ran = [line.removeprefix("ran ") for line in lines if line.startswith("ran ")]
    return ran, [line for line in lines if not line.startswith("ran ")]


def replay(retake):
    return retake.run("replay", "run.retake", "--yes")


@pytest.mark.parametrize(
    ("name", "mode"),
    [("variables.mjs", "repeatable"), ("variables.cjs", ""), ("variables.mjs", "libraries")],
)
def test_a_frozen_call_repeats_its_changes(retake, model, program, name, mode):
    recorded = retake.record(*program.command(name, mode))
    assert "tea" in recorded.stdout
    assert "cannot be stored" not in recorded.stderr
    assert printed(replay(retake)) == ([], printed(recorded)[1])


@pytest.mark.parametrize("mode", ["unrepeatable", "meanwhile"])
def test_a_call_whose_change_cannot_be_repeated_runs_again(retake, program, mode):
    recorded = retake.record(*program.command("variables.mjs", mode))
    assert printed(replay(retake)) == printed(recorded)


def test_a_credential_in_a_variable_is_not_stored(retake, program):
    recorded = retake.record(*program.command("variables.mjs", "credentials"))
    assert printed(replay(retake)) == printed(recorded)
    assert "hunter2" not in program.exported() + json.dumps(retake.steps()) + recorded.stderr


def test_without_the_inspector_a_call_runs_again(retake, program):
    node, *words = program.command("variables.cjs")
    flags = retake.execute(node, "--help").stdout
    permission = "--permission" if "  --permission" in flags else "--experimental-permission"
    network = ["--allow-net"] if "--allow-net" in flags else []
    recorded = retake.record(node, permission, "--allow-fs-read=*", *network, *words)
    assert "inspector is not available" in recorded.stderr
    assert printed(replay(retake)) == (["add"], ['cart ["tea"]'])


def test_a_recording_sets_off_no_trap_or_getter(retake, program):
    assert retake.record(*program.command("undisturbed.mjs")).stdout == "1\n"


FAR_REACHING = """
    import * as retake from "retake-sdk";

    const [apiKey, cart, sent] = ["hunter2-key", [], []];
    const f600 = () => `Bearer ${apiKey}`;
    const add = retake.tool("add", ({ item }) => {
        console.log("ran add");
        cart.push(item);
        sent.push(f0());
    });
    for (const item of ["tea", "figs"]) await add({ item });
    console.log(cart.join(), sent.length);
"""


def test_a_tool_that_reaches_too_much_keeps_its_nearest_changes(retake, program, node_project):
    chain = "".join(f"const f{n} = () => f{n + 1}();\n" for n in range(600))
    (node_project / "far.mjs").write_text(chain + FAR_REACHING)
    assert "over 500 functions" in retake.record(*program.command("far.mjs")).stderr
    assert "hunter2" not in program.exported() + json.dumps(retake.steps())
    assert printed(replay(retake)) == (["add", "add"], ["tea,figs 2"])
    frozen = retake.run("replay", "run.retake", "--yes", "--tool", "add=frozen")
    assert printed(frozen) == ([], ["tea,figs 0"])


OLDER_SDK = """
    import * as retake from "retake-sdk";

    const state = { items: [] };
    if (process.env.OLDER) {
        const post = (hook, fields) => fetch(`${process.env.RETAKE_URL}/hook/${hook}`,
            { method: "POST", body: JSON.stringify(fields) }).then((answer) => answer.json());
        const change = { path: [["field", "items"]], at: 0, remove: 0, insert: ["tea"], length: 0 };
        const batches = [{ state: "arguments[1]", order: 2, changes: [change] }];
        const writes = { javascript: 1, calls: [1], batches, lost: [], beside: [] };
        const { step } = await post("tool/start", { name: "add", arguments: {} });
        await post("tool/end", { step, value: null, writes });
    } else {
        await retake.tool("add", () => console.log("ran add"))({}, state);
        console.log(state.items.join());
    }
"""


def test_the_writes_of_an_older_sdk_are_repeated(retake, program, node_project):
    (node_project / "older.mjs").write_text(OLDER_SDK)
    retake.record(*program.command("older.mjs"), env={"OLDER": "1"})
    assert printed(replay(retake)) == ([], ["tea"])
