"""The types of `per_member` attributes, which must be alike on one env and in a batch for a hook to act alike.

Python's own would not do: `~True` is -2, `2 * [1, 0]` has four items, and a float has no `[..., None]`.
"""

import contextlib
from typing import Any

import numpy as np

_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2}


def type_of(value: object) -> np.dtype | None:
    """The NumPy type of `value`. None unless it is numbers of one shape."""
    with contextlib.suppress(ValueError):
        if isinstance(value, int | float | list | tuple | np.ndarray | np.generic):
            found = np.asarray(value).dtype
            return found if found.kind in _RANKS else None
    return None


def as_numpy(value: Any) -> Any:
    """`value`, with NumPy's number in place of one of Python's."""
    return np.asarray(value)[()] if type(value) in (bool, int, float) else value


def conformed(value: Any, first: str) -> Any:
    """A copy of `value` as NumPy's numbers, of the type `first` that the constructor gave it, or wider if need be."""
    if type(value) is np.ndarray and value.ndim and value.dtype.char == first:
        return value.copy()
    if (given := type_of(value)) is None:
        return value
    least = np.dtype(first)
    if _RANKS[given.kind] < _RANKS[least.kind]:
        return np.array(value, least)[()]
    return np.array(value, np.result_type(least, value if type(value) in (int, float) else given))[()]


def conform_all(attributes: dict[str, Any], types: dict[str, str]) -> None:
    """Replace those of `attributes` that were assigned with another type than they have in `types`."""
    for name, first in types.items():
        value = attributes.get(name)
        if name in attributes and not (isinstance(value, np.ndarray | np.generic) and value.dtype.char == first):
            attributes[name] = conformed(value, first)


def as_held(env: Any, present: object, value: Any) -> Any:
    """`value` in place of a `per_member` attribute that is `present`. Where a batch would hold an array, it is one."""
    return np.array(value) if env.batched and type(present) is np.ndarray and type(value) in (list, tuple) else value


def check_per_member(env: Any, name: str, value: Any) -> None:
    """Raise ValueError if `name` is a `per_member` attribute of `env`, and `value` would change its shape."""
    present: Any = getattr(env, name, None) if name in env._declared.per_member else None
    is_fixed = type_of(present) is not None and (env.batched or isinstance(present, np.ndarray))
    if is_fixed and (type_of(value) is None or np.shape(value) != np.shape(present)):
        raise ValueError(f"{name} is per_member, so it needs numbers of shape {np.shape(present)}, got {value!r}")
