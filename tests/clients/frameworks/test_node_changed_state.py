"""A TypeScript call whose recorded changes do not fit the rerun's state runs again, if safe."""

import pytest

ADVICE = "rerun with --tool"


@pytest.fixture
def record(program, retake):
    """A call runs again only in a sandbox that lets nothing out, so the program prints."""
    del retake.env["RETAKE_WRITABLE"]
    return lambda mode: retake.record(*program.command("changed_state.mjs", mode))


def replay(retake, **env):
    done = retake.run("replay", "run.retake", "--yes", env=env)
    assert ADVICE not in done.stderr
    return done.stdout.splitlines()


def test_a_call_whose_state_differs_runs_again(retake, record):
    record("values")
    assert replay(retake, TOTAL="10") == ["add_five ran", '{"total":15,"names":["b"],"log":["z"]}']
    assert replay(retake, NAMES="c a b", LOG="y") == [
        "remove_a ran",
        "extend_log ran",
        '{"total":5,"names":["c","b"],"log":["y","z"]}',
    ]


def test_calls_that_come_in_another_order_keep_the_recorded_one(retake, record):
    record("reordered")
    assert replay(retake, ITEMS="jam figs tea") == ['["tea","figs","jam"]']
    ran = ["put ran"] * 3
    assert replay(retake, ITEMS="jam figs tea", CART="x") == [*ran, '["x","tea","figs","jam"]']


def test_calls_whose_changes_alternate_are_judged_together(retake, record):
    record("interleaved")
    assert replay(retake) == ['["(","tea",")"]']
    assert replay(retake, CART="x") == ["wrap ran", "fill ran", '["x","(","tea",")"]']
