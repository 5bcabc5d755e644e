"""Copies of envs, on their way into a batch or out of it."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from rlframe.checkpoint.copying import exact_copy
from rlframe.core.aliases import AnyEnv
from rlframe.core.randomness import GLOBAL_GENERATORS
from rlframe.engine import audit, sameness
from rlframe.engine.assembly import Member
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.env import attributes
from rlframe.env.base import SPACES, Env
from rlframe.serializable import graph

T = TypeVar("T")


def of_results(results: list[T], task: MujocoEnv) -> list[T]:
    """A copy of what a copy of `task` has returned, which may be a part of it."""
    return copy.deepcopy(results, _by_id(sameness.shared_arguments(task)))


def for_members(env: T, number: int, members: Sequence[AnyEnv]) -> list[T]:
    """`number` copies of `env`, to take the place of some of `members`.

    What those share with each other or with their maker, such as a network, stays shared where `env` has it too, or
    has its equal.
    """
    if len(members) > 1:
        reached = _by_id(graph.referenced(members[0], ()))
        shared = _by_id(part for part in graph.referenced(members[1], ()) if id(part) in reached)
    else:
        arguments = (value for layer in attributes.layers(members[0]) for value in sameness.shared_arguments(layer))
        shared = _by_id(value for value in arguments if not isinstance(value, Env))
    kept = shared | _by_id(GLOBAL_GENERATORS.values())
    for ours, theirs in zip(attributes.layers(members[0]), attributes.layers(env), strict=False):
        for name, value in getattr(ours, "__dict__", {}).items():
            given = getattr(theirs, "__dict__", {}).get(name)
            owner, its_owner = getattr(value, "__self__", value), getattr(given, "__self__", given)
            if id(owner) in shared and sameness.same(owner, its_owner):
                kept[id(its_owner)] = owner
    made = [exact_copy(env, kept) for _ in range(number)]
    for each in made:
        getattr(each, "__dict__", {}).pop(sameness.GLOBAL_STREAMS, None)
    return made


def with_streams(member: Member) -> AnyEnv:
    """The env of `member`, which nothing else holds, with a note of the member's global streams for `as_member`."""
    if isinstance(member.env, Env):
        vars(member.env)[sameness.GLOBAL_STREAMS] = member.seed, copy.deepcopy(member.stream)
    return member.env


def as_member(env: AnyEnv) -> Member:
    """`env` as a member. If it was never one, its seed is None."""
    return Member(env, *getattr(env, "__dict__", {}).get(sameness.GLOBAL_STREAMS, (None, None)))


def misfit(member: AnyEnv, env: AnyEnv) -> str | None:
    """Why `env` cannot take the place of `member`, or None if it can."""
    ours, theirs = _classes(member), _classes(env)
    if ours != theirs:
        if _names(ours) == _names(theirs):
            return f"it is of another class, which is also called {_names(ours)}"
        return f"it is a {_names(theirs)}, and the members are {_names(ours)}"
    if sameness.have_other_sources(attributes.layers(member)[-1], attributes.layers(env)[-1]):
        return "its model is not that of the members"
    return next((f"its {name} is another" for name in SPACES if _space(member, name) != _space(env, name)), None)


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
