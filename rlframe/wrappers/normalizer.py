"""What the normalising wrappers share: when statistics are updated and applied, frozen and copied."""

import copy
from typing import Any, ClassVar

import numpy as np

from rlframe.core.checks import Array, all_finite, all_true
from rlframe.env.base import Step
from rlframe.env.proxy import ProxyEnv
from rlframe.spaces import Box
from rlframe.wrappers.stats import RunningMeanVar


class Normalizer(ProxyEnv):
    """Subclasses hold the statistics that `STATISTICS` names, and define how those are updated and applied."""

    STATISTICS: ClassVar[tuple[str, ...]] = ()

    def __init__(self, env: Any, *, observations: bool, rewards: bool) -> None:
        super().__init__(env)
        self.is_training = True
        self._n = self.nenvs
        self._normalize_obs, self._normalize_reward = bool(observations), bool(rewards)
        self._latest: tuple[Any, Any] | None = None
        space = env.observation_space
        if observations and not isinstance(space, Box):
            raise TypeError(f"{type(self).__name__} can normalise only Box observations, got {space}")
        self._obs_shape = space.shape if isinstance(space, Box) else (space.flat_dim,)
        self._one_hot_dims = space.one_hot_dims if isinstance(space, Box) else 0
        self._obs_dtype = np.dtype(np.float32 if getattr(space, "dtype", None) == np.float32 else np.float64)

    def _update_obs_stats(self, rows: Array) -> None:
        raise NotImplementedError

    def _standardize(self, observations: Array) -> Array:
        """A new float64 array."""
        raise NotImplementedError

    def _scale_rewards(self, rewards: Any, dones: Any, active: Array | None) -> Any:
        """Update the reward statistics if training, and apply them. `active` is None when all rows count."""
        raise NotImplementedError

    def _inner_action(self, action: Any) -> Any:
        return action

    def _start_episodes(self, mask: Array | None) -> None:
        """Called when the members in `mask`, or all, are reset."""

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        observation = self._wrapped_env.reset(*args, **kwargs)
        self._start_episodes(None)
        return self._observe(observation, None, None) if self._normalize_obs else observation

    def step(self, action: Any) -> Step:
        observation, reward, done, info = self._wrapped_env.step(self._inner_action(action))
        info = {"raw_reward": reward, **info}
        active = None if self._n is None or all_true(info["active"]) else info["active"]
        if self._normalize_reward and not all_finite(reward):
            raise ValueError(f"{type(self).__name__} got a reward that is not finite: {reward}")
        if self._normalize_obs:
            final = None if self._n is None else info.get("final_observation")
            observation = self._observe(observation, final, active)
            if final is not None:
                info["final_observation"] = shown = np.zeros(final.shape, self._obs_dtype)
                if len(ended := done.nonzero()[0]):
                    shown[ended] = self._apply(final.take(ended, axis=0))
        return Step(observation, self._scale_rewards(reward, done, active), done, info)

    def _restarted(self, mask: Array, observations: Any) -> Any:
        self._start_episodes(mask)
        return self._observe(observations, None, mask) if self._normalize_obs else observations

    def _observe(self, observation: Any, final: Any, active: Array | None) -> Array:
        values = np.asarray(observation, np.float64)
        rows = values[None] if self._n is None else values if active is None else values[active]
        if rows.shape[1:] != self._obs_shape:
            raise ValueError(f"The env's observation has shape {rows.shape[1:]}, but its space has {self._obs_shape}")
        if not all_finite(rows):
            raise ValueError(f"{type(self).__name__} got an observation that is not finite: {observation}")
        if self.is_training and len(rows):
            self._update_obs_stats(rows)
        self._latest = observation, final
        result = self._apply(values)
        if active is not None:
            result[~active] = 0
        return result

    def _apply(self, observations: Array) -> Array:
        result = self._standardize(observations)
        if self._one_hot_dims:
            result[..., -self._one_hot_dims :] = observations[..., -self._one_hot_dims :]
        return np.asarray(result, self._obs_dtype)

    def _normalized_space(self, limit: float) -> Box:
        low, high = np.full(self._obs_shape, -limit, float), np.full(self._obs_shape, limit, float)
        if self._one_hot_dims:
            low[-self._one_hot_dims :], high[-self._one_hot_dims :] = 0, 1
        return Box(low, high, dtype=self._obs_dtype, one_hot_dims=self._one_hot_dims)

    def apply_obs_stats(self, x: Any) -> Any:
        """Normalise raw observations, one or many, by every layer's present statistics. Nothing is updated."""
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

    def get_current_obs(self) -> Any:
        return self._apply_own(self._wrapped_env.get_current_obs())

    def _unnormalized(self) -> tuple[Any, Any] | None:
        return super()._unnormalized() or (self._latest if self._normalize_obs else None)

    def get_env(self, index: int) -> Any:
        single = self._copy_around(self._wrapped_env.get_env(index))
        single._n = single._latest = None
        return single

    def set_training_on(self) -> None:
        self.is_training = True
        super().set_training_on()

    def set_training_off(self) -> None:
        self.is_training = False
        super().set_training_off()

    def copy_stats_from(self, other: Any) -> None:
        """Take a copy of the statistics of `other`'s normalisers, which must be of the same kinds as ours."""
        ours, theirs = _normalizers(self), _normalizers(other)
        kinds = [[(layer.STATISTICS, layer._obs_shape) for layer in layers] for layers in (ours, theirs)]
        if kinds[0] != kinds[1]:
            wanted, given = (
                [f"{type(layer).__name__}{layer._obs_shape}" for layer in layers] for layers in (ours, theirs)
            )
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
    layers = []
    while isinstance(env, ProxyEnv):
        if isinstance(env, Normalizer):
            layers.append(env)
        env = env._wrapped_env
    return layers
