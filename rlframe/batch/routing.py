"""Sends draws from the global `np.random` and `random` to the streams of whoever runs in the calling thread.

Swapping the global states would cost every member time whether it draws or not, and other threads would draw from
them too. So while any members run, a stand-in takes each draw and only then looks up whose it is.

This leans on how NumPy and `random` work inside. tests/batch/test_routing.py fails if they change.
"""

import ctypes
import functools
import pkgutil
import random
import threading
from collections.abc import Callable
from typing import Any, Protocol, SupportsIndex, cast

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from rlframe.core.randomness import GLOBAL_GENERATORS


class Owner(Protocol):
    """Has streams of its own, which it may make on first use."""

    def numpy_stream(self) -> np.random.BitGenerator: ...

    def python_stream(self) -> random.Random: ...


class _Running(threading.local):
    owner: Owner | None = None  # None is the program itself.


class _NumpyStandIn:
    """The global bit generator, and its lock. NumPy takes the lock before each draw, which is the time to switch."""

    def __init__(self) -> None:
        self.mutex = threading.RLock()
        self.programs: np.random.BitGenerator = get_bit_generator()
        self.connected = self.programs
        self.owner: Owner | None = None  # Whose stream is connected.
        self.is_current = False  # Whether that owner still runs, and NumPy's cached second Gaussian is its own.
        self.gaussians: dict[Owner | None, float] = {}  # Those of the others: switching streams drops it.
        self.is_switching = False

    def install(self) -> None:
        if (present := get_bit_generator()) is not cast(object, self):
            self.programs = self.connected = present
            self.owner, self.is_current = None, True
            self._put_gaussian_aside()
            set_bit_generator(cast(np.random.BitGenerator, self))
            with present.lock:  # Another thread may be in the middle of a draw.
                pass

    def remove(self) -> None:
        self._put_gaussian_aside()
        self.owner, self.connected = None, self.programs
        set_bit_generator(self.programs)
        self._take_gaussian_back()

    def forget(self, owner: Owner) -> None:
        with self.mutex:
            self.gaussians.pop(owner, None)
            if self.owner is owner:
                self.is_current = False

    def _connect(self, owner: Owner | None) -> None:
        self._put_gaussian_aside()
        self.owner, self.connected = owner, _numpy_stream_of(owner)
        set_bit_generator(cast(np.random.BitGenerator, self))
        self._take_gaussian_back()
        self.is_current = True

    def _put_gaussian_aside(self) -> None:
        if self.is_current:
            state, self.is_current = np.random.get_state(legacy=False), False
            if state["has_gauss"]:
                self.gaussians[self.owner] = state["gauss"]

    def _take_gaussian_back(self) -> None:
        if self.owner in self.gaussians:
            state: Any = {**self.connected.state, "has_gauss": 1, "gauss": self.gaussians.pop(self.owner)}
            np.random.set_state(state)

    def switch(self, change: Callable[..., None], *args: object) -> None:
        """Run `change`, which takes the lock through NumPy, without that starting another switch."""
        try:
            self.is_switching = True
            change(*args)
        finally:
            self.is_switching = False

    def __enter__(self) -> None:
        self.mutex.acquire()
        if (self.is_current and running.owner is self.owner) or self.is_switching:
            return
        try:
            if get_bit_generator() is cast(object, self):  # It may have been removed while this thread waited.
                self.switch(self._connect, running.owner)
        except BaseException:
            self.mutex.release()
            raise

    def __exit__(self, *exception: object) -> None:
        self.mutex.release()

    @property
    def lock(self) -> "_NumpyStandIn":
        return self

    @property
    def capsule(self) -> object:
        return self.connected.capsule

    @property
    def state(self) -> Any:
        with self:
            return self.connected.state

    @state.setter
    def state(self, value: Any) -> None:
        with self:
            self.connected.state = value

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # `np.random.seed` asks.
        return type(_numpy_stream_of(running.owner))

    def __getattr__(self, name: str) -> object:
        with self:
            return getattr(self.connected, name)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return _numpy_stream_of(running.owner).__reduce_ex__(protocol)


def _numpy_stream_of(owner: Owner | None) -> np.random.BitGenerator:
    return _numpy.programs if owner is None else owner.numpy_stream()


class _Routed:
    """Stands in for the function `name` of `random`."""

    def __init__(self, name: str) -> None:
        self.__name__, self.programs = name, getattr(SHARED_RANDOM, name)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if (owner := running.owner) is not None:
            return getattr(owner.python_stream(), self.__name__)(*args, **kwargs)
        global programs_draws
        programs_draws += 1
        return self.programs(*args, **kwargs)

    def __reduce__(self) -> tuple[Callable[[str], object], tuple[str]]:
        return pkgutil.resolve_name, (f"random:{self.__name__}",)


running = _Running()
programs_draws = 0  # How often the program's own threads have used `random` while members ran.
SHARED_RANDOM = cast(random.Random, GLOBAL_GENERATORS["random"])

# All other functions of `random` are methods that draw through the first two, except that `gauss` keeps a value.
_ROUTED = {name: _Routed(name) for name in ("random", "getrandbits", "seed", "getstate", "setstate")}
_numpy = _NumpyStandIn()
_replaced: dict[str, object] = {}
_users: set[object] = set()


class _RoutedRandom(random.Random):
    """The class of the instance behind `random`'s functions, so that `from random import uniform` is covered."""

    random = _ROUTED["random"]
    getrandbits = _ROUTED["getrandbits"]

    @property
    def gauss_next(self) -> float | None:
        return vars(self if running.owner is None else running.owner.python_stream())["gauss_next"]

    @gauss_next.setter
    def gauss_next(self, value: float | None) -> None:
        vars(self if running.owner is None else running.owner.python_stream())["gauss_next"] = value


def begin(user: object) -> None:
    """Route draws until every `user` has called `end`."""
    with _numpy.mutex:
        _users.add(user)
        if len(_users) == 1:
            _numpy.switch(_numpy.install)
        if not _replaced:
            _replaced.update({name: getattr(random, name) for name in _ROUTED})
            vars(random).update(_ROUTED)
            SHARED_RANDOM.__class__ = _RoutedRandom


def end(user: object) -> None:
    with _numpy.mutex:
        _users.discard(user)
        if not _users:
            SHARED_RANDOM.__class__ = random.Random
            vars(random).update(_replaced)
            _replaced.clear()
            _numpy.switch(_numpy.remove)


def forget(owner: Owner) -> None:
    """`owner`, which has drawn from `np.random`, will not run again."""
    _numpy.forget(owner)


def positions() -> tuple[bytes, bytes]:
    """Values that change when `np.random` or `random` draws. Their own `get_state` would take 30 microseconds."""
    return _memory_of(get_bit_generator()).raw, _PYTHON_POSITION.raw


@functools.lru_cache(maxsize=1)  # That also keeps the generator alive.
def _memory_of(generator: np.random.BitGenerator) -> ctypes.Array[ctypes.c_char]:
    """The words and the position of NumPy's usual generator. Of any other, nothing."""
    if type(generator) is not np.random.MT19937:
        return ctypes.create_string_buffer(0)
    return (ctypes.c_char * (4 * 625)).from_address(generator.ctypes.state_address)


_PYTHON_POSITION = (ctypes.c_char * 8).from_address(id(SHARED_RANDOM) + object.__basicsize__)  # With its first word.
