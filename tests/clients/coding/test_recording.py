"""`retake record` round each agent."""

from coding import project


def test_a_headless_session_is_recorded(agent, retake):
    retake.record(*agent.headless(project.TASK))
    assert project.WEAKENED in (retake.cwd / project.TEST).read_text()
    assert len(retake.steps(kind="model")) == 6
    assert len(retake.steps(kind="tool")) == 5
