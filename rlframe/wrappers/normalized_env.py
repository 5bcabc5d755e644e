"""rllab's normaliser."""

import math
from typing import Any

import numpy as np

from rlframe.core.aliases import Action, Observation
from rlframe.core.checks import Array, all_finite, positive, real, shaped_array
from rlframe.env.base import Env
from rlframe.spaces import Box
from rlframe.spaces.stacked import one_hot_width
from rlframe.wrappers.normalizer import Normalizer
from rlframe.wrappers.parts import Key

EPSILON = 1e-8
_sum = np.add.reduce


class NormalizedEnv(Normalizer):
    """rllab's normaliser, also called `normalize`. It rescales actions, and can normalise observations and rewards.

    Its statistics are exponential moving averages, which each step updates before it applies them. The reward as it was
    is kept in `info["raw_reward"]`.

    Args:
        env: The env or batch to wrap.
        scale_reward: Each reward is multiplied by this, after any normalisation.
        normalize_obs: Whether to subtract the observations' mean and divide by their standard deviation. In a `Dict`
            or a `Product`, each `Box` of floats has its own statistics, and the other parts pass unchanged.
        normalize_reward: Whether to divide rewards by their standard deviation.
        obs_alpha: The weight of each new observation in the statistics, from 0 to 1.
        reward_alpha: The weight of each new reward in the statistics, from 0 to 1.
        normalization_scale: Actions within ± this are mapped to the env's bounds, and those beyond are clipped.
            Unbounded and discrete actions pass unchanged.

    Attributes:
        is_training: Whether the statistics follow the data. `set_training_on` and `set_training_off` set it.
    """

    STATISTICS = ("_obs_mean", "_obs_var", "_reward_mean", "_reward_var")
    _needs_copies = False
    _transient = ("_batch_map", "_updated")
    _batch_map: tuple[Array, ...] | None = None  # `_action_map` with a row per member: NumPy is slow to broadcast.
    _updated: tuple[Array, ...] | None = None  # An update's variance, rows, rows less the mean, and divisor.

    def __init__(
        self,
        env: Env,
        scale_reward: float = 1.0,
        normalize_obs: bool = False,
        normalize_reward: bool = False,
        obs_alpha: float = 0.001,
        reward_alpha: float = 0.001,
        normalization_scale: float = 1.0,
    ) -> None:
        super().__init__(env, observations=normalize_obs, rewards=normalize_reward)
        self._scale_reward = real("scale_reward", scale_reward)
        self._obs_alpha = real("obs_alpha", obs_alpha, 0, 1)
        self._reward_alpha = real("reward_alpha", reward_alpha, 0, 1)
        self._obs_mean, self._obs_var = self._new_obs_stats(np.zeros), self._new_obs_stats(np.ones)
        self._reward_mean, self._reward_var = 0.0, 1.0
        if normalize_obs:
            self.observation_space = self._normalized_space(math.inf)
        self._action_map = self._map_actions(env.action_space, positive("normalization_scale", normalization_scale))

    @property
    def scale_reward(self) -> float:
        """The factor that each reward is multiplied by. It can be assigned at any time."""
        return self._scale_reward

    @scale_reward.setter
    def scale_reward(self, value: float) -> None:
        self._scale_reward = real("scale_reward", value)

    def _map_actions(self, space: Any, scale: float) -> tuple[Array, ...] | None:
        """Set the outer action space, and return the slope, offset and bounds that lead to the inner one."""
        if not isinstance(space, Box) or space.dtype.kind != "f":
            return None
        bounded = np.isfinite(space.low) & np.isfinite(space.high)
        self.action_space = Box(
            np.where(bounded, -scale, space.low), np.where(bounded, scale, space.high), dtype=space.dtype
        )
        low, high = (np.where(bounded, bound, 0).astype(float) for bound in space.bounds)
        slope = np.where(bounded, (high - low) / (2 * scale), 1.0)
        return slope, (high + low) / 2, np.where(bounded, low, -np.inf), np.where(bounded, high, np.inf)

    def inner_action(self, action: Action) -> Action:
        if self._action_map is None:
            return action
        if self._n is not None and self._batch_map is None:
            self._batch_map = tuple(np.full((self._n, *part.shape), part) for part in self._action_map)
        slope, middle, low, high = self._batch_map or self._action_map
        action = shaped_array("action", action, slope.shape)
        mapped = (action * slope + middle).clip(low, high)
        if all_finite(action):
            return mapped
        if self._n is None:
            raise ValueError(f"action must be finite, got {action}")
        return np.where(np.isfinite(action), mapped, action)  # The batch refuses them, unless those members are done.

    def update_statistics(self, observations: Observation) -> None:
        vars(self)["_updated"] = None
        Normalizer.update_statistics(self, observations)

    def _apply_latest(self, observation: Observation) -> Observation:
        if self._updated is None or self._updated[0] is not self._obs_var:
            return Normalizer._apply_latest(self, observation)
        # The bits of `_apply`, from what the update of this step has worked out already.
        _, rows, deviations, divisor = self._updated
        if observation is rows:
            vars(self)["_updated"] = None
        else:
            deviations = np.asarray(observation, np.float64) - self._obs_mean
        deviations /= divisor
        return deviations.astype(self._obs_dtype, copy=False)

    def _update_obs_stats(self, rows: Array) -> None:
        mean, var, deviations = _moved(self._obs_mean, self._obs_var, rows, self._obs_alpha, self._one_hot_dims)
        own = vars(self)
        own["_obs_mean"], own["_obs_var"] = mean, var
        if len(rows) == self._n:
            divisor = np.sqrt(var)
            divisor += EPSILON
            if self._one_hot_dims:
                divisor[..., -self._one_hot_dims :] = 1.0
            own["_updated"] = var, rows, deviations, divisor

    def _standardize(self, observations: Array) -> Array:
        result = observations - self._obs_mean
        result /= np.sqrt(self._obs_var) + EPSILON
        return result

    def _update_part_stats(self, rows: dict[Key, Array]) -> None:
        means, variances = {}, {}
        for key, box in self._parts.items():
            mean, var = self._obs_mean[key], self._obs_var[key]
            means[key], variances[key], _ = _moved(mean, var, rows[key], self._obs_alpha, one_hot_width(box))
        vars(self).update(_obs_mean=means, _obs_var=variances)

    def _standardize_part(self, key: Key, values: Array) -> Array:
        return (values - self._obs_mean[key]) / (np.sqrt(self._obs_var[key]) + EPSILON)

    def _scale_rewards(self, rewards: Any, dones: Any, active: Array | None) -> Any:
        if self._normalize_reward:
            rows = np.asarray(rewards, float).ravel() if active is None else rewards[active]
            if self.is_training and len(rows):
                mean, var, _ = _moved(self._reward_mean, self._reward_var, rows, self._reward_alpha)
                vars(self).update(_reward_mean=float(mean), _reward_var=float(var))
            rewards = rewards / (math.sqrt(self._reward_var) + EPSILON)
            if self._scale_reward == 1:
                return rewards
        return rewards * self._scale_reward


def _moved(mean: Any, var: Any, rows: Array, alpha: float, one_hot_dims: int = 0) -> tuple[Any, Any, Array]:
    """One update by `rows`, which together weigh as much as they would one after the other.

    Returns the new mean and variance, and the rows less that mean. A one-hot code keeps mean 0 and variance 1.
    """
    n = len(rows)
    weight = alpha if n == 1 else 1 - (1 - alpha) ** n
    kept, share = 1 - weight, weight / n
    mean = kept * mean + share * _sum(rows)
    if one_hot_dims:
        mean[..., -one_hot_dims:] = 0.0
    deviations = rows - mean
    var = kept * var + share * _sum(deviations * deviations)
    if one_hot_dims:
        var[..., -one_hot_dims:] = 1.0
    if not (all_finite(var) if rows.ndim > 1 else math.isfinite(var)):
        raise ValueError("The values are too large to normalise: their variance is not finite")
    return mean, var, deviations


normalize = NormalizedEnv
