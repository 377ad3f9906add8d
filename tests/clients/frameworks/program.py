"""Records, replays and forks a program, and reads what it leaves behind."""

import json

from support import wait_for


class Program:
    """The program logs each run of a tool in ran.txt, and leaves its outcome in out.json."""

    def __init__(self, retake):
        self.retake = retake
        retake.observe()

    def command(self, *words):
        return words

    def record(self, *words, **options):
        return self.outcome(self.retake.record(*self.command(*words), **options))

    def replay(self, *flags):
        return self.outcome(self.retake.run("replay", "run.retake", "--yes", *flags))

    def fork(self, step, *flags):
        return self.outcome(self.retake.run("fork", "run.retake", step["step"], "--yes", *flags))

    def exported(self):
        """All that the trace holds, as text."""
        self.retake.run("export", "run.retake", "--format", "json", "-o", "run.json")
        return (self.retake.cwd / "run.json").read_text()

    def ran(self, until=None):
        """The tools that have really run since the last look, once `until` is among them."""
        log = self.retake.cwd / "ran.txt"
        log.touch()
        wait_for(lambda: until is None or until in log.read_text().splitlines(), lambda: until)
        lines = log.read_text().splitlines()
        log.unlink()
        return lines

    def outcome(self, done):
        assert "does not fit" not in done.stderr
        assert "cannot be restored" not in done.stderr
        out = self.retake.cwd / "out.json"
        outcome = json.loads(out.read_text())
        out.unlink()
        return outcome
