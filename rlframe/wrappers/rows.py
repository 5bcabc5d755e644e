"""The rows of a batch's values: arrays with a leading axis, or dicts and tuples of them. No argument is changed."""

import copy
from typing import Any

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array


def copied(value: Any) -> Any:
    """`value` with copies of its arrays. Other objects stay shared."""
    if type(value) is np.ndarray:
        return value.copy()
    return trees.map_leaves(copied, value) if type(value) in (dict, tuple) else value


def taken(value: Any, ids: Array) -> Any:
    """A copy of the rows `ids`."""
    return value.take(ids, 0) if type(value) is np.ndarray else trees.take(value, ids)


def one_row(value: Any, index: int) -> Any:
    """A deep copy of row `index`, with Python's numbers in place of NumPy's, as one env has them."""

    def row(leaf: Array) -> Any:
        return leaf[index].item() if leaf.ndim == 1 and leaf.dtype != object else copy.deepcopy(leaf[index])

    return trees.map_leaves(row, value)


def replaced(value: Any, ids: Array, new: Any) -> Any:
    """A copy of `value` whose rows `ids` are `new`, of a type that holds both."""
    if isinstance(value, dict | tuple):
        return trees.map_leaves(lambda leaf, rows: replaced(leaf, ids, rows), value, new)
    result = value.copy() if value.dtype is new.dtype else value.astype(np.result_type(value, new))
    result[ids] = new
    return result


def zeroed(value: Any, kept: Array) -> Any:
    """A copy of `value` that is zero outside the mask `kept`."""
    return trees.spread(trees.take(value, kept), kept, len(kept))


def zeroed_entries(info: dict[str, Any], given: dict[str, Any], kept: Array) -> dict[str, Any]:
    """The arrays of rows that are in `info` and were not in `given`, zero outside the mask `kept`."""
    return {
        key: zeroed(value, kept)
        for key, value in info.items()
        if value is not given.get(key) and isinstance(value, np.ndarray) and value.shape[:1] == kept.shape
    }


def with_rows(name: str, value: Any, n: int) -> Any:
    """`value` as arrays of `n` rows. A single number goes to all; `name` is for the error."""

    def leaf_with_rows(leaf: Any) -> Array:
        array = np.asarray(leaf)
        if array.ndim and len(array) != n:
            raise ValueError(
                f"{name} is listed in per_member, so it needs a row for each of {n} members, got shape {array.shape}. "
                "Give it the shape (*self.leading_shape, ...)."
            )
        return array if array.ndim else np.full(n, array)

    return trees.map_leaves(leaf_with_rows, value)
