"""What a task's class declares, worked out once for each env."""

import dataclasses
import functools
import inspect
import re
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
    "substep": "data, controls",
    "after_reward": "data, action",
    "diagnostics": "data",
}
PARAMETER_NAMES = {
    "substep": r"(data|d|physics)? (c|u|\w*(control|ctrl|action|target|torque|command|cmd|_des|setpoint)s?)?",
    "training_progress": r"(\w*steps?|n|t)?",
}
"""Released classes may have methods with these names and as many parameters. The parameters' names tell them apart."""


@dataclasses.dataclass(frozen=True, slots=True)
class Declarations:
    """Which optional hooks a task has, in what its members differ, and what it asks of the physics."""

    new_episode: bool
    before_physics: bool
    substep: bool
    after_reward: bool
    diagnostics: bool
    keeps_types: bool  # Its observations come straight from `observe`, so no code of its own counts on float64.
    notes_position: bool  # The task wants to know where it was before the physics, whatever its hooks are.
    per_member: tuple[str, ...]
    rules: Rules
    is_built_in: bool  # All its hooks are rlframe's own, which the tests have tried, so a batch need not.


def declarations_of(task: Any, base: type, keyframe: int | None) -> Declarations:
    """Those of `task`, whose class derives from `base`."""
    cls, varying = type(task), _names(task.per_member_model)
    if unknown := [name for name in varying if name not in models.field_names()]:
        raise ValueError(f"{cls.__name__}.per_member_model lists {unknown}, which are not fields of a MuJoCo model")
    hooks = {name: has_hook(task, base, name, parameters) for name, parameters in OPTIONAL_HOOKS.items()}
    hooks["substep"] = hooks["substep"] and cls.has_dynamics
    inputs = models.constant_inputs(varying)
    rules = Rules(cls.has_dynamics, cls.refresh_after_step, varying, inputs, keyframe, hooks["substep"])
    return Declarations(
        **hooks,
        keeps_types=all(getattr(cls, name) is getattr(base, name) for name in ("get_current_obs", "reset", "step")),
        notes_position=task._position_to_note() is not None,
        per_member=_names(task.per_member),
        rules=rules,
        is_built_in=names.is_library_class(cls) and not any(map(callable, vars(task).values())),
    )


def _names(listed: str | tuple[str, ...]) -> tuple[str, ...]:
    return (listed,) if isinstance(listed, str) else tuple(listed)


def has_hook(task: object, base: type, name: str, parameters: str) -> bool:
    """A class from before these hooks existed may use such a name for something else."""
    found = inspect.getattr_static(task, name, None)
    if found is vars(base)[name] or not (callable(found) or isinstance(found, classmethod)):
        return False
    is_method = isinstance(found, types.FunctionType) and name not in vars(task)
    if _takes(
        found if is_method else getattr(task, name), is_method, len(parameters.split()), PARAMETER_NAMES.get(name)
    ):
        return True
    cure = " If it is meant to be, give its parameters those names." if name in PARAMETER_NAMES else ""
    warn(f"{type(task).__name__}.{name} does not take ({parameters}), so it is not called as the hook.{cure}")
    return False


@functools.lru_cache(maxsize=256)
def _takes(function: Callable[..., object], takes_self: bool, arguments: int, pattern: str | None) -> bool:
    try:
        bound = annotated.signature(function).bind(*range(takes_self + arguments)).arguments
    except TypeError:
        return False
    named = [name.lstrip("_") for name, value in bound.items() if value in range(takes_self, takes_self + arguments)]
    return pattern is None or len(named) < arguments or bool(re.fullmatch(pattern, " ".join(named)))  # Fewer: *args.
