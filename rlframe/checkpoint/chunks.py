"""The files that a run's checkpoints share: chunks, and the parity from which any one of a group can be rebuilt.

A parity file is the XOR of its group's chunks, followed by their names. Like a chunk, it is named by its checksum.
"""

import contextlib
import errno
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

CHUNK_BYTES = 1 << 20
NAME_BYTES = 16
GROUP_CHUNKS = 16  # Parity takes one part in this many of the disk, and a rebuild reads this many files.
CHECKSUM = re.compile(r"[0-9a-f]{32}")
LOST = (errno.ENOENT, errno.EIO, errno.EISDIR, errno.EBADMSG)  # Other errors say nothing about a file's content.

Bytes = bytes | bytearray | memoryview


def checksum(data: Bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)


class Shelf(NamedTuple):
    """A folder of files that are named by their checksums."""

    folder: Path
    suffix: str

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}{self.suffix}"  # A Path would cost more than the `stat` that it is for.

    def names(self) -> set[str]:
        found = os.listdir(self.folder) if self.folder.is_dir() else []
        stems = (name.removesuffix(self.suffix) for name in found if name.endswith(self.suffix))
        return set(filter(CHECKSUM.fullmatch, stems))

    def fetch_afresh(self, name: str) -> None:
        """Have the system read the file from the disk again, in the background: its cached copy would hide rot."""
        with contextlib.suppress(OSError, AttributeError), open(self.path(name), "rb", buffering=0) as file:
            for advice in (os.POSIX_FADV_DONTNEED, os.POSIX_FADV_WILLNEED):  # macOS has neither.
                os.posix_fadvise(file.fileno(), 0, 0, advice)

    def read(self, name: str) -> bytes | None:
        """The file's content, or None if it is damaged or missing."""
        try:
            with open(self.path(name), "rb") as file:
                content = file.read(CHUNK_BYTES + GROUP_CHUNKS * NAME_BYTES + 1)
        except OSError as error:
            if error.errno in LOST:
                return None
            raise
        return content if checksum(content) == name else None


def shelves(run: Path) -> tuple[Shelf, Shelf]:
    """The chunks and the parity of the run in the folder `run`."""
    return Shelf(run / "chunks", ".rlchunk"), Shelf(run / "parity", ".rlparity")


class Xor:
    """The XOR of chunks, which are added one at a time."""

    def __init__(self) -> None:
        self.words = np.zeros(CHUNK_BYTES // 8, np.uint64)

    def add(self, content: Bytes) -> None:
        """Add a chunk, or the whole group of a parity file. Adding a chunk again takes it out."""
        self.words ^= np.frombuffer(content, np.uint64, len(self.words))

    def parity_file(self, names: Iterable[str]) -> bytes:
        return self.words.tobytes() + bytes.fromhex("".join(sorted(names)))


def names_in(listing: bytes) -> frozenset[str]:
    """The names at the end of a parity file."""
    return frozenset(listing[start : start + NAME_BYTES].hex() for start in range(0, len(listing), NAME_BYTES))


def combined(files: Iterable[tuple[Shelf, str]]) -> Xor | None:
    """The XOR of these files, or None if one of them is damaged or missing."""
    total = Xor()
    for shelf, name in files:
        if (content := shelf.read(name)) is None:
            return None
        total.add(content)
    return total


def rebuilt(run: Path, name: str) -> bytes | None:
    """The chunk `name` from the rest of its group, or None if that is not whole either."""
    chunks, parity = shelves(run)
    for group in parity.names():
        with contextlib.suppress(OSError), open(parity.path(group), "rb") as file:
            file.seek(CHUNK_BYTES)
            names = names_in(file.read(GROUP_CHUNKS * NAME_BYTES))
            if name in names:
                total = combined([(parity, group), *((chunks, other) for other in names - {name})])
                if total is not None and checksum(content := total.words.tobytes()) == name:
                    return content
    return None
