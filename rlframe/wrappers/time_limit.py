"""A limit on the length of episodes."""

from typing import Any, ClassVar, Self

import numpy as np

from rlframe.core.aliases import Action, Bools, Numbers, Observation
from rlframe.core.checks import any_true, count
from rlframe.env import clock
from rlframe.env.base import TRUNCATED, Env, Step, default
from rlframe.wrappers.wrapper import Info, Plan, Wrapper, shares_no_arrays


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
    _moves_own_clock = True

    def __init__(self, env: Env, max_path_length: int) -> None:
        super().__init__(env)
        self.max_path_length = count("max_path_length", max_path_length)
        self._steps: Any = None if self._n is None else np.zeros(self._n, int)

    @staticmethod
    def migrate_state(state: dict[str, Any], version: int) -> None:
        if np.ndim(state["_steps"]) == 0:
            state[clock.ATTRIBUTE], state["_steps"] = (int(state["_steps"]), 0), None

    def get_env(self, index: int) -> Self:
        single = super().get_env(index)
        clock.set_age(single, single._steps)
        single._steps = None
        return single

    @default
    def horizon(self) -> int | None:
        """The lesser of `max_path_length` and the horizon of the env inside."""
        return clock.step_limit(self._wrapped_env, self.max_path_length)

    def _shortcut(self, action: Any) -> Step:
        # `make` puts this around every single env, where the hooks below would take a sixth of a small robot's step.
        own = vars(self)
        observation, reward, done, info = own["_wrapped_env"].step(action)
        info = {**info}
        age, starts = self._rlframe_clock
        own[clock.ATTRIBUTE] = age + 1, starts
        if age + 1 >= own["max_path_length"] and not done:
            done = info[TRUNCATED] = True
        return tuple.__new__(Step, (observation, reward, done, info))

    def episode_started(self, observation: Observation) -> None:
        if self._n is None:
            clock.set_age(self, 0)
        else:
            self._steps = self._steps * 0

    @shares_no_arrays
    def inner_action(self, action: Action) -> Action:
        # A batch is told before the step, so that the layers inside see the episodes end as they see any other.
        if self._n is not None and any_true(ending := clock.time_is_up(self._steps + 1, self.max_path_length)):
            self._wrapped_env.truncate(ending, after_next_step=True)
        return action

    @shares_no_arrays
    def episode_stepped(
        self, action: Action, observation: Observation, reward: Numbers, done: Bools, info: Info
    ) -> Numbers:
        if self._n is None:
            clock.set_age(self, clock.age(self) + 1)
        else:
            vars(self)["_steps"] = np.where(done, 0, self._steps + 1)
        return reward

    def _ended(self, plan: Plan, observation: Any, done: Any, info: Info) -> Any:
        done = super()._ended(plan, observation, done, info)
        if clock.cut_short(bool(done), False, clock.time_is_up(clock.age(self), self.max_path_length))[1]:
            done = info[TRUNCATED] = True
        return done
