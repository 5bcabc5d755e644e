from collections.abc import Callable
from typing import Any

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array, all_true, count
from rlframe.env.base import Step
from rlframe.spaces import Box
from rlframe.wrappers.reward import RewardWrapper

RANDOM = "random"


class SkillEnv(RewardWrapper):
    """Appends a one-hot skill to each observation. On a batch each member has its own.

    `skill="random"` draws a new one at each reset. `reward_fn(obs, action, next_obs, skill)` replaces the reward,
    and gets observations without the one-hot. Observations that are not a flat Box are flattened.
    """

    def __init__(self, env: Any, num_skills: int, skill: Any = 0, reward_fn: Callable[..., Any] | None = None) -> None:
        super().__init__(env, reward_fn)
        self.num_skills = count("num_skills", num_skills)
        self._redraws = isinstance(skill, str) and skill == RANDOM
        self._z = self._checked_skill(0 if self._redraws else skill)
        self._active: Array | None = None  # None while all members are.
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
        draws = skill == RANDOM if isinstance(skill, str) else skill is None and self._redraws
        chosen = self._z if draws or skill is None else self._checked_skill(skill)
        observation = super().reset(**kwargs) if state is None else super().reset(init_state=state, **kwargs)
        self._z = self._checked_skill(self.rng.integers(self.num_skills, size=self._n)) if draws else chosen
        self._active = None
        return self._joined(observation, self._z)

    def step(self, action: Any) -> Step:
        observation, reward, done, info = self._rewarded_step(action, self.z)
        if self._n is None:
            info["skill"] = self._z
            return Step(self._joined(observation, self._z), reward, done, info)
        active = info["active"]
        self._active = None if all_true(active) else active.copy()
        info["skill"] = self._z.copy() if self._active is None else self._z * active
        self._final_z = self._z
        if (final := info.get("final_observation")) is not None:
            info["final_observation"] = shown = np.zeros((self._n, *self.observation_space.shape), self._dtype)
            if len(ended := done.nonzero()[0]):
                shown[ended] = self._joined(trees.take(final, ended), self._z[ended])
                self._redraw(ended)
        return Step(self._joined(observation, self._z, self._active), reward, done, info)

    def set_skill(self, z: Any) -> Array:
        """Switch skill in mid-episode, and return the current observation with the new one."""
        self.z = z
        return self._joined(self._observation, self._z, self._active)

    def split(self, obs: Any) -> tuple[Array, Any]:
        """One observation or many, as (observation without the one-hot, skill index)."""
        obs = np.asarray(obs)
        if obs.shape[-1:] != self.observation_space.shape:
            raise ValueError(f"obs must have {self.observation_space.shape[0]} values per row, got shape {obs.shape}")
        skill = obs[..., -self.num_skills :].argmax(axis=-1)
        return obs[..., : -self.num_skills].copy(), int(skill) if obs.ndim == 1 else skill

    def get_current_obs(self) -> Array:
        return self._joined(self._wrapped_env.get_current_obs(), self._z, self._active)

    @property
    def apply_obs_stats(self) -> Callable[[Any], Array]:
        """As on the normaliser inside, if there is one, for observations that have the one-hot."""
        apply = self._wrapped_env.apply_obs_stats

        def apply_beside_skill(x: Any) -> Array:
            plain = self.split(x)[0]
            shaped = plain.reshape(*plain.shape[:-1], *getattr(self._inner_space, "shape", plain.shape[-1:]))
            return np.concatenate([apply(shaped).reshape(plain.shape), np.asarray(x)[..., -self.num_skills :]], axis=-1)

        return apply_beside_skill

    def get_env(self, index: int) -> Any:
        single = super().get_env(index)
        single._z, single._active = int(self._z[index]), None
        return single

    def _restarted(self, mask: Array, observations: Any) -> Array:
        self._redraw(mask.nonzero()[0])
        return self._joined(super()._restarted(mask, observations), self._z, mask)

    def _unnormalized(self) -> tuple[Any, Any] | None:
        if (inner := super()._unnormalized()) is None:
            return None
        observation, final = inner
        return self._joined(observation, self._z), None if final is None else self._joined(final, self._final_z)

    def _redraw(self, members: Array) -> None:
        if self._redraws:
            self._z = self._z.copy()
            self._z[members] = self.rng.integers(self.num_skills, size=len(members))

    def _joined(self, observation: Any, z: Any, rows: Array | None = None) -> Array:
        """`observation` with the one-hot of `z`. Outside the mask `rows`, all is zero."""
        if self._inner_space is not None:
            observation = (
                self._inner_space.flatten(observation) if self._n is None else self._inner_space.flatten_n(observation)
            )
        code = self._indices == (z if self._n is None else z[:, None])
        joined = np.concatenate([observation, code], axis=-1, dtype=self._dtype)
        if rows is not None:
            joined[~rows] = 0
        return joined

    def _checked_skill(self, skill: Any) -> Any:
        z = np.asarray(skill)
        expected = f"skill must be an integer from 0 to {self.num_skills - 1}"
        if z.dtype.kind not in "iu" or z.shape not in ((), (self._n,)) or (z < 0).any() or (z >= self.num_skills).any():
            raise ValueError(f"{expected}{'' if self._n is None else f', or {self._n} of them'}, got {skill!r}")
        return int(z) if self._n is None else np.full(self._n, z, np.int64)
