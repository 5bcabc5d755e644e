"""Turning signals into stop requests, in this process alone and whatever Ray does to the handlers."""

import contextlib
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)

Handler = Callable[[int, FrameType | None], object] | int | None

_listeners: list["Listener"] = []  # The innermost is last.
_masks_before_fork: dict[int, set[int | signal.Signals]] = {}  # By thread.


class Preempted(SystemExit):
    """A signal has stopped a run before its end. A `Checkpointer` with `exit_on_stop` raises this after the last save.

    Args:
        code: The exit status, which is 128 plus the signal's number.
    """

    def __init__(self, code: int) -> None:
        super().__init__(code)


def checked(signals: Iterable[int]) -> tuple[signal.Signals, ...]:
    """`signals` without repeats. Raises unless a program can handle each."""
    expected = f"signals must list signals that can be handled, such as signal.SIGTERM, got {signals!r}"
    try:
        found = tuple(dict.fromkeys(map(signal.Signals, signals)))
    except (TypeError, ValueError) as error:
        raise type(error)(expected) from None
    if signal.SIGKILL in found or signal.SIGSTOP in found:
        raise ValueError(expected)
    return found


def in_use() -> set[signal.Signals]:
    """The usual stop signals, and any others that are being listened for."""
    return {*STOP_SIGNALS, *(number for listener in _listeners for number in listener.before)}


def can_be_heard() -> bool:
    """Whether a `Listener` of this thread would hear any signal."""
    return _in_main_thread() or any(listener.before for listener in _listeners)


class Listener:
    """Calls `on_stop` for each of `signals` that comes before `close`, and for any that another listener gets.

    Only the main thread can handle signals. A listener in another thread hears those of the main thread's.
    """

    def __init__(self, on_stop: Callable[[signal.Signals], None], signals: Iterable[signal.Signals]) -> None:
        self._on_stop = on_stop
        self._heard: dict[signal.Signals, Handler] = {}  # With the handler that each is owed to.
        self.before: dict[signal.Signals, Handler] = {}
        _listeners.append(self)
        if _in_main_thread():
            _watch_forks()
            for number in signals:
                self.before[number] = signal.getsignal(number)
                signal.signal(number, self)
        for number in [number for outer in _listeners for number in outer._heard]:
            on_stop(number)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        stop = signal.Signals(number)
        handlers = [listener.before[stop] for listener in _listeners if stop in listener.before]
        outermost = next((listener for listener in _listeners if listener.before), self)
        outermost._heard.setdefault(stop, handlers[0] if handlers else None)  # It ends last, after all saves.
        for listener in list(_listeners):
            listener._on_stop(stop)
        if stop == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def close(self, *, only_ours: bool = False) -> None:
        """Put the earlier handlers back. With `only_ours`, one that the program has set since then stays."""
        for number, handler in self.before.items():
            if not only_ours or signal.getsignal(number) is self:
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
        self.before = {}
        if self in _listeners:
            _listeners.remove(self)

    def forget(self) -> None:
        """Take the signals so far as dealt with."""
        self._heard.clear()

    def pass_on(self) -> None:
        """After `close`, give the program's earlier Python handlers the signals that they have missed."""
        for number, handler in self._heard.items():
            if callable(handler) and handler is not signal.default_int_handler:
                handler(number, sys._getframe())


def reclaim() -> None:
    """Take SIGTERM back if the program's own `ray.init` has taken it: Ray's handler exits at once."""
    if "ray" not in sys.modules:  # A loop may ask at every step, and `getsignal` is slow.
        return
    ours = [listener for listener in _listeners if signal.SIGTERM in listener.before]
    if ours and _in_main_thread():
        module = getattr(signal.getsignal(signal.SIGTERM), "__module__", None) or ""
        if module.startswith("ray."):
            signal.signal(signal.SIGTERM, ours[-1])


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
        _masks_before_fork[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, in_use())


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
