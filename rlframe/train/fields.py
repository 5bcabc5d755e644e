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


def setting(default: object, check: Check) -> Any:
    return dataclasses.field(default=default, metadata={"check": check})
