"""A skill beside each observation: a one-hot, or a vector."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rlframe.core.aliases import Action, Bools, Numbers, Observation, any_signature
from rlframe.core.checks import Array, count, warn
from rlframe.env import rows
from rlframe.env.base import Env
from rlframe.env.proxy import ProxyEnv, RawObservations, batch_method
from rlframe.spaces import Box, Dict, Discrete, Product, Space
from rlframe.wrappers.reward import RewardWrapper
from rlframe.wrappers.wrapper import Info

RANDOM = "random"

Skill: TypeAlias = ArrayLike
"""The number of a skill or its vector, on a batch also one for each member, or "random"."""


class SkillWrapper(RewardWrapper):
    """Appends the code of a skill to each observation. Subclasses say what a skill is, and how it is drawn and coded.

    Args:
        env: The env or batch to wrap.
        codes: The space of the values that are appended.
        skill: The first skill, or `"random"`.
        reward_fn: If given, `reward_fn(obs, action, next_obs, skill)` replaces the reward.
    """

    per_member: ClassVar[tuple[str, ...]] = ("_z",)
    _needs_copies = False
    _is_transparent = True  # Its `reset` only takes keywords.
    _bookkeeping = ("_final_z",)
    _asked: Any = None  # The `skill` of the reset in progress.

    def __init__(self, env: Env, codes: Box, skill: Skill, reward_fn: Callable[..., Numbers] | None) -> None:
        super().__init__(env, reward_fn)
        self._redraws = isinstance(skill, str) and skill == RANDOM
        self._final_z = self._z = self._checked_skill(self._decoded(np.zeros(codes.shape)) if self._redraws else skill)
        space = env.observation_space
        self._inner_space = None if isinstance(space, Box) and len(space.shape) == 1 else space
        low, high = (np.ravel(bound) for bound in space.bounds)
        self._dtype = np.dtype(np.float32 if getattr(space, "dtype", None) == np.float32 else np.float64)
        self.observation_space = Box(
            np.append(low, codes.low),
            np.append(high, codes.high),
            dtype=self._dtype,
            one_hot_dims=codes.one_hot_dims and codes.one_hot_dims + getattr(space, "one_hot_dims", 0),
        )

    @property
    def skill_space(self) -> Box | Discrete:
        """The space of one skill."""
        raise NotImplementedError

    @property
    def z(self) -> Numbers:
        """The current skill, or on a batch an array with one per member. It can be assigned."""
        return rows.copied(self._z)

    @z.setter
    def z(self, skill: ArrayLike) -> None:
        self._z = self._checked_skill(skill)

    @any_signature
    def reset(self, state: ArrayLike | None = None, skill: Skill | None = None, **kwargs: Any) -> Array:
        """Start an episode.

        Args:
            state: It goes to the env inside as `init_state`.
            skill: The episode's skill, as the constructor takes it. Without it the current one is kept, or drawn anew
                if the constructor was given `"random"`.
            **kwargs: Passed to the `reset` of the env inside.

        Returns:
            The first observation, with the skill.
        """
        with self._asking_for(skill):
            return super().reset(**kwargs) if state is None else super().reset(init_state=state, **kwargs)

    @batch_method
    def restart(
        self, mask: ArrayLike, state: ArrayLike | None = None, skill: Skill | None = None, **kwargs: Any
    ) -> Array:
        """Start a new episode in some members of the batch inside. The others go on.

        Args:
            mask: One bool for each member, true for those that restart.
            state: As for `reset`, with a value for every member of the batch.
            skill: Likewise.
            **kwargs: Passed to the `restart` of the batch inside.

        Returns:
            The first observations of those members, with zeros in the other rows.
        """
        with self._asking_for(skill):
            return super().restart(mask, **kwargs if state is None else {"init_state": state, **kwargs})

    def episode_started(self, observation: Observation) -> None:
        own, asked = vars(self), self._asked
        own["_observation"] = observation
        if asked is RANDOM or (asked is None and self._redraws):
            own["_z"] = self._drawn_skill()
        elif asked is not None:
            own["_z"] = asked if self._rows is None else asked[self._rows]

    def episode_stepped(
        self, action: Action, observation: Observation, reward: Numbers, done: Bools, info: Info
    ) -> Numbers:
        result = RewardWrapper.episode_stepped(self, action, observation, reward, done, info)
        z = vars(self)["_final_z"] = self._z
        info["skill"] = z.copy() if type(z) is np.ndarray else z
        return result

    def outer_observation(self, observation: Observation) -> Observation:
        return self._joined(observation, self._z)

    def set_skill(self, z: ArrayLike) -> Array:
        """Switch skill in mid-episode.

        Args:
            z: The new skill, or on a batch one for each member.

        Returns:
            The current observation with the new skill. Wrappers outside this one are not applied to it.
        """
        self.z = z
        observation = self._joined(self._observation, self._z)
        return observation if self._active is None else rows.zeroed(observation, self._active)

    def split(self, obs: ArrayLike) -> tuple[Array, Numbers]:
        """Take observations apart again.

        Args:
            obs: One observation of this env, or many with leading axes.

        Returns:
            The observations without the skill, and the skill in each, as `z` gives it.
        """
        obs = np.asarray(obs)
        if obs.shape[-1:] != self.observation_space.shape:
            raise ValueError(f"obs must have {self.observation_space.shape[0]} values per row, got shape {obs.shape}")
        return obs[..., : -self._width].copy(), self._decoded(obs[..., -self._width :])

    @property
    def apply_obs_stats(self) -> Callable[[ArrayLike], Array]:
        """The `apply_obs_stats` of the normaliser inside, if there is one, for observations that have the skill."""
        apply = self._wrapped_env.apply_obs_stats

        def apply_beside_skill(x: ArrayLike) -> Array:
            plain = self.split(x)[0]
            if isinstance(space := self._inner_space, Dict | Product):
                applied = space.flatten_n(apply(_unflattened(space, plain.reshape(-1, space.flat_dim))))
            else:
                applied = apply(plain.reshape(*plain.shape[:-1], *getattr(space, "shape", plain.shape[-1:])))
            return np.concatenate([applied.reshape(plain.shape), np.asarray(x)[..., -self._width :]], axis=-1)

        return apply_beside_skill

    def get_env(self, index: int) -> Self:
        single = super().get_env(index)
        single._final_z = single._z
        return single

    def unnormalized_observations(self) -> RawObservations | None:
        if (inner := ProxyEnv.unnormalized_observations(self)) is None:
            return None
        observation, final = inner
        return self._joined(observation, self._z), None if final is None else self._joined(final, self._final_z)

    @contextlib.contextmanager
    def _asking_for(self, skill: Any) -> Iterator[None]:
        draws = isinstance(skill, str) and skill == RANDOM
        self._asked = RANDOM if draws else None if skill is None else self._checked_skill(skill)
        try:
            yield
        finally:
            del self._asked

    def _more_arguments(self) -> tuple[Any, ...]:
        return (self.z,)

    def _joined(self, observation: Any, z: Any) -> Array:
        """`observation` with the code of `z`."""
        if (space := self._inner_space) is not None:
            observation = space.flatten(observation) if self._n is None else space.flatten_n(observation)
        return np.concatenate((observation, self._encoded(z)), -1, dtype=self._dtype)

    @property
    def _width(self) -> int:
        """How many values a code has."""
        raise NotImplementedError

    def _drawn_skill(self) -> Numbers:
        """A random skill for each row of the running hook."""
        raise NotImplementedError

    def _encoded(self, z: Any) -> Array:
        raise NotImplementedError

    def _decoded(self, codes: Array) -> Numbers:
        raise NotImplementedError

    def _checked_skill(self, skill: Any) -> Any:
        """A copy of `skill` as `z` has it, or a ValueError."""
        raise NotImplementedError


class SkillEnv(SkillWrapper):
    """Appends a one-hot skill to each observation. On a batch each member has its own.

    Observations that are not a flat `Box` are flattened first. Each step gives the skill in `info["skill"]`. The
    constructor resets the env.

    Args:
        env: The env or batch to wrap.
        num_skills: How many skills there are.
        skill: The number of the first skill, or on a batch one for each member. `"random"` draws a new one at each
            reset.
        reward_fn: If given, `reward_fn(obs, action, next_obs, skill)` replaces the reward. It gets observations without
            the one-hot.
    """

    _needs_copies = False
    _transient = ("_codes",)
    _codes: tuple[bytes, Array] | None = None  # All members' skills, and their one-hots.

    def __init__(
        self, env: Env, num_skills: int, skill: Skill = 0, reward_fn: Callable[..., Numbers] | None = None
    ) -> None:
        self.num_skills = count("num_skills", num_skills)
        self._indices = np.arange(self.num_skills)
        super().__init__(env, Box(0, 1, self.num_skills, one_hot_dims=self.num_skills), skill, reward_fn)
        self.reset()

    @property
    def skill_space(self) -> Discrete:
        """The space of one skill: the numbers below `num_skills`."""
        return Discrete(self.num_skills)

    @property
    def _width(self) -> int:
        return self.num_skills

    def _drawn_skill(self) -> Numbers:
        drawn = self.rng.integers(self.num_skills, size=self.leading_shape or None)
        return int(drawn) if self._n is None else drawn.astype(np.int64, copy=False)

    def _decoded(self, codes: Array) -> Numbers:
        return int(codes.argmax()) if codes.ndim == 1 else codes.argmax(axis=-1)

    def _encoded(self, z: Any) -> Array:
        if self._n is None or self._rows is not None:
            return self._indices == (z if self._n is None else z[:, None])
        codes, key = self._codes, z.tobytes()
        if codes is None or codes[0] != key:
            codes = vars(self)["_codes"] = key, (self._indices == z[:, None]).astype(self._dtype)
        return codes[1]

    def _checked_skill(self, skill: Any) -> Any:
        z = np.asarray(skill)
        expected = f"skill must be an integer from 0 to {self.num_skills - 1}"
        if z.dtype.kind not in "iu" or z.shape not in ((), (self._n,)) or (z < 0).any() or (z >= self.num_skills).any():
            raise ValueError(f"{expected}{'' if self._n is None else f', or {self._n} of them'}, got {skill!r}")
        return int(z) if self._n is None else np.full(self._n, z, np.int64)


class ContinuousSkillEnv(SkillWrapper):
    """Appends a skill that is a vector to each observation. On a batch each member has its own.

    Observations that are not a flat `Box` are flattened first. Each step gives the skill in `info["skill"]`. The
    constructor resets the env. Put normalisers and noise inside: from outside they would change the vector too.

    Args:
        env: The env or batch to wrap.
        dim: How many values a skill has.
        skill: `"random"` draws a vector of unit length at each reset, uniformly over the directions. Otherwise the
            first skill, of any length, or on a batch a row for each member.
        reward_fn: If given, `reward_fn(obs, action, next_obs, skill)` replaces the reward. It gets observations without
            the skill.
    """

    _needs_copies = False

    def __init__(
        self, env: Env, dim: int, skill: Skill = RANDOM, reward_fn: Callable[..., Numbers] | None = None
    ) -> None:
        self.dim = count("dim", dim)
        super().__init__(env, Box(-np.inf, np.inf, self.dim), skill, reward_fn)
        self.reset()

    @property
    def skill_space(self) -> Box:
        """The space of one skill: the least `Box` that holds the random ones."""
        return Box(-1, 1, self.dim)

    @property
    def _width(self) -> int:
        return self.dim

    def _drawn_skill(self) -> Numbers:
        drawn = self.rng.standard_normal((*self.leading_shape, self.dim))
        return drawn / np.linalg.norm(drawn, axis=-1, keepdims=True)

    def _encoded(self, z: Any) -> Array:
        return z

    def _decoded(self, codes: Array) -> Numbers:
        return codes.copy()

    def _checked_skill(self, skill: Any) -> Any:
        z, shape = np.asarray(skill), (self.dim,) if self._n is None else (self._n, self.dim)
        if z.dtype.kind not in "iuf" or z.shape not in ((self.dim,), shape) or not np.isfinite(z).all():
            each = "" if self._n is None else f", or {self._n} rows of them"
            raise ValueError(f"skill must be {self.dim} finite numbers{each}, got {skill!r}")
        return np.full(shape, z, float)


def warn_if_skill_is_inside(wrapper: ProxyEnv) -> None:
    """For a `wrapper` that changes all values of an observation, and so would change a skill's vector."""
    layer: Any = wrapper.wrapped_env
    while isinstance(layer, ProxyEnv) and not getattr(type(layer), "_hides_skill", False):
        if isinstance(layer, ContinuousSkillEnv):
            warn(f"{type(wrapper).__name__} changes the skill's vector too. Put it inside the ContinuousSkillEnv.")
            return
        layer = layer.wrapped_env


def _unflattened(space: Space, flat: Array) -> Observation:
    """The rows `flat` in the structure of `space`, with a leading axis on every part."""
    if not isinstance(space, Dict | Product):
        return space.unflatten_n(flat)
    ends = np.cumsum([part.flat_dim for part in space.components])
    return space.join(map(_unflattened, space.components, np.split(flat, ends[:-1], axis=1)))
