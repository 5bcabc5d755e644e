"""Ground for legged robots: a grid of tiles that get harder row by row."""

import math
from collections.abc import Callable, Sequence

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from rlframe.core.aliases import Integer
from rlframe.core.checks import Array, count, real
from rlframe.core.randomness import make_rng
from rlframe.serializable import Serializable

PLATFORM = 0.6  # m, from a tile's centre to the edge of the level square on which a robot starts
TREAD = 0.3  # m, the depth of a stair
BOX_SIDE, BUMP_SIDE = 0.5, 0.2  # m
THICKNESS = 1.0  # m of solid ground below the lowest point
MAX_POINTS = 50_000_000
KINDS = ("flat", "rough", "slope", "stairs", "boxes")


class Terrain(Serializable):
    """A grid of square tiles, with a column for each kind and a row for each level of difficulty.

    It is one height field, centred on the origin. Levels follow each other along x, and columns along y. Each tile has
    a level square of 1.2 m in its middle, and its edges are at height 0. Slopes and stairs rise in a ring around that
    square and fall again, so a robot that leaves the tile has gone both up and down. Level i has the share
    (i + 1) / levels of the four greatest values below.

    Args:
        kinds: For each column, "flat", "rough", "slope", "stairs" or "boxes". A kind may come several times.
        levels: How many rows there are.
        seed: Fixes the rough ground and the boxes. Without it, one is drawn from the global `np.random`, so give one
            where all members of a batch must make the same terrain.
        size: The side of a tile, in metres.
        resolution: The distance between the height field's points, in metres. A stair's face slants over this distance.
        border: The width of the flat ground around the tiles, in metres. Beyond it there is none.
        roughness: The greatest height of the bumps of rough ground, in metres.
        slope: The greatest slope, as rise over run.
        step_height: The greatest height of a stair, in metres.
        box_height: The greatest height of a box, in metres.

    Attributes:
        kinds: As given, as a tuple.
        levels: As given.
        size: As given.
        resolution: As given.
    """

    def __init__(
        self,
        kinds: Sequence[str],
        levels: int,
        seed: Integer | None = None,
        *,
        size: float = 6.0,
        resolution: float = 0.05,
        border: float = 3.0,
        roughness: float = 0.08,
        slope: float = 0.4,
        step_height: float = 0.16,
        box_height: float = 0.12,
    ) -> None:
        self.kinds = (kinds,) if isinstance(kinds, str) else tuple(kinds)
        if not self.kinds or any(kind not in KINDS for kind in self.kinds):
            raise ValueError(f"kinds must list some of {KINDS}, got {kinds!r}")
        self.levels, self.size = count("levels", levels), real("size", size, 2 * (PLATFORM + 2 * TREAD), 1e3)
        self.resolution = real("resolution", resolution, 1e-3, TREAD)
        cells, margin = round(self.size / resolution), math.ceil(real("border", border, 0, 1e3) / resolution - 1e-9)
        if not math.isclose(cells * resolution, self.size):
            raise ValueError(f"size must be a multiple of resolution={resolution}, got {size}")
        shape = tuple(tiles * cells + 2 * margin + 1 for tiles in (len(self.kinds), self.levels))
        if math.prod(shape) > MAX_POINTS:
            raise ValueError(
                f"The terrain would have {math.prod(shape):,} points: use fewer tiles, or points further apart"
            )
        given = {"roughness": roughness, "slope": slope, "step_height": step_height, "box_height": box_height}
        greatest = dict(zip(KINDS, [0.0, *(real(name, value, 0, 1e3) for name, value in given.items())], strict=True))

        rng, heights = make_rng(seed), np.zeros(shape)
        offsets = (np.arange(cells + 1) - cells / 2) * resolution
        for column, kind in enumerate(self.kinds):
            for level in range(self.levels):
                place = tuple(slice(margin + at * cells, margin + (at + 1) * cells + 1) for at in (column, level))
                heights[place] = greatest[kind] * (level + 1) / self.levels * _TILES[kind](offsets, rng)
        self._top = float(heights.max()) or 1.0
        self._shares = (heights / self._top).astype(np.float32)  # As MuJoCo keeps them.

    def add_to(self, spec: mujoco.MjSpec, name: str = "terrain") -> mujoco.MjsGeom:
        """Add the terrain to a model. Delete the model's own floor, or the robot stands on both.

        Args:
            spec: The model, which is changed.
            name: For the new geom and its height field.

        Returns:
            The geom. It is in group 0 and has MuJoCo's own defaults, whatever the model's are. You may change it.
        """
        if not isinstance(spec, mujoco.MjSpec):
            raise TypeError(f"spec must be an MjSpec, as from MjSpec.from_file, got {type(spec).__name__}")
        if spec.geom(name) or spec.hfield(name):
            raise ValueError(f"The model already has a geom or height field called {name!r}: give another name")
        # As a file, since the model's text would hold each height in twenty characters.
        file = f"{name}.bin"
        spec.assets = {**spec.assets, file: np.array(self._shares.shape, "<i4").tobytes() + self._shares.tobytes()}
        spec.add_hfield(name=name, file=file, size=[*self._half_extent(), self._top, THICKNESS])
        geom = spec.worldbody.add_geom(default=mujoco.MjSpec().default, name=name, hfieldname=name)
        geom.type, geom.rgba = mujoco.mjtGeom.mjGEOM_HFIELD, [0.62, 0.66, 0.7, 1]
        return geom

    def origin(self, column: ArrayLike, level: ArrayLike) -> Array:
        """Give the point on the ground in the middle of a tile, where a robot starts.

        Args:
            column: The index of its kind in `kinds`. It may be an array.
            level: Its level, from 0 to `levels - 1`. It may be an array.

        Returns:
            x, y and z in the last axis, after the axes to which the arguments broadcast.
        """
        x, y = (
            (_indices(name, index, tiles) - (tiles - 1) / 2) * self.size
            for name, index, tiles in (("level", level, self.levels), ("column", column, len(self.kinds)))
        )
        return np.stack(np.broadcast_arrays(x, y, 0.0), axis=-1)

    def height(self, xy: ArrayLike) -> Array:
        """Give the height of the ground, on the triangles that a robot's feet and rays meet.

        Args:
            xy: x and y in the last axis, after any others.

        Returns:
            The heights, in the shape of those other axes. Beyond the border it is 0.
        """
        points = np.asarray(xy, float)
        if points.shape[-1:] != (2,):
            raise ValueError(f"xy must have x and y in the last axis, got shape {points.shape}")
        last = np.array(self._shares.shape[::-1]) - 1
        places = np.clip((points + self._half_extent()) / self.resolution, 0, last)
        corners = np.fmin(np.floor(places), last - 1).astype(np.intp)
        (u, v), (i, j) = np.moveaxis(places - corners, -1, 0), np.moveaxis(corners, -1, 0)
        near, far, beside = self._shares[j, i], self._shares[j + 1, i + 1], self._shares[j + (v > u), i + (v <= u)]
        more, less = np.maximum(u, v), np.minimum(u, v)
        return self._top * ((1 - more) * near + (more - less) * beside + less * far)

    def _half_extent(self) -> Array:
        return (np.array(self._shares.shape[::-1]) - 1) * self.resolution / 2


def _indices(name: str, values: ArrayLike, n: int) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "iu" or ((array < 0) | (array >= n)).any():
        raise ValueError(f"{name} must be a whole number from 0 to {n - 1}, got {values!r}")
    return array


def _depth(offsets: Array) -> Array:
    """For each point of a tile, how far it is inside the ring between the platform and the edge. Elsewhere 0."""
    ring = np.maximum.outer(np.abs(offsets), np.abs(offsets))
    return np.maximum(np.minimum(ring - PLATFORM, offsets[-1] - ring), 0).round(9)


def _stairs(offsets: Array, rng: np.random.Generator) -> Array:
    most = (offsets[-1] - PLATFORM + TREAD) // (2 * TREAD)  # So that the top is no narrower than a tread.
    return np.minimum(np.ceil((_depth(offsets) / TREAD).round(9)), most)


def _boxes(offsets: Array, rng: np.random.Generator) -> Array:
    boxes = ((offsets - offsets[0]) / BOX_SIDE).round(9).astype(int)
    tops = rng.random((boxes[-1] + 1,) * 2)
    return tops[np.ix_(boxes, boxes)] * (_depth(offsets) > 0)


def _rough(offsets: Array, rng: np.random.Generator) -> Array:
    places = (offsets - offsets[0]) / BUMP_SIDE
    below = places.astype(int)
    bumps, share = rng.random((below[-1] + 2,) * 2), places - below
    for _ in range(2):  # Interpolates along one axis, and then the other.
        bumps = (bumps[:, below] * (1 - share) + bumps[:, below + 1] * share).T
    return bumps * np.minimum(_depth(offsets) / BUMP_SIDE, 1)


_TILES: dict[str, Callable[[Array, np.random.Generator], Array | float]] = {
    "flat": lambda offsets, rng: 0.0,
    "rough": _rough,
    "slope": lambda offsets, rng: _depth(offsets),
    "stairs": _stairs,
    "boxes": _boxes,
}
"""The heights of a tile of each kind, in units of its roughness, slope, step height or box height."""
