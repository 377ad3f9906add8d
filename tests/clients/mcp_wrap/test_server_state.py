"""A new call in a fork finds what frozen calls left in an MCP server that has no wrapper."""

import sys

from support import Call

SERVER = """
from mcp.server.mcpserver import MCPServer

server, cart = MCPServer("shop", log_level="ERROR"), []


@server.tool()
def add(item: str) -> str:
    cart.append(item)
    return " and ".join(cart)


server.run()
"""
AGENT = """
import asyncio, sys, agents
from agents.mcp import MCPServerStdio

agents.set_tracing_disabled(True)


async def main():
    async with MCPServerStdio({"command": sys.executable, "args": ["server.py"]}) as server:
        agent = agents.Agent(name="shopper", model="m", mcp_servers=[server])
        print((await agents.Runner.run(agent, "Shop.")).final_output)


asyncio.run(main())
"""


def shop(request):
    wanted = ["tea", "milk"][len(request.results) :]
    return Call("add", {"item": wanted[0]}) if wanted else request.results[-1]


def test_a_fork_has_the_servers_state_and_a_replay_stays_frozen(retake, model):
    model.rule = shop
    (retake.cwd / "server.py").write_text(SERVER)
    (retake.cwd / "agent.py").write_text(AGENT)
    retake.record(sys.executable, "agent.py")
    assert "runs again" not in retake.run("replay", "run.retake", "--yes").stderr
    step = retake.steps(kind="tool")[1]["step"]
    fork = retake.run("fork", "run.retake", step, "--args", '{"item": "eggs"}', "--yes")
    assert "tea and eggs" in fork.stdout
