"""One off-screen OpenGL context for the process, on whichever backend the machine has."""

import contextlib
import ctypes
import functools
import importlib
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from rlframe.rendering import RenderError

HEADLESS = ("egl", "osmesa")
ADVICE = "On Debian or Ubuntu, run: apt-get install libegl1 libgl1-mesa-dri (for EGL), or: apt-get install libosmesa6"
EGL_PLATFORM_DEVICE = 0x313F
EGL_DRAW, EGL_READ = 0x3059, 0x305A

_lock = threading.RLock()


@functools.cache
def backend() -> str | None:
    """The value that MUJOCO_GL has or would best have here. None if nothing can render."""
    if chosen := os.environ.get("MUJOCO_GL", "").strip().lower():
        return None if chosen in ("disable", "disabled", "off", "false", "0") else chosen
    if sys.platform != "linux":
        return "glfw"
    # PyOpenGL binds to one backend for good, so they are probed without it.
    works = {"egl": _egl_works, "osmesa": _osmesa_works}
    bound = os.environ.get("PYOPENGL_PLATFORM", "").lower()
    found = next((name for name in HEADLESS if bound in ("", name) and works[name]()), None)
    return found or ("glfw" if os.environ.get("DISPLAY") else None)


@contextlib.contextmanager
def current() -> Iterator[None]:
    """Make the context current for the block, and give back whichever was current before."""
    with _lock:
        context, owner = _context()
        if owner != os.getpid():
            raise RenderError("A process that was forked after rendering cannot render: start it with 'spawn'.")
        with context.as_current():
            yield


@functools.cache
def _context() -> tuple[Any, int]:
    name = backend()
    if name is None:
        raise RenderError(f"Rendering needs EGL or OSMesa, and neither is available. {ADVICE}")
    try:
        module = importlib.import_module(f"mujoco.{name}" if name in HEADLESS else "mujoco")
        with _egl_context_kept() if name == "egl" else contextlib.nullcontext():
            return module.GLContext(16, 16), os.getpid()  # Scenes are drawn into their own buffers.
    except Exception as error:
        raise RenderError(f"Rendering with {name} failed ({error}). {ADVICE}") from error


@contextlib.contextmanager
def _egl_context_kept() -> Iterator[None]:
    """MuJoCo releases the thread's EGL context when it makes one. Other libraries count on theirs staying."""
    egl = importlib.import_module("OpenGL.EGL")
    context = egl.eglGetCurrentContext()
    previous = egl.eglGetCurrentDisplay(), egl.eglGetCurrentSurface(EGL_DRAW), egl.eglGetCurrentSurface(EGL_READ)
    yield
    if context:
        egl.eglMakeCurrent(*previous, context)


def _egl_works() -> bool:
    pointer, integer = ctypes.c_void_p, ctypes.c_int
    try:
        egl = ctypes.CDLL("libEGL.so.1")
    except OSError:
        return False
    egl.eglGetProcAddress.restype = pointer
    query, get_display = (egl.eglGetProcAddress(name) for name in (b"eglQueryDevicesEXT", b"eglGetPlatformDisplayEXT"))
    if not (query and get_display):
        return False
    devices, found = (pointer * 16)(), integer()
    ctypes.CFUNCTYPE(integer, integer, pointer, pointer)(query)(len(devices), devices, ctypes.byref(found))
    display_of = ctypes.CFUNCTYPE(pointer, integer, pointer, pointer)(get_display)
    displays = (display_of(EGL_PLATFORM_DEVICE, device, None) for device in devices[: found.value])
    return any(display and egl.eglInitialize(pointer(display), None, None) for display in displays)


def _osmesa_works() -> bool:
    for name in ("libOSMesa.so.8", "libOSMesa.so.6", "libOSMesa.so"):
        with contextlib.suppress(OSError):
            return bool(ctypes.CDLL(name))
    return False
