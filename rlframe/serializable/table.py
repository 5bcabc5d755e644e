"""The table of savers, for values that pickle refuses or gets wrong. The package `savers` fills in the usual ones."""

import copyreg
import dataclasses
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

T = TypeVar("T")

Reduction: TypeAlias = tuple[Any, ...]
"""What `__reduce__` returns: a function, its arguments, and optionally state, items, pairs and a state's setter."""

Reducer: TypeAlias = Callable[[Any], Reduction | None]
"""Returns None for a value that pickles well by itself."""

R = TypeVar("R", bound=Reducer)

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, np.float64, np.random.Generator})
CONTAINERS = frozenset({list, tuple, dict, set, frozenset})


@dataclasses.dataclass(frozen=True)
class Saver:
    """How the values of one type are saved."""

    reduce: Reducer
    costly: bool = False  # It is not called merely to see whether a new object could be saved.
    everywhere: bool = True  # False: only `save` applies it, and plain pickles follow Python's rules.


class Lender(Protocol):
    """An object that knows how to save parts of itself that others may hold too."""

    def reduce_part(self, part: object) -> Reduction | None: ...


class View(NamedTuple):
    """An array in memory that belongs to `owner`, and how to get the same array of the loaded owner."""

    owner: object
    reduction: Reduction


registered: dict[type, Reducer] = {}
"""Users' own savers."""

view_finders: list[Callable[[np.ndarray], View | None]] = []
"""Each is given arrays whose memory is not NumPy's, and knows one library's."""

_built_in: dict[tuple[str, str], Saver] = {}
_by_type: weakref.WeakKeyDictionary[type, Saver | None] = weakref.WeakKeyDictionary()
_lenders: weakref.WeakValueDictionary[int, Lender] = weakref.WeakValueDictionary()


def register_saver(cls: type[T], reduce: Callable[[T], Reduction]) -> None:
    """Say how values of a class that you do not own are saved, wherever they lie in an experiment.

    Args:
        cls: The class. Its subclasses are saved so too, unless they have a saver of their own.
        reduce: Takes a value and returns what `__reduce__` would: `(function, arguments)`, and optionally a state.
            Loading calls `function(*arguments)`, so the process that loads need not register anything.

    Raises:
        TypeError: If `cls` is a type that pickle saves by itself, such as `dict` or `numpy.ndarray`.
    """
    if not isinstance(cls, type) or not callable(reduce):
        raise TypeError(f"register_saver takes a class and a function, got {cls!r} and {reduce!r}")
    if cls in ATOMS | CONTAINERS | {object, type, bytearray, types.FunctionType, np.ndarray}:
        raise TypeError(f"{cls.__name__} is saved by pickle itself, and cannot have a saver")
    registered[cls] = reduce
    _by_type.clear()


def saves(*classes: str, costly: bool = False, everywhere: bool = True) -> Callable[[R], R]:
    """Declare a built-in saver for `classes`, each named "package.Class", so that nothing need be imported."""

    def declare(reduce: R) -> R:
        for name in classes:
            package, _, class_name = name.partition(".")
            _built_in[package, class_name] = Saver(reduce, costly, everywhere)
        _by_type.clear()
        return reduce

    return declare


def saver_for(value: object) -> Saver | None:
    """The saver that applies to `value`, if any."""
    if id(value) in _lenders:
        return LENT
    if value is sys.stdout or value is sys.stderr or value is sys.__stdout__ or value is sys.__stderr__:
        return _STANDARD_STREAM
    cls = type(value)
    try:
        return _by_type[cls]
    except KeyError:
        return _by_type.setdefault(cls, next(filter(None, map(_own_saver, cls.__mro__)), None))
    except TypeError:  # Its metaclass has made it unhashable.
        return None


def _own_saver(cls: type) -> Saver | None:
    if cls in registered:
        return Saver(lambda value: _checked(cls, registered[cls](value)), costly=True)
    return _built_in.get((str(cls.__module__).partition(".")[0], cls.__name__))


def _checked(cls: type, reduction: object) -> Reduction:
    if not (isinstance(reduction, tuple) and 2 <= len(reduction) <= 6 and callable(reduction[0])):
        raise TypeError(f"the saver of {cls.__name__} must return (function, arguments), got {reduction!r}")
    return reduction


def standard_stream(name: str) -> object:
    """This process's "stdout" or "stderr"."""
    return getattr(sys, name)


def _reduce_standard_stream(stream: object) -> Reduction:
    return standard_stream, ("stdout" if stream is sys.stdout or stream is sys.__stdout__ else "stderr",)


def lend(owner: Lender, part: object) -> None:
    """Whoever holds `part` saves it through `owner`, and so still shares it with the owner after a load."""
    _lenders[id(part)] = owner
    copyreg.pickle(type(part), lambda value: _reduce_lent(value) or value.__reduce_ex__(2))


def lender_of(part: object) -> Lender | None:
    """The object that has lent `part`, if any."""
    return _lenders.get(id(part))


def _reduce_lent(part: object) -> Reduction | None:
    owner = lender_of(part)
    return None if owner is None else owner.reduce_part(part)


def memory_holder(array: np.ndarray) -> object:
    """The object of another library that keeps `array`'s memory alive. None if the memory is NumPy's or Python's."""
    base: object = array.base
    while isinstance(base, np.ndarray):
        base = base.base
    return None if isinstance(base, bytes | bytearray | memoryview) else base


def view_of(array: np.ndarray) -> View | None:
    """What `array` is a view of, if that is a simulation or the like."""
    if not array.size or memory_holder(array) is None:
        return None
    return next(filter(None, (find(array) for find in view_finders)), None)


def padded(reduction: Reduction) -> Reduction:
    """A reduction with all six entries."""
    return (*reduction, None, None, None, None)[:6]


def blank_object(cls: Any, *args: object) -> Any:
    """An instance of `cls` whose constructor has not run."""
    return cls.__new__(cls, *args)


def set_attributes(obj: object, attributes: dict[str, object]) -> None:
    """Fill in a blank object, past any `__setstate__` or `__getattr__` of its own."""
    vars(obj).update(attributes)


def by_attributes(obj: object, attributes: dict[str, object] | None = None) -> Reduction:
    """Save `obj` as its class and `attributes`, which default to all of them, whatever its own pickling says."""
    return blank_object, (type(obj),), dict(vars(obj) if attributes is None else attributes), None, None, set_attributes


LENT = Saver(_reduce_lent, costly=True)
_STANDARD_STREAM = Saver(_reduce_standard_stream)
