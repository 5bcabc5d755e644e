"""MuJoCo's global `mjcb_*` callbacks."""

import contextlib
import ctypes
import threading
from collections.abc import Iterator

import mujoco

_CALLBACKS = [
    (getattr(mujoco, name), getattr(mujoco, name.replace("get_", "set_")))
    for name in dir(mujoco)
    if name.startswith("get_mjcb_")
]
_callbacks_lock = threading.RLock()


@contextlib.contextmanager
def callbacks_suspended() -> Iterator[None]:
    """Take the user's Python `mjcb_*` callbacks out for the block. MuJoCo has one set, so other threads lack them too.

    Compiling a model or making an MjData runs the engine on structs that have no Python object yet, and calling a
    Python callback with those fails. Callbacks written in C stay.
    """
    with _callbacks_lock, contextlib.ExitStack() as stack:
        for installed, install in _CALLBACKS:
            if _is_python(callback := installed()):
                stack.callback(install, callback)
                install(None)
        yield


def python_callbacks() -> list[str]:
    """The names of the physics callbacks that are Python functions at present."""
    names = [installed.__name__.removeprefix("get_") for installed, _ in _CALLBACKS if _is_python(installed())]
    return [name for name in names if name != "mjcb_time"]


def _is_python(callback: object) -> bool:
    return callback is not None and not isinstance(callback, ctypes._CFuncPtr)  # type: ignore[attr-defined]
