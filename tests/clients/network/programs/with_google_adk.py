import asyncio
import sys

import clients
from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner


def refund(order: str) -> str:
    """Refunds an order."""
    return clients.refund("httpx", sys.argv[1], order)


runner = InMemoryRunner(Agent(name="support", model="gemini-2.5-flash", tools=[refund]))
events = asyncio.run(runner.run_debug("Refund order 8812.", quiet=True))
print(events[-1].content.parts[0].text)
