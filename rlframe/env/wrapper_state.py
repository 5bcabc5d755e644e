"""What a wrapper around a batch keeps for each member, and how it is read, assigned and copied.

An attribute that is listed in `per_member` has a row for each member. All others are shared by the members.
"""

import copy
import functools
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array, members_as_given, warn
from rlframe.env import attributes, clock, rows
from rlframe.env.base import SPACES
from rlframe.serializable.arguments import ARGS, KWARGS, inherited

NOT_SETTINGS = frozenset({ARGS, KWARGS, clock.ATTRIBUTE, *SPACES, "spec", "_wrapped_env", "rng", "_space_rng"})


def _names(cls: type) -> tuple[str, ...]:
    return tuple(sorted(inherited(cls, "per_member")))


names: Callable[..., tuple[str, ...]] = functools.lru_cache(maxsize=256)(_names)
"""The `per_member` of a class and its bases."""


def of(layer: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    """The `per_member` attributes of `layer` that are set, each with the leading axes `shape`."""
    own, state = layer.__dict__, {}
    for name in names(type(layer)):
        if (value := own.get(name)) is None:
            continue
        if shape and not (type(value) is np.ndarray and value.shape[:1] == shape):
            value = rows.with_rows(f"{type(layer).__name__}.{name}", value, shape[0])
        state[name] = value
    return state


def restore(layer: Any, before: dict[str, Any], ids: Array) -> None:
    """Give the members `ids` the values again that they had in the state `before`."""
    for name, value in of(layer, (layer.nenvs,)).items():
        if name in before:
            vars(layer)[name] = rows.replaced(value, ids, rows.taken(before[name], ids))


def checked_keyword(layer: Any, name: str, values: object) -> Any:
    """The `per_member` attribute `name` as a keyword of `reset` gives it, for one env or for all members."""
    if (n := layer.nenvs) is not None:
        return with_values(layer, name, np.arange(n), rows.one_each(name, values, n))
    label, present = f"{type(layer).__name__}.{name}", vars(layer).get(name)
    like = None if present is None else rows.stacked(label, [present])
    return rows.one_row(rows.stacked(label, [values], like), 0)


def with_values(layer: Any, name: str, ids: Array, values: list[Any]) -> Any:
    """What the `per_member` attribute `name` would be if the members `ids` had `values`."""
    n, present = layer.nenvs, of(layer, (layer.nenvs,)).get(name)
    if present is None and (default := getattr(type(layer), name, None)) is not None:
        present = rows.stacked(name, [default] * n)
    if not len(ids):
        return present
    new = rows.stacked(f"{type(layer).__name__}.{name}", values, like=present)
    return trees.spread(new, ids, n) if present is None else rows.replaced(present, ids, new)


def with_env(layer: Any, env: Any, ids: Array) -> dict[str, Any]:
    """The `per_member` attributes of `layer` once the members `ids` have those of `env`. Nothing is changed yet."""
    cls, state = type(layer), {}
    if not hasattr(env, "step") or getattr(env, "nenvs", None) is not None:
        raise TypeError(f"env must be one env, got {env!r}")
    if type(env) is not cls:
        raise ValueError(f"env must be in the batch's wrappers: expected a {cls.__name__}, got {type(env).__name__}")
    for name in SPACES:
        if name in vars(layer) and (ours := getattr(layer, name)) != (theirs := getattr(env, name)):
            raise ValueError(f"env's {cls.__name__} must have the {name} {ours}, got {theirs}")
    for name in names(cls):
        if (value := vars(env).get(name, getattr(cls, name, None))) is not None:
            state[name] = with_values(layer, name, ids, [value] * len(ids))
        elif vars(layer).get(name) is not None:
            raise ValueError(f"env's {cls.__name__} has no {name} yet: call env.reset() first")
    skipped = NOT_SETTINGS.union(names(cls), inherited(cls, "_transient"), inherited(cls, "_bookkeeping"))
    settings = sorted((vars(layer).keys() | vars(env).keys()) - skipped)
    if differing := [name for name in settings if not _same(vars(layer).get(name), vars(env).get(name))]:
        warn(
            f"The members will not go on exactly as env would: they share {', '.join(differing)} of {cls.__name__}, "
            "which set_env leaves as it is, and in which env differs. Assign it with set_attr or copy_stats_from, or "
            "wrap each member in place of the batch."
        )
    warn_of_shared_stream(layer, env)
    return state


def from_sources(layer: Any, sources: Array) -> dict[str, Any]:
    """The `per_member` attributes of `layer` once member `i` has those of member `sources[i]`."""

    def taken(leaf: Array) -> Array:
        return leaf[sources] if leaf.dtype != object else rows.objects(leaf[sources])

    return {name: trees.map_leaves(taken, value) for name, value in of(layer, (layer.nenvs,)).items()}


def warn_of_shared_stream(*wrappers: Any) -> None:
    """Warn if one of the `wrappers` has drawn from its `rng`, whose later draws cannot go along with a member."""
    for layer in wrappers:
        bits = getattr(vars(layer).get("rng"), "bit_generator", None)
        if bits is not None and bits.seed_seq is not None and type(bits)(bits.seed_seq).state != bits.state:
            warn(
                f"{type(layer).__name__} draws for all members from one rng, so a member that is given another's state "
                "gets draws of its own. To copy those too, wrap each member in place of the batch."
            )
            return


def get_attr(layer: Any, name: str, members: object) -> list[Any]:
    """A copy of the value that each of `members` has of the attribute `name`."""
    ids = members_as_given(members, layer.nenvs)
    value, has_rows = _read(layer, name)
    return _handed_out(value, has_rows, ids)


def set_attr(layer: Any, name: str, values: object, members: object) -> None:
    """Give each of `members` its entry of `values`, or refuse if they share the attribute `name` and would differ."""
    ids, label = members_as_given(members, layer.nenvs), f"{type(layer).__name__}.{name}"
    given = rows.one_each("values", values, len(ids))
    present, has_rows = _read(layer, name)
    if not len(ids):
        return
    if name in names(type(layer)):
        vars(layer)[name] = with_values(layer, name, ids, given)
    elif has_rows:
        attributes.assign(layer, name, rows.replaced(present, ids, rows.stacked(label, given, like=present)))
    elif all(_same(value, given[0]) for value in [*given, *([present] if len({*ids}) < layer.nenvs else [])]):
        attributes.assign(layer, name, trees.unshared(given[0]))
    else:
        raise ValueError(
            f"{label} is shared by all members, so they must all get the same value. For them to differ, wrap each "
            "member in place of the batch, or in a wrapper of your own list it in per_member."
        )


def call(layer: Any, members: object, method: Callable[[], object]) -> list[Any]:
    """Run a `method` of `layer` once, and return its result for each of `members`. The others keep their rows."""
    ids = members_as_given(members, layer.nenvs)
    before = {name: rows.copied(value) for name, value in of(layer, (layer.nenvs,)).items()}
    result = method() if len(ids) else None
    restore(layer, before, np.setdiff1d(np.arange(layer.nenvs), ids))
    return _handed_out(result, _has_rows(layer, result), ids)


def whole(layer: Any, name: str) -> Any:
    """The value of `name`, which may be dotted, unless it leads into the rows of all members."""
    if (first := name.partition(".")[0]) != name and first in names(type(layer)):
        raise ValueError(
            f"{type(layer).__name__}.{first} has a row for each member, so get or set {first!r} as a whole"
        )
    return attributes.get(layer, name)


def _read(layer: Any, name: str) -> tuple[Any, bool]:
    """The value of `name`, and whether it has a row for each member. A property such as `z` may have."""
    if name in names(type(layer)):
        state = of(layer, (layer.nenvs,))
        return state.get(name, getattr(type(layer), name, None)), name in state
    value = whole(layer, name)
    return value, isinstance(getattr(type(layer), name, None), property) and _has_rows(layer, value)


def _has_rows(layer: Any, value: object) -> bool:
    shapes: list[object] = []
    trees.map_leaves(lambda leaf: shapes.append(isinstance(leaf, np.ndarray) and leaf.shape[:1]), value)
    return bool(names(type(layer))) and set(shapes) == {(layer.nenvs,)}


def _handed_out(value: Any, has_rows: bool, ids: Array) -> list[Any]:
    return [rows.one_row(value, index) if has_rows else trees.unshared(value) for index in ids.tolist()]


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, int | float | np.generic | np.ndarray):
        return np.array_equal(a, b)
    if type(a) is not type(b):
        return False
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    try:  # What is compared is often a copy, and a second copy makes pickles alike in how they share their parts.
        return pickle.dumps(copy.deepcopy(a)) == pickle.dumps(copy.deepcopy(b))
    except Exception:
        return False
