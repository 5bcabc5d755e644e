"""What the eleven tasks share: Gymnasium's model files, keywords, spaces, start and camera."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeAlias, Unpack

import gymnasium
import mujoco
import numpy as np

from rlframe.core.aliases import Bools, Numbers, Terms
from rlframe.core.checks import Array, all_true, count
from rlframe.engine.mujoco_env import CameraChoice, CommonKeywords, Model, MujocoEnv
from rlframe.engine.terms import sum_of_squares
from rlframe.env.base import cached
from rlframe.physics.protocol import Physics
from rlframe.spaces import Box
from rlframe.spaces.base import AnySpace

Range: TypeAlias = tuple[float, float]
"""The least and the greatest value."""

Camera: TypeAlias = Mapping[str, Any] | None
"""Fields of an `MjvCamera`, such as "distance"."""

MODELS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"


class V5Keywords(CommonKeywords, total=False):
    """The keywords that each task passes on to `V5Env`."""

    render_mode: str | None
    width: int
    height: int
    camera_id: int | None
    camera_name: str | None
    max_geom: int
    visual_options: Mapping[int, bool] | None


class V5Env(MujocoEnv):
    """The base of the v5 tasks, whose keywords and defaults are Gymnasium's.

    Like all rlframe's envs they go on past the time limit: `rlframe.make` adds that.

    Args:
        xml_file: The name of one of Gymnasium's models, or your own model. A subclass's `FILE` takes a name's place.
        frame_skip: The number of physics steps in one step.
        default_camera_config: Fields of the `MjvCamera` that `render` uses, unless a camera is named.
        render_mode: Kept for Gymnasium's adapters. `render` takes its own `mode`.
        width: The width of `render`'s pictures, in pixels.
        height: Their height, in pixels.
        camera_id: The number of the model's camera that `render` uses.
        camera_name: Its name, in place of the number. `"track"` follows a robot that runs.
        max_geom: Accepted because Gymnasium takes it. It has no effect.
        visual_options: The flags of `MjvOption` to turn on or off in pictures.
        **kwargs: The other keywords of `MujocoEnv`, such as `seed`.
    """

    time_limit: ClassVar[int] = 1000
    """The steps of an episode under Gymnasium's id."""

    refresh_after_step = False
    reset_noise_scale: float
    _transient = ("_view",)
    _view: mujoco.MjvCamera | None = None
    _normal_velocities: ClassVar[bool] = False  # At a reset. Otherwise they are uniform, as the positions are.

    def __init__(
        self,
        xml_file: Model,
        frame_skip: int,
        default_camera_config: Camera = None,
        *,
        render_mode: str | None = None,
        width: int = 480,
        height: int = 480,
        camera_id: int | None = None,
        camera_name: str | None = None,
        max_geom: int = 1000,
        visual_options: Mapping[int, bool] | None = None,
        **kwargs: Unpack[CommonKeywords],
    ) -> None:
        if camera_id is not None and camera_name is not None:
            raise ValueError(f"Give camera_id or camera_name, not both: got {camera_id} and {camera_name!r}")
        self.render_mode, self.width, self.height = render_mode, count("width", width), count("height", height)
        self.camera_id, self.camera_name = camera_id, camera_name
        self.default_camera_config, self.visual_options = dict(default_camera_config or {}), dict(visual_options or {})
        if isinstance(xml_file, str) and xml_file in os.listdir(MODELS):
            kwargs.setdefault("file_path", None if self.FILE else MODELS / xml_file)
        model = kwargs.pop("file_path", xml_file)
        super().__init__(model, frame_skip=frame_skip, **kwargs)  # type: ignore[misc]  # `file_path` is gone from them.

    @cached
    def action_space(self) -> AnySpace:
        """A `Box` of the actuators' ranges, as float32."""
        return Box(*self._sim.model.actuator_ctrlrange.astype(np.float32).T)

    def position(self, data: Physics) -> Array:
        """Return the place in the state `data` whose velocity is rewarded. Only the tasks that run or swim have one."""
        raise NotImplementedError

    def velocity(self, data: Physics) -> Numbers:
        """Return how fast the task's `position` has moved in the step that has led to the state `data`."""
        return (self.position(data) - self._last_position) / self.dt

    def draw(self, width: int | None = None, height: int | None = None, camera: CameraChoice = None) -> Array:
        """Return an RGB picture. `width`, `height` and `camera` are the constructor's, unless you give them."""
        view = self._camera() if camera is None else camera
        return self._sim.draw(width or self.width, height or self.height, view, self.visual_options)

    def _apply(self, function: Callable[..., object], *args: object) -> object:
        """Through this, a batch's `call` runs a function on each member."""
        return function(self, *args)

    def _position_to_note(self) -> Callable[[Physics], Array] | None:
        return None if type(self).position is V5Env.position else self.position

    def _camera(self) -> int | str | mujoco.MjvCamera:
        if self.camera_name is not None:
            return self.camera_name
        if self.camera_id is not None and self.camera_id >= 0:
            return self.camera_id
        if self._view is None:  # As in Gymnasium, the first frame decides where it looks.
            self._view = view = mujoco.MjvCamera()
            view.lookat, view.distance = np.median(self._sim.data.geom_xpos, axis=0), self._sim.model.stat.extent
            for name, value in self.default_camera_config.items():
                setattr(view, name, value)
        return self._view

    def _adopt_model(self, key: int | None) -> None:
        super()._adopt_model(key)
        if key is None:  # The ant's file has an `init_qpos`, which Gymnasium does not read.
            self.init_qpos = self._sim.model.qpos0.copy()
            MujocoEnv.set_state(self, self.init_qpos, self.init_qvel)

    def _observation_bound(self) -> float:
        return np.inf

    def _start_noise(self, rng: np.random.Generator) -> Array:
        scale, nq, nv = self.reset_noise_scale, len(self.init_qpos), len(self.init_qvel)
        if self._normal_velocities:
            return np.concatenate([rng.uniform(-scale, scale, nq), scale * rng.standard_normal(nv)])
        return rng.uniform(-scale, scale, nq + nv)

    def _perturbed_start(self, noise: Array) -> tuple[Array, Array]:
        nq = len(self.init_qpos)
        return self.init_qpos + noise[..., :nq], self.init_qvel + noise[..., nq:]


def norm(vectors: Array) -> Array:
    """Their lengths, along the last axis."""
    return np.sqrt(sum_of_squares(vectors))


def flat_without_world(field: Array) -> Array:
    """The rows of all bodies but the world, one after the other."""
    return field[..., 1:, :].reshape(*field.shape[:-2], -1)


def between(value: Numbers, bounds: Range) -> Bools:
    """Whether `value` lies strictly within `bounds`."""
    return (bounds[0] < value) & (value < bounds[1])


def all_between(values: Array, bounds: Range) -> Bools:
    """Whether all values in the last axis lie strictly within `bounds`. Mostly those of all members do."""
    if values.ndim == 1:
        return bounds[0] < min(numbers := values.tolist()) and max(numbers) < bounds[1]
    return all_true(inside := between(values, bounds)) or inside.all(axis=-1)


def ground_position(data: Physics) -> Terms:
    """The entries of `info` that say where on the floor the robot's root is."""
    root = data.qpos[..., :2]
    return {"x_position": root.T[0], "y_position": root.T[1], "distance_from_origin": norm(root)}
