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

TEMPORARY = re.compile(r"\.(?P<target>.+)\.[0-9a-f]{8}\.rlframe-tmp")
MAX_NAME_IN_TEMPORARY = 50  # Characters; leaves room for the suffix within a file name's 255 bytes.

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)

_being_written: set[str] = set()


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
            os.fsync(file.fileno())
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
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Fails while its writer lives.
                os.unlink(folder / name)


def write_bytes(path: Path, content: bytes) -> None:
    make_folder(path.parent)
    clear_leftovers(path.parent, path.name)
    with replacing(path) as file:
        file.write(content)
