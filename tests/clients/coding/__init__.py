"""Claude Code and Codex, at the versions in pins/package.json, against the mock model."""
