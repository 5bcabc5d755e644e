from collections.abc import Callable
from typing import Any

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array
from rlframe.env import paths
from rlframe.env.base import Step
from rlframe.env.proxy import ProxyEnv


class RewardWrapper(ProxyEnv):
    """Replaces the reward with `reward_fn(obs, action, next_obs)`. The env's own stays in `info["env_reward"]`.

    On a batch `reward_fn` is called once per step, with arrays.
    """

    def __init__(self, env: Any, reward_fn: Callable[..., Any] | None) -> None:
        super().__init__(env)
        if not (reward_fn is None or callable(reward_fn)):
            raise TypeError(f"reward_fn must be callable, got {reward_fn!r}")
        self.reward_function = reward_fn
        self._n = self.nenvs
        self._observation: Any = None

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        observation = self._wrapped_env.reset(*args, **kwargs)
        self._observation = trees.snapshot(observation)
        return observation

    def step(self, action: Any) -> Step:
        if self._observation is None:
            raise RuntimeError(f"Call reset() on the {type(self).__name__} before step()")
        return self._rewarded_step(action)

    def _rewarded_step(self, action: Any, *extra: Any) -> Step:
        observation, reward, done, info = self._wrapped_env.step(action)
        info = {"env_reward": reward, **info}
        previous, self._observation = self._observation, trees.snapshot(observation)
        if self.reward_function is None:
            reward = reward if self._n is None else reward.copy()
        elif self._n is None:
            reward = float(self._checked(self.reward_function(previous, action, observation, *extra), ()))
        else:
            reached = paths.last_observations(observation, done, info)
            action = np.asarray(action) if isinstance(action, list) else action
            given = self._checked(self.reward_function(previous, action, reached, *extra), (self._n,))
            reward = np.where(info["active"], given, 0.0)
        return Step(observation, reward, done, info)

    @staticmethod
    def _checked(reward: Any, shape: tuple[int, ...]) -> Array:
        values = np.asarray(reward.detach().cpu() if hasattr(reward, "detach") else reward)
        if values.dtype.kind not in "biuf" or values.size != (shape or (1,))[0]:
            raise ValueError(f"reward_fn must return numbers of shape {shape}, got {reward!r}")
        return values.reshape(shape).astype(float)

    def get_current_obs(self) -> Any:
        return self._wrapped_env.get_current_obs()

    def get_env(self, index: int) -> Any:
        single = self._copy_around(self._wrapped_env.get_env(index), self.reward_function)
        single._n = None
        if self._observation is not None:
            single._observation = trees.take(single._observation, index)
        return single

    def _restarted(self, mask: Array, observations: Any) -> Any:
        trees.put(self._observation, mask, trees.take(observations, mask))
        return observations
