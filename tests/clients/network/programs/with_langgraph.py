"""The refund is made by a node, which is no tool."""

from typing import TypedDict

from agent import TASK, act, ask
from langgraph.graph import START, StateGraph


class State(TypedDict):
    messages: list


def node(step):
    return lambda state: {"messages": step(state["messages"])}


steps = [("plan", node(ask)), ("pay", node(act)), ("answer", node(ask))]
graph = StateGraph(State).add_sequence(steps).add_edge(START, "plan").compile()
print(graph.invoke({"messages": [TASK]})["messages"][-1]["content"])
