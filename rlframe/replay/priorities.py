"""Drawing rows in proportion to a number that each has."""

from typing import Any

import numpy as np

from rlframe.core.checks import Array
from rlframe.serializable import PartlyFilled, Serializable

FAN_OUT = 16  # A wide tree has few levels, and each level costs the same few NumPy calls.
MAX_ROOTS = 4096
LEAST_MASS = 1e-300  # Products of smaller ones are rounded too coarsely for `draw`.


class MassTree(Serializable):
    """A mass for each row, in a tree whose nodes know the sum and the least of the positive masses below them.

    A node is always computed afresh from its children, so rounding errors do not build up.
    """

    def __init__(self, capacity: int) -> None:
        roots, depth = capacity, 0
        while roots > MAX_ROOTS:
            roots, depth = -(-roots // FAN_OUT), depth + 1
        self.sums: list[Array] = [np.zeros(roots * FAN_OUT**level) for level in range(depth, -1, -1)]  # Leaves first.
        self.scarcities: list[Array] = [np.zeros(len(level), np.uint64) for level in self.sums[1:]]
        self.used = 0  # Rows from here on have never had a mass.

    @property
    def nbytes(self) -> int:
        return sum(level.nbytes for level in self.sums + self.scarcities)

    def masses(self, rows: Array) -> Array:
        return self.sums[0].take(rows)

    def least(self) -> float:
        """The least positive mass, or 0 if there is none."""
        roots = self.scarcities[-1] if self.scarcities else _scarcity(self.sums[0])
        return np.negative(roots.max(keepdims=True)).view(np.float64).item()

    def set(self, rows: Array, masses: Array | float) -> None:
        """Each mass is 0 or at least `LEAST_MASS`. Of several for one row, the last counts."""
        if not len(rows):
            return
        self.sums[0][rows] = masses
        self.used = max(self.used, int(rows.max()) + 1)
        nodes = rows
        for level, scarcities in enumerate(self.scarcities):
            nodes = nodes // FAN_OUT
            if len(nodes) > MAX_ROOTS:
                nodes = np.unique(nodes)
            children = _children(self.sums[level], nodes)
            self.sums[level + 1][nodes] = children.sum(axis=1)
            below = _children(self.scarcities[level - 1], nodes) if level else _scarcity(children)
            scarcities[nodes] = below.T.copy().max(axis=0)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """`n` independent rows. Some mass must be positive.

        Each level takes a random number of its own. One number for all, reduced on the way down, can end by rounding
        at a row of mass 0.
        """
        shares = rng.random((len(self.sums), n))
        totals = self.sums[-1].cumsum()
        nodes = totals.searchsorted(shares[-1] * totals[-1], side="right")
        for level in reversed(range(len(self.sums) - 1)):
            totals = _children(self.sums[level], nodes).cumsum(axis=1)
            nodes = nodes * FAN_OUT + (totals > (shares[level] * totals[:, -1])[:, None]).argmax(axis=1)
        return nodes

    def _compacted(self, state: dict[str, Any]) -> dict[str, Any]:
        def filled(levels: list[Array], first: int) -> list[PartlyFilled]:
            return [PartlyFilled(level, -(-self.used // FAN_OUT**i)) for i, level in enumerate(levels, first)]

        return state | {"sums": filled(self.sums, 0), "scarcities": filled(self.scarcities, 1)}


def _children(level: Array, nodes: Array) -> Array:
    return level.reshape(-1, FAN_OUT).take(nodes, axis=0)


def _scarcity(masses: Array) -> Array:
    """Integers that are the greater the less a positive mass is, and 0 for none: the greatest is the least mass.

    Positive floats are in the order of their bits, and negating those wraps around for all but 0.
    """
    return np.negative(masses.view(np.uint64))
