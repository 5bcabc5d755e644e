"""Stacked frames, each kept once. A stored observation holds their numbers in their place."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from rlframe.core.checks import Array
from rlframe.serializable import PartlyFilled, Serializable
from rlframe.spaces import Dict, Product, Space, StackedBox

Place: TypeAlias = tuple[str, ...]
"""The names that lead to a part of a stored record. An observation that is one array is at ()."""

NUMBER = np.dtype(np.uint32)
AGE = np.dtype(np.int64)
SLACK = 32  # A pool has one frame in this many to spare, so that it seldom has to look for unused ones.


class FramePool(Serializable):
    """Numbered frames. One is written over only when no stored transition has it.

    `first` has room for one frame per transition. `more` grows for the rest: the first frame of each episode, and
    stacks that a wrapper has changed, so that they no longer overlap.
    """

    def __init__(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.capacity = capacity
        self.first: Array = np.zeros((capacity, *shape), dtype)
        self.more: Array = np.zeros((0, *shape), dtype)
        self.last_use: Array = np.zeros(capacity, AGE)  # For each frame, the newest transition that has it.
        self.used = 0  # Frames from here on have never been written.
        self.free: list[int] = []

    @property
    def nbytes(self) -> int:
        return self.first.nbytes + self.more.nbytes + self.last_use.nbytes + 8 * len(self.free)

    def take(self, numbers: Array) -> Array:
        found = self.first.take(numbers, axis=0, mode="clip")
        if (later := numbers >= self.capacity).any():
            found[later] = self.more.take(numbers[later] - self.capacity, axis=0)
        return found

    def add(self, stack: Array, next_stack: Array, expected: list[int], transition: int) -> tuple[list[int], list[int]]:
        """The numbers for the two stacks of a transition. `expected` are those that the one before it led to."""
        is_expected = expected and b"".join(self._frame(number).tobytes() for number in expected) == stack.tobytes()
        numbers = expected if is_expected else self._put_stack(stack, transition)
        for number in numbers:
            self.last_use[number] = transition
        if next_stack[:-1].tobytes() == stack[1:].tobytes():
            return numbers, [*numbers[1:], self._put(next_stack[-1], transition)]
        return numbers, self._put_stack(next_stack, transition)

    def _frame(self, number: int) -> Array:
        return self.first[number, ...] if number < self.capacity else self.more[number - self.capacity, ...]

    def _put_stack(self, stack: Array, transition: int) -> list[int]:
        numbers: list[int] = []
        for i, frame in enumerate(stack):  # After a reset they are all the same.
            repeats = i and frame.tobytes() == stack[i - 1].tobytes()
            numbers.append(numbers[-1] if repeats else self._put(frame, transition))
        return numbers

    def _put(self, frame: Array, transition: int) -> int:
        if not self.free and self.used == len(self.last_use):
            self._make_room(transition)
        number = self.free.pop() if self.free else self.used
        self.used = max(self.used, number + 1)
        self._frame(number)[...] = frame
        self.last_use[number] = transition
        return number

    def _make_room(self, transition: int) -> None:
        # Handed out in rising order, so that a later save finds few chunks changed.
        self.free = (self.last_use <= transition - self.capacity).nonzero()[0][::-1].tolist()
        if len(self.free) <= self.used // (2 * SLACK):
            added = max(1, self.used // SLACK, len(self.more) // 4)
            grown = np.zeros((len(self.more) + added, *self.more.shape[1:]), self.more.dtype)
            grown[: len(self.more)] = self.more
            self.more, self.last_use = grown, np.append(self.last_use, np.zeros(added, AGE))

    def _compacted(self, state: dict[str, Any]) -> dict[str, Any]:
        in_first = min(self.used, self.capacity)
        filled = {"first": in_first, "more": self.used - in_first, "last_use": self.used}
        return state | {name: PartlyFilled(state[name], rows) for name, rows in filled.items()}


class SharedFrames(Serializable):
    """Turns whole observations into packed ones, whose stacks are numbers in a pool, and back.

    Both forms are described by a dtype, which for a Dict or a Product is a record.
    """

    def __init__(self, space: Space, whole: np.dtype, capacity: int) -> None:
        self.whole, self.packed = whole, packed_type(space, whole)
        self.places = list(_places(whole))
        stacks = _pooled_stacks(whole, self.packed)
        self.pools = {place: FramePool(capacity, stack.shape[1:], stack.base) for place, stack in stacks.items()}

    @property
    def nbytes(self) -> int:
        return sum(pool.nbytes for pool in self.pools.values())

    def pack(
        self, observations: Array, next_observations: Array, first: int, expected: Sequence[Array | None] | None
    ) -> tuple[Array, Array]:
        """The transitions from number `first` on, packed.

        `expected` has for each the packed observation that its member has reached, if any. Without it they follow each
        other.
        """
        packed = np.zeros(len(observations), self.packed), np.zeros(len(observations), self.packed)
        for place in self.places:
            stacks, next_stacks = _at(observations, place), _at(next_observations, place)
            if place in self.pools:
                numbers, next_numbers = [], []
                reached: list[int] = []
                for i, pair in enumerate(zip(stacks, next_stacks, strict=True)):
                    if expected is not None:
                        reached = [] if (row := expected[i]) is None else _at(row, place).tolist()
                    own, reached = self.pools[place].add(*pair, reached, first + i)
                    numbers.append(own)
                    next_numbers.append(reached)
                stacks, next_stacks = numbers, next_numbers
            _at(packed[0], place)[...], _at(packed[1], place)[...] = stacks, next_stacks
        return packed

    def unpack(self, packed: Array) -> Array:
        if () in self.pools:
            return self.pools[()].take(packed)
        whole = np.empty(len(packed), self.whole)
        for place in self.places:
            part = _at(packed, place)
            _at(whole, place)[...] = self.pools[place].take(part) if place in self.pools else part
        return whole


def packed_type(space: Space, whole: np.dtype) -> np.dtype:
    """`whole`, with numbers in place of the frames wherever those take less room."""
    if isinstance(space, Dict | Product):
        parts = zip(whole.names or (), space.components, strict=True)
        return np.dtype([(name, packed_type(part, whole[name])) for name, part in parts])
    if isinstance(space, StackedBox):
        numbers = np.dtype((NUMBER, (space.frames,)))
        if numbers.itemsize + _pooled_bytes(whole) < whole.itemsize:
            return numbers
    return whole


def bytes_per_row(space: Space, whole: np.dtype) -> int:
    """What one observation takes, where stacks overlap."""
    packed = packed_type(space, whole)
    return packed.itemsize + sum(map(_pooled_bytes, _pooled_stacks(whole, packed).values()))


def _pooled_stacks(whole: np.dtype, packed: np.dtype) -> dict[Place, np.dtype]:
    """The parts of `whole` for which `packed` has numbers."""
    return {place: part for place in _places(whole) if (part := _at(whole, place)) != _at(packed, place)}


def _pooled_bytes(stack: np.dtype) -> int:
    return math.prod(stack.shape[1:]) * stack.base.itemsize + AGE.itemsize


def _places(dtype: np.dtype) -> Iterator[Place]:
    if dtype.names is None:
        yield ()
    for name in dtype.names or ():
        yield from ((name, *rest) for rest in _places(dtype[name]))


def _at(record: Any, place: Place) -> Any:
    """A part of an array of records, or of their dtype."""
    for name in place:
        record = record[name]
    return record
