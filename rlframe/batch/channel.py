"""Requests and answers between two processes: arrays through shared memory, the rest through a socket."""

import io
import mmap
import os
import pickle
import tempfile
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from rlframe.checkpoint.pickling import dumps
from rlframe.env.base import Step

MIN_BYTES = 1 << 20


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

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is np.ndarray and obj.dtype.kind in "biuf" and obj.flags.carray and obj.size:
            return np.ndarray, (obj.shape, obj.dtype.str, pickle.PickleBuffer(obj.data))
        if obj is np.ndarray or obj is Step or type(obj) is Step:
            return NotImplemented
        raise _NotPlain


class Channel:
    """One end. The two ends take turns, so one block of memory serves both directions."""

    def __init__(self, connection: Connection, memory_descriptor: int) -> None:
        self.connection = connection
        self.descriptor = memory_descriptor
        self.memory: Any = b""

    def encode(self, message: Any) -> bytes:
        """Put the arrays of `message` in shared memory, and return the bytes to send."""
        file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
        try:
            _StepPickler(file, protocol=5, buffer_callback=buffers.append).dump(message)
        except _NotPlain:
            return pickle.dumps(([], dumps(message)))
        views = [buffer.raw() for buffer in buffers]
        sizes = [len(view) for view in views]
        if sum(sizes) > len(self.memory):
            os.ftruncate(self.descriptor, max(os.fstat(self.descriptor).st_size, 2 * sum(sizes), MIN_BYTES))
            self.memory = mmap.mmap(self.descriptor, 0)
        position = 0
        for view in filter(len, views):
            self.memory[position : position + len(view)] = view
            position += len(view)
        return pickle.dumps((sizes, file.getvalue()))

    def decode(self, received: bytes) -> Any:
        sizes, pickled = pickle.loads(received)
        if sum(sizes) > len(self.memory):
            self.memory = mmap.mmap(self.descriptor, 0)
        buffers, position = [], 0
        with memoryview(self.memory) as memory:
            for size in sizes:
                buffers.append(bytearray(memory[position : position + size]))
                position += size
        return pickle.loads(pickled, buffers=buffers)

    def close(self) -> None:
        self.connection.close()
        self.memory = b""
        os.close(self.descriptor)
