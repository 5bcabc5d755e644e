"""rllab's gathering: apples to collect, and bombs to avoid."""

import itertools
import math
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np

from rlframe.core.aliases import Bools, Terms
from rlframe.core.checks import Array, count, positive, real
from rlframe.engine.mujoco_env import CameraChoice, MujocoKeywords
from rlframe.engine.terms import Physics
from rlframe.rendering.scene import Ball
from rlframe.tasks.rllab.ant import AntEnv
from rlframe.tasks.rllab.arena import CAMERA, Arena, box, overhead_camera
from rlframe.tasks.rllab.point import PointEnv
from rlframe.tasks.rllab.swimmer import SwimmerEnv

APPLE_COLOUR, BOMB_COLOUR = (0.2, 0.75, 0.35, 1.0), (0.85, 0.15, 0.15, 1.0)
OBJECT_RADIUS = 0.35  # Only for pictures.


class Gather(Arena):
    """Puts a robot among apples to collect and bombs to avoid: `class MyGather(rlframe.Gather, MyRobot)`.

    The robot observes what it did before, then `n_bins` readings of apples, and then as many of bombs. An episode ends
    when no object is left, or when the robot's own does.

    Args:
        n_apples: How many objects pay 1.
        n_bombs: How many objects cost 1.
        activity_range: The objects lie within this of the origin in x and y. The walls stand 1 farther out.
        robot_object_spacing: No object starts nearer than this to the origin.
        catch_range: An object that is nearer than this to the robot is caught.
        n_bins: The number of sectors that are sensed. Each gives a reading of its nearest apple, and one of its nearest
            bomb.
        sensor_range: The distance at which a reading has fallen to 0.
        sensor_span: The angle that the sectors cover around the robot's heading, in radians.
        coef_inner_rew: The weight of the robot's own reward.
        dying_cost: The reward of a step on which the robot's own episode ends.
        **kwargs: The robot's keywords, such as `seed`.

    Attributes:
        object_positions: The (x, y) of each object, apples first.
        objects_left: Whether each is still there.
    """

    per_member: ClassVar[tuple[str, ...]] = ("object_positions", "objects_left")

    def __init__(
        self,
        n_apples: int = 8,
        n_bombs: int = 8,
        activity_range: float = 6.0,
        robot_object_spacing: float = 2.0,
        catch_range: float = 1.0,
        n_bins: int = 10,
        sensor_range: float = 6.0,
        sensor_span: float = math.pi,
        coef_inner_rew: float = 0.0,
        dying_cost: float = -10,
        **kwargs: Any,
    ) -> None:
        self.n_apples, self.n_bombs = count("n_apples", n_apples, 0), count("n_bombs", n_bombs, 0)
        self.activity_range = positive("activity_range", real("activity_range", activity_range, 0, 1000))
        self.catch_range, self.dying_cost = real("catch_range", catch_range, 0), real("dying_cost", dying_cost)
        evens = np.arange(2 * math.ceil(-self.activity_range / 2), self.activity_range, 2.0)
        places = np.stack(np.meshgrid(evens, evens), axis=-1).reshape(-1, 2)
        self.places = places[np.hypot(*places.T) >= real("robot_object_spacing", robot_object_spacing, 0)]
        if not 0 < (objects := self.n_apples + self.n_bombs) <= len(self.places):
            raise ValueError(
                f"n_apples + n_bombs must be from 1 to the {len(self.places)} places that activity_range and "
                f"robot_object_spacing leave, got {objects}"
            )
        self.object_positions, self.objects_left = self.places[:objects].copy(), np.ones(objects, bool)
        super().__init__(n_bins, sensor_range, sensor_span, coef_inner_rew, **kwargs)

    def scenery(self, floor: float) -> str:
        middle = self.activity_range + 1
        length, parts = 2 * middle + 1, []
        for side in (-1, 1):
            parts.append(box(f"wall_x{side}", (side * middle, 0, floor + 0.5), (1, length, 1)))
            parts.append(box(f"wall_y{side}", (0, side * middle, floor + 0.5), (length, 1, 1)))
        return "".join(parts) + overhead_camera(0, 0, length)

    def new_episode(self, rng: np.random.Generator) -> None:
        super().new_episode(rng)
        objects = self.n_apples + self.n_bombs
        self.object_positions = self.places[rng.permutation(len(self.places))[:objects]]
        self.objects_left = np.ones(objects, bool)

    def caught(self, data: Physics) -> Array:
        """Return whether the robot catches each object in the state `data`. A fallen robot catches none."""
        is_near = self._offsets(data)[2] < self.catch_range
        return is_near & self.objects_left & np.logical_not(self.robot_is_done(data))[..., None]

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        caught, died = self.caught(data), np.asarray(self.robot_is_done(data))
        return {
            "inner": np.where(died, 0.0, self.inner_reward(data, action)),
            "apples": caught[..., : self.n_apples].sum(axis=-1),
            "bombs": -caught[..., self.n_apples :].sum(axis=-1),
            "dying": np.where(died, self.dying_cost, 0.0),
        }

    def after_reward(self, data: Physics, action: Array) -> None:
        self.objects_left = self.objects_left & ~self.caught(data)
        self._ask_robot(super().after_reward, data, action)

    def sensed_distances(self, data: Physics) -> Array:
        x, y, distances = self._offsets(data)
        bearings = (np.arctan2(y, x) - self.heading(data)[..., None] + math.pi) % (2 * math.pi) - math.pi
        shares = bearings / self.sensor_span + 0.5  # From 0 at the right edge of the view to 1 at the left.
        is_seen = self.objects_left & (shares >= 0) & (shares <= 1)
        bins = np.minimum(np.floor(shares * self.n_bins), self.n_bins - 1)
        bins[..., self.n_apples :] += self.n_bins
        nearest = np.full((*distances.shape[:-1], 2 * self.n_bins), np.inf)
        np.minimum.at(nearest, (*is_seen.nonzero()[:-1], bins[is_seen].astype(int)), distances[is_seen])
        return nearest

    def is_finished(self, data: Physics) -> Bools:
        return np.asarray(~self.objects_left.any(axis=-1))

    def draw(self, width: int = 480, height: int = 360, camera: CameraChoice = None) -> Array:
        colours = [APPLE_COLOUR] * self.n_apples + [BOMB_COLOUR] * self.n_bombs
        pairs = itertools.compress(zip(self.object_positions, colours, strict=True), self.objects_left)
        balls = [Ball((x, y, OBJECT_RADIUS), OBJECT_RADIUS, colour) for (x, y), colour in pairs]
        return self._sim.draw(width, height, CAMERA if camera is None else camera, balls=balls)

    def _offsets(self, data: Physics) -> tuple[Array, Array, Array]:
        """From the robot to each object: along x, along y, and straight."""
        xy = self.xy(data)
        x, y = self.object_positions[..., 0] - xy[..., :1], self.object_positions[..., 1] - xy[..., 1:]
        return x, y, np.sqrt(x * x + y * y)


class GatherKeywords(MujocoKeywords, total=False):
    """For type checkers. `Gather` itself must allow any keyword, since it cannot know its robot's."""

    n_apples: int
    n_bombs: int
    activity_range: float
    robot_object_spacing: float
    catch_range: float
    n_bins: int
    sensor_range: float
    sensor_span: float
    coef_inner_rew: float
    dying_cost: float


class SwimmerGatherKeywords(GatherKeywords, total=False):
    """The keywords of a gathering task, and the swimmer's own."""

    ctrl_cost_coeff: float


class PointGatherEnv(Gather, PointEnv):
    """The point among apples and bombs. It takes the arguments of `Gather`, and the keywords of `PointEnv`."""

    batched = True

    if TYPE_CHECKING:

        def __init__(self, *args: float, **kwargs: Unpack[GatherKeywords]) -> None: ...


class SwimmerGatherEnv(Gather, SwimmerEnv):
    """The swimmer among apples and bombs. It takes the arguments of `Gather`, and the keywords of `SwimmerEnv`."""

    batched = True

    if TYPE_CHECKING:

        def __init__(self, *args: float, **kwargs: Unpack[SwimmerGatherKeywords]) -> None: ...


class AntGatherEnv(Gather, AntEnv):
    """The ant among apples and bombs. It takes the arguments of `Gather`, and the keywords of `AntEnv`."""

    batched = True

    if TYPE_CHECKING:

        def __init__(self, *args: float, **kwargs: Unpack[GatherKeywords]) -> None: ...
