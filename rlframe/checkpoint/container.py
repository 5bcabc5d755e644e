"""The bytes of a checkpoint file: a header, chunks and a manifest. docs/checkpoint-format.md specifies them."""

import json
import os
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from rlframe.checkpoint import chunks
from rlframe.checkpoint.chunks import CHUNK_BYTES, checksum
from rlframe.checkpoint.errors import CheckpointError, ChunkRebuilt, Damaged

MAGIC = b"\x89RLFRAME"
FORMAT_VERSION = 2
MAX_MANIFEST_BYTES = 64 << 20  # Lists about a terabyte of chunks.
SPARE_FILE = "newest.rlspare"  # A second copy of the checkpoint file, in a folder that holds only one.
BEST_SPARE_FILE = "best.rlspare"  # A second copy of the best one.

_FIELDS = struct.Struct("<8sIQQ16s")  # Magic, format version, the manifest's offset, size and checksum.
HEADER_BYTES = _FIELDS.size + 16


def resembles_checkpoint(start: bytes) -> bool:
    """Whether a file that starts so is one of ours, even if damaged just there."""
    return sum(a == b for a, b in zip(start, MAGIC, strict=False)) >= min(len(start), len(MAGIC) - 2)


class Writer:
    """Writes a checkpoint into `file`: chunks first, then `finish`."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.offsets: dict[str, int] = {}
        file.write(bytes(HEADER_BYTES))

    def put(self, name: str, data: memoryview) -> None:
        if name not in self.offsets:
            self.offsets[name] = self.file.tell()
            self.file.write(data)

    def finish(self, manifest: dict[str, Any]) -> None:
        encoded = json.dumps({"format_version": FORMAT_VERSION, **manifest, "offsets": self.offsets}).encode()
        if len(encoded) > MAX_MANIFEST_BYTES:
            raise CheckpointError(f"The manifest would take {len(encoded)} bytes; the limit is {MAX_MANIFEST_BYTES}")
        fields = _FIELDS.pack(MAGIC, FORMAT_VERSION, self.file.tell(), len(encoded), xxhash.xxh3_128_digest(encoded))
        self.file.write(encoded)
        self.file.seek(0)
        self.file.write(fields + xxhash.xxh3_128_digest(fields))


class Reader:
    """Reads the open checkpoint `file`, verifying every byte that it hands out. It unpickles nothing."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.file = file
        self.path = path
        self.rebuilt: set[str] = set()  # The shared chunks that had to be read from parity.
        self.manifest = self._read_manifest()

    def blobs(self) -> list[dict[str, Any]]:
        """The entries of the pickle and of each large array: a size in bytes, and the chunks that hold them."""
        return [self.manifest["pickle"], *self.manifest["arrays"]]

    def shared_chunks(self) -> set[str]:
        """The chunks that lie in the folder and not in the file."""
        return {name for blob in self.blobs() for name in blob["chunks"]} - self.manifest["offsets"].keys()

    def read_into(self, blob: dict[str, Any], target: memoryview) -> None:
        for name, start, size in self._chunks(blob):
            self._read_chunk(name, target[start : start + size])

    def verify(self) -> None:
        scratch = memoryview(bytearray(CHUNK_BYTES))
        for blob in self.blobs():
            for name, _, size in self._chunks(blob):
                self._read_chunk(name, scratch[:size])

    def _chunks(self, blob: dict[str, Any]) -> Iterator[tuple[str, int, int]]:
        for name, start in zip(blob["chunks"], range(0, blob["bytes"], CHUNK_BYTES), strict=True):
            yield name, start, min(CHUNK_BYTES, blob["bytes"] - start)

    def _read_chunk(self, name: str, target: memoryview) -> None:
        offset = self.manifest["offsets"].get(name)
        if offset is None:
            self._read_shared_chunk(name, target)
        elif self._fill(target, offset) != len(target) or checksum(target) != name:
            raise self._damaged(f"the checksum of the data at byte {offset} does not match")

    def _read_shared_chunk(self, name: str, target: memoryview) -> None:
        run = self.path.resolve().parent
        where = chunks.shelves(run)[0].path(name)
        try:
            with open(where, "rb") as file:
                if file.readinto(target) == len(target) and not file.read(1) and checksum(target) == name:
                    return
            fault = f"the checksum of {where} does not match"
        except OSError as error:
            if error.errno not in chunks.LOST:
                raise
            fault = f"{where} is missing" if isinstance(error, FileNotFoundError) else f"{where}: {error.strerror}"
        content = chunks.rebuilt(run, name)
        if content is None or len(content) != len(target):
            raise self._damaged(f"{fault}, and no parity rebuilds it (a run's checkpoints need their whole folder)")
        target[:] = content
        if name not in self.rebuilt:
            self.rebuilt.add(name)
            advice = "It was rebuilt from parity, exactly, and the next save repairs the folder."
            warnings.warn(f"A chunk of {self.path} is damaged: {fault}. {advice}", ChunkRebuilt, stacklevel=2)

    def _fill(self, target: memoryview, offset: int) -> int:
        """Read from `offset` into `target`, and return the number of bytes. A bad sector counts as damage."""
        try:
            self.file.seek(offset)
            return self.file.readinto(target)  # type: ignore[attr-defined]
        except OSError as error:
            if error.errno not in chunks.LOST:
                raise
            raise self._damaged(f"the data at byte {offset} cannot be read ({error.strerror})") from error

    def _read(self, offset: int, size: int) -> bytes:
        buffer = memoryview(bytearray(size))
        return bytes(buffer[: self._fill(buffer, offset)])

    def _read_manifest(self) -> dict[str, Any]:
        header = self._read(0, HEADER_BYTES)
        if not header:
            raise self._damaged("the file is empty")
        if not resembles_checkpoint(header):
            raise Damaged(f"{self.path} is not a checkpoint: it does not start as one")
        if len(header) < HEADER_BYTES:
            raise self._damaged("it is truncated")
        magic, version, offset, size, digest = _FIELDS.unpack_from(header)
        intact = xxhash.xxh3_128_digest(header[: _FIELDS.size]) == header[_FIELDS.size :]
        newer = f"format version {version}, newer than the {FORMAT_VERSION} that this rlframe reads"
        if not intact or magic != MAGIC:
            raise self._damaged(
                "the header's checksum does not match" + f"; it claims {newer}" * (version > FORMAT_VERSION)
            )
        if version > FORMAT_VERSION:
            raise CheckpointError(f"{self.path} has {newer}: upgrade rlframe")
        if size > MAX_MANIFEST_BYTES:
            raise self._damaged(f"its manifest has {size} bytes, and the limit is {MAX_MANIFEST_BYTES}")
        actual = os.fstat(self.file.fileno()).st_size
        if actual != offset + size:
            cause = "it is truncated" if actual < offset + size else "it has extra bytes"
            raise self._damaged(f"{cause} ({actual} bytes instead of {offset + size})")
        encoded = self._read(offset, size)
        if xxhash.xxh3_128_digest(encoded) != digest:
            raise self._damaged("the manifest's checksum does not match")
        try:
            manifest = json.loads(encoded)
            for blob in [manifest["pickle"], *manifest["arrays"]]:
                if not all(chunks.CHECKSUM.fullmatch(name) for name, _, _ in self._chunks(blob)):
                    raise ValueError("a chunk's name is not a checksum")
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise self._damaged(f"its manifest is malformed ({error!r})") from None
        return manifest

    def _damaged(self, cause: str) -> Damaged:
        return Damaged(f"{self.path} is damaged: {cause}")
