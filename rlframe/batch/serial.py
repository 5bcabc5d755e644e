"""Members that are ordinary envs, stepped one after the other."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from rlframe.batch.errors import blame
from rlframe.batch.members import Member, Members
from rlframe.checkpoint.copying import exact_copy
from rlframe.core import trees
from rlframe.core.checks import Array
from rlframe.core.randomness import numpy_stream_set_aside
from rlframe.env.base import Step, close_env, seed_env


class SerialMembers(Members):
    envs: list[Any]

    @classmethod
    def of(cls, first: int, members: Iterable[Member]) -> Self:
        group = cls(first)
        group.envs, group.seeds, group.streams = map(list, zip(*members, strict=True))
        if len({id(getattr(env, "unwrapped", env)) for env in group.envs}) < len(group.envs):
            raise ValueError("env_class must return a new env each time, but members would share one")
        return group

    def member(self, index: int) -> Member:
        return Member(self.envs[index], self.seeds[index], self.streams[index])

    def get_env(self, index: int) -> Any:
        return exact_copy(self.envs[index])

    def reset(self, ids: Array, arguments: dict[str, list[Any]]) -> Any:
        def reset_one(env: Any, row: int) -> Any:
            return trees.snapshot(env.reset(**{name: values[row] for name, values in arguments.items()}))

        return trees.stack(self._each(ids, reset_one))

    def step(self, ids: Array, actions: Any) -> Step:
        actions = trees.snapshot(actions)  # Members may keep their action, or change it.
        rows = list(actions) if type(actions) is np.ndarray else [trees.take(actions, row) for row in range(len(ids))]

        def step_one(env: Any, row: int) -> tuple[Any, ...]:
            observation, reward, done, info = env.step(rows[row])
            return observation, reward, done, info

        observations, rewards, dones, infos = zip(*self._each(ids, step_one), strict=True)
        reward, done = np.array(rewards, float).reshape(len(ids)), np.array(dones, bool).reshape(len(ids))
        return Step(trees.stack(observations), reward, done, trees.stack_infos(infos))

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        def call_one(env: Any, _: int) -> Any:
            return _own(getattr(env, name)(*_own(args), **_own(kwargs)))

        return self._each(range(len(self)), call_one)

    def get_attr(self, name: str) -> list[Any]:
        return self._each(range(len(self)), lambda env, _: _own(getattr(env, name)))

    def set_attr(self, name: str, values: list[Any]) -> None:
        self._each(range(len(self)), lambda env, row: setattr(env, name, _own(values[row])))

    def draw(self, index: int, options: dict[str, Any]) -> Array:
        return self.envs[index].render(mode="rgb_array", **options)

    def seed(self, seeds: list[int]) -> None:
        super().seed(seeds)
        self._each(range(len(self)), lambda env, row: seed_env(env, seeds[row]))

    def close(self) -> None:
        for env in self.envs:
            close_env(env)

    def _each(self, ids: Any, work: Callable[[Any, int], Any]) -> list[Any]:
        """`work(env, row)` for each of `ids`, with the global np.random that member's own."""
        results = []
        with numpy_stream_set_aside():
            for row, index in enumerate(np.asarray(ids).tolist()):
                self.enter_stream(index)
                try:
                    results.append(work(self.envs[index], row))
                except Exception as error:
                    raise blame(self.first + index, error) from None
        return results


def _own(value: Any) -> Any:
    """`value` with its arrays copied, as they would be on their way to or from another process."""
    if type(value) in (list, tuple):
        return type(value)(map(_own, value))
    if type(value) is dict:
        return {key: _own(item) for key, item in value.items()}
    return value.copy() if type(value) is np.ndarray else value
