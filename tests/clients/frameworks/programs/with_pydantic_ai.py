import asyncio
from dataclasses import dataclass

import broker
from broker import LEAD, MODE, MODEL, RESEARCHER, TASK, TOOLS, TRADER, finish, notify
from pydantic_ai import Agent, ModelRetry


@dataclass
class Desk:
    limit: int = 1
    api_key: str = "hunter2"
    database: str = "postgres://ann:hunter2@localhost/desk"


def news(topic: str) -> str:
    """Reads the news."""
    try:
        return broker.news(topic)
    except KeyError as error:
        raise ModelRetry(str(error)) from error


async def research(question: str) -> str:
    """Asks the researcher."""
    return (await researcher.run(question)).output


async def iterated():
    async with trader.iter(TASK) as run:
        async for _ in run:
            pass
    return run.result


# The agents take their names from these variables.
model = f"openai:{MODEL}"
researcher = Agent(model, instructions=RESEARCHER, tools=[notify])
lead = Agent(model, instructions=LEAD, tools=[research])
trader = Agent(model, instructions=TRADER, tools=[TOOLS[0], news, *TOOLS[2:]])
desk = Desk() if MODE == "state" else None
if MODE == "async":
    result = asyncio.run(iterated())
else:
    result = (lead if MODE == "team" else trader).run_sync(TASK, deps=desk)
parts = [part for message in result.all_messages() for part in message.parts]
results = [part.content for part in parts if part.part_kind in ("tool-return", "retry-prompt")]
finish(result.output, {"limit": desk.limit} if desk else results)
