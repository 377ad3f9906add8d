from broker import MODE, MODEL, TASK, TRADER, finish
from langchain.agents import create_agent
from langchain.agents.middleware import after_agent
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model=MODEL)


@after_agent
def safety(state, runtime):
    reply = state["messages"][-1]
    if model.invoke([("system", "You guard."), ("user", reply.content)]).content != "Block.":
        return None
    if MODE == "append":
        return {"messages": [("assistant", "Refused.")]}
    reply.content = "Refused."
    return None


agent = create_agent(model, system_prompt=TRADER, middleware=[safety])
finish(agent.invoke({"messages": [("user", TASK)]})["messages"][-1].content)
