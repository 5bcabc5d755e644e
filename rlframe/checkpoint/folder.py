"""A run's folder: numbered checkpoints, which of them are kept, and the lock that admits one writer."""

import contextlib
import errno
import fcntl
import os
import shutil
import warnings
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from rlframe.checkpoint import atomic, container, files
from rlframe.checkpoint.errors import CheckpointError, WriteFailed
from rlframe.checkpoint.store import ChunkStore

LOCK_FILE = ".rlframe-lock"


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
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise CheckpointError(
                    f"{self.folder} is locked: another process is writing to it. Stop that one, or use another folder."
                ) from None
            warnings.warn(
                f"{self.folder} cannot be locked ({error}), so a second writer would go unnoticed.", stacklevel=2
            )


class RunFolder:
    """Reads and writes the checkpoints in one folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.spare = path / container.SPARE_FILE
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
        self._lock = None

    def load(self, rename: Mapping[str, str] | None) -> files.Loaded | None:
        """The newest good checkpoint, or None if there has never been one."""
        numbered = files.numbered_files(self.path)
        if not numbered and not self.spare.exists():
            return None
        loaded = files.newest_good(self.path, lambda reader: files.unpack(reader, rename))
        used = next((number for number, path in numbered.items() if path == loaded.reader.path), 0)
        self._damaged = {number for number in numbered if number > used}
        self._store.trust(loaded.reader.shared_chunks() - loaded.reader.rebuilt)
        return loaded

    def save(self, obj: Any, keep: int, notes: dict[str, Any]) -> Path:
        """Write a checkpoint, and only then delete those beyond the newest `keep`."""
        self.lock(to_write=True)
        number = (max(files.numbered_files(self.path), default=0) or self._number_of_spare()) + 1
        path = self.path / f"checkpoint-{number:06d}.rlf"
        with atomic.writing_to(self.path):
            try:
                atomic.clear_leftovers(self.path)
                self._store.begin(number)
                with atomic.replacing(path) as file:
                    shared = self._write(container.Writer(file), obj, {"number": number, **notes})
                    outdated, needed = self._outdated_and_needed(keep - 1)
                    groups = self._store.protect(needed | shared)
            except BaseException:
                if not path.exists():
                    with contextlib.suppress(OSError):
                        self._store.abandon(self._outdated_and_needed(None)[1])
                raise
            if keep == 1:
                with open(path, "rb") as original, atomic.replacing(self.spare) as copy:
                    shutil.copyfileobj(original, copy)
            else:
                outdated.append(self.spare)
            for old in outdated:
                old.unlink(missing_ok=True)
            self._store.sweep(needed | shared, groups)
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

    def _number_of_spare(self) -> int:
        with contextlib.suppress(CheckpointError, OSError), open(self.spare, "rb") as file:
            return container.Reader(file, self.spare).manifest.get("number", 0)
        return 0

    def _outdated_and_needed(self, keep: int | None) -> tuple[list[Path], set[str]]:
        """Our checkpoints beyond the newest `keep`, and the chunks that the other files here need."""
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
                if kept == keep:
                    outdated.append(path)
                    continue
                kept += numbers[path] not in self._damaged
            needed |= reader.shared_chunks()
        return outdated, needed
