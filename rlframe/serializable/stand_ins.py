"""Stand-ins: what a Serializable hands to `pickle` and `deepcopy` in place of a value that needs a saver."""

import copy
import copyreg
import operator
import weakref
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from rlframe.serializable.table import Reduction, blank_object, padded


class SavesItself:
    """Marks objects that answer for their own contents, so that their owners need not look inside."""


class StandIn:
    """Takes the place of `original`, and is saved or copied as `reduce()` describes."""

    _in_use: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def __init__(self, original: object, reduce: Callable[[], Reduction]) -> None:
        self.original = original
        self.reduce = reduce

    @classmethod
    def shared(cls, original: object, reduce: Callable[[], Reduction]) -> Self:
        """The one stand-in for `original` while a pickler's memo keeps it alive, so that its holders share it."""
        stand_in = cls._in_use.setdefault(id(original), cls(original, reduce))
        stand_in.reduce = reduce  # Nothing that an earlier dump has found out is used.
        return stand_in

    def __reduce__(self) -> Reduction:
        make, args, state, items, pairs, set_state = padded(self.reduce())
        if make is copyreg.__newobj__:  # type: ignore[attr-defined]
            make = blank_object  # Pickle would insist that this object is of that class.
        elif make is copyreg.__newobj_ex__:  # type: ignore[attr-defined]
            make, args = operator.call, (make, *args)
        return make, args, state, items, pairs, set_state

    def __deepcopy__(self, memo: dict[int, Any]) -> object:
        if id(self.original) not in memo:
            memo.setdefault(id(memo), []).append(self.original)  # As deepcopy does, so that the id stays taken.
            reconstruct(self.original, self.reduce(), memo)
        return memo[id(self.original)]


class Compact(StandIn):
    """Stands in for an array that would pickle well, but that `reduce()` describes in fewer bytes."""

    original: np.ndarray


class PartlyFilled(Compact):
    """Stands in for a preallocated array of which only the first `rows` are worth saving."""

    def __init__(self, array: np.ndarray, rows: int) -> None:
        super().__init__(array, lambda: (pad_rows, (array[:rows], len(array))))
        self.rows = rows


def pad_rows(filled: np.ndarray, length: int) -> np.ndarray:
    """`filled`, followed by zeros up to `length` rows."""
    if len(filled) == length and filled.flags.writeable:
        return filled
    array = np.zeros((length, *filled.shape[1:]), filled.dtype)
    array[: len(filled)] = filled
    return array


def reconstruct(original: object, reduction: Reduction, memo: dict[int, Any] | None) -> Any:
    """What loading `reduction` would give. With deepcopy's `memo` its parts are copied, and without it shared."""

    def copied(part: Any) -> Any:
        return part if memo is None else copy.deepcopy(part, memo)

    make, args, state, items, pairs, set_state = padded(reduction)
    new = make(*map(copied, args))
    if memo is not None and memo.setdefault(id(original), new) is not new:
        return memo[id(original)]  # Its arguments led back to it.
    if state is not None:
        (set_state or _set_state)(new, copied(state))
    for item in items or ():
        new.append(copied(item))
    for key, item in pairs or ():
        new[copied(key)] = copied(item)
    return new


def _set_state(obj: Any, state: Any) -> None:
    if hasattr(type(obj), "__setstate__"):
        obj.__setstate__(state)
        return
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    if in_dict:
        vars(obj).update(in_dict)
    for name, value in (in_slots or {}).items():
        setattr(obj, name, value)
