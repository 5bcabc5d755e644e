"""The parts of an object, as a pickler would find them."""

import collections
import contextlib
import gc
import io
import logging
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import cloudpickle
import numpy as np

from rlframe.core import annotated
from rlframe.serializable.stand_ins import padded
from rlframe.serializable.table import ATOMS, CONTAINERS, Reduction

Label: TypeAlias = tuple[str, object] | None
"""How a part is reached from its holder: a format such as ".{}" with its value. None if users cannot spell it."""

ATTRIBUTE, ITEM = ".{}", "[{!r}]"

_SHARED_BY_ALL = (type, types.ModuleType, types.CodeType, logging.Logger)


class FunctionPickler(cloudpickle.Pickler):
    """cloudpickle, which also saves a function whose annotations it cannot read."""

    def reducer_override(self, obj: Any) -> Any:
        try:
            return super().reducer_override(obj)
        except NameError:
            if type(obj) is not types.FunctionType:
                raise
            return super().reducer_override(annotated.readable(obj))


def is_bulk_data(value: object) -> bool:
    """Whether `value` is an array of numbers or a tensor, which always pickle."""
    if type(value) is np.ndarray:
        return not value.dtype.hasobject
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(type(value), torch.Tensor)


def has_a_name(value: object) -> bool:
    """Whether `value` is a class, or a function that plain pickle would save by its name."""
    if type(value) is not types.FunctionType:
        return issubclass(type(value), type)
    found: object = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def own_reduction(value: Any) -> Reduction | None:
    """How cloudpickle takes `value` apart, or None if it saves only its name. Raises if it cannot."""
    if type(value) is types.FunctionType:
        reduced = FunctionPickler(io.BytesIO()).reducer_override(value)
    elif type(value) in cloudpickle.Pickler.dispatch_table:
        reduced = cloudpickle.Pickler.dispatch_table[type(value)](value)
    else:
        reduced = value.__reduce_ex__(4)
    return reduced if isinstance(reduced, tuple) else None


def listed(reduction: Reduction) -> Reduction:
    """`reduction` with all six entries, and lists for its iterators, so that it can be read twice."""
    make, args, state, items, pairs, set_state = padded(reduction)
    return make, args, state, items and list(items), pairs and list(pairs), set_state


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


def parts(reduction: Reduction) -> Iterator[tuple[Label, object]]:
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


def captured(function: types.FunctionType) -> dict[int, object]:
    """The values in a function's closure, by the position of their cells."""
    found = {}
    for index, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            found[index] = cell.cell_contents
    return found


def referenced(start: object, avoiding: Iterable[object]) -> Iterator[object]:
    """All that `start` keeps alive, whether it pickles or not. Modules, classes and their like are not entered."""
    seen = {id(start), *map(id, avoiding)}
    queue = collections.deque([start])
    while queue:
        yield (value := queue.popleft())
        if type(value) is types.FunctionType:
            found = [*captured(value).values(), value.__defaults__, value.__kwdefaults__, vars(value)]
        elif type(value) in CONTAINERS:
            found = [item for _, item in contents(value)]
        else:
            found = gc.get_referents(value)
        for part in found:
            if id(part) not in seen and type(part) not in ATOMS and not _is_shared_by_all(part):
                seen.add(id(part))
                queue.append(part)


def _is_shared_by_all(value: object) -> bool:
    return issubclass(type(value), _SHARED_BY_ALL) or (type(value) is dict and "__builtins__" in value)
