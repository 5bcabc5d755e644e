"""Envs and values on their way into a batch or out of it: whether they fit, and their copies."""

import collections
import copy
import types
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import mujoco
import numpy as np

from rlframe.batch import streams
from rlframe.checkpoint.copying import exact_copy
from rlframe.core.aliases import AnyEnv
from rlframe.core.checks import optional_count
from rlframe.core.randomness import GLOBAL_GENERATORS
from rlframe.engine import audit, numbers, sameness
from rlframe.engine.assembly import Member
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.env import attributes, wrapper_state
from rlframe.env.base import SPACES, Env
from rlframe.env.proxy import ProxyEnv
from rlframe.serializable import graph, names
from rlframe.spaces import Space

T = TypeVar("T")

TASK_NAMES = ("env_id", "env_name")  # Where one class serves the many tasks of another library.


def of_results(results: list[T], task: MujocoEnv) -> list[T]:
    """A copy of what a copy of `task` has returned, which may be a part of it."""
    try:
        return copy.deepcopy(results, _by_id(sameness.shared_arguments(task)))
    except TypeError:  # Such as `data.body("torso")`, which takes a saver.
        return exact_copy(results, _by_id(sameness.shared_arguments(task)))


def for_members(env: T, number: int, members: Sequence[AnyEnv], *, all_shared: bool = False) -> list[T]:
    """`number` copies of `env`, to take the place of some of `members`.

    What those share with each other and with the program, such as a network, is no part of a member's state, and is not
    copied. `all_shared` says that this holds for all objects among the constructor's arguments.
    """
    kept = _by_id(GLOBAL_GENERATORS.values())
    if len(members) > 1:
        reached = _by_id(graph.referenced(members[0], ()))
        kept |= _by_id(part for part in graph.referenced(members[1], ()) if id(part) in reached)
    is_from_a_batch = sameness.GLOBAL_STREAMS in getattr(env, "__dict__", ())
    held, theirs = [_objects_in(member) for member in members], _objects_in(env)
    for place, ours in held[0].items():
        is_argument = isinstance(place[1], int)
        holders = collections.Counter(id(each[place]) for each in held if place in each)
        is_shared = max(holders.values()) > 1 or (all_shared and is_argument)
        if place not in theirs or not (is_shared or (is_argument and len(members) == 1)):
            continue
        given = theirs[place]
        if sameness.same(ours, given):
            kept[id(given)] = given if id(given) in holders else ours
        elif is_shared and is_from_a_batch:
            kept[id(given)] = ours
            streams.warn(
                f"The members go on with the {type(ours).__name__} that they share, as it is now. The env's copy of it "
                "differs, so they will not go on exactly as the env would."
            )
        elif is_shared:
            kept[id(given)] = given
    made = [exact_copy(env, kept) for _ in range(number)]
    for each in made:
        getattr(each, "__dict__", {}).pop(sameness.GLOBAL_STREAMS, None)
    return made


def _objects_in(env: object) -> dict[tuple[int, int | str], object]:
    """What `env` might share with others, by the layer's depth and the argument's position or the attribute's name."""
    found: dict[tuple[int, int | str], object] = {}
    for depth, layer in enumerate(attributes.layers(env)):
        named = getattr(layer, "__dict__", {}).items()
        for key, value in (*enumerate(sameness.shared_arguments(layer)), *named):
            owner = value.__self__ if isinstance(value, types.MethodType) else value
            if hasattr(owner, "__dict__") and not isinstance(owner, Env | Space | type | types.FunctionType):
                found[depth, key] = owner
    return found


def with_streams(member: Member) -> AnyEnv:
    """The env of `member`, which nothing else holds, with a note of the member's global streams for `as_member`."""
    if isinstance(member.env, Env):
        vars(member.env)[sameness.GLOBAL_STREAMS] = member.seed, copy.deepcopy(member.stream)
    return member.env


def as_member(env: AnyEnv) -> Member:
    """`env` as a member. If it was never one, its seed is None."""
    return Member(env, *getattr(env, "__dict__", {}).get(sameness.GLOBAL_STREAMS, (None, None)))


def why_incompatible(member: AnyEnv, env: AnyEnv) -> str | None:
    """Why `env` cannot take the place of `member`, or None if it can."""
    ours, theirs = _classes(member), _classes(env)
    if ours != theirs:
        if _names(ours) == _names(theirs):
            return f"it is of another class, which is also called {_names(ours)}"
        return f"it is a {_names(theirs)}, and the members are {_names(ours)}"
    inner, other = attributes.layers(member)[-1], attributes.layers(env)[-1]
    if sameness.have_other_sources(inner, other):
        return "its model is not that of the members"
    for name in TASK_NAMES:
        if isinstance(task := getattr(inner, name, None), str) and task != getattr(other, name, None):
            return f"its {name} is not {task!r}"
    return next((f"its {name} is another" for name in SPACES if _space(member, name) != _space(env, name)), None)


def check_value(member: AnyEnv, name: str, value: object, is_one_for_all: bool) -> None:
    """Raise ValueError if `value` does not fit a `per_member` attribute, `model`, `data` or a field of theirs."""
    layer = attributes.holder(member, name)
    if name == "horizon":
        optional_count(name, value)
    if layer is None:
        attributes.warn_if_misnamed(member, name)
    elif isinstance(layer, MujocoEnv):
        numbers.check_per_member(layer, name, value)
    elif isinstance(layer, ProxyEnv):
        as_held(layer, name, value)
        if isinstance(found := getattr(type(layer), name, None), property) and names.is_library_class(type(layer)):
            found.__set__(copy.copy(layer), value)  # Our own setters check a value, and assign it.
    if layer is None or name.partition(".")[0] not in ("model", "data"):
        return
    present = attributes.get(layer, name)
    if isinstance(value, mujoco.MjData | mujoco.MjModel) and value.nbuffer != getattr(
        present, "nbuffer", value.nbuffer
    ):
        raise ValueError(f"The values for {name} must be those of the members' own model, but have other sizes")
    if "." in name and isinstance(present, np.ndarray | float | int):
        given = attributes.fitted(name, value, field := np.asarray(present))
        if field.size > 1 and not (given.ndim or is_one_for_all):  # One vector of n numbers, meant for all members.
            raise ValueError(f"{name} needs an array of shape {field.shape} for each member, got {value!r} for one")


def as_held(member: AnyEnv, name: str, value: object) -> object:
    """`value` as an array, if `name` is a `per_member` attribute that is one. It would be so in any other batch."""
    layer = attributes.holder(member, name)
    if type(present := getattr(layer, "__dict__", {}).get(name)) is not np.ndarray:
        return value
    if isinstance(layer, ProxyEnv) and name in wrapper_state.names(type(layer)):
        return wrapper_state.checked_keyword(layer, name, value)
    is_listed = isinstance(layer, MujocoEnv) and name in layer.per_member
    return numbers.as_held(layer, present, value) if is_listed else value


def check_owner(one: AnyEnv, other: AnyEnv, name: str, values: list[object], n: int) -> None:
    """Raise ValueError if the dotted `name` leads into an object that `n` members share, and would set them apart."""
    owner = name.rpartition(".")[0]
    is_shared = attributes.get(one, owner) is attributes.get(other, owner)
    if is_shared and not (len(values) == n and all(sameness.same(value, values[0]) for value in values)):
        raise ValueError(f"The members share {owner}, so all of them must get the same value for {name}")


def _space(env: AnyEnv, name: str) -> object:
    """A MujocoEnv works out its space by calling `observe`, which may change it. So a copy does that."""
    inner = attributes.layers(env)[-1]
    if isinstance(inner, MujocoEnv) and name not in vars(inner) and audit.is_needed(inner):
        env = exact_copy(env, _by_id([vars(inner)["_sim"], inner.model, inner.data, *sameness.shared_arguments(inner)]))
    return getattr(env, name)


def _classes(env: AnyEnv) -> list[type]:
    return [type(layer) for layer in attributes.all_layers(env)]


def _names(classes: list[type]) -> str:
    return " around ".join(cls.__name__ for cls in classes)


def _by_id(values: Iterable[Any]) -> dict[int, Any]:
    return {id(value): value for value in values}
