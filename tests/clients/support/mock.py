"""A model on loopback whose answers come from a Python function."""

import contextlib
import json
import threading
import traceback
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from .apis import chat, messages, responses
from .conversation import Call, Reply, Request

APIS = {"completions": chat, "responses": responses, "messages": messages}


class MockModel:
    """Speaks Chat, Responses and Messages, streamed and not, inside a `with` block.

    `rule(request)` returns a `Reply`, a `Call` or the text of an answer. `requests` keeps every
    `Request`, in order of arrival. A request that cannot be answered fails the block.
    """

    def __init__(self, rule=lambda request: "Hello.", tls=None):
        self.rule = rule
        self.requests = []
        self._held = {}
        self._count = 0
        self._failures = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"
        self.env = {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        assert not self._failures, "the mock model could not answer:\n" + self._failures[0]

    def take(self):
        """The requests since the last `take`."""
        with self._lock:
            taken, self.requests = self.requests, []
        return taken

    def _respond(self, path, headers, raw):
        """The status, the content type and the chunks of the body."""
        try:
            return self._answer(path, headers, raw)
        except Exception:
            self._failures.append(f"{path} {raw[:2000]!r}\n{traceback.format_exc()}")
            return _error(400, self._failures[-1])

    def _answer(self, path, headers, raw):
        api = APIS[urlsplit(path).path.rpartition("/")[2]]
        body = json.loads(raw)
        name = api.__name__.rpartition(".")[2]
        request = Request(name, path, headers, raw, body, *api.read(body, self._held))
        with self._lock:
            self.requests.append(request)
            self._count += 1
            tag = f"mock{self._count:04}"
        reply = self.rule(request)
        if not isinstance(reply, Reply):
            reply = Reply(calls=[reply]) if isinstance(reply, Call) else Reply(reply)
        if reply.status != 200:
            return _error(reply.status, reply.text)
        calls = [
            replace(call, id=call.id or f"call_{tag}_{index}")
            for index, call in enumerate(reply.calls)
        ]
        response = api.answer(request, replace(reply, calls=calls), tag, self._held)
        if body.get("stream"):
            return 200, "text/event-stream", map(_event, api.events(request, response))
        return 200, "application/json", [json.dumps(response)]


def _error(status, message):
    error = {"type": "error", "error": {"type": "api_error", "message": message}}
    return status, "application/json", [json.dumps(error)]


def _event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n"
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, content_type, chunks = self.server.model._respond(self.path, headers, raw)
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in [*chunks, ""]:
            data = chunk.encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def do_GET(self):
        self.send_error(404)

    def handle(self):
        # Clients may hang up as soon as they have read a stream's last event.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *args):
        pass
