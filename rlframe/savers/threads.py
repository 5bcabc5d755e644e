"""Locks, and the conditions, events and queues that are made of them. They come back free, with nobody waiting.

What a thread is doing cannot be saved.
"""

import contextlib
import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor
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


def _saves_itself(value: object) -> bool:
    return any(getattr(type(value), name) is not getattr(object, name) for name in ("__getstate__", "__reduce__"))


@saves("threading.Thread")
def _refuse_thread(thread: threading.Thread) -> Reduction | None:
    if _saves_itself(thread):
        return None
    raise TypeError("a loaded thread would not run")


@saves("concurrent.ThreadPoolExecutor")
def _reduce_pool(pool: Any) -> Reduction | None:
    if type(pool) is not ThreadPoolExecutor:
        if _saves_itself(pool):
            return None
        raise TypeError("its threads would not run after a load")
    if hasattr(pool, "_create_worker_context"):  # Python 3.14 and later.
        context = pool._create_worker_context()
        setup = context.initializer, context.initargs
    else:
        setup = pool._initializer, pool._initargs
    return ThreadPoolExecutor, (pool._max_workers, pool._thread_name_prefix, *setup)


@saves("concurrent.Future")
def _refuse_pending_future(future: Future[object]) -> None:
    if not future.done():
        raise TypeError("its result has not come yet, and after a load never would")


@saves("multiprocessing._ConnectionBase")
def _refuse_connection(connection: object) -> Reduction:
    # It would pickle, as the number of a descriptor that means something else in another process.
    raise TypeError("its other end is in another process")
