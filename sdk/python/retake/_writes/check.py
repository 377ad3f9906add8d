"""Whether a call's recorded changes fit the state as it is now. If not, Retake runs it again.

Concurrent calls arrive in another order on each run. So a call waits a little for those that it
overlapped with, and for those whose changes came before its own, before it takes them for absent.
"""

from __future__ import annotations

import collections
import math
import sys
import time
from typing import Any

from .. import _offload
from . import ledger
from .apply import Application
from .changes import Change, steps_of

PATIENCE_SECONDS = 1
POLL_SECONDS = 0.005

# The calls that have arrived and are not restored, under each of their recorded numbers.
_arrived: dict[int, Check] = {}
# The states whose earlier changes did not come. Waiting again would only slow each call down.
_given_up: set[str] = set()


class Check:
    def __init__(self, writes: Any, shared: dict[str, Any]) -> None:
        self._writes = writes
        self._shared = shared
        self._deadline = time.monotonic() + PATIENCE_SECONDS
        self._is_declined = False

    def fits(self) -> bool:
        # On a loop's thread no other task can arrive meanwhile.
        can_wait = not _offload.is_on_loop()
        while (verdict := self._verdict(can_wait)) is None:
            time.sleep(POLL_SECONDS)
        return verdict

    async def fits_async(self) -> bool:
        while (verdict := self._verdict(_offload.is_on_loop())) is None:
            await sys.modules["asyncio"].sleep(POLL_SECONDS)
        return verdict

    def _verdict(self, can_wait: bool) -> bool | None:
        """It is None while the call should wait for another."""
        has_time = can_wait and time.monotonic() < self._deadline
        with ledger.lock:
            try:
                if not self._is_declined:
                    for call in ledger.restored_calls.intersection(_arrived):
                        del _arrived[call]
                    _arrived.update(dict.fromkeys(self._writes["calls"], self))
                    if (verdict := self._judge(can_wait, has_time)) is not False:
                        return verdict
                    self._is_declined = True
                return None if self._awaits_turn(has_time) else False
            except Exception:
                # Changes that cannot be read cannot be restored either.
                self._is_declined = True
                return False

    def _judge(self, can_wait: bool, has_time: bool) -> bool | None:
        # Calls that overlapped may hold each other's changes, so they are all frozen or none is.
        beside = set(self._writes.get("beside", [])) - ledger.restored_calls
        peers = {_arrived[call] for call in beside if call in _arrived}
        if self._writes["python"] != 1 or any(peer._is_declined for peer in peers):
            return False
        if not beside <= _arrived.keys():
            roots = [self._shared[batch["state"]] for batch in self._batches()]
            return None if has_time and not any(map(ledger.is_used_by_another, roots)) else False
        awaited = set()
        for check, state, is_early in _misfits({self, *peers}):
            if not is_early:
                return False
            if check is self:
                awaited.add(state)
        # A call that cannot wait stays frozen, and the ledger puts the late changes before its own.
        if not awaited or not can_wait:
            return True
        if has_time:
            return None
        _given_up.update(awaited)
        return False

    def _awaits_turn(self, has_time: bool) -> bool:
        """Calls that run again keep their recorded order, which later requests may depend on."""
        for first in self._batches()[:1]:
            state = first["state"]
            if ledger.batch_counts[state] < first.get("earlier", 0) and state not in _given_up:
                return has_time
        return False

    def _batches(self) -> list[dict[str, Any]]:
        return list(self._writes.get("batches", []))


def _misfits(checks: set[Check]) -> list[tuple[Check, str, bool]]:
    """Each batch that does not fit: its call, its state, and whether earlier ones are missing."""
    batches = {}
    for check in checks:
        for batch in check._batches():
            batches[batch["order"]] = check, batch
    found = []
    counts = collections.Counter(ledger.batch_counts)
    # Nothing is changed here, so a place can be compared only with the first change to it.
    changed: dict[int, list[Change]] = collections.defaultdict(list)
    for order in sorted(batches):
        check, batch = batches[order]
        state = batch["state"]
        root = check._shared[state]
        unknown = changed[id(root)] + ledger.changes_restored_after(root, order)
        changes = _apart_from(unknown, batch["changes"])
        if Application(state, root, changes, is_trial=True).problems:
            # A recording by an older SDK does not count its batches.
            is_early = counts[state] < batch.get("earlier", math.inf) and state not in _given_up
            found.append((check, state, is_early))
        changed[id(root)] += batch["changes"]
        counts[state] += 1
    return found


def _apart_from(others: list[Change], changes: list[Change]) -> list[Change]:
    """The changes whose places neither hold a place of the others, nor lie inside one."""
    places = {_steps(other) for other in others}
    holders = {place[:end] for place in places for end in range(len(place))}
    apart = []
    for change in changes:
        place = _steps(change)
        is_inside = any(place[:end] in places for end in range(len(place) + 1))
        if not is_inside and place not in holders:
            apart.append(change)
    return apart


def _steps(change: Change) -> tuple[str, ...]:
    return tuple(map(repr, steps_of(change)))
