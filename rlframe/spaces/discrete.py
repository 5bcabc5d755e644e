"""A choice among a few options."""

import numpy as np
from numpy.typing import ArrayLike

from rlframe.core.aliases import Element, Integer
from rlframe.core.checks import Array, count
from rlframe.spaces.base import Elements, Space


class Discrete(Space):
    """A range of whole numbers. Flattened, an element is a one-hot vector.

    Args:
        n: How many numbers there are.
        start: The least of them.
    """

    shape = ()
    dtype = np.dtype(np.int64)

    def __init__(self, n: Integer, *, start: Integer = 0) -> None:
        self.n = count("n", n)
        self.start = int(start)

    def _draw(self, rng: np.random.Generator) -> int:
        return self.start + int(rng.integers(self.n))

    def contains(self, x: Element) -> bool:
        is_integer = isinstance(x, int | np.integer | np.ndarray) and np.asarray(x).dtype.kind in "iu"
        return bool(is_integer and np.shape(x) == () and self.start <= x < self.start + self.n)

    def checked(self, name: str, x: Element, batch: tuple[int, ...] = ()) -> Element:
        values = np.asarray(x)
        if values.shape != batch:
            raise ValueError(f"{name} must have shape {batch}, got {values.shape}")
        last = self.start + self.n - 1
        if values.dtype.kind not in "biuf" or not np.all(
            (values >= self.start) & (values <= last) & (values == np.floor(values))
        ):
            raise ValueError(f"{name} must be a whole number from {self.start} to {last}, got {x!r}")
        return values.astype(np.int64) if batch else int(values)

    @property
    def flat_dim(self) -> int:
        return self.n

    @property
    def bounds(self) -> tuple[Array, Array]:
        return np.zeros(self.n), np.ones(self.n)

    def flatten_n(self, xs: Elements) -> Array:
        matrix = np.zeros((len(xs), self.n))
        if len(xs):
            matrix[np.arange(len(xs)), self.checked("an element", xs, (len(xs),)) - self.start] = 1
        return matrix

    def unflatten(self, x: ArrayLike) -> int:
        return int(super().unflatten(x))

    def unflatten_n(self, xs: ArrayLike) -> Array:
        return self._matrix(xs).argmax(axis=1) + self.start

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Discrete) and (self.n, self.start) == (other.n, other.start)

    def __hash__(self) -> int:
        return hash((self.n, self.start))

    def __repr__(self) -> str:
        return f"Discrete({self.n}, start={self.start})" if self.start else f"Discrete({self.n})"
