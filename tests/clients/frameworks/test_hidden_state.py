"""A tool whose change lies outside plain data runs again, and one that changes nothing does not."""

import sys
from pathlib import Path

from frameworks.program import Program

PROGRAM = Path(__file__).parent / "programs/hidden_state.py"
FROZEN, RUN_AGAIN = 7, 27


def test_a_change_outside_plain_data_is_made_again_and_other_tools_stay_frozen(retake, model):
    del retake.env["OTEL_SDK_DISABLED"]
    # One program has them all, because importing the frameworks is what takes the time.
    groups = ["innocent", "in_libraries", "in_c", "in_background", "in_process"]
    recorded = retake.record(sys.executable, PROGRAM, *groups).stdout.splitlines()
    assert len(recorded) == FROZEN + RUN_AGAIN
    replayed = retake.run("replay", "run.retake", "--yes").stdout.splitlines()
    assert replayed[:FROZEN] == [line.removeprefix("ran ") for line in recorded[:FROZEN]]
    assert replayed[FROZEN:] == recorded[FROZEN:]
    assert "hunter2" not in Program(retake).exported()
