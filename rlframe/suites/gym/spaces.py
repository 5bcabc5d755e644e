"""Spaces of Gymnasium or gym as ours, and back."""

from typing import Any

import numpy as np

from rlframe.spaces import Box, Dict, Discrete, Product, Space


def from_gym(space: Any) -> Space:
    kinds = {base.__name__ for base in type(space).__mro__}
    if "Box" in kinds:
        return Box(space.low, space.high, dtype=space.dtype)
    if "Discrete" in kinds:
        return Discrete(int(space.n), start=int(getattr(space, "start", 0)))
    if "MultiDiscrete" in kinds:
        start = getattr(space, "start", 0)
        return Box(start, start + np.asarray(space.nvec) - 1, dtype=space.dtype)
    if "MultiBinary" in kinds:
        return Box(0, 1, space.shape, space.dtype)
    if "Tuple" in kinds:
        return Product([from_gym(part) for part in space.spaces])
    if "Dict" in kinds:
        return Dict({name: from_gym(part) for name, part in space.spaces.items()})
    raise TypeError(f"Cannot convert {space}: expected Box, Discrete, MultiDiscrete, MultiBinary, Tuple or Dict")


def to_gym_space(space: Space, library: Any) -> Any:
    """`library` is the module `gymnasium` or `gym`."""
    if isinstance(space, Box):
        return library.spaces.Box(space.low, space.high, space.shape, space.dtype.type)
    if isinstance(space, Discrete):
        return library.spaces.Discrete(space.n, start=space.start)
    if isinstance(space, Product):
        return library.spaces.Tuple([to_gym_space(part, library) for part in space.components])
    if isinstance(space, Dict):
        return library.spaces.Dict([(name, to_gym_space(part, library)) for name, part in space.spaces.items()])
    raise TypeError(f"Cannot convert {space}: expected Box, Discrete, Product or Dict")
