"""A digest of what an object holds, whatever its own pickling says. It tells a restored env from the saved one."""

import collections
import random
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash

SCALARS = (types.NoneType, int, float, complex, str, bytes, np.generic)
OPAQUE = ("gymnasium", "gym", "mujoco", "rlframe", "logging", "threading")  # Saved by other means, or not state.


def fingerprint(value: Any) -> str:
    digest = xxhash.xxh3_128()
    for part in _parts(value, {}):
        digest.update(part)
    return digest.hexdigest()


def same_data(a: Any, b: Any) -> bool:
    """Whether both are made of numbers, text, arrays and containers alone, and are equal."""
    return _is_data(a, set()) and _is_data(b, set()) and fingerprint(a) == fingerprint(b)


def _is_data(value: Any, seen: set[int]) -> bool:
    if type(value) not in (list, tuple, dict):
        return isinstance(value, SCALARS) or (type(value) is np.ndarray and not value.dtype.hasobject)
    if id(value) in seen:
        return True
    seen.add(id(value))
    return all(_is_data(item, seen) for item in _contents(value))


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[bytes]:
    if isinstance(value, SCALARS):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield value.tobytes()
    elif isinstance(value, set | frozenset):
        yield "".join(sorted(map(fingerprint, value))).encode()
    elif id(value) not in seen:
        seen[id(value)] = value  # Kept, so that its id is not given to another object.
        yield type(value).__name__.encode()
        for item in _contents(value):
            yield from _parts(item, seen)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [part for key in sorted(value, key=fingerprint) for part in (key, value[key])]
    if isinstance(value, list | tuple | collections.deque):
        return list(value)
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if isinstance(value, np.random.RandomState):
        return [value.get_state(legacy=False)]
    if type(value) is random.Random:
        return [value.getstate()]
    if isinstance(value, type | types.ModuleType | types.FunctionType | types.MethodType) or hasattr(
        value, "unwrapped"
    ):
        return []
    is_opaque = type(value).__module__.partition(".")[0] in OPAQUE
    return [] if is_opaque else [dict(getattr(value, "__dict__", {}))]
