"""Turning signals into stop requests, in this process alone and whatever Ray does to the handlers."""

import contextlib
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)

Handler = Callable[[int, FrameType | None], object] | int | None

_listeners: list["Listener"] = []  # The innermost is last.
_masks_before_fork: dict[int, set[int | signal.Signals]] = {}  # By thread.


class Listener:
    """Passes the stop signals to `on_stop` until `close`. Only the main thread can listen."""

    def __init__(self, on_stop: Callable[[signal.Signals], None]) -> None:
        self._on_stop = on_stop
        self._before: dict[signal.Signals, Handler] = {}
        if _in_main_thread():
            _watch_forks()
            self._before = {number: signal.signal(number, self) for number in STOP_SIGNALS}
            _listeners.append(self)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._on_stop(signal.Signals(number))
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def close(self, *, only_ours: bool = False) -> None:
        """Put the earlier handlers back. With `only_ours`, one that the program has set since then stays."""
        for number, handler in self._before.items():
            if not only_ours or signal.getsignal(number) is self:
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
        self._before = {}
        if self in _listeners:
            _listeners.remove(self)


def reclaim() -> None:
    """Take SIGTERM back if the program's own `ray.init` has taken it: Ray's handler exits at once."""
    if _listeners and _in_main_thread():
        module = getattr(signal.getsignal(signal.SIGTERM), "__module__", None) or ""
        if module.startswith("ray."):
            signal.signal(signal.SIGTERM, _listeners[-1])


@contextlib.contextmanager
def sigterm_kept() -> Iterator[None]:
    """If the program handles SIGTERM, nothing in the block replaces its handler, even for a moment."""
    handler, set_handler = signal.getsignal(signal.SIGTERM), signal.signal
    if not (callable(handler) and _in_main_thread()):
        yield
        return
    signal.signal = lambda number, new: handler if number == signal.SIGTERM else set_handler(number, new)  # type: ignore[assignment]
    try:
        yield
    finally:
        signal.signal = set_handler
        set_handler(signal.SIGTERM, handler)  # Compiled code may have set one, unknown to Python.


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _before_fork() -> None:
    """Hold the signals back, or one sent to a newborn child would be lost before it has its handlers."""
    if _listeners:
        _masks_before_fork[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)


def _after_fork() -> None:
    if (mask := _masks_before_fork.pop(threading.get_ident(), None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _after_fork_in_child() -> None:
    while _listeners:
        _listeners[-1].close(only_ours=True)
    _after_fork()


@functools.cache
def _watch_forks() -> None:
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
