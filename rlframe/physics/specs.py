"""Models that are given as an `MjSpec`."""

import tempfile
from pathlib import Path

import mujoco

from rlframe.physics import mjcf, models
from rlframe.physics.callbacks import callbacks_suspended
from rlframe.physics.internals import all_digits
from rlframe.physics.mjcf import ModelSource
from rlframe.physics.simulation import Simulation
from rlframe.serializable.table import Reduction, saves


def simulation_of(spec: mujoco.MjSpec) -> Simulation:
    """A simulation of exactly the model that `spec` compiles to. Inside `reading_once`, equal specs compile once."""
    known = mjcf.remembered.get()
    if known is None or (key := _as_written(spec)) is None:
        source, edits = _compiled(spec)
    else:
        source, edits = known[key] = known.get(key) or _compiled(spec)
    sim = Simulation(source)
    models.apply_edits(sim.model, edits)
    return sim


def _compiled(spec: mujoco.MjSpec) -> tuple[ModelSource, models.Edits]:
    """The source of `spec`, and the edits that make up for what text gives only to rounding."""
    own = spec.copy()
    with callbacks_suspended(), all_digits():
        model = own.compile()
        source = _source(spec, own.to_xml())
    try:
        return source, models.edits_of(model, source)
    except ValueError:  # The files' names differ, or the text has another structure: it then rules.
        return source, {}


def _as_written(spec: mujoco.MjSpec) -> ModelSource | None:
    """All that `spec` says, found without compiling it. None if MuJoCo cannot write that."""
    own = spec.copy()
    own.compiler.savecompiled = False
    with tempfile.TemporaryDirectory() as folder, all_digits():
        try:
            own.to_file(str(path := Path(folder, "model.xml")))  # Unlike `to_xml`, this does not compile.
            return _source(spec, path.read_text("utf-8"))
        except (ValueError, OSError, mujoco.FatalError):
            return None


def _source(spec: mujoco.MjSpec, text: str) -> ModelSource:
    return mjcf.read_model(Path(spec.modelfiledir or ".", "model.xml").absolute(), text, spec.assets)


@saves("mujoco.MjSpec", costly=True)
def _reduce_spec(spec: mujoco.MjSpec) -> Reduction:
    return saved_spec, (_compiled(spec)[0],)


def saved_spec(source: ModelSource) -> mujoco.MjSpec:
    """A saved `MjSpec`, with all its files in memory."""
    spec = mujoco.MjSpec.from_string(source.xml)
    spec.assets = dict(source.files)
    return spec
