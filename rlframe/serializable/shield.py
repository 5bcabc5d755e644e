"""Keeping existing files as they are while a user's constructor runs again on load."""

import builtins
import contextlib
import importlib
import io
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any

_REMOVING = ("remove", "unlink", "truncate", "rmdir")
_RENAMING = ("rename", "replace")
_KEEP_OPEN = {"tarfile": "bltn_open", "bz2": "_builtin_open"}  # Modules that have `open` under another name.
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR


@contextlib.contextmanager
def existing_files_shielded() -> Iterator[None]:
    """Drop what this thread does in the block, through Python or `torch.save`, to files that already exist.

    A file that is still open afterwards, such as one inside a compressor, writes to the real one from then on.
    """
    shield = _Shield()
    patches: list[tuple[object, str, Callable[..., object]]] = [
        (builtins, "open", shield.open),
        (io, "open", shield.open),
        (os, "open", shield.open_descriptor),
        *((os, name, shield.remove) for name in _REMOVING),
        *((os, name, shield.rename) for name in _RENAMING),
    ]
    for name, alias in _KEEP_OPEN.items():
        with contextlib.suppress(ImportError):  # Python may be built without bz2.
            if hasattr(module := importlib.import_module(name), alias):
                patches.append((module, alias, shield.open))
    if hasattr(serialization := sys.modules.get("torch.serialization"), "_open_zipfile_writer"):
        patches.append((serialization, "_open_zipfile_writer", shield.open_for_torch))
    with contextlib.ExitStack() as undo:
        undo.callback(shield.end)
        for owner, name, replacement in patches:
            undo.callback(setattr, owner, name, real := getattr(owner, name))
            setattr(owner, name, shield.in_place_of(real, replacement))
        yield


class _Shield:
    """Each method takes the real function, and then that function's arguments."""

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()
        self.busy = False
        self.created: set[str] = set()
        self.diverted: list[tuple[IO[Any], str, str]] = []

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

    def guards(self, path: Any, dir_fd: int | None = None, *, creating: bool = False) -> bool:
        """Whether `path` was there before the block."""
        if not isinstance(path, str | bytes | os.PathLike):
            return False
        folder = os.getcwd() if dir_fd is None else f"/proc/self/fd/{dir_fd}"
        full = os.path.realpath(os.path.join(folder, os.fsdecode(path)))
        if creating and not os.path.exists(full):
            self.created.add(full)
        return full not in self.created and (os.path.isfile(full) or (os.path.isdir(full) and bool(os.listdir(full))))

    def open(self, real: Callable[..., IO[Any]], file: Any, mode: str = "r", *args: object, **kwargs: object) -> object:
        if not (set(mode) & set("wax+") and self.guards(file, creating=True) and os.path.isfile(file)):
            return real(file, mode, *args, **kwargs)
        kwargs["opener"] = _scratch_copy
        self.diverted.append((real(file, mode, *args, **kwargs), os.path.abspath(file), mode))
        return self.diverted[-1][0]

    def open_descriptor(self, real: Callable[..., int], path: Any, flags: int, *args: int, **kwargs: int) -> int:
        changes = flags & _WRITING_FLAGS and not flags & os.O_EXCL
        if self.guards(path, kwargs.get("dir_fd"), creating=True) and changes and os.path.isfile(path):
            return _scratch_copy(path, flags)
        return real(path, flags, *args, **kwargs)

    def open_for_torch(self, real: Callable[..., object], target: object) -> object:
        return real(io.BytesIO() if self.guards(target, creating=True) else target)

    def remove(self, real: Callable[..., None], path: object, *args: int, **kwargs: int) -> None:
        if not self.guards(path, kwargs.get("dir_fd")):
            real(path, *args, **kwargs)

    def rename(self, real: Callable[..., None], src: Any, dst: object, **kwargs: int) -> None:
        if self.guards(src, kwargs.get("src_dir_fd")):
            return
        if not self.guards(dst, kwargs.get("dst_dir_fd"), creating=True):
            real(src, dst, **kwargs)
        elif os.path.isfile(src):
            os.unlink(src, dir_fd=kwargs.get("src_dir_fd"))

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


def _scratch_copy(path: Any, flags: int) -> int:
    """A descriptor of a nameless file, which starts as `path` would if it were opened with `flags`."""
    with tempfile.TemporaryFile() as scratch:
        if flags & os.O_RDWR and not flags & os.O_TRUNC:
            with open(path, "rb") as original:
                shutil.copyfileobj(original, scratch)
            scratch.seek(0)
        return os.dup(scratch.fileno())
