"""`agent.py URL CLIENT` is an agent with no hook, whose one tool posts a refund."""

import json
import os
import sys
from urllib.request import Request, urlopen

from clients import refund

TASK = {"role": "user", "content": "Refund order 8812."}
TOOLS = [{"type": "function", "function": {"name": "refund"}}]


def ask(messages):
    body = json.dumps({"model": "gpt-4o", "messages": messages, "tools": TOOLS}).encode()
    headers = {
        "authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
        "content-type": "application/json",
    }
    with urlopen(Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers)) as r:
        return [*messages, json.load(r)["choices"][0]["message"]]


def act(messages):
    [call] = messages[-1]["tool_calls"]
    result = refund(sys.argv[2], sys.argv[1], **json.loads(call["function"]["arguments"]))
    return [*messages, {"role": "tool", "tool_call_id": call["id"], "content": result}]


if __name__ == "__main__":
    print(ask(act(ask([TASK])))[-1]["content"])
