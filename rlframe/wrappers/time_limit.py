from typing import Any

import numpy as np

from rlframe.core.checks import Array, count
from rlframe.env import paths
from rlframe.env.base import TRUNCATED, Step, default
from rlframe.env.proxy import ProxyEnv


class TimeLimit(ProxyEnv):
    """Ends episodes after `max_path_length` steps, with `info["TimeLimit.truncated"]` unless the task ended too."""

    def __init__(self, env: Any, max_path_length: int) -> None:
        super().__init__(env)
        self.max_path_length = count("max_path_length", max_path_length)
        self._steps: Any = 0 if self.nenvs is None else np.zeros(self.nenvs, int)

    @default
    def horizon(self) -> int | None:
        return paths.step_limit(self._wrapped_env, self.max_path_length)

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        observation = self._wrapped_env.reset(*args, **kwargs)
        self._steps = self._steps * 0
        return observation

    def step(self, action: Any) -> Step:
        if isinstance(self._steps, np.ndarray):
            return self._step_batch(action)
        observation, reward, done, info = self._wrapped_env.step(action)
        self._steps += 1
        if self._steps >= self.max_path_length and not done:
            return Step(observation, reward, True, {**info, TRUNCATED: True})
        return Step(observation, reward, done, info)

    def _step_batch(self, actions: Any) -> Step:
        # Announced before the step, so that the layers inside see the episodes end as they see any other.
        if (ending := self._steps + 1 >= self.max_path_length).any():
            self._wrapped_env.truncate(ending, after_next_step=True)
        observations, rewards, dones, info = self._wrapped_env.step(actions)
        self._steps = np.where(dones, 0, self._steps + 1)
        return Step(observations, rewards, dones, info)

    def get_current_obs(self) -> Any:
        return self._wrapped_env.get_current_obs()

    def get_env(self, index: int) -> Any:
        single = self._copy_around(self._wrapped_env.get_env(index))
        single._steps = int(self._steps[index])
        return single

    def _restarted(self, mask: Array, observations: Any) -> Any:
        self._steps = np.where(mask, 0, self._steps)
        return observations
