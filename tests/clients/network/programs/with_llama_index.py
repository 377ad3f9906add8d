import asyncio
import os
import sys

import clients
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI


def refund(order: str) -> str:
    """Refunds an order."""
    return clients.refund("requests", sys.argv[1], order)


async def main():
    llm = OpenAI("gpt-4o", api_base=os.environ["OPENAI_BASE_URL"])
    print(await FunctionAgent(tools=[refund], llm=llm).run("Refund order 8812."))


asyncio.run(main())
