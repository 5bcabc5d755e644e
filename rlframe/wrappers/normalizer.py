"""What the normalising wrappers share: when statistics are updated and applied, frozen and copied."""

import copy
from typing import Any, ClassVar, Self

import numpy as np

from rlframe.core.aliases import Action, Bools, Numbers, Observation
from rlframe.core.checks import Array, all_finite
from rlframe.env import rows
from rlframe.env.base import Env
from rlframe.env.proxy import ProxyEnv, RawObservations, layers
from rlframe.spaces import Box
from rlframe.spaces.stacked import one_hot_width, within
from rlframe.wrappers.stats import RunningMeanVar
from rlframe.wrappers.wrapper import Info, Wrapper


class Normalizer(Wrapper):
    """Subclasses hold the statistics that `STATISTICS` names, and define how those are updated and applied."""

    STATISTICS: ClassVar[tuple[str, ...]] = ()
    """The attributes that hold the statistics. `copy_stats_from` and `Serializable.clone` copy these."""

    _checks_overrides = _reads_reached = False
    _bookkeeping = ("_latest",)

    def __init__(self, env: Env, *, observations: bool, rewards: bool) -> None:
        super().__init__(env)
        self.is_training = True
        self._normalize_obs, self._normalize_reward = bool(observations), bool(rewards)
        self._latest: RawObservations | None = None
        space = env.observation_space
        if observations and not isinstance(space, Box):
            raise TypeError(f"{type(self).__name__} can normalise only Box observations, got {space}")
        self._obs_shape = space.shape if isinstance(space, Box) else (space.flat_dim,)
        self._one_hot_dims = one_hot_width(space)
        self._obs_dtype = np.dtype(np.float32 if getattr(space, "dtype", None) == np.float32 else np.float64)

    def _update_obs_stats(self, rows: Array) -> None:
        raise NotImplementedError

    def _standardize(self, observations: Array) -> Array:
        """A new float64 array."""
        raise NotImplementedError

    def _scale_rewards(self, rewards: Any, dones: Any, active: Array | None) -> Any:
        """Update the reward statistics if training, and apply them. `active` is None when all rows count."""
        raise NotImplementedError

    def episode_stepped(
        self, action: Action, observation: Observation, reward: Numbers, done: Bools, info: Info
    ) -> Numbers:
        info.setdefault("raw_reward", reward)
        if self._normalize_reward and not all_finite(reward):
            raise ValueError(f"{type(self).__name__} got a reward that is not finite: {reward}")
        return self._scale_rewards(reward, done, self._active)

    def update_statistics(self, observations: Observation) -> None:
        values = np.asarray(observations, np.float64)
        if values.shape[1:] != self._obs_shape:
            raise ValueError(f"The env's observation has shape {values.shape[1:]}, but its space has {self._obs_shape}")
        if not all_finite(values):
            raise ValueError(f"{type(self).__name__} got an observation that is not finite: {observations}")
        if self.is_training:
            self._update_obs_stats(values)

    def outer_observation(self, observation: Observation) -> Observation:
        return self._apply_latest(observation) if self._normalize_obs else observation

    def _apply_latest(self, observation: Observation) -> Array:
        return self._apply(np.asarray(observation, np.float64))

    def _changes_observations(self) -> bool:
        return self._normalize_obs or type(self).outer_observation is not Normalizer.outer_observation

    def _state_with_env(self, env: Any, ids: Array) -> tuple[Any, dict[str, Any]]:
        inside, state = super()._state_with_env(env, ids)
        return inside, state | {"_latest": None}

    def _state_from_sources(self, sources: Array) -> dict[str, Any]:
        return super()._state_from_sources(sources) | {"_latest": None}

    def _receive(self, observations: Any, final: Any, active: Array | None) -> None:
        if self._normalize_obs:
            Wrapper._receive(self, observations, final, active)
            vars(self)["_latest"] = observations, final

    def _receive_restart(self, observations: Any, mask: Array) -> None:
        latest = self._latest
        self._receive(observations, None, mask)
        if latest is not None:  # The other members' rows still hold, and these members' are now final.
            ids, (before, final) = mask.nonzero()[0], latest
            final = None if final is None else rows.replaced(final, ids, before[ids])
            self._latest = rows.replaced(before, ids, observations[ids]), final

    def _apply(self, observations: Array) -> Array:
        result = self._standardize(observations)
        if self._one_hot_dims:
            result[..., -self._one_hot_dims :] = observations[..., -self._one_hot_dims :]
        return np.asarray(result, self._obs_dtype)

    def _normalized_space(self, limit: float) -> Box:
        return within(self._wrapped_env.observation_space, limit, self._obs_dtype)

    def apply_obs_stats(self, x: Observation) -> Observation:
        """Normalise raw observations by the present statistics of every layer. Nothing is updated.

        Args:
            x: One raw observation, or many with leading axes, such as a sample from a replay buffer.

        Returns:
            The normalised observations, as a new array.
        """
        if hasattr(self._wrapped_env, "apply_obs_stats"):
            x = self._wrapped_env.apply_obs_stats(x)
        return self._apply_own(x)

    def _apply_own(self, x: Any) -> Any:
        if not self._normalize_obs:
            return copy.deepcopy(x)
        x = np.asarray(x, np.float64)
        if x.shape[x.ndim - len(self._obs_shape) :] != self._obs_shape:
            raise ValueError(f"x must be observations of shape {self._obs_shape}, got an array of shape {x.shape}")
        return self._apply(x)

    def get_current_obs(self) -> Observation:
        return self._apply_own(self._wrapped_env.get_current_obs())

    def unnormalized_observations(self) -> RawObservations | None:
        return ProxyEnv.unnormalized_observations(self) or self._latest

    def get_env(self, index: int) -> Self:
        single = super().get_env(index)
        single._latest = None
        return single

    def set_training_on(self) -> None:
        self.is_training = True
        super().set_training_on()

    def set_training_off(self) -> None:
        self.is_training = False
        super().set_training_off()

    def copy_stats_from(self, other: Env) -> None:
        """Replace the statistics of every layer by a copy of another env's, as an env for evaluation needs.

        Args:
            other: An env or batch with the same kinds of normalisers, in the same order.

        Raises:
            ValueError: If the normalisers or the shapes of their observations differ.
        """
        ours, theirs = _normalizers(self), _normalizers(other)
        kinds = [[(layer.STATISTICS, layer._obs_shape) for layer in each] for each in (ours, theirs)]
        if kinds[0] != kinds[1]:
            wanted, given = ([f"{type(layer).__name__}{layer._obs_shape}" for layer in each] for each in (ours, theirs))
            raise ValueError(f"other must have the normalisers {wanted}, got {given}")
        for own, source in zip(ours, theirs, strict=True):
            for name in own.STATISTICS:
                setattr(own, name, copy.deepcopy(getattr(source, name)))

    def __getstate__(self) -> dict[str, Any]:
        # Named here so that `Serializable.clone` carries them.
        state = super().__getstate__()
        state.update({name: vars(self)[name] for name in self.STATISTICS if name in vars(self)})
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for name in state.keys() & self.STATISTICS:
            vars(self)[name] = _fitted(name, state[name], vars(self).get(name, state[name]))


def _fitted(name: str, saved: Any, fresh: Any) -> Any:
    """A saved statistic in the shape of a new one. They differ after a clone with another env, and rllab's are flat."""
    old, new = (value.mean if isinstance(value, RunningMeanVar) else value for value in (saved, fresh))
    if np.size(old) != np.size(new):
        raise ValueError(f"The saved {name} has shape {np.shape(old)}, but this env needs {np.shape(new)}")
    return saved.reshape(fresh.shape) if isinstance(saved, np.ndarray) and saved is not fresh else saved


def _normalizers(env: Any) -> list[Normalizer]:
    return [layer for layer in layers(env) if isinstance(layer, Normalizer)]
