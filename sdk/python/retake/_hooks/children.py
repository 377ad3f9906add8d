"""A child process gets Retake's variables, even if the program chooses its whole environment."""

from __future__ import annotations

import functools
import os

from .. import _environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Where `env` is among the parameters of `Popen`.
_ENV = 10


def processes(module: Any) -> None:
    original = module.Popen.__init__

    @functools.wraps(original)
    def start(self: Any, /, *args: Any, **kwargs: Any) -> None:
        command = args[0] if args else kwargs.get("args")
        program = command[0] if isinstance(command, (list, tuple)) and command else command

        def completed(env: Any) -> dict[str, str]:
            return _environment.for_child(os.environ if env is None else env, str(program))

        if len(args) > _ENV:
            args = (*args[:_ENV], completed(args[_ENV]), *args[_ENV + 1 :])
        else:
            kwargs["env"] = completed(kwargs.get("env"))
        original(self, *args, **kwargs)

    module.Popen.__init__ = start
