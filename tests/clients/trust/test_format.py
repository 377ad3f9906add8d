"""docs/format.md is enough to read what the binary writes."""

import json
import sys

import msgpack
import pyrage
import pytest
from pyrage import passphrase

from support import ROOT, Call
from trust.reader import Damaged, Trace

AGENT = """
import openai, pathlib, random
rng, client = random.Random(1), openai.OpenAI()
prompt = pathlib.Path(random.__file__).read_text()[:3000]
messages = [{"role": "system", "content": prompt}, {"role": "user", "content": input()}]
for turn in range(8):
    messages[0]["content"] = f"{prompt} Turn {turn}."
    reply = client.chat.completions.create(model="m", messages=messages).choices[0].message
    messages.append(reply.model_dump(exclude_none=True))
    for call in reply.tool_calls or []:
        result = rng.randbytes(120_000).hex()
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
"""


def agrees_with_the_binary(retake, path, trace):
    names = [branch["name"] for branch in retake.json("info", path)["branches"]]
    assert [branch["name"] for branch in trace.branches.values()] == names
    for branch, name in zip(trace.branches, names, strict=True):
        rows = retake.steps(path, name)
        for step, row in zip(trace.timeline(branch), rows, strict=True):
            assert (step["kind"], step["name"]) == (row["kind"], row["name"])
            sides = {"input": "--request", "output": "--response"} if "protocol" in step else {}
            for key, flag in sides.items():
                shown = retake.run("show", path, row["step"], flag, "--branch", name, text=False)
                assert trace.body(step[key]) == shown.stdout
    seals = retake.json("verify", path)["seals"]
    assert [seal["digest"] for seal in seals] == [seal["digest"] for seal in trace.seals] != []


def test_a_stranger_reads_a_forked_sealed_and_encrypted_trace(retake, model):
    model.rule = lambda request: Call("read", {})
    retake.record(sys.executable, "-c", AGENT, stdin="Read on.\n")
    sent = [request.raw for request in model.take()]
    retake.run("seal", "run.retake")
    model.rule = lambda request: "Done."
    retake.run("fork", "run.retake", 5, "--mode", "model", "--result", "short", "--yes")
    retake.run("note", "run.retake", 5, "too long")
    path = retake.cwd / "run.retake"
    with path.open("rb") as file:
        assert sum(frame[0] == 2 for frame in msgpack.Unpacker(file)) > 2, "several segments"

    plain = Trace(path)
    assert [plain.body(s["input"]) for s in plain.timeline(0) if s["kind"] == "model"] == sent
    assert b"".join(map(plain.body, plain.stdin[0])) == b"Read on.\n"
    assert plain.annotations[-1]["content"] == {"note": "too long"}
    agrees_with_the_binary(retake, path, plain)

    identity = pyrage.x25519.Identity.generate()
    own = {"RETAKE_IDENTITY": str(identity)}
    retake.run("encrypt", path, "--recipient", identity.to_public(), env=own)
    encrypted = Trace(path, lambda wrapped: pyrage.decrypt(wrapped, [identity]))
    assert (encrypted.steps, encrypted.seals) == (plain.steps, plain.seals)


def test_a_torn_frame_is_skipped_and_damage_is_not(retake, model):
    retake.record(sys.executable, "-c", AGENT, stdin="Hello.\n")
    path = retake.cwd / "run.retake"
    path.write_bytes(path.read_bytes()[:-40])
    retake.run("note", path, 1, "after the crash")
    assert json.loads(Trace(path).body(Trace(path).timeline(0)[0]["output"])) == "Hello."
    assert Trace(path).annotations[-1]["content"] == {"note": "after the crash"}
    with path.open("rb") as file:
        assert [frame[0] for frame in msgpack.Unpacker(file)].count(7) == 1

    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)
    with pytest.raises(Damaged):
        Trace(path)


def test_the_frozen_fixture_opens_with_its_passphrase():
    folder = ROOT / "tests/fixtures/format-1"
    trace = Trace(folder / "encrypted.retake", lambda key: passphrase.decrypt(key, "format one"))
    steps = json.loads((folder / "plain.json").read_text())["steps"]
    assert trace.steps == {step["id"]: step for step in steps}
