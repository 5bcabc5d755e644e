"""How the values of one field are checked, stored as rows of an array, and given back."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from rlframe.core import trees
from rlframe.core.checks import FLOAT64, Array
from rlframe.serializable import Serializable
from rlframe.spaces import Box, Dict, Discrete, Product, Space

ExtraFields: TypeAlias = Mapping[str, tuple[int | Sequence[int], DTypeLike]]
"""The shape and the dtype of each further value that a transition has, by name."""


class Field(Serializable):
    """Arrays of one shape. A stored row has `shape` and `dtype`."""

    may_round = True
    """False for `Discrete` values in a floating type that does not hold them all: a rounded one is another choice."""

    def __init__(self, name: str, shape: Any, dtype: Any) -> None:
        self.name = name
        self.shape = (int(shape),) if isinstance(shape, int | np.integer) else tuple(map(int, shape))
        self.dtype = np.dtype(dtype)
        if self.dtype.kind not in "biuf":
            raise TypeError(f"The type of {name} must be a boolean, integer or floating one, got {self.dtype}")
        self.is_float = self.dtype.kind == "f"
        self.largest = float(np.finfo(self.dtype).max) if self.is_float and not self.shape else -1.0

    def encode(self, value: Any, batch: tuple[int, ...] = ()) -> Any:
        """`value`, which has the leading axes `batch`, as rows to store. Raises if it would not come back."""
        if isinstance(value, float) and not batch and math.fabs(value) <= self.largest:
            return value
        given = value if type(value) is np.ndarray else self._array(value)
        if given.shape != (batch + self.shape if batch else self.shape):
            if self.shape or given.shape != (*batch, 1):
                raise ValueError(f"{self.name} must have shape {batch + self.shape}, got {given.shape}")
            given = given.reshape(batch)
        if given.dtype is not FLOAT64 and given.dtype.kind not in "biuf":
            raise TypeError(f"{self.name} must be numbers, got {value!r}")
        if not (self.is_float and self.may_round):
            return given if given.dtype == self.dtype else self._exact_cast(given)
        try:
            stored = given.astype(self.dtype)
            if b"\0" not in np.isfinite(stored).tobytes():  # `all_finite`, without a call on the hottest path.
                return stored
        except (RuntimeWarning, FloatingPointError):  # An overflow, where the user has made those errors.
            pass
        raise ValueError(f"{self.name} must be finite as {self.dtype}, got {given}")

    def decode(self, rows: Array) -> Any:
        return rows

    def _array(self, value: Any) -> Array:
        try:
            return as_array(value)
        except ValueError:
            raise ValueError(f"{self.name} must have shape {self.shape}, got {value!r}") from None

    def _exact_cast(self, given: Array) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            stored = given.astype(self.dtype)
            is_exact = (stored == given).all()
            if self.is_float:  # Comparing integers with floats rounds both, so the way back is checked too.
                is_exact = is_exact and np.isfinite(stored).all() and (stored.astype(given.dtype) == given).all()
        if not is_exact:
            raise ValueError(f"{self.name} would lose information as {self.dtype}: got {given}")
        return stored


class NotOneHot(Exception):
    """An observation's last values are not the one-hot code that its space announced."""


class OneHotField(Serializable):
    """A flat field whose last `n` values are one-hot. A stored row has their index in their place."""

    def __init__(self, whole: Field, n: int) -> None:
        self.whole = whole
        self.n = n
        self.width = whole.shape[0] - n
        self.shape, self.dtype = (self.width + 1,), whole.dtype

    def encode(self, value: Any, batch: tuple[int, ...] = ()) -> Array:
        values = self.whole.encode(value, batch)
        code = values[..., self.width :]
        index = code.argmax(axis=-1)
        expected = np.zeros(code.shape, self.dtype)
        expected[(np.arange(len(code)), index) if batch else index] = 1
        if expected.tobytes() != code.tobytes():
            raise NotOneHot
        rows = values[..., : self.width + 1].copy()
        rows[..., -1] = index
        return rows

    def decode(self, rows: Array) -> Array:
        values = np.zeros((len(rows), self.width + self.n), self.dtype)
        values[:, : self.width] = rows[:, :-1]
        values[np.arange(len(rows)), self.width + rows[:, -1].astype(np.intp)] = 1
        return values


class NestedField(Serializable):
    """Elements of a Dict or Product space. A stored row is a record with one entry per part."""

    shape = ()

    def __init__(self, name: str, space: Dict | Product, dtype: Any) -> None:
        self.space = space
        self.parts = [field_for(name, part, dtype) for part in space.components]
        self.dtype = np.dtype([(f"f{i}", part.dtype, part.shape) for i, part in enumerate(self.parts)])

    def encode(self, value: Any, batch: tuple[int, ...] = ()) -> Array:
        rows = np.zeros(batch, self.dtype)
        for i, (part, given) in enumerate(zip(self.parts, self.space.split(value), strict=True)):
            rows[f"f{i}"] = part.encode(given, batch)
        return rows

    def decode(self, rows: Array) -> Any:
        return self.space.join(part.decode(rows[f"f{i}"].copy()) for i, part in enumerate(self.parts))


def field_for(name: str, space: Space, dtype: Any) -> Any:
    """The field for elements of `space`.

    Without `dtype` they are float32. A space keeps its own type if that is uint8, or if float32 would round its
    whole numbers.
    """
    if isinstance(space, Dict | Product):
        return NestedField(name, space, dtype)
    if dtype is None:
        own = getattr(space, "dtype", None)
        dtype = own if own == np.uint8 or _rounds(space, np.dtype(np.float32)) else np.float32
    field = Field(name, getattr(space, "shape", (space.flat_dim,)), dtype)
    if isinstance(getattr(space, "frame", space), Discrete) and _rounds(space, field.dtype):
        field.may_round, field.largest = False, -1.0
    return field


def _rounds(space: Space, dtype: np.dtype) -> bool:
    """Whether `space` has whole numbers that the floating type `dtype` would round."""
    if isinstance(space, Discrete):
        least, greatest = space.start, space.start + space.n - 1
    elif isinstance(space, Box) and space.dtype.kind in "iu" and space.flat_dim:
        least, greatest = int(space.low.min()), int(space.high.max())
    else:
        return False
    return dtype.kind == "f" and max(-least, greatest) > 2 ** (np.finfo(dtype).nmant + 1)


def row_type(field: Field | OneHotField | NestedField) -> np.dtype:
    """The shape and the dtype of a stored row, as one."""
    return np.dtype((field.dtype, field.shape))


def as_array(value: Any) -> Array:
    """`value`, which may be a tensor, as an array."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if str(getattr(value, "dtype", "")) == "torch.bfloat16":  # NumPy has no such type.
            value = value.float()
    return np.asarray(value)


def observation_field(space: Space, dtype: Any) -> Any:
    field = field_for("observation", space, dtype)
    if isinstance(space, Box) and space.one_hot_dims > 1:
        indices = np.arange(space.one_hot_dims)
        if (indices.astype(field.dtype) == indices).all():
            return OneHotField(field, space.one_hot_dims)
    return field


def selected(name: str, value: Any, rows: Array | None, n: int) -> Any:
    """The `rows` of a value that has `n`, or all."""

    def select(leaf: Any) -> Array:
        leaf = as_array(leaf)
        if leaf.shape[:1] != (n,):
            raise ValueError(f"{name} must have {n} rows, got shape {leaf.shape}")
        return leaf if rows is None else leaf[rows]

    return trees.map_leaves(select, value)
