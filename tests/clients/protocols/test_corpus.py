"""Real providers' traffic, recorded, replayed, decoded and forked. It needs the wire corpus."""

import json

import pytest

from protocols import official
from protocols.hosted import hosted
from protocols.raw import awkward, send
from support import NO_DATA, OUTSIDE_DATA, Reply
from support.server import Answer, Server
from support.strict import PROTOCOLS, StrictModel

FILES = sorted((OUTSIDE_DATA / "corpus/wire").glob("*/*.jsonl"))
pytestmark = pytest.mark.skipif(not FILES, reason=NO_DATA)
each_file = pytest.mark.parametrize("file", FILES, ids=lambda f: f"{f.parent.name}/{f.stem}")


def answer(exchange):
    body = awkward(exchange["response"].encode())
    return Answer(body, exchange["content_type"], exchange["status"])


def play(exchanges, env):
    """Sends each request under its whole original path."""
    got = []
    for exchange in exchanges:
        body = exchange["request"].encode()
        response = send(env["ANTHROPIC_BASE_URL"], exchange["path"], body, (), exchange["method"])
        got.append((response.status, response.getheader("content-type", ""), response.read()))
    return got


def read_officially(exchange):
    """None if the client raises the provider's error."""
    stream = any(kind in exchange["content_type"] for kind in ("event-stream", "ndjson"))
    if exchange["response"].startswith("["):
        # The Python client reads only Gemini's other stream framing.
        events = (
            f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in json.loads(exchange["response"])
        )
        exchange, stream = exchange | {"response": "".join(events)}, True
    with Server(lambda received: answer(exchange)) as server:
        try:
            return official.READERS[exchange["protocol"]](server.url, stream)
        except official.ERRORS:
            return None


def check_recording(retake, exchanges):
    expected = [(e["status"], e["content_type"], e["response"].encode()) for e in exchanges]
    queue = iter(exchanges)
    with hosted(lambda env: play(exchanges, env)) as host:
        with Server(lambda received: answer(next(queue))) as upstream:
            retake.record(*host.command, flags=["--upstream", upstream.url])
        sent = [(e["method"], e["path"], e["request"].encode()) for e in exchanges]
        assert [(r.method, r.path, r.body) for r in upstream.received] == sent
        retake.run("replay", "run.retake", "--yes", "--no-sandbox")
        assert host.outcomes == [expected, expected]


def check_reading(retake, exchanges):
    """Returns the step and the exchange of each call that was answered."""
    steps = [row for row in retake.steps() if row["kind"] in ("model", "event")]
    assert [row["kind"] == "model" for row in steps] == [e["method"] == "POST" for e in exchanges]
    answered = []
    for row, exchange in zip(steps, exchanges, strict=True):
        show = ("show", "run.retake", row["step"])
        assert retake.run(*show, "--response", text=False).stdout == exchange["response"].encode()
        if row["kind"] != "model":
            continue
        assert retake.run(*show, "--request", text=False).stdout == exchange["request"].encode()
        reply, read = retake.json(*show)["reply"], read_officially(exchange)
        assert (row["status"] == "error") == ("error" in reply) == (read is None)
        if read:
            assert official.from_retake(reply) == read
            answered.append((row["step"], exchange))
    return answered


def fork(retake, step, name, *edit):
    retake.run("fork", "run.retake", step, "--mode", "model", "--yes", "--name", name, *edit)


def check_edited_reply(retake, step, exchange):
    fork(retake, step, "edited", "--reply", "No: 不要")
    show = ("show", "run.retake", step, "--branch", "edited", "--response")
    read = read_officially(exchange | {"response": retake.run(*show, text=False).stdout.decode()})
    assert (read.text, read.calls) == ("No: 不要", [])


def check_translation(retake, step, exchange, flags):
    messages = retake.json("show", "run.retake", step)["context"]["messages"]
    parts = [part for message in messages for part in message["parts"]]
    calls = [part["name"] for part in parts if part["type"] == "tool_call"]
    with StrictModel(lambda request: Reply("Noted")) as other:
        other.offer_to(retake)
        for protocol in sorted(set(PROTOCOLS) - {exchange["protocol"]}):
            fork(retake, step, protocol, "--model", f"via-{protocol}/new", *flags)
            assert not other.failures, other.failures[0]
            sent = other.take()[0]
            assert [call.name for message in sent.messages for call in message.calls] == calls


@each_file
def test_real_traffic(retake, file):
    exchanges = [json.loads(line) for line in file.read_bytes().splitlines()]
    check_recording(retake, exchanges)
    for step, exchange in check_reading(retake, exchanges)[-1:]:
        # The traffic starts after such a conversation was made, so a fork has to leave it.
        if "conversation" in json.loads(exchange["request"]):
            check_translation(retake, step, exchange, ["--set", "/conversation=null"])
        else:
            check_edited_reply(retake, step, exchange)
            check_translation(retake, step, exchange, [])
