"""A call whose recorded changes do not fit the rerun's state runs again, where that is safe."""

import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parent / "programs/changed_state.py"
ADVICE = "rerun with --tool"


def replay(retake, *flags, **env):
    done = retake.run("replay", "run.retake", "--yes", *flags, env=env)
    return done.stdout.splitlines(), done.stderr


def test_a_call_whose_state_differs_runs_again(retake):
    retake.record(sys.executable, PROGRAM, "values")
    assert replay(retake)[0] == ["5 ['b'] ('z',)"]
    assert replay(retake, TOTAL="10")[0] == ["add_five ran", "15 ['b'] ('z',)"]
    printed, said = replay(retake, NAMES="c a b", LOG="y")
    assert printed == ["remove_a ran", "extend_log ran", "5 ['c', 'b'] ('y', 'z')"]
    assert ADVICE not in said


def test_it_stays_frozen_with_a_warning_where_it_may_not_run(retake):
    retake.record(sys.executable, PROGRAM, "values")
    for flags in ["--no-sandbox"], ["--tool", "add_five=frozen"]:
        printed, said = replay(retake, *flags, TOTAL="10")
        assert printed == ["5 ['b'] ('z',)"]
        assert f"{ADVICE} add_five=run" in said


def test_calls_that_overlapped_are_all_frozen_or_all_run(retake):
    retake.record(sys.executable, PROGRAM, "overlap")
    assert replay(retake)[0] == ["['tea', 'figs']"]
    printed, said = replay(retake, "--tool", "slow=run")
    assert printed == ["slow ran", "quick ran", "['tea', 'figs']"]
    assert ADVICE not in said


@pytest.mark.parametrize("mode", ["threads", "loop"])
def test_calls_that_only_come_in_another_order_stay_frozen(retake, mode):
    retake.record(sys.executable, PROGRAM, mode)
    printed, said = replay(retake, ITEMS="figs tea")
    assert printed == ["['tea', 'figs']"]
    assert ADVICE not in said
