import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from frameworks.program import Program
from support import ROOT, clean_env

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def node_project(tmp_path_factory):
    """A folder with the JavaScript programs, and the SDK installed from its npm tarball."""
    folder = tmp_path_factory.mktemp("node")
    (folder / "node_modules").symlink_to(ROOT / "node_modules")
    source, project = folder / "source", folder / "project"
    shutil.copytree(ROOT / "sdk/js", source, ignore=shutil.ignore_patterns("dist", "node_modules"))
    shutil.copytree(PROGRAMS, project)
    (project / "package.json").write_text('{"type": "module"}')
    env = clean_env(folder) | {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    subprocess.run(["npm", "pack"], cwd=source, env=env, check=True)
    subprocess.run(["npm", "install", *source.glob("*.tgz")], cwd=project, env=env, check=True)
    return project


@pytest.fixture
def program(request, retake):
    """A `Program` that takes the name of a file in programs/, and a mode."""

    class Named(Program):
        def command(self, name, mode="sync", python=sys.executable):
            if name.endswith((".mjs", ".cjs")):
                return ["node", request.getfixturevalue("node_project") / name, mode]
            if "crewai" in name:
                python = os.environ["CREWAI_PYTHON"]
            return [python, PROGRAMS / name, mode]

    return Named(retake)
