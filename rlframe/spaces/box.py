"""Arrays within bounds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rlframe.core.aliases import Element
from rlframe.core.checks import Array, finite_array
from rlframe.serializable.stand_ins import Compact
from rlframe.spaces.base import Elements, Space


class Box(Space):
    """Arrays of one shape, whose values lie between two bounds.

    `sample` is uniform between finite bounds. Where a bound of a float is infinite, it draws from a normal
    distribution.

    Args:
        low: The least values, as a number or an array. It may be infinite.
        high: The greatest values, likewise.
        shape: The shape of an element. By default it is that of the bounds.
        dtype: The type of the values. By default it is float64, unless both bounds are float32 or uint8 arrays.
        one_hot_dims: How many values at the end of a flat Box are a one-hot code. Normalisers leave these alone, and a
            replay buffer stores them as one integer.

    Attributes:
        low: The least values, as an array of the full shape.
        high: The greatest values, as an array of the full shape.
        shape: The shape of an element.
        dtype: The type of the values.
    """

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        shape: int | Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        *,
        one_hot_dims: int = 0,
    ) -> None:
        low, high = np.asarray(low), np.asarray(high)
        if dtype is None:
            dtype = low.dtype if low.dtype == high.dtype and low.dtype in (np.float32, np.uint8) else np.float64
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        least, greatest = self._held("low", low, np.ceil), self._held("high", high, np.floor)
        try:
            shape = np.broadcast_shapes(low.shape, high.shape) if shape is None else shape
            self.low, self.high = self._bound(least, shape), self._bound(greatest, shape)
        except ValueError:
            raise ValueError(
                f"low and high must fit the shape {shape}, got shapes {low.shape} and {high.shape}"
            ) from None
        if not (low <= high).all():
            raise ValueError(f"low must be at most high, and neither may be NaN; got {low} and {high}")
        if (self.low > self.high).any():
            raise ValueError(f"No {self.dtype} lies between low and high, got {low} and {high}")
        self.shape: tuple[int, ...] = self.low.shape
        if one_hot_dims and (len(self.shape) != 1 or not 0 < one_hot_dims <= self.shape[0]):
            raise ValueError(f"one_hot_dims={one_hot_dims} needs a flat Box at least that long, got {self.shape}")
        self.one_hot_dims = one_hot_dims

    def _held(self, name: str, bound: Array, inwards: np.ufunc) -> Array:
        """`bound` as whole numbers if the dtype holds only those. A cast would wrap around, or round outwards."""
        if self.dtype.kind not in "iu" or bound.dtype.kind not in "iufO":
            return bound
        bound = np.asarray(inwards(bound)) if bound.dtype.kind == "f" else bound
        finite = bound[np.isfinite(bound)] if bound.dtype.kind == "f" else bound
        limits = np.iinfo(self.dtype)
        for value in (finite.min(), finite.max()) if finite.size else ():
            if not limits.min <= int(value) <= limits.max:
                raise ValueError(f"{name} must be from {limits.min} to {limits.max} for {self.dtype}, got {value}")
        return bound

    def _bound(self, values: Array, shape: Any) -> Array:
        if self.dtype.kind in "iu" and values.dtype.kind == "f":
            limits = np.iinfo(self.dtype)
            finite = np.where(np.isfinite(values), values, 0).astype(self.dtype)
            values = np.where(values == np.inf, limits.max, np.where(values == -np.inf, limits.min, finite))
        return np.broadcast_to(values, shape).astype(self.dtype, order="C")

    def _draw(self, rng: np.random.Generator) -> Array:
        if self.dtype.kind != "f":
            return np.asarray(rng.integers(self.low, self.high, self.shape, self.dtype, endpoint=True))
        low, high = self.low.astype(np.float64), self.high.astype(np.float64)
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        closed = has_low & has_high
        fraction = rng.random(self.shape)
        values = np.where(closed, low, 0) * (1 - fraction) + np.where(closed, high, 0) * fraction
        if not closed.all():
            normal = rng.standard_normal(self.shape)
            open_ended = np.where(has_low, low + np.abs(normal), np.where(has_high, high - np.abs(normal), normal))
            values = np.where(closed, values, open_ended)
        return np.asarray(np.clip(values, low, high), self.dtype)

    def contains(self, x: Element) -> bool:
        try:
            x = np.asarray(x)
        except ValueError:
            return False
        if x.shape != self.shape or x.dtype.kind not in "biuf":
            return False
        whole = self.dtype.kind == "f" or x.dtype.kind != "f" or (x == np.floor(x)).all()
        return bool(whole and (x >= self.low).all() and (x <= self.high).all())

    def checked(self, name: str, x: Element, batch: tuple[int, ...] = ()) -> Array:
        values = finite_array(name, x, batch + self.shape)
        if self.dtype.kind == "f":
            return values
        if (values != np.floor(values)).any() or (values < self.low).any() or (values > self.high).any():
            raise ValueError(f"{name} must be whole numbers between {self.low} and {self.high}, got {x}")
        return values.astype(self.dtype)

    @property
    def flat_dim(self) -> int:
        return math.prod(self.shape)

    @property
    def bounds(self) -> tuple[Array, Array]:
        return self.low.copy(), self.high.copy()

    def flatten_n(self, xs: Elements) -> Array:
        xs = np.array(xs)
        if xs.size != len(xs) * self.flat_dim:
            raise ValueError(f"An element of {self} has shape {self.shape}, got {xs.shape[1:]}")
        return xs.reshape(len(xs), self.flat_dim)

    def unflatten_n(self, xs: ArrayLike) -> Array:
        matrix = self._matrix(xs)
        return matrix.reshape(len(matrix), *self.shape).copy()

    def _compacted(self, state: dict[str, Any]) -> dict[str, Any]:
        """An image's bounds would make up most of its env's pickle."""
        return state | {name: _compact(state[name]) for name in ("low", "high") if name in state}

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Box)
            and self.dtype == other.dtype
            and np.array_equal(self.low, other.low)
            and np.array_equal(self.high, other.high)
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        def show(bound: Array) -> str:
            if bound.size and (bound == bound.flat[0]).all():
                return str(bound.flat[0])
            return np.array2string(bound, separator=", ", threshold=8)

        return f"Box({show(self.low)}, {show(self.high)}, shape={self.shape}, dtype={self.dtype})"


def _compact(bound: Array) -> Array | Compact:
    if type(bound) is np.ndarray and bound.size > 16 and (bound == bound.flat[0]).all():
        return Compact(bound, lambda: (np.full, (bound.shape, bound.flat[0].item(), bound.dtype.str)))
    return bound
