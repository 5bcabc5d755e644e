"""Whether members are alike in all that a native batch keeps only once."""

import copy
import functools
import types
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from rlframe.checkpoint.pickling import comparable
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.env import clock
from rlframe.env.base import SPACES, cached
from rlframe.physics import models, savers, stages
from rlframe.physics.protocol import MembersDiffer, NotNative
from rlframe.physics.snapshots import ModelSnapshot
from rlframe.serializable import arguments, graph, table
from rlframe.spaces import Space

GLOBAL_STREAMS = "_rlframe_global_streams"
"""The attribute in which an env from `get_env` keeps the member's global streams, for `set_env`."""

OWN_TO_EACH = frozenset(
    {"rng", "_space_rng", "_member_counter", "_sim", "_divergences", arguments.ARGS, arguments.KWARGS}
    | {"_members", "_declared", "_window", "_view", "_last_position", clock.ATTRIBUTE, GLOBAL_STREAMS}
)
_ABSENT = object()


def shared_model(task: MujocoEnv) -> ModelSnapshot:
    """What the members share of `task`'s model."""
    return ModelSnapshot(task._sim.model, models.following_from(task._declared.rules.varying))


def have_other_sources(one: object, other: object) -> bool:
    """Whether these are MujocoEnvs whose models were compiled from different texts or files."""
    if not (isinstance(one, MujocoEnv) and isinstance(other, MujocoEnv)):
        return False
    ours, theirs = one._sim.source, other._sim.source
    return (ours.xml, ours.files) != (theirs.xml, theirs.files)


def difference(
    task: MujocoEnv, model: ModelSnapshot, other: MujocoEnv, *, assets: bool = True, meshes: bool = True
) -> MembersDiffer | None:
    """Why `other` cannot be in one batch with `task`, whose `shared_model` is `model`. None if it can."""
    if type(task) is not type(other):
        return differing("their class")
    ours, theirs = task._attributes(), other._attributes()
    for name in (ours.keys() | theirs.keys()) - OWN_TO_EACH - set(task._declared.per_member):
        a, b = ours.get(name, _ABSENT), theirs.get(name, _ABSENT)
        if (a is _ABSENT or b is _ABSENT) and _is_cache(task, name):  # It counts as what it would be filled with.
            a, b = (None, None) if name in SPACES else (getattr(copy.copy(env), name, None) for env in (task, other))
        if not same(a, b, (task, other)):
            return differing(name)
    if fields := model.changed(other._sim.model, assets=assets, meshes=meshes):
        field = min(fields, key=lambda name: name in models.PURE_CONSTANTS or name.startswith("stat."))
        return MembersDiffer(f"the members would differ in the model's {field}. List it in per_member_model")
    return None


def differing(name: str) -> MembersDiffer:
    """The refusal for an attribute that `per_member` does not list."""
    cure = "List it in per_member if it is numbers. Otherwise make it alike in all, as a Terrain's seed does"
    return MembersDiffer(f"the members would differ in {name}, of which a batch keeps one. {cure}")


def changed_by_hooks(name: str) -> NotNative:
    """The refusal for hooks that change such an attribute."""
    return NotNative(f"its hooks change {name}, which the members would share. List it in per_member")


def take_assignments(
    task: MujocoEnv, kept: dict[str, object], given: dict[str, object], left: dict[str, object]
) -> None:
    """Hooks were `given` attributes, and have `left` others. Put new caches in `kept`, and refuse any real change."""
    if left.get("rng") is not given["rng"]:
        raise NotNative("a hook assigns self.rng")
    for name in (given.keys() | left.keys()) - OWN_TO_EACH:
        if name not in given and _is_cache(task, name):
            kept[name] = left[name]
        elif not same(given.get(name, _ABSENT), left.get(name, _ABSENT)):
            raise changed_by_hooks(name)


def _is_cache(task: object, name: str) -> bool:
    return isinstance(getattr(type(task), name, None), cached | functools.cached_property)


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
        return list(a) == list(b) and all(same(a[key], b[key], owners) for key in a)
    if isinstance(a, types.MethodType):
        return a.__func__ is b.__func__ and same(a.__self__, b.__self__, owners)
    if isinstance(a, str | bytes | set | frozenset | Space):
        return bool(a == b)
    try:
        return comparable(a) == comparable(b)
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


def check_batchable(task: object) -> None:
    """Raise NotNative unless `task` can run the hooks for many members, as far as one can tell without calling them."""
    if not (isinstance(task, MujocoEnv) and type(task).batched):
        raise NotNative("it is not a MujocoEnv class that itself declares batched = True")
    cls, sim, declared = type(task), task._sim, task._declared
    stages.check_model(sim.model, declared.rules)
    for name in declared.per_member:
        if not hasattr(task, name):
            raise MissingAttribute(f"per_member lists {name}, which its constructor does not set. Set it there")
        if name in ("frame_skip", "action_noise") or isinstance(getattr(cls, name, None), property):
            raise NotNative(f"per_member lists {name}, which must be the same for all members, or a plain attribute")
        if task._number_types is not None and name not in task._number_types:
            kind = type(getattr(task, name)).__name__
            raise NotNative(f"per_member lists {name}, which is a {kind}. Have the constructor set numbers or an array")
    if declared.is_built_in:
        return
    varying = models.following_from(declared.rules.varying)
    avoiding = (task, vars(task), sim, *shared_arguments(task))
    for name, attribute in vars(task).items():
        if name in OWN_TO_EACH or name in declared.per_member:
            continue
        for value in graph.referenced([attribute], avoiding):
            owner, field = savers.origin_of(value)
            if owner is sim.data or (owner is sim.model and varying and (field is None or field in varying)):
                kind = "data" if isinstance(owner, mujoco.MjData) else "model"
                raise NotNative(f"{name} holds a part of one member's {kind}. Read that in the hook, or keep a copy")


class MissingAttribute(NotNative, TypeError):
    """`per_member` lists a name that the env lacks."""
