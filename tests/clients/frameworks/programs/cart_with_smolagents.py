from broker import MODEL, TASK, finish, log
from smolagents import CodeAgent, OpenAIModel, tool


@tool
def add(cart: list, item: str) -> str:
    """Adds an item.

    Args:
        cart: The items so far.
        item: What to add.
    """
    log(f"add {item}")
    cart.append(item)
    return "added"


finish(CodeAgent([add], OpenAIModel(MODEL), verbosity_level=-1).run(TASK))
