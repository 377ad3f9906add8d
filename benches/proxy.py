"""What recording and replaying cost: `RETAKE_BIN=target/release/retake python benches/proxy.py`.

Name sections to run only those: latency, size, replay, load. mitmproxy (`mitmdump`) and claude-tap
are measured in the same run if they are on PATH. All of them talk to one mock on loopback. Peak
memory comes from /proc, so this needs Linux.
"""

import contextlib
import json
import lzma
import multiprocessing
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from common import BINARY, source

STREAM_EVENTS = 200
# A model takes far longer than this, so a recorder may finish its work between two calls.
PAUSE = 0.005


# The workload: an Anthropic tool loop. Each call adds a tool call and a 1,000-character result.


def text(number: int, length: int = 1000) -> str:
    start = number * 1000 % (len(source()) - length)
    return source()[start : start + length]


def tool_use(number: int) -> dict[str, Any]:
    return {"type": "tool_use", "id": f"toolu_{number}", "name": "read", "input": {"n": number}}


def turn(number: int) -> bytes:
    result = {"type": "tool_result", "tool_use_id": f"toolu_{number}", "content": text(number + 4)}
    called = {"role": "assistant", "content": [tool_use(number)]}
    return f",{json.dumps(called)},{json.dumps({'role': 'user', 'content': [result]})}".encode()


@dataclass
class Call:
    body: bytes
    number: int  # of the tool call that the mock answers with


def calls(count: int, size: int | None = None, stream: bool = False) -> Iterator[Call]:
    """One growing conversation. With `size`, it starts again when it is a tenth past that."""
    fields = {
        "model": "bench",
        "max_tokens": 1000,
        "stream": stream,
        "system": text(0, 4000),
        "tools": [{"name": "read", "input_schema": {"type": "object"}}],
    }
    body, number = b"", 0
    for index in range(count):
        if not body or (size and len(body) > size * 1.1):
            task = {"role": "user", "content": f"Read the files, from {index}."}
            body, number = json.dumps(fields | {"messages": [task]}).encode()[:-2], index
            while size and len(body) < size * 0.9:
                body, number = body + turn(number), number + 1
        yield Call(body + b"]}", number)
        body, number = body + turn(number), number + 1


# The mock, a relay that only copies bytes, and the client.
#
# This mock is not the tests' server, because it must be lean: the figures are tenths of a
# millisecond, and 2,560 streams are open at once. So it uses bare sockets, in a process of its own.


def read_head(reader: BufferedReader) -> bytes:
    lines = []
    while (line := reader.readline()) not in (b"\r\n", b""):
        lines.append(line)
    return b"".join(lines).lower()


def number_in(head: bytes, name: bytes) -> int:
    found = re.search(rb"\n%s: *(\d+)" % name, head)
    return int(found[1]) if found else 0


def body_parts(reader: BufferedReader, head: bytes) -> Iterator[bytes]:
    if b"chunked" not in head:
        yield reader.read(number_in(head, b"content-length"))
        return
    while length := int(reader.readline(), 16):
        yield reader.read(length + 2)[:-2]
    reader.readline()


def event(kind: str, **fields: Any) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n".encode()


def message(number: int) -> dict[str, Any]:
    usage = {"input_tokens": 100, "output_tokens": 10}
    fields = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "bench"}
    return fields | {"content": [tool_use(number)], "stop_reason": "tool_use", "usage": usage}


def events(number: int, count: int) -> Iterator[bytes]:
    yield event("message_start", message=message(number) | {"content": []})
    yield event("content_block_start", index=0, content_block={"type": "text", "text": ""})
    for index in range(count):
        delta = {"type": "text_delta", "text": text(number + index, 8)}
        yield event("content_block_delta", index=0, delta=delta)
    yield event("content_block_stop", index=0)
    yield event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 10})
    yield event("message_stop")


BARRIERS: dict[int, threading.Barrier] = {}


def answer(peer: socket.socket) -> None:
    """The request's `bench-` headers say what to answer, so that its body is never parsed."""
    reader = peer.makefile("rb")
    while head := read_head(reader):
        list(body_parts(reader, head))
        number, count = number_in(head, b"bench-number"), number_in(head, b"bench-events")
        time.sleep(number_in(head, b"bench-thinking") / 1000)
        ok = b"HTTP/1.1 200 OK\r\ncontent-type: "
        if not count:
            body = json.dumps(message(number)).encode()
            peer.sendall(ok + b"application/json\r\ncontent-length: %d\r\n\r\n" % len(body) + body)
            continue
        chunks = (b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in events(number, count))
        peer.sendall(ok + b"text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n" + next(chunks))
        if together := number_in(head, b"bench-together"):
            BARRIERS.setdefault(together, threading.Barrier(together)).wait(120)
        time.sleep(PAUSE)
        for chunk in [*chunks, b"0\r\n\r\n"]:
            peer.sendall(chunk)


def connect(url: str) -> socket.socket:
    peer = socket.create_connection(("127.0.0.1", urlsplit(url).port))
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return peer


def relay(upstream: str) -> Callable[[socket.socket], None]:
    def copy(source: socket.socket, target: socket.socket) -> None:
        buffer = memoryview(bytearray(1 << 20))
        while length := source.recv_into(buffer):
            target.sendall(buffer[:length])

    def handle(near: socket.socket) -> None:
        far = connect(upstream)
        threading.Thread(target=copy, args=(far, near), daemon=True).start()
        copy(near, far)

    return handle


@contextlib.contextmanager
def serving(handle: Callable[[socket.socket], None]) -> Iterator[str]:
    """A server in a process of its own, with a thread for each connection."""

    def accept() -> None:
        while True:
            peer = listener.accept()[0]
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=handle, args=(peer,), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        process = multiprocessing.get_context("fork").Process(target=accept, daemon=True)
        process.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        process.terminate()


class Client:
    def __init__(self, url: str) -> None:
        self.url = urlsplit(url)
        self.peer = connect(url)
        self.reader = self.peer.makefile("rb")

    def send(self, call: Call, count: int = 0, together: int = 0, thinking: int = 0) -> float:
        """Milliseconds to the end of a whole reply, or to the first of `count` events."""
        request = (
            f"POST {self.url.path}/v1/messages HTTP/1.1\r\nhost: {self.url.netloc}\r\n"
            f"content-type: application/json\r\nx-api-key: dummy-benchmark-key\r\n"
            f"bench-number: {call.number}\r\nbench-events: {count}\r\n"
            f"bench-thinking: {thinking}\r\nbench-together: {together}\r\n"
            f"content-length: {len(call.body)}\r\n\r\n"
        ).encode() + call.body
        started = time.perf_counter()
        self.peer.sendall(request)
        head = read_head(self.reader)
        parts = body_parts(self.reader, head)
        first = next(parts)
        elapsed = time.perf_counter() - started
        got = first + b"".join(parts)
        whole = json.dumps(message(call.number)).encode()
        assert got == (b"".join(events(call.number, count)) if count else whole), (head, got)
        return elapsed * 1000

    def send_all(self, workload: Iterable[Call]) -> list[float]:
        return [self.send(call) for call in workload]


# The recorders.


def environment(folder: Path) -> dict[str, str]:
    """The home folder is not the working one, so that a run has a project as most do."""
    home = folder / "home"
    home.mkdir(exist_ok=True)
    own = {name: str(home) for name in ("HOME", "RETAKE_HOME")}
    return own | {"PATH": os.environ["PATH"], "CLOUDTAP_DB": str(folder / "tap.sqlite")}


@dataclass
class Run:
    url: str
    megabytes: float = 0


@contextlib.contextmanager
def retake(folder: Path, *arguments: str) -> Iterator[Run]:
    """Its child only passes on the proxy's address, and waits for the block to end."""
    pipe = Path(tempfile.mkdtemp(dir=folder), "pipe")
    os.mkfifo(pipe)
    child = ["sh", "-c", 'echo "$ANTHROPIC_BASE_URL"; read -r done < "$0"', str(pipe)]
    with subprocess.Popen(
        [BINARY, *arguments, "--", *child],
        cwd=folder,
        env=environment(folder),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout and process.stderr
        run = Run(process.stdout.readline().strip())
        assert run.url, process.stderr.read()
        try:
            yield run
        finally:
            pipe.write_text("\n")
        # The figure is gone once the process is, so it is read until then.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if peak := re.search(r"VmHWM:\s*(\d+)", status):
                run.megabytes = int(peak[1]) * 1024 / 1e6
            time.sleep(0.001)
        assert process.returncode == 0, process.stderr.read()


def recording(folder: Path, upstream: str, trace: str) -> contextlib.AbstractContextManager[Run]:
    return retake(folder, "record", "-o", trace, "--upstream", upstream)


@contextlib.contextmanager
def rival(folder: Path, command: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, quiet = f"http://127.0.0.1:{port}", subprocess.DEVNULL
    words = command.format(port=port).split()
    with subprocess.Popen(
        words, cwd=folder, env=environment(folder), stdin=quiet, stdout=quiet, stderr=quiet
    ) as process:
        try:
            while True:
                assert process.poll() is None, f"{words[0]} did not start"
                with contextlib.suppress(ConnectionRefusedError), connect(url):
                    break
                time.sleep(0.1)
            yield url
        finally:
            process.terminate()


def recorded_calls(folder: Path, trace: str) -> int:
    command = [BINARY, "steps", trace, "--json"]
    lines = subprocess.check_output(command, cwd=folder, env=environment(folder)).splitlines()
    return sum(
        step["kind"] == "model" and step["status"] == "ok" for step in map(json.loads, lines)
    )


# The measurements.


def latency(folder: Path, upstream: str) -> None:
    print("Median milliseconds added to a direct call")
    with contextlib.ExitStack() as stack:
        urls = {"direct": upstream, "relay": stack.enter_context(serving(relay(upstream)))}
        urls["retake"] = stack.enter_context(recording(folder, upstream, "latency.retake")).url
        if shutil.which("mitmdump"):
            command = "mitmdump -q --listen-host 127.0.0.1 -p {port} -w flows"
            options = f"--mode reverse:{upstream} --set stream_large_bodies=1"
            urls["mitmproxy"] = stack.enter_context(rival(folder, f"{command} {options}"))
        clients = {name: Client(url) for name, url in urls.items()}
        for title, size, count, pause, block, thinking in [
            ("10 KB", 10_000, 0, PAUSE, 30, 0),
            ("400 KB", 400_000, 0, PAUSE, 30, 0),
            ("4 MB", 4_000_000, 0, 10 * PAUSE, 5, 0),
            ("4 MB, to a model that takes 100 ms", 4_000_000, 0, PAUSE, 3, 100),
            ("10 KB, back to back", 10_000, 0, 0, 100, 0),
            ("400 KB, back to back", 400_000, 0, 0, 30, 0),
            ("first byte of a stream", 10_000, 5, PAUSE, 30, 0),
        ]:
            times: dict[str, list[float]] = {name: [] for name in clients}
            workload = calls(10 * block, size, stream=count > 0)
            # Taking turns spreads the machine's noise evenly.
            for _ in range(10):
                some = [next(workload) for _ in range(block)]
                for name, client in clients.items():
                    time.sleep(0.1)
                    for call in some:
                        time.sleep(pause)
                        times[name].append(client.send(call, count, thinking=thinking))
            direct = statistics.median(times.pop("direct"))
            added = {name: statistics.median(all) - direct for name, all in times.items()}
            figures = ", ".join(f"{name} {value:.2f}" for name, value in added.items())
            share = added["retake"] / added.get("mitmproxy", float("nan"))
            print(f"  {title}: {figures}; {share:.2f} of mitmproxy's; direct {direct:.2f}")


def size(folder: Path, upstream: str) -> None:
    print("File size")
    for steps in (300, 3000):
        distinct = text(0, 4000) + "".join(text(number + 4) for number in range(steps - 1))
        floor, trace = len(lzma.compress(distinct.encode())), f"size-{steps}.retake"
        started = time.perf_counter()
        with recording(folder, upstream, trace) as run:
            Client(run.url).send_all(calls(steps))
        seconds = time.perf_counter() - started
        assert recorded_calls(folder, trace) == steps
        sent = sum(len(call.body) for call in calls(steps))
        print(
            f"  {steps} steps: retake {(folder / trace).stat().st_size / 1e3:.0f} KB, xz of the "
            f"distinct text {floor / 1e3:.0f} KB; {sent / 1e6:.0f} MB recorded in {seconds:.1f} s "
            f"with {run.megabytes:.0f} MB of memory"
        )
    if shutil.which("claude-tap"):
        command = "claude-tap --tap-no-launch --tap-no-live --tap-no-open --tap-host 127.0.0.1"
        with rival(folder, f"{command} --tap-port {{port}} --tap-target {upstream}") as url:
            Client(url).send_all(calls(300))
        print(f"  300 steps: claude-tap {(folder / 'tap.sqlite').stat().st_size / 1e6:.1f} MB")


def replay(folder: Path, upstream: str) -> None:
    print("Replay of 100 KB calls: the whole run's time, start and client included, for each call")
    for count in (1000, 10_000):
        trace, workload = f"replay-{count}.retake", list(calls(count, 100_000))
        with recording(folder, upstream, trace) as run:
            Client(run.url).send_all(workload)
        direct = statistics.mean(Client(upstream).send_all(workload))
        started = time.perf_counter()
        # The client is this process, which a sandbox would keep out.
        with retake(folder, "replay", trace, "--yes", "--no-sandbox") as run:
            times = Client(run.url).send_all(workload)
        each = (time.perf_counter() - started) * 1000 / count
        print(
            f"  {count} calls: {each:.2f} ms (median round trip {statistics.median(times):.2f}, "
            f"straight to the mock {direct:.2f}); {run.megabytes:.0f} MB of memory"
        )


def load(folder: Path, upstream: str) -> None:
    print("Recording under load")

    def report(what: str, count: int, send: Callable[[str], object]) -> None:
        trace, started = f"load-{count}.retake", time.perf_counter()
        with recording(folder, upstream, trace) as run:
            send(run.url)
        seconds, dropped = time.perf_counter() - started, count - recorded_calls(folder, trace)
        print(f"  {count} {what}: {seconds:.1f} s, {run.megabytes:.0f} MB, {dropped} dropped")

    def in_turn(count: int) -> None:
        report("calls of 10 KB", count, lambda url: Client(url).send_all(calls(count, 10_000)))

    def at_once(count: int) -> None:
        def send(url: str) -> None:
            workload = calls(count, 10_000, stream=True)
            with ThreadPoolExecutor(count) as pool:
                list(pool.map(lambda call: Client(url).send(call, STREAM_EVENTS, count), workload))

        report(f"streams of {STREAM_EVENTS} events, all open at once", count, send)

    for scale in (1, 10):
        in_turn(10_000 * scale)
        at_once(256 * scale)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (latency, size, replay, load)}
    with tempfile.TemporaryDirectory() as scratch, serving(answer) as mock:
        for name in sys.argv[1:] or sections:
            sections[name](Path(scratch), mock)
