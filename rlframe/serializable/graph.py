"""The walk over an object graph, and the two ways to list an object's parts: as it is saved, and as it is in memory."""

import collections
import contextlib
import gc
import io
import logging
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import cloudpickle
import numpy as np

from rlframe.core import annotated
from rlframe.serializable.table import ATOMS, CONTAINERS, Reduction, padded

Label: TypeAlias = tuple[str, object] | None
"""How a part is reached from its holder: a format such as ".{}" with its value. None if users cannot spell it."""

ATTRIBUTE, ITEM = ".{}", "[{!r}]"

_SHARED_BY_ALL = (type, types.ModuleType, types.CodeType, logging.Logger)


def walk(
    root: object, parts: Callable[[Any], Iterable[object]], seen: dict[int, object] | None = None
) -> Iterator[object]:
    """`root` and all that `parts` leads to from there, each once and the nearest first. Leaves are left out.

    So are the objects in `seen`, to which the walk adds those that it meets. That keeps their ids taken.
    """
    seen = {} if seen is None else seen
    seen[id(root)] = root
    waiting = collections.deque([root])
    while waiting:
        yield (value := waiting.popleft())
        for part in parts(value):
            if id(part) not in seen and not is_leaf(part):
                seen[id(part)] = part
                waiting.append(part)


def is_leaf(value: Any) -> bool:
    """Whether `value` is a number, a text or the like, or a class or function that any process can import."""
    return type(value) in ATOMS or (has_a_name(value) and value.__module__ != "__main__")


def has_a_name(value: Any) -> bool:
    """Whether `value` is a class or a function that its module has under its name."""
    if not issubclass(type(value), (type, types.FunctionType)):
        return False
    found: object = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def is_definition(value: object) -> bool:
    """Whether `value` is a part of the program, which copies share: a class, or a function that has a name."""
    return issubclass(type(value), type) or has_a_name(value)


def is_bulk_data(value: object) -> bool:
    """Whether `value` is an array of numbers or a tensor, which always pickle."""
    if type(value) is np.ndarray:
        return not value.dtype.hasobject
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(type(value), torch.Tensor)


def referenced(root: object, avoiding: Iterable[object]) -> Iterator[object]:
    """All that `root` keeps alive, whether it pickles or not. Modules, classes and their like are left out."""
    return walk(root, parts_in_memory, {id(value): value for value in avoiding})


def parts_in_memory(value: Any) -> list[object]:
    """What `value` itself refers to, other than modules, their globals, classes and loggers."""
    if type(value) is types.FunctionType:
        found = [*captured(value).values(), value.__defaults__, value.__kwdefaults__, vars(value)]
    elif type(value) in CONTAINERS:
        found = [item for _, item in contents(value)]
    else:
        found = gc.get_referents(value)
    return [p for p in found if not (issubclass(type(p), _SHARED_BY_ALL) or (type(p) is dict and "__builtins__" in p))]


def contents(container: Any) -> Iterator[tuple[Label, object]]:
    """What a built-in container holds, or nothing if that is all numbers and text."""
    if type(container) is dict:
        if not ATOMS.issuperset(map(type, container)):
            yield from ((None, key) for key in container)
        if not ATOMS.issuperset(map(type, container.values())):
            yield from (((ITEM, key), item) for key, item in container.items())
    elif not ATOMS.issuperset(map(type, container)):
        ordered = type(container) in (list, tuple)
        yield from (((ITEM, index) if ordered else None, item) for index, item in enumerate(container))


def saved_parts(reduction: Reduction) -> Iterator[tuple[Label, object]]:
    """What a `listed` reduction holds."""
    make, args, state, items, pairs, set_state = reduction
    halves = state if type(state) is tuple and len(state) == 2 else (state,)  # The second holds the slots.
    for half in halves:
        if type(half) is dict:
            yield from (((ATTRIBUTE, name), value) for name, value in half.items())
        else:
            yield None, half
    yield from contents(items or ())
    for key, item in pairs or ():
        yield from ((None, key), ((ITEM, key), item))
    yield from ((None, part) for part in (make, *args, set_state))


def listed(reduction: object) -> Reduction | None:
    """`reduction` with all six entries, and lists for its iterators. None for an object that is saved by its name."""
    if not isinstance(reduction, tuple):
        return None
    make, args, state, items, pairs, set_state = padded(reduction)
    return make, args, state, items and list(items), pairs and list(pairs), set_state


class FunctionPickler(cloudpickle.Pickler):
    """cloudpickle, which also saves a function whose annotations it cannot read."""

    def reducer_override(self, obj: Any) -> Any:
        try:
            return super().reducer_override(obj)
        except NameError:
            if type(obj) is not types.FunctionType:
                raise
            return super().reducer_override(annotated.readable(obj))


def own_reduction(value: Any, protocol: int = 4) -> Reduction | None:
    """How cloudpickle takes `value` apart, `listed`. Raises if it cannot."""
    if issubclass(type(value), (type, types.FunctionType)):
        return listed(FunctionPickler(io.BytesIO()).reducer_override(value))
    reduce = cloudpickle.Pickler.dispatch_table.get(type(value))
    return listed(reduce(value) if reduce else value.__reduce_ex__(protocol))


def captured(function: types.FunctionType) -> dict[int, object]:
    """The values in a function's closure, by the position of their cells."""
    found = {}
    for index, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            found[index] = cell.cell_contents
    return found


def with_empty_cells(function: types.FunctionType) -> types.FunctionType:
    """A copy of `function` that has captured nothing yet."""
    cells = tuple(types.CellType() for _ in function.__closure__ or ())
    new = types.FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__, cells)
    for name in ("__kwdefaults__", "__qualname__", "__module__"):
        setattr(new, name, getattr(function, name))
    vars(new).update(vars(function))
    return new


def fill_cells(function: types.FunctionType, values: dict[int, object]) -> None:
    """Give `function` its captured values."""
    for index, cell in enumerate(function.__closure__ or ()):
        if index in values:
            cell.cell_contents = values[index]
