"""What mazes and gathering share: a robot among walls, with sensors that fan out around its heading."""

import contextvars
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar

import mujoco
import numpy as np

from rlframe.core.aliases import Bools, Numbers, Observation
from rlframe.core.checks import Array, count, positive, real, warn
from rlframe.engine.mujoco_env import CameraChoice, Model, MujocoEnv
from rlframe.engine.terms import TORSO, Physics
from rlframe.physics.simulation import Simulation
from rlframe.serializable.arguments import inherited

CAMERA = "overhead"
WALL_COLOUR = "0.82 0.84 0.88 1"

T = TypeVar("T")

# The arena whose robot's hook is running. Not an attribute, because a native batch forbids hooks to write those.
_as_robot = contextvars.ContextVar["Arena | None"]("as_robot", default=None)


class Arena(MujocoEnv):
    """Stands before a robot's class in a list of bases, and adds `scenery` to that robot's model."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _check_uses_hooks(cls)
        cls.per_member = tuple(sorted(inherited(cls, "per_member")))  # The robot's are needed too.

    def __init__(
        self, n_bins: int, sensor_range: float, sensor_span: float, coef_inner_rew: float, **kwargs: Any
    ) -> None:
        self.n_bins = count("n_bins", n_bins)
        self.sensor_range = positive("sensor_range", sensor_range)
        self.sensor_span = positive("sensor_span", real("sensor_span", sensor_span, 0, 2 * math.pi + 1e-2))
        self.coef_inner_rew = real("coef_inner_rew", coef_inner_rew)
        super().__init__(**kwargs)

    def scenery(self, floor: float) -> str:
        """Return the MJCF elements to add to the world body, for a floor at the height `floor`."""
        raise NotImplementedError

    def xy(self, data: Physics) -> Array:
        """Return the robot's (x, y) in the state `data`: the centre of mass of its first body and all below that."""
        return data.subtree_com[..., TORSO, :2]

    def heading(self, data: Physics) -> Array:
        """Return the robot's heading in the state `data`, in radians: the direction of its first body's x axis."""
        return np.arctan2(data.xmat[..., TORSO, 3], data.xmat[..., TORSO, 0])

    def inner_reward(self, data: Physics, action: Array) -> Numbers:
        """Return `coef_inner_rew` times the robot's own reward, for the `action` that has led to the state `data`."""
        total: Any = 0.0
        for term in self._ask_robot(super().reward_terms, data, action).values():
            total = total + term
        return self.coef_inner_rew * total

    def robot_is_done(self, data: Physics) -> Bools:
        """Return whether the robot's own episode ends in the state `data`, as when it has fallen."""
        return self._ask_robot(super().is_done, data)

    def is_finished(self, data: Physics) -> Bools:
        """Return whether the arena ends the episode in the state `data`: at a goal, or with no object left."""
        raise NotImplementedError

    def sensed_distances(self, data: Physics) -> Array:
        """Return the distance behind each reading in the state `data`. It is infinite where there is nothing."""
        raise NotImplementedError

    def is_done(self, data: Physics) -> Bools:
        own = self.robot_is_done(data)
        return own if _as_robot.get() is self else np.logical_or(self.is_finished(data), own)

    def observe(self, data: Physics) -> Observation:
        """Hook: return the robot's observation of the state `data`, followed by the sensors' readings.

        A reading falls from 1 to 0 as the distance rises to `sensor_range`. A robot that observes a dict gets them
        under the key "readings".
        """
        own = self._ask_robot(super().observe, data)
        if _as_robot.get() is self:
            return own
        readings = np.maximum(1 - self.sensed_distances(data) / self.sensor_range, 0)
        return {**own, "readings": readings} if isinstance(own, dict) else np.concatenate([own, readings], axis=-1)

    def draw(self, width: int = 480, height: int = 360, camera: CameraChoice = None) -> Array:
        """Return an RGB picture of `width` by `height` pixels. Without `camera`, it shows the arena from above."""
        return super().draw(width, height, CAMERA if camera is None else camera)

    def _ask_robot(self, hook: Callable[..., T], *args: object) -> T:
        """Run the robot's `hook`. In it `self.is_done` and `self.observe` are the robot's, so a goal is no fall."""
        token = _as_robot.set(self)
        try:
            return hook(*args)
        finally:
            _as_robot.reset(token)

    def _simulation_of(self, model: Model | None) -> Simulation:
        robot = super()._simulation_of(model)
        if not robot.source.is_mjcf:
            raise ValueError(f"{type(self).__name__} adds walls to MJCF, and {robot.source.name} is not that")
        moves = robot.model.body_weldid[robot.model.geom_bodyid] != 0
        if not ((robot.model.geom_contype | robot.model.geom_conaffinity)[moves] & 1).any():
            warn(f"The robot of {type(self).__name__} passes through walls: none of its geoms has contype 1.")
        is_floor = (robot.model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & (robot.model.geom_bodyid == 0)
        floor = float(robot.model.geom_pos[is_floor][0, 2]) if is_floor.any() else 0.0
        return Simulation(robot.source.extended(f"<worldbody>{self.scenery(floor)}</worldbody>"))


def _check_uses_hooks(arena: type[Arena]) -> None:
    """Refuse a robot with a method in rllab's style, which would leave out the arena's hooks."""
    after = arena.__mro__[arena.__mro__.index(Arena) + 1 :]
    for robot in (base for base in after if base not in MujocoEnv.__mro__):
        own = [name for name in ("step", "get_current_obs") if name in vars(robot)]
        code = getattr(inspect.unwrap(vars(robot).get("reset", object)), "__code__", None)
        if code and arena.new_episode is not MujocoEnv.new_episode and not {"reset", "new_episode"} & {*code.co_names}:
            own.append("reset")
        if own:
            raise TypeError(
                f"{arena.__name__} adds its readings and rewards through hooks, which {robot.__name__} would skip in "
                f"its own {' and '.join(own)}. Write the robot with observe, reward_terms, is_done and initial_state."
            )


def box(name: str, centre: tuple[float, ...], size: tuple[float, ...], colour: str = "") -> str:
    """A wall of these full lengths, in MJCF. With a `colour` it is only drawn."""
    place, half = " ".join(map(repr, map(float, centre))), " ".join(repr(float(length) / 2) for length in size)
    solid = int(not colour)
    return (
        f'<geom name="{name}" type="box" pos="{place}" size="{half}" rgba="{colour or WALL_COLOUR}" '
        f'contype="{solid}" conaffinity="{solid}"/>'
    )


def overhead_camera(x: float, y: float, width: float) -> str:
    """A camera that sees all of a square of this `width` around (x, y), in MJCF."""
    return f'<camera name="{CAMERA}" pos="{x} {y - 0.3 * width} {1.35 * width}" xyaxes="1 0 0 0 1.35 0.3" fovy="45"/>'
