"""A model and its data, which pickle as the model's source, its edited fields and the state."""

import functools
import itertools
import math
from typing import Any

import mujoco
import numpy as np

from rlframe.physics import models, savers
from rlframe.physics.mjcf import ModelSource
from rlframe.rendering.scene import Renderer
from rlframe.serializable import SaveError, Serializable, lend
from rlframe.serializable.table import Reduction, saves

MAX_SANE = 1e6  # A position or velocity beyond this has diverged. MuJoCo itself lets far larger ones pass.
INSTABILITY_WARNINGS = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADCTRL) + 1)


class Simulation(Serializable):
    """`source` compiled. Pickles as the source, the edited model fields and the state."""

    _transient = ("_renderer", "_counters")
    _counters: tuple[Any, Any] = (None, None)  # An MjData and a view of its warning counters, which is slow to make.
    _renderer: Renderer | None = None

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

    def has_diverged(self) -> bool:
        """Whether the state is far too large, or MuJoCo has found it so and has silently reset it."""
        data = self.data
        if self._counters[0] is not data:
            self._counters = data, data.warning.number[INSTABILITY_WARNINGS]
        return any(self._counters[1].tolist()) or not is_sane(data.qpos, data.qvel)

    def draw(self, width: int, height: int, camera: Any) -> np.ndarray:
        if self._renderer is None or self._renderer.model is not self.model:
            self._renderer = Renderer(self.model)
        return self._renderer.draw(self.data, width, height, camera)

    def close(self) -> None:
        self._renderer = None

    def reduce_part(self, part: object) -> Reduction | None:
        """How the model and the data are saved, whoever holds them."""
        if part is self.model:
            return self._reduce_model()
        return savers.reduce_data(self.model, part) if part is self.data else None

    def _reduce_model(self) -> Reduction:
        try:
            return saved_model, (self.source, models.find_edits(self.model, models.pristine(self.source)))
        except ValueError as error:
            raise SaveError(
                f"the env's model is not the one compiled from {self.source.name} ({error}). "
                "Change models with env.load_model(path), which keeps the source."
            ) from None


def is_sane(qpos: np.ndarray, qvel: np.ndarray) -> bool:
    """False if the state is not finite, or far too large."""
    return math.hypot(*qpos.tolist(), *qvel.tolist()) < MAX_SANE


def saved_model(source: ModelSource, edits: dict[str, Any]) -> Any:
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
