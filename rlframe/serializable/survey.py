"""Finding out, once per object, what in a Serializable's attributes needs a saver or cannot be saved at all.

`save` has a pickler of its own, which applies the savers as it goes. `pickle` and `deepcopy` know nothing of them, so a
Serializable hands those a stand-in for each such value, and for each plain object or container on the way to it.
"""

import collections
import dataclasses
import enum
import functools
import importlib
import types
import weakref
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


class Purpose(enum.Enum):
    """Who asks."""

    CONSTRUCTING = enum.auto()
    PICKLING = enum.auto()
    COPYING = enum.auto()
    SAVING = enum.auto()


@dataclasses.dataclass(slots=True)
class _Node:
    value: Any
    flags: int = 0
    reduction: Reduction | None = None
    holders: list[tuple["_Node", int]] = dataclasses.field(default_factory=list)  # Each with the flags that reach it.


class Survey:
    """What is known of the plain objects in one dump. It does not look into Serializables, which do so themselves."""

    def __init__(self, purpose: Purpose, trusted: Iterable[object] = ()) -> None:
        self.purpose = purpose
        self.owners: set[int] = set()
        self._nodes = {id(value): _Node(value) for value in trusted}

    def flags(self, value: object) -> int:
        """Which of NEEDS_SAVER, IN_CLOSURE and UNSAVABLE hold for `value`."""
        if _is_leaf(value):
            return 0
        if id(value) not in self._nodes:
            self._explore(value)
        return self._nodes[id(value)].flags

    def portable(self, value: object) -> object:
        """`value`, or a stand-in if it needs one."""
        if type(value) is types.ModuleType or self.flags(value) & NEEDS_SAVER:
            return StandIn.of(value, functools.partial(self._reduce, value))
        return value

    def __len__(self) -> int:
        return len(self._nodes)

    def _explore(self, value: object) -> None:
        waiting = collections.deque([self._nodes.setdefault(id(value), _Node(value))])
        while waiting:
            node = waiting.pop()
            for part, reaching in self._parts(node):
                if not _is_leaf(part):
                    if id(part) not in self._nodes:
                        # Arrays come last: a view is recognised only once its owner has been met.
                        add = waiting.appendleft if type(part) is np.ndarray else waiting.append
                        add(self._nodes.setdefault(id(part), _Node(part)))
                    child = self._nodes[id(part)]
                    child.holders.append((node, reaching))
                    _mark(node, child.flags & reaching)

    def _parts(self, node: _Node) -> Iterator[tuple[object, int]]:
        value = node.value
        if type(value) in CONTAINERS:
            return ((part, _ALL) for _, part in graph.contents(value))
        try:
            node.reduction, by_saver = self._reduction(value)
        except Exception:
            _mark(node, UNSAVABLE)
        if node.reduction is None:
            return iter(())
        _mark(node, NEEDS_SAVER if by_saver else 0)
        if type(value) is not types.FunctionType:
            return ((part, _ALL) for _, part in graph.parts(node.reduction))
        # Its globals are not copied, so what they need is of no concern.
        return iter([(node.reduction[2], UNSAVABLE), *((part, _ALL) for part in graph.captured(value).values())])

    def _reduction(self, value: Any) -> tuple[Reduction | None, bool]:
        """The reduction of `value`, or None if there is no need to look inside, and whether a saver gave it."""
        if type(value) is np.ndarray and not value.dtype.hasobject:
            view = table.view_of(value)
            return view and graph.listed(view.reduction), True
        if type(value) is types.ModuleType and self.purpose is not Purpose.COPYING:
            return None, False  # cloudpickle takes it, so its plain holders are left as they are.
        saver = table.saver_for(value)
        if saver and (saver.everywhere or self.purpose is Purpose.SAVING):
            found_by_pickle = saver is table.LENT and self.purpose is not Purpose.COPYING
            if found_by_pickle or (saver.costly and self.purpose is Purpose.CONSTRUCTING):
                return None, False
            if reduction := saver.reduce(value):
                return graph.listed(reduction), True
        reduction = None if graph.is_bulk_data(value) else graph.own_reduction(value)
        return reduction and graph.listed(reduction), False

    def _reduce(self, value: Any) -> Reduction:
        """Reduce `value` as a pickler would, with stand-ins for its parts."""
        portable = self.portable
        if type(value) is types.FunctionType:
            cells = {index: portable(part) for index, part in graph.captured(value).items()}
            return with_empty_cells, (with_empty_cells(value),), cells, None, None, fill_cells
        if type(value) is dict:
            return dict, (), None, None, ((portable(key), portable(item)) for key, item in value.items())
        if type(value) is list:
            return list, (), None, map(portable, value)
        if type(value) in CONTAINERS:
            return type(value), (list(map(portable, value)),)
        if type(value) is types.ModuleType:
            return importlib.import_module, (value.__name__,)
        node = self._nodes.get(id(value), _Node(value))
        # The survey's reduction serves once: a later dump through the same stand-in must not get the old state.
        reduction, node.reduction = node.reduction or self._reduction(value)[0], None
        assert reduction is not None
        make, args, state, items, pairs, set_state = reduction
        if type(state) is dict:
            state = {name: portable(part) for name, part in state.items()}
        return (
            make,
            tuple(map(portable, args)),
            state if type(reduction[2]) is dict else portable(state),
            None if items is None else map(portable, items),
            None if pairs is None else ((portable(key), portable(item)) for key, item in pairs),
            set_state,
        )


class Asking(int):
    """A pickle protocol, for `__reduce_ex__`, that carries the survey of the dump which asks."""

    survey: Survey

    @classmethod
    def for_purpose(cls, purpose: Purpose) -> Self:
        """The protocol for a new dump."""
        protocol = cls(5)
        protocol.survey = Survey(purpose)
        return protocol


_latest: weakref.ref[Survey] | None = None


def survey_for(owner: object, protocol: int) -> Survey:
    """The survey of the dump that is reducing `owner`.

    Another library's pickler does not say who it is. Its memo keeps its survey alive while it runs, and no pickler
    reduces an object twice, so one that comes again belongs to a new dump.
    """
    global _latest
    if isinstance(protocol, Asking):
        return protocol.survey
    survey = _latest() if _latest else None
    if survey is None or id(owner) in survey.owners:
        survey = Survey(Purpose.PICKLING)
        _latest = weakref.ref(survey)
    survey.owners.add(id(owner))
    return survey


def forget_survey() -> None:
    """After an error, whose traceback keeps the dump's survey alive while the user mends the cause."""
    global _latest
    _latest = None


def with_empty_cells(function: types.FunctionType) -> types.FunctionType:
    """A copy of `function` that has captured nothing yet."""
    cells = tuple(types.CellType() for _ in function.__closure__ or ())
    new = types.FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__, cells)
    new.__kwdefaults__, new.__qualname__, new.__module__ = (
        function.__kwdefaults__,
        function.__qualname__,
        function.__module__,
    )
    vars(new).update(vars(function))
    return new


def fill_cells(function: types.FunctionType, values: dict[int, object]) -> None:
    """Give `function` its captured values."""
    for index, cell in enumerate(function.__closure__ or ()):
        if index in values:
            cell.cell_contents = values[index]


def _is_leaf(value: object) -> bool:
    cls = type(value)
    if cls in ATOMS:
        return True
    if cls is np.ndarray:
        return value.base is None and not value.dtype.hasobject  # type: ignore[attr-defined]
    return issubclass(cls, SavesItself | StandIn) or graph.has_a_name(value)


def _mark(node: _Node, flags: int) -> None:
    """Add `flags` to `node`, and pass them on to all that holds it."""
    waiting = [(node, flags)]
    while waiting:
        node, flags = waiting.pop()
        if flags & NEEDS_SAVER and type(node.value) is types.FunctionType:
            flags |= IN_CLOSURE
        if flags & ~node.flags:
            node.flags |= flags
            waiting += [(holder, flags & reaching) for holder, reaching in node.holders]
