"""Open files and `csv` writers: how they are saved, and how they come back."""

import contextlib
import csv
import fcntl
import gc
import io
import os
import stat
import sys
from typing import IO, Any

from rlframe.serializable import relocation
from rlframe.serializable.table import Reduction, saves

DIALECT_FIELDS = (
    "delimiter",
    "doublequote",
    "escapechar",
    "lineterminator",
    "quotechar",
    "quoting",
    "skipinitialspace",
)
NEWLINES = ("", "\n", "\r", "\r\n")
MAX_PATH_BYTES = 1024  # On macOS.


class ResumedFile(io.FileIO):
    """A file that was being written. It appends until it is sought, so copies of a log all add to it."""

    def __init__(self, path: str) -> None:
        super().__init__(path, "w", opener=lambda name, flags: _keeping_content(name, flags | os.O_APPEND))
        super().seek(0, os.SEEK_END)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if offset or whence == os.SEEK_SET:
            fcntl.fcntl(self, fcntl.F_SETFL, fcntl.fcntl(self, fcntl.F_GETFL) & ~os.O_APPEND)
        return super().seek(offset, whence)


@saves("_io.TextIOWrapper", "_io.BufferedWriter", "_io.BufferedReader", "_io.BufferedRandom", "_io.FileIO")
def _reduce_file(file: Any) -> Reduction:
    raw = getattr(file, "buffer", file)
    raw = getattr(raw, "raw", raw)
    if file is sys.stdin or not isinstance(raw, io.FileIO) or isinstance(raw.name, int):
        raise TypeError("a stream without a path cannot be opened again")
    text = isinstance(file, io.TextIOWrapper)
    kind = "" if text else "b"
    if file.closed:
        return reopen_file, (None, "r" + kind, None, {})
    path = path_of(raw)
    if path is None:
        raise OSError(
            f"Cannot find the open file {raw.name!r}: it has been moved, or the working folder has changed. "
            "Open it by its absolute path."
        )
    options = {"encoding": file.encoding, "errors": file.errors, "newline": _newline(file)} if text else {}
    if isinstance(file, io.FileIO) or (text and file.line_buffering):
        options["buffering"] = int(text)
    appends = "a" in raw.mode or not file.seekable()
    if appends and not file.readable():
        file.flush()
        return reopen_file, (path, "a" + kind, None, options)
    try:
        position = file.tell()
    except OSError as error:
        raise OSError(f"Cannot save the position in {path}: {error}. Read it with readline().") from error
    file.flush()  # Not before `tell`, which would then give the end of what `next` has read ahead.
    if not file.writable():
        return reopen_file, (path, "r" + kind, position, options)
    at_end = position == os.fstat(file.fileno()).st_size or (_only_appends(file) and not file.readable())
    mode = "a+" if appends else "r+" if file.readable() else "w"
    return reopen_file, (path, mode + kind, None if at_end else position, options)


def path_of(file: IO[Any] | io.IOBase) -> str | None:
    """The absolute path of an open file, or None if it cannot be found.

    Its name may be relative to an earlier working folder, so a path counts only if it leads to this very file.
    """
    try:
        name, status = os.fsdecode(file.name), os.fstat(file.fileno())  # type: ignore[union-attr]
    except (AttributeError, TypeError, OSError):  # It has no name, or no descriptor.
        return None
    if _leads_to(name, status):
        return os.path.realpath(name) if stat.S_ISREG(status.st_mode) else os.path.abspath(name)
    reported = _reported_path(file.fileno())
    if reported and _leads_to(reported, status):
        return reported
    if status.st_nlink:
        return None
    return name if os.path.isabs(name) else reported and reported.removesuffix(" (deleted)")


def _leads_to(path: str, status: os.stat_result) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(os.stat(path), status)
    return False


def _reported_path(descriptor: int) -> str | None:
    """Where the system says that an open file is. Not every system can say."""
    with contextlib.suppress(OSError):
        if hasattr(fcntl, "F_GETPATH"):
            return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(MAX_PATH_BYTES)).partition(b"\0")[0])
        return os.readlink(f"/proc/self/fd/{descriptor}")
    return None


def _only_appends(file: IO[Any]) -> bool:
    return bool(fcntl.fcntl(file, fcntl.F_GETFL) & os.O_APPEND)


def _newline(file: io.TextIOWrapper) -> str | None:
    """The `newline` that the file was opened with. It has no attribute for it, but holds the text."""
    held = gc.get_referents(file)
    texts = [part for part in held if type(part) is str and part is not file.encoding and part is not file.errors]
    if any(type(part) is tuple for part in held):  # It has read ahead, and holds what it has decoded too.
        texts = texts[:-1]
    return next((text for text in texts[:1] if text in NEWLINES), None)


def reopen_file(path: str | None, mode: str, position: int | None, options: dict[str, Any]) -> IO[Any]:
    """Open a saved file at `position`, or at its end, and never empty it. A `path` of None stands for a closed one."""
    if path is None:
        with open(os.devnull, mode) as closed:
            return closed
    is_written = mode not in ("r", "rb")
    new = relocation.followed(path, is_written=is_written)
    if is_written and new == path:
        relocation.warn_if_left_behind(path)
    if is_written or os.path.exists(new):
        path = new
    if position is None and not os.path.exists(path):  # A log: on another machine it may have to start anew.
        os.makedirs(os.path.dirname(path), exist_ok=True)
        open(path, "ab").close()
    if "w" in mode and position is None:
        return _around(ResumedFile(path), mode, **options)
    file = open(path, mode, opener=_keeping_content, **options)  # noqa: SIM115 (its owner closes it)
    if position is not None:
        file.seek(position)
    elif file.seekable():
        file.seek(0, os.SEEK_END)
    return file


def _around(raw: io.FileIO, mode: str, buffering: int = -1, **text_options: Any) -> IO[Any]:
    """The layers that `open` would put around `raw`."""
    if "b" in mode:
        return raw if buffering == 0 else io.BufferedWriter(raw)
    file = io.TextIOWrapper(io.BufferedWriter(raw), line_buffering=buffering == 1, **text_options)
    file.mode = mode  # type: ignore[misc]
    return file


def _keeping_content(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_TRUNC, 0o666)


@saves("tempfile._TemporaryFileWrapper")
def _refuse_temporary_file(file: object) -> Reduction:
    raise TypeError("a temporary file does not outlast its process")


@saves("_csv.writer")
def _reduce_writer(writer: Any) -> Reduction:
    write = next(part for part in gc.get_referents(writer) if getattr(part, "__name__", "") == "write")
    return csv_writer, (write.__self__, {name: getattr(writer.dialect, name) for name in DIALECT_FIELDS})


def csv_writer(file: IO[str], dialect: dict[str, Any]) -> object:
    """A saved `csv.writer`."""
    return csv.writer(file, **dialect)
