"""Pieces that several robots' observations and rewards share. All take a leading batch axis or none."""

import functools
from typing import Any

import numpy as np

from rlframe.core.checks import Array
from rlframe.physics.protocol import Physics as Physics

TORSO = 1  # The first body after the world.
X, Y, Z = 0, 1, 2

clip = getattr(np._core.umath, "clip", np.clip)  # type: ignore[attr-defined]
"""`np.clip` with both bounds, without the Python around it that takes longer than one robot's values do."""


def clipped(values: Array, limit: float) -> Array:
    return clip(values, *_bounds(limit))


@functools.cache
def _bounds(limit: float) -> tuple[Array, Array]:
    """NumPy takes longer to convert two numbers than to clip one robot's values."""
    return np.array(-limit), np.array(limit)


def columns(values: Array) -> Any:
    """`values`, to be indexed by their last axis. For one robot they are Python's numbers, which are quicker."""
    return values.tolist() if values.ndim == 1 else values.T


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
    magnitudes = np.abs(values)
    return np.False_ if np.maximum.reduce(magnitudes, None) < limit else (magnitudes >= limit).any(axis=-1)


def within(value: Array, low: float, high: float) -> Array:
    return (low <= value) & (value <= high)
