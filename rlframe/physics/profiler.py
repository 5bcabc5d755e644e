"""Switching off MuJoCo's profiler while we step.

The Python bindings install a clock in the C global `mjcb_time`, which the engine reads dozens of times per step to
fill `data.timer`. On small models that is up to two fifths of a step. It has no effect on any result, and the
bindings offer no way to remove it. A clock that the user installs with `mujoco.set_mjcb_time` is left alone.
"""

import contextlib
import ctypes
from pathlib import Path

import mujoco


def _find_library() -> ctypes.CDLL | None:
    for path in Path(mujoco.__file__).parent.glob("libmujoco.*"):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(str(path))
    return None  # Another build of MuJoCo: it merely runs slower.


library = _find_library()
"""MuJoCo's C library."""

_clock = (
    ctypes.c_void_p.in_dll(library, "mjcb_time") if library and hasattr(library, "mjcb_time") else ctypes.c_void_p()
)
_BINDINGS_OWN = _clock.value if mujoco.get_mjcb_time() is None else None


class _Unprofiled:
    def __enter__(self) -> None:
        if _clock.value == _BINDINGS_OWN:
            _clock.value = None

    def __exit__(self, *exception: object) -> None:
        if _clock.value is None:
            _clock.value = _BINDINGS_OWN


unprofiled = _Unprofiled()
