"""Writing a file so that readers, and whatever survives a crash, see either the old one or the whole new one."""

import contextlib
import errno
import fcntl
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from rlframe.checkpoint.errors import WriteFailed, WriteForbidden
from rlframe.core.checks import warn

TEMPORARY = re.compile(r"\.(?P<target>.+)\.[0-9a-f]{8}\.rlframe-tmp")
MAX_NAME_IN_TEMPORARY = 50  # Characters; leaves room for the suffix within a file name's 255 bytes.

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)
LOCKED = (errno.EACCES, errno.EAGAIN)
UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EBADF)

_being_written: set[str] = set()
_warned_of: set[Path] = set()


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Makes the error of a full or read-only disk name `folder`, and say what to do."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.errno not in NO_ROOM + READ_ONLY:
            raise
        advice = "Make room" if error.errno in NO_ROOM else "Make it writable"
        kind = WriteForbidden if isinstance(error, PermissionError) else WriteFailed
        raise kind(
            error.errno,
            f"Cannot write to {folder}: {os.strerror(error.errno)}. What was saved before is unharmed. "
            f"{advice}, or use another folder.",
        ) from (error.__cause__ if isinstance(error, WriteFailed) else error)


@contextlib.contextmanager
def replacing(path: Path, *, sync_folder: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, durably, if the block ends without an error."""
    temporary = path.with_name(f".{path.name[:MAX_NAME_IN_TEMPORARY]}.{secrets.token_hex(4)}.rlframe-tmp")
    _being_written.add(temporary.name)
    try:
        with writing_to(path.parent), open(temporary, "xb") as file:
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield file
            file.flush()
            _flush(file.fileno(), path.parent)
            os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):  # A read-only disk refuses this too.
            temporary.unlink()
        raise
    finally:
        _being_written.discard(temporary.name)
    if sync_folder:
        sync(path.parent)


def sync(folder: Path) -> None:
    """Make the names in `folder` durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _flush(descriptor, folder if folder.is_dir() else folder.parent)
    finally:
        os.close(descriptor)


def _flush(descriptor: int, folder: Path) -> None:
    """Have the disk itself take a file or a folder that lies in `folder`, or is that."""
    with contextlib.suppress(AttributeError, OSError):  # On macOS, `fsync` stops at the disk's cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # type: ignore[attr-defined, unused-ignore]
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
        warn_once(folder, f"cannot be synced ({error.strerror})")


def warn_once(folder: Path, fault: str) -> None:
    """Say what a limited file system does not promise, unless that has been said of `folder` or one above it."""
    if _warned_of.isdisjoint((folder, *folder.parents)):
        _warned_of.add(folder)
        warn(
            f"{folder} {fault}. Checkpoints are still written whole, and survive a kill. But on such a file system a "
            "power cut may lose or damage the newest, and a second writer may go unnoticed."
        )


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        with writing_to(folder):
            folder.mkdir(exist_ok=True)
        sync(folder.parent)


def clear_leftovers(folder: Path, target: str | None = None) -> None:
    """Delete the temporary files of writers that died: those for the file `target`, or all in `folder`."""
    for name in os.listdir(folder):
        match = TEMPORARY.fullmatch(name)
        if match and name not in _being_written and (not target or match["target"] == target[:MAX_NAME_IN_TEMPORARY]):
            with contextlib.suppress(OSError), open(folder / name, "r+b") as file:
                try:
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError as error:
                    if error.errno in LOCKED:  # Its writer lives. Without locks, it is taken for dead.
                        continue
                os.unlink(folder / name)


def write_bytes(path: Path, content: bytes) -> None:
    make_folder(path.parent)
    clear_leftovers(path.parent, path.name)
    with replacing(path) as file:
        file.write(content)
