"""The hook API, over HTTP."""

from __future__ import annotations

import http.client
import json
import os
import sys
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

from . import _offload

URL = os.environ.get("RETAKE_URL", "").rstrip("/")

_warned: set[str] = set()


class HookError(RuntimeError):
    """Retake did not answer a hook."""


def post(hook: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Waits without limit, as a breakpoint may hold the call."""
    return send(hook, fields).result()


def send(hook: str, fields: dict[str, Any]) -> Future[dict[str, Any]]:
    body = json.dumps(fields, ensure_ascii=False).encode(errors="replace")
    return _offload.start(_request, hook, body)


def _request(hook: str, body: bytes) -> dict[str, Any]:
    url = urlsplit(URL)
    # http.client, unlike urllib, ignores HTTP_PROXY, which the program may have changed.
    connection = http.client.HTTPConnection(url.netloc, timeout=None)
    try:
        headers = {"content-type": "application/json"}
        connection.request("POST", f"{url.path}/hook/{hook}", body, headers)
        response = connection.getresponse()
        text = response.read().decode()
        if response.status != 200:
            raise HookError(f"Retake refused the {hook} hook ({response.status}): {text}")
        answer: dict[str, Any] = json.loads(text)
        return answer
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise HookError(f"Retake did not answer the {hook} hook: {error}") from None
    finally:
        connection.close()


def report(hook: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Like `post`, for what the agent can carry on without."""
    try:
        return post(hook, fields)
    except HookError as error:
        return _carry_on(error)


async def report_async(hook: str, fields: dict[str, Any]) -> dict[str, Any]:
    try:
        return await _offload.wait(send(hook, fields))
    except HookError as error:
        return _carry_on(error)


def _carry_on(error: HookError) -> dict[str, Any]:
    if _is_new(str(error)):
        print(f"retake: {error}", file=sys.stderr)
    return {}


def warn(message: str, frozen_tool: str | None = None) -> None:
    """Has Retake keep and print a warning, once.

    With `frozen_tool`, the program's state lacks something that a call of that tool did.
    """
    if not _is_new(message):
        return
    value = {"message": message, **({"frozen_tool": frozen_tool} if frozen_tool else {})}
    try:
        post("event", {"name": "warning", "value": value})
    except HookError:
        print(f"retake: {message}", file=sys.stderr)


def _is_new(message: str) -> bool:
    new = message not in _warned
    _warned.add(message)
    return new
