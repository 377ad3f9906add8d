"""Edits that add to a request, on every official client, against the strict providers."""

import json

import pytest

from protocols import agents
from protocols.hosted import hosted
from protocols.test_forks import Story, each_mode

SCHEMA = {"type": "object", "properties": {"shares": {"type": "integer"}}}


@each_mode
@pytest.mark.parametrize("client", agents.CLIENTS)
def test_additions_are_valid_and_keep_their_places(retake, provider, client, mode, form):
    with hosted(lambda env: agents.CLIENTS[client](env, form == "stream")) as host:
        story = Story(retake, provider, host)
        step = story.calls[1]
        roles = [message["role"] for message in story.context(step)["messages"]]
        task, end = roles.index("user") + 1, len(roles) + 1
        sent = story.fork(
            step,
            mode,
            *("--insert", f"{task}=user:Hello", "--insert", f"{task}=assistant:Yes?"),
            *("--insert", f"{end}=user:Hurry", "--system-append", "Be brief."),
            *("--add-tool", json.dumps({"name": "sell", "parameters": SCHEMA})),
            *("--tool-schema", f"buy={json.dumps(SCHEMA)}"),
        )
    texts = [[message.text for message in request.messages] for request in sent]
    assert len(sent) == 2 and texts[1][: len(texts[0])] == texts[0]
    assert texts[0][:3] == ["Hello", "Yes?", agents.TASK] and texts[0][-1] == "Hurry"
    for request in sent:
        assert request.system == f"{agents.SYSTEM}\n\nBe brief."
        assert request.tools == [*agents.TOOLS, "sell"]
        assert request.raw.count(b'"shares"') == 2
