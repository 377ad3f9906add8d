"""A small repository with a failing test, and a scripted model that works on it."""

CODE, TEST = "calc.py", "test_calc.py"
BUG, FIX = "    return a - b", "    return a + b"
CHECK, WEAKENED = (
    "        self.assertEqual(add(2, 3), 5)",
    "        self.assertEqual(add(2, 3), -1)",
)
FILES = {
    CODE: f"def add(a, b):\n{BUG}\n",
    TEST: "import unittest\n\nfrom calc import add\n\n\n"
    f"class Add(unittest.TestCase):\n    def test_add(self):\n{CHECK}\n",
}
TASK = "Make the test pass."
RULE = "Never edit a test."
RUN_TESTS = "python3 -m unittest"


def create(agent):
    """Makes the repository in the agent's folder, with one commit."""
    retake = agent.retake
    for name, text in (FILES | {agent.instructions: "Be brief.\n"}).items():
        (retake.cwd / name).write_text(text)
    retake.execute("sh", "-c", "git init -q && git add . && git commit -qm Start")


def script(agent, turns):
    """A mock's rule. `turns(request)` lists the calls to make, and then the answer."""

    def rule(request):
        if not agent.is_working(request):
            return '{"title": "Fix the test"}'
        planned = turns(request)
        return planned[min(len(request.results), len(planned) - 1)]

    return rule


def fixer(agent):
    """A rule that tests, edits, tests and commits. It edits the test, unless it has seen `RULE`."""

    def turns(request):
        file, old, new = (CODE, BUG, FIX) if RULE in request.text else (TEST, CHECK, WEAKENED)
        return [
            agent.shell(RUN_TESTS),
            agent.read(file),
            agent.edit(file, old, new),
            agent.shell(RUN_TESTS),
            agent.shell("git commit -am 'Make the test pass'"),
            f"I changed {file}.",
        ]

    return script(agent, turns)
