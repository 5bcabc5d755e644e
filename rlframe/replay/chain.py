"""A ring of observations, in which each row points at its next observation instead of holding a copy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlframe.core.checks import Array, any_true
from rlframe.replay.episode_index import EpisodeIndex
from rlframe.serializable import PartlyFilled, Serializable

CLOSED = -1
SPARE_GROWTH = 1.25


class ObservationChain(Serializable):
    """`links[row]` is the row whose observation is this row's next one, or `~slot` for one kept in `spare`.

    A next observation always goes to `spare` first. If the same member's following transition starts from exactly
    those bytes, the link moves to that row and the slot is free again. So a link to a row also means "same episode",
    and it always points at a newer row, which the ring overwrites later.
    """

    _transient = ("_index",)
    _index: EpisodeIndex | None = None

    def __init__(self, capacity: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.capacity = capacity
        self.total = 0  # Transitions ever added. Number t is in row t % capacity.
        self.rows: Array = np.zeros((capacity, *shape), dtype)
        self.links: Array = np.zeros(capacity, np.int32 if capacity < 2**31 else np.int64)
        self.spare: Array = np.zeros((0, *shape), dtype)
        self.slots_used = 0
        self.free_slots: list[int] = []
        self.latest: Array = np.full(1, CLOSED)  # Each member's last transition, while its episode goes on.

    @property
    def size(self) -> int:
        return min(self.total, self.capacity)

    @property
    def oldest(self) -> int:
        """The number of the oldest transition that is stored."""
        return self.total - self.size

    def stored_rows(self) -> Array:
        """The rows that are in use, oldest first."""
        return np.arange(self.oldest, self.total) % self.capacity

    def numbers(self, rows: Array) -> Array:
        """The numbers of the transitions in `rows`."""
        return (rows - self.oldest) % self.capacity + self.oldest

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.rows, self.links, self.spare, self.latest)) + 8 * len(
            self.free_slots
        )

    def append(self, observation: Any, next_observation: Any, ends: bool) -> int:
        """Add one transition of member 0, and return its row. This is `extend` without the cost of arrays."""
        total, capacity, links = self.total, self.capacity, self.links
        row = total % capacity
        if total >= capacity and (link := links.item(row)) < 0:
            self.free_slots.append(~link)
        self.rows[row] = observation
        previous = self.latest.item(0)
        slot = ~links.item(previous % capacity) if previous != CLOSED and previous > total - capacity else -1
        if slot >= 0 and self.spare[slot].tobytes() == self.rows[row].tobytes():
            links[previous % capacity] = row
        else:
            [slot] = self._take_slots(1)
        self.spare[slot] = next_observation
        links[row] = ~slot
        self.latest[0] = CLOSED if ends else total
        self.total = total + 1
        return row

    def extend(self, observations: Array, next_observations: Array, ends: Array, members: Array | None) -> Array:
        """Add at most `capacity` transitions, and return their rows. Without `members`, they follow each other."""
        numbers = self.total + np.arange(len(ends))
        rows = numbers % self.capacity
        overwritten = self.links[rows[numbers >= self.capacity]]
        self.free_slots += (~overwritten[overwritten < 0]).tolist()
        self.rows[rows] = observations
        self.total += len(ends)
        needs_slot = np.ones(len(ends), bool)
        if members is None:
            needs_slot[:-1] = ends[:-1] | ~_same_rows(next_observations[:-1], observations[1:])
            self.links[rows[:-1]] = rows[1:]
        else:
            self._continue_members(members, rows, observations)
            self.latest[members] = np.where(ends, CLOSED, numbers)
        slots = np.array(self._take_slots(int(needs_slot.sum())), np.intp)
        self.spare[slots] = next_observations[needs_slot]
        self.links[rows[needs_slot]] = ~slots
        return rows

    def _continue_members(self, members: Array, rows: Array, observations: Array) -> None:
        if (missing := int(members.max()) + 1 - len(self.latest)) > 0:
            self.latest = np.append(self.latest, np.full(missing, CLOSED))
        previous = self.latest[members]
        alive = (previous >= self.oldest).nonzero()[0]
        previous_rows = previous[alive] % self.capacity
        slots = ~self.links[previous_rows]
        same = _same_rows(self.spare[slots], observations[alive])
        self.links[previous_rows[same]] = rows[alive[same]]
        self.free_slots += slots[same].tolist()

    def reached(self, members: Array) -> list[Array | None]:
        """The next observation of each member's last transition, if one more of each can continue from it."""
        oldest_kept = max(0, self.total + len(members) - self.capacity)
        latest = (self.latest.item(member) if member < len(self.latest) else CLOSED for member in members.tolist())
        return [self.spare[~self.links.item(t % self.capacity)] if t >= oldest_kept else None for t in latest]

    def _take_slots(self, n: int) -> list[int]:
        kept = max(0, len(self.free_slots) - n)
        slots = self.free_slots[kept:]
        del self.free_slots[kept:]
        needed = self.slots_used + n - len(slots)
        if needed > len(self.spare):
            grown = np.zeros((min(self.capacity, int(needed * SPARE_GROWTH)), *self.spare.shape[1:]), self.spare.dtype)
            grown[: self.slots_used] = self.spare[: self.slots_used]
            self.spare = grown
        slots += range(self.slots_used, needed)
        self.slots_used = needed
        return slots

    def end_episodes(self) -> None:
        self.latest[:] = CLOSED

    def next_observations(self, rows: Array) -> Array:
        links = self.links.take(rows)
        found = self.rows.take(links, axis=0, mode="clip")
        if len(aside := (links < 0).nonzero()[0]):
            found[aside] = self.spare.take(~links.take(aside), axis=0)
        return found

    def run_starts(self, starts: Array, length: int) -> Array:
        """Those of the rows `starts` from which an episode goes on for `length` transitions."""
        reached = starts
        for _ in range(length - 1):
            reached = self.links.take(reached)
            starts, reached = starts[reached >= 0], reached[reached >= 0]
        return starts

    def episode_ends(self) -> tuple[Array, Array]:
        """For every row, the last row of its episode, and how many steps lead there."""
        links = self.links[: self.size]
        ends, steps = np.where(links < 0, np.arange(self.size), links), (links >= 0).astype(np.intp)
        while (further := steps.take(ends)).any():  # Each round doubles how far a row has looked.
            ends, steps = ends.take(ends), steps + further
        return ends, steps

    def episodes(self) -> list[Array]:
        """The numbers of each episode's transitions, in the order in which the episodes' stored parts begin."""
        if not self.total:
            return []
        ends = self.episode_ends()[0].take(self.stored_rows())
        order = ends.argsort(kind="stable")
        episodes = np.split(order + self.oldest, np.diff(ends.take(order)).nonzero()[0] + 1)
        return sorted(episodes, key=lambda numbers: numbers.item(0))

    def later_rows(self, rows: Array, rng: np.random.Generator) -> Array:
        """For each of `rows`, a uniform draw among it and the later rows of its episode."""
        index, self._index = self._index, None  # One whose update is interrupted must not be used again.
        while index is None or not index.update(self.links, self.latest, self.oldest, self.total):
            index = EpisodeIndex(self.capacity, self.size)
        self._index = index
        return index.later_rows(rows, rng)

    def discounted_sums(self, values: Array, rows: Array, n: int, gamma: float) -> tuple[Array, Array, Array]:
        """Up to `n` steps from each of `rows`: the discounted sum of `values`, its last row, and gamma ** steps."""
        sums, discounts = values.take(rows).astype(np.float64), np.full(len(rows), gamma)
        for step in range(1, n):
            following = self.links.take(rows)
            if not any_true(goes_on := following >= 0):
                break
            rows = np.where(goes_on, following, rows)
            sums += values.take(rows) * (discounts * goes_on)
            discounts[goes_on] = gamma ** (step + 1)
        return sums, rows, discounts

    def runs(self, starts: Array, length: int) -> Array:
        rows = [starts]
        for _ in range(length - 1):
            rows.append(self.links.take(rows[-1]))
        return np.stack(rows, axis=1)

    def convert(self, function: Callable[[Array], Array]) -> None:
        """Store observations in another form from now on."""
        converted = function(self.rows[: self.size])
        rows = np.zeros((self.capacity, *converted.shape[1:]), converted.dtype)
        rows[: self.size] = converted
        self.rows, self.spare = rows, function(self.spare)

    def _compacted(self, state: dict[str, Any]) -> dict[str, Any]:
        filled = {"rows": self.size, "links": self.size, "spare": self.slots_used}
        return state | {name: PartlyFilled(state[name], rows) for name, rows in filled.items()}


def _same_rows(a: Array, b: Array) -> Array:
    """Byte for byte, so that -0.0 is not taken for 0.0."""
    if not len(a):
        return np.zeros(0, bool)
    first, second = (np.ascontiguousarray(rows).reshape(len(rows), -1).view(np.uint8) for rows in (a, b))
    return np.asarray((first == second).all(axis=1))
