"""An edit of a retriever's document reaches the model, wherever the program puts it."""

import pytest

from support import Call


def answer(request):
    if request.tools and not request.results:
        return Call("search", {"query": "refunds"})
    return "Noted."


@pytest.mark.parametrize("way", ["prompt", "tool"])
def test_a_document_is_edited_and_edited_again(retake, model, program, way):
    model.rule = answer
    retake.record(*program.command("retrieves_with_langchain.py", way))
    recorded = model.take()[-1].text
    [step] = retake.steps(kind="event", name="retrieval")
    for parent, name, mode in [("main", "ten", "agent"), ("ten", "two", "model")]:
        flags = ["--branch", parent, "--name", name, "--mode", mode, "--yes"]
        retake.run("fork", "run.retake", step["step"], "--document", f"2={name} days", *flags)
        expected = recorded.replace("Refunds take 30 days.", f"{name} days")
        assert [request.text for request in model.take()] == [expected]
        [step] = retake.steps(branch=name, kind="event", name="retrieval")
