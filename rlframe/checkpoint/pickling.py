"""The pickler behind `save`, and behind messages to worker processes."""

import pkgutil
import sys
import types
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from rlframe.checkpoint import scripts
from rlframe.checkpoint.saver_pickler import SaverPickler
from rlframe.checkpoint.sharing import Block, Blocks, Extent, Values
from rlframe.savers import tensors
from rlframe.serializable import SaveError, diagnosis, names, table
from rlframe.serializable.stand_ins import Compact, PartlyFilled, pad_rows
from rlframe.serializable.table import Reduction


class Pieces(list[Any]):
    """A file that keeps what is written to it as it comes. Large `bytes` come whole, and are not copied."""

    write = list.append


class GraphPickler(SaverPickler):
    """Adds to the savers: stable names, a script's definitions (scripts.py), and views (sharing.py).

    Whether an array is a view of something else that is saved is known only at the end. So `run` notes the arrays as it
    goes, and in the rare case that some share memory it starts again, knowing which.
    """

    def __init__(self, blocks: Blocks | None = None, owners: Iterable[int] = ()) -> None:
        self.pieces = Pieces()
        super().__init__(self.pieces)
        self.saved_objects: Callable[[], dict[int, object]] = dict
        self._blocks = blocks
        self._owners = set(owners)
        self._arrays: list[Any] = []
        self._object_arrays: dict[int, np.ndarray] = {}
        self._compact: dict[int, Compact] = {}

    @classmethod
    def run(cls, obj: object, root: object, saved_objects: Callable[[], dict[int, object]] = dict) -> Self:
        """A pickler that has pickled `obj` into its `pieces`. An error gives the path from `root`, a part of it."""
        try:
            first = cls()._pickle(obj, saved_objects)
            second = first._better_informed()
            return first if second is None else second._pickle(obj, saved_objects)
        except (MemoryError, Warning):
            raise
        except Exception as error:
            raise diagnosis.find_error(root) or SaveError(f"Cannot save {type(root).__name__}: {error}") from error

    def _pickle(self, obj: object, saved_objects: Callable[[], dict[int, object]]) -> Self:
        self.saved_objects = saved_objects
        self.dump(obj)
        return self

    def _better_informed(self) -> Self | None:
        if all(type(array) is np.ndarray and array.base is None for array in self._arrays):
            return None
        loose = [array for array in self._arrays if type(array) is not np.ndarray or not self._view(array)]
        blocks = Blocks(loose)
        return type(self)(blocks, self.met) if blocks or len(loose) < len(self._arrays) else None

    def warn_of_copied_views(self, root: object) -> None:
        """Warn if `root` holds a view of a saved array of Python objects, whose memory cannot be saved as bytes."""
        arrays = (*self._object_arrays.values(), *self._arrays) if self._object_arrays else ()
        if views := [array for array in arrays if type(array) is np.ndarray and id(array.base) in self._object_arrays]:
            warnings.warn(
                f"{type(root).__name__} holds an array of Python objects and a view of it, with shape "
                f"{views[0].shape}. The view loads as a copy, so a change to one no longer reaches the other. Take it "
                "anew where it is used.",
                stacklevel=5,
            )

    def reducer_override(self, obj: Any) -> Any:
        cls = type(obj)
        if cls is np.ndarray:
            if obj.dtype.hasobject:
                self._object_arrays[id(obj)] = obj
            return self._reduce_array(obj) if obj.size and is_plain(obj.dtype) else self.reduce_values(obj)
        if cls is Values:
            return self.reduce_values(obj.array)
        if cls is Block:
            return self.reduce_block(obj)
        if cls is types.MethodType and (method := scripts.reduce_method(obj)):
            return method
        if issubclass(cls, Compact):
            self._compact[id(obj.original)] = obj
        elif tensors.is_plain(obj) and obj.is_cpu and obj.numel() and table.registered.get(cls) is None:
            self._arrays.append(obj)
            extent = Extent.of(obj)
            return (self._shared(extent) or Block([extent])).reduce_view(obj, extent)
        reduced = super().reducer_override(obj)
        if not issubclass(cls, type | types.FunctionType):
            return reduced
        if reduced is not NotImplemented:
            return scripts.reduce_definition(obj, reduced, self.saved_objects)
        if (package := names.stable_module(obj)) != obj.__module__:
            return pkgutil.resolve_name, (f"{package}:{obj.__qualname__}",)
        return NotImplemented

    def reduce_values(self, array: np.ndarray, compact: Compact | None = None) -> Any:
        """Save `array` with no regard to what it shares. It comes back contiguous and writable."""
        if isinstance(compact, PartlyFilled):
            return pad_rows, (Values(array[: compact.rows]), len(array))
        if compact:
            return compact.reduce()
        return (array if array.flags.writeable and array.flags.forc else array.copy(order="A")).__reduce_ex__(5)

    def reduce_block(self, block: Block) -> Reduction:
        """Save the memory that some arrays or tensors lie in."""
        size = block.stop - block.start
        if block.is_storage:
            return tensors.new_storage, (size, block.content().tobytes() if block.is_filled else None)
        return self.reduce_values(block.content()) if block.is_filled else (np.zeros, (size, "u1"))

    def _reduce_array(self, array: np.ndarray) -> Any:
        if array.base is not None and (view := self._view(array)):
            return view.reduction
        self._arrays.append(array)
        if self._blocks or not array.flags.forc:
            extent = Extent.of(array)
            block = self._shared(extent) or (None if array.flags.forc else Block([extent]))
            if block and block.base is not array:
                return block.reduce_view(array, extent)
        return self.reduce_values(array, self._compact.get(id(array)))

    def _shared(self, extent: Extent) -> Block | None:
        return self._blocks.around(extent) if self._blocks else None

    def _view(self, array: np.ndarray) -> table.View | None:
        """What `array` is a view of, if that is another library's object, and is saved too."""
        view = table.view_of(array)
        owners = (id(view.owner), id(table.lender_of(view.owner))) if view else ()
        return view if any(owner in self.met or owner in self._owners for owner in owners) else None


def dumps(obj: object) -> bytes:
    """A pickle for another process. `pickle.loads` reads it."""
    return b"".join(GraphPickler.run(obj, obj).pieces)


def comparable(obj: object) -> bytes:
    """A pickle that is equal for an object and its copy, and that cannot be loaded.

    In an ordinary one it shows whether two equal texts or dtypes are one object, which a copy changes.
    """
    return b"".join(_ValuePickler.run(obj, obj).pieces)


class _ValuePickler(GraphPickler):
    def persistent_id(self, obj: object) -> str | None:
        return sys.intern(repr(obj)) if type(obj) is str or issubclass(type(obj), np.dtype) else None


def is_plain(dtype: np.dtype) -> bool:
    """Whether an array of this type is nothing but its bytes."""
    return not dtype.hasobject and dtype.metadata is None and dtype.kind in "biufcmMSUV" and dtype.isbuiltin != 2
