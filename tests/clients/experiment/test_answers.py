"""Checks on the answers that real frameworks take through a tool call."""

import itertools
import sys

import pytest

from support.conversation import Call

HEAD = """
from pydantic import BaseModel

class City(BaseModel):
    city: str
    serial: int

def search(topic: str) -> str:
    "Searches."
    return "Lyon"
"""
PYDANTIC_AI = """
from pydantic_ai import Agent, ToolOutput
print(Agent("openai:a", output_type={}, tools=[search]).run_sync("Which city?").output.city)
"""
LANGCHAIN = """
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
agent = create_agent("openai:a", [search], response_format=ToolStrategy(City))
print(agent.invoke({"messages": ["Which city?"]})["structured_response"].city)
"""
SMOLAGENTS = """
from smolagents import OpenAIModel, ToolCallingAgent
print(ToolCallingAgent([], OpenAIModel("a"), verbosity_level=-1).run("Which city?")["city"])
"""


@pytest.mark.parametrize(
    ("program", "tool", "path"),
    [
        (PYDANTIC_AI.format("City"), "final_result", "/city"),
        (PYDANTIC_AI.format("ToolOutput(City, name='report')"), "report", "/city"),
        (LANGCHAIN, "City", "/city"),
        (SMOLAGENTS, "final_answer", "/answer/city"),
    ],
    ids=["pydantic-ai", "pydantic-ai-renamed", "langchain", "smolagents"],
)
def test_a_structured_answer_is_judged(retake, model, program, tool, path):
    serials = itertools.count()

    def rule(request):
        if "search" in request.tools and not request.results:
            return Call("search", {"topic": "cities"})
        city = {"city": "Lyon", "serial": next(serials)}
        return Call(tool, {"answer": city} if tool == "final_answer" else city)

    model.rule = rule
    (retake.cwd / "agent.py").write_text(HEAD + program)
    assert retake.record(sys.executable, "agent.py").stdout.strip() == "Lyon"
    step = retake.steps(kind="model")[0]["step"]
    holds = ["--expect", f'json:{path}="Lyon"', "--expect", "contains:Lyon"]

    trials = ["trials", "run.retake", step, "-n", 1, "--yes", "--mode"]
    for mode in ("agent", "model"):
        assert retake.json(*trials, mode, *holds)["passed"] == 1
    assert retake.json(*trials, "model", "--expect", "contains:Paris", code=1)["failed"] == 1
    retake.run("eval", "add", "run.retake", step, *holds)
    assert retake.json("eval", "run", "--yes")["status"] == "passed"
