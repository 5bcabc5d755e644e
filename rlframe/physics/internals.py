"""All that rlframe takes from MuJoCo's bindings beyond their documented interface.

tests/physics/test_internals.py fails when one of these assumptions does.
"""

import contextlib
import ctypes
import os
import re
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

import mujoco
import mujoco.batch
import numpy as np

from rlframe.core.checks import Array

EXACT_DIGITS = 17
KNOWN_BATCH_LAYOUTS = ("4.2.0",)  # The versions in which `_c_batch` has been checked.

CONSTANT_INPUTS = frozenset(mujoco.MjModel._setconst_inputs)
CONSTANT_OUTPUTS = frozenset(mujoco.MjModel._setconst_outputs)

NAMED_VIEW = re.compile(r"_Mj(Model|Data)(\w+)Views")
"""The names of the classes of `data.body("torso")` and its like."""

NAMED_VIEWS = [name for name in dir(mujoco._structs) if NAMED_VIEW.fullmatch(name)]


def _find_library() -> ctypes.CDLL | None:
    for path in Path(mujoco.__file__).parent.glob("libmujoco.*"):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(str(path))
    return None  # Another build of MuJoCo: it merely runs slower.


library = _find_library()

_clock = (
    ctypes.c_void_p.in_dll(library, "mjcb_time") if library and hasattr(library, "mjcb_time") else ctypes.c_void_p()
)
_BINDINGS_CLOCK = _clock.value if mujoco.get_mjcb_time() is None else None


class _Unprofiled:
    """Switches MuJoCo's profiler off for a block.

    The bindings install a clock in the C global `mjcb_time`, which the engine reads dozens of times per step to fill
    `data.timer`. On small models that is up to two fifths of a step. It has no effect on any result, and the bindings
    offer no way to remove it. A clock that the user installs with `mujoco.set_mjcb_time` is left alone.
    """

    def __enter__(self) -> None:
        if _clock.value == _BINDINGS_CLOCK:
            _clock.value = None

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if _clock.value is None:
            _clock.value = _BINDINGS_CLOCK


unprofiled = _Unprofiled()


@contextlib.contextmanager
def all_digits() -> Iterator[None]:
    """In the block, MuJoCo writes numbers to XML in full. Otherwise it writes six digits."""
    get, put = (getattr(library, f"_mjPRIVATE__{verb}_xml_precision", None) for verb in ("get", "set"))
    with contextlib.ExitStack() as undo:
        if get and put:
            undo.callback(put, get())
            put(ctypes.c_int(EXACT_DIGITS))
        yield


def resize_constraints(data: mujoco.MjData, contacts: int, rows: int) -> None:
    """Give `data` this many contacts and constraint rows. Their contents are not set."""
    mujoco._functions._realloc_con_efc(data, contacts, rows)


def apply_on_threads(batch: mujoco.batch.Batch, ids: Array | None, functions: Sequence[str]) -> bool:
    """Run MuJoCo's `functions` of (model, data) on the simulations `ids` of a persistent `batch`. False if it cannot.

    The C library has `mjb_apply` for this, which the bindings leave out.
    """
    if library is None or mujoco.__version__ not in KNOWN_BATCH_LAYOUTS:
        return False
    selection = (None, 0) if ids is None else ((narrow := ids.astype(np.int32)).ctypes, len(narrow))
    for name in functions:
        library.mjb_apply(_c_batch(batch), *selection, getattr(library, name), None, 0)
    batch.forward(ids, int(mujoco.mjtStage.mjSTAGE_NONE))  # This computes nothing, and copies the bound fields out.
    return True


def _c_batch(batch: mujoco.batch.Batch) -> ctypes.c_void_p:
    """The `mjBatch*`. It comes first in the bindings' C++ object, whose address follows the Python object's header."""
    wrapper = ctypes.c_size_t.from_address(id(batch.state.base) + object.__basicsize__).value
    return ctypes.c_void_p.from_address(wrapper)


_with_threads = weakref.WeakSet[object]()
_forking: list[object] = []


def never_free_in_a_fork(batch: mujoco.batch.Batch) -> None:
    """A forked child has none of a batch's threads, and would wait for them for ever if it freed the batch."""
    _with_threads.add(batch.state.base)  # Any view of a field keeps this alive, and the threads with it.


def _leak_batches() -> None:
    for owner in _forking:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))  # Python's own references all end when it exits.
    _forking.clear()


os.register_at_fork(
    before=lambda: _forking.extend(_with_threads), after_in_parent=_forking.clear, after_in_child=_leak_batches
)
