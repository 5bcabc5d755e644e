"""Members that are ordinary envs, stepped one after the other."""

import contextlib
import copy
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

import mujoco
import numpy as np

from rlframe.batch import copies
from rlframe.batch.errors import blame
from rlframe.batch.members import Called, Keywords, Member, Members
from rlframe.batch.streams import Streams, own_streams
from rlframe.checkpoint.copying import exact_copy
from rlframe.core import trees
from rlframe.core.aliases import AnyEnv
from rlframe.core.checks import Array
from rlframe.core.trees import Info, Tree
from rlframe.engine import single
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.env import attributes, clock
from rlframe.env.base import Step, close_env, seed_env
from rlframe.env.proxy import check_reset, reset_info

T = TypeVar("T")


class SerialMembers(Members):
    """A list of envs, with the seed and the global random streams of each."""

    _transient = ("_infos",)
    _infos: dict[int, Info] | None = None  # From each member's latest step.

    envs: list[AnyEnv]
    seeds: list[int]
    streams: list[Streams]

    @classmethod
    def of(cls, first: int, members: Iterable[Member], n: int) -> Self:
        group = cls()
        group.first = first
        group.envs, group.seeds, group.streams = map(list, zip(*members, strict=True))
        if len({id(getattr(env, "unwrapped", env)) for env in group.envs}) < n:
            raise ValueError("env_class must return a new env each time, but members would share one")
        return group

    def __len__(self) -> int:
        return len(self.envs)

    def member(self, index: int) -> Member:
        return Member(self.envs[index], self.seeds[index], self.streams[index])

    def get_env(self, index: int) -> AnyEnv:
        return copies.with_streams(self.member(index)._replace(env=exact_copy(self.envs[index])))

    def why_incompatible(self, env: AnyEnv) -> str | None:
        return (
            copies.why_incompatible(self.envs[0], env)
            if all(copies.why_incompatible(each, env) for each in self.envs)
            else None
        )

    def put(self, ids: Array, member: Member) -> None:
        self.put_each([(ids, member)])

    def put_each(self, placed: list[tuple[Array, Member]]) -> None:
        made = [copies.for_members(member.env, len(ids), self.envs) for ids, member in placed]
        for (ids, member), envs in zip(placed, made, strict=True):
            for index, env in zip(ids.tolist(), envs, strict=True):
                self.envs[index] = env
                if member.seed is not None:
                    self.seeds[index], self.streams[index] = member.seed, copy.deepcopy(member.stream)

    def copy_members(self, sources: Array) -> None:
        moving = np.where(sources == np.arange(len(self)), -1, sources)
        self.put_each([((moving == index).nonzero()[0], self.member(index)) for index in set(moving.tolist()) - {-1}])

    def check_reset(self, ids: Array, keywords: Keywords) -> None:
        self._each(ids, lambda env, row: check_reset(env, {name: values[row] for name, values in keywords.items()}))

    def reset(self, ids: Array, keywords: Keywords) -> Tree:
        def reset_one(env: Any, row: int) -> Tree:
            return trees.snapshot(env.reset(**{name: values[row] for name, values in keywords.items()}))

        return trees.stack(self._each(ids, reset_one))

    def step(self, ids: Array, actions: Tree) -> Step:
        actions = trees.snapshot(actions)  # Members may keep their action, or change it.
        rows = list(actions) if type(actions) is np.ndarray else [trees.take(actions, row) for row in range(len(ids))]

        def step_one(env: Any, row: int) -> tuple[Tree, float, bool, Info]:
            observation, reward, done, info = env.step(rows[row])
            return observation, reward, done, trees.detached(info)

        observations, rewards, dones, infos = zip(*self._each(ids, step_one), strict=True)
        reward, done = np.array(rewards, float).reshape(len(ids)), np.array(dones, bool).reshape(len(ids))
        self._infos = (self._infos or {}) | dict(zip(ids.tolist(), infos, strict=True))
        if getattr(type(getattr(self.envs[0], "unwrapped", None)), "step", None) is MujocoEnv.step:
            single.refuse_batch_keys(infos[0])
        return Step(trees.stack(observations), reward, done, trees.stack_infos(infos))

    def latest_infos(self, ids: Array) -> list[Info] | None:
        return None if self._infos is None else [self._infos.get(index, {}) for index in ids.tolist()]

    def reset_infos(self, ids: Array) -> Info:
        return trees.stack_infos(self._each(ids, lambda env, _: reset_info(env)))

    def call(self, ids: Array, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> list[Called]:
        def call_one(env: AnyEnv, _: int) -> Called:
            before = clock.reading(env)
            result = attributes.get(env, name)(*trees.unshared(args), **trees.unshared(kwargs))
            return trees.unshared(result), clock.reading(env) != before

        return self._each(ids, call_one)

    def get_attr(self, ids: Array, name: str) -> list[Any]:
        return self._each(ids, lambda env, _: trees.unshared(attributes.get(env, name)))

    def check_attr(self, ids: Array, name: str, is_one_for_all: bool, values: list[Any]) -> None:
        for index, value in zip(ids.tolist(), values, strict=True):
            copies.check_value(self.envs[index], name, value, is_one_for_all)
        if "." in name and len(self) > 1:
            copies.check_owner(self.envs[0], self.envs[1], name, values, len(self))

    def set_attr(self, ids: Array, name: str, values: list[Any]) -> None:
        def set_one(env: AnyEnv, row: int) -> None:
            attributes.set(env, name, copies.as_held(env, name, trees.unshared(values[row], _own_physics)))

        self._each(ids, set_one)

    def horizons(self) -> list[int | None]:
        return list(map(clock.step_limit, self.envs))

    def draw(self, index: int, options: dict[str, Any]) -> Array:
        return self.envs[index].render(mode="rgb_array", **options)

    def seed(self, ids: Array, seeds: list[int]) -> None:
        for index, seed in zip(ids.tolist(), seeds, strict=True):
            self.seeds[index], self.streams[index] = seed, None
        self._each(ids, lambda env, row: seed_env(env, seeds[row]))

    def global_streams(self, ids: Array) -> contextlib.AbstractContextManager[Callable[[int], None]]:
        return own_streams(self.seeds, self.streams)

    def close(self) -> None:
        for env in self.envs:
            close_env(env)

    def _each(self, ids: Array, work: Callable[[Any, int], T]) -> list[T]:
        """`work(env, row)` for each of `ids`, with the global random state that member's own."""
        results = []
        with own_streams(self.seeds, self.streams) as enter:
            for row, index in enumerate(ids.tolist()):
                enter(index)
                try:
                    results.append(work(self.envs[index], row))
                except Exception as error:
                    raise blame(self.first + index, error) from None
        return results


def _own_physics(value: object) -> object:
    """Members that shared a model or data would step each other."""
    return copy.copy(value) if isinstance(value, mujoco.MjData | mujoco.MjModel) else value
