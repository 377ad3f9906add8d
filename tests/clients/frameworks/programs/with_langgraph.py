import asyncio
from typing import Annotated

from broker import MODE, MODEL, TASK, TOOLS, TRADER, finish, log
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command


class State(MessagesState):
    limit: int
    ticker: str
    api_key: str


def lookup(company: str, call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Finds a ticker and keeps it in the state."""
    log(f"lookup {company}")
    return Command(
        update={"ticker": "AAPL", "messages": [ToolMessage("AAPL", tool_call_id=call_id)]}
    )


tools = [lookup, *TOOLS[1:]] if MODE == "state" else TOOLS
model = ChatOpenAI(model=MODEL).bind_tools(tools)


def trader(state):
    return {"messages": [model.invoke([("system", TRADER), *state["messages"]])]}


async def trader_async(state):
    return {"messages": [await model.ainvoke([("system", TRADER), *state["messages"]])]}


graph = StateGraph(State)
graph.add_node("plan", lambda state: {"limit": 1})
graph.add_node("trader", trader_async if MODE == "async" else trader)
graph.add_node("tools", ToolNode(tools, handle_tool_errors=(KeyError,)))
graph.add_edge(START, "plan")
graph.add_conditional_edges("plan", lambda state: "trader" if state["limit"] else END)
graph.add_conditional_edges("trader", tools_condition)
graph.add_edge("tools", "trader")
app, start = graph.compile(), {"messages": [("user", TASK)], "api_key": "hunter2"}
end = asyncio.run(app.ainvoke(start)) if MODE == "async" else app.invoke(start)
results = [message.content for message in end["messages"] if message.type == "tool"]
state = {"limit": end["limit"], "ticker": end.get("ticker")}
finish(end["messages"][-1].content, state if MODE == "state" else results)
