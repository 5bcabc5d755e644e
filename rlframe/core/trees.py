"""Values that may be nested in dicts and tuples, as those of Dict and Product spaces and of `info` are."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlframe.core.checks import Array


def map_leaves(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(function, value, *(other[key] for other in others)) for key, value in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map_leaves(function, *parts) for parts in zip(tree, *others, strict=True))
    return function(tree, *others)


def snapshot(value: Any) -> Any:
    """A copy that later changes to `value` do not reach."""
    return value.copy() if type(value) is np.ndarray else copy.deepcopy(value)


def take(tree: Any, rows: Any) -> Any:
    """The given row or rows of every leaf."""
    return tree[rows] if type(tree) is np.ndarray else map_leaves(lambda leaf: leaf[rows], tree)


def put(tree: Any, rows: Any, values: Any) -> None:
    if type(tree) is np.ndarray:
        tree[rows] = values
    else:
        map_leaves(lambda leaf, value: leaf.__setitem__(rows, value), tree, values)


def zeros_like(tree: Any) -> Any:
    return np.zeros(tree.shape, tree.dtype) if type(tree) is np.ndarray else map_leaves(zeros_like, tree)


def stack(values: Sequence[Any]) -> Any:
    """Values of one structure, as that structure with a leading axis on every leaf."""
    return map_leaves(lambda *leaves: np.array(leaves), *values)


def concatenate(trees: Sequence[Any]) -> Any:
    return map_leaves(lambda *leaves: np.concatenate(leaves), *trees)


def spread(tree: Any, rows: Any, n: int) -> Any:
    """`tree`'s rows at the positions `rows` among `n`. The other rows are zero, or None if they hold objects."""

    def spread_leaf(leaf: Array) -> Array:
        full = _blank(leaf, n)
        full[rows] = leaf
        return full

    return map_leaves(spread_leaf, tree)


def stack_infos(infos: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A list of dicts as a dict of arrays. A row that lacks a key holds zero, or None where values are not numbers."""
    columns = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        values = [info[key] for info in infos if key in info]
        column = stack_infos(values) if all(type(value) is dict for value in values) else _column(values)
        if len(values) < len(infos):
            column = spread(column, [row for row, info in enumerate(infos) if key in info], len(infos))
        columns[key] = column
    return columns


def concatenate_infos(infos: Sequence[dict[str, Any]], sizes: Sequence[int]) -> dict[str, Any]:
    """Dicts of arrays with `sizes` rows, joined by the rules of `stack_infos`."""
    columns: dict[str, Any] = {}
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
        try:
            columns[key] = concatenate(filled)
        except ValueError:
            columns[key] = _column([row for part in filled for row in part])
    return columns


def _blank(like: Array, n: int) -> Array:
    return np.full(n, None) if like.dtype == object else np.zeros((n, *like.shape[1:]), like.dtype)


def _column(values: list[Any]) -> Array:
    try:
        column = np.array(values)
        if column.dtype.kind in "biufc":
            return column
    except (TypeError, ValueError, RuntimeError):
        pass  # Ragged, or not numbers.
    return np.fromiter(values, object, len(values))
