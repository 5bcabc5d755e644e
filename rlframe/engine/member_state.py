"""All that the members of a native batch have of their own, as arrays with a row for each."""

import contextlib
import copy
import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Self

import numpy as np

from rlframe.core.checks import Array
from rlframe.core.randomness import make_rng, overwrite_rng
from rlframe.core.trees import Rows, Tree
from rlframe.engine import numbers
from rlframe.engine.member_rng import first_counter
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.physics.batch_state import PhysicsState, state_of
from rlframe.physics.protocol import MembersDiffer

OBJECTS = ("captured", "rngs", "space_streams", "seeds", "global_streams")


@dataclasses.dataclass
class MemberState(PhysicsState):
    """The members' physics, and the rest. To save members or to copy them is to `take` and `put` rows of this.

    Attributes:
        attributes: Those that the task lists in `per_member`.
        rngs: Each member's `rng`.
        counters: Where its `member_rng` stands.
        space_streams: The state of the stream that its spaces sample from, or else that stream's seed.
        seeds: Its seed.
        global_streams: What `np.random` and `random` are inside it.
        shares_streams: Whether another row may hold the same `rng` and global streams. They are copied on first use.
    """

    attributes: dict[str, Array]
    rngs: Array
    counters: Array
    space_streams: Array
    seeds: Array
    global_streams: Array
    shares_streams: Array

    @classmethod
    def of(cls, env: MujocoEnv, seed: int, global_streams: object, derived: Collection[str] = ()) -> Self:
        """One row: a copy of the state of `env`, with these `derived` fields."""
        declared = env._declared
        return cls(
            **vars(state_of(env._sim, declared.rules, derived)),
            attributes={name: stacked(env, name, [getattr(env, name)]) for name in declared.per_member},
            rngs=objects([copy.deepcopy(env.rng)]),
            counters=np.array([env._member_counter], np.uint64),
            space_streams=objects([env._space_rng.bit_generator.state]),
            seeds=objects([seed]),
            global_streams=objects([copy.deepcopy(global_streams)]),
            shares_streams=np.zeros(1, bool),
        )

    @classmethod
    def joined(cls, rows: Iterable[Self], n: int) -> Self:
        """The state of `n` members, from that of each."""
        each = iter(rows)
        state = next(each).take(np.zeros(n, int))
        for index, row in enumerate(each, 1):
            state.put(np.array([index]), row)
        return state

    def load(self, index: int, env: MujocoEnv) -> None:
        """Turn `env`, which has all that the members share, into member `index`."""
        if isinstance(stream := self.space_streams[index], int):
            env._set_stream(make_rng(stream))
        else:
            env._space_rng.bit_generator.state = stream
        env.rng = overwrite_rng(env.rng, copy.deepcopy(self.rngs[index]))
        vars(env)["_member_counter"] = int(self.counters[index])
        self.show(index, env)

    def show(self, index: int, env: MujocoEnv) -> None:
        """As `load`, but for the random streams."""
        vars(env).update(self.attributes_of(index, env))
        self.load_model(index, env._sim, env._declared.rules)
        self.load_data(index, env._sim, env._declared.rules)

    def take(self, rows: Rows) -> Self:
        self.shares_streams[rows] = True
        return super().take(rows)

    def put(self, rows: Array, values: Self) -> None:
        """Write `values`, which has as many rows or one for all, into `rows`. Raises before it changes anything."""
        everyone = len(rows) == len(self)
        self.attributes.update({name: self._fitted(name, new, everyone) for name, new in values.attributes.items()})
        super().put(rows, values)
        if len(values) < len(rows):
            self.shares_streams[rows] = True

    def set_attribute(self, name: str, ids: Array | None, values: Array) -> None:
        """Make `values`, which nothing else holds, those of a `per_member` attribute in the members `ids`, or all."""
        if ids is None or len(ids) == len(self):
            self.attributes[name] = values
        else:
            self.attributes[name] = self._fitted(name, values, False)
            self.attributes[name][ids] = values

    def attributes_of(self, index: int, task: MujocoEnv) -> dict[str, object]:
        """One member's `per_member` attributes, as an env of its own would hold them."""
        return {name: own_value(task, rows, index) for name, rows in self.attributes.items()}

    def seed(self, ids: Sequence[int], seeds: Sequence[int]) -> None:
        """As `seed` on the members `ids`, for a class that does not override it."""
        for index, seed in zip(ids, seeds, strict=True):
            self.rngs[index] = rng = make_rng(seed)
            self.counters[index], self.space_streams[index], self.seeds[index] = first_counter(rng), seed, seed
            self.global_streams[index], self.shares_streams[index] = None, False

    def unshare(self, ids: Array) -> None:
        """Give the members `ids` streams of their own, so that they can draw."""
        for index in ids[self.shares_streams[ids]].tolist():
            self.rngs[index], self.global_streams[index] = copy.deepcopy((self.rngs[index], self.global_streams[index]))
            self.shares_streams[index] = False

    def compact(self) -> dict[str, Tree]:
        return super().compact() | {part: getattr(self, part).tolist() for part in OBJECTS}

    @classmethod
    def from_compact(cls, parts: dict[str, Tree]) -> Self:
        """The inverse of `compact`."""
        return cls(**{part: objects(value) if part in OBJECTS else value for part, value in parts.items()})  # type: ignore[arg-type]

    def _fitted(self, name: str, new: Array, everyone: bool) -> Array:
        """The array for the attribute `name` that can hold the rows `new`."""
        known = self.attributes[name]
        if (new.shape[1:], new.dtype) == (known.shape[1:], known.dtype):
            return known
        if everyone:
            return np.zeros((len(self), *new.shape[1:]), new.dtype)
        if new.shape[1:] != known.shape[1:]:
            raise MembersDiffer(
                f"{name} is per_member, so it must keep the shape {known.shape[1:]}, got {new.shape[1:]}"
            )
        if new.dtype.kind == known.dtype.kind == "f":
            raise MembersDiffer(f"{name} is per_member, so it must keep the type {known.dtype}, got {new.dtype}")
        return known.astype(np.result_type(known, new))


def objects(values: Iterable[object]) -> Array:
    """`values` as an array of objects, even if they are sequences."""
    return np.fromiter(values, object)


def own_value(task: MujocoEnv, rows: Array, index: int) -> object:
    """Row `index` of a `per_member` attribute, as an env of its own would hold it."""
    if rows.ndim > 1:
        return rows[index].copy()
    is_narrow = rows.dtype.kind != "b" and rows.itemsize < 8
    return rows[index] if is_narrow or task._number_types else rows.item(index)


def conformed(task: MujocoEnv, name: str, value: object) -> object:
    """`value` with the type that the `per_member` attribute `name` would have on one env."""
    types = task._number_types
    return numbers.conformed(value, types[name]) if types and name in types else value


def stacked(task: MujocoEnv, name: str, values: Sequence[object]) -> Array:
    """The members' `values` of a `per_member` attribute, as one array."""
    return as_numbers(f"{name} is per_member, so it", [conformed(task, name, value) for value in values])


def as_numbers(what: str, value: object) -> Array:
    """`value` as a new array."""
    with contextlib.suppress(ValueError):
        if (rows := np.array(value)).dtype.kind in "biuf":
            return rows
    raise MembersDiffer(f"{what} must be numbers of one shape in all members, got {value!r}")
