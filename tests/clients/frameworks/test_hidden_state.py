"""A tool whose change lies outside plain data runs again, and one that changes nothing does not."""

import sys
from pathlib import Path

from frameworks.program import Program

PROGRAM = Path(__file__).parent / "programs/hidden_state.py"


def test_a_change_outside_plain_data_is_made_again(retake):
    groups = ["in_libraries", "in_c", "in_background", "in_process"]
    recorded = retake.record(sys.executable, PROGRAM, *groups).stdout.splitlines()
    assert len(recorded) == 27
    assert retake.run("replay", "run.retake", "--yes").stdout.splitlines() == recorded
    assert "hunter2" not in Program(retake).exported()


def test_using_clients_chance_and_threads_leaves_a_tool_frozen(retake, model):
    del retake.env["OTEL_SDK_DISABLED"]
    recorded = retake.record(sys.executable, PROGRAM, "innocent")
    assert "cannot be stored" not in recorded.stderr
    replayed = retake.run("replay", "run.retake", "--yes")
    assert replayed.stdout == recorded.stdout.replace("ran ", "")
