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
_PATHS = {
    "open": (0,),
    "os.mkdir": (0,),
    "os.remove": (0,),
    "os.rename": (0, 1),
    "shutil.rmtree": (0,),
    "sqlite3.connect": (0,),
}
# These make a name that no rerun will use.
_RANDOM_NAMES = ("tempfile.mkdtemp", "tempfile.mkstemp")
_EVENTS = frozenset([*_PATHS, *_RANDOM_NAMES])
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen")
# Compiled modules and files with random names are no state.
_NOT_FOR_THE_PROGRAM = ("importlib._bootstrap_external>", "/tempfile.py")
# This is more than Retake follows, so that it learns of the excess.
_MOST = 21_000


def _is_asked_by_program(frame: FrameType | None) -> bool:
    while frame is not None:
        file = frame.f_code.co_filename
        if "-packages" + os.sep in file or file.endswith(_NOT_FOR_THE_PROGRAM):
            return False
        if not file.startswith(_STANDARD_LIBRARY):
            return True
        frame = frame.f_back
    return False


def _real_path(event: str, given: Any) -> str | None:
    """A folder that is about to be made ends in a slash. There is none if no file is changed."""
    if isinstance(given, int):
        return None
    path = os.fsdecode(given)
    if event == "sqlite3.connect" and path.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        path = unquote(urlsplit(path).path)
    if path in (":memory:", "") or (event == "os.mkdir" and os.path.exists(path)):
        return None
    return os.path.realpath(path) + (os.sep if event == "os.mkdir" else "")


def _project_folders() -> list[str]:
    """The working folder, which Retake scans by itself, unless it is too wide to be a project's."""
    folder = os.path.realpath(".")
    wide = [os.path.expanduser("~"), os.environ.get("TMPDIR", "/tmp"), "/"]
    return [] if folder in map(os.path.realpath, wide) else [os.path.join(folder, "")]


class _Reporter:
    def __init__(self) -> None:
        self.passed_over = (*_project_folders(), "/dev/", "/proc/")
        self.told: set[str] = set()
        self.random_names: set[str] = set()

    def notice(self, event: str, details: tuple[Any, ...], caller: FrameType | None) -> None:
        if event in _RANDOM_NAMES:
            self.random_names.add(os.path.basename(os.fsdecode(details[0])))
            return
        only_reads = event == "open" and not details[2] & _WRITING
        if only_reads or len(self.told) >= _MOST or not _is_asked_by_program(caller):
            return
        for position in _PATHS[event]:
            path = _real_path(event, details[position])
            if path and self._is_new_state(path):
                from . import _client

                self.told.add(path)
                _client.report("write", {"path": path})

    def _is_new_state(self, path: str) -> bool:
        is_known = path in self.told or path.startswith(self.passed_over)
        return not is_known and self.random_names.isdisjoint(path.split(os.sep))


def install() -> None:
    reporter = _Reporter()

    # Python calls this for every audited act, even `id()`, so it must turn most away at once.
    def audit(event: str, details: tuple[Any, ...]) -> None:
        if event not in _EVENTS:
            return
        try:
            reporter.notice(event, details, sys._getframe().f_back)
        except (OSError, RuntimeError, TypeError, ValueError):
            return  # A bad path is for the call itself to report, and no thread starts at exit.

    sys.addaudithook(audit)
