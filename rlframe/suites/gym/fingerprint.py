"""A digest of what an object holds, whatever its own pickling says. It tells a restored env from the saved one.

Saved files hold these digests, so the order in which `_parts` reads an object must never change.
"""

import collections
import random
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash

from rlframe.savers.random_streams import is_global_generator
from rlframe.serializable import graph

SCALARS = (types.NoneType, int, float, complex, str, bytes, np.generic)
OPAQUE = ("gymnasium", "gym", "mujoco", "rlframe", "logging", "threading")  # Saved by other means, or not state.
WITHOUT_STREAMS = "~"  # Starts a digest that leaves out the generators of the kinds that can be global.


def fingerprint(value: Any) -> str:
    return _digest(_parts(value, {}))


def lasting_fingerprint(value: Any) -> str:
    """For `matches`. A global generator's state is not its holder's: after a load it may be another process's."""
    seen: dict[int, Any] = {}
    digest = _digest(_parts(value, seen))
    return _without_streams(value) if any(map(is_global_generator, seen.values())) else digest


def matches(value: Any, saved: str) -> bool:
    """Whether `value` holds the same as what had the `lasting_fingerprint` `saved`."""
    return saved == (_without_streams(value) if saved.startswith(WITHOUT_STREAMS) else fingerprint(value))


def _without_streams(value: Any) -> str:
    return WITHOUT_STREAMS + _digest(_parts(value, {}, (np.random.RandomState, random.Random)))


def _digest(parts: Iterator[bytes]) -> str:
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def same_data(a: Any, b: Any) -> bool:
    """Whether both are made of numbers, text, arrays and containers alone, and are equal."""
    return _is_data(a) and _is_data(b) and fingerprint(a) == fingerprint(b)


def _is_data(value: object) -> bool:
    def items(part: Any) -> list[object]:
        return [*part, *part.values()] if type(part) is dict else part if type(part) in (list, tuple) else []

    def is_plain(item: Any) -> bool:
        is_numbers = type(item) is np.ndarray and not item.dtype.hasobject
        return is_numbers or isinstance(item, SCALARS) or type(item) in (list, tuple, dict)

    return all(is_plain(item) for part in graph.walk([value], items) for item in items(part))


def _parts(value: Any, seen: dict[int, Any], left_out: tuple[type, ...] = ()) -> Iterator[bytes]:
    if isinstance(value, SCALARS):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield value.tobytes()
    elif isinstance(value, set | frozenset):
        yield "".join(sorted(map(fingerprint, value))).encode()
    elif id(value) not in seen and not isinstance(value, left_out):
        seen[id(value)] = value  # Kept, so that its id is not given to another object.
        yield type(value).__name__.encode()
        for item in _contents(value):
            yield from _parts(item, seen, left_out)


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
