"""One call of a tool: Retake decides whether it runs, and learns what came of it."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Awaitable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Callable

from . import _client, _errors, _scope, _values
from ._writes import ledger

# State that every tool can reach from here without being handed it, such as a CrewAI flow's.
surrounding_state: ContextVar[dict[str, Any] | None] = ContextVar("retake-state", default=None)


@dataclass
class ToolCall:
    name: str
    arguments: Any
    # Makes the pending call use edited arguments.
    use_arguments: Callable[[Any], object]
    call_id: str | None = None
    # The framework's own bookkeeping, for a call that is answered from the recording.
    when_frozen: Callable[[], object] = lambda: None
    # The objects that the tool shares with the program, by name. A frozen call changes them too.
    shared: dict[str, Any] = field(default_factory=dict)

    def run(self, function: Callable[[], Any]) -> Any:
        if self._is_reported():
            return function()
        answer = self._start()
        if answer["action"] != "run":
            self._repeat_writes(answer)
            return self._recorded(answer)
        with self._running(answer) as watch:
            value = function()
        return self._end(watch, value)

    async def run_async(self, function: Callable[[], Awaitable[Any]]) -> Any:
        if self._is_reported():
            return await function()
        answer = self._start()
        if answer["action"] != "run":
            self._repeat_writes(answer)
            await _await_cancellation(answer.get("error", {}))
            return self._recorded(answer)
        with self._running(answer) as watch:
            value = await function()
        return self._end(watch, value)

    def _is_reported(self) -> bool:
        """Whether an outer hook, such as a framework's around `@retake.tool`, has this call."""
        scope = _scope.current.get()
        return bool(scope and scope.step and scope.name == self.name and not scope.delegated)

    def _start(self) -> dict[str, Any]:
        fields = {"name": self.name, "arguments": _values.encode(self.arguments).data}
        if self.call_id:
            fields["call_id"] = self.call_id
        # Without an answer the tool must not run: this may be a replay.
        return _client.post("tool/start", {**fields, **_scope.whereabouts()})

    def _states(self) -> dict[str, Any]:
        return {**(surrounding_state.get() or {}), **self.shared}

    def _repeat_writes(self, answer: dict[str, Any]) -> None:
        if answer.get("writes") is not None:
            ledger.restore(self.name, answer["writes"], self._states())

    def _recorded(self, answer: dict[str, Any]) -> Any:
        if answer["action"] == "raise":
            raise _errors.restore(answer["error"], f"the error of {self.name}")
        self.when_frozen()
        try:
            shape = json.loads(answer.get("type") or "null")
        except ValueError:
            shape = None  # Another SDK recorded it.
        return self._restore(answer.get("value"), shape if isinstance(shape, dict) else None)

    def _restore(self, data: Any, shape: _values.Shape) -> Any:
        return _values.restore(data, shape, f"the result of {self.name}")

    @contextlib.contextmanager
    def _running(self, answer: dict[str, Any]) -> Iterator[ledger.Watch]:
        scope = _scope.Scope(self.name, _scope.current.get(), answer["step"])
        watch = ledger.Watch(scope, self._states())
        _scope.current.set(scope)
        started = time.monotonic()
        try:
            if "arguments" in answer:
                what = f"an argument of {self.name}"
                self.use_arguments(_values.revise(self.arguments, answer["arguments"], what))
            yield watch
        except BaseException as error:
            recorded = _errors.encode(error)
            recorded["data"]["seconds"] = round(time.monotonic() - started, 3)
            _report_end(watch, {"error": recorded})
            raise
        finally:
            _scope.current.set(scope.outer)

    def _end(self, watch: ledger.Watch, value: Any) -> Any:
        data, shape, lost = _values.encode(value, as_text=True)
        fields = {"value": data}
        if shape:
            fields["type"] = json.dumps(shape, separators=(",", ":"))
        if lost:
            fields["unrestorable"] = True
            _client.warn(
                f"{self.name} returned a {lost}, which a replay can restore only as text: "
                f"return data, or replay with --tool {self.name}=live"
            )
        answer = _report_end(watch, fields)
        return self._restore(answer["value"], shape) if "value" in answer else value


def _report_end(watch: ledger.Watch, fields: dict[str, Any]) -> dict[str, Any]:
    fields = {"step": watch.scope.step, **fields}
    if watch.scope.delegated:
        fields["delegated"] = True
    if writes := watch.finish():
        fields["writes"] = writes
    return _client.report("tool/end", fields)


async def _await_cancellation(error: dict[str, Any]) -> None:
    """A tool that was cancelled, by a timeout say, waits to be cancelled the same way again."""
    if error.get("type") == "asyncio.exceptions.CancelledError":
        import asyncio

        await asyncio.sleep(2 * error.get("data", {}).get("seconds", 0) + 1)
