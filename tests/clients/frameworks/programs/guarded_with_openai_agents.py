import asyncio

from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    OutputGuardrailTripwireTriggered,
    Runner,
    input_guardrail,
    output_guardrail,
)
from broker import MODE, MODEL, TASK, TRADER, finish

guard = Agent(name="guard", instructions="You guard.", model=MODEL)


async def check(context, agent, text):
    verdict = await Runner.run(guard, text)
    return GuardrailFunctionOutput(None, tripwire_triggered=verdict.final_output == "Block.")


async def main():
    trader = Agent(name="trader", instructions=TRADER, model=MODEL)
    if MODE == "output":
        trader.output_guardrails = [output_guardrail(check)]
    else:
        trader.input_guardrails = [input_guardrail(check)]
    try:
        finish((await Runner.run(trader, TASK)).final_output)
    except (InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered):
        finish("Refused.")


asyncio.run(main())
