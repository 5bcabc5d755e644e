"""A run's folder: numbered checkpoints, which of them are kept, and the lock that admits one writer."""

import contextlib
import fcntl
import os
import shutil
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from rlframe.checkpoint import atomic, container, files, origin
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
        if lock is None or os.fstat(lock.descriptor).st_nlink == 0:
            lock = cls._held[key] = cls(folder)
        lock.take()  # Also when it is held: copying the folder in this process releases it.
        return lock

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
        self._ranking: files.Ranking | None = None  # As of the last save.
        self._store = ChunkStore(path)
        self._lock: Lock | None = None
        self._damaged: set[int] = set()

    def lock(self, *, to_write: bool = False) -> None:
        """Keep other writers out. A read-only folder is an error only `to_write`."""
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
        numbered = files.numbered_files(self.path)
        if not (numbered or self.spare.exists() or self.best_spare.exists()):
            return None
        loaded = (files.best_good if best else files.newest_good)(
            self.path, lambda reader: files.unpack(reader, rename)
        )
        if not best:
            used = next((number for number, path in numbered.items() if path == loaded.reader.path), 0)
            self._damaged, self._ranking = {number for number in numbered if number > used}, None
        self._store.trust(loaded.reader.shared_chunks() - loaded.reader.rebuilt)
        return loaded

    def is_among_best(self, score: float, keep_best: int | None) -> bool:
        """Whether a checkpoint with this `score` would be kept for it."""
        self._ranking = ranking = self._ranking or files.ranking(self.path, self._damaged)
        places = ranking.keep_best if keep_best is None else keep_best
        return sum(kept >= score for kept in ranking.scores.values()) < places

    def save(self, obj: object, keep: int, keep_best: int | None, notes: dict[str, Any]) -> Path:
        """Write a checkpoint, and only then delete those beyond the newest `keep` and the best `keep_best`."""
        self.lock(to_write=True)
        ranking, self._ranking = self._ranking or files.ranking(self.path, self._damaged), None
        keep_best = ranking.keep_best if keep_best is None else keep_best
        number = max([*files.numbered_files(self.path), ranking.newest]) + 1
        path = self.path / f"checkpoint-{number:06d}.rlf"
        scores = ranking.scores | ({} if notes["score"] is None else {number: notes["score"]})
        best = files.by_score(scores)[:keep_best]
        notes = {"number": number, "keep_best": keep_best, **origin.describe(path), **notes}
        with atomic.writing_to(self.path):
            try:
                atomic.clear_leftovers(self.path)
                self._store.begin(number)
                with atomic.replacing(path) as file:
                    shared = self._write(container.Writer(file), obj, notes)
                    outdated, needed, kept = self._outdated_and_needed(keep - 1, best)
                    groups = self._store.protect(needed | shared)
            except BaseException:
                if not path.exists():
                    with contextlib.suppress(OSError):
                        self._store.abandon(self._outdated_and_needed(None)[1])
                raise
            for spare, is_wanted in ((self.spare, not kept), (self.best_spare, best[:1] == [number])):
                if is_wanted:
                    with open(path, "rb") as original, atomic.replacing(spare) as copy:
                        shutil.copyfileobj(original, copy)
            outdated += [self.spare] * bool(kept) + [self.best_spare] * (not best)
            for old in outdated:
                old.unlink(missing_ok=True)
            self._store.sweep(needed | shared, groups)
        self._ranking = files.Ranking({number: scores[number] for number in best}, keep_best, number)
        return path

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
        numbers = {path: number for number, path in files.numbered_files(self.path).items()}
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
                    kept += numbers[path] not in self._damaged
                elif numbers[path] not in best:
                    outdated.append(path)
                    continue
            needed |= reader.shared_chunks()
        return outdated, needed, kept
