"""A rerun finds the files that the program keeps in the home folder as the recording did."""

import sys
from pathlib import Path

import pytest

from support import Call

PYTHON = """
import json, pathlib, openai, retake

notes = pathlib.Path.home() / "notes.txt"


def remember(word):
    with notes.open("a") as file:
        file.write(word + ";")
    return "saved"


tool = retake.tool(remember) if HOOKED else remember
messages = [{"role": "user", "content": "Go."}]
client = openai.OpenAI()
reply = client.chat.completions.create(model="m", messages=messages).choices[0].message
call = reply.tool_calls[0]
result = tool(**json.loads(call.function.arguments))
messages += [reply, {"role": "tool", "tool_call_id": call.id, "content": result}]
messages.append({"role": "user", "content": "Notes: " + notes.read_text()})
client.chat.completions.create(model="m", messages=messages)
"""
NODE = """
import { appendFile, readFile } from "node:fs/promises";
import { homedir } from "node:os";

const notes = `${homedir()}/notes.txt`;
const messages = [{ role: "user", content: "Go." }];
const ask = async () => {
  const request = { method: "POST", body: JSON.stringify({ model: "m", messages }) };
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, request);
  return (await response.json()).choices[0].message;
};
const reply = await ask();
const [call] = reply.tool_calls;
await appendFile(notes, `${JSON.parse(call.function.arguments).word};`);
messages.push(reply, { role: "tool", tool_call_id: call.id, content: "saved" });
messages.push({ role: "user", content: `Notes: ${await readFile(notes, "utf8")}` });
await ask();
"""
PROGRAMS = {
    "python": (sys.executable, "agent.py", "HOOKED = False" + PYTHON),
    "frozen": (sys.executable, "agent.py", "HOOKED = True" + PYTHON),
    "node": ("node", "agent.mjs", NODE),
}


def record(retake, model, kind):
    """Records a run that adds milk to the notes, which the user then changes."""
    model.rule = lambda request: "Done." if request.results else Call("remember", {"word": "milk"})
    notes = Path(retake.env["HOME"]) / "notes.txt"
    notes.write_text("tea;")
    interpreter, name, source = PROGRAMS[kind]
    (retake.cwd / name).write_text(source)
    retake.record(interpreter, name)
    assert "Notes: tea;milk;" in model.take()[-1].text
    notes.write_text("later;")
    return notes


@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_fork_sees_neither_the_runs_own_future_nor_later_changes(retake, model, each_wall, kind):
    notes = record(retake, model, kind)
    retake.run("replay", "run.retake", "--yes", "--strict")
    step = retake.steps(kind="tool")[0]["step"]
    retake.run("fork", "run.retake", step, "--args", '{"word": "eggs"}', "--yes")
    assert "Notes: tea;eggs;" in model.take()[-1].text
    assert notes.read_text() == "later;"
    assert retake.run("files", "run.retake", "--patch").stdout == ""


def test_a_file_that_a_rerun_may_really_write_is_not_set_back(retake, model):
    notes = record(retake, model, "python")
    writable = {"RETAKE_WRITABLE": str(notes)}
    retake.run("replay", "run.retake", "--yes", env=writable, code=1)
    assert notes.read_text() == "later;milk;"
    retake.run("replay", "run.retake", "--yes", "--no-sandbox", code=1)
    assert notes.read_text() == "later;milk;milk;"


def test_a_case_keeps_it_encrypted_and_runs_in_another_home(retake, model, tmp_path):
    record(retake, model, "python")
    added = retake.run("eval", "add", "run.retake", 2, "--expect", "contains:Done")
    assert "is encrypted" in added.stderr
    (tmp_path / "other").mkdir()
    key = retake.run("keys", "--placeholder").stdout.strip()
    elsewhere = {"HOME": str(tmp_path / "other"), "RETAKE_PLACEHOLDER_KEY": key}
    retake.run("eval", "run", "--yes", env=elsewhere)
    assert not (tmp_path / "other/notes.txt").exists()
