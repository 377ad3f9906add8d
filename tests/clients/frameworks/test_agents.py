"""Sub-agents, handoffs and crews."""

import os
import runpy

import pytest

from frameworks import rules
from support import ROOT, Call


@pytest.mark.parametrize(
    "name",
    [
        "with_langchain.py",
        "with_crewai.py",
        "with_openai_agents.py",
        "with_pydantic_ai.py",
        "with_smolagents.py",
        "with_anthropic_runner.py",
        "with_vercel_ai.mjs",
        "by_hand.py",
    ],
)
def test_a_fork_at_a_sub_agents_third_call_replays_its_first_two(retake, model, program, name):
    model.rule = rules.team
    assert program.record(name, "team")["answer"] == "Verdict: buy."
    assert program.ran() == ["notify page 1", "notify page 2"]
    model.take()
    lead = "main" if name == "with_anthropic_runner.py" else "lead"
    calls = retake.steps(kind="model")
    assert [call["agent"] for call in calls] == [lead, *[f"{lead}/researcher"] * 3, lead]

    forked = program.fork(calls[3], "--system", "You research. Be wary.")
    assert forked["answer"] == "Verdict: sell."
    assert program.ran() == []
    third, last = model.take()
    assert rules.turn(third) == 2
    assert "You lead a team." in last.system


def test_a_handoff_changes_the_agent(retake, model, program):
    def rule(request):
        if "You lead a team." in request.system:
            return Call("transfer_to_trader", {})
        return rules.trade(request, done=rules.turn(request) - 1)

    model.rule = rule
    recorded = program.record("with_openai_agents.py", "handoff")
    assert [call["agent"] for call in retake.steps(kind="model")] == ["lead"] + ["trader"] * 5
    [handoff] = retake.steps(kind="event", name="handoff")
    assert "trader" in retake.run("show", "run.retake", handoff["step"]).stdout
    assert program.replay() == recorded
    assert len(program.ran()) == 4


def test_one_edit_repairs_a_crew_of_five(retake, model):
    retake.observe()
    sample = ROOT / "sample-traces/crew"
    model.rule = runpy.run_path(sample / "make.py")["rule"]
    orders = retake.cwd / "orders.txt"
    recorded = retake.record(os.environ["CREWAI_PYTHON"], sample / "crew.py")
    assert "Mexico City" in recorded.stdout
    agents = ["Researcher", "Analyst", "Risk officer", "Trader", "Reporter"]
    assert list(dict.fromkeys(call["agent"] for call in retake.steps(kind="model"))) == agents
    assert len(retake.steps(kind="event", name="handoff")) == 4
    model.take()

    retake.run("replay", "run.retake", "--yes")
    assert model.take() == []
    assert orders.read_text() == "10 AAPL\n"

    [lookup] = retake.steps(kind="tool", name="lookup_ticker")
    retake.run(
        "fork", "run.retake", lookup["step"], "--name", "fix", "--yes", "--result", "AAPL.US"
    )
    assert orders.read_text() == "10 AAPL\n10 AAPL.US\n"
    live = model.take()
    assert len(live) == len(retake.steps(kind="model")) - 1
    assert not [request for request in live if "Mexico City" in request.text]
    report = retake.steps(branch="fix", kind="model")[-1]
    shown = retake.run("show", "run.retake", report["step"], "--branch", "fix", "--response")
    assert "Nasdaq" in shown.stdout


def test_the_sample_trace_holds_both_endings(retake):
    sample = ROOT / "sample-traces/crew.retake"
    for branch, exchange in [("main", "Mexico City"), ("us-listing", "Nasdaq")]:
        calls = retake.steps(sample, branch, kind="model")
        assert len({call["agent"] for call in calls}) == 5
        shown = retake.run("show", sample, calls[-1]["step"], "--branch", branch, "--response")
        assert exchange in shown.stdout
