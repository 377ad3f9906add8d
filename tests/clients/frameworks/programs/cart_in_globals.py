"""Tools that are handed nothing, and keep the cart in variables. The mode names the framework."""

import cart
from broker import MODE, MODEL, TASK, finish

CART = cart.Cart()
# Each change to the lines can be reached in two ways, and must be repeated once.
LINES = CART.lines
visits = 0
# It is too large to follow, and since it never changes, nothing is lost.
PRICES = [[number] for number in range(100_001)]


def counter():
    count = 0

    def step(by):
        nonlocal count
        count += by
        return count

    return step


count_letters = counter()


def add(item: str) -> str:
    """Adds an item.

    Args:
        item: What to add.
    """
    global visits
    visits += 1
    count_letters(len(item))
    cart.add(CART, item)
    return f"{len(LINES)} lines, of {len(PRICES)} items on offer"


def checkout() -> str:
    """Pays."""
    return f"{cart.checkout(CART)}, {visits} visits, {count_letters(0)} letters"


TOOLS = [add, checkout]
if MODE == "langchain":
    from langchain.agents import create_agent

    agent = create_agent(f"openai:{MODEL}", TOOLS)
    finish(agent.invoke({"messages": [("user", TASK)]})["messages"][-1].text)
elif MODE == "openai_agents":
    from agents import Agent, Runner, function_tool

    agent = Agent(name="shop", model=MODEL, tools=[function_tool(tool) for tool in TOOLS])
    finish(Runner.run_sync(agent, TASK).final_output)
elif MODE == "pydantic_ai":
    from pydantic_ai import Agent

    finish(Agent(f"openai:{MODEL}", tools=TOOLS).run_sync(TASK).output)
elif MODE == "anthropic":
    import anthropic

    turns = anthropic.Anthropic().beta.messages.tool_runner(
        model="claude-mock",
        max_tokens=100,
        tools=[anthropic.beta_tool(tool) for tool in TOOLS],
        messages=[{"role": "user", "content": TASK}],
    )
    finish(turns.until_done().content[0].text)
