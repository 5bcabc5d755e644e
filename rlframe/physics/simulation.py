"""A model and its data, which pickle as the model's source, its edited fields and the state."""

import functools
import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from rlframe.physics import models, savers, state
from rlframe.physics.callbacks import callbacks_suspended
from rlframe.physics.internals import unprofiled
from rlframe.physics.mjcf import ModelSource
from rlframe.physics.protocol import Controls, Divergence, Rules, is_sane
from rlframe.physics.snapshots import constant_inputs_of, set_field
from rlframe.rendering.scene import Ball, Renderer
from rlframe.serializable import SaveError, Serializable, lend
from rlframe.serializable.table import Reduction, saves

INSTABILITY_WARNINGS = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADCTRL) + 1)
_NO_WARNINGS = bytes(4 * (INSTABILITY_WARNINGS.stop - INSTABILITY_WARNINGS.start))
_TELLING_FIELDS = ("xpos", "xquat", "geom_xpos", "site_xpos", "cvel", "qacc", "cfrc_ext", "subtree_com", "sensordata")


class Simulation(Serializable):
    """`source` compiled: the physics of one env. Pickles as the source, the edited model fields and the state."""

    _transient = ("_renderer", "_arrays", "_constants_for", "_ranges", "before_hooks")
    _ranges: tuple[Any, ...] = (None,)
    _arrays: tuple[Any, ...] = (None,)  # An MjData and the fields that each step needs, which are slow to look up.
    _constants_for: list[object] | None = None  # The values from which the model's constants were last derived.
    _renderer: Renderer | None = None
    before_hooks: list[bytes] | None = None  # While the hooks of a reset run: see engine/lost_writes.py.

    def __init__(self, source: ModelSource) -> None:
        self.source = source
        self.model = models.compile_model(source)
        self.data = models.make_data(self.model)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if isinstance(value, mujoco.MjModel | mujoco.MjData):
            self._lend(value)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        super().__setstate__(saved)
        self._lend(self.model)
        self._lend(self.data)

    def _lend(self, part: mujoco.MjModel | mujoco.MjData) -> None:
        lend(self, part)
        savers.track(part)

    def advance(self, controls: Controls, substeps: int, rules: Rules) -> Divergence | None:
        """Apply `controls` for `substeps` steps. If the simulation diverges, it must then be restarted."""
        model, data = self.model, self.data
        _, qpos, qvel, ctrl, warnings = self._arrays if self._arrays[0] is data else self._look_up_arrays()
        if rules.constant_inputs:
            self.update_constants(rules)
        before = qpos.tobytes(), qvel.tobytes()
        if callable(controls):
            for left in reversed(range(substeps)):
                with unprofiled:
                    state.refresh(model, data)
                ctrl[...] = controls()
                if left:
                    with unprofiled:
                        mujoco.mj_step(model, data)
            substeps = 1
        else:
            ctrl[...] = controls
        with unprofiled:
            if rules.has_dynamics:
                mujoco.mj_step(model, data, substeps)
            if warnings.tobytes() != _NO_WARNINGS or not is_sane(qpos, qvel):
                return Divergence(True, *map(np.frombuffer, before))
            if rules.refreshes or not rules.has_dynamics:
                mujoco.mj_forward(model, data)
            mujoco.mj_rnePostConstraint(model, data)
            mujoco.mj_subtreeVel(model, data)
        return None

    def restart(self, qpos: np.ndarray, qvel: np.ndarray, rules: Rules) -> None:
        """Start afresh from this state, at time zero and with a cold solver."""
        model, data = self.model, self.data
        self.update_constants(rules)
        mujoco.mj_resetData(model, data)
        arrays = self._arrays if self._arrays[0] is data else self._look_up_arrays()
        arrays[1][:], arrays[2][:] = qpos, qvel
        if rules.keyframe is not None:
            for name, value in models.keyframe_fields(model, rules.keyframe).items():
                getattr(data, name)[...] = value
        self.settle(rules)

    def settle(self, rules: Rules, data: mujoco.MjData | None = None) -> None:
        """Compute the derived fields as a reset does. Without refreshes `cfrc_ext` stays zero, as in Gymnasium."""
        data = data or self.data
        with unprofiled:
            mujoco.mj_forward(self.model, data)
            if rules.refreshes or not rules.has_dynamics:
                mujoco.mj_rnePostConstraint(self.model, data)
            mujoco.mj_subtreeVel(self.model, data)

    def is_settled(self, rules: Rules, row: dict[str, np.ndarray]) -> bool:
        """Whether the derived fields are those that `settle` would give for the state `row`."""
        self.update_constants(rules)
        scratch = models.scratch_data(self.model)
        mujoco.mj_resetData(self.model, scratch)
        state.write_row(scratch, row)
        self.settle(rules, scratch)
        return all(getattr(scratch, name).tobytes() == getattr(self.data, name).tobytes() for name in _TELLING_FIELDS)

    def controls_shape(self) -> tuple[int, ...]:
        """That of `data.ctrl`."""
        return (self._arrays if self._arrays[0] is self.data else self._look_up_arrays())[3].shape

    def control_range(self) -> tuple[np.ndarray, ...]:
        """Views of the actuators' least and greatest controls."""
        if self._ranges[0] is not self.model:
            self._ranges = self.model, tuple(self.model.actuator_ctrlrange.T)
        return self._ranges[1]

    def has_diverged(self) -> bool:
        """Whether the state is far too large, or MuJoCo has found it so and has silently reset it."""
        _, qpos, qvel, _, warnings = self._arrays if self._arrays[0] is self.data else self._look_up_arrays()
        return warnings.tobytes() != _NO_WARNINGS or not is_sane(qpos, qvel)

    def _look_up_arrays(self) -> tuple[Any, ...]:
        data = self.data
        self._arrays = data, data.qpos, data.qvel, data.ctrl, data.warning.number[INSTABILITY_WARNINGS]
        return self._arrays

    def fields(self, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Copies of some of the model's `field_names`."""
        return {name: np.array(operator.attrgetter(name)(self.model)) for name in names}

    def set_fields(self, values: Mapping[str, np.ndarray]) -> None:
        """Write fields of the model. Its constants count as out of date."""
        for name, value in values.items():
            set_field(self.model, name, value)
        vars(self)["_constants_for"] = None

    def update_constants(self, rules: Rules) -> None:
        """If `rules` let any field vary that constants follow from, keep those up to date. `data` stays as it is."""
        if rules.constant_inputs and constant_inputs_of(self.model) != self._constants_for:
            stat = self.model.stat
            view = stat.extent, stat.meansize, stat.center.copy()  # A model may set these, for its pictures.
            with unprofiled, callbacks_suspended():
                mujoco.mj_setConst(self.model, models.scratch_data(self.model))
            stat.extent, stat.meansize, stat.center = view
            self._constants_for = constant_inputs_of(self.model)

    def draw(
        self, width: int, height: int, camera: Any, flags: Mapping[int, bool] | None = None, balls: Sequence[Ball] = ()
    ) -> np.ndarray:
        if self._renderer is None or self._renderer.model is not self.model:
            self._renderer = Renderer(self.model)
        for flag, value in (flags or {}).items():
            self._renderer.options.flags[flag] = value
        return self._renderer.draw(self.data, width, height, camera, balls)

    def close(self) -> None:
        self._renderer = None

    def reduce_part(self, part: object) -> Reduction | None:
        """How the model and the data are saved, whoever holds them."""
        if part is self.model:
            return self._reduce_model()
        return savers.reduce_data(self.model, part) if part is self.data else None

    def _reduce_model(self) -> Reduction:
        try:
            return saved_model, (self.source, models.edits_of(self.model, self.source))
        except ValueError as error:
            raise SaveError(
                f"the env's model is not the one compiled from {self.source.name} ({error}). "
                "Change models with env.load_model(path), which keeps the source."
            ) from None


def saved_model(source: ModelSource, edits: models.Edits) -> mujoco.MjModel:
    model = models.compile_model(source)
    models.apply_edits(model, edits)
    return model


@saves("rlframe.ModelSource", everywhere=False)
def _reduce_source(source: ModelSource) -> Reduction | None:
    """With all its files in one string, which a run's checkpoints then share, however small each file is."""
    if len(source.files) < 2:
        return None
    sizes = [(name, len(content)) for name, content in source.files]
    return saved_source, (source.name, source.xml, sizes, _joined_files(source))


@functools.lru_cache(maxsize=2)  # The members of a batch then hand the pickler the same string.
def _joined_files(source: ModelSource) -> bytes:
    return b"".join(content for _, content in source.files)


def saved_source(name: str, xml: str, sizes: list[tuple[str, int]], joined: bytes) -> ModelSource:
    """A model's source, from its files' names and sizes and their joined contents."""
    spans = itertools.pairwise([0, *itertools.accumulate(size for _, size in sizes)])
    return ModelSource(name, xml, tuple((file, joined[a:b]) for (file, _), (a, b) in zip(sizes, spans, strict=True)))
