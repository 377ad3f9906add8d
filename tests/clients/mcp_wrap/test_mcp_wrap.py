"""`retake mcp-wrap` between the `mcp` package's own client and server."""

import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from frameworks import rules
from frameworks.program import Program
from support import BINARY, Call

PROGRAMS = Path(__file__).parent / "programs"
SERVER = [sys.executable, PROGRAMS / "server.py"]
VERSIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
TOOLS = ["lookup Apple", "news shares", "notify buying", "place_order AAPL"]

each_generation = pytest.mark.parametrize("generation", VERSIONS)


@pytest.fixture(params=["stdio", "http"])
def wrapped(request, retake):
    """The command that an MCP client is given for the server."""
    if request.param == "stdio":
        yield [BINARY, "mcp-wrap", "--", *SERVER]
        return
    options = {"cwd": retake.cwd, "env": retake.env, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SERVER, request.param], **options) as server:
        try:
            url = server.stdout.readline().strip()
            yield [BINARY, "mcp-wrap", "--url", url, "--header", "Authorization: Bearer ${TOKEN}"]
        finally:
            server.kill()


def trade(request):
    """As in coding agents, the model knows each tool with its server's name in front."""
    reply = rules.trade(request)
    return reply if isinstance(reply, str) else Call(f"mcp__broker__{reply.name}", reply.arguments)


def agent(story, generation, server):
    return [sys.executable, PROGRAMS / "agent.py", story, generation, *server]


@each_generation
def test_tools_run_once_and_edits_reach_the_client_and_server(retake, model, wrapped, generation):
    model.rule = trade
    program = Program(retake)
    recorded = program.record(*agent("trade", generation, wrapped))
    assert (recorded["answer"], recorded["version"]) == ("Bought AAPL.", VERSIONS[generation])
    assert recorded["progress"] == 1
    assert recorded["held"][3]["structuredContent"] == {"result": "filled for the desk"}
    assert program.ran() == TOOLS
    tools = retake.steps(kind="tool")
    assert [step["name"] for step in tools] == [f"mcp__broker__{run.split()[0]}" for run in TOOLS]
    assert [step["status"] for step in tools] == ["ok", "error", "ok", "ok"]
    assert "dummy-token" not in program.exported()
    model.take()

    assert program.replay() == recorded | {"progress": 0}
    assert program.ran() == []
    assert model.take() == []

    allow = ["--allow", urlsplit(wrapped[3]).netloc] if "--url" in wrapped else []
    forked = program.fork(tools[0], "--result", "AAPL.US", *allow)
    assert forked["answer"] == "Bought AAPL.US."
    assert forked["held"][0]["structuredContent"] == {"result": "AAPL.US"}
    # Over HTTP, the calls that did not change get their recorded responses.
    assert program.ran() == [*([] if allow else TOOLS[1:3]), "place_order AAPL.US"]

    # Over HTTP the server refuses an argument that differs from its header.
    program.fork(tools[3], "--args", '{"ticker": "トヨタ"}', *allow)
    assert program.ran() == ["place_order トヨタ"]


@each_generation
def test_late_and_cancelled_replies_replay_as_they_were(retake, wrapped, generation):
    program = Program(retake)
    recorded = program.record(*agent("mishaps", generation, wrapped))
    assert recorded["held"] == [{"place": 1}, {"place": 2}]
    assert "timed out" in recorded["answer"]
    assert [step["status"] for step in retake.steps(kind="tool")] == ["ok", "ok", "error"]
    assert program.ran(until="hang stopped") == ["race 2", "race 1", "hang", "hang stopped"]
    assert program.replay() == recorded
    assert program.ran() == []


@pytest.mark.parametrize("wrapped", ["stdio"], indirect=True)
def test_a_failure_can_be_edited_and_a_tool_blocked(retake, model, wrapped):
    model.rule = trade
    program = Program(retake)
    program.record(*agent("trade", "auto", wrapped))
    program.ran()
    lookup, news, *_ = retake.steps(kind="tool")
    # The client checks the result against the tool's output schema.
    mended = program.fork(news, "--result", "All quiet.")["held"][1]
    assert mended["structuredContent"] == {"result": "All quiet."}
    program.ran()

    policies = ["--tool", "mcp__broker__place_order=block", "--tool", "notify=block"]
    assert program.fork(lookup, "--result", "AAPL.US", *policies)["held"][3]["isError"]
    assert program.ran() == ["news shares"]


@pytest.mark.parametrize("wrapped", ["stdio"], indirect=True)
def test_a_call_that_the_program_hooks_too_makes_one_step(retake, wrapped):
    program = Program(retake)
    program.record(*agent("marked", "auto", wrapped))
    assert len(program.ran()) == len(retake.steps(kind="tool")) == 2
    assert program.replay()["answer"] == ["AAPL", "AAPL"]
    assert program.ran() == []


@pytest.mark.parametrize("wrapped", ["json"], indirect=True)
def test_outside_a_run_it_only_relays(retake, model, wrapped):
    model.rule = trade
    program = Program(retake)
    through = program.outcome(retake.execute(*agent("trade", "auto", wrapped)))
    direct = program.outcome(retake.execute(*agent("trade", "auto", SERVER)))
    assert (through["held"], through["answer"]) == (direct["held"], "Bought AAPL.")
    assert program.ran() == TOOLS * 2

    request = '{"jsonrpc": "2.0", "id": 7, "method": "tools/list"}\n'
    refused = json.loads(retake.execute(*wrapped[:4], stdin=request).stdout)
    assert refused["id"] == 7
    assert "401 Unauthorized: pass its credential with --header" in refused["error"]["message"]
