"""An object as the blobs of a checkpoint, and back: its pickle, and the large arrays and strings that lie apart."""

import functools
import io
import pickle
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlframe.checkpoint import blobs, origin, scripts
from rlframe.checkpoint.container import CHUNK_BYTES, Reader
from rlframe.checkpoint.manifest import ClassList, changed_versions
from rlframe.checkpoint.pickling import GraphPickler, is_plain
from rlframe.checkpoint.sharing import Block, Blocks
from rlframe.checkpoint.unpickling import Loading, Unpickler, stored_array
from rlframe.checkpoint.upgrade import UpgradeUnpickler
from rlframe.serializable.stand_ins import Compact, PartlyFilled
from rlframe.serializable.table import Reduction


class _CheckpointPickler(GraphPickler):
    """Leaves large arrays out of the pickle. `stored` has each, with its filled rows and more keys for its entry."""

    def __init__(self, blocks: Blocks | None = None, owners: Iterable[int] = ()) -> None:
        super().__init__(blocks, owners)
        self.stored: list[tuple[np.ndarray, int | None, dict[str, bool]]] = []

    def reduce_values(self, array: np.ndarray, compact: Compact | None = None) -> Any:
        swapped = array.ndim and not array.dtype.isnative  # NumPy's own pickle can change the byte order.
        if is_plain(array.dtype) and isinstance(compact, PartlyFilled):
            return self._store(array, compact.rows)
        if is_plain(array.dtype) and not compact and (array.nbytes >= blobs.LARGE_ARRAY_BYTES or swapped):
            return self._store(array)
        return super().reduce_values(array, compact)

    def reduce_block(self, block: Block) -> Reduction:
        if block.is_storage and block.is_filled and block.stop - block.start >= blobs.LARGE_ARRAY_BYTES:
            return self._store(block.content(), storage=True)
        return super().reduce_block(block)

    def _store(self, array: np.ndarray, rows: int | None = None, **keys: bool) -> Reduction:
        self.stored.append((array, rows, keys))
        return stored_array, (len(self.stored) - 1, False)


def write(obj: object, random_state: object, put: blobs.Put) -> dict[str, Any]:
    """Pass `obj` and `random_state` to `put` in chunks, and return the manifest's entries for them."""
    pickler = _CheckpointPickler.run((random_state, obj), obj, functools.cache(lambda: scripts.objects_in(obj)))
    pickler.warn_of_copied_views(obj)
    arrays = [blobs.write_array(array, put, rows) | keys for array, rows, keys in pickler.stored]
    stream = blobs.ChunkStream(put)
    for piece in pickler.pieces:
        view = pickle.PickleBuffer(piece).raw()
        if len(view) < CHUNK_BYTES:
            stream.write(view)
        else:  # Its chunks then stay the same when what comes before it grows.
            arrays.append(blobs.write_array(np.frombuffer(view, np.uint8), put) | {"at": stream.size})
    classes, logs = ClassList(pickler.met.values()).entries(), origin.marks_of(pickler.met.values())
    return {"classes": classes, "logs": logs, "pickle": stream.finish(), "arrays": arrays}


def unpickler(reader: Reader, rename: Mapping[str, str] | None) -> Loading:
    """Read and verify all of a checkpoint. The result's `load` gives (global random states, object)."""
    entries = reader.manifest["arrays"]
    pickled = _whole_pickle(reader, [entry for entry in entries if "at" in entry])
    arrays = [blobs.read_array(reader, entry) for entry in entries if "at" not in entry]
    kind = UpgradeUnpickler if changed_versions(reader.manifest) else Unpickler
    loading = kind(pickled, Path(reader.path), rename, arrays, reader.manifest["versions"]["python"])
    loading.relocation = origin.Origin(Path(reader.path), reader.manifest)
    return loading


def _whole_pickle(reader: Reader, inserts: list[dict[str, Any]]) -> io.BytesIO:
    stream = reader.manifest["pickle"]
    stop, shift = stream["bytes"], sum(entry["bytes"] for entry in inserts)
    pickled = io.BytesIO()
    pickled.seek(stop + shift - 1)
    pickled.write(b"\0")
    with pickled.getbuffer() as buffer:
        reader.read_into(stream, buffer[:stop])
        for entry in reversed(inserts):
            at = entry["at"]
            buffer[at + shift : stop + shift] = buffer[at:stop]
            stop, shift = at, shift - entry["bytes"]
            reader.read_into(entry, buffer[at + shift : at + shift + entry["bytes"]])
    pickled.seek(0)
    return pickled
