"""Runs each test that is marked `retake` in a pytest of its own, which Retake records or replays.

The test so gets all that a rerun has: the sandbox, frozen tools and replayed requests. The child
sends its reports back on standard output, since the files that a replay writes are private.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

MODES = ("once", "replay", "record", "off")
FOLDER = "recordings"
# It holds the id of the one test that a child runs.
CHILD_VARIABLE = "RETAKE_MARKED_TEST"
REPORT_PREFIX = "retake-report "


def is_child() -> bool:
    return CHILD_VARIABLE in os.environ


def recording_of(item: pytest.Item) -> Path:
    """`recordings/MODULE/TEST.retake`, beside the test's file."""
    name = item.nodeid.partition("::")[2].replace("::", ".")
    plain = re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[:100]
    # Parameters may differ only in what a file's name cannot hold, or in case.
    if plain != name:
        plain = f"{plain.rstrip('-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return item.path.parent / FOLDER / item.path.stem / f"{plain}.retake"


class Child:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        # A pytest that the test itself starts is no child of ours.
        self.test = os.environ.pop(CHILD_VARIABLE)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.nodeid == self.test]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self.config.hook.pytest_report_to_serializable(config=self.config, report=report)
        os.write(1, b"\n")
        with open(1, "w", closefd=False) as output:
            print(REPORT_PREFIX + json.dumps(data, default=repr), file=output)


@dataclass
class _Run:
    reports: list[pytest.TestReport]
    # What Retake or the child said, if it did not end well.
    failure: str | None

    @property
    def has_passed(self) -> bool:
        return any(
            it.when == "call" and (it.passed or hasattr(it, "wasxfail")) for it in self.reports
        )


class Parent:
    def __init__(self) -> None:
        self.recorded: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Any:
        if not item.get_closest_marker("retake") or _is_skipped(item):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        run = _record_or_replay(item)
        reports = run.reports
        if run.failure and not any(report.failed for report in reports):
            reports = [_report(item, "setup"), _report(item, "call", run.failure)]
        elif run.failure:
            next(it for it in reports if it.failed).sections.append(("Retake", run.failure))
        # The fixtures that earlier tests left set up, and that the next does not need, end here.
        ending = pytest.CallInfo.from_call(
            lambda: item.session._setupstate.teardown_exact(nextitem), "teardown"
        )
        if ending.excinfo or not any(report.when == "teardown" for report in reports):
            reports.append(pytest.TestReport.from_item_and_call(item, ending))
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """With pytest-xdist, only the reports of a worker come here."""
        if said := getattr(report, "retake_recorded", None):
            self.recorded.append(said)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for said in self.recorded:
            terminalreporter.write_line(f"retake: recorded {said}")


def _is_skipped(item: pytest.Item) -> bool:
    # Every pytest under Retake loads this module, so a private name must not be able to fail that.
    from _pytest.skipping import evaluate_skip_marks

    try:
        return evaluate_skip_marks(item) is not None
    except (Exception, pytest.fail.Exception):
        return True  # pytest itself reports what is wrong with the condition.


def _report(item: pytest.Item, when: Any, failure: str | None = None) -> pytest.TestReport:
    keywords: Any = dict.fromkeys(item.keywords, 1)
    outcome: Any = "failed" if failure else "passed"
    return pytest.TestReport(item.nodeid, item.location, keywords, outcome, failure, when)


def _record_or_replay(item: pytest.Item) -> _Run:
    mode, trace = item.config.getoption("retake"), recording_of(item)
    shown = os.path.relpath(trace, item.config.invocation_params.dir)
    if mode == "replay" and not trace.exists():
        return _Run([], f"{shown} is missing. To record it, run this test with --retake=once")
    if not shutil.which("retake"):
        return _Run(
            [], "`retake` is not on PATH. Install it, or run the test live with --retake=off"
        )
    if mode != "record" and trace.exists():
        run = _run(item, ["replay", str(trace), "--yes", *_replay_flags(item)])
        if run.failure:
            run.failure += (
                "\nIf the agent was changed on purpose, run the test with --retake=record"
            )
        return run
    # Only a run that passes is kept, or a wrong key would be replayed for ever.
    with tempfile.TemporaryDirectory() as folder:
        new = Path(folder, "new.retake")
        run = _run(item, ["record", "-o", str(new), "--no-files"])
        if run.has_passed and not run.failure:
            kept = _keep(item, new, trace)
            if kept.returncode != 0:
                return _Run(run.reports, kept.stderr.rstrip())
            said = f"{shown}, with live calls"
            if why_encrypted := kept.stdout.strip():
                said += f"; {why_encrypted}, unless its marker has plaintext=True"
            vars(run.reports[-1])["retake_recorded"] = said
    return run


def _keep(item: pytest.Item, new: Path, trace: Path) -> subprocess.CompletedProcess[str]:
    """A recording is committed, so it is protected as an eval case is."""
    marker = item.get_closest_marker("retake")
    flags = ["--plaintext"] if marker and marker.kwargs.get("plaintext") else []
    trace.parent.mkdir(parents=True, exist_ok=True)
    command = ["retake", "eval", "keep", str(new), str(trace), *flags]
    return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")


def _replay_flags(item: pytest.Item) -> list[str]:
    """A frozen tool's code would not be tested, so tools run, against their recorded requests."""
    marker = item.get_closest_marker("retake")
    flags, options = (marker.args, marker.kwargs) if marker else ((), {})
    strict = ["--strict"] if options.get("strict", True) else []
    return ["--tool", "*=run", *strict, *map(str, flags)]


def _run(item: pytest.Item, words: list[str]) -> _Run:
    config = item.config
    done = subprocess.run(
        ["retake", *words, "--", sys.executable, "-m", "pytest", *_arguments(item)],
        cwd=config.invocation_params.dir,
        env={**os.environ, CHILD_VARIABLE: item.nodeid},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    reports, printed = [], []
    for line in done.stdout.split("\n"):
        if line.startswith(REPORT_PREFIX):
            data = json.loads(line.removeprefix(REPORT_PREFIX))
            # JSON has no tuples, and pytest tells the reason of a skip by its being one.
            for key in ("location", "longrepr"):
                data[key] = tuple(data[key]) if isinstance(data[key], list) else data[key]
            reports.append(config.hook.pytest_report_from_serializable(config=config, data=data))
        else:
            printed.append(line)
    if not any(report.when == "teardown" for report in reports):
        ending = f"its pytest exited with code {done.returncode} before the test had ended"
        return _Run(reports, "\n".join([ending, *printed, done.stderr]).strip())
    # A test that skips itself makes none of its recorded calls, and that is no fault.
    is_skipped = any(it.skipped and not hasattr(it, "wasxfail") for it in reports)
    return _Run(reports, None if done.returncode == 0 or is_skipped else done.stderr.rstrip())


def _arguments(item: pytest.Item) -> list[str]:
    """Those of this run, for the item's file alone."""
    config = item.config
    arguments = [str(word) for word in config.invocation_params.args if word != "--"]
    for path in config.getoption("file_or_dir"):
        if path in arguments:
            del arguments[len(arguments) - 1 - arguments[::-1].index(path)]
    arguments += [f"--rootdir={config.rootpath}"]
    if config.inipath:
        arguments += ["-c", str(config.inipath)]
    if config.pluginmanager.hasplugin("xdist"):
        arguments += ["-n0", "--dist=no"]
    # pytest empties this folder as it starts.
    if folder := config.getoption("basetemp"):
        os.makedirs(folder, exist_ok=True)
        arguments += [f"--basetemp={os.path.join(folder, 'retake')}"]
    return [*arguments, os.path.relpath(item.path, config.invocation_params.dir)]
