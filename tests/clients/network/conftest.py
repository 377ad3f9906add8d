import subprocess

import pytest

from network.servers import Authority, Payments


@pytest.fixture
def authority(retake, tmp_path):
    """A private CA that the user has named in the usual variables."""
    authority = Authority(tmp_path / "company")
    names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
    retake.env.update(dict.fromkeys(names, str(authority.root)))
    return authority


@pytest.fixture
def payments(request, authority):
    """A payments service, on HTTPS unless the test's parameter says `http`."""
    secure = getattr(request, "param", "https") == "https"
    with Payments(authority.server() if secure else None) as server:
        yield server


# Each leaves the process with no capability, as any user's is, and with its access to the clients.
WRAPPERS = {
    "namespaces": ["unshare", "--map-user=1000", "--map-group=1000"],
    "Landlock": [
        *("unshare", "--map-root-user", "sh", "-ec"),
        "echo 0 > /proc/sys/user/max_user_namespaces; "
        'exec setpriv --bounding-set=-all --inh-caps=-all "$@"',
        "sh",
    ],
}


@pytest.fixture(params=WRAPPERS)
def each_wall(request, retake):
    """Runs the binary without privileges, once under each wall of Linux."""
    wrapper = WRAPPERS[request.param]
    if subprocess.run([*wrapper, "true"], capture_output=True, check=False).returncode == 0:
        retake.wrapper = wrapper
    elif request.param == "namespaces":
        pytest.skip("this system offers no user namespaces")
    assert f"is {request.param}" in retake.run("doctor", code=None).stdout
