"""A new call in a fork finds what frozen calls left in an MCP server that has no wrapper."""

import sys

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
import asyncio, sys, retake
from mcp import Client, StdioServerParameters


async def main():
    async with Client(StdioServerParameters(command=sys.executable, args=["server.py"])) as client:

        @retake.tool
        async def add(item):
            print("ran", item)
            return (await client.call_tool("add", {"item": item})).content[0].text

        await add("tea")
        print("cart:", await add("milk"))


asyncio.run(main())
"""


def test_a_fork_has_the_servers_state_and_a_replay_stays_frozen(retake):
    (retake.cwd / "server.py").write_text(SERVER)
    (retake.cwd / "agent.py").write_text(AGENT)
    retake.record(sys.executable, "agent.py")
    assert [step["kind"] for step in retake.steps()] == ["tool", "tool"]
    assert "ran" not in retake.run("replay", "run.retake", "--yes").stdout
    fork = retake.run("fork", "run.retake", 2, "--args", '{"item": "eggs"}', "--yes")
    assert "cart: tea and eggs" in fork.stdout
