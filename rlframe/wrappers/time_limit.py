"""A limit on the length of episodes."""

from typing import Any, ClassVar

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
    _checks_overrides = False

    def __init__(self, env: Env, max_path_length: int) -> None:
        super().__init__(env)
        self.max_path_length = count("max_path_length", max_path_length)
        self._steps: Any = 0 if self._n is None else np.zeros(self._n, int)

    @default
    def horizon(self) -> int | None:
        """The lesser of `max_path_length` and the horizon of the env inside."""
        return clock.step_limit(self._wrapped_env, self.max_path_length)

    def _shortcut(self, action: Any) -> Step:
        # `make` puts this around every single env, where the hooks below would take a sixth of a small robot's step.
        own = vars(self)
        observation, reward, done, info = own["_wrapped_env"].step(action)
        info = {**info}
        own["_steps"] += 1
        if own["_steps"] >= own["max_path_length"] and not done:
            done = info[TRUNCATED] = True
        return tuple.__new__(Step, (observation, reward, done, info))

    def episode_started(self, observation: Observation) -> None:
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
        steps = vars(self)["_steps"] = self._steps + 1
        if self._n is not None:
            steps[done] = 0
        return reward

    def _ended(self, plan: Plan, observation: Any, done: Any, info: Info) -> Any:
        done = super()._ended(plan, observation, done, info)
        if clock.cut_short(bool(done), False, clock.time_is_up(self._steps, self.max_path_length))[1]:
            done = info[TRUNCATED] = True
        return done
