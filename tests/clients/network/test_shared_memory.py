"""Python's processes share locks and memory through /dev/shm, which a rerun must leave alone."""

import sys
from multiprocessing import shared_memory

import pytest

pytestmark = pytest.mark.usefixtures("each_wall")

AGENT = """
import contextlib, multiprocessing, sys, openai

with multiprocessing.Pool(2) as pool:
    sizes = pool.map(abs, [-1, -2])
with contextlib.suppress(OSError), open("/dev/shm/" + sys.argv[1], "r+b") as block:
    block.write(b"agent")
messages = [{"role": "user", "content": str(sizes)}]
openai.OpenAI().chat.completions.create(model="m", messages=messages)
"""


def test_a_pool_works_and_the_block_of_another_program_stays(retake, model):
    block = shared_memory.SharedMemory(create=True, size=5)
    try:
        (retake.cwd / "agent.py").write_text(AGENT)
        retake.record(sys.executable, "agent.py", block.name)
        assert bytes(block.buf) == b"agent"
        block.buf[:] = b"owner"
        retake.run("replay", "run.retake", "--yes", "--strict")
        assert bytes(block.buf) == b"owner"
    finally:
        block.close()
        block.unlink()
