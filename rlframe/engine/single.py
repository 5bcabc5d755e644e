"""The cast of one env."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import MAX_ACTION, Array
from rlframe.engine import numbers, order
from rlframe.engine.plan import Plan
from rlframe.env.base import Step
from rlframe.physics.simulation import Simulation


class Single:
    """An `order.Cast`. It goes through the methods that a subclass in rllab's style may have overridden."""

    __slots__ = ("_known", "physics", "plan", "task")

    def __init__(self, task: Any, plan: Plan) -> None:
        self.task, self.plan = task, plan
        self.physics: Simulation = task._sim
        if task._number_types:
            numbers.conform_all(vars(task), task._number_types)
        self._known = {name: vars(task).get(name) for name in plan.per_member} if plan.per_member else None

    def move(self, action: Any) -> bool | None:
        task = self.task
        before = task._divergences
        if getattr(type(task).forward_dynamics, "is_default", False):
            self.simulate(action)  # Spares checking the action again.
        else:
            task.forward_dynamics(action)
            self.physics = task._sim
        return True if task._divergences != before else None

    def simulate(self, action: Any) -> None:
        """`order.simulate`, with a divergence counted for whichever `step` is running."""
        if order.simulate(self, action):
            self.task._divergences += 1

    def controls(self, action: Any) -> Array:
        data = self.physics.data
        self.physics.update_constants(self.plan.rules)
        controls = checked_controls(self.task, self.task.before_physics(data, action), data.ctrl.shape)
        self.keep()
        return controls

    def noisy(self, controls: Array) -> Array:
        return self.task.inject_action_noise(controls)

    def keep(self) -> None:
        """An assigned array is copied, as a batch would, so that it is no view into `data` or another attribute."""
        if self._known:
            attributes, types = vars(self.task), self.task._number_types
            for name, known in self._known.items():
                if (value := attributes.get(name)) is known:
                    continue
                if types and name in types:
                    attributes[name] = self._known[name] = numbers.conformed(value, types[name])
                elif isinstance(value, np.ndarray):
                    attributes[name] = self._known[name] = value.copy() if value.ndim else value[()]

    @staticmethod
    def reward(terms: Mapping[Any, Any]) -> tuple[float, dict[str, float]]:
        numbers, total = {}, 0.0
        for name, value in terms.items():
            numbers[name] = value = float(value)
            total += value  # Not `sum`, which rounds differently from a batch since Python 3.12.
        numbers.pop(None, None)
        return total, numbers

    def observation(self) -> Any:
        return self.task.get_current_obs()

    flags = bool

    @staticmethod
    def entries(diagnostics: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: v if type(v) is np.float64 else trees.map_leaves(_own_value, v) for name, v in diagnostics.items()
        }

    def starts(self, init_state: Array | None, keywords: Mapping[str, Any]) -> tuple[Array, Array]:
        self.physics.update_constants(self.plan.rules)  # The model may have been edited since the last step.
        return order.begin_episode(self, init_state, keywords)

    def place(self, qpos: Array, qvel: Array) -> None:
        if getattr(self.task.set_state, "is_default", False):
            self.task._sim.restart(qpos, qvel, self.plan.rules)  # Spares checking them again.
        else:
            self.task.set_state(qpos, qvel)


def plain_step(task: Any, plan: Plan, action: Array) -> Step:
    """`order.step` for a task that `is_plain`, without the calls that would do nothing. A test holds the two equal."""
    sim = task._sim
    data = sim.data
    if action.shape != sim.controls_shape() or not math.hypot(*action.tolist()) < MAX_ACTION:
        task._checked_action(action)  # It raises.
    if not plan.is_ours:
        action = action.copy()
    if plan.notes_position:
        order.note_position(task, data)
    if divergence := sim.advance(action, task.frame_skip, plan.rules):
        task._divergences += 1
        order.recover(Single(task, plan), divergence)
    reward, terms = Single.reward(task.reward_terms(data, action))
    observation, done = task.get_current_obs(), bool(task.is_done(data))
    info = order.with_diagnostics(terms, Single.entries(task.diagnostics(data))) if plan.diagnostics else terms
    result = tuple.__new__(Step, (observation, reward, done, info))
    return order.ended(result, True, terms) if divergence else result


def checked_controls(task: object, controls: Any, shape: tuple[int, ...]) -> Array:
    """What `before_physics` has returned, as an array of `shape`."""
    found = np.asarray(controls)
    if found.dtype.kind not in "biuf" or found.shape not in (shape, shape[-1:]):
        got = "None" if controls is None else f"{found.dtype} of shape {found.shape}"
        raise ValueError(f"{type(task).__name__}.before_physics must return the controls, of shape {shape}, got {got}")
    return np.array(found if found.shape == shape else np.broadcast_to(found, shape), np.float64)


def _own_value(value: Any) -> Any:
    return (value.copy() if value.ndim else value[()]) if isinstance(value, np.ndarray) else value
