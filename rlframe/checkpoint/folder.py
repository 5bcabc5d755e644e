"""A run's folder: numbered checkpoints, the chunks that they share, and the lock that admits one writer."""

import errno
import fcntl
import os
import warnings
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from rlframe.checkpoint import atomic, container, files
from rlframe.checkpoint.errors import CheckpointError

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
        self.chunks = path / container.CHUNK_FOLDER
        self._lock: Lock | None = None
        self._damaged: set[int] = set()
        self._trusted: dict[str, tuple[int, int]] = {}  # Chunks that this process wrote or verified, as they were then.

    def lock(self) -> None:
        atomic.make_folder(self.path)
        self._lock = Lock.of(self.path)

    def unlock(self) -> None:
        self._lock = None

    def load(self, rename: Mapping[str, str] | None) -> files.Loaded | None:
        """The newest good checkpoint, or None if there has never been one."""
        numbered = files.numbered_files(self.path)
        if not numbered:
            return None
        loaded = files.newest_good(self.path, lambda reader: files.unpack(reader, rename))
        used = next(number for number, path in numbered.items() if path == loaded.reader.path)
        self._damaged = {number for number in numbered if number > used}
        self._trusted = {name: self._stamp(name) for name in loaded.reader.shared_chunks()}
        return loaded

    def save(self, obj: Any, keep: int, notes: dict[str, Any]) -> Path:
        number = max(files.numbered_files(self.path), default=0) + 1
        path = self.path / f"checkpoint-{number:06d}.rlf"
        atomic.make_folder(self.chunks)
        atomic.clear_leftovers(self.path)
        atomic.clear_leftovers(self.chunks)
        try:
            with atomic.replacing(path) as file:
                writer = container.Writer(file)

                def put(name: str, data: memoryview) -> None:
                    (self._share if len(data) == container.CHUNK_BYTES else writer.put)(name, data)

                writer.finish({**files.store(obj, put), "number": number, **notes})
                atomic.sync(self.chunks)
        except BaseException:
            self._tidy(keep=None)  # On a full disk, this frees what the failed save took.
            raise
        self._tidy(keep)
        return path

    def _share(self, name: str, data: memoryview) -> None:
        if self._trusted.get(name) != self._stamp(name):
            with atomic.replacing(container.chunk_path(self.path, name), sync_folder=False) as file:
                file.write(data)
            self._trusted[name] = self._stamp(name)

    def _stamp(self, name: str) -> tuple[int, int]:
        try:
            status = os.stat(f"{self.chunks}/{name}.rlchunk")
        except FileNotFoundError:
            return -1, -1
        return status.st_size, status.st_ctime_ns

    def _tidy(self, keep: int | None) -> None:
        """Delete our checkpoints beyond the newest `keep`, then the chunks that no file here needs."""
        numbers = {path: number for number, path in files.numbered_files(self.path).items()}
        others = [path for path in self.path.iterdir() if path not in numbers and path.name != LOCK_FILE]
        needed: set[str] = set()
        kept = 0
        for path in [*numbers, *filter(Path.is_file, others)]:  # A user's copy, such as best.rlf, keeps its chunks.
            try:
                with open(path, "rb") as file:
                    reader = container.Reader(file, path)
            except (CheckpointError, FileNotFoundError, PermissionError):
                continue
            except OSError:
                return  # It may need any of the chunks.
            if path in numbers and reader.manifest.get("number") == numbers[path]:
                if kept == keep:
                    path.unlink()
                    continue
                kept += numbers[path] not in self._damaged
            needed |= reader.shared_chunks()
        for file_name in os.listdir(self.chunks):
            name = file_name.partition(".")[0]
            if name not in needed and container.CHUNK_NAME.fullmatch(file_name):
                os.unlink(self.chunks / file_name)
                self._trusted.pop(name, None)
