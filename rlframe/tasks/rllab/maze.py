"""rllab's mazes."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import mujoco
import numpy as np

from rlframe.core.aliases import Bools, Terms
from rlframe.core.checks import Array, positive, real
from rlframe.engine.mujoco_env import Model, MujocoKeywords
from rlframe.engine.terms import Physics
from rlframe.physics.simulation import Simulation
from rlframe.tasks.rllab import grid
from rlframe.tasks.rllab.ant import AntEnv
from rlframe.tasks.rllab.arena import Arena, box, overhead_camera
from rlframe.tasks.rllab.point import PointEnv
from rlframe.tasks.rllab.swimmer import SwimmerEnv

_CORNERS = "####### #4.#.5# #.....# ##.r.## #.....# #6.#.7# #######"
LAYOUTS = {
    0: "##### #r..# ###.# #g..# #####",
    1: "##### #.r.# #.#.# #.g.# #####",
    3: "####### #g.r.g# #######",
    **{digit: re.sub(r"\d", ".", _CORNERS.replace(str(digit), "g")) for digit in range(4, 8)},
    8: "##### #g..# ###.# #r..# #####",
    9: "##### #..r# #.### #..g# #####",
    10: "##### #..g# #.### #..r# #####",
}
GOAL_COLOUR = "0.2 0.75 0.35 1"
NO_CONTACTS = int(mujoco.mjtDisableBit.mjDSBL_CONTACT)


class Maze(Arena):
    """Puts a robot in a maze: `class MyMaze(rlframe.Maze, MyRobot)`.

    The robot observes what it did before, then `n_bins` readings of walls, and then as many of goals. An episode ends
    in a goal, or when the robot's own does.

    Args:
        n_bins: The number of rays that sense walls and goals.
        sensor_range: The distance at which a reading has fallen to 0.
        sensor_span: The angle that the rays cover around the robot's heading, in radians.
        maze_id: The number of one of rllab's layouts, which is 0, 1, or from 3 to 10.
        maze_height: The walls' height, as a share of a cell's width.
        maze_size_scaling: A cell's width.
        coef_inner_rew: The weight of the robot's own reward.
        goal_rew: The reward for reaching a goal.
        layout: Your own maze, in place of `maze_id`. It is rows of `#` (wall), `.` (free), `g` (goal) and one `r`
            (start), in the order in which y rises.
        **kwargs: The robot's keywords, such as `seed`.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # Only such robots get the hook, because having one changes how actions are checked.
        if not cls.has_dynamics and cls.before_physics is super().before_physics:
            cls.before_physics = Maze._move_unless_into_wall  # type: ignore[method-assign, assignment]

    def __init__(
        self,
        n_bins: int = 20,
        sensor_range: float = 10.0,
        sensor_span: float = math.pi,
        maze_id: int = 0,
        maze_height: float = 0.5,
        maze_size_scaling: float = 2,
        coef_inner_rew: float = 0.0,
        goal_rew: float = 1.0,
        *,
        layout: Sequence[Sequence[str | int]] | None = None,
        **kwargs: Any,
    ) -> None:
        if layout is None and maze_id not in LAYOUTS:
            raise ValueError(f"maze_id must be one of {list(LAYOUTS)}, got {maze_id!r}. For your own, give layout.")
        self.cells, self.start = grid.cells_of(LAYOUTS[maze_id] if layout is None else layout)
        self.maze_height = positive("maze_height", maze_height)
        self.maze_size_scaling = positive("maze_size_scaling", maze_size_scaling)
        self.goal_rew = real("goal_rew", goal_rew)
        super().__init__(n_bins, sensor_range, sensor_span, coef_inner_rew, **kwargs)

    def scenery(self, floor: float) -> str:
        width, height = self.maze_size_scaling, self.maze_size_scaling * self.maze_height
        middle = width * ((np.array(self.cells.shape) - 1) / 2 - self.start)
        parts = [overhead_camera(middle[0], middle[1], width * (max(self.cells.shape) - 2))]
        for column, row in np.argwhere(self.cells):
            (x, y), name = width * ((column, row) - self.start), f"{row - 1}_{column - 1}"
            if self.cells[column, row] == grid.WALL:
                parts.append(box(f"wall_{name}", (x, y, floor + height / 2), (width, width, height)))
            else:
                parts.append(box(f"goal_{name}", (x, y, floor), (width, width, 0.02), GOAL_COLOUR))
        return "".join(parts)

    def in_wall(self, xy: Array) -> Array:
        """Return whether the place `xy` is in a wall. For many places, x and y are on the last axis."""
        return grid.kind_at(self.cells, self._on_grid(xy)) == grid.WALL

    def in_goal(self, xy: Array) -> Array:
        """Return whether the place `xy` is in a goal cell. For many places, x and y are on the last axis."""
        return grid.kind_at(self.cells, self._on_grid(xy)) == grid.GOAL

    def sensed_distances(self, data: Physics) -> Array:
        angles = self.heading(data)[..., None] + self.sensor_span * ((np.arange(self.n_bins) + 0.5) / self.n_bins - 0.5)
        lengths = grid.ray_lengths(self.cells, self._on_grid(self.xy(data)), angles)
        return self.maze_size_scaling * lengths

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        return {"inner": self.inner_reward(data, action), "goal": self.goal_rew * self.in_goal(self.xy(data))}

    def is_finished(self, data: Physics) -> Bools:
        return self.in_goal(self.xy(data))

    def _move_unless_into_wall(self, data: Physics, action: Array) -> Array:
        """`before_physics` for a robot without dynamics, which no contact stops. Its place is `qpos[:2]`.

        The robot moves in `data` by `action`, and is put back if that leads into a wall. Returns its controls.
        """
        before = data.qpos[..., :2].copy()
        controls = super().before_physics(data, action)
        if not self.has_dynamics:  # A script's class is rebuilt in a worker before it gets its attributes.
            data.qpos[..., :2] = np.where(self.in_wall(data.qpos[..., :2])[..., None], before, data.qpos[..., :2])
        return controls

    def _on_grid(self, xy: Array) -> Array:
        return np.asarray(xy) / self.maze_size_scaling + (self.start + 0.5)

    def _simulation_of(self, model: Model | None) -> Simulation:
        sim = super()._simulation_of(model)
        if sim.model.opt.disableflags & NO_CONTACTS:  # As the swimmer's are. Then it touches the walls, and no more.
            sim.model.opt.disableflags &= ~NO_CONTACTS
            others = [not sim.model.geom(index).name.startswith("wall_") for index in range(sim.model.ngeom)]
            sim.model.geom_conaffinity[others] = 0
        return sim


class MazeKeywords(MujocoKeywords, total=False):
    """For type checkers. `Maze` itself must allow any keyword, since it cannot know its robot's."""

    n_bins: int
    sensor_range: float
    sensor_span: float
    maze_id: int
    maze_height: float
    maze_size_scaling: float
    coef_inner_rew: float
    goal_rew: float
    layout: Sequence[Sequence[str | int]] | None


class SwimmerMazeKeywords(MazeKeywords, total=False):
    """The keywords of a maze, and the swimmer's own."""

    ctrl_cost_coeff: float


class PointMazeEnv(Maze, PointEnv):
    """The point in a maze. It takes the arguments of `Maze`, and the keywords of `PointEnv`.

    A move into a wall is undone, but for its turn.
    """

    batched = True

    if TYPE_CHECKING:

        def __init__(self, *args: float, **kwargs: Unpack[MazeKeywords]) -> None: ...


class SwimmerMazeEnv(Maze, SwimmerEnv):
    """The swimmer in a maze. It takes the arguments of `Maze`, and the keywords of `SwimmerEnv`."""

    batched = True

    if TYPE_CHECKING:

        def __init__(self, *args: float, **kwargs: Unpack[SwimmerMazeKeywords]) -> None: ...


class AntMazeEnv(Maze, AntEnv):
    """The ant in a maze. It takes the arguments of `Maze`, and the keywords of `AntEnv`."""

    batched = True

    if TYPE_CHECKING:

        def __init__(self, *args: float, **kwargs: Unpack[MazeKeywords]) -> None: ...
