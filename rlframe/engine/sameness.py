"""Whether two members are alike in all that a native batch keeps only once."""

import types
from typing import Any

import numpy as np

from rlframe.checkpoint.pickling import dumps
from rlframe.env.base import SPACES
from rlframe.physics import models
from rlframe.serializable import arguments
from rlframe.spaces import Space

_OWN_TO_EACH = {"rng", "_space_rng", "_sim", "_divergences", arguments.ARGS, arguments.KWARGS, *SPACES}
_ABSENT = object()


def differing_attribute(one: Any, other: Any) -> str | None:
    """The first attribute, apart from physics state, streams and `per_member`, in which two MujocoEnvs differ."""
    if type(one) is not type(other):
        return "their class"
    if models.binary(one.model) != models.binary(other.model):
        return "the model"
    ours, theirs = one._attributes(), other._attributes()
    for name in (ours.keys() | theirs.keys()) - _OWN_TO_EACH - set(one.per_member):
        if not same(ours.get(name, _ABSENT), theirs.get(name, _ABSENT)):
            return name
    return None


def same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, int | float | np.generic | np.ndarray) and isinstance(b, int | float | np.generic | np.ndarray):
        return np.shape(a) == np.shape(b) and bool(np.all((a == b) | ((a != a) & (b != b))))
    if type(a) is not type(b):
        return False
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, types.MethodType):
        return a.__func__ is b.__func__
    if isinstance(a, str | bytes | set | frozenset | Space):
        return bool(a == b)
    try:
        return dumps(a) == dumps(b)
    except Exception:
        return False
