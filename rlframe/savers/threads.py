"""Locks, and the conditions, events and queues that are made of them. They come back free, with nobody waiting."""

import contextlib
import queue
import threading
from typing import Any

from rlframe.serializable.table import Reduction, saves


@saves("_thread.lock", "_thread.RLock")
def _reduce_lock(lock: object) -> Reduction:
    return new_lock, (type(lock).__name__ == "RLock",)


def new_lock(reentrant: bool) -> object:
    """A saved lock."""
    return threading.RLock() if reentrant else threading.Lock()


@saves("threading.Condition")
def _reduce_condition(condition: Any) -> Reduction | None:
    lock = condition._lock
    return (threading.Condition, (lock,)) if type(condition) is threading.Condition else None


@saves("_queue.SimpleQueue", costly=True)
def _reduce_simple_queue(waiting: queue.SimpleQueue[object]) -> Reduction:
    items = []
    with contextlib.suppress(queue.Empty):  # Taking its items out is the only way to see them.
        while True:
            items.append(waiting.get_nowait())
    put_all(waiting, items)
    return queue.SimpleQueue, (), items, None, None, put_all


def put_all(waiting: queue.SimpleQueue[object], items: list[object]) -> None:
    """Fill a saved queue."""
    for item in items:
        waiting.put(item)


@saves("multiprocessing._ConnectionBase")
def _refuse_connection(connection: object) -> Reduction:
    # It would pickle, as the number of a descriptor that means something else in another process.
    raise TypeError("its other end is in another process")
