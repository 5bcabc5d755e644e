"""Locks and open files: how they are saved, and how they come back."""

import builtins
import contextlib
import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any

LOCKS = {type(threading.Lock()): False, type(threading.RLock()): True}  # To whether it is re-entrant.
FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedReader, io.BufferedRandom, io.FileIO)


def reducer(value: Any) -> Callable[[Any], tuple[Any, ...]] | None:
    """The function that reduces `value`, if it is a lock or a file that can be opened again."""
    if type(value) in LOCKS:
        return lambda lock: (new_lock, (LOCKS[type(lock)],))
    for name in ("stdout", "stderr"):
        if value is not None and (value is getattr(sys, name) or value is getattr(sys, f"__{name}__")):
            return lambda _: (standard_stream, (name,))
    if type(value) in FILES and value is not sys.stdin:
        raw = getattr(value, "buffer", value)
        raw = getattr(raw, "raw", raw)
        if type(raw) is io.FileIO and not isinstance(raw.name, int):
            return _reduce_file
    return None


def new_lock(reentrant: bool) -> Any:
    return threading.RLock() if reentrant else threading.Lock()


def standard_stream(name: str) -> IO[str]:
    return getattr(sys, name)


def _reduce_file(file: Any) -> tuple[Any, ...]:
    text = isinstance(file, io.TextIOWrapper)
    options = {"encoding": file.encoding, "errors": file.errors} if text else {}
    if isinstance(file, io.FileIO) or (text and file.line_buffering):
        options["buffering"] = int(text)
    kind = "" if text else "b"
    if file.closed:
        return reopen_file, (None, "r" + kind, None, {})
    # The file's name may be relative to a working folder that has changed since.
    link = f"/proc/self/fd/{file.fileno()}"
    path = os.path.realpath(link) if os.path.isfile(os.path.realpath(link)) else os.path.abspath(file.name)
    if not file.readable():
        file.flush()
        return reopen_file, (path, "a" + kind, None, options)
    try:
        position = file.tell()
    except OSError as error:
        raise OSError(f"Cannot save the position in {path}: {error}. Read it with readline().") from error
    if not file.writable():
        return reopen_file, (path, "r" + kind, position, options)
    file.flush()
    at_end = position == os.fstat(file.fileno()).st_size
    return reopen_file, (path, ("a+" if "a" in file.mode else "r+") + kind, None if at_end else position, options)


def reopen_file(path: str | None, mode: str, position: int | None, options: dict[str, Any]) -> IO[Any]:
    """Open a saved file at `position`, or at its end. A `path` of None stands for a file that was closed."""
    if path is None:
        with open(os.devnull, mode) as closed:
            return closed
    if position is None:  # A log: on another machine it may have to start anew.
        os.makedirs(os.path.dirname(path), exist_ok=True)
        open(path, "ab").close()
    file = open(path, mode, **options)  # noqa: SIM115 (its owner closes it)
    if position is not None:
        file.seek(position)
    elif file.seekable():
        file.seek(0, os.SEEK_END)
    return file


@contextlib.contextmanager
def existing_files_shielded() -> Iterator[None]:
    """Drop what this thread writes in the block to files that already exist.

    A file that is still open afterwards, such as one inside a `csv.writer`, appends to the real one from then on.
    """
    real_open = builtins.open
    shielded_thread: int | None = threading.get_ident()
    diverted: list[tuple[IO[Any], str]] = []

    def diverting_open(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        writes = any(letter in mode for letter in "wax")
        if not (writes and threading.get_ident() == shielded_thread and not isinstance(file, int)):
            return real_open(file, mode, *args, **kwargs)
        if not os.path.isfile(file):
            return real_open(file, mode, *args, **kwargs)
        kwargs["opener"] = lambda path, flags: os.open(os.devnull, os.O_RDWR)
        diverted.append((real_open(file, mode, *args, **kwargs), os.path.abspath(file)))
        return diverted[-1][0]

    builtins.open = io.open = diverting_open
    try:
        yield
    finally:
        builtins.open = io.open = real_open
        shielded_thread = None
        for file, path in diverted:
            if not file.closed:
                if isinstance(file, io.TextIOWrapper):  # Drops a header line. A gzip stream needs its header.
                    file.flush()
                with real_open(path, "a+b") as real:
                    os.dup2(real.fileno(), file.fileno(), inheritable=False)
