"""The mode says where the cart is kept."""

import asyncio

import cart
from broker import MODE, MODEL, TASK, finish
from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime
from langchain_openai import ChatOpenAI
from langgraph.runtime import get_runtime
from langgraph.store.memory import InMemoryStore


class State(AgentState):
    cart: cart.Cart


def find(runtime):
    if MODE == "store":
        kept = runtime.store.get(("carts",), "ann")
        return kept.value["cart"] if kept else cart.Cart()
    if MODE == "configurable":
        return runtime.config["configurable"]["cart"]
    return runtime.state["cart"] if MODE == "state" else runtime.context


def add(item: str, runtime: ToolRuntime) -> str:
    """Adds an item."""
    found = find(runtime)
    if MODE == "store":
        runtime.store.put(("carts",), "ann", {"cart": found})
    return cart.add(found, item)


def checkout(runtime: ToolRuntime) -> str:
    """Pays."""
    return cart.checkout(find(runtime))


if MODE == "async":

    async def add(item: str) -> str:
        """Adds an item to a cart that it is not handed."""
        return cart.add(get_runtime().context, item)


agent = create_agent(
    ChatOpenAI(model=MODEL), [add, checkout], state_schema=State, store=InMemoryStore()
)
start = {"messages": [("user", TASK)], "cart": cart.Cart()}
options = {"config": {"configurable": {"cart": cart.Cart()}}, "context": cart.Cart()}
if MODE == "async":
    end = asyncio.run(agent.ainvoke(start, **options))
else:
    end = agent.invoke(start, **options)
finish(end["messages"][-1].text)
