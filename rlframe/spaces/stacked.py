"""The space of several frames, one after the other."""

from typing import Any

import numpy as np

from rlframe.core.checks import count
from rlframe.spaces.base import Space
from rlframe.spaces.box import Box
from rlframe.spaces.composite import Dict, Product
from rlframe.spaces.discrete import Discrete


class StackedBox(Box):
    """`frames` elements of the space `frame`, along a new first axis, oldest first.

    It tells the layout only. A wrapper may have changed the frames since they were stacked, so compare them before
    taking two for the same. A one-hot code belongs to each frame: `one_hot_dims` is 0, and `frame` has the number.

    Args:
        frame: The space of one frame.
        frames: How many there are.
    """

    def __init__(self, frame: Box | Discrete, frames: int) -> None:
        self.frame, self.frames = frame, count("frames", frames)
        low, high = frame.bounds if isinstance(frame, Box) else (frame.start, frame.start + frame.n - 1)
        super().__init__(low, high, (self.frames, *frame.shape), frame.dtype)


def stacked(space: Space, frames: int) -> Space:
    """The space of `frames` elements of `space`. Each part of a Dict or a Product is stacked by itself."""
    if isinstance(space, Box | Discrete):
        return StackedBox(space, frames)
    if isinstance(space, Dict):
        return Dict({name: stacked(part, frames) for name, part in space.spaces.items()})
    if isinstance(space, Product):
        return Product([stacked(part, frames) for part in space.components])
    raise TypeError(f"Only Box, Discrete, Dict and Product spaces can be stacked, got {space}")


def one_hot_width(space: Space) -> int:
    """How many values at the end of the last axis are a one-hot code, also in stacked frames."""
    return one_hot_width(space.frame) if isinstance(space, StackedBox) else getattr(space, "one_hot_dims", 0)


def within(space: Box, limit: float, dtype: Any) -> Box:
    """A Box with the layout of `space`, whose values lie within ±`limit`, and its one-hot code within 0 and 1."""
    if isinstance(space, StackedBox) and isinstance(space.frame, Box):
        return StackedBox(within(space.frame, limit, dtype), space.frames)
    low, high = np.full(space.shape, -limit, float), np.full(space.shape, limit, float)
    if space.one_hot_dims:
        low[-space.one_hot_dims :], high[-space.one_hot_dims :] = 0, 1
    return Box(low, high, dtype=dtype, one_hot_dims=space.one_hot_dims)
