"""Answers from a retriever: through its prompt, or with the argument `tool` through a tool."""

import sys

from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import create_retriever_tool
from langchain_openai import ChatOpenAI


class Policies(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [Document("Shipping is free."), Document("Refunds take 30 days.")]


model = ChatOpenAI(model="mock")
if sys.argv[1] == "tool":
    agent = create_agent(model, [create_retriever_tool(Policies(), "search", "Finds policies.")])
    print(agent.invoke({"messages": [("user", "Refunds?")]})["messages"][-1].text)
else:
    found = "\n".join(document.page_content for document in Policies().invoke("Refunds?"))
    print(model.invoke([("system", f"Use:\n{found}"), ("user", "Refunds?")]).text)
