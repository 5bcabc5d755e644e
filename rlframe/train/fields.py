"""The fields of settings, and the checks of their values."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

from rlframe.core.checks import count, positive, real

Check = Callable[[str, Any], object]


def fraction(name: str, value: float) -> float:
    return real(name, value, 0, 1)


def not_negative(name: str, value: float) -> float:
    return real(name, value, 0, sys.float_info.max)


def above_zero(name: str, value: float) -> float:
    return positive(name, not_negative(name, value))


def finite(name: str, value: float) -> float:
    return real(name, value, -sys.float_info.max, sys.float_info.max)


def widths(name: str, value: int | list[int]) -> tuple[int, ...]:
    return tuple(count(name, width) for width in (value if isinstance(value, list | tuple) else [value]))


def keys(name: str, value: str | list[str] | None) -> tuple[str, ...] | None:
    if value is None:
        return None
    listed = [key.strip() for key in value.split(",")] if isinstance(value, str) else value
    if not (isinstance(listed, list | tuple) and listed and len(set(map(str, listed))) == len(listed)):
        raise ValueError(f"{name} must list distinct keys of the observation, got {value!r}")
    return tuple(listed)


def setting(default: object, check: Check) -> Any:
    return dataclasses.field(default=default, metadata={"check": check})
