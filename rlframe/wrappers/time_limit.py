"""A limit on the length of episodes."""

import copy
from typing import Any, ClassVar, Self

import numpy as np

from rlframe.core.aliases import Action, Bools, Numbers, Observation
from rlframe.core.checks import Array, any_true, count
from rlframe.env import clock
from rlframe.env.base import TRUNCATED, Env, Step, default
from rlframe.wrappers.wrapper import Info, Wrapper


class TimeLimit(Wrapper):
    """Ends each episode after a number of steps.

    The last step has `done` set. It also has `info["TimeLimit.truncated"]`, unless the task ended on that same step.

    Args:
        env: The env or batch to wrap.
        max_path_length: The most steps in one episode.
    """

    per_member: ClassVar[tuple[str, ...]] = ("_steps",)
    state_version = 2
    _checks_overrides = False
    _moves_own_clock = _is_transparent = True
    _needs_copies = _reads_reached = False

    def __init__(self, env: Env, max_path_length: int) -> None:
        super().__init__(env)
        self.max_path_length = count("max_path_length", max_path_length)
        # One env's age is on this layer's clock. The batch's clock will not do: a wrapper between may repeat actions.
        self._steps: Any = None if self._n is None else np.zeros(self._n, int)

    @staticmethod
    def migrate_state(state: dict[str, Any], version: int) -> None:
        if np.ndim(state["_steps"]) == 0:
            state[clock.ATTRIBUTE], state["_steps"] = (int(state["_steps"]), 0), None

    @default
    def horizon(self) -> int | None:
        """The lesser of `max_path_length` and the horizon of the env inside."""
        return clock.step_limit(self._wrapped_env, self.max_path_length)

    def step(self, action: Action) -> Step:
        own = self.__dict__
        if own.get("_steps") is not None:
            return super().step(action)
        age, starts = own.get(clock.ATTRIBUTE, (0, 0))
        # `make` puts this class around every single env, where idle hooks would slow a small robot by a tenth.
        result = own["_wrapped_env"].step(action) if type(self) is TimeLimit else super().step(action)
        observation, reward, done, info = result
        info, own[clock.ATTRIBUTE] = {**info}, (age + 1, starts)
        if clock.time_is_up(age + 1, own["max_path_length"]) and not done:
            done = info[TRUNCATED] = True
        return tuple.__new__(Step, (observation, reward, done, info))

    def episode_started(self, observation: Observation) -> None:
        if self._n is not None:
            self._steps = self._steps * 0

    def inner_action(self, action: Action) -> Action:
        # A batch is told before the step, so that the layers inside see the episodes end as they see any other.
        if self._n is not None and any_true(ending := clock.time_is_up(self._steps + 1, self.max_path_length)):
            self._wrapped_env.truncate(ending, after_next_step=True)
        return action

    def episode_stepped(
        self, action: Action, observation: Observation, reward: Numbers, done: Bools, info: Info
    ) -> Numbers:
        if self._n is not None:
            steps = self.__dict__["_steps"] = self._steps + 1
            steps[done] = 0
        return reward

    def get_env(self, index: int) -> Self:
        single = super().get_env(index)
        clock.set_age(single, single._steps)
        single._steps = None
        return single

    def _state_with_env(self, env: Any, ids: Array) -> tuple[Any, dict[str, Any]]:
        """An env without a `TimeLimit` is taken too, since its clock has the age."""
        limited = copy.copy(env) if isinstance(env, TimeLimit) else TimeLimit(env, self.max_path_length)
        limited._steps = clock.age(env) or 0
        return super()._state_with_env(limited, ids)
