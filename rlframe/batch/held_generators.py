"""Members that hold the generator behind `np.random` or `random`, as a SciPy distribution does.

Inside a member that generator gives the member's own stream. A pickle turns it into a copy, which all members would
share. So a group is saved with the generators that it holds, and once loaded swaps their copies for this process's.
"""

import contextlib
import types
from collections.abc import Iterable
from typing import Any, TypeVar

from rlframe.core.checks import warn
from rlframe.core.randomness import GLOBAL_GENERATORS
from rlframe.serializable import graph
from rlframe.serializable.graph import fill_cells

K = TypeVar("K")

METHODS = (types.MethodType, types.BuiltinMethodType)


def held_by(group: object) -> dict[str, object]:
    """The global generators that `group` leads to, by their modules' names."""
    reached = set(map(id, graph.referenced(group, ())))
    return {name: generator for name, generator in GLOBAL_GENERATORS.items() if id(generator) in reached}


def rejoin(group: object, loaded: dict[str, object]) -> None:
    """Put the global generators where `group` has their `loaded` copies. Warns of a copy that is out of reach."""
    for name, copy in loaded.items():
        if copy is GLOBAL_GENERATORS[name]:
            continue
        for holder in list(graph.referenced(group, ())):
            _swap(holder, copy, GLOBAL_GENERATORS[name])
        if any(part is copy for part in graph.referenced(group, ())):
            warn(
                f"Members of this batch held the generator behind {name} where it cannot be put back, such as in a "
                "tuple. They now share a copy, so their numbers differ from the saved batch's. Keep it in an "
                "attribute, or draw from self.rng."
            )


def _swap(holder: object, copy: object, generator: object) -> None:
    """Change what `holder` itself holds: its items, its attributes, or what it has captured."""
    if type(holder) is types.FunctionType:
        fill_cells(holder, _changes(graph.captured(holder).items(), copy, generator))
    elif type(holder) is list:
        for index, value in _changes(enumerate(holder), copy, generator).items():
            holder[index] = value
    else:
        with contextlib.suppress(AttributeError):
            entries = holder if type(holder) is dict else object.__getattribute__(holder, "__dict__")
            if type(entries) is dict:
                entries.update(_changes(entries.items(), copy, generator))


def _changes(entries: Iterable[tuple[K, Any]], copy: object, generator: object) -> dict[K, object]:
    """The new values of the `entries` that are `copy`, or one of its methods."""
    return {
        key: generator if value is copy else getattr(generator, value.__name__)
        for key, value in entries
        if value is copy or (type(value) in METHODS and value.__self__ is copy)
    }
