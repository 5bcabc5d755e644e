"""A one-hot skill beside each observation."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from rlframe.core.checks import Array, count
from rlframe.env.base import Env
from rlframe.env.proxy import ProxyEnv, RawObservations, batch_method
from rlframe.spaces import Box
from rlframe.wrappers import rows
from rlframe.wrappers.reward import RewardWrapper
from rlframe.wrappers.wrapper import Info, shares_no_arrays

RANDOM = "random"


class SkillEnv(RewardWrapper):
    """Appends a one-hot skill to each observation. On a batch each member has its own.

    `skill="random"` draws a new one at each reset. `reward_fn(obs, action, next_obs, skill)` replaces the reward,
    and gets observations without the one-hot. Observations that are not a flat Box are flattened.
    """

    per_member = ("_z",)
    _transient = ("_codes",)
    _codes: tuple[bytes, Array] | None = None  # All members' skills, and their one-hots.
    _asked: Any = None  # The `skill` of the reset in progress.

    def __init__(self, env: Env, num_skills: int, skill: Any = 0, reward_fn: Callable[..., Any] | None = None) -> None:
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
    def z(self) -> Any:
        """The current skill, or on a batch one per member."""
        return self._z if self._n is None else self._z.copy()

    @z.setter
    def z(self, skill: Any) -> None:
        self._z = self._checked_skill(skill)

    def reset(self, state: Any = None, skill: Any = None, **kwargs: Any) -> Array:
        """`state` goes to the env inside as `init_state`. Without `skill`, the current one is kept or redrawn."""
        with self._asking_for(skill):
            return super().reset(**kwargs) if state is None else super().reset(init_state=state, **kwargs)

    @batch_method
    def restart(self, mask: Any, state: Any = None, skill: Any = None, **kwargs: Any) -> Array:
        """Reset the members in `mask`. `state` and `skill` are as for `reset`, with a value for every member."""
        with self._asking_for(skill):
            return super().restart(mask, **kwargs if state is None else {"init_state": state, **kwargs})

    after_restart = RewardWrapper.after_restart  # It holds although `reset` is overridden, which only takes keywords.

    @shares_no_arrays
    def episode_started(self, observation: Any) -> None:
        own, asked = vars(self), self._asked
        own["_observation"] = observation
        if asked is RANDOM or (asked is None and self._redraws):
            drawn = self.rng.integers(self.num_skills, size=self.leading_shape or None)
            own["_z"] = int(drawn) if self._n is None else drawn.astype(np.int64, copy=False)
        elif asked is not None:
            own["_z"] = asked if self._rows is None else asked[self._rows]

    @shares_no_arrays
    def episode_stepped(self, action: Any, observation: Any, reward: Any, done: Any, info: Info) -> Any:
        result = RewardWrapper.episode_stepped(self, action, observation, reward, done, info)
        z = vars(self)["_final_z"] = self._z
        info["skill"] = z if self._n is None else z.copy()
        return result

    @shares_no_arrays
    def outer_observation(self, observation: Any) -> Array:
        return self._joined(observation, self._z)

    def set_skill(self, z: Any) -> Array:
        """Switch skill in mid-episode, and return the current observation with the new one."""
        self.z = z
        observation = self._joined(self._observation, self._z)
        return observation if self._active is None else rows.zeroed(observation, self._active)

    def split(self, obs: Any) -> tuple[Array, Any]:
        """One observation or many, as (observation without the one-hot, skill index)."""
        obs = np.asarray(obs)
        if obs.shape[-1:] != self.observation_space.shape:
            raise ValueError(f"obs must have {self.observation_space.shape[0]} values per row, got shape {obs.shape}")
        skill = obs[..., -self.num_skills :].argmax(axis=-1)
        return obs[..., : -self.num_skills].copy(), int(skill) if obs.ndim == 1 else skill

    @property
    def apply_obs_stats(self) -> Callable[[Any], Array]:
        """As on the normaliser inside, if there is one, for observations that have the one-hot."""
        apply = self._wrapped_env.apply_obs_stats

        def apply_beside_skill(x: Any) -> Array:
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
