"""What a task's class declares, worked out once for each env."""

import dataclasses
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from rlframe.core import annotated
from rlframe.core.checks import warn
from rlframe.physics import models
from rlframe.physics.protocol import Rules
from rlframe.serializable import names

OPTIONAL_HOOKS = {
    "new_episode": "rng",
    "before_physics": "data, action",
    "after_reward": "data, action",
    "diagnostics": "data",
}
_CALLED_BY_A_STEP = ("forward_dynamics", "inject_action_noise", "_checked_action")


@dataclasses.dataclass(frozen=True, slots=True)
class Plan:
    """Which optional hooks a task has, in what its members differ, and what it asks of the physics."""

    new_episode: bool
    before_physics: bool
    after_reward: bool
    diagnostics: bool
    notes_position: bool  # The task wants to know where it was before the physics, whatever its hooks are.
    per_member: tuple[str, ...]
    rules: Rules
    is_plain: bool  # It has no state of its own, and overrides nothing that a step calls.
    is_ours: bool  # rlframe's own hooks keep the rules of a batch, so nothing need watch them.


def plan_of(task: Any, base: type, keyframe: int | None) -> Plan:
    """The plan of `task`, whose class derives from `base`."""
    cls, varying = type(task), _names(task.per_member_model)
    if unknown := [name for name in varying if name not in models.field_names()]:
        raise ValueError(f"{cls.__name__}.per_member_model lists {unknown}, which are not fields of a MuJoCo model")
    rules = Rules(cls.has_dynamics, cls.refresh_after_step, varying, models.constant_inputs(varying), keyframe)
    hooks = {name: _has_hook(task, base, name) for name in OPTIONAL_HOOKS}
    is_ours = names.is_library_class(cls) and not any(map(callable, vars(task).values()))
    in_a_step = [hooks["before_physics"], hooks["after_reward"]]
    overrides = any(inspect.getattr_static(task, name) is not vars(base)[name] for name in _CALLED_BY_A_STEP)
    is_plain = not (any(in_a_step) or overrides or task.per_member)
    return Plan(
        **hooks,
        notes_position=task._position_to_note() is not None,
        is_plain=is_plain,
        per_member=_names(task.per_member),
        rules=rules,
        is_ours=is_ours,
    )


def _names(listed: str | tuple[str, ...]) -> tuple[str, ...]:
    return (listed,) if isinstance(listed, str) else tuple(listed)


def _has_hook(task: object, base: type, name: str) -> bool:
    """A class from before these hooks existed may use such a name for something else."""
    found = inspect.getattr_static(task, name)
    if found is vars(base)[name] or not (callable(found) or isinstance(found, classmethod)):
        return False
    is_method = isinstance(found, types.FunctionType) and name not in vars(task)
    if _takes(found if is_method else getattr(task, name), len(OPTIONAL_HOOKS[name].split()) + is_method):
        return True
    warn(f"{type(task).__name__}.{name} does not take ({OPTIONAL_HOOKS[name]}), so it is not called as the hook.")
    return False


@functools.lru_cache(maxsize=256)
def _takes(function: Callable[..., object], arguments: int) -> bool:
    try:
        annotated.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    return True
