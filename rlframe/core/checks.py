"""Checks of arguments, with errors that name the argument, what came and what was expected."""

import math
import numbers
import sys
import warnings
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray
FLOAT64 = np.dtype(np.float64)
MAX_ACTION = 1e100  # Larger actions are refused: a reward that squares them would not be finite.


def warn(message: str) -> None:
    """A warning that points at the user's own line, however deep in rlframe its cause lies."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("rlframe."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def count(name: str, value: Any, minimum: int = 1) -> int:
    """A whole number, which may also be written `1e6` or `"1_000"`."""
    expected = f"{name} must be a whole number of at least {minimum}, got {value!r}"
    if isinstance(value, str):
        try:
            value = int(value) if value.strip().replace("_", "").isdigit() else float(value)
        except ValueError:
            raise ValueError(expected) from None
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(expected)
    number: Any = value
    if not math.isfinite(number) or number != int(number) or number < minimum:
        raise ValueError(expected)
    return int(number)


def optional_count(name: str, value: Any) -> int | None:
    """A count, or None for no limit. Infinity also means no limit."""
    return None if value is None or value == math.inf else count(name, value)


def real(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A number within `low` and `high`."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must lie between {low:g} and {high:g}, got {value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if real(name, value) <= 0:
        raise ValueError(f"{name} must be greater than 0, got {value!r}")
    return float(value)


def all_true(mask: Array) -> bool:
    """`mask.all()`, three times as fast for the small arrays of one step."""
    return b"\0" not in mask.tobytes()


def any_true(mask: Array) -> bool:
    """`mask.any()`, likewise."""
    return b"\1" in mask.tobytes()


def all_finite(values: Array) -> bool:
    return all_true(np.isfinite(values))


def shaped_array(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """`value` as a float64 array of the given shape. It may be the caller's own array."""
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be numbers of shape {shape}, got {value!r}") from error
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
    return array


def finite_array(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    is_ready = type(value) is np.ndarray and value.dtype is FLOAT64 and value.shape == shape
    array = value if is_ready else shaped_array(name, value, shape)
    if not all_finite(array):
        raise ValueError(f"{name} must be finite, got {array}")
    return array


def row_mask(name: str, value: Any, n: int) -> Array:
    mask = np.asarray(value)
    if mask.dtype != bool or mask.shape != (n,):
        raise ValueError(f"{name} must be {n} booleans, one per member, got {mask.dtype} of shape {mask.shape}")
    return mask


class MemberIndexError(IndexError, ValueError):
    """No member has this index."""


def member_indices(members: object, n: int) -> Array:
    """The sorted, distinct numbers of `members` among `n`: an index, several, a mask, or None for all."""
    if members is None:
        return np.arange(n)
    expected = f"members must be an index from {-n} to {n - 1}, several of them, or {n} booleans"
    given = _index_array(members)
    if given.dtype == bool and given.shape == (n,):
        return given.nonzero()[0]
    if given.ndim > 1 or not _are_indices(given, n):
        raise MemberIndexError(f"{expected}, got {members!r}")
    return np.unique(given.astype(int) % n)


def members_as_given(members: Any, n: int) -> Array:
    """As `member_indices`, but indices keep their order and their repeats."""
    ids = member_indices(members, n)
    if members is None or isinstance(members, set | frozenset) or np.asarray(members).dtype == bool:
        return ids
    return np.ravel(members).astype(int) % n


def source_indices(sources: object, n: int) -> Array:
    """`sources`, which has an index for each of `n` members, as a new array of numbers from 0."""
    given = _index_array(sources)
    if given.shape != (n,) or not _are_indices(given, n):
        raise MemberIndexError(
            f"sources must have an index from {-n} to {n - 1} for each of the {n} members, got {sources!r}"
        )
    return given.astype(int) % n


def _index_array(value: Any) -> Array:
    """`value` as an array. It holds objects if `value` is ragged, or mixes bools with numbers."""
    if isinstance(value, list | tuple | set | frozenset):
        value = list(value)
        if len({isinstance(each, bool | np.bool_) for each in value}) > 1:
            return np.asarray(None)
    try:
        return np.asarray(value)
    except ValueError:
        return np.asarray(None)


def _are_indices(given: Array, n: int) -> bool:
    return not given.size or (given.dtype.kind in "iu" and -n <= int(given.min()) and int(given.max()) < n)
