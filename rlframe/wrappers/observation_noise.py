"""Gaussian noise on observations."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from rlframe.core import trees
from rlframe.core.aliases import Action, AnySeed, Bools, Numbers, Observation
from rlframe.core.checks import Array
from rlframe.core.randomness import derive_rng
from rlframe.env.base import Env
from rlframe.env.proxy import layers
from rlframe.spaces import Box, Dict, Product, Space
from rlframe.spaces.stacked import one_hot_width, within
from rlframe.wrappers.skill import warn_if_skill_is_inside
from rlframe.wrappers.wrapper import Info, Wrapper

Scale: TypeAlias = ArrayLike | Mapping[str, "Scale"] | tuple["Scale", ...]

FIRST_PURPOSE = 100  # Above those of an env's other streams. Each layer of noise takes the next.


class ObservationNoise(Wrapper):
    """Adds Gaussian noise to the observations.

    Whole numbers and a skill's one-hot are left alone. Each member draws from a stream of its own, which its env's seed
    fixes.

    Args:
        env: The env or batch to wrap.
        scale: The noise's standard deviation, as a number or an array that broadcasts to an observation. For
            observations that are a dict or a tuple it may also be one of those, with a scale for each noisy part.
    """

    per_member: ClassVar[tuple[str, ...]] = ("_noise", "_streams")
    _needs_copies = False

    def __init__(self, env: Env, scale: Scale) -> None:
        super().__init__(env)
        self.observation_space, self._scales = _noisy(env.observation_space, scale)
        if not _has_floats(env.observation_space):
            raise TypeError(f"ObservationNoise needs floating-point observations, got {env.observation_space}")
        if isinstance(self._scales, np.ndarray) and self._scales.flat[-1]:
            warn_if_skill_is_inside(self)
        self._noise: Any = None
        self._streams = self._new_streams()

    def seed(self, seed: AnySeed | None = None) -> None:
        super().seed(seed)
        self._streams = self._new_streams()

    def episode_started(self, observation: Observation) -> None:
        self._draw(None)

    def episode_stepped(
        self, action: Action, observation: Observation, reward: Numbers, done: Bools, info: Info
    ) -> Numbers:
        self._draw(self._active)
        return reward

    def outer_observation(self, observation: Observation) -> Observation:
        def add(scale: Array | None, noise: Array, values: Any) -> Any:
            return values if scale is None else np.asarray(values + noise, scale.dtype)

        return observation if self._noise is None else trees.map_leaves(add, self._scales, self._noise, observation)

    def _draw(self, active: Array | None) -> None:
        leading = self.leading_shape
        streams = list(enumerate(self._streams if leading else [self._streams]))

        def draw(scale: Array | None) -> Array:
            if scale is None:
                return np.zeros(leading)
            noise = np.zeros((len(streams), scale.size))
            for row, stream in streams:
                if active is None or active[row]:
                    stream.standard_normal(out=noise[row])
            return noise.reshape(leading + scale.shape) * scale

        self._noise = trees.map_leaves(draw, self._scales)

    def _new_streams(self) -> Any:
        """Derived from each member's own stream, so that it gets the same noise in a batch as alone."""
        stack = layers(self)
        purpose, core = FIRST_PURPOSE + sum(isinstance(layer, ObservationNoise) for layer in stack), stack[-1]
        if self._n is None:
            parents = [getattr(core, "rng", None)]
        else:
            try:
                parents = core.get_attr("rng")
            except AttributeError:
                parents = [None] * self._n
        streams = [
            derive_rng(parent, purpose)
            if isinstance(parent, Generator)
            else np.random.default_rng(self.rng.integers(2**62))
            for parent in parents
        ]
        return streams[0] if self._n is None else np.fromiter(streams, object, self._n)


def _has_floats(space: Space) -> bool:
    if isinstance(space, Dict | Product):
        return any(map(_has_floats, space.components))
    return isinstance(space, Box) and space.dtype.kind == "f"


def _noisy(space: Space, scale: Any) -> tuple[Space, Any]:
    """The space of the noisy observations, and the scale of each value: None for a part without noise."""
    if isinstance(space, Dict):
        given = scale if isinstance(scale, Mapping) else dict.fromkeys(space.spaces, scale)
        if not given.keys() <= space.spaces.keys():
            raise ValueError(f"scale must have keys among {list(space.spaces)}, got {list(given)}")
        found = {name: _noisy(part, given.get(name, 0)) for name, part in space.spaces.items()}
        return Dict({name: pair[0] for name, pair in found.items()}), {name: pair[1] for name, pair in found.items()}
    if isinstance(space, Product):
        each = scale if isinstance(scale, tuple) else (scale,) * len(space.components)
        if len(each) != len(space.components):
            raise ValueError(f"scale must have {len(space.components)} parts, got {scale!r}")
        parts, scales = zip(*map(_noisy, space.components, each), strict=True)
        return Product(parts), scales
    if not (isinstance(space, Box) and _has_floats(space)):
        return space, None
    expected = f"scale must be finite, at least 0, and broadcast to the shape {space.shape}; got {scale!r}"
    try:
        values = np.full(space.shape, np.asarray(scale, float), space.dtype)
    except (TypeError, ValueError):
        raise ValueError(expected) from None
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(expected)
    if width := one_hot_width(space):
        values[..., -width:] = 0
    return (within(space, math.inf, space.dtype), values) if values.any() else (space, None)
