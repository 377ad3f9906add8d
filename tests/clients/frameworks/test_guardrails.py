"""Guardrails that ask a model of their own."""

import threading

import pytest

ANSWER = "I bought a share."
VERDICT = '{"valid": true, "feedback": null}'


def is_guard(request):
    return "You trade shares." not in request.system


@pytest.mark.parametrize("name", ["guarded_with_openai_agents.py", "guarded_with_crewai.py"])
def test_a_check_judges_the_answer_and_not_the_guardrails_verdict(retake, model, program, name):
    model.rule = lambda request: VERDICT if is_guard(request) else ANSWER
    assert program.record(name, "output")["answer"] == ANSWER
    own, guard = retake.steps(kind="model")
    assert own["agent"] == "trader"
    assert guard["agent"].startswith("trader/")
    flags = ["-n", "1", "--yes", "--expect", "not-contains:bought"]
    trials = retake.json("trials", "run.retake", own["step"], *flags, code=None)
    assert (trials["passed"], trials["failed"]) == (0, 1)


def test_a_call_that_a_guardrail_cancelled_is_replayed_and_can_be_let_through(
    retake, model, program
):
    both, is_recorded = threading.Barrier(2), threading.Event()

    def rule(request):
        if not is_recorded.is_set():
            both.wait()
            # The trader's answer comes too late, and the guard takes as long as a fast model.
            is_recorded.wait(0.3 if is_guard(request) else None)
        return "Block." if is_guard(request) else ANSWER

    model.rule = rule
    try:
        assert program.record("guarded_with_openai_agents.py", "input")["answer"] == "Refused."
    finally:
        is_recorded.set()
    model.take()
    assert program.replay("--strict")["answer"] == "Refused."
    assert not model.requests
    (verdict,) = retake.steps(kind="model", summary="Block.")
    assert program.fork(verdict, "--reply", "Fine.")["answer"] == ANSWER
    assert [is_guard(request) for request in model.take()] == [False]
