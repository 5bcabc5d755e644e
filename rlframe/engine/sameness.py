"""Whether members are alike in all that a native batch keeps only once."""

import types
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from rlframe.checkpoint.pickling import dumps
from rlframe.engine.plan import Plan
from rlframe.env import clock
from rlframe.env.base import SPACES
from rlframe.physics import models, savers
from rlframe.physics.protocol import NotNative
from rlframe.serializable import arguments, graph, table
from rlframe.spaces import Space

OWN_TO_EACH = frozenset(
    {"rng", "_space_rng", "_member_counter", "_sim", "_divergences", arguments.ARGS, arguments.KWARGS}
    | {"_members", "_engine_plan", "_window", "_view", "_last_position", clock.ATTRIBUTE}
)
_ABSENT = object()


def differing_attribute(one: Any, other: Any, plan: Plan) -> str | None:
    """The first attribute, apart from the physics, streams and `per_member`, in which two MujocoEnvs differ."""
    if type(one) is not type(other):
        return "their class"
    ours, theirs = one._attributes(), other._attributes()
    for name in (ours.keys() | theirs.keys()) - OWN_TO_EACH - set(plan.per_member):
        a, b = ours.get(name, _ABSENT), theirs.get(name, _ABSENT)
        is_unused_space = name in SPACES and (a is _ABSENT or b is _ABSENT)
        if not (is_unused_space or same(a, b, (one, other))):
            return name
    return None


def same(a: Any, b: Any, owners: tuple[object, object] = (None, None)) -> bool:
    """Whether `a` and `b`, which belong to the two `owners`, would have the same effect."""
    if a is b or (a is owners[0] and b is owners[1]):
        return True
    if isinstance(a, int | float | np.generic | np.ndarray) and isinstance(b, int | float | np.generic | np.ndarray):
        return np.shape(a) == np.shape(b) and bool(np.all((a == b) | ((a != a) & (b != b))))
    if type(a) is not type(b):
        return False
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(same(x, y, owners) for x, y in zip(a, b, strict=True))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key], owners) for key in a)
    if isinstance(a, types.MethodType):
        return a.__func__ is b.__func__ and same(a.__self__, b.__self__, owners)
    if isinstance(a, str | bytes | set | frozenset | Space):
        return bool(a == b)
    try:
        return dumps(a) == dumps(b)
    except Exception:
        return False


def shared_arguments(task: object) -> Iterator[object]:
    """The constructor's arguments that members share with their maker, such as a network that it goes on training."""
    waiting = [value for _, value in arguments.named(task)]
    while waiting:
        value = waiting.pop()
        if type(value) in (list, tuple, dict):
            waiting += value.values() if isinstance(value, dict) else value
        elif type(value) not in table.ATOMS and not isinstance(value, np.ndarray):
            yield value


def check_attributes(task: Any, plan: Plan) -> None:
    """Raise NotNative if an attribute would show hooks one simulation in place of the members'."""
    cls, sim = type(task), task._sim
    for name in plan.per_member:
        if not hasattr(task, name):
            raise MissingAttribute(f"per_member lists {name}, which its constructor does not set. Set it there")
        if name in ("frame_skip", "action_noise") or isinstance(getattr(cls, name, None), property):
            raise NotNative(f"per_member lists {name}, which must be the same for all members, or a plain attribute")
        if task._number_types is not None and name not in task._number_types:
            kind = type(getattr(task, name)).__name__
            raise NotNative(f"per_member lists {name}, which is a {kind}. Have the constructor set numbers or an array")
    if plan.is_ours:
        return
    varying = models.following_from(plan.rules.varying)
    avoiding = (task, vars(task), sim, *shared_arguments(task))
    for name, attribute in vars(task).items():
        if name in OWN_TO_EACH or name in plan.per_member:
            continue
        for value in graph.referenced([attribute], avoiding):
            owner, field = savers.origin_of(value)
            if owner is sim.data or (owner is sim.model and varying and (field is None or field in varying)):
                kind = "data" if isinstance(owner, mujoco.MjData) else "model"
                raise NotNative(f"{name} holds a part of one member's {kind}. Read that in the hook, or keep a copy")


class MissingAttribute(NotNative, TypeError):
    """`per_member` lists a name that the env lacks."""
