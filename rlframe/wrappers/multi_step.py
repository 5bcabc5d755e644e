"""Several steps of an env, taken as one."""

import math
from collections.abc import Callable, Iterable
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rlframe.core import trees
from rlframe.core.aliases import Action, Observation
from rlframe.core.checks import Array, all_true, any_true, row_mask
from rlframe.core.trees import Info, Tree
from rlframe.env import clock, rows
from rlframe.env.base import Env, Step, default
from rlframe.env.proxy import RawObservations
from rlframe.wrappers.wrapper import Wrapper

REWARD_KEYS = ("raw_reward", "env_reward")  # Where our wrappers keep a reward that they replace.

Follow: TypeAlias = Callable[[Observation], Action]
"""Gives the next action for the env inside, from the observation that its last step led to."""


class MultiStep(Wrapper):
    """Takes `steps` steps of the env inside for each of its own. Subclasses choose the actions.

    Args:
        env: The env or batch to wrap.
        steps: How many steps make one.
        summed: More keys of `info` whose values are summed.
    """

    per_member: ClassVar[tuple[str, ...]] = ("_ending",)
    _ending: Tree  # Whether a time limit outside ends the next step. The batch is told before the last inner one.

    def __init__(self, env: Env, steps: int, summed: Iterable[str]) -> None:
        super().__init__(env)
        if isinstance(summed, str):
            raise TypeError(f"summed must be a list of keys of info, got {summed!r}")
        self._steps_per_action = steps  # The clock reads it.
        self._summed = tuple(dict.fromkeys((*REWARD_KEYS, *summed)))
        self._clear_ending()

    @default
    def horizon(self) -> int | None:
        """The horizon of the env inside, in steps of this wrapper and rounded up."""
        inner = clock.step_limit(self._wrapped_env)
        return None if inner is None else math.ceil(inner / self._steps_per_action)

    @default
    def dt(self) -> float | None:
        """The simulated seconds in one step of this wrapper, if the env inside has a `dt`."""
        inner = self._wrapped_env.dt if self._n is None else self._wrapped_env.get_attr("dt", [0])[0]
        return inner and inner * self._steps_per_action

    @default
    def step_seconds(self) -> float:
        """Roughly how long it takes to compute one step of this wrapper."""
        return getattr(self._wrapped_env, "step_seconds", Env.step_seconds) * self._steps_per_action

    def episode_started(self, observation: Observation) -> None:
        self._clear_ending()

    def truncate(self, mask: ArrayLike, *, after_next_step: bool = False) -> Observation | None:
        if self._n is None or not after_next_step:
            return super().truncate(mask, after_next_step=after_next_step)
        self._ending = self._ending | row_mask("mask", mask, self._n)
        return None

    def get_env(self, index: int) -> Self:
        single = super().get_env(index)
        single._clear_ending()
        clock.set_age(single, clock.age(single) // self._steps_per_action)
        return single

    def unnormalized_observations(self) -> RawObservations | None:
        raw = super().unnormalized_observations()
        if raw is not None and self._n is not None:
            raise ValueError(
                f"store_raw cannot undo the normalisation: the members end at different steps inside "
                f"{type(self).__name__}. Put the normaliser outermost."
            )
        return raw

    def _plan(self, action: Action) -> tuple[Action, Follow]:
        """The first action for the env inside, and what gives the others."""
        raise NotImplementedError

    def _clear_ending(self) -> None:
        self._ending = False if self._n is None else np.zeros(self.leading_shape, bool)

    def _step_inside(self, action: Action) -> Step:
        if self._n is None:
            return self._step_one(*self._plan(action))
        # Members that end on the way must wait, as finished members do in every layer, and restart afterwards.
        batch = self.unwrapped
        auto_reset = batch.auto_reset
        with self._unusable_on_error("step"):
            try:
                batch.auto_reset = False
                result = self._step_members(*self._plan(action))
            finally:
                batch.auto_reset = auto_reset
            return self._with_restarts(result) if auto_reset else result

    def _step_one(self, action: Action, follow: Follow) -> Step:
        total: Step | None = None
        for _ in range(self._steps_per_action):
            observation, reward, done, info = self._wrapped_env.step(
                action if total is None else follow(total.observation)
            )
            total = self._added(total, Step(observation, float(reward), done, info))
            if done:
                break
        assert total is not None
        return total

    def _step_members(self, actions: Action, follow: Follow) -> Step:
        inner, total, stopped = self._wrapped_env, None, []
        for left in reversed(range(self._steps_per_action)):
            if not left and any_true(self._ending):
                inner.truncate(self._ending, after_next_step=True)
            total = self._added(total, inner.step(actions if total is None else follow(total.observation)))
            if not left or all_true(total.done):
                break
            if any_true(total.done) and any_true(ended := total.done & total.info["active"]):
                stopped.append((ended, total))
        assert total is not None
        for ended, earlier in stopped:
            total = Step(*_merged(tuple(total), tuple(earlier), ended))
        self._clear_ending()
        return total

    def _added(self, total: Step | None, step: Step) -> Step:
        """`step`, with the rewards of the steps before it added to its own."""
        if total is None:
            return step
        sums: Info = {
            key: np.add(total.info[key], step.info.get(key, 0), dtype=float)
            for key in self._summed
            if key in total.info
        }
        return Step(step.observation, total.reward + step.reward, step.done, step.info | sums)

    def _with_restarts(self, step: Step) -> Step:
        """`step` as a batch with `auto_reset` gives it."""
        observations, rewards, dones, info = step
        final = trees.zeros_like(observations)
        if any_true(ended := dones & info["active"]):
            ids = ended.nonzero()[0]
            trees.put(final, ids, rows.taken(observations, ids))
            observations = rows.replaced(observations, ids, rows.taken(self._wrapped_env.restart(ended), ids))
        return Step(observations, rewards, dones, info | {"final_observation": final})


def _merged(late: Tree, early: Tree, mask: Array) -> Tree:
    """`late` with the rows `mask` of `early`. Both are parts of a batch's step, or None if its `info` lacks the key."""
    if isinstance(late, dict) and isinstance(early, dict):
        return {key: _merged(late.get(key), early.get(key), mask) for key in late | early}
    if isinstance(late, tuple) and isinstance(early, tuple):
        return tuple(_merged(*parts, mask) for parts in zip(late, early, strict=True))
    if late is None:
        return rows.zeroed(early, mask) if _has_rows(early, len(mask)) else early
    if not (_has_rows(late, len(mask)) and _has_rows(early, len(mask))):
        return late
    if type(late) is type(early) and late.shape == early.shape:
        return rows.replaced(late, mask, early[mask])
    return np.fromiter((trees.take(early if is_early else late, row) for row, is_early in enumerate(mask)), object)


def _has_rows(value: Tree, n: int) -> bool:
    """Whether `value` has a row for each member. A wrapper may put anything in `info`."""
    if isinstance(value, dict):
        return all(_has_rows(part, n) for part in value.values())
    return isinstance(value, np.ndarray) and value.shape[:1] == (n,)
