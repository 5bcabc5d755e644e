"""Pieces that several robots' observations and rewards share. All take a leading batch axis or none."""

import functools
from typing import Any, TypeAlias

import numpy as np

from rlframe.core.checks import Array, any_true

Physics: TypeAlias = Any
"""An MjData, or in a native batch an object with the same field names and a leading axis on each."""

TORSO = 1  # The first body after the world.
X, Y, Z = 0, 1, 2


def clipped(values: Array, limit: float) -> Array:
    return values.clip(*_bounds(limit))


@functools.cache
def _bounds(limit: float) -> tuple[Array, Array]:
    """NumPy takes longer to convert two numbers than to clip one robot's values."""
    return np.array(-limit), np.array(limit)


def sum_of_squares(values: Array) -> Array:
    return values.dot(values) if values.ndim == 1 else np.vecdot(values, values)


def contacts(data: Physics) -> Array:
    """The contact torque and force on each body, the world included, clipped to ±1 and flattened."""
    forces = data.cfrc_ext
    return clipped(forces.reshape(*forces.shape[:-2], -1), 1.0)


def impact(data: Physics) -> Array:
    """Σ contacts²."""
    return sum_of_squares(contacts(data))


def any_beyond(values: Array, limit: float) -> Any:
    """Whether any value in the last axis reaches ±`limit`. Mostly none does, and that is quicker to see."""
    if values.ndim == 1:
        return np.bool_(max(map(abs, values.tolist())) >= limit)
    beyond = np.abs(values) >= limit
    return beyond.any(axis=-1) if any_true(beyond) else np.False_


def within(value: Array, low: float, high: float) -> Array:
    return (low <= value) & (value <= high)
