"""A reward of the user's, in place of the env's."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array
from rlframe.env.base import Env
from rlframe.wrappers.wrapper import Info, Wrapper, shares_no_arrays


class RewardWrapper(Wrapper):
    """Replaces the reward with `reward_fn(obs, action, next_obs)`. The env's own stays in `info["env_reward"]`.

    On a batch `reward_fn` is called once per step, with arrays.
    """

    per_member: ClassVar[tuple[str, ...]] = ("_observation",)
    shared_by_copies = ("reward_function",)
    _checks_overrides = False

    def __init__(self, env: Env, reward_fn: Callable[..., Any] | None) -> None:
        super().__init__(env)
        if not (reward_fn is None or callable(reward_fn)):
            raise TypeError(f"reward_fn must be callable, got {reward_fn!r}")
        self.reward_function = reward_fn
        self._observation: Any = None

    def episode_started(self, observation: Any) -> None:
        self._observation = observation

    @shares_no_arrays
    def episode_stepped(self, action: Any, observation: Any, reward: Any, done: Any, info: Info) -> Any:
        info.setdefault("env_reward", reward)
        previous, vars(self)["_observation"] = self._observation, trees.snapshot(observation)
        if self.reward_function is None:
            return reward if self._n is None else reward.copy()
        if self._n is not None and isinstance(action, list):
            action = np.asarray(action)
        given = self.reward_function(previous, action, observation, *self._more_arguments())
        rewards = self._checked(given, self.leading_shape)
        return float(rewards) if self._n is None else rewards

    def _more_arguments(self) -> tuple[Any, ...]:
        """What `reward_fn` gets after the first three."""
        return ()

    def _awaits_reset(self) -> bool:
        return self._observation is None

    def _reads_reached(self) -> bool:
        return self.reward_function is not None

    @staticmethod
    def _checked(reward: Any, shape: tuple[int, ...]) -> Array:
        values = np.asarray(reward.detach().cpu() if hasattr(reward, "detach") else reward)
        if values.dtype.kind not in "biuf" or values.size != (shape or (1,))[0]:
            raise ValueError(f"reward_fn must return numbers of shape {shape}, got {reward!r}")
        return values.reshape(shape).astype(float)
