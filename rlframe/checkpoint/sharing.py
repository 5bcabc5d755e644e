"""Which arrays and tensors lie in the same memory, and how each is then saved.

Those that overlap form a block. A block that they fill is saved once, and each of them as a place in it. Where they
leave most of it out, as two columns of a matrix do, each brings its own values into an empty block. So views keep
their strides and stay views, and a base that is not saved itself does not come along.
"""

import bisect
import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from rlframe.savers import tensors
from rlframe.serializable.table import Reduction

ALIGNMENT = 64  # PyTorch aligns its own memory so, and its results can depend on that.


class Extent(NamedTuple):
    """The addresses from the first byte of an array or tensor to its last."""

    start: int
    stop: int
    elements: np.ndarray
    storage: int | None = None  # Where a tensor's storage starts.

    @classmethod
    def of(cls, value: Any) -> "Extent":
        if type(value) is np.ndarray:
            return cls(*byte_bounds(value), value)
        elements = tensors.elements_of(value)
        return cls(*byte_bounds(elements), elements, value.untyped_storage().data_ptr())


@dataclasses.dataclass(eq=False)
class Values:
    """Pickles as an array with these values, which shares nothing."""

    array: np.ndarray


class Block:
    """The memory of `extents`. It pickles as an array of bytes, or as a storage if all of them are tensors."""

    def __init__(self, extents: list[Extent]) -> None:
        self.extents = extents  # They keep the memory alive, and its addresses taken.
        self.start, self.stop = min(e.start for e in extents), max(e.stop for e in extents)
        self.is_filled = sum(e.elements.nbytes for e in extents) >= self.stop - self.start
        storages = [e.storage for e in extents if e.storage is not None]
        self.is_storage = len(storages) == len(extents)
        if self.is_storage:
            self.start = max(self.start - self.start % ALIGNMENT, min(storages))
        whole = [e.elements for e in extents if e.storage is None and e[:2] == (self.start, self.stop)]
        self.base = max((a for a in whole if a.flags.forc), key=lambda a: a.flags.owndata, default=None)

    def content(self) -> np.ndarray:
        """All of its bytes."""
        return tensors.bytes_at(self.start, self.stop - self.start, self)

    def reduce_view(self, value: np.ndarray | tensors.Tensor, extent: Extent) -> Reduction:
        """Save `value` as a place in this block."""
        memory = self if self.base is None else self.base
        offset = extent.elements.ctypes.data - self.start
        content = None if self.is_filled else Values(extent.elements)
        if extent.storage is not None:
            return tensors.reduce_into(value, memory, offset, content)
        return saved_array, (memory, offset, (value.dtype, value.shape, value.strides), content)


def saved_array(
    memory: np.ndarray,
    offset: int,
    layout: tuple[np.dtype, tuple[int, ...], tuple[int, ...]],
    content: np.ndarray | None,
) -> np.ndarray:
    """An array that starts `offset` bytes into `memory`, with the dtype, shape and strides of `layout`."""
    dtype, shape, strides = layout
    array: np.ndarray = np.ndarray(shape, dtype, memory.reshape(-1, order="A").view(np.uint8), offset, strides)
    if content is not None:
        array[...] = content
    return array


class Blocks:
    """The blocks that two or more of `values` share. Tensors of one storage are in one, whether they overlap or not."""

    def __init__(self, values: Iterable[np.ndarray | tensors.Tensor] = ()) -> None:
        together: dict[object, list[Extent]] = {}
        for extent in map(Extent.of, values):
            together.setdefault(extent.storage or object(), []).append(extent)
        groups: list[list[Extent]] = []
        reach = 0
        for extents in sorted(together.values(), key=lambda extents: min(extent.start for extent in extents)):
            if min(extent.start for extent in extents) >= reach:
                groups.append([])
            groups[-1] += extents
            reach = max(reach, *(extent.stop for extent in extents))
        self._blocks = [Block(group) for group in groups if len(group) > 1]
        self._stops = [block.stop for block in self._blocks]

    def __len__(self) -> int:
        return len(self._blocks)

    def around(self, extent: Extent) -> Block | None:
        """The block in which `extent` lies, if any."""
        index = bisect.bisect_left(self._stops, extent.stop)
        return next((block for block in self._blocks[index : index + 1] if block.start <= extent.start), None)
