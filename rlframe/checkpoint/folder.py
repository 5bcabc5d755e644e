"""A run's folder: numbered checkpoints, which of them are kept, and the lock that admits one writer."""

import contextlib
import fcntl
import os
import shutil
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from rlframe.checkpoint import atomic, container, files, listing, origin
from rlframe.checkpoint.errors import CheckpointError, WriteFailed
from rlframe.checkpoint.origin import LOCK_FILE
from rlframe.checkpoint.store import ChunkStore


class Lock:
    """Held until the last reference to it goes, or the process dies.

    It is taken with `lockf`, because a `flock` would live on in forked children. Such a lock belongs to the
    process and ends when any descriptor of the file is closed, so all users in a process share one object.
    """

    _held: weakref.WeakValueDictionary[tuple[int, Path], Any] = weakref.WeakValueDictionary()

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.descriptor = os.open(folder / LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o666)
        weakref.finalize(self, os.close, self.descriptor)

    @classmethod
    def of(cls, folder: Path) -> Self:
        key = (os.getpid(), folder)
        lock = cls._held.get(key)
        if lock is None or not lock.is_in_place():
            lock = cls._held[key] = cls(folder)
        lock.take()  # Also when it is held: copying the folder in this process releases it.
        return lock

    def is_in_place(self) -> bool:
        """Whether the folder's lock file is still this one."""
        path = self.folder / LOCK_FILE
        return os.path.exists(path) and os.path.samestat(os.stat(path), os.fstat(self.descriptor))

    def has_moved(self) -> bool:
        """Whether the lock file is elsewhere now, and not just deleted."""
        return not self.is_in_place() and os.fstat(self.descriptor).st_nlink > 0

    def take(self) -> None:
        try:
            fcntl.lockf(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in atomic.LOCKED:
                raise CheckpointError(
                    f"{self.folder} is locked: another process is writing to it. Stop that one, or use another folder."
                ) from None
            atomic.warn_once(self.folder, f"cannot be locked ({error.strerror})")


class RunFolder:
    """Reads and writes the checkpoints in one folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.spare = path / container.SPARE_FILE
        self.best_spare = path / container.BEST_SPARE_FILE
        self._ranking: listing.Ranking | None = None  # Spares each skipped save a look at the disk.
        self._store = ChunkStore(path)
        self._lock: Lock | None = None
        self._damaged: set[Path] = set()

    def lock(self, *, to_write: bool = False) -> None:
        """Keep other writers out. A read-only folder is an error only `to_write`."""
        if self._lock and self._lock.has_moved():
            raise CheckpointError(
                f"{self.path} has been moved while this run was using it, and another run may take its place. "
                "Move it back, or resume from its new place."
            )
        atomic.make_folder(self.path)
        try:
            with atomic.writing_to(self.path):
                self._lock = Lock.of(self.path)
        except WriteFailed:
            if to_write:
                raise

    def unlock(self) -> None:
        self._lock = self._ranking = None

    def load(self, rename: Mapping[str, str] | None, best: bool = False) -> files.Loaded | None:
        """The newest good checkpoint, or the `best`, or None if there has never been one."""
        numbered = listing.numbered_files(self.path)
        if not (numbered or self.spare.exists() or self.best_spare.exists()):
            return None
        pick = listing.best_good if best else listing.newest_good
        loaded = pick(self.path, lambda reader: files.unpack(reader, rename))
        if not best:
            numbers = {path: number for number, path in numbered.items()}
            used = numbers.get(loaded.reader.path) or loaded.reader.manifest.get("number", 0)
            self._damaged = {path for path, number in numbers.items() if number >= used} - {loaded.reader.path}
            self._ranking = None
        self._store.trust(loaded.reader.shared_chunks() - loaded.reader.rebuilt)
        return loaded

    def is_among_best(self, score: float, keep_best: int | None) -> bool:
        """Whether a checkpoint with this `score` would be kept for it."""
        self._ranking = ranking = self._ranking or listing.ranking(self.path, self._damaged)
        places = ranking.keep_best if keep_best is None else keep_best
        return sum(kept >= score for kept in ranking.scores.values()) < places

    def save(self, obj: object, keep: int, keep_best: int | None, notes: dict[str, Any]) -> Path:
        """Write a checkpoint, and only then delete those beyond the newest `keep` and the best `keep_best`."""
        self.lock(to_write=True)
        ranking, self._ranking = listing.ranking(self.path, self._damaged), None
        keep_best = ranking.keep_best if keep_best is None else keep_best
        numbered = listing.numbered_files(self.path)
        number = max([0, *numbered, *ranking.numbers.values()]) + 1
        path = self._path_of(number)
        scores = ranking.scores | ({} if notes["score"] is None else {number: notes["score"]})
        best = listing.by_score(scores)[:keep_best]
        # A file that could not be read just now may be the best.
        known = {*ranking.numbers, *self._damaged}
        unread = [each for each, file in numbered.items() if file not in known]
        notes = {"number": number, "keep_best": keep_best, **origin.describe(path), **notes}
        with atomic.writing_to(self.path):
            try:
                atomic.clear_leftovers(self.path)
                if earlier := [each for each in best if each != number]:
                    self._renew_copies(earlier[0], ranking, with_spare=earlier[0] == best[0])
                self._store.begin(number)
                with atomic.replacing(path) as file:
                    shared = self._write(container.Writer(file), obj, notes)
                    outdated, needed, kept = self._outdated_and_needed(keep - 1, [*best, *unread])
                    groups = self._store.protect(needed | shared)
            except BaseException:
                if not path.exists():
                    with contextlib.suppress(OSError):
                        self._store.abandon(self._outdated_and_needed(None)[1])
                raise
            if kept:
                outdated.append(self.spare)
            else:
                _copy(path, self.spare)
            if not keep_best:
                outdated.append(self.best_spare)
            elif best[:1] == [number]:
                _copy(path, self.best_spare)
            for old in outdated:
                old.unlink(missing_ok=True)
            self._store.sweep(needed | shared, groups)
        return path

    def _path_of(self, number: int) -> Path:
        return self.path / f"checkpoint-{number:06d}.rlf"

    def _renew_copies(self, number: int, ranking: listing.Ranking, *, with_spare: bool) -> None:
        """Make a best checkpoint's file, and its spare, anew from a good copy if they are damaged or missing."""
        good = [path for path, each in ranking.numbers.items() if each == number]
        for path in (self._path_of(number), self.best_spare) if with_spare else (self._path_of(number),):
            if path not in good:
                _copy(good[0], path)
                self._damaged.discard(path)

    def _write(self, writer: container.Writer, obj: Any, notes: dict[str, Any]) -> set[str]:
        """Write `obj`, and return the names of its shared chunks."""
        shared = set()

        def put(name: str, data: memoryview) -> None:
            if len(data) == container.CHUNK_BYTES:
                self._store.put(name, data)
                shared.add(name)
            else:
                writer.put(name, data)

        writer.finish({**files.store(obj, put), **notes})
        return shared

    def _outdated_and_needed(self, keep: int | None, best: Sequence[int] = ()) -> tuple[list[Path], set[str], int]:
        """Our checkpoints beyond the newest `keep` and the `best`, the chunks still needed, and how many stay."""
        numbers = {path: number for number, path in listing.numbered_files(self.path).items()}
        others = [
            path
            for path in self.path.iterdir()
            # Closing either of these would end our lock on it.
            if path not in numbers and path.name != LOCK_FILE and not atomic.TEMPORARY.fullmatch(path.name)
        ]
        outdated: list[Path] = []
        needed: set[str] = set()
        kept = 0
        for path in [*numbers, *filter(Path.is_file, others)]:  # A user's copy, such as best.rlf, keeps its chunks.
            if path == self.spare and keep is not None:
                continue  # It is about to be replaced or deleted.
            try:
                with open(path, "rb") as file:
                    reader = container.Reader(file, path)
            except (CheckpointError, FileNotFoundError, PermissionError):
                continue
            except OSError:
                needed |= self._store.chunks.names()  # It may need any of them.
                continue
            if path in numbers and reader.manifest.get("number") == numbers[path]:
                if kept != keep:
                    kept += path not in self._damaged
                elif numbers[path] not in best:
                    outdated.append(path)
                    continue
            needed |= reader.shared_chunks()
        return outdated, needed, kept


def _copy(source: Path, target: Path) -> None:
    with open(source, "rb") as original, atomic.replacing(target) as copy:
        shutil.copyfileobj(original, copy)
