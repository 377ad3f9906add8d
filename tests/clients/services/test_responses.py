"""A case tests what the service answers, and not only what its model says."""

import sys

import pytest

from services import harness
from services.harness import CHOSEN, Service, turns

ANSWER = '"answer": state["messages"][-1].text'


@pytest.fixture
def source(retake):
    """The source of a service that has been recorded while it answered one request."""
    harness.install(retake, "fastapi_shop.py")
    file = retake.cwd / "fastapi_shop.py"
    extras = f'{ANSWER}, "order_id": "EU-1", "took": __import__("time").perf_counter()'
    file.write_text(file.read_text().replace(ANSWER, extras))
    port = harness.free_port()
    command = [sys.executable, "-m", "uvicorn", "fastapi_shop:app", "--port", port]
    with Service(retake, command, port) as service:
        service.post("/chat", {"customer": CHOSEN, "message": turns(CHOSEN)[0]})
    return file


def test_a_broken_response_fails_offline_and_live(retake, source):
    step = retake.steps(kind="model")[0]["step"]
    retake.run("eval", "add", "run.retake", step, "-y", "-n", 1, "--expect", "contains:Turn 1")
    retake.run("eval", "run", "--yes")
    working = source.read_text()

    source.write_text(working.replace("EU-1", "US-2"))
    assert "response/order_id" in retake.run("eval", "run", "--yes", code=1).stdout

    source.write_text(working.replace(ANSWER, '"answer": None'))
    assert "response/answer" in retake.run("replay", "run.retake", "--yes", code=1).stderr
    live = retake.run("eval", "run", "--live", "--yes", code=1)
    assert "did not pass the model's reply on" in live.stdout
