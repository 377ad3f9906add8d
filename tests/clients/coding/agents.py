"""Each real agent with a fresh home folder, and the calls by which a mock drives its tools."""

import json
import os
from pathlib import Path

from support import Call

GIT_IDENTITY = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"


class Agent:
    """Sets `retake.env` and `retake.home` up so that the agent asks no first-run question."""

    name: str
    # The file in which a project instructs it.
    instructions: str

    def __init__(self, retake, model):
        self.retake = retake
        self.model = model
        (retake.home / ".gitconfig").write_text(GIT_IDENTITY)
        programs = Path(os.environ["CODING_AGENTS_BIN"])
        retake.env |= {
            "PATH": f"{programs}{os.pathsep}{retake.env['PATH']}",
            "SHELL": "/bin/bash",
            "PYTHONDONTWRITEBYTECODE": "1",
            # The mock refuses to be a proxy, so nothing that an agent fetches leaves the machine.
            "HTTPS_PROXY": model.url,
            "NO_PROXY": "127.0.0.1",
        }

    def history(self):
        """The bytes of each session that it has logged, by path."""
        return {path: path.read_bytes() for path in sorted(self.sessions.rglob("*.jsonl"))}

    def is_working(self, request):
        """Whether the request is a turn of work, and no helper call such as for a title."""
        return self.shell("").name in request.tools and "title" not in str(request.body.get("text"))


class ClaudeCode(Agent):
    name = "claude"
    instructions = "CLAUDE.md"

    def __init__(self, retake, model):
        super().__init__(retake, model)
        self.folder = retake.home / ".claude"
        self.sessions = self.folder / "projects"
        self.folder.mkdir()
        retake.env |= {
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }
        state = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "customApiKeyResponses": {"approved": [retake.env["ANTHROPIC_API_KEY"][-20:]]},
            "projects": {str(retake.cwd): {"hasTrustDialogAccepted": True}},
        }
        (retake.home / ".claude.json").write_text(json.dumps(state))
        self.configure()

    def configure(self, **settings):
        """Writes the user's settings."""
        allowed = {"permissions": {"allow": ["Bash", "Read", "Edit"], "defaultMode": "default"}}
        (self.folder / "settings.json").write_text(json.dumps(allowed | settings))

    def headless(self, prompt):
        return ["claude", "-p", prompt]

    def shell(self, command):
        return Call("Bash", {"command": command})

    def read(self, path):
        return Call("Read", {"file_path": str(self.retake.cwd / path)})

    def edit(self, path, old, new):
        """Replaces a whole line. Claude Code edits only a file that it has read."""
        file = str(self.retake.cwd / path)
        return Call("Edit", {"file_path": file, "old_string": old, "new_string": new})


class Codex(Agent):
    name = "codex"
    instructions = "AGENTS.md"

    def __init__(self, retake, model):
        super().__init__(retake, model)
        self.folder = retake.home / ".codex"
        self.sessions = self.folder / "sessions"
        self.folder.mkdir()
        del retake.env["OPENAI_BASE_URL"]
        self.configure()

    def configure(self, more=""):
        """Writes the user's config, with the mock as a provider. `more` holds further tables."""
        (self.folder / "config.toml").write_text(f"""
model = "gpt-5.5"
model_provider = "mock"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.mock]
name = "Mock"
base_url = "{self.model.url}/v1"
env_key = "OPENAI_API_KEY"

[notice.model_migrations]
"gpt-5.5" = "gpt-6-sol"

[projects."{self.retake.cwd}"]
trust_level = "trusted"

{more}""")

    def headless(self, prompt):
        return ["codex", "exec", prompt]

    def shell(self, command):
        return Call("exec_command", {"cmd": command, "login": False})

    def read(self, path):
        return self.shell(f"cat {path}")

    def edit(self, path, old, new):
        """Replaces a whole line."""
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\n"
        return Call("apply_patch", patch)
