"""Each agent, set up in a repository with a failing test."""

import pytest

from coding import project
from coding.agents import ClaudeCode, Codex


def at_work(agent):
    project.create(agent)
    agent.model.rule = project.fixer(agent)
    return agent


@pytest.fixture
def claude(retake, model):
    return at_work(ClaudeCode(retake, model))


@pytest.fixture
def codex(retake, model):
    return at_work(Codex(retake, model))


@pytest.fixture(params=["claude", "codex"])
def agent(request):
    return request.getfixturevalue(request.param)
