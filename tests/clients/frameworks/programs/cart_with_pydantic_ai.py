import cart
from broker import MODE, MODEL, TASK, finish
from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry, RunContext


class Cart(BaseModel):
    lines: list = []
    total: int = 0


shop = Agent(f"openai:{MODEL}", deps_type=Cart, retries=3)


@shop.tool
def add(ctx: RunContext[Cart], item: str) -> str:
    added = cart.add(ctx.deps, item)
    if MODE == "raising":
        raise ModelRetry("It is in the cart, but the stock is low.")
    return added


@shop.tool
def checkout(ctx: RunContext[Cart]) -> str:
    return cart.checkout(ctx.deps)


finish(shop.run_sync(TASK, deps=Cart()).output)
