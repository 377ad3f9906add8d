"""A rerun finds the files that the program keeps in the home folder as the recording did."""

import sys
from pathlib import Path

import pytest

from support import Call
from trust.reader import Trace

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


HOUSEKEEPING = {
    "agent.py": """
import os, pathlib, shutil, sqlite3, tempfile, retake

home = pathlib.Path.home()
with tempfile.NamedTemporaryFile(delete=False) as scratch:
    scratch.write(b"scratch")
os.unlink(scratch.name)
print(sorted(os.listdir(home / "queue")), (home / ".app").is_dir())
(home / ".app").mkdir()
(home / ".app/state").write_text("first run")
shutil.rmtree(home / "queue")
database = sqlite3.connect(f"file:{home}/.db?mode=rwc", uri=True, isolation_level=None)
database.execute("create table seen (id)")
retake.tool(lambda: (home / "Documents/report").write_text("new"), name="save")()
print((home / "Documents/report").read_text(), (home / "Documents/other").read_text())
""",
    "agent.cjs": """
const fs = require("node:fs"), os = require("node:os"), home = os.homedir();
fs.writeFileSync(`${fs.mkdtempSync(`${os.tmpdir()}/scratch-`)}/a`, "scratch");
console.log(fs.readdirSync(`${home}/queue`), fs.existsSync(`${home}/.app`));
fs.mkdirSync(`${home}/.app/cache`, { recursive: true });
fs.rmSync(`${home}/queue`, { recursive: true });
require("signin")(`${home}/.hosts`).then(() => fetch(`${process.env.OPENAI_BASE_URL}/models`));
""",
}


@pytest.mark.parametrize("name", HOUSEKEEPING)
def test_folders_are_set_back_but_no_temporary_file_or_librarys(retake, model, each_wall, name):
    home = Path(retake.env["HOME"])
    for path in ("queue/job", "Documents/report", "Documents/other"):
        (home / path).parent.mkdir(exist_ok=True)
        (home / path).write_text("old")
    (retake.cwd / "node_modules").mkdir()
    (retake.cwd / "node_modules/signin.js").write_text(
        "const write = require('util').promisify(require('fs').writeFile);"
        "module.exports = (path) => write(path, 'host');"
    )
    (retake.cwd / name).write_text(HOUSEKEEPING[name])
    recorded = retake.record(sys.executable if name.endswith(".py") else "node", name)
    replayed = retake.run("replay", "run.retake", "--yes")
    assert replayed.stdout == recorded.stdout
    assert (home / ".app").is_dir()
    assert not (home / "queue").exists()
    allowed = (".app", ".db", "Documents", "queue")
    kept = outside_files(retake, "run.retake")
    assert {Path(path).relative_to(home).parts[0] for path in kept} <= set(allowed)


def test_a_redacted_copy_holds_none_of_them(retake, model):
    record(retake, model, "python")
    assert len(outside_files(retake, "run.retake")) == 2
    retake.run("redact", "run.retake", "-o", "shared.retake")
    assert outside_files(retake, "shared.retake") == []


def outside_files(retake, trace):
    """The path of each stored version."""
    steps = Trace(retake.cwd / trace).steps.values()
    return [it["name"].removeprefix("file:") for it in steps if it["name"].startswith("file:/")]
