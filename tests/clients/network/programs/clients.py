"""Ways to post a refund. `clients.py URL NAME...` tries each, with its name as the order.

Those with TLS settings of their own read the files that OWN_ROOT and OWN_LEAF name.
"""

import asyncio
import json
import os
import ssl
import subprocess
import sys
import uuid
from importlib import import_module
from urllib.parse import urlsplit

ROOT, LEAF = os.environ.get("OWN_ROOT"), os.environ.get("OWN_LEAF")


def headers():
    return {"content-type": "application/json", "idempotency-key": str(uuid.uuid4())}


def context(root=None, leaf=None):
    made = ssl.create_default_context(cafile=root)
    if leaf:
        made.load_cert_chain(leaf)
    return made


def fingerprint():
    from hashlib import sha256

    with open(LEAF) as file:
        text = file.read()
    return sha256(ssl.PEM_cert_to_DER_cert(text[text.index(ssl.PEM_HEADER) :])).digest()


def with_urllib(url, body, **options):
    from urllib.request import Request, urlopen

    return urlopen(Request(url, body, headers()), **options).read()


def with_http_client(url, body):
    from http.client import HTTPConnection, HTTPSConnection

    parts = urlsplit(url)
    connection = (HTTPSConnection if parts.scheme == "https" else HTTPConnection)(parts.netloc)
    connection.request("POST", parts.path, body, headers())
    return connection.getresponse().read()


def with_urllib3(url, body, **options):
    import urllib3

    return urllib3.PoolManager(**options).request("POST", url, body=body, headers=headers()).data


def with_requests(url, body, **settings):
    import requests

    session = requests.Session()
    vars(session).update(settings)
    return session.post(url, body, headers=headers()).content


def with_httpx(url, body, package="httpx", transport=False, **options):
    httpx = import_module(package)
    if transport:
        options["transport"] = httpx.HTTPTransport(retries=1)
    return httpx.Client(**options).post(url, content=body, headers=headers()).content


async def with_async_httpx(url, body, package="httpx", **options):
    async with import_module(package).AsyncClient(**options) as client:
        return (await client.post(url, content=body, headers=headers())).content


async def with_aiohttp(url, body, trust_env=False, **options):
    import aiohttp

    async with aiohttp.ClientSession(trust_env=trust_env) as session:
        response = await session.post(url, data=body, headers=headers(), **options)
        return await response.read()


def with_botocore(url, body):
    from botocore.awsrequest import AWSRequest
    from botocore.httpsession import URLLib3Session
    from botocore.utils import get_environ_proxies

    session = URLLib3Session(os.environ["REQUESTS_CA_BUNDLE"], get_environ_proxies(url))
    return session.send(AWSRequest("POST", url, headers(), body).prepare()).content


def with_curl(url, body):
    flags = [f"-H{name}: {value}" for name, value in headers().items()]
    return subprocess.check_output(["curl", "-sS", *flags, "-d", body, url])


def pinned_aiohttp(url, body):
    return with_aiohttp(url, body, ssl=import_module("aiohttp").Fingerprint(fingerprint()))


CLIENTS = {
    "urllib": with_urllib,
    "http.client": with_http_client,
    "urllib3": with_urllib3,
    "requests": with_requests,
    "httpx": with_httpx,
    "httpx-transport": lambda *a: with_httpx(*a, transport=True),
    "httpx-async": with_async_httpx,
    "httpx2": lambda *a: with_httpx(*a, "httpx2"),
    "httpx2-async": lambda *a: with_async_httpx(*a, "httpx2"),
    "aiohttp": with_aiohttp,
    "aiohttp-env": lambda *a: with_aiohttp(*a, trust_env=True),
    "botocore": with_botocore,
    "curl": with_curl,
    "requests-no-env": lambda *a: with_requests(
        *a, trust_env=False, verify=os.environ["SSL_CERT_FILE"]
    ),
    "httpx-no-env": lambda *a: with_httpx(*a, trust_env=False, verify=context()),
    "unverified-requests": lambda *a: with_requests(*a, verify=False),
    "unverified-httpx": lambda *a: with_httpx(*a, verify=False),
    "unverified-aiohttp": lambda *a: with_aiohttp(*a, ssl=False),
    "roots-urllib": lambda *a: with_urllib(*a, context=context(ROOT)),
    "roots-requests": lambda *a: with_requests(*a, verify=ROOT),
    "roots-httpx": lambda *a: with_async_httpx(*a, verify=context(ROOT)),
    "roots-aiohttp": lambda *a: with_aiohttp(*a, ssl=context(ROOT)),
    "pinned-urllib3": lambda *a: with_urllib3(
        *a, cert_reqs="NONE", assert_fingerprint=fingerprint().hex()
    ),
    "pinned-aiohttp": pinned_aiohttp,
    "certificate-requests": lambda *a: with_requests(*a, cert=LEAF),
    "certificate-httpx": lambda *a: with_httpx(*a, verify=context(leaf=LEAF)),
    "certificate-aiohttp": lambda *a: with_aiohttp(*a, ssl=context(leaf=LEAF)),
}


def refund(client, url, order):
    answer = CLIENTS[client](f"{url}/refunds", json.dumps({"order": order}).encode())
    return json.loads(asyncio.run(answer) if asyncio.iscoroutine(answer) else answer)["id"]


if __name__ == "__main__":
    # With HOOKED set, each refund is a tool's.
    run = import_module("retake").tool(refund) if "HOOKED" in os.environ else refund
    for name in sys.argv[2:]:
        print(name, run(name, sys.argv[1], name))
