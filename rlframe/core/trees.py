"""Values that may be nested in dicts and tuples, as those of Dict and Product spaces and of `info` are."""

import collections
import copy
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from rlframe.core.checks import Array

T = TypeVar("T")

Tree: TypeAlias = Any
"""An array or a number, or dicts and tuples of them. Only the space that it belongs to tells which."""

Info: TypeAlias = dict[str, Any]
"""What a step or a policy reports beside its result. For many rows, each value is a `Tree` with a leading axis."""

Rows: TypeAlias = Any
"""Whatever indexes a leading axis: a number, a slice, a mask or an array of numbers."""

_IMMUTABLE = frozenset({float, int, bool, str, bytes, type(None), np.float64, np.float32, np.int64, np.bool_})
_DATA = (
    *(np.ndarray, bytearray),
    *(np.random.Generator, np.random.RandomState, np.random.BitGenerator, np.random.SeedSequence, random.Random),
)


def map_leaves(function: Callable[..., object], tree: Tree, *others: Tree) -> Tree:
    if isinstance(tree, dict):
        return {key: map_leaves(function, value, *(other[key] for other in others)) for key, value in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map_leaves(function, *parts) for parts in zip(tree, *others, strict=True))
    return function(tree, *others)


def snapshot(value: Any) -> Tree:
    """A copy that later changes to `value` do not reach."""
    return value.copy() if type(value) is np.ndarray else copy.deepcopy(value)


def unshared(value: T, other: Callable[[Any], Any] = lambda value: value) -> T:
    """`value` with its containers, arrays and random generators copied. Other objects go through `other`."""
    found: Any = value
    if (kind := type(found)) in _IMMUTABLE:
        return value
    if kind is np.ndarray and found.dtype != object:
        found = found.copy()
    elif kind in (dict, collections.OrderedDict, collections.defaultdict, collections.Counter):
        found = found.copy()
        for key, item in found.items():
            if type(item) not in _IMMUTABLE:
                found[key] = unshared(item, other)
    elif kind in (list, tuple):
        found = kind(unshared(item, other) for item in found)
    elif isinstance(found, tuple) and hasattr(kind, "_make"):
        found = kind._make(unshared(item, other) for item in found)
    elif kind is np.ndarray:
        found = np.fromiter((unshared(item, other) for item in found.flat), object, found.size).reshape(found.shape)
    elif kind is collections.deque:
        found = kind((unshared(item, other) for item in found), found.maxlen)
    elif kind is set:
        found = found.copy()
    else:
        found = _copy_if_possible(found) if isinstance(found, _DATA) else other(found)
    return found


def detached(info: Info) -> Info:
    """A copy of `info` that its env's later steps do not reach. An object that cannot be copied is kept."""
    return unshared(info, _copy_if_possible)


def _copy_if_possible(value: T) -> T:
    try:
        return copy.deepcopy(value)
    except Exception:
        return value


def take(tree: Tree, rows: Rows) -> Tree:
    """The given row or rows of every leaf."""
    return tree[rows] if type(tree) is np.ndarray else map_leaves(lambda leaf: leaf[rows], tree)


def put(tree: Tree, rows: Rows, values: Tree) -> None:
    if type(tree) is np.ndarray:
        tree[rows] = values
    else:
        map_leaves(lambda leaf, value: leaf.__setitem__(rows, value), tree, values)


def zeros_like(tree: Tree) -> Tree:
    return np.zeros(tree.shape, tree.dtype) if type(tree) is np.ndarray else map_leaves(zeros_like, tree)


def stack(values: Sequence[Tree]) -> Tree:
    """Values of one structure, as that structure with a leading axis on every leaf."""
    return map_leaves(lambda *leaves: np.array(leaves), *values)


def concatenate(trees: Sequence[Tree]) -> Tree:
    return map_leaves(lambda *leaves: np.concatenate(leaves), *trees)


def spread(tree: Tree, rows: Rows, n: int) -> Tree:
    """`tree`'s rows at the positions `rows` among `n`. The other rows are zero, or None if they hold objects."""

    def spread_leaf(leaf: Array) -> Array:
        full = _blank(leaf, n)
        full[rows] = leaf
        return full

    return map_leaves(spread_leaf, tree)


def stack_infos(infos: Sequence[Info]) -> Info:
    """A list of dicts as a dict of arrays. A row that lacks a key holds zero, or None where values are not numbers."""
    columns = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        values = [info[key] for info in infos if key in info]
        column = stack_infos(values) if all(type(value) is dict for value in values) else column_of(values)
        if len(values) < len(infos):
            column = spread(column, [row for row, info in enumerate(infos) if key in info], len(infos))
        columns[key] = column
    return columns


def infos_agree(infos: Sequence[Info]) -> bool:
    """Whether the dicts of arrays that have a key all give it one form: a dict, objects, or numbers of one shape."""
    for key in {key for info in infos for key in info}:
        parts = [info[key] for info in infos if key in info]
        forms = {None if isinstance(part, dict) else (part.dtype == object, part.shape[1:]) for part in parts}
        if len(forms) > 1 or (None in forms and not infos_agree(parts)):
            return False
    return True


def concatenate_infos(infos: Sequence[Info], sizes: Sequence[int]) -> Info:
    """Dicts of arrays with `sizes` rows, joined by the rules of `stack_infos`. See `infos_agree` first."""
    columns: Info = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        parts = [info.get(key) for info in infos]
        model = next(part for part in parts if part is not None)
        if isinstance(model, dict):
            columns[key] = concatenate_infos([part or {} for part in parts], sizes)
            continue
        filled = [
            map_leaves(lambda leaf, size=size: _blank(leaf, size), model) if part is None else part
            for part, size in zip(parts, sizes, strict=True)
        ]
        columns[key] = concatenate(filled)
    return columns


def _blank(like: Array, n: int) -> Array:
    return np.full(n, None) if like.dtype == object else np.zeros((n, *like.shape[1:]), like.dtype)


def column_of(values: list[object]) -> Array:
    """`values` as an array of numbers with a row for each, or else of the objects themselves."""
    try:
        column = np.array(values)
        if column.dtype.kind in "biufc":
            return column
    except (TypeError, ValueError, RuntimeError):
        pass  # Ragged, or not numbers.
    return np.fromiter(values, object, len(values))
