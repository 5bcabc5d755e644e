"""A maze's layout: which cell a place is in, and where rays stop."""

from collections.abc import Sequence

import numpy as np

from rlframe.core.checks import Array
from rlframe.engine.terms import clip

FREE, GOAL, WALL = range(3)  # In this order, an edge between two cells belongs to the greater.
KINDS = {"#": WALL, "1": WALL, "g": GOAL, ".": FREE, "0": FREE, "r": FREE}
TINY = 1e-100  # Stands for a direction's component of 0.


def cells_of(layout: Sequence[Sequence[str | int]]) -> tuple[Array, Array]:
    """The kind of each cell by column and row, within a border of free ones, and the column and row of the start."""
    rows = ["".join(map(str, row)) for row in (layout.split() if isinstance(layout, str) else layout)]
    if unknown := set("".join(rows)) - KINDS.keys():
        raise ValueError(f"layout may hold # (wall), . (free), r (start) and g (goal), got {sorted(unknown)}")
    if len(lengths := set(map(len, rows))) > 1:
        raise ValueError(f"layout must have rows of one length, got {sorted(lengths)}")
    starts = [(column, row) for row, signs in enumerate(rows) for column, sign in enumerate(signs) if sign == "r"]
    if len(starts) != 1:
        raise ValueError(f"layout must have one r, where the robot starts, got {len(starts)}")
    kinds = np.array([[KINDS[sign] for sign in row] for row in rows], np.int8)
    return np.pad(kinds.T, 1), np.array(starts[0]) + 1


def kind_at(cells: Array, places: Array) -> Array:
    """The kind of the cell at each place. Cell (i, j) reaches from (i, j) to (i + 1, j + 1)."""
    index = clip(np.nan_to_num(places), 0, np.subtract(cells.shape, 1)).astype(int)
    return cells[index[..., 0], index[..., 1]]


def ray_lengths(cells: Array, places: Array, angles: Array) -> Array:
    """How far the rays at `angles` go from each place: first those that stop at a wall, then those at a goal.

    The others are infinite. A ray can stop only where it crosses a line of the grid, so all crossings are tried.
    """
    starts, directions = (places[..., 0, None], places[..., 1, None]), (np.cos(angles), np.sin(angles))
    lengths, kinds = [], []
    for axis, table in enumerate((cells, cells.T)):
        edges = np.maximum(table[:-1], table[1:])
        lines = np.arange(len(edges)).reshape(-1, *[1] * angles.ndim)
        length = (lines + 1 - starts[axis]) / np.where(directions[axis] == 0, TINY, directions[axis])
        along = np.fmin(np.fmax(starts[1 - axis] + length * directions[1 - axis], 0), edges.shape[1] - 1)
        lengths.append(length)
        kinds.append(edges.take(lines * edges.shape[1] + along.astype(int)) * (length >= 0))
    length, kind = np.concatenate(lengths), np.concatenate(kinds)
    wall, goal = (np.where(kind == wanted, length, np.inf).min(axis=0) for wanted in (WALL, GOAL))
    return np.concatenate([np.where(wall <= goal, wall, np.inf), np.where(goal < wall, goal, np.inf)], axis=-1)
