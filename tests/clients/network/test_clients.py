"""Each HTTP client is recorded where it can be, and works as without Retake where it cannot."""

import json
import subprocess

import pytest

from network.servers import Authority, Payments, command
from support import ROOT

USUAL = {
    "clients.py": [
        *["urllib", "http.client", "urllib3", "requests", "requests-no-env", "botocore"],
        *["httpx", "httpx-transport", "httpx-no-env", "httpx-async", "httpx2", "httpx2-async"],
        *["aiohttp", "aiohttp-env"],
    ],
    "clients.mjs": ["fetch", "undici", "http", "http-agent", "axios", "got", "node-fetch"],
}
LIBRARIES = {"clients.py": ["requests", "httpx", "aiohttp"], "clients.mjs": ["http", "undici"]}

each_language = pytest.mark.parametrize("program", USUAL)


def variants(program, kind):
    return [f"{kind}-{library}" for library in LIBRARIES[program]]


@pytest.fixture
def hooked(request, retake, program):
    """Makes each refund a hooked tool's, so that its request would say which step sends it."""
    retake.env["HOOKED"] = "1"
    if program.endswith(".mjs"):
        retake.env["HOOKED"] = str(request.getfixturevalue("js_sdk"))


@pytest.fixture(scope="session")
def js_sdk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    (folder / "package.json").write_text('{"type": "module"}')
    build = ["tsc", "--project", ROOT / "sdk/js", "--noCheck", "--outDir", folder]
    subprocess.run(build, check=True)
    return folder / "index.js"


@each_language
@pytest.mark.parametrize("payments", ["http", "https"], indirect=True)
def test_a_replay_gets_the_recorded_responses(retake, payments, program):
    names = [*USUAL[program], *variants(program, "unverified"), "curl"]
    recorded = retake.record(*command(program, payments.url, *names)).stdout
    assert retake.run("replay", "run.retake", "--yes").stdout.startswith(recorded)
    assert payments.orders == names


@each_language
@pytest.mark.parametrize("payments", ["http", "https"], indirect=True)
def test_a_tools_requests_show_under_its_step(retake, payments, program, hooked):
    retake.record(*command(program, payments.url, *USUAL[program]))
    assert payments.orders == USUAL[program]
    shown = [retake.json("show", "run.retake", step["step"]) for step in retake.steps(kind="tool")]
    orders = [[json.loads(made["body"])["order"] for made in step["requests"]] for step in shown]
    assert orders == [[name] for name in USUAL[program]]


@each_language
def test_a_client_that_verifies_nothing_works_with_any_server(retake, tmp_path, program, hooked):
    names = variants(program, "unverified")
    with Payments(Authority(tmp_path / "unknown").server()) as payments:
        retake.record(*command(program, payments.url, *names))
    assert payments.orders == names


@each_language
def test_a_client_with_its_own_roots_or_a_pin_works(retake, tmp_path, program, hooked):
    own = Authority(tmp_path / "own")
    names = variants(program, "roots")
    if program.endswith(".py"):
        names += ["roots-urllib", "pinned-urllib3", "pinned-aiohttp"]
    env = {"OWN_ROOT": str(own.root), "OWN_LEAF": str(own.leaf)}
    with Payments(own.server()) as payments:
        retake.record(*command(program, payments.url, *names), env=env)
    assert payments.orders == names


@each_language
def test_a_client_with_a_certificate_works(retake, authority, program, hooked):
    names = variants(program, "certificate")
    with Payments(authority.server(wants_certificate=True)) as payments:
        retake.record(
            *command(program, payments.url, *names), env={"OWN_LEAF": str(authority.leaf)}
        )
    assert payments.orders == names


@pytest.mark.parametrize(("program", "client"), [("clients.py", "httpx"), ("clients.mjs", "fetch")])
def test_a_server_that_the_client_would_refuse_gets_nothing(retake, tmp_path, program, client):
    with Payments(Authority(tmp_path / "unknown").server()) as payments:
        assert retake.record(*command(program, payments.url, client), code=None).returncode != 0
    assert payments.orders == []
