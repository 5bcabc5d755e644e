"""A step and a reset of one env. batched.py has the same for many members, and the tests hold the two equal.

These go through the methods that a subclass in rllab's style may have overridden.
"""

import copy
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from rlframe.core import trees
from rlframe.core.aliases import Action, Observation, Terms
from rlframe.core.checks import FLOAT64, Array, finite_array
from rlframe.core.trees import Info
from rlframe.engine import divergence, lost_writes, numbers
from rlframe.env.base import Step
from rlframe.physics.protocol import Divergence, Physics

Task: TypeAlias = Any
"""A `MujocoEnv`, whose module imports this one."""

Known: TypeAlias = dict[str, object]
"""The `per_member` attributes as they were before the latest hook."""

NARROW_TYPES = frozenset(map(np.dtype, ["u1", "u2", "u4", "i1", "i2", "i4", "f2", "f4"]))
"""The types that an observation keeps. Nobody gets these by chance, as one gets int64 or bool from plain arithmetic."""


def step(task: Task, action: Action) -> Step:
    """Apply a checked `action`, which the hooks may keep."""
    declared, divergences = task._declared, task._divergences
    known = own_attributes(task) if declared.per_member else {}
    if hasattr(type(task).forward_dynamics, "is_default"):
        simulate(task, action, known)  # Spares checking the action again.
    else:
        task.forward_dynamics(action)
    data, reward, terms = task._sim.data, 0.0, {}
    for name, value in checked_terms(task.reward_terms(data, action)).items():
        terms[name] = value = float(value)
        reward += value  # Not `sum`, which rounds differently from a batch since Python 3.12.
    terms.pop(None, None)
    if known:
        copy_assigned(task, known)
    if declared.after_reward:
        task.after_reward(data, action)
        copy_assigned(task, known)
    observation = task.get_current_obs()
    if known:
        copy_assigned(task, known)
    done = bool(task.is_done(data))
    if known:
        copy_assigned(task, known)
    info = with_diagnostics(terms, entries(task.diagnostics(data))) if declared.diagnostics else terms
    if known:
        copy_assigned(task, known)
    result = tuple.__new__(Step, (observation, reward, done, info))
    return result if task._divergences == divergences else divergence.ended(result, True, terms)


def simulate(task: Task, action: Action, known: Known) -> None:
    """Run `before_physics` and the physics. If that diverges, put the state back."""
    declared, sim, controls = task._declared, task._sim, action
    if declared.before_physics:
        sim.update_constants(declared.rules)
        controls = checked_controls(task, task.before_physics(sim.data, trees.snapshot(action)), sim.controls_shape())
        copy_assigned(task, known)
    if declared.notes_position:
        note_position(task, sim.data)
    controls = task.inject_action_noise(controls)

    def substep() -> Array:
        applied = task.substep(sim.data, np.array(controls, np.float64))
        applied = checked_controls(task, applied, sim.controls_shape(), "substep")
        copy_assigned(task, known)
        return applied

    before = trees.snapshot(known) if declared.substep else {}
    if diverged := sim.advance(substep if declared.substep else controls, task.frame_skip, declared.rules):
        task.__dict__.update(before)  # What `substep` has made of a state that blew up goes back with that state.
        known.update(before)
        recover(task, diverged)


def recover(task: Task, diverged: Divergence) -> None:
    """Restart the physics after a divergence, and count it for whichever `step` is running."""
    task._divergences += 1
    task._sim.restart(*divergence.safe_start(diverged, task.init_qpos, task.init_qvel), task._declared.rules)


def reset(task: Task, init_state: Array | None, keywords: Mapping[str, object]) -> Observation:
    """Start an episode, and return its first observation."""
    rules, known = task._declared.rules, own_attributes(task)
    task._sim.update_constants(rules)  # The model may have been edited since the last step.
    if not task._declared.is_built_in and hasattr(task.set_state, "is_default"):
        lost_writes.watch(task._sim)
    qpos, qvel = begin_episode(task, init_state, keywords, known)
    if hasattr(task.set_state, "is_default"):
        task._sim.restart(qpos, qvel, rules)  # Spares checking them again.
    else:
        task.set_state(qpos, qvel)
    observation = task.get_current_obs()
    copy_assigned(task, known)
    return observation


def begin_episode(
    task: Task, init_state: Array | None, keywords: Mapping[str, object], known: Known
) -> tuple[Array, Array]:
    """The part of a reset that runs for one member at a time. Returns the `(qpos, qvel)` to start from."""
    sim = task._sim
    try:
        start = _run_reset_hooks(task, init_state, keywords, known)
        lost_writes.refuse(task, is_last=init_state is None)
        return start
    finally:
        vars(sim).pop("before_hooks", None)


def _run_reset_hooks(
    task: Task, init_state: Array | None, keywords: Mapping[str, object], known: Known
) -> tuple[Array, Array]:
    if task._declared.new_episode:
        task.new_episode(task.rng)
    for name, value in keywords.items():
        setattr(task, name, copy.copy(value))
    copy_assigned(task, known)
    model = task._sim.model
    if init_state is not None:
        return init_state[: model.nq], init_state[model.nq :]
    if not hasattr(task.initial_state, "is_default"):
        task._sim.update_constants(task._declared.rules)  # It may read them.
    qpos, qvel = task.initial_state(task.rng)
    copy_assigned(task, known)
    return finite_array("qpos", qpos, (model.nq,)).copy(), finite_array("qvel", qvel, (model.nv,)).copy()


def own_attributes(task: Task) -> Known:
    """The `per_member` attributes, with their proper types, for `copy_assigned`."""
    if task._number_types:
        numbers.conform_all(task.__dict__, task._number_types)
    return {name: task.__dict__.get(name) for name in task._declared.per_member}


def copy_assigned(task: Task, known: Known) -> None:
    """Copy the arrays that a hook has assigned, as a batch would, so that none is a view into `data` or another."""
    attributes, types = task.__dict__, task._number_types
    for name, before in known.items():
        if (value := attributes.get(name)) is before:
            continue
        if types and name in types:
            attributes[name] = known[name] = numbers.conformed(value, types[name])
        elif isinstance(value := numbers.as_held(task, before, value), np.ndarray):
            attributes[name] = known[name] = _own_value(value)


def note_position(task: Task, data: Physics) -> None:
    """Keep the task's position from just before the physics, for the hooks of this step."""
    position = task.position(data)
    task._last_position = position if type(position) is np.float64 else position.copy()


def observation(observed: Observation, keeps_types: bool = True) -> Observation:
    """What `observe` gave, as arrays of the caller's own."""
    if type(observed) is dict:
        return trees.map_leaves(lambda leaf: observation(leaf, keeps_types), observed)
    is_chosen = keeps_types and getattr(observed, "dtype", FLOAT64) in NARROW_TYPES
    return np.array(observed, None if is_chosen else FLOAT64)


def entries(diagnostics: Terms) -> Info:
    """What `diagnostics` gave, as values of the caller's own."""
    info = dict(diagnostics)
    for name, value in info.items():
        if type(value) is np.ndarray:
            info[name] = _own_value(value)
        elif type(value) is not np.float64:
            info[name] = trees.map_leaves(_own_value, value)
    return info


def with_diagnostics(terms: Info, diagnostics: Info) -> Info:
    """A step's `info`."""
    if len(info := terms | diagnostics) < len(terms) + len(diagnostics):
        raise ValueError(f"diagnostics and reward_terms both give {sorted(terms.keys() & diagnostics.keys())}")
    return info


def checked_terms(terms: Terms) -> Terms:
    """What `reward_terms` has returned."""
    if not hasattr(terms, "items"):
        raise TypeError(f'reward_terms must return a dict, such as {{"reward": r}}, got {type(terms).__name__}')
    return terms


def refuse_batch_keys(info: Info) -> None:
    """For a member's `info`, whose entries of these names the batch would overwrite."""
    for name in ("active", "final_observation"):
        if name in info:
            raise ValueError(
                f"A reward term or diagnostic is called {name!r}, as an entry of a batch's info is: rename it"
            )


def checked_controls(task: object, controls: object, shape: tuple[int, ...], hook: str = "before_physics") -> Array:
    """What a `hook` has returned, as an array of `shape`."""
    found = np.asarray(controls)
    if found.dtype.kind not in "biuf" or found.shape not in (shape, shape[-1:]):
        got = "None" if controls is None else f"{found.dtype} of shape {found.shape}"
        raise ValueError(f"{type(task).__name__}.{hook} must return the controls, of shape {shape}, got {got}")
    return np.array(found if found.shape == shape else np.broadcast_to(found, shape), np.float64)


def _own_value(value: object) -> object:
    return (value.copy() if value.ndim else value[()]) if isinstance(value, np.ndarray) else value
