"""A workspace of 10,000 runs: indexing, opening the picker, and searching.

    RETAKE_BIN=target/release/retake python3 benches/workspace.py [RUNS]

Each run is a trace of its own with 20 steps: a 4,000-character system prompt that all share, and
nine tool calls with 1,000-character results, cut at random from the source of Python's standard
library. One result in 200 is null and one in 100 an error. Times are of the whole process, the
check of every file for changes included, with the files in the page cache.
"""

import fcntl
import json
import os
import pty
import random
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import BINARY, retake, source, tool_call

TOOLS = ["read_file", "grep", "get_order", "run_tests", "list_dir"]
CALLS = 9
REPEATS = 9
SEARCHES = {
    "phrases": [
        "ticket-000123",
        "a phrase that no run holds",
        "connection was reset",
        "return",
        "self return self",
        '"return" "import" "yield" "lambda"',
        "qz",
    ],
    "filters": [
        "tool:get_order result:null",
        "kind:model",
        "agent:nobody",
        "-kind:model -kind:tool -kind:user",
        "duration>2s",
        "finding:tool-error",
    ],
    "both": ["kind:user return", "reply:return", "return -self", "kind:tool -result:e"],
    "regular expressions": [
        r"/ticket-0+123\b/",
        r"/def\s+\w{40}\(/",
        r"/\w+@\w+\.\w{9}/",
        r"/\d{5}\s\w{5}$/",
        r"/\b\d{3}-\d{2}-\d{5}\b/",
        r"/\d+\s+\d+\s+\d+$/",
        r"/[0-9a-f]{64}/",
        r"/.{400}/",
    ],
    "little for the index to go by": [
        r"/\b(GET|POST) \//",
        "/[aeiou]{7}/",
        r"/(\w\s){9}/",
        r"/\t+ +\t/",
        r"/^.{0,3}\?$/",
        r"/(\d+\s*[-+*\/]\s*){9}/",
        "/if .* else .* if .* else .* if .* else/",
        r"/(\w+\s){60}/",
        r"/\w+ = \w+\(/ /[aeiou]{7}/",
        r"reply:/\w+\s\w+\(/",
        r"/\b[A-Z]{2,5}-\d{3,6}\b/",
        r"kind:model -/\d/",
        '-"e"',
        r"-/[a-z]+/ -/\d/",
    ],
}
SQL = [
    "SELECT DISTINCT trace FROM tool_calls WHERE name = 'get_order' AND empty",
    "SELECT DISTINCT trace FROM messages WHERE text LIKE '%connection was reset%'",
]


def conversation(number: int, source: str) -> dict[str, Any]:
    chance = random.Random(number)
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": source[:4000]},
        {"role": "user", "content": f"Look into ticket-{number:06}."},
    ]
    for _ in range(CALLS):
        at, call_id = chance.randrange(len(source) - 1000), f"call_{chance.getrandbits(64):x}"
        results = [source[at : at + 1000], "null", f"Error: connection was reset after {at} bytes"]
        messages.append(tool_call(call_id, chance.choice(TOOLS), offset=at))
        result = chance.choices(results, [197, 1, 2])[0]
        messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
    messages.append({"role": "assistant", "content": f"Run {number} is done."})
    return {"model": "gpt-4o", "messages": messages}


def fill(runs: int, env: dict[str, str]) -> None:
    def add(number: int) -> None:
        log = json.dumps(conversation(number, source())).encode()
        retake(env["RETAKE_HOME"], "import", "-", stdin=log)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(add, range(runs)))


def measure(args: list[str], env: dict[str, str]) -> tuple[float, int, float]:
    """Seconds, lines printed, and peak memory in MB."""
    start = time.perf_counter()
    with subprocess.Popen([BINARY, "--json", *args], env=env, stdout=subprocess.PIPE) as child:
        assert child.stdout
        lines = child.stdout.read().count(b"\n")
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode in (0, 1), args
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, lines, usage.ru_maxrss * unit / 1e6


def open_picker(env: dict[str, str]) -> float:
    """Seconds until a run's task is on the screen."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 140, 0, 0))
    start, screen = time.perf_counter(), b""
    child = subprocess.Popen([BINARY], stdin=theirs, stdout=theirs, env=env, start_new_session=True)
    try:
        while b"ticket-" not in screen:
            assert select.select([ours], [], [], 60)[0], "the picker showed no run"
            screen += os.read(ours, 1 << 16)
        return time.perf_counter() - start
    finally:
        child.kill()
        child.wait()
        os.close(ours)
        os.close(theirs)


def median_ms(timed: Callable[..., float], *args: Any) -> str:
    return f"{statistics.median(timed(*args) for _ in range(REPEATS)) * 1000:6.0f} ms"


def report(args: list[str], env: dict[str, str]) -> None:
    taken = median_ms(lambda: measure(args, env)[0])
    print(f"{taken}  {args[0]} {args[-1]}  ({measure(args, env)[1]} rows)", flush=True)


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    with tempfile.TemporaryDirectory() as home:
        env = {"RETAKE_HOME": home, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        fill(runs, env)
        seconds, listed, peak = measure(["runs"], env)
        assert listed == runs, listed
        traces = sum(file.stat().st_size for file in Path(home).rglob("*.retake")) / 1e6
        catalog = sum(file.stat().st_size for file in Path(home).rglob("catalog.*")) / 1e6
        print(f"{runs} runs in {traces:.0f} MB of traces")
        print(
            f"indexing: {seconds:.1f} s, {peak:.0f} MB of memory at most, {catalog:.0f} MB on disk"
        )
        print(f"{median_ms(open_picker, env)}  the picker shows its runs")
        for kind, queries in SEARCHES.items():
            print(f"the first 100 hits: {kind}")
            for query in queries:
                report(["search", "--limit", "100", "--", query], env)
        print("every hit")
        report(["search", "connection was reset"], env)
        report(["runs", "tool:get_order result:null"], env)
        for query in SQL:
            report(["sql", query], env)
        fill(1, env)
        seconds, _, _ = measure(["search", "ticket-000123"], env)
        print(f"{seconds * 1000:6.0f} ms  a search after one new run")
        next(Path(home).rglob("*.retake")).unlink()
        seconds, _, _ = measure(["search", "ticket-000123"], env)
        print(f"{seconds * 1000:6.0f} ms  a search after one run was deleted")


if __name__ == "__main__":
    main()
