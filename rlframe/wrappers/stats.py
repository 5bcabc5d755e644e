"""Running statistics."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rlframe.core.checks import Array, all_finite, finite_array, real
from rlframe.serializable import Serializable


class RunningMeanVar(Serializable):
    """The mean and variance of all rows seen so far, by the parallel formula of Chan, Golub and LeVeque.

    Args:
        eps: It starts from a mean of 0 and a variance of 1, which together weigh as much as this many rows.
        shape: The shape of one row.

    Attributes:
        mean: The mean of the rows.
        var: Their variance.
        count: Their number, plus `eps`.
    """

    def __init__(self, eps: float = 1e-4, shape: int | Sequence[int] = ()) -> None:
        self.count = real("eps", eps, low=0)
        self.mean: Array = np.zeros(shape)
        self.var: Array = np.ones(shape)

    def update(self, batch: ArrayLike) -> None:
        """Add the rows of `batch`, an array with one more axis than `mean`, in front. They must be finite."""
        rows = np.asarray(batch, dtype=np.float64)
        if rows.shape == (0,):
            return
        if rows.ndim == 0 or rows.shape[1:] != np.shape(self.mean):
            raise ValueError(f"batch must be rows of shape {np.shape(self.mean)}, got an array of shape {rows.shape}")
        if not all_finite(rows):
            raise ValueError("batch must be finite, got NaN or infinity")
        if len(rows) == 1:
            self._add(rows[0], 0.0, 1)
        elif len(rows):
            mean = rows.sum(axis=0) / len(rows)
            self._add(mean, np.square(rows - mean).sum(axis=0) / len(rows), len(rows))

    def update_from_moments(self, mean: ArrayLike, var: ArrayLike, count: float) -> None:
        """Add rows of which only a summary is known.

        Args:
            mean: Their mean.
            var: Their variance.
            count: Their number.
        """
        if real("count", count, low=0, high=np.finfo(float).max) == 0:
            return
        mean, var = finite_array("mean", mean, np.shape(self.mean)), finite_array("var", var, np.shape(self.mean))
        if (var < 0).any():
            raise ValueError(f"var must not be negative, got {var}")
        self._add(mean, var, count)

    def merge(self, other: "RunningMeanVar") -> None:
        """Add all rows that `other` has seen. `other` stays as it is."""
        self.update_from_moments(other.mean, other.var, other.count)

    def _add(self, mean: Array, var: Array | float, count: float) -> None:
        total = self.count + count
        old, new = self.count / total, count / total
        delta = mean - self.mean
        merged_var = old * self.var + new * var + old * new * np.square(delta)
        if not all_finite(merged_var):
            raise ValueError("The values are too large: their variance is not finite")
        self.mean, self.var, self.count = self.mean + new * delta, merged_var, total
