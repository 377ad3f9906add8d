"""Notes which random generators the program has given no seed. Their state does not show that.

This runs at the start of most Python processes under Retake, so it imports next to nothing.
"""

from __future__ import annotations

import functools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MARK = "__retake_unseeded__"
# A generator beyond these is taken for a seeded one, which costs only running its tool again.
MAX_ENTROPIES = 10_000

# The seeds that NumPy took from the operating system.
numpy_entropies: set[int] = set()


def is_unseeded(generator: Any) -> bool:
    return bool(vars(generator).get(_MARK))


def standard(module: Any) -> None:
    cls = module.Random
    original_seed, original_setstate = cls.seed, cls.setstate

    @functools.wraps(original_seed)
    def seed(self: Any, a: Any = None, *args: Any, **kwargs: Any) -> None:
        original_seed(self, a, *args, **kwargs)
        vars(self)[_MARK] = a is None

    @functools.wraps(original_setstate)
    def setstate(self: Any, state: Any) -> None:
        original_setstate(self, state)
        vars(self)[_MARK] = False

    cls.seed, cls.setstate = seed, setstate
    # The module made its own generator, and bound these methods, before they were replaced.
    vars(module._inst)[_MARK] = True
    module.seed, module.setstate = module._inst.seed, module._inst.setstate


def numpy(module: Any) -> None:
    original = module.randbits

    def randbits(count: int) -> int:
        entropy: int = original(count)
        if len(numpy_entropies) < MAX_ENTROPIES:
            numpy_entropies.add(entropy)
        return entropy

    module.randbits = randbits
