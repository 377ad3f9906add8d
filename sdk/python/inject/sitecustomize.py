"""Hooks the frameworks and HTTP clients that a program imports. Retake puts this on PYTHONPATH.

Every Python that the agent starts runs it, so it is quick, and old versions can parse it.
"""

import os
import sys


def _install():  # type: () -> None
    if sys.hexversion < 0x03090000 or not os.environ.get("RETAKE_URL"):
        return
    try:
        from retake import _environment, _imports, _outside, _watch

        _environment.install()
        proxy = _imports.PROXY if _environment.given else []
        _imports.install(proxy + _imports.CLIENTS + _imports.SERVERS + _imports.FRAMEWORKS)
        _imports.install(_imports.TOOLS)
        _watch.install()
        if _environment.given:
            _outside.install()
    except Exception as error:
        sys.stderr.write("retake: the Python hooks did not load: " + repr(error) + "\n")


def _run_the_one_this_hides():  # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    ours = [(at, entry) for at, entry in enumerate(sys.path) if os.path.abspath(entry) == here]
    for _, entry in ours:
        sys.path.remove(entry)
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
        for at, entry in ours:
            sys.path.insert(at, entry)


_install()
_run_the_one_this_hides()
