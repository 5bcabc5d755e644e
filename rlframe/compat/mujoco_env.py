"""rllab's MujocoEnv."""

import copy
import functools
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rlframe.compat import dialect, fork
from rlframe.compat.columns import plain
from rlframe.compat.views import DataView, ModelView
from rlframe.core.checks import Array, finite_array
from rlframe.core.extras import require
from rlframe.core.randomness import GlobalStream
from rlframe.engine import mujoco_env as base
from rlframe.physics import state
from rlframe.physics.locate import ASSETS, find_model
from rlframe.physics.mjcf import ModelSource, read_text
from rlframe.rendering.scene import following_camera

MODEL_DIR = str(ASSETS)
BIG = base.BIG


def q_inv(a: Any) -> list[Any]:
    """The inverse of a unit quaternion (w, x, y, z)."""
    return [a[0], -a[1], -a[2], -a[3]]


def q_mult(a: Any, b: Any) -> list[Any]:
    """The Hamilton product of two quaternions (w, x, y, z)."""
    (aw, ax, ay, az), (bw, bx, by, bz) = a, b
    return [
        aw * bw - ax * bx - ay * by - az * bz,
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by + ay * bw + az * bx - ax * bz,
        aw * bz + az * bw + ax * by - ay * bx,
    ]


class Viewer:
    """What `get_viewer` gives. `cam` is the MjvCamera through which the env renders from then on."""

    def __init__(self, env: "MujocoEnv") -> None:
        self.env = env
        self.cam = following_camera(env._sim.model)

    def loop_once(self) -> None:
        self.env.render(mode="human")

    def get_image(self) -> tuple[bytes, int, int]:
        """The pixels from the bottom row up, the width and the height."""
        image = self.env.draw()
        return image[::-1].tobytes(), image.shape[1], image.shape[0]

    def finish(self) -> None:
        self.env.stop_viewer()


def _giving_plain_arrays(method: Callable[..., object]) -> Callable[..., object]:
    """Wrap a subclass's own method that returns an observation."""

    @functools.wraps(method)
    def observing(self: "MujocoEnv", /, *args: object, **kwargs: object) -> object:
        return self._plain(method(self, *args, **kwargs))

    return observing


class MujocoEnv(base.MujocoEnv):
    """Draws from the global `np.random` until it is seeded, so that workers made by pickling one env differ."""

    rng: Any = GlobalStream()
    viewer: Viewer | None = None
    _transient = ("viewer",)
    _fork_robots: tuple[str, ...] = ()  # The modules in which a fork's robot took the place of ours, when it was made.
    _plain = staticmethod(plain)  # Saved bytecode calls this, so its name stays.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in ("reset", "get_current_obs"):
            if isinstance(own := vars(cls).get(name), types.FunctionType):
                setattr(cls, name, _giving_plain_arrays(own))

    def __init__(
        self, action_noise: float = 0.0, file_path: Any = None, template_args: Any = None, **kwargs: Any
    ) -> None:
        self._template_args = template_args
        if robots := fork.robots_among_bases(type(self)):
            self._fork_robots = robots
        super().__init__(file_path, action_noise=action_noise, **kwargs)
        data = self._sim.data
        self.init_qpos, self.init_qvel = self.init_qpos[:, None], self.init_qvel[:, None]
        self.init_qacc, self.init_ctrl = np.zeros_like(self.init_qvel), np.zeros((len(data.ctrl), 1))
        self.qpos_dim, self.qvel_dim, self.ctrl_dim = len(data.qpos), len(data.qvel), len(data.ctrl)
        self.current_com, self.dcom = data.subtree_com[0].copy(), np.zeros(3)
        self.reset()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        fork.reconcile(self, self._fork_robots)

    @property
    def model(self) -> Any:
        return ModelView(self._sim, "model")

    @model.setter
    def model(self, model: Any) -> None:
        self._sim.model = getattr(model, "raw", model)

    @property
    def data(self) -> Any:
        return DataView(self._sim, "data")

    @data.setter
    def data(self, data: Any) -> None:
        self._sim.data = getattr(data, "raw", data)

    @property
    def _state(self) -> Array:
        return np.concatenate([self._sim.data.qpos, self._sim.data.qvel])

    @property
    def _full_state(self) -> Array:
        return np.concatenate([self._state, self._sim.data.qacc, self._sim.data.ctrl])

    def reset(self, init_state: Any = None, **kwargs: Any) -> Array:
        if self._engine_plan.new_episode:
            self.new_episode(self.rng)
        for name in self._engine_plan.per_member:  # Other keywords, such as MAML's reset_args, are for subclasses.
            if name in kwargs:
                is_array = isinstance(getattr(self, name, None), np.ndarray)
                setattr(self, name, np.array(kwargs[name]) if is_array else copy.copy(kwargs[name]))
        self.reset_mujoco(init_state)
        state.refresh(self._sim.model, self._sim.data)
        self.current_com, self.dcom = self._sim.data.subtree_com[0].copy(), np.zeros(3)
        return plain(self.get_current_obs())

    def reset_mujoco(self, init_state: Any = None) -> None:
        """Set qpos, qvel, qacc and ctrl: at random, or from a `_full_state` or a `_state`."""
        data = self._sim.data
        fields, rest = (data.qpos, data.qvel, data.qacc, data.ctrl), (self.init_qacc, self.init_ctrl)
        if init_state is None:
            init_state = np.concatenate(self.initial_state(self.rng))
        if np.size(init_state) == len(self._state):
            init_state = np.concatenate([init_state, *rest], axis=None)
        ends = np.cumsum([len(field) for field in fields])
        values = finite_array("init_state", np.ravel(init_state), (int(ends[-1]),))
        for field, part in zip(fields, np.split(values, ends[:-1]), strict=True):
            field[:] = part
        data.qacc_warmstart[:] = 0

    def forward_dynamics(self, action: Any) -> None:
        super().forward_dynamics(action)
        com = self._sim.data.subtree_com[0].copy()
        self.current_com, self.dcom = com, com - self.current_com

    def observe(self, data: Any) -> Array:
        distances = self._sim.model.geom_margin.copy()
        for geoms in data.contact.geom.T:
            np.minimum.at(distances, geoms[geoms >= 0], data.contact.dist[geoms >= 0])
        forces = data.qfrc_actuator, data.cfrc_ext, data.qfrc_constraint
        return np.concatenate([data.qpos, data.qvel, data.cinert, data.cvel, *forces, distances, self.dcom], axis=None)

    def get_param_values(self) -> None:
        """Does nothing: a pickle holds the whole env."""

    def set_param_values(self, params: Any) -> None:
        """Does nothing."""

    def release(self) -> None:
        """Does nothing: the model is freed with the env."""

    def get_viewer(self, *args: Any, **kwargs: Any) -> Viewer:
        self.viewer = self.viewer or Viewer(self)
        return self.viewer

    start_viewer = get_viewer

    def stop_viewer(self) -> None:
        self.viewer = None
        base.MujocoEnv.close(self)

    def render(self, close: Any = False, mode: str = "human", **options: Any) -> Array | None:  # type: ignore[override]
        if isinstance(close, str):
            close, mode = False, close
        return self.stop_viewer() if close else super().render(mode, **options)  # type: ignore[func-returns-value]

    def draw(self, width: int = 480, height: int = 360, camera: Any = None) -> Array:
        return super().draw(width, height, self.viewer.cam if self.viewer and camera is None else camera)

    def _checked_action(self, action: Any) -> Array:
        return super()._checked_action(np.ravel(action))

    def _end_if_diverged(self, result: Any, divergences_before: int) -> Any:
        if isinstance(result, tuple) and result:  # What a subclass's own `step` has returned.
            result = tuple.__new__(type(result), (plain(result[0]), *result[1:]))
        return super()._end_if_diverged(result, divergences_before)

    def _read_model(self, file_path: Any) -> ModelSource:
        path, text = self._find_model(file_path), None
        if path.suffix == ".mako":
            lookup = require("mako.lookup", "compat").TemplateLookup([str(path.parent)])
            template = require("mako.template", "compat").Template(read_text(path), lookup=lookup)
            text = template.render(opts={} if self._template_args is None else self._template_args)
        return dialect.read_any_dialect(path, text)

    def _find_model(self, file_path: Any) -> Path:
        """The user's own file, or else the fork's, or else ours."""
        name = str(self.FILE if file_path is None else file_path)
        spellings = name, f"{name}.mako", name.removesuffix(".mako"), f"{name}.xml"
        places = (folder / spelling for folder in (fork.model_folder(), ASSETS) for spelling in spellings)
        in_folders = next((place for place in places if place.is_file()), None)
        try:
            found = find_model(self, file_path)
        except FileNotFoundError:
            if in_folders is None:
                raise
            return in_folders
        return in_folders if in_folders and found == ASSETS / name else found
