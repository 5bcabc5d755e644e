"""The order of a step and of a reset, and what a divergence does. One env and a native batch both run this."""

import copy
from collections.abc import Collection, Mapping
from typing import Any, Protocol

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array, all_finite, finite_array
from rlframe.engine.plan import Plan
from rlframe.env.base import Step
from rlframe.physics.protocol import Divergence, Physics, Simulator, is_sane

BIG = 1e6  # The bound of observations.


class Cast(Protocol):
    """The members that take part in a step or a reset: one (single.py), or rows of a batch (together.py)."""

    task: Any
    plan: Plan

    @property
    def physics(self) -> Simulator: ...

    def move(self, action: Any) -> Any:
        """Run `simulate`, or what the task has put in its place. Returns who diverged, or None."""

    def controls(self, action: Any) -> Array:
        """Call `before_physics`, and take in what it writes."""

    def noisy(self, controls: Array) -> Array:
        """`controls` with the task's action noise."""

    def keep(self) -> None:
        """Take in the `per_member` attributes that a hook has assigned."""

    def reward(self, terms: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The sum of the reward's `terms`, and each as a number per member."""

    def observation(self) -> Any:
        """What `observe` gives, as arrays of the caller's own."""

    def flags(self, done: Any) -> Any:
        """What `is_done` gave, as a boolean per member."""

    def entries(self, diagnostics: Mapping[str, Any]) -> dict[str, Any]:
        """What `diagnostics` gave, as values of the caller's own."""

    def starts(self, init_state: Any, keywords: Mapping[str, Any]) -> tuple[Array, Array]:
        """Run `begin_episode` for each member."""

    def place(self, qpos: Array, qvel: Array) -> None:
        """Restart the physics."""


def reset(cast: Cast, init_state: Any, keywords: Mapping[str, Any]) -> Any:
    """Start an episode, and return its first observation."""
    cast.place(*cast.starts(init_state, keywords))
    observation = cast.observation()
    cast.keep()
    return observation


def begin_episode(cast: Cast, init_state: Array | None, keywords: Mapping[str, Any]) -> tuple[Array, Array]:
    """The part of a reset that runs for one member at a time. Returns the `(qpos, qvel)` to start from."""
    task, plan = cast.task, cast.plan
    if plan.new_episode:
        task.new_episode(task.rng)
    for name, value in keywords.items():
        setattr(task, name, copy.copy(value))
    cast.keep()
    sim = task._sim
    sim.update_constants(plan.rules)
    if init_state is not None:
        return init_state[: sim.model.nq], init_state[sim.model.nq :]
    qpos, qvel = task.initial_state(task.rng)
    cast.keep()
    if plan.is_ours and all_finite(qpos):
        return qpos, qvel
    nq, nv = sim.model.nq, sim.model.nv
    return finite_array("qpos", qpos, (nq,)).copy(), finite_array("qvel", qvel, (nv,)).copy()


def step(cast: Cast, action: Any) -> Step:
    """Apply a checked `action`, which the hooks may keep."""
    task, plan = cast.task, cast.plan
    keeps = plan.per_member
    diverged = cast.move(action)
    data = cast.physics.data
    reward, info = cast.reward(task.reward_terms(data, action))
    if keeps:
        cast.keep()
    if plan.after_reward:
        task.after_reward(data, action)
        cast.keep()
    observation = cast.observation()
    if keeps:
        cast.keep()
    done = cast.flags(task.is_done(data))
    if keeps:
        cast.keep()
    terms = info
    if plan.diagnostics:
        info = with_diagnostics(terms, cast.entries(task.diagnostics(data)))
        cast.keep()
    result = tuple.__new__(Step, (observation, reward, done, info))
    return result if diverged is None else ended(result, diverged, terms)


def simulate(cast: Cast, action: Any) -> Any:
    """`before_physics` and the physics. Returns who diverged, or None. Those are put back to where they were."""
    controls = cast.controls(trees.snapshot(action)) if cast.plan.before_physics else action
    if cast.plan.notes_position:
        note_position(cast.task, cast.physics.data)
    divergence = cast.physics.advance(cast.noisy(controls), cast.task.frame_skip, cast.plan.rules)
    if divergence is None:
        return None
    recover(cast, divergence)
    return divergence.mask


def note_position(task: Any, data: Physics) -> None:
    """Keep the task's position from just before the physics, for the hooks of this step."""
    position = task.position(data)
    task._last_position = position if type(position) is np.float64 else position.copy()


def with_diagnostics(terms: dict[str, Any], entries: dict[str, Any]) -> dict[str, Any]:
    """A step's `info`."""
    if not terms.keys().isdisjoint(entries):
        raise ValueError(f"diagnostics and reward_terms both give {sorted(terms.keys() & entries.keys())}")
    return terms | entries


def recover(cast: Cast, divergence: Divergence) -> None:
    """Restart those that diverged from their state before the step, or if that was bad too from the initial one."""
    mask, qpos, qvel = divergence
    sane = np.reshape(list(map(is_sane, np.atleast_2d(qpos), np.atleast_2d(qvel))), (*qpos.shape[:-1], 1))
    pairs = ((qpos, cast.task.init_qpos), (qvel, cast.task.init_qvel))
    starts = [
        np.where(sane, rows, np.reshape(initial, (-1, rows.shape[-1]))).reshape(rows.shape) for rows, initial in pairs
    ]
    cast.physics.restart(starts[0], starts[1], cast.plan.rules, mask)


def ended(result: tuple[Any, Any, Any, dict[str, Any]], diverged: Any, terms: Collection[str] = ()) -> Step:
    """A step's `result` for members that have `diverged`: done, with no reward, and finite throughout."""
    observation, reward, done, info = result

    def replaced(value: Any, new: Any) -> Any:
        return new if diverged is True else np.where(diverged.reshape(-1, *[1] * (value.ndim - 1)), new, value)

    def finite(value: Any, limit: float = np.inf) -> Any:
        if not isinstance(value, float | np.floating | np.ndarray | list) or np.asarray(value).dtype.kind != "f":
            return value
        return replaced(value, np.clip(np.nan_to_num(value), -limit, limit))

    info = {name: replaced(v, 0.0) if name in terms else trees.map_leaves(finite, v) for name, v in info.items()}
    observation = trees.map_leaves(lambda leaf: finite(leaf, BIG), observation)
    return Step(observation, replaced(reward, 0.0), replaced(done, True), info, diverged=diverged)
