"""An object that one process pickles, and that another saves without loading it.

The owner calls `pack`. The other process wraps those bytes in a `Packed`, which it saves like any value, and which
loads as the object itself.
"""

import io
import pickle
import platform
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from rlframe.checkpoint import blobs, scripts
from rlframe.checkpoint.manifest import ClassList, Opaque
from rlframe.checkpoint.origin import Mark, Marked, marks_of
from rlframe.checkpoint.pickling import GraphPickler, dumps, is_plain
from rlframe.checkpoint.sharing import Blocks, Values
from rlframe.checkpoint.unpickling import Unpickler, stored_array
from rlframe.checkpoint.upgrade import UpgradeUnpickler
from rlframe.serializable import relocation, versions
from rlframe.serializable.search import SearchProtocol
from rlframe.serializable.stand_ins import Compact
from rlframe.serializable.table import Reduction


class _Packer(GraphPickler):
    """Leaves large arrays out of the pickle, and notes the classes and functions that it saves by value."""

    def __init__(self, blocks: Blocks | None = None, owners: Iterable[int] = ()) -> None:
        super().__init__(blocks, owners)
        self.arrays: list[Values] = []
        self.by_value: list[str | None] = []  # The name of each in the script, if it has one.

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if type(reduced) is tuple and reduced[0] is scripts.bind_definition:
            self.by_value.append(reduced[1][0])
        return reduced

    def reduce_values(self, array: np.ndarray, compact: Compact | None = None) -> Any:
        if compact or not is_plain(array.dtype) or array.nbytes < blobs.LARGE_ARRAY_BYTES:
            return super().reduce_values(array, compact)
        self.arrays.append(Values(array))
        return stored_array, (len(self.arrays) - 1, False)


class _Content(NamedTuple):
    pieces: list[bytes]  # A long string is a piece of its own, so that checkpoints can share its chunks.
    arrays: list[Any]
    by_value: list[str | None]
    classes: ClassList
    warnings: dict[str, type[Warning]]
    marks: list[Mark]


def pack(obj: object, warned: dict[str, type[Warning]]) -> bytes:
    """All that another process needs to save `obj`, with the warnings for that process to give.

    `warned` collects those from call to call: some come only once, and the bytes of that call may never be saved.
    """
    with warnings.catch_warnings(record=True, action="always") as caught:
        packer = _Packer.run(obj, obj)
        packer.warn_of_copied_views(obj)
    warned.update({str(warning.message): warning.category for warning in caught})
    pieces = list(map(bytes, packer.pieces))
    met = packer.met.values()
    return dumps(_Content(pieces, packer.arrays, packer.by_value, ClassList(met), warned, marks_of(met)))


class Packed(Opaque, Marked):
    """Stands for the object that `pack` has made `data` of."""

    def __init__(self, data: bytes) -> None:
        self._content: _Content = pickle.loads(data)
        self.classes, self.warnings = self._content.classes, self._content.warnings

    def __reduce_ex__(self, protocol: SupportsIndex) -> Reduction:
        pieces, arrays, by_value, *_ = self._content
        # `save` takes the script's own definitions along, since only they lead to the globals that it saves too.
        names = filter(None, by_value) if isinstance(protocol, SearchProtocol) else ()
        definitions = {name: found for name in names if (found := scripts.running_definition(name)) is not None}
        return load_packed, (pieces, arrays, definitions, platform.python_version(), bool(by_value))

    def _marks(self) -> list[Mark]:
        return self._content.marks

    def load(self) -> Any:
        """The object itself. It takes over the large arrays, so call this only once."""
        return load_packed(self._content.pieces, self._content.arrays, {}, platform.python_version(), False)


def load_packed(
    pieces: list[bytes], arrays: list[np.ndarray], definitions: dict[str, object], python: str, has_copies: bool
) -> Any:
    """Read the pickle that `pieces` make up, under the `rename` and the relocation of the load in progress.

    Args:
        pieces: The pickle.
        arrays: What it refers to as `stored_array`.
        definitions: By name, what takes the place of its copies of a script's classes and functions.
        python: The version that wrote it.
        has_copies: Whether it holds such copies, which an upgrade of any package may have broken.
    """
    kind = UpgradeUnpickler if has_copies or python != platform.python_version() else Unpickler
    unpickler = kind(io.BytesIO(b"".join(pieces)), Path("The saved batch"), versions.renamed.get(None), arrays, python)
    unpickler.definitions, unpickler.relocation = definitions, relocation.current.get()
    return unpickler.load()
