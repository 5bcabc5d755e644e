"""Normalisation by all that has been seen so far."""

from typing import Any, ClassVar

import numpy as np

from rlframe.core.aliases import Observation
from rlframe.core.checks import Array, positive, real
from rlframe.env.base import Env
from rlframe.spaces.stacked import one_hot_width
from rlframe.wrappers.normalizer import Normalizer
from rlframe.wrappers.parts import Key
from rlframe.wrappers.stats import RunningMeanVar


class RunningNormalize(Normalizer):
    """Standardises observations by all seen so far, and scales rewards by the spread of the discounted return.

    Each step updates the statistics before it applies them. The reward as it was is kept in `info["raw_reward"]`.

    Args:
        env: The env or batch to wrap.
        obs: Whether to normalise observations. In a `Dict` or a `Product`, each `Box` of floats has its own statistics,
            and the other parts pass unchanged.
        ret: Whether to scale rewards.
        clipobs: Normalised observations are clipped to ± this.
        cliprew: Scaled rewards are clipped to ± this.
        gamma: The discount of the return.
        eps: It is added to each variance, so that nothing is divided by zero.

    Attributes:
        obs_rmv: The statistics of the observations, a `RunningMeanVar`. For a `Dict` or a `Product` it is a dict of
            them: `obs_rmv["goal"]`, or for a nested part `obs_rmv["arm", "angles"]`.
        ret_rmv: Those of the discounted returns.
        is_training: Whether the statistics follow the data. `set_training_on` and `set_training_off` set it.
    """

    STATISTICS = ("obs_rmv", "ret_rmv")
    per_member: ClassVar[tuple[str, ...]] = ("_returns",)
    _needs_copies = False

    def __init__(
        self,
        env: Env,
        obs: bool = True,
        ret: bool = True,
        clipobs: float = 10.0,
        cliprew: float = 10.0,
        gamma: float = 0.99,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(env, observations=obs, rewards=ret)
        self.clipobs = positive("clipobs", clipobs)
        self.cliprew = positive("cliprew", cliprew)
        self.gamma = real("gamma", gamma, 0, 1)
        self.eps = real("eps", eps, low=0)
        self.obs_rmv = self._new_obs_stats(lambda shape: RunningMeanVar(shape=shape))
        self.ret_rmv = RunningMeanVar()
        self._returns = np.zeros(self._n or 1)
        if obs:
            self.observation_space = self._normalized_space(self.clipobs)

    def _update_obs_stats(self, rows: Array) -> None:
        _update(self.obs_rmv, rows, self._one_hot_dims)

    def _update_part_stats(self, rows: dict[Key, Array]) -> None:
        before = [(stats, stats.mean, stats.var, stats.count) for stats in self.obs_rmv.values()]
        try:
            for key, box in self._parts.items():
                _update(self.obs_rmv[key], rows[key], one_hot_width(box))
        except ValueError:
            for stats, *moments in before:
                stats.mean, stats.var, stats.count = moments
            raise

    def _standardize(self, observations: Array) -> Array:
        return self._standardized(observations, self.obs_rmv)

    def _standardize_part(self, key: Key, values: Array) -> Array:
        return self._standardized(values, self.obs_rmv[key])

    def _standardized(self, values: Array, stats: RunningMeanVar) -> Array:
        scaled = (values - stats.mean) / np.sqrt(stats.var + self.eps)
        return np.minimum(np.maximum(scaled, -self.clipobs), self.clipobs)

    def _scale_rewards(self, rewards: Any, dones: Any, active: Array | None) -> Any:
        if not self._normalize_reward:
            return rewards if self._n is None else rewards.copy()  # info["raw_reward"] has the original.
        returns = np.atleast_1d(self._returns * self.gamma + rewards)
        if self.is_training:
            self.ret_rmv.update(returns if active is None else returns[active])
        self._returns = np.where(dones, 0.0, returns)
        scaled = np.minimum(np.maximum(rewards / np.sqrt(self.ret_rmv.var + self.eps), -self.cliprew), self.cliprew)
        return float(scaled) if self._n is None else scaled

    def episode_started(self, observation: Observation) -> None:
        self._returns = np.zeros(self.leading_shape or 1)


def _update(stats: RunningMeanVar, rows: Array, one_hot_dims: int) -> None:
    """Add `rows`. A one-hot code keeps mean 0 and variance 1."""
    stats.update(rows)
    if one_hot_dims:
        stats.mean[..., -one_hot_dims:], stats.var[..., -one_hot_dims:] = 0, 1
