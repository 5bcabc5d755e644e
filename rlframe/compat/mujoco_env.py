"""rllab's MujocoEnv."""

import copy
import functools
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from rlframe.compat import dialect, fork
from rlframe.compat.columns import plain
from rlframe.compat.views import DataView, ModelView
from rlframe.core.aliases import Integer
from rlframe.core.checks import Array, finite_array, warn
from rlframe.core.extras import require
from rlframe.core.randomness import GlobalStream
from rlframe.engine import mujoco_env as base
from rlframe.engine.mujoco_env import CameraChoice, Model
from rlframe.physics import state
from rlframe.physics.locate import ASSETS, find_model
from rlframe.physics.mjcf import ModelSource, read_text
from rlframe.rendering.scene import following_camera

MODEL_DIR = str(ASSETS)
BIG = base.BIG


class Keywords(TypedDict, total=False):
    """The keywords that rllab's `MujocoEnv` passes on to ours."""

    frame_skip: int | None
    seed: Integer | None
    keyframe: str | None


class AllKeywords(base.MujocoKeywords, total=False):
    """All keywords of rllab's `MujocoEnv`."""

    template_args: Mapping[str, object] | None


class DrawOptions(TypedDict, total=False):
    """The keywords of `draw`."""

    width: int
    height: int
    camera: CameraChoice


def q_inv(a: Sequence[float] | Array) -> list[float]:
    """Return the inverse of the unit quaternion `a`. Both are in the order (w, x, y, z)."""
    return [a[0], -a[1], -a[2], -a[3]]


def q_mult(a: Sequence[float] | Array, b: Sequence[float] | Array) -> list[float]:
    """Return the Hamilton product of the quaternions `a` and `b`. All are in the order (w, x, y, z)."""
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
        """Show the env's present state in a window."""
        self.env.render(mode="human")

    def get_image(self) -> tuple[bytes, int, int]:
        """Return the bytes of the RGB pixels from the bottom row up, the width and the height."""
        image = self.env.draw()
        return image[::-1].tobytes(), image.shape[1], image.shape[0]

    def finish(self) -> None:
        """Close the window, as the env's `stop_viewer` does."""
        self.env.stop_viewer()


def _giving_plain_arrays(method: Callable[..., object]) -> Callable[..., object]:
    """Wrap a subclass's own method that returns an observation."""

    @functools.wraps(method)
    def observing(self: "MujocoEnv", /, *args: object, **kwargs: object) -> object:
        return self._plain(method(self, *args, **kwargs))

    return observing


def _model_in(name: str, *folders: Path | None) -> Path | None:
    """The model `name`, or its template, in the first of `folders` that has it."""
    spellings = name, f"{name}.mako", name.removesuffix(".mako"), f"{name}.xml"
    places = (folder / spelling for folder in folders if folder for spelling in spellings)
    return next((place for place in places if place.is_file()), None)


class MujocoEnv(base.MujocoEnv):
    """rllab's `MujocoEnv`, for subclasses that were written for it. Its constructor ends with `self.reset()`.

    It draws from the global `np.random` until it is seeded, so that workers made by pickling one env differ.

    Args:
        action_noise: The standard deviation of noise on the controls, as a share of half their range.
        file_path: The model, in place of `FILE`. It may be a `.mako` template, or a model for MuJoCo 1.31.
        template_args: What a `.mako` template gets as `opts`.
        **kwargs: `frame_skip`, `seed` and `keyframe`, as in `rlframe.MujocoEnv`.
    """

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
        self,
        action_noise: float = 0.0,
        file_path: Model | None = None,
        template_args: Mapping[str, object] | None = None,
        **kwargs: Unpack[Keywords],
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
    def model(self) -> ModelView:
        """The model as a `ModelView`, whose arrays are read-only copies. `model.raw` is today's `MjModel`."""
        return ModelView(self._sim, "model")

    @model.setter
    def model(self, model: Any) -> None:
        self._sim.model = getattr(model, "raw", model)

    @property  # type: ignore[override]
    def data(self) -> DataView:
        """The state as a `DataView`, whose arrays are read-only copies. `data.raw` is today's `MjData`."""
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

    def reset(self, init_state: ArrayLike | None = None, **kwargs: object) -> Array:
        """Start an episode.

        Args:
            init_state: The state to start from, as `reset_mujoco` takes it. None draws one.
            **kwargs: Values for the attributes that `per_member` lists. Other keywords are ignored.

        Returns:
            The first observation.
        """
        if self._declared.new_episode:
            self.new_episode(self.rng)
        for name in self._declared.per_member:  # Other keywords, such as MAML's reset_args, are for subclasses.
            if name in kwargs:
                is_array = isinstance(getattr(self, name, None), np.ndarray)
                setattr(self, name, np.array(kwargs[name]) if is_array else copy.copy(kwargs[name]))
        self.reset_mujoco(init_state)
        state.refresh(self._sim.model, self._sim.data)
        self.current_com, self.dcom = self._sim.data.subtree_com[0].copy(), np.zeros(3)
        return plain(self.get_current_obs())

    def reset_mujoco(self, init_state: ArrayLike | None = None) -> None:
        """Set `qpos`, `qvel`, `qacc` and `ctrl`. `reset` calls this, and a subclass may override it.

        Args:
            init_state: Those four joined into one array, or only the first two, in which case `init_qacc` and
                `init_ctrl` give the others. None draws the first two from `initial_state`.
        """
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

    def forward_dynamics(self, action: ArrayLike) -> None:
        super().forward_dynamics(action)
        com = self._sim.data.subtree_com[0].copy()
        self.current_com, self.dcom = com, com - self.current_com

    def observe(self, data: Any) -> Array:
        """Compute rllab's long default observation.

        Args:
            data: The simulation's state.

        Returns:
            One flat array of `qpos`, `qvel`, `cinert`, `cvel`, `qfrc_actuator`, `cfrc_ext`, `qfrc_constraint`, each
            geom's distance to its nearest contact, and the last movement of the centre of mass.
        """
        distances = self._sim.model.geom_margin.copy()
        for geoms in data.contact.geom.T:
            np.minimum.at(distances, geoms[geoms >= 0], data.contact.dist[geoms >= 0])
        forces = data.qfrc_actuator, data.cfrc_ext, data.qfrc_constraint
        return np.concatenate([data.qpos, data.qvel, data.cinert, data.cvel, *forces, distances, self.dcom], axis=None)

    def get_param_values(self) -> None:
        """Do nothing and return None. rllab's samplers call this, but a pickle holds the whole env."""

    def set_param_values(self, params: object) -> None:
        """Do nothing with `params`. rllab's samplers call this, but a pickle holds the whole env."""

    def release(self) -> None:
        """Do nothing, since the model is freed with the env."""

    def get_viewer(self, *args: object, **kwargs: object) -> Viewer:
        """Give the env's viewer, which is made on the first call. `start_viewer` is another name for this.

        Args:
            *args: Ignored.
            **kwargs: Ignored.

        Returns:
            The viewer. From then on the env is drawn through its camera, `viewer.cam`.
        """
        self.viewer = self.viewer or Viewer(self)
        return self.viewer

    start_viewer = get_viewer

    def stop_viewer(self) -> None:
        """Forget the viewer, and free the window and the renderer."""
        self.viewer = None
        base.MujocoEnv.close(self)

    def render(self, close: bool | str = False, mode: str = "human", **options: Unpack[DrawOptions]) -> Array | None:  # type: ignore[override]
        """Show the env in a window, as rllab did by default, or draw an image of it.

        Args:
            close: If true, close the window instead. A string here is taken as the `mode`.
            mode: `"human"` for the window, or `"rgb_array"` for an image.
            **options: `width`, `height` and `camera`, as `draw` takes them.

        Returns:
            The image for `"rgb_array"`, and otherwise None.
        """
        if isinstance(close, str):
            return super().render(close, **options)
        return self.stop_viewer() if close else super().render(mode, **options)  # type: ignore[func-returns-value]

    def draw(self, width: int = 480, height: int = 360, camera: CameraChoice = None) -> Array:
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
        """The file in an assigned `MODEL_DIR`, or else the user's own, or else the fork's, or else ours."""
        name = str(self.FILE if file_path is None else file_path)
        if (assigned := fork.assigned_models) and file_path is None and (found := _model_in(name, assigned)):
            return found
        found = self._find_own_model(name, file_path)
        if assigned and file_path is None and found.parent in (fork.model_folder(), ASSETS):
            warn(f"MODEL_DIR is {assigned}, which has no {name}, so {found} is used.")
        return found

    def _find_own_model(self, name: str, file_path: Model | None) -> Path:
        in_folders = _model_in(name, fork.assigned_models, fork.model_folder(), ASSETS)
        try:
            found = find_model(self, file_path)
        except FileNotFoundError:
            if in_folders is None:
                raise
            return in_folders
        return in_folders if in_folders and found == ASSETS / name else found
