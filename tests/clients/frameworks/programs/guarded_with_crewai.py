from broker import MODE, MODEL, TASK, TRADER, finish
from crewai import LLM, Agent, Crew, Memory, Task

llm = LLM(model=f"openai/{MODEL}")
trader = Agent(role="trader", goal="Help.", backstory=TRADER, llm=llm)
guardrail = "It is polite." if MODE == "output" else None
task = Task(description=TASK, expected_output="Text.", agent=trader, guardrail=guardrail)
memory = MODE == "memory" and Memory(llm=llm, embedder=lambda texts: [[1.0] for _ in texts])
finish(Crew(agents=[trader], tasks=[task], memory=memory).kickoff())
