"""Models that are given as an `MjSpec`."""

import contextlib
import ctypes
from collections.abc import Iterator
from pathlib import Path

import mujoco

from rlframe.physics import models
from rlframe.physics.callbacks import callbacks_suspended
from rlframe.physics.mjcf import ModelSource, read_model
from rlframe.physics.profiler import library
from rlframe.physics.simulation import Simulation
from rlframe.serializable.table import Reduction, saves

EXACT_DIGITS = 17


@contextlib.contextmanager
def _all_digits() -> Iterator[None]:
    """MuJoCo writes six digits, and offers more only through these two functions of its library."""
    get, put = (getattr(library, f"_mjPRIVATE__{verb}_xml_precision", None) for verb in ("get", "set"))
    with contextlib.ExitStack() as undo:
        if get and put:
            undo.callback(put, get())
            put(ctypes.c_int(EXACT_DIGITS))
        yield


def read_spec(spec: mujoco.MjSpec) -> tuple[ModelSource, mujoco.MjModel]:
    """The source of `spec`, and the model that it compiles to, which text may give only to rounding."""
    own = spec.copy()
    with callbacks_suspended(), _all_digits():
        model = own.compile()
        text = own.to_xml()
    return read_model(Path(spec.modelfiledir or ".", "model.xml").absolute(), text, spec.assets), model


def simulation_of(spec: mujoco.MjSpec) -> Simulation:
    """A simulation of exactly the model that `spec` compiles to."""
    source, compiled = read_spec(spec)
    sim = Simulation(source)
    with contextlib.suppress(ValueError):  # The files' names differ, or the text has another structure: it then rules.
        models.apply_edits(sim.model, models.find_edits(compiled, sim.model))
    return sim


@saves("mujoco.MjSpec", costly=True)
def _reduce_spec(spec: mujoco.MjSpec) -> Reduction:
    return saved_spec, (read_spec(spec)[0],)


def saved_spec(source: ModelSource) -> mujoco.MjSpec:
    """A saved `MjSpec`, with all its files in memory."""
    spec = mujoco.MjSpec.from_string(source.xml)
    spec.assets = dict(source.files)
    return spec
