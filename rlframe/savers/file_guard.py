"""Keeping existing files as they are while a user's code rebuilds attributes on load.

This is the one module that replaces `open` and functions of `os`. An audit hook, Python's public way to see those
calls, could only make them fail, and could never be taken out again.
"""

import builtins
import contextlib
import importlib
import io
import os
import shutil
import stat
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any

from rlframe.core.checks import warn
from rlframe.savers import torch_internals
from rlframe.serializable import rebuild, relocation

_REMOVING = ("remove", "unlink", "truncate", "rmdir")
_RENAMING = ("rename", "replace")
OPEN_ALIASES = {"tarfile": "bltn_open", "bz2": "_builtin_open"}  # Modules that have `open` under another name.
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR


@contextlib.contextmanager
def existing_files_kept() -> Iterator[None]:
    """Drop what this thread does in the block, through Python or `torch.save`, to files that already exist.

    A file that is still open afterwards, such as one inside a compressor, writes to the real one from then on. If the
    run's folder has moved, what is aimed at the old one goes to the new one, with a warning.
    """
    guard = _Guard()
    patches: list[tuple[object, str, Callable[..., object]]] = [
        (builtins, "open", guard.open),
        (io, "open", guard.open),
        (os, "open", guard.open_descriptor),
        (os, "mkdir", guard.make_folder),
        *((os, name, guard.remove) for name in _REMOVING),
        *((os, name, guard.rename) for name in _RENAMING),
    ]
    for name, alias in OPEN_ALIASES.items():
        with contextlib.suppress(ImportError):  # Python may be built without bz2.
            if hasattr(module := importlib.import_module(name), alias):
                patches.append((module, alias, guard.open))
    name, writer = torch_internals.FILE_WRITER
    if hasattr(sys.modules.get(name), writer):
        patches.append((sys.modules[name], writer, guard.open_for_torch))
    with contextlib.ExitStack() as undo:
        undo.callback(guard.end)
        for owner, name, replacement in patches:
            undo.callback(setattr, owner, name, real := getattr(owner, name))
            setattr(owner, name, guard.in_place_of(real, replacement))
        yield
    if guard.redirected:
        warn(
            f"The run's folder has moved, but code that rebuilds attributes still names {guard.redirected[0]}. During "
            "the load, the new folder was used instead. What it writes there later, or through a C library, reaches "
            "the old one. A path in text cannot follow, unless it is a whole argument of a constructor that runs again."
        )


rebuild.guards.append(existing_files_kept)


class _Guard:
    """Each method takes the real function, and then that function's arguments."""

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()
        self.busy = False
        self.created: set[tuple[int, int]] = set()  # By device and inode, which hold for any path to a file.
        self.diverted: list[tuple[IO[Any], str, str]] = []
        self.redirected: list[str] = []

    def followed(self, path: Any, dir_fd: int | None = None) -> Any:
        """Where a path that is about to be written lies, now that the run's folder may have moved."""
        if dir_fd is not None or (new := relocation.followed(path)) is path:
            return path
        self.redirected.append(str(path))
        return new

    def in_place_of(self, real: Callable[..., object], replacement: Callable[..., object]) -> Callable[..., object]:
        def patched(*args: object, **kwargs: object) -> object:
            if self.busy or threading.get_ident() != self.thread:
                return real(*args, **kwargs)
            self.busy = True
            try:
                return replacement(real, *args, **kwargs)
            finally:
                self.busy = False

        return patched

    def keeps(self, path: Any, dir_fd: int | None = None, *, folders: bool = False) -> bool:
        """Whether `path` is a file from before the block. With `folders`, one that is not empty counts too."""
        status = _status(path, dir_fd)
        if status is None or (status.st_dev, status.st_ino) in self.created:
            return False
        if not (folders and stat.S_ISDIR(status.st_mode)):
            return stat.S_ISREG(status.st_mode)
        folder = os.open(path, os.O_RDONLY, dir_fd=dir_fd)
        try:
            return bool(os.listdir(folder))
        finally:
            os.close(folder)

    @contextlib.contextmanager
    def creating(self, path: object, dir_fd: int | None = None) -> Iterator[None]:
        """If the block makes `path`, later calls may change it."""
        is_new = _status(path, dir_fd) is None
        yield
        if is_new and (status := _status(path, dir_fd)):
            self.created.add((status.st_dev, status.st_ino))

    def open(self, real: Callable[..., IO[Any]], file: Any, mode: str = "r", *args: object, **kwargs: object) -> object:
        is_written = bool(set(mode) & set("wax+"))
        if is_written:
            file = self.followed(file)
        elif _status(new := relocation.followed(file, is_written=False), None):
            file = new
        if is_written and self.keeps(file):
            kwargs["opener"] = _scratch_copy
            self.diverted.append((real(file, mode, *args, **kwargs), os.path.abspath(file), mode))
            return self.diverted[-1][0]
        with self.creating(file):
            return real(file, mode, *args, **kwargs)

    def open_descriptor(self, real: Callable[..., int], path: Any, flags: int, *args: int, **kwargs: int) -> int:
        dir_fd = kwargs.get("dir_fd")
        if flags & (_WRITING_FLAGS | os.O_CREAT):
            path = self.followed(path, dir_fd)
        if flags & _WRITING_FLAGS and not flags & os.O_EXCL and self.keeps(path, dir_fd):
            return _scratch_copy(path, flags, dir_fd)
        with self.creating(path, dir_fd):
            return real(path, flags, *args, **kwargs)

    def open_for_torch(self, real: Callable[..., object], target: object) -> object:
        target = self.followed(target)
        with self.creating(target):
            return real(io.BytesIO() if self.keeps(target) else target)

    def make_folder(self, real: Callable[..., None], path: object, *args: int, **kwargs: int) -> None:
        new = self.followed(path, kwargs.get("dir_fd"))
        if new is path or not os.path.isdir(new):
            real(new, *args, **kwargs)

    def remove(self, real: Callable[..., None], path: object, *args: int, **kwargs: int) -> None:
        path = self.followed(path, kwargs.get("dir_fd"))
        if not self.keeps(path, kwargs.get("dir_fd"), folders=True):
            real(path, *args, **kwargs)

    def rename(self, real: Callable[..., None], src: Any, dst: object, **kwargs: int) -> None:
        src_dir_fd, dst_dir_fd = kwargs.get("src_dir_fd"), kwargs.get("dst_dir_fd")
        src, dst = self.followed(src, src_dir_fd), self.followed(dst, dst_dir_fd)
        if self.keeps(src, src_dir_fd, folders=True):
            return
        if not self.keeps(dst, dst_dir_fd, folders=True):
            with self.creating(dst, dst_dir_fd):
                real(src, dst, **kwargs)
        elif (status := _status(src, src_dir_fd)) and stat.S_ISREG(status.st_mode):
            os.unlink(src, dir_fd=src_dir_fd)

    def end(self) -> None:
        self.thread = None
        for file, path, mode in self.diverted:
            if not file.closed:
                if "b" not in mode or "r" in mode:  # Drops a header line. A gzip stream needs its header.
                    file.flush()
                with open(path, "r+b" if "r" in mode else "a+b", buffering=0) as real:
                    if "r" in mode:
                        real.seek(os.lseek(file.fileno(), 0, os.SEEK_CUR))
                    os.dup2(real.fileno(), file.fileno(), inheritable=False)


def _status(path: object, dir_fd: int | None) -> os.stat_result | None:
    """None for what is not the path of anything, such as a descriptor or a buffer."""
    with contextlib.suppress(OSError):
        return os.stat(path, dir_fd=dir_fd) if isinstance(path, str | bytes | os.PathLike) else None
    return None


def _scratch_copy(path: Any, flags: int, dir_fd: int | None = None) -> int:
    """A descriptor of a nameless file, which starts as `path` would if it were opened with `flags`."""
    with tempfile.TemporaryFile() as scratch:
        if flags & os.O_RDWR and not flags & os.O_TRUNC:
            with open(os.open(path, os.O_RDONLY, dir_fd=dir_fd), "rb") as original:
                shutil.copyfileobj(original, scratch)
            scratch.seek(0)
        return os.dup(scratch.fileno())
