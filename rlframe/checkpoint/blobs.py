"""Cutting the pickle and large arrays into chunks, without copying them, and putting the arrays together again."""

import ast
import concurrent.futures
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib import format as npy

from rlframe.checkpoint.container import CHUNK_BYTES, Reader, checksum
from rlframe.checkpoint.sharing import ALIGNMENT
from rlframe.savers import tensors

Put = Callable[[str, memoryview], None]

LARGE_ARRAY_BYTES = 1 << 16
HASHING_THREADS = 2  # Hashing is bound by memory bandwidth, so more would gain little.


class ChunkStream:
    """A file-like object that passes what is written to `put` in chunks."""

    def __init__(self, put: Put) -> None:
        self.put = put
        self.names: list[str] = []
        self.size = 0
        self.pending = bytearray()

    def write(self, data: Any) -> None:
        view = memoryview(data).cast("B")
        self.size += len(view)
        while view:
            room = CHUNK_BYTES - len(self.pending)
            self.pending += view[:room]
            view = view[room:]
            if len(self.pending) == CHUNK_BYTES:
                self._emit()

    def finish(self) -> dict[str, Any]:
        if self.pending:
            self._emit()
        return {"bytes": self.size, "chunks": self.names}

    def _emit(self) -> None:
        self.names.append(checksum(self.pending))
        self.put(self.names[-1], memoryview(self.pending))
        self.pending = bytearray()


def write_array(array: np.ndarray, put: Put, rows: int | None = None) -> dict[str, Any]:
    """Store `array`, or its first `rows`, and return its entry for the manifest."""
    fortran = rows is None and array.flags.f_contiguous and not array.flags.c_contiguous
    entry = {"dtype": repr(npy.dtype_to_descr(array.dtype)), "shape": array.shape, "order": "F" if fortran else "C"}
    saved = array.T if fortran else array[:rows]
    if not saved.flags.c_contiguous:
        stream = ChunkStream(put)
        step = max(1, CHUNK_BYTES // saved.itemsize)
        for start in range(0, saved.size, step):
            stream.write(_bytes_of(saved.flat[start : start + step]))
        return entry | stream.finish()
    view = _bytes_of(saved)
    names = []
    for name, chunk in _hashed([view[start : start + CHUNK_BYTES] for start in range(0, len(view), CHUNK_BYTES)]):
        put(name, chunk)
        names.append(name)
    return entry | {"bytes": len(view), "chunks": names}


def read_array(reader: Reader, entry: dict[str, Any]) -> object:
    """The array of a manifest's `entry`, or the storage of some tensors."""
    if entry.get("storage"):
        storage: Any = tensors.new_storage(entry["bytes"])
        reader.read_into(entry, tensors.bytes_at(storage.data_ptr(), entry["bytes"], storage).data)
        return storage
    dtype = npy.descr_to_dtype(ast.literal_eval(entry["dtype"]))
    if entry.get("tensor"):  # How format version 1 has large tensors.
        memory = np.zeros(entry["bytes"] + ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % ALIGNMENT
        array = memory[start : start + entry["bytes"]].view(dtype).reshape(entry["shape"])
    else:
        array = np.zeros(entry["shape"], dtype, entry["order"])
    reader.read_into(entry, _bytes_of(array.T if entry["order"] == "F" else array))
    return array


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _hashed(chunks: list[memoryview]) -> Iterator[tuple[str, memoryview]]:
    if len(chunks) < 8 * HASHING_THREADS:
        return zip(map(checksum, chunks), chunks, strict=True)
    share = -(-len(chunks) // HASHING_THREADS)
    with concurrent.futures.ThreadPoolExecutor(HASHING_THREADS) as pool:  # xxhash releases the GIL.
        parts = pool.map(
            lambda start: [checksum(c) for c in chunks[start : start + share]], range(0, len(chunks), share)
        )
        return zip([name for part in parts for name in part], chunks, strict=True)
