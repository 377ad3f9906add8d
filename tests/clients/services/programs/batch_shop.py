"""A WSGI service that answers several customers in one request."""

import json
import os
import sys
from urllib.request import urlopen
from wsgiref.simple_server import make_server

from plain_agent import answer

import retake


def application(environ, start_response):
    messages = json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
    answers = {}
    for customer, words in messages.items():
        with retake.conversation(customer):
            answers[customer] = answer([{"role": "user", "content": words}])
    start_response("200 OK", [("content-type", "application/json")])
    return [json.dumps(answers).encode()]


if url := os.environ.get("CUSTOMERS_URL"):
    urlopen(url).read()
make_server("127.0.0.1", int(sys.argv[1]), application).serve_forever()
