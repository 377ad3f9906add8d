"""Tells Retake before the program's own code first changes a file outside its folder.

What a library keeps there, such as a cache or a saved sign-in, is left as it is.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR
# For each event, the positions of the paths that it changes.
_PATHS = {"open": (0,), "os.rename": (0, 1), "os.remove": (0,), "sqlite3.connect": (0,)}
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen")
# Compiled modules and files with random names are no state.
_NOT_FOR_THE_PROGRAM = ("importlib._bootstrap_external>", "/tempfile.py")
# Retake follows no more than this many.
_MOST = 200


def _is_asked_by_program(frame: FrameType | None) -> bool:
    while frame is not None:
        file = frame.f_code.co_filename
        if "-packages" + os.sep in file or file.endswith(_NOT_FOR_THE_PROGRAM):
            return False
        if not file.startswith(_STANDARD_LIBRARY):
            return True
        frame = frame.f_back
    return False


def install() -> None:
    own_folder = os.path.join(os.path.realpath("."), "")
    told: set[str] = set()

    def tell(path: Any) -> None:
        if isinstance(path, int) or path in (":memory:", ""):
            return
        real = os.path.realpath(os.fsdecode(path))
        if real not in told and not real.startswith((own_folder, "/dev/", "/proc/")):
            from . import _client

            told.add(real)
            _client.report("write", {"path": real})

    def audit(event: str, details: tuple[Any, ...]) -> None:
        if event not in _PATHS or len(told) >= _MOST:
            return
        only_reads = event == "open" and not details[2] & _WRITING
        if only_reads or not _is_asked_by_program(sys._getframe().f_back):
            return
        try:
            for position in _PATHS[event]:
                tell(details[position])
        except (OSError, RuntimeError, TypeError, ValueError):
            pass  # A bad path is for the call itself to report, and no thread starts at exit.

    sys.addaudithook(audit)
