"""A one-hot skill beside each observation."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rlframe.core.aliases import Action, Bools, Numbers, Observation, any_signature
from rlframe.core.checks import Array, count
from rlframe.env import rows
from rlframe.env.base import Env
from rlframe.env.proxy import ProxyEnv, RawObservations, batch_method
from rlframe.spaces import Box
from rlframe.wrappers.reward import RewardWrapper
from rlframe.wrappers.wrapper import Info

RANDOM = "random"

Skill: TypeAlias = ArrayLike
"""The number of a skill, on a batch also one for each member, or "random"."""


class SkillEnv(RewardWrapper):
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

    per_member: ClassVar[tuple[str, ...]] = ("_z",)
    _needs_copies = False
    _is_transparent = True  # Its `reset` only takes keywords.
    _bookkeeping = ("_final_z",)
    _transient = ("_codes",)
    _codes: tuple[bytes, Array] | None = None  # All members' skills, and their one-hots.
    _asked: Any = None  # The `skill` of the reset in progress.

    def __init__(
        self, env: Env, num_skills: int, skill: Skill = 0, reward_fn: Callable[..., Numbers] | None = None
    ) -> None:
        super().__init__(env, reward_fn)
        self.num_skills = count("num_skills", num_skills)
        self._redraws = isinstance(skill, str) and skill == RANDOM
        self._z = self._checked_skill(0 if self._redraws else skill)
        self._final_z, self._indices = self._z, np.arange(self.num_skills)
        space = env.observation_space
        self._inner_space = None if isinstance(space, Box) and len(space.shape) == 1 else space
        low, high = (np.ravel(bound) for bound in space.bounds)
        self._dtype = np.dtype(np.float32 if getattr(space, "dtype", None) == np.float32 else np.float64)
        self.observation_space = Box(
            np.append(low, np.zeros(self.num_skills)),
            np.append(high, np.ones(self.num_skills)),
            dtype=self._dtype,
            one_hot_dims=self.num_skills + getattr(space, "one_hot_dims", 0),
        )
        self.reset()

    @property
    def z(self) -> Numbers:
        """The number of the current skill, or on a batch an array with one per member. It can be assigned."""
        return self._z if self._n is None else self._z.copy()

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
            The first observation, with the one-hot.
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
            drawn = self.rng.integers(self.num_skills, size=self.leading_shape or None)
            own["_z"] = int(drawn) if self._n is None else drawn.astype(np.int64, copy=False)
        elif asked is not None:
            own["_z"] = asked if self._rows is None else asked[self._rows]

    def episode_stepped(
        self, action: Action, observation: Observation, reward: Numbers, done: Bools, info: Info
    ) -> Numbers:
        result = RewardWrapper.episode_stepped(self, action, observation, reward, done, info)
        z = vars(self)["_final_z"] = self._z
        info["skill"] = z if self._n is None else z.copy()
        return result

    def outer_observation(self, observation: Observation) -> Observation:
        return self._joined(observation, self._z)

    def set_skill(self, z: ArrayLike) -> Array:
        """Switch skill in mid-episode.

        Args:
            z: The number of the new skill, or on a batch one for each member.

        Returns:
            The current observation with the new one-hot. Wrappers outside this one are not applied to it.
        """
        self.z = z
        observation = self._joined(self._observation, self._z)
        return observation if self._active is None else rows.zeroed(observation, self._active)

    def split(self, obs: ArrayLike) -> tuple[Array, Numbers]:
        """Take observations apart again.

        Args:
            obs: One observation of this env, or many with leading axes.

        Returns:
            The observations without the one-hot, and the number of the skill in each.
        """
        obs = np.asarray(obs)
        if obs.shape[-1:] != self.observation_space.shape:
            raise ValueError(f"obs must have {self.observation_space.shape[0]} values per row, got shape {obs.shape}")
        skill = obs[..., -self.num_skills :].argmax(axis=-1)
        return obs[..., : -self.num_skills].copy(), int(skill) if obs.ndim == 1 else skill

    @property
    def apply_obs_stats(self) -> Callable[[ArrayLike], Array]:
        """The `apply_obs_stats` of the normaliser inside, if there is one, for observations that have the one-hot."""
        apply = self._wrapped_env.apply_obs_stats

        def apply_beside_skill(x: ArrayLike) -> Array:
            plain = self.split(x)[0]
            shaped = plain.reshape(*plain.shape[:-1], *getattr(self._inner_space, "shape", plain.shape[-1:]))
            return np.concatenate([apply(shaped).reshape(plain.shape), np.asarray(x)[..., -self.num_skills :]], axis=-1)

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
        """`observation` with the one-hot of `z`."""
        if (space := self._inner_space) is not None:
            observation = space.flatten(observation) if self._n is None else space.flatten_n(observation)
        return np.concatenate((observation, self._one_hot(z)), -1, dtype=self._dtype)

    def _one_hot(self, z: Any) -> Array:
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
