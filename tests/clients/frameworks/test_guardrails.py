"""Guardrails, and the other model calls that a framework makes around an answer."""

import threading

import pytest

ANSWER = "I bought a share."
VERDICT = '{"valid": true, "feedback": null, "memories": []}'


def is_guard(request):
    return "You trade shares." not in request.system


def verdicts(retake, step, check):
    """How many of one trial passed, failed and were incomplete."""
    flags = ["-n", "1", "--yes", "--expect", check]
    trials = retake.json("trials", "run.retake", step["step"], *flags, code=None)
    return trials["passed"], trials["failed"], trials["incomplete"]


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("guarded_with_openai_agents.py", "output"),
        ("guarded_with_crewai.py", "output"),
        ("guarded_with_crewai.py", "memory"),
        ("guarded_with_langchain.py", "output"),
    ],
)
def test_a_check_judges_the_answer_and_not_a_call_after_it(retake, model, program, name, mode):
    model.rule = lambda request: VERDICT if is_guard(request) else ANSWER
    assert program.record(name, mode)["answer"] == ANSWER
    *_, own, guard = retake.steps(kind="model")
    assert guard["agent"].startswith(f"{own['agent']}/")
    assert verdicts(retake, own, "not-contains:bought") == (0, 1, 0)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("guarded_with_openai_agents.py", "output"),
        ("guarded_with_langchain.py", "output"),
        ("guarded_with_langchain.py", "append"),
    ],
)
def test_a_reply_that_a_guardrail_rejected_is_no_answer(retake, model, program, name, mode):
    model.rule = lambda request: "Block." if is_guard(request) else ANSWER
    assert program.record(name, mode)["answer"] == "Refused."
    own, _ = retake.steps(kind="model")
    assert verdicts(retake, own, "contains:bought") == (0, 0, 1)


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
