"""Stand-ins: what is pickled in place of a value that pickle cannot take, or would take wrongly."""

import collections
import copyreg
import functools
import io
import operator
import pickle
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, Self

import cloudpickle
import numpy as np

from rlframe.serializable import resources

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, np.float64, np.random.Generator})
CONTAINERS = frozenset({list, tuple, dict, collections.deque, collections.OrderedDict, collections.defaultdict})


class SaveError(pickle.PicklingError, TypeError):
    """Something cannot be saved. The message names the class and the attribute."""


class SavesItself:
    """Marks objects that answer for their own contents, so that their owners need not look inside."""


class StandIn:
    """Pickles as the result of `reduce()`, and so loads as whatever that describes."""

    # A pickler's memo keeps a stand-in alive for one dump, in which all owners of an object then share it.
    _in_use: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def __init__(self, original: Any, reduce: Callable[[], tuple[Any, ...]]) -> None:
        self.original = original
        self.reduce = reduce

    @classmethod
    def of(cls, original: Any, reduce: Callable[[], tuple[Any, ...]]) -> Self:
        stand_in = cls._in_use.setdefault(id(original), cls(original, reduce))
        stand_in.reduce = reduce
        return stand_in

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reduce()


class PartlyFilled(StandIn):
    """Stands in for a preallocated array of which only the first `rows` are worth saving."""

    def __init__(self, array: np.ndarray, rows: int) -> None:
        super().__init__(array, lambda: (pad_rows, (array[:rows], len(array))))
        self.rows = rows


def pad_rows(filled: np.ndarray, length: int) -> np.ndarray:
    if len(filled) == length and filled.flags.writeable:
        return filled
    array = np.zeros((length, *filled.shape[1:]), filled.dtype)
    array[: len(filled)] = filled
    return array


def blank_object(cls: Any, *args: Any) -> Any:
    return cls.__new__(cls, *args)


Finder = Callable[[Any], StandIn | None]


_lenders: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def lend(owner: Any, part: Any) -> None:
    """Whoever else holds `part` pickles it by `owner`'s stand-in too, and so still shares it after a load."""
    _lenders[id(part)] = owner
    copyreg.pickle(type(part), _reduce_lent)


def _lent(value: Any) -> StandIn | None:
    owner = _lenders.get(id(value))
    return None if owner is None else owner._stand_in(value)


def _reduce_lent(value: Any) -> Any:
    stand_in = _lent(value)
    return value.__reduce_ex__(2) if stand_in is None else (operator.getitem, ((stand_in,), 0))


class Discard:
    """A file that keeps nothing, for trial runs of a pickler."""

    def write(self, data: Any) -> None:
        pass


def is_bulk_data(value: Any) -> bool:
    """Arrays and tensors always pickle, and are too large to try."""
    if type(value) is np.ndarray:
        return not value.dtype.hasobject
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def has_a_name(value: Any) -> bool:
    """Whether plain pickle would save `value` by its name."""
    return isinstance(value, type) or (isinstance(value, types.FunctionType) and "<" not in value.__qualname__)


class _Trial(cloudpickle.Pickler):
    """Pickles a value into nothing, to see whether that works and what in it needs a stand-in."""

    def __init__(self, find: Finder) -> None:
        super().__init__(Discard(), protocol=5)
        self.find = find
        self.needs_stand_ins = self.holds_resources = self.holds_lent = False

    def reducer_override(self, obj: Any) -> Any:
        if obj is int:
            return NotImplemented
        if resources.reducer(obj):
            self.needs_stand_ins = self.holds_resources = True
        elif _lent(obj):
            self.holds_lent = True
        elif self.find(obj):
            self.needs_stand_ins = True
        elif isinstance(obj, io.TextIOWrapper):  # cloudpickle would turn it into a StringIO.
            raise TypeError("a stream without a path cannot be opened again")
        elif not (isinstance(obj, SavesItself) or is_bulk_data(obj) or has_a_name(obj)):
            return super().reducer_override(obj)
        return int, ()


def portable(value: Any, find: Finder, _enclosing: tuple[int, ...] = ()) -> Any:
    """`value` if it pickles as it is, else a stand-in. `find` gives the owner's own stand-ins. Raises SaveError."""
    if type(value) in ATOMS or isinstance(value, StandIn):
        return value
    if stand_in := find(value) or _lent(value):
        return stand_in
    if isinstance(value, SavesItself) or is_bulk_data(value):
        return value
    if reducer := resources.reducer(value):
        return StandIn.of(value, functools.partial(reducer, value))
    trial = _Trial(find)
    try:
        trial.dump(value)
    except Exception as error:
        raise SaveError(str(error)) from error
    # Only deepcopy needs help to find a lent part, and it does not look into functions.
    if not (trial.needs_stand_ins or (trial.holds_lent and not isinstance(value, types.FunctionType))):
        return value
    if type(value) in CONTAINERS:
        for item in value.values() if isinstance(value, dict) else value:
            if id(item) not in _enclosing:
                portable(item, find, (*_enclosing, id(value)))
    elif trial.holds_resources:
        raise SaveError("it holds a lock or an open file")
    elif isinstance(value, types.FunctionType):
        raise SaveError("it captures a view into a simulation, and would get a detached copy")
    return StandIn.of(value, functools.partial(_reduce_holder, value, find))


def _reduce_holder(holder: Any, find: Finder) -> tuple[Any, ...]:
    """Reduce an object as pickle would, with stand-ins for its parts."""
    if type(holder) is tuple:
        return tuple, ([portable(item, find) for item in holder],)
    reduced: Any = (*holder.__reduce_ex__(2), None, None, None)
    make, args, state, items, pairs = reduced[:5]
    return (
        blank_object if make is copyreg.__newobj__ else make,  # type: ignore[attr-defined]
        tuple(portable(arg, find) for arg in args),
        portable(state, find),
        None if items is None else (portable(item, find) for item in items),
        None if pairs is None else ((key, portable(item, find)) for key, item in pairs),
    )
