"""Finding what in a Serializable's attributes needs a saver, or cannot be saved at all.

`save` has a pickler of its own, which applies the savers as it goes. `pickle` and `deepcopy` know nothing of them, so a
Serializable hands those a stand-in for each such value, and for each plain object or container on the way to it.
"""

import collections
import enum
import functools
import importlib
import types
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from rlframe.serializable import graph, table
from rlframe.serializable.stand_ins import SavesItself, StandIn
from rlframe.serializable.table import ATOMS, CONTAINERS, Reduction

NEEDS_SAVER = 1  # It holds a value that has a saver.
IN_CLOSURE = 2  # A function has captured that value. Plain pickle takes no closure, with a stand-in or without.
UNSAVABLE = 4
_ALL = NEEDS_SAVER | IN_CLOSURE | UNSAVABLE

Purpose = enum.Enum("Purpose", "CONSTRUCTING PICKLING COPYING SAVING")


class Search:
    """What one dump has found out about plain objects. It looks at each once, and not at all at the `trusted` ones."""

    def __init__(self, purpose: Purpose, trusted: Iterable[object] = ()) -> None:
        self.purpose = purpose
        self._seen = {id(value): value for value in trusted}
        self._flags: dict[int, int] = {}
        self._reductions: dict[int, Reduction] = {}
        self._holders = collections.defaultdict[int, list[tuple[object, int]]](list)  # With the flags that reach each.

    def flags(self, value: object) -> int:
        """Which of NEEDS_SAVER, IN_CLOSURE and UNSAVABLE hold for `value`."""
        if id(value) not in self._seen and _needs_search(value):
            # Views come last, because one is recognised only once its owner has been met.
            for array in [part for part in graph.walk(value, self._visit, self._seen) if type(part) is np.ndarray]:
                if view := table.view_of(array):
                    self._mark(array, NEEDS_SAVER | self.flags(view.owner))
        return self._flags.get(id(value), 0)

    def portable(self, value: object) -> object:
        """`value`, or a stand-in if it needs one."""
        if type(value) is types.ModuleType or self.flags(value) & NEEDS_SAVER:
            make = StandIn.shared if self.purpose is Purpose.PICKLING else StandIn
            return make(value, functools.partial(self._reduce, value))
        return value

    def _visit(self, value: Any) -> Iterator[object]:
        """The parts of `value`, whose flags it has from now on."""
        if type(value) in CONTAINERS:
            parts = graph.contents(value)
        else:
            try:
                reduction = self._reduction(value)
            except Exception:
                return self._mark(value, UNSAVABLE)
            if reduction is None:
                return
            self._reductions[id(value)], parts = reduction, graph.saved_parts(reduction)
            # A function's globals are not copied, so they need no stand-ins. A saver has its own way with a function.
            if type(value) is types.FunctionType and id(value) not in self._flags:
                self._link(value, reduction[2], UNSAVABLE)
                yield reduction[2]
                parts = graph.contents(graph.captured(value))
        for _, part in parts:
            if _needs_search(part):
                self._link(value, part, _ALL)
                yield part

    def _link(self, holder: object, part: object, reaching: int) -> None:
        self._holders[id(part)].append((holder, reaching))
        if id(part) in self._flags:
            self._mark(holder, self._flags[id(part)] & reaching)

    def _mark(self, value: object, flags: int) -> None:
        """Add `flags` to `value`, and pass them on to all that holds it."""
        waiting = [(value, flags)]
        while waiting:
            value, flags = waiting.pop()
            if flags & NEEDS_SAVER and type(value) is types.FunctionType:
                flags |= IN_CLOSURE
            if flags & ~(known := self._flags.get(id(value), 0)):
                self._flags[id(value)] = known | flags
                waiting += [(holder, flags & reaching) for holder, reaching in self._holders[id(value)]]

    def _reduction(self, value: Any) -> Reduction | None:
        """How `value` is saved, or None if there is no need to look inside. If a saver does it, that is marked."""
        if type(value) is types.ModuleType and self.purpose is not Purpose.COPYING:
            return None  # cloudpickle takes it, so its plain holders are left as they are.
        saver = None if type(value) is np.ndarray else table.saver_for(value)
        if saver and (saver.everywhere or self.purpose is Purpose.SAVING):
            found_by_pickle = saver is table.LENT and self.purpose is not Purpose.COPYING
            if found_by_pickle or (saver.costly and self.purpose is Purpose.CONSTRUCTING):
                return None
            if reduction := saver.reduce(value):
                self._mark(value, NEEDS_SAVER)
                return graph.listed(reduction)
        return None if graph.is_bulk_data(value) else graph.own_reduction(value)

    def _reduce(self, value: Any) -> Reduction:
        """Reduce `value` as a pickler would, with stand-ins for its parts."""
        portable = self.portable
        if type(value) is types.FunctionType:
            cells = {index: portable(part) for index, part in graph.captured(value).items()}
            return graph.with_empty_cells, (graph.with_empty_cells(value),), cells, None, None, graph.fill_cells
        if type(value) is types.ModuleType:
            return importlib.import_module, (value.__name__,)
        reduction: Any
        if type(value) is dict:
            reduction = dict, (), None, None, value.items()
        elif type(value) is list:
            reduction = list, (), None, value
        elif type(value) in CONTAINERS:
            return type(value), (list(map(portable, value)),)
        elif type(value) is types.MethodType and getattr(value.__self__, getattr(value, "__name__", ""), None) == value:
            reduction = value.__reduce__()  # Pickle cannot name the class of methods, as cloudpickle does.
        elif type(value) is np.ndarray and (view := table.view_of(value)):
            reduction = view.reduction
        else:
            reduction = self._reductions.pop(id(value), None) or self._reduction(value)
        make, args, state, items, pairs, set_state = table.padded(reduction)
        return (
            make,
            tuple(map(portable, args)),
            {name: portable(part) for name, part in state.items()} if type(state) is dict else portable(state),
            None if items is None else map(portable, items),
            None if pairs is None else ((portable(key), portable(item)) for key, item in pairs),
            set_state,
        )


def _needs_search(value: Any) -> bool:
    """A Serializable searches its own attributes, and an array that owns its numbers needs no saver."""
    if type(value) is np.ndarray:
        return value.base is not None or value.dtype.hasobject
    return not (type(value) in ATOMS or issubclass(type(value), (SavesItself, StandIn)) or graph.is_definition(value))


class SearchProtocol(int):
    """Pickle's protocol 5, with which `save` and `deepcopy` pass their search through any `__reduce_ex__`."""

    search: Search

    def __new__(cls, purpose: Purpose) -> Self:
        protocol = super().__new__(cls, 5)
        protocol.search = Search(purpose)
        return protocol
