"""Pieces that several robots' observations and rewards share. All take a leading batch axis or none."""

from typing import Any

import numpy as np

from rlframe.checks import Array
from rlframe.envs.mujoco.base import Physics

TORSO = 1  # The first body after the world.
X, Y, Z = 0, 1, 2


def clipped(values: Array, limit: float) -> Array:
    # `np.clip` spends several times as long on checking its arguments.
    return np.maximum(np.minimum(values, limit), -limit)


def contacts(data: Physics) -> Array:
    """The contact torque and force on each body, the world included, clipped to ±1 and flattened."""
    forces = data.cfrc_ext
    return clipped(forces.reshape(*forces.shape[:-2], -1), 1.0)


def impact(data: Physics) -> Array:
    """Σ contacts²."""
    forces = contacts(data)
    return np.vecdot(forces, forces)


def any_beyond(values: Array, limit: float) -> Any:
    """Whether any value in the last axis reaches ±`limit`. Mostly none does, and that is quicker to see."""
    beyond = np.abs(values) >= limit
    return beyond.any(axis=-1) if b"\1" in beyond.tobytes() else np.False_


def within(value: Array, low: float, high: float) -> Array:
    return (low <= value) & (value <= high)
