"""A reward of the user's, in place of the env's."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from rlframe.core import trees
from rlframe.core.aliases import Action, Bools, Numbers, Observation
from rlframe.core.checks import Array
from rlframe.env.base import Env
from rlframe.wrappers.wrapper import Info, Wrapper


class RewardWrapper(Wrapper):
    """Replaces the reward with your own. The env's stays in `info["env_reward"]`.

    Args:
        env: The env or batch to wrap.
        reward_fn: It is called as `reward_fn(obs, action, next_obs)` and returns the reward. On a batch it is called
            once per step, with a row for each member. None keeps the env's reward.

    Attributes:
        reward_function: The `reward_fn` in use, which can be assigned.
    """

    per_member: ClassVar[tuple[str, ...]] = ("_observation",)
    shared_by_copies: ClassVar[tuple[str, ...]] = ("reward_function",)
    _checks_overrides = False
    _needs_copies = False

    def __init__(self, env: Env, reward_fn: Callable[..., Numbers] | None) -> None:
        super().__init__(env)
        if not (reward_fn is None or callable(reward_fn)):
            raise TypeError(f"reward_fn must be callable, got {reward_fn!r}")
        self.reward_function = reward_fn
        self._observation: Any = None

    def episode_started(self, observation: Observation) -> None:
        self._observation = observation

    def episode_stepped(
        self, action: Action, observation: Observation, reward: Numbers, done: Bools, info: Info
    ) -> Numbers:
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

    @staticmethod
    def _checked(reward: Any, shape: tuple[int, ...]) -> Array:
        values = np.asarray(reward.detach().cpu() if hasattr(reward, "detach") else reward)
        if values.dtype.kind not in "biuf" or values.size != (shape or (1,))[0]:
            raise ValueError(f"reward_fn must return numbers of shape {shape}, got {reward!r}")
        return values.reshape(shape).astype(float)
