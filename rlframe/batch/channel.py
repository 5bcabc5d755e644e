"""Requests and answers between two processes.

A message lies in shared memory, and the socket carries only a notice of it. A notice is so short that it is sent and
received whole or not at all, so that no interruption can leave the two ends out of step.
"""

import io
import mmap
import os
import pickle
import socket
import struct
import tempfile
from typing import Any, NamedTuple

import numpy as np

from rlframe.checkpoint.pickling import dumps
from rlframe.env.base import Step

MIN_BYTES = 1 << 20
NOTICE = struct.Struct("qq")


class Notice(NamedTuple):
    number: int  # An answer has that of its request.
    size: int  # Of the pickle. 0 means that there is none, and asks only for an echo.


def shared_file() -> int:
    """A descriptor of memory that has no name, so that it ends with its last process however that dies."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("rlframe-batch")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class _NotPlain(Exception):
    """A message holds more than numbers, text and arrays of numbers."""


class _StepPickler(pickle.Pickler):
    """A short cut for what each step sends. Pickling an array's dtype takes longer than copying its rows."""

    def reducer_override(self, obj: object) -> Any:
        if type(obj) is np.ndarray and obj.dtype.kind in "biuf" and obj.flags.carray and obj.size:
            return np.ndarray, (obj.shape, obj.dtype.str, pickle.PickleBuffer(obj.data))
        if obj is np.ndarray or obj is Step or type(obj) is Step:
            return NotImplemented
        raise _NotPlain


class Channel:
    """One end. The two ends take turns, so the same memory serves both directions."""

    def __init__(self, connection: socket.socket, array_file: int, pickle_file: int) -> None:
        connection.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
        self.connection = connection
        self.array_file = array_file
        self.pickle_file = pickle_file
        self._arrays: Any = b""  # An mmap, once there have been any.

    def send(self, notice: Notice) -> None:
        self.connection.sendall(NOTICE.pack(*notice))

    def receive(self) -> Notice:
        """Wait for a notice. Raises EOFError if the other end is closed."""
        received = self.connection.recv(NOTICE.size, socket.MSG_WAITALL)
        if len(received) < NOTICE.size:
            raise EOFError
        return Notice(*NOTICE.unpack(received))

    def write(self, message: object) -> int:
        """Put `message` in shared memory, and return the size for its notice."""
        pickled, written = memoryview(self._encode(message)), 0
        while written < len(pickled):
            written += os.pwrite(self.pickle_file, pickled[written:], written)
        return written

    def read(self, size: int) -> Any:
        """The message that the other end has written."""
        received = b""
        while len(received) < size:
            received += os.pread(self.pickle_file, size - len(received), len(received))
        if size > MIN_BYTES:
            os.ftruncate(self.pickle_file, 0)
        return self._decode(received)

    def _encode(self, message: object) -> bytes:
        file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
        try:
            _StepPickler(file, protocol=5, buffer_callback=buffers.append).dump(message)
        except _NotPlain:
            return pickle.dumps(([], dumps(message)))
        views = [buffer.raw() for buffer in buffers]
        sizes = [len(view) for view in views]
        if sum(sizes) > len(self._arrays):
            os.ftruncate(self.array_file, max(os.fstat(self.array_file).st_size, 2 * sum(sizes), MIN_BYTES))
            self._arrays = mmap.mmap(self.array_file, 0)
        position = 0
        for view in filter(len, views):
            self._arrays[position : position + len(view)] = view
            position += len(view)
        return pickle.dumps((sizes, file.getvalue()))

    def _decode(self, received: bytes) -> object:
        sizes, pickled = pickle.loads(received)
        if sum(sizes) > len(self._arrays):
            self._arrays = mmap.mmap(self.array_file, 0)
        buffers, position = [], 0
        with memoryview(self._arrays) as memory:
            for size in sizes:
                buffers.append(bytearray(memory[position : position + size]))
                position += size
        return pickle.loads(pickled, buffers=buffers)

    def close(self) -> None:
        self.connection.close()
        self._arrays = b""
        os.close(self.array_file)
        os.close(self.pickle_file)
