"""Frozen tools, in each framework. Only by_hand.py and the JavaScript programs import the SDK."""

import os

import pytest

from frameworks import rules
from support import Call, Reply

FRAMEWORKS = [
    "with_langchain.py",
    "with_langgraph.py",
    "with_crewai.py",
    "with_openai_agents.py",
    "with_pydantic_ai.py",
    "with_anthropic_runner.py",
    "with_vercel_ai.mjs",
    "by_hand.py",
]
RUNS = [(name, mode) for name in FRAMEWORKS for mode in ("sync", "async")]
RUNS += [("with_smolagents.py", "sync"), ("with_crewai.py", "text")]


@pytest.mark.parametrize(("name", "mode"), RUNS)
def test_tools_run_once_and_an_edit_reaches_the_program(retake, model, program, name, mode):
    model.rule = rules.trade_in_text if mode == "text" else rules.trade
    recorded = program.record(name, mode)
    assert recorded["answer"] == "Bought AAPL."
    # In its text format, CrewAI tries a failing tool six times.
    attempts = 6 if mode == "text" else 1
    between = ["news shares"] * attempts + ["notify buying"]
    assert program.ran() == ["lookup Apple", *between, "place_order AAPL"]
    assert not [key for sent in model.take() for key in sent.headers if "retake" in key]

    tools = [step for step in retake.steps(kind="tool") if step["name"] != "final_answer"]
    assert [(step["name"], step["status"]) for step in tools] == [
        ("lookup", "ok"),
        *[("news", "error")] * attempts,
        ("notify", "ok"),
        ("place_order", "ok"),
    ]
    agent = "main" if name == "with_anthropic_runner.py" else "trader"
    assert {step["agent"] for step in retake.steps(kind="model") + tools} == {agent}

    assert program.replay() == recorded
    assert program.ran() == []
    assert model.take() == []

    forked = program.fork(tools[0], "--result", "AAPL.US")
    assert forked["answer"] == "Bought AAPL.US."
    assert forked["held"][0] == "AAPL.US"
    assert program.ran() == [*between, "place_order AAPL.US"]
    assert len(model.take()) == 4


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("with_langgraph.py", "sync"),
        ("with_anthropic_runner.py", "sync"),
        ("with_anthropic_runner.py", "async"),
    ],
)
def test_older_releases_are_frozen_too(retake, model, program, name, mode):
    model.rule = rules.trade
    recorded = program.record(name, mode, os.environ["OLDER_PYTHON"])
    assert len(program.ran()) == 4
    assert program.replay() == recorded
    assert program.ran() == []

    [lookup] = retake.steps(kind="tool", name="lookup")
    assert program.fork(lookup, "--result", "AAPL.US")["held"][0] == "AAPL.US"


def test_an_edit_reaches_a_variable_that_the_model_never_sees(retake, model, program):
    model.rule = rules.trade_in_code
    assert program.record("with_smolagents.py", "code")["answer"] == "AAPL"
    assert program.replay()["answer"] == "AAPL"
    assert program.ran() == ["lookup Apple", "place_order AAPL"]

    [lookup] = retake.steps(kind="tool", name="lookup")
    assert lookup["agent"] == "trader"
    assert program.fork(lookup, "--result", "AAPL.US")["answer"] == "AAPL.US"
    assert program.ran() == ["place_order AAPL.US"]


def test_edited_arguments_run_the_tool(retake, model, program):
    model.rule = rules.trade
    program.record("by_hand.py")
    program.ran()
    [order] = retake.steps(kind="tool", name="place_order")
    program.fork(order, "--args", '{"ticker": "MSFT"}')
    assert program.ran() == ["place_order MSFT"]


def test_policies(retake, model, program):
    model.rule = rules.trade
    program.record("by_hand.py")
    program.ran()
    program.replay("--tool", "notify=live")
    assert program.ran() == ["notify buying"]

    [lookup] = retake.steps(kind="tool", name="lookup")
    forked = program.fork(lookup, "--result", "AAPL.US", "--tool", "place_order=block")
    assert program.ran() == ["news shares", "notify buying"]
    assert forked["held"][3].startswith("Blocked(")


@pytest.mark.parametrize(
    "name", ["with_langgraph.py", "with_openai_agents.py", "with_vercel_ai.mjs"]
)
def test_parallel_calls_of_one_tool_are_each_frozen(retake, model, program, name):
    calls = [Call("place_order", {"ticker": ticker}) for ticker in ("A", "B", "A")]
    model.rule = lambda request: "Done." if request.results else Reply(calls=calls)
    recorded = program.record(name, "async")
    assert program.replay() == recorded
    assert sorted(program.ran()) == ["place_order A", "place_order A", "place_order B"]
    assert len(retake.steps(kind="tool")) == 3


def test_without_the_sdk_tools_run_again(model, program):
    model.rule = rules.trade
    program.record("with_anthropic_runner.py", flags=["--no-sdk"])
    program.replay()
    assert program.ran().count("place_order AAPL") == 2
