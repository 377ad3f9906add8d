"""Reads the state that objects keep in C, where no field shows it, and leaves it as it is."""

from __future__ import annotations

import gc
import io
import os
import sys
import types
from typing import Any

from .._hooks import seeds
from . import objects

SUSPENDED = (types.GeneratorType, types.AsyncGeneratorType)


def _loaded(module: str, name: str) -> Any:
    """Gives the class, or no classes if the program has not imported it."""
    return getattr(sys.modules.get(module), "__dict__", {}).get(name, ())


def is_unseeded(value: Any) -> bool:
    """Whether it gives other random numbers in each run, so that no rerun can miss its state."""
    cls: type = type(value)
    if issubclass(cls, _loaded("random", "Random")):
        return seeds.is_unseeded(value)
    if issubclass(cls, _loaded("numpy.random", "RandomState")):
        value = value._bit_generator
    elif not issubclass(cls, _loaded("numpy.random", "BitGenerator")):
        return False
    entropy = getattr(value._seed_seq, "entropy", None)
    return isinstance(entropy, int) and entropy in seeds.numpy_entropies


def state_of(value: Any) -> list[Any]:
    """Numbers and bytes that change when the state does."""
    cls: type = type(value)
    if cls in (dict, list, tuple, set):
        return []
    for base in io.StringIO, io.BytesIO:
        if issubclass(cls, base):
            return [hash(base.getvalue(value)), base.tell(value)]
    if issubclass(cls, twister := _loaded("_random", "Random")):
        return [hash(twister.getstate(value)), getattr(value, "gauss_next", None)]
    if issubclass(cls, _loaded("numpy.random", "BitGenerator")):
        return _numbers_in(value.state)
    if issubclass(cls, _loaded("numpy.random", "RandomState")):
        return _numbers_in(value.get_state(legacy=False))
    if cls.__module__ in ("_hashlib", "_blake2") and hasattr(cls, "digest"):
        return [value.digest()]
    if issubclass(cls, SUSPENDED):
        frame = _frame_of(value)
        return [frame and frame.f_lasti]
    if cls in (io.TextIOWrapper, io.BufferedReader, io.FileIO):
        # What is written to a file is kept with the run's files.
        return [] if value.writable() else [_struct_of(value), _offset_in(value)]
    is_in_c = isinstance(objects.class_member(cls, "__next__"), types.WrapperDescriptorType)
    return [_struct_of(value)] if is_in_c and not objects.is_connection(cls) else []


def data_of_pandas(value: Any) -> list[Any] | None:
    """The cells and the labels of a table, without the caches that reading it fills."""
    if issubclass(type(value), _loaded("pandas", "Index")):
        return list(value.names)
    if not issubclass(type(value), _loaded("pandas.core.generic", "NDFrame")):
        return None
    cells = [block.values for block in value._mgr.blocks]
    return [*cells, *value._mgr.axes, value.attrs, vars(value).get("_name")]


def bytes_of(value: Any) -> memoryview:
    """Raises `TypeError` if it holds none."""
    # NumPy lends no buffer of dates.
    if issubclass(type(value), _loaded("numpy", "ndarray")) and value.dtype.kind in "mM":
        value = value.view("int64")
    return memoryview(value)


def is_live_process(value: Any) -> bool:
    """Whether it is a program that the tool can talk to, such as a shell that stays open."""
    if issubclass(type(value), _loaded("subprocess", "Popen")):
        return value.returncode is None and value.stdin is not None
    is_async = issubclass(type(value), _loaded("asyncio.subprocess", "Process"))
    return is_async and value.returncode is None and value.stdin is not None


def variables_of(generator: Any) -> list[Any]:
    """Its locals and the iterators of its loops. Before Python 3.11 its frame holds them."""
    holder = generator if sys.version_info >= (3, 11) else _frame_of(generator)
    return gc.get_referents(holder)


def _frame_of(generator: Any) -> Any:
    return generator.gi_frame if type(generator) is types.GeneratorType else generator.ag_frame


def _offset_in(file: Any) -> Any:
    """A text file's own `tell` fails once the program has iterated over it."""
    binary = file.buffer if type(file) is io.TextIOWrapper else file
    if type(binary) not in (io.BufferedReader, io.FileIO) or not binary.seekable():
        return None
    return binary.tell()


def _struct_of(iterator: Any) -> bytes:
    """The bytes of the object itself, after its reference count and its class.

    Most iterators have no way to say where they are, and Python 3.14 no longer copies them.
    """
    if sys.implementation.name != "cpython":
        return b""
    import ctypes

    # Python makes an object's dictionary on first use, which would look like a change.
    objects.attributes_of(iterator)
    header = object.__basicsize__
    return ctypes.string_at(id(iterator) + header, type(iterator).__basicsize__ - header)


def _numbers_in(state: Any) -> list[Any]:
    if isinstance(state, dict):
        return [number for member in state.values() for number in _numbers_in(member)]
    return [state.tobytes() if hasattr(state, "tobytes") else state]


def of_process() -> dict[str, list[Any]]:
    """The state that any code can change without naming it, by what it is called."""
    environment = dict(vars(os.environ).get("_data") or os.environ)
    states = {"os.environ": [hash(frozenset(environment.items()))], "the working folder": _folder()}
    for module, name in ("random", "_inst"), ("numpy.random.mtrand", "_rand"):
        generator = _loaded(module, name)
        is_seeded = generator != () and not is_unseeded(generator)
        state = state_of(generator) if is_seeded else []
        states[f"the generator of {module.removesuffix('.mtrand')}"] = state
    return states


def settings() -> dict[str, list[Any]]:
    """The settings that are changed by assignment, for those of their modules that are loaded."""
    states = {}
    if (options := _loaded("pandas._config.config", "_global_config")) != ():
        states["the options of pandas"] = [repr(options)]
    if (get_context := _loaded("decimal", "getcontext")) != ():
        states["the context of decimal"] = [get_context().prec, get_context().rounding]
    return states


def _folder() -> list[Any]:
    try:
        # `langgraph dev` makes `os.getcwd` fail on the event loop.
        return [sys.modules[os.name].getcwd()]
    except OSError:
        return []  # It has been deleted.
