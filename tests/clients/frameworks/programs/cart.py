"""A cart that one tool fills and another reads, for the programs named cart_with_*."""

from dataclasses import dataclass, field

from broker import log


@dataclass
class Line:
    item: str
    count: int = 1


@dataclass
class Cart:
    lines: list = field(default_factory=list)
    total: int = 0


def add(cart, item):
    log(f"add {item}")
    cart.lines.append(Line(item))
    cart.total += len(item)
    return "added"


def checkout(cart):
    log("checkout")
    return f"{'+'.join(line.item for line in cart.lines)} for {cart.total}"
