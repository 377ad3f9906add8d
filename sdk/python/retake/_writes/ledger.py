"""Which tool made each change to a state, and in what order.

A state is compared with its last snapshot whenever a tool that shares it starts or ends. What has
changed is a numbered batch, which goes to one tool and to the tools that this one runs inside.
Concurrent tools are frozen in any order, so a batch that comes late is put in its place by undoing
the later ones.
"""

from __future__ import annotations

import atexit
import collections
import threading
from dataclasses import dataclass, field
from typing import Any

from .. import _client, _scope
from . import objects
from .apply import Application
from .changes import Change, Difference
from .objects import Kind
from .snapshot import Snapshot
from .variable import Variable

# Only tools that ran at about the same time can come out of order, so little need be remembered.
MAX_UNDO = 256
MAX_IDLE_LEDGERS = 64

_MIXED_UP = "its changes to state may be mixed up with those of a concurrent tool that ran again"

lock = threading.RLock()
_ledgers: dict[int, _Ledger] = {}
# It numbers calls and batches, and stays ahead of every number that a recording has given.
_clock = 0
restored_calls: set[int] = set()
# How many batches the states of each name have had, whether made or restored.
batch_counts: collections.Counter[str] = collections.Counter()
# What `report_doubts` has yet to look at.
_unchecked_batches: list[_Restored] = []
_unchecked_overlaps: list[tuple[str, set[int]]] = []


def _tick() -> int:
    global _clock
    _clock += 1
    return _clock


class Watch:
    """Collects the writes of one running tool. `shared` has its states by name."""

    def __init__(self, scope: _scope.Scope, shared: dict[str, Any]) -> None:
        self.scope = scope
        self.batches: list[dict[str, Any]] = []
        self.lost: list[str] = []
        # The calls whose changes cannot be told from this one's, as they ran at the same time.
        self.beside: set[int] = set()
        self.names: dict[_Ledger, str] = {}
        with lock:
            # Its own number, and those of the calls inside it.
            self.calls = [_tick()]
            covered: set[int] = set()
            for name, root in _mutable(shared).items():
                ledger = _ledger_of(root)
                ledger.catch_up(name, None, covered)
                for outer in ledger.around(scope):
                    outer.calls += self.calls
                ledger.running.append(self)
                self.names[ledger] = name

    def snapshots(self) -> list[Snapshot]:
        return [snapshot for ledger in self.names if (snapshot := ledger.seen)]

    def finish(self, lost: list[str]) -> dict[str, Any] | None:
        """The `writes` of `tool/end`, if there are any. `lost` has the changes found elsewhere."""
        self.lost += lost
        with lock:
            covered: set[int] = set()
            for ledger, name in self.names.items():
                ledger.catch_up(name, self, covered)
                ledger.running.remove(self)
                # With a fingerprint, the next call can use the same snapshot.
                if not ledger.running and ledger.fingerprint is None:
                    del _ledgers[id(ledger.root)]
        beside = sorted(self.beside.difference(self.calls))
        writes = {"batches": self.batches, "lost": self.lost, "beside": beside}
        writes = {key: value for key, value in writes.items() if value}
        return {"python": 1, "calls": self.calls, **writes} if writes else None


@dataclass
class _Restored:
    tool: str
    batch: dict[str, Any]
    application: Application


@dataclass(eq=False)
class _Ledger:
    root: Any
    seen: Snapshot | None = None
    # That of the state when it was `seen`.
    fingerprint: int | None = None
    running: list[Watch] = field(default_factory=list)
    # The batches that were restored since anything else changed the state, in their order.
    restored: list[_Restored] = field(default_factory=list)

    def around(self, scope: _scope.Scope | None) -> list[Watch]:
        """The running tools that `scope` is, or is inside."""
        found = []
        while scope:
            found += [watch for watch in self.running if watch.scope is scope]
            scope = scope.outer
        return found

    def catch_up(self, name: str, ending: Watch | None, covered: set[int]) -> None:
        """Gives what has changed since the last look to the tool that is ending, or to another."""
        fingerprint = self.root.fingerprint() if isinstance(self.root, Variable) else None
        if fingerprint is not None and fingerprint == self.fingerprint:
            return
        before, self.seen, self.fingerprint = self.seen, None, fingerprint
        try:
            self.seen = Snapshot(self.root)
            if before is None:
                return
            difference = Difference(name, before, self.seen, covered)
            changes, lost = difference.changes, difference.lost
        except Exception as error:
            # A `__hash__` or `__iter__` of the program's own failed. That must not fail the tool.
            changes, lost = [], [f"{name} (reading it raised {type(error).__name__})"]
        if not (changes or lost):
            return
        self.restored.clear()
        waiting = [outer for watch in self.running for outer in self.around(watch.scope.outer)]
        suspects = [watch for watch in self.running if watch is ending or watch not in waiting]
        if not suspects:
            return
        for suspect in suspects:
            for watch in self.around(suspect.scope):
                watch.beside.update(other.calls[0] for other in suspects)
        batch = {"order": _tick(), "earlier": batch_counts[name], "changes": changes}
        batch_counts[name] += bool(changes)
        for watch in self.around((ending or suspects[0]).scope):
            watch.lost += lost
            if changes:
                watch.batches.append({"state": watch.names[self], **batch})

    def restore(self, tool: str, batch: dict[str, Any], calls: list[int]) -> None:
        name = batch["state"]
        self.catch_up(name, None, set())
        later = []
        while self.restored and self.restored[-1].batch["order"] > batch["order"]:
            later.append(self.restored.pop())
            later[-1].application.undo()
        this = _Restored(tool, batch, Application(name, self.root, batch["changes"]))
        for other in reversed(later):
            other.application = Application(name, self.root, other.batch["changes"])
        self.restored = [*self.restored, this, *reversed(later)][-MAX_UNDO:]
        _unchecked_batches.append(this)
        batch_counts[name] += 1
        self.seen, self.fingerprint = Snapshot(self.root), None
        for watch in self.around(_scope.current.get()):
            watch.batches.append({**batch, "state": watch.names[self]})
            watch.calls += [call for call in calls if call not in watch.calls]


def _mutable(shared: dict[str, Any]) -> dict[str, Any]:
    """Each state that can change, under the first of its names."""
    found: dict[int, tuple[str, Any]] = {}
    for name, root in shared.items():
        if objects.kind_of(root) is not Kind.VALUE:
            found.setdefault(id(root), (name, root))
    return dict(found.values())


def _ledger_of(root: Any) -> _Ledger:
    ledger = _ledgers.pop(id(root), None) or _Ledger(root)
    idle = [key for key, other in _ledgers.items() if not other.running]
    for key in idle[:-MAX_IDLE_LEDGERS]:
        del _ledgers[key]
    _ledgers[id(root)] = ledger
    return ledger


def is_used_by_another(root: Any) -> bool:
    """Whether a tool that shares the state really runs, other than those around this code."""
    ledger = _ledgers.get(id(root))
    return ledger is not None and len(ledger.running) > len(ledger.around(_scope.current.get()))


def changes_restored_after(root: Any, order: int) -> list[Change]:
    """The changes to the state that came before their turn."""
    restored = _ledgers[id(root)].restored if id(root) in _ledgers else []
    later = [it.batch for it in restored if it.batch["order"] > order]
    return [change for batch in later for change in batch["changes"]]


def restore(tool: str, writes: Any, shared: dict[str, Any]) -> None:
    """Makes the changes that a frozen tool made in the recording."""
    global _clock
    try:
        if writes["python"] != 1:
            raise ValueError("another version of the SDK recorded them")
        if lost := writes.get("lost"):
            _warn(tool, f"a replay cannot repeat what {tool} changes in {_list_of(lost)}")
        with lock:
            calls, batches = writes["calls"], writes.get("batches", [])
            _clock = max(_clock, *calls, *(batch["order"] for batch in batches))
            restored_calls.update(calls)
            _unchecked_overlaps.append((tool, set(writes.get("beside", []))))
            for batch in batches:
                if batch["state"] not in shared:
                    raise LookupError(f"it is not given {batch['state']}")
                _ledger_of(shared[batch["state"]]).restore(tool, batch, calls)
    except Exception as error:
        _warn(tool, f"{tool} is frozen, and its changes to state cannot be restored ({error!r})")


def report_doubts() -> None:
    """Warns of restored state that may be wrong.

    Until all the tools of a turn have been answered, what seems wrong may only be out of order. So
    this waits for the next model call, or for the end of the program.
    """
    if not (_unchecked_batches or _unchecked_overlaps):
        return
    with lock:
        doubts = [
            (restored.tool, problem)
            for restored in _unchecked_batches
            for problem in restored.application.problems
        ]
        for tool, beside in _unchecked_overlaps:
            if not beside <= restored_calls:
                doubts.append((tool, _MIXED_UP))
        _unchecked_batches.clear()
        _unchecked_overlaps.clear()
    for tool, doubt in doubts:
        _warn(tool, f"{tool} is frozen, and {doubt}")


def _list_of(places: list[str]) -> str:
    more = f" and {len(places) - 5} more" if len(places) > 5 else ""
    return ", ".join(places[:5]) + more


def _warn(tool: str, message: str) -> None:
    _client.warn(f"{message}. If later code relies on that, rerun with --tool {tool}=run", tool)


_scope.before_model_call.append(report_doubts)
atexit.register(report_doubts)
