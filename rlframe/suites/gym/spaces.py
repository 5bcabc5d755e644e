"""Spaces of Gymnasium or gym as ours, and back."""

from typing import Any

import numpy as np

from rlframe.spaces import Box, Dict, Discrete, Product, Space

ORIGIN = "_gym_origin"  # On a converted space: the class that it came from, and what its own values do not tell.
CURES = {
    "observation_space": "FilterObservation or TransformObservation (for MiniGrid, its ImgObsWrapper)",
    "action_space": "TransformAction",
}


def from_gym(space: Any, where: str = "observation_space") -> Space:
    """Our form of `space`. `where` is its path from the env, for the error if there is none."""
    kinds = {base.__name__ for base in type(space).__mro__}
    if "Box" in kinds:
        return Box(space.low, space.high, dtype=space.dtype)
    if "Discrete" in kinds:
        discrete = Discrete(int(space.n), start=int(getattr(space, "start", 0)))
        return discrete if space.dtype == np.int64 else _from("Discrete", space.dtype.name, discrete)
    if "MultiDiscrete" in kinds:
        start = getattr(space, "start", 0)
        return _from("MultiDiscrete", None, Box(start, start + (np.asarray(space.nvec) - 1), dtype=space.dtype))
    if "MultiBinary" in kinds:
        return _from("MultiBinary", space.n, Box(0, 1, space.shape, space.dtype))
    if "Tuple" in kinds:
        return Product([from_gym(part, f"{where}[{index}]") for index, part in enumerate(space.spaces)])
    if "Dict" in kinds:
        return Dict({name: from_gym(part, f"{where}[{name!r}]") for name, part in space.spaces.items()})
    raise TypeError(
        f"Cannot convert {where}, a {type(space).__name__}: expected Box, Discrete, MultiDiscrete, MultiBinary, Tuple "
        f"or Dict. First put the env in a wrapper that drops or encodes it, such as gymnasium.wrappers."
        f"{CURES[where.partition('[')[0]]}."
    )


def _from(kind: str, detail: object, space: Space) -> Space:
    setattr(space, ORIGIN, (kind, detail))
    return space


def to_gym_space(space: Space, library: Any) -> Any:
    """`library` is the module `gymnasium` or `gym`. A space that `from_gym` made comes back as it was."""
    kind, detail = getattr(space, ORIGIN, (None, None))
    is_gymnasium = library.__name__ == "gymnasium"  # gym's MultiDiscrete has no start, and its Discrete no dtype.
    if isinstance(space, Box):
        if kind == "MultiBinary":
            return library.spaces.MultiBinary(detail)
        if kind == "MultiDiscrete" and (is_gymnasium or not space.low.any()):
            start = {"start": space.low} if is_gymnasium else {}
            return library.spaces.MultiDiscrete(space.high - space.low + 1, space.dtype.type, **start)
        return library.spaces.Box(space.low, space.high, space.shape, space.dtype.type)
    if isinstance(space, Discrete):
        return library.spaces.Discrete(space.n, start=space.start, **{"dtype": detail} if kind and is_gymnasium else {})
    if isinstance(space, Product):
        return library.spaces.Tuple([to_gym_space(part, library) for part in space.components])
    if isinstance(space, Dict):
        return library.spaces.Dict([(name, to_gym_space(part, library)) for name, part in space.spaces.items()])
    raise TypeError(f"Cannot convert {space}: expected Box, Discrete, Product or Dict")
