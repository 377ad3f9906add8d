import cart
from broker import MODEL, TASK, finish
from crewai import LLM, Agent, Crew, Task
from crewai.flow.flow import Flow, start
from crewai.tools import tool
from pydantic import BaseModel


class Cart(BaseModel):
    lines: list = []
    total: int = 0


class Shop(Flow[Cart]):
    @start()
    def sell(self):
        @tool
        def add(item: str) -> str:
            """Adds an item."""
            return cart.add(self.state, item)

        @tool
        def checkout() -> str:
            """Pays."""
            return cart.checkout(self.state)

        llm, tools = LLM(model=f"openai/{MODEL}"), [add, checkout]
        agent = Agent(role="shop", goal="Help.", backstory="You sell.", llm=llm, tools=tools)
        task = Task(description=TASK, expected_output="Text.", agent=agent)
        finish(Crew(agents=[agent], tasks=[task]).kickoff())


Shop().kickoff()
