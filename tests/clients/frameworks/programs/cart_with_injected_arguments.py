from typing import Annotated

import cart
from broker import MODEL, TASK, finish
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import InjectedState, create_react_agent
from langgraph.prebuilt.chat_agent_executor import AgentState


class State(AgentState):
    cart: cart.Cart


def add(item: str, state: Annotated[dict, InjectedState]) -> str:
    """Adds an item."""
    return cart.add(state["cart"], item)


def checkout(basket: Annotated[cart.Cart, InjectedState("cart")]) -> str:
    """Pays."""
    return cart.checkout(basket)


agent = create_react_agent(ChatOpenAI(model=MODEL), [add, checkout], state_schema=State)
end = agent.invoke({"messages": [("user", TASK)], "cart": cart.Cart()})
finish(end["messages"][-1].content)
