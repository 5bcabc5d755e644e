"""An index of each episode's rows, by which any later step is found without a walk along the links."""

import numpy as np

from rlframe.core.checks import Array, any_true

CELLS_PER_ROW = 4  # With 3 or fewer, one episode that fills the ring could not grow.


class EpisodeIndex:
    """Step `s` of episode `e` is in the row `cells[starts[e] + s]`, and `episodes` and `steps` lead back from a row.

    An episode that outgrows its cells moves to twice as many. No cell is used again: once they run out, the index is
    built anew. So a transition takes constant time on average. All of it follows from the links, and none is saved.

    Args:
        capacity: The number of rows in the ring.
        size: How many of them are in use.
    """

    def __init__(self, capacity: int, size: int) -> None:
        dtype: np.dtype = np.dtype(np.int32 if CELLS_PER_ROW * capacity < 2**31 else np.int64)
        self.episodes, self.steps = np.zeros(capacity, dtype), np.zeros(capacity, dtype)
        self.cells = np.zeros(CELLS_PER_ROW * size, dtype)
        self.starts, self.lengths, self.room = (np.zeros(len(self.cells), dtype) for _ in range(3))
        self.episodes_used = self.cells_used = 0
        self.total = 0  # The transitions before this number are indexed.
        self.running: Array = np.zeros(0, np.int64)  # Those of them that a newer one may continue.

    def later_rows(self, rows: Array, rng: np.random.Generator) -> Array:
        """For each of `rows`, a uniform draw among it and the later rows of its episode."""
        episodes, steps = self.episodes.take(rows), self.steps.take(rows)
        drawn = steps + rng.integers(self.lengths.take(episodes) - steps)
        return self.cells.take(self.starts.take(episodes) + drawn)

    def update(self, links: Array, latest: Array, oldest: int, total: int) -> bool:
        """Index the chain's new transitions. False means that the cells ran out, and that this index is unusable."""
        if total == self.total:
            return True
        first, running = max(self.total, oldest), self.running[self.running >= oldest]
        if self.cells_used + total - first > len(self.cells):
            return False
        rows = np.concatenate((running, np.arange(first, total))) % len(links)
        following = links.take(rows)
        linked = (following >= 0).nonzero()[0]
        successors = (following.take(linked) - rows.item(len(running))) % len(links) + len(running)
        roots, depths = _roots(len(rows), linked, successors)

        if len(begun := rows[len(running) :][depths[len(running) :] == 0]):
            self.episodes[begun], self.steps[begun] = self.episodes_used + np.arange(len(begun)), 0
            self.episodes_used += len(begun)
        root_rows = rows.take(roots)
        episodes, steps = self.episodes.take(root_rows), self.steps.take(root_rows) + depths
        self.episodes[rows], self.steps[rows] = episodes, steps

        is_last = following < 0
        if not self._lengthen(episodes[is_last], steps[is_last] + 1):
            return False
        self.cells[self.starts.take(episodes) + steps] = rows
        self.total, self.running = total, latest.copy()
        return True

    def _lengthen(self, episodes: Array, lengths: Array) -> bool:
        """Give `episodes` these `lengths`, and move those that no longer fit. False if there is nowhere to."""
        if any_true(outgrown := lengths > self.room.take(episodes)):
            moved = episodes[outgrown]
            held = self.lengths.take(moved)
            room = lengths[outgrown] + held
            ends = self.cells_used + room.cumsum()
            if ends[-1] > len(self.cells):
                return False
            self.cells[_ranges(ends - room, held)] = self.cells[_ranges(self.starts.take(moved), held)]
            self.starts[moved], self.room[moved], self.cells_used = ends - room, room, ends.item(-1)
        self.lengths[episodes] = lengths
        return True


def _roots(n: int, parents: Array, children: Array) -> tuple[Array, Array]:
    """For each of `n` nodes in linked lists, the first node of its list, and how many links lead from there."""
    roots, depths = np.arange(n), np.zeros(n, np.intp)
    roots[children], depths[children] = parents, 1
    while np.count_nonzero(further := depths.take(roots)):  # Each round doubles how far a node has looked.
        roots, depths = roots.take(roots), depths + further
    return roots, depths


def _ranges(starts: Array, lengths: Array) -> Array:
    """`range(start, start + length)` for each pair, one after the other."""
    ends = lengths.cumsum()
    return (starts + lengths - ends).repeat(lengths) + np.arange(ends[-1])
