"""The rows of a batch's values: arrays with a leading axis, or dicts and tuples of them. No argument is changed."""

import copy
from collections.abc import Iterable, Mapping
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


def is_one_for_all(values: object) -> bool:
    """Whether `values` is a single number, string or dict, and not a value for each member."""
    return isinstance(values, str | Mapping) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0


def one_each(name: str, values: Any, n: int) -> list[Any]:
    """`values` as a list for `n` members. A single number, string or dict goes to all; `name` is for the error."""
    if is_one_for_all(values):
        return [values] * n
    if len(values) != n:
        raise ValueError(f"{name} must have one value for each of the {n} members, got {len(values)}")
    return list(values)


def objects(values: Iterable[object]) -> Array:
    """An array of objects, with a deep copy of each of `values`."""
    found = values if isinstance(values, np.ndarray) else np.fromiter(values, object)
    return np.fromiter(map(copy.deepcopy, found.flat), object, found.size).reshape(found.shape)


def stacked(name: str, values: list[Any], like: Any = None) -> Any:
    """Copies of `values` as rows, which must fit among those of `like` if that is given; `name` is for the error."""
    form = values[0] if like is None else like
    if isinstance(form, dict | tuple):
        keys = list(form) if isinstance(form, dict) else range(len(form))
        if not all(_has_keys(value, form) for value in values):
            raise ValueError(f"{name} must have the parts {list(keys)} for each member, got {values[0]!r}")
        found = {key: stacked(name, [value[key] for value in values], like and like[key]) for key in keys}
        return found if isinstance(form, dict) else tuple(found.values())
    new = trees.column_of(values)
    if (new if like is None else like).dtype.kind not in "biufc":
        return objects(values)
    if like is not None and like.ndim == 1 and new.shape[1:] == (1,):  # One env may keep a number so.
        new = new[:, 0]
    if like is not None and (new.dtype == object or new.shape[1:] != like.shape[1:]):
        raise ValueError(f"{name} must be numbers of shape {like.shape[1:]} for each member, got {values[0]!r}")
    return new


def _has_keys(value: Any, form: dict[Any, Any] | tuple[Any, ...]) -> bool:
    if isinstance(form, dict):
        return isinstance(value, Mapping) and value.keys() == form.keys()
    return isinstance(value, tuple | list) and len(value) == len(form)


def require_alike(name: str, value: Any, like: Any, leading: int) -> None:
    """Raise unless each array of `value` has the shape of that in `like`, behind the first `leading` axes."""

    def check(leaf: Any, model: Any) -> None:
        if (found := np.shape(leaf)[leading:]) != (wanted := np.shape(model)[leading:]):
            raise ValueError(f"{name} must be numbers of shape {wanted} for each member, got shape {found}")

    trees.map_leaves(check, value, like)
