"""Writing a run's shared chunks, keeping each in a parity group, and repairing those that go bad."""

import contextlib
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rlframe.checkpoint import atomic, chunks
from rlframe.checkpoint.chunks import CHUNK_BYTES, GROUP_CHUNKS, Bytes, Shelf

SAVES_PER_SCRUB = 16  # Every file is read again within this many saves.
SAVES_PER_FETCH = 64  # And from the disk itself, past the system's cache, within this many. A multiple of the above.
FEW_CHUNKS = 16  # Up to this many are all read again by every save.

log = logging.getLogger("rlframe")


class Piece(NamedTuple):
    """Chunks that stay together when groups are formed again, and the parity file that holds them now, if any."""

    names: frozenset[str]
    group: str | None


class ChunkStore:
    """A save calls `begin`, `put` and `protect`, writes its checkpoint, and then calls `sweep`.

    Nothing is deleted before `sweep`, so the earlier checkpoints stay protected wherever a save is cut short.
    """

    def __init__(self, run: Path) -> None:
        self.run = run
        self.chunks, self.parity = chunks.shelves(run)
        self._trusted: dict[str, tuple[int, int]] = {}  # Files that this process wrote or verified, as they were then.
        self._groups: dict[str, frozenset[str]] = {}  # The chunks of each good parity file.
        self._given: set[str] = set()  # The chunks that this save has put.
        self._written: set[str] = set()  # The parity files that this save has added.

    def trust(self, names: Iterable[str]) -> None:
        """Take note that these chunks have just been verified."""
        self._trusted = {name: _stamp(self.chunks, name) for name in names}

    def begin(self, number: int) -> None:
        """Start the run's save `number`. Rot leaves no trace but in the bytes, so each save doubts a share of them."""
        self._given, self._written = set(), set()
        period = SAVES_PER_SCRUB if len(self._trusted.keys() - self._groups.keys()) > FEW_CHUNKS else 1
        for name in list(self._trusted):
            if int(name, 16) % period == number % period:
                del self._trusted[name]
            if int(name, 16) % SAVES_PER_FETCH == number % SAVES_PER_FETCH:
                (self.parity if name in self._groups else self.chunks).fetch_afresh(name)
        for shelf in (self.chunks, self.parity):
            atomic.make_folder(shelf.folder)
            atomic.clear_leftovers(shelf.folder)

    def put(self, name: str, data: Bytes) -> None:
        """Write a chunk, unless a good copy is there."""
        if not self._is_good(name):
            self._write_chunk(name, data)
        self._given.add(name)

    def protect(self, needed: set[str]) -> set[str]:
        """Repair the chunks in `needed`, and put each into one group of such chunks. Returns those groups' names."""
        whole = self._given | {name for name in needed - self._given if self._is_good(name) or self._repair(name)}
        self._read_groups()
        groups = {self._write_group(pieces) for pieces in self._regroup(whole)}
        atomic.sync(self.chunks.folder)
        if self._written:
            atomic.sync(self.parity.folder)
        return groups

    def sweep(self, needed: set[str], groups: set[str]) -> None:
        """Delete all other parity files, and then all other chunks."""
        self._delete(self.parity, self.parity.names() - groups)
        self._delete(self.chunks, self.chunks.names() - needed)

    def abandon(self, needed: set[str]) -> None:
        """Free what a failed save took. The groups from before it keep all their chunks."""
        self._delete(self.parity, self._written)
        self._read_groups()
        self._delete(self.chunks, self.chunks.names() - needed.union(*self._groups.values()))

    def _is_good(self, name: str) -> bool:
        stamp = _stamp(self.chunks, name)
        if self._trusted.get(name) != stamp:
            if self.chunks.read(name) is None:
                return False
            self._trusted[name] = stamp
        return True

    def _repair(self, name: str) -> bool:
        content = chunks.rebuilt(self.run, name)
        if content is not None:
            self._write_chunk(name, content)
        return content is not None

    def _write_chunk(self, name: str, data: Bytes) -> None:
        if os.path.lexists(self.chunks.path(name)):
            log.warning("%s was damaged, and is written again. Check the disk.", self.chunks.path(name))
        self._write(self.chunks, name, data)

    def _read_groups(self) -> None:
        known, self._groups = self._groups, {}
        for name in self.parity.names():
            stamp = _stamp(self.parity, name)
            if name in known and self._trusted.get(name) == stamp:
                self._groups[name] = known[name]
            elif (content := self.parity.read(name)) is not None:
                self._groups[name], self._trusted[name] = chunks.names_in(content[CHUNK_BYTES:]), stamp

    def _regroup(self, needed: set[str]) -> list[list[Piece]]:
        """The pieces of each group to be. Those that are small, or have lost chunks, are merged where they fit."""
        settled, loose, left = [], [], set(needed)
        # A save that was killed leaves groups that overlap. Those with the fewest chunks to take out are used.
        for name, names in sorted(self._groups.items(), key=lambda item: (len(item[1] - needed), item[0])):
            piece = Piece(names & needed, name)
            if piece.names and piece.names <= left:
                left -= piece.names
                if piece.names == names and len(names) > GROUP_CHUNKS // 2:
                    settled.append([piece])
                else:
                    loose.append(piece)
        # In the order of writing, since neighbours in an array tend to be replaced together.
        loose += [Piece(frozenset([name]), None) for name in self._trusted if name in left]
        merged: list[list[Piece]] = []
        size = GROUP_CHUNKS
        for piece in sorted(loose, key=lambda piece: -len(piece.names)):
            if size + len(piece.names) > GROUP_CHUNKS:
                merged.append([])
                size = 0
            merged[-1].append(piece)
            size += len(piece.names)
        return settled + merged

    def _write_group(self, pieces: list[Piece]) -> str:
        """The name of a parity file for `pieces`, which is written unless it is there."""
        first = pieces[0]
        if len(pieces) == 1 and first.group is not None and self._groups[first.group] == first.names:
            return first.group
        total, names = chunks.Xor(), set[str]()
        for piece in pieces:
            if (remainder := self._remainder(piece)) is not None:
                total.add(remainder.words.data)
                names |= piece.names
                continue
            for name in piece.names:
                if (content := self.chunks.read(name)) is None and self._repair(name):
                    content = self.chunks.read(name)
                if content is None:
                    self._trusted.pop(name, None)  # The next `put` writes it again.
                else:
                    total.add(content)
                    names.add(name)
        content = total.parity_file(names)
        name = chunks.checksum(content)
        if name not in self._groups:
            self._written.add(name)
            self._write(self.parity, name, content)
            self._groups[name] = frozenset(names)
        return name

    def _remainder(self, piece: Piece) -> chunks.Xor | None:
        """The XOR of `piece` from its old parity, if taking the other chunks out of that is the shorter way."""
        if piece.group is None or len(gone := self._groups[piece.group] - piece.names) >= len(piece.names):
            return None
        return chunks.combined([(self.parity, piece.group), *((self.chunks, name) for name in gone)])

    def _write(self, shelf: Shelf, name: str, data: Bytes) -> None:
        with atomic.replacing(Path(shelf.path(name)), sync_folder=False) as file:
            file.write(data)
        self._trusted[name] = _stamp(shelf, name)

    def _delete(self, shelf: Shelf, names: set[str]) -> None:
        for name in names:
            self._trusted.pop(name, None)
            self._groups.pop(name, None)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(shelf.path(name))


def _stamp(shelf: Shelf, name: str) -> tuple[int, int]:
    try:
        status = os.stat(shelf.path(name))
    except FileNotFoundError:
        return -1, -1
    return status.st_size, status.st_ctime_ns
