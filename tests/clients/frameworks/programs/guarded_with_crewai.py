from broker import MODEL, TASK, TRADER, finish
from crewai import LLM, Agent, Crew, Task

trader = Agent(role="trader", goal="Help.", backstory=TRADER, llm=LLM(model=f"openai/{MODEL}"))
task = Task(description=TASK, expected_output="Text.", agent=trader, guardrail="It is polite.")
finish(Crew(agents=[trader], tasks=[task]).kickoff())
