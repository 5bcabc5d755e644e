"""What NumPy 1 allowed and NumPy 2 does not. `rewriting.py` makes a fork's modules call this.

A fork's lambdas are saved as bytecode that calls `attribute`, `lenient` and `assignable`, so those names stay.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rlframe.core.checks import Array


class _Cast:
    def __getitem__(self, dtype: DTypeLike) -> Callable[[ArrayLike], Array]:
        return functools.partial(np.array, dtype=dtype)


def asscalar(a: Array) -> object:
    return a.item()


def asfarray(a: ArrayLike, dtype: DTypeLike = np.float64) -> Array:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def in1d(a: ArrayLike, b: ArrayLike, assume_unique: bool = False, invert: bool = False) -> Array:
    return np.isin(a, b, assume_unique, invert).ravel()


REMOVED: dict[str, object] = {
    **{kind.__name__: kind for kind in (bool, int, float, complex, object, str)},
    **{"unicode": str, "float_": np.float64, "complex_": np.complex128, "string_": np.bytes_, "unicode_": np.str_},
    **dict.fromkeys(("Inf", "Infinity", "infty", "PINF"), np.inf),
    **{"NINF": -np.inf, "NaN": np.nan, "NAN": np.nan, "PZERO": 0.0, "NZERO": -0.0},
    **{"product": np.prod, "cumproduct": np.cumprod, "alltrue": np.all, "sometrue": np.any, "round_": np.round},
    **{"row_stack": np.vstack, "trapz": np.trapezoid, "mat": np.asmatrix, "math": math},
    **{"cast": _Cast(), "asscalar": asscalar, "asfarray": asfarray, "in1d": in1d},
}

_TAKE_SEQUENCES = ("dist", "fsum", "prod", "sumprod")
TAKE_NUMBERS: dict[str, object] = {"float": float, "int": int, "complex": complex} | {
    name: value
    for name, value in vars(math).items()
    if callable(value) and name[0] != "_" and name not in _TAKE_SEQUENCES
}
_IDS = frozenset(map(id, TAKE_NUMBERS.values()))  # What a fork calls need not be hashable.


def attribute(owner: object, name: str) -> object:
    """`owner.name`, where `name` is in `REMOVED`. A value that the program itself has put into NumPy wins."""
    is_gone = owner is np and (name not in vars(np) or name == "bool")  # NumPy 2 has given `bool` another meaning.
    return REMOVED[name] if is_gone else getattr(owner, name)


def lenient(function: Callable[..., object]) -> object:
    """`function`, which also takes arrays of one element if it is in `TAKE_NUMBERS`."""
    return functools.partial(_call_on_numbers, function) if id(function) in _IDS else function


def assignable(target: object) -> object:
    """`target`, whose elements can be assigned arrays of one element if it is an array of numbers."""
    return _Elements(target) if isinstance(target, np.ndarray) and target.dtype.kind in "biufc" else target


def _call_on_numbers(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    return function(*map(_without_axes, args), **kwargs)


def _without_axes(value: object) -> object:
    return np.asarray(value).reshape(()) if isinstance(value, np.ndarray) and value.size == 1 else value


class _Elements:
    def __init__(self, array: Array) -> None:
        self.array = array

    def __getitem__(self, index: Array) -> object:  # For `+=` and its like.
        return self.array[index]

    def __setitem__(self, index: Array, value: object) -> None:
        self.array[index] = _without_axes(value)
