import math
from typing import ClassVar, Unpack

import numpy as np

from rlframe.core.aliases import Bools, Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model, MujocoEnv, MujocoKeywords
from rlframe.engine.terms import Physics, Z, clipped, columns

MAX_START_ANGLE = math.radians(20)
TARGET_HEIGHT = 2.0  # m; the tip reaches 1.2
MIN_HEIGHT = 1.0  # m
ALIVE_BONUS = 10.0


class InvertedDoublePendulumEnv(MujocoEnv):
    """Two poles on a cart, rewarded for keeping the tip high and near the middle. An episode ends when the tip drops.

    Args:
        random_start: Whether the lower pole starts at a random angle within ±20°. Otherwise it starts upright.
        *args: At most one, the `file_path` of `MujocoEnv`.
        **kwargs: The keywords of `MujocoEnv`, such as `seed`.
    """

    FILE: ClassVar[Model] = "inverted_double_pendulum.xml"
    batched = True

    def __init__(self, random_start: bool = True, *args: Model | None, **kwargs: Unpack[MujocoKeywords]) -> None:
        self.random_start = random_start
        super().__init__(*args, **kwargs)
        self._tip = self._sim.model.site("tip").id

    def initial_state(self, rng: np.random.Generator) -> tuple[Array, Array]:
        qpos = self.init_qpos.flatten()
        if self.random_start:
            qpos[1] = rng.uniform(-MAX_START_ANGLE, MAX_START_ANGLE)
        return qpos, self.init_qvel.ravel()

    def observe(self, data: Physics) -> Observation:
        qpos = data.qpos
        angles, motion = qpos[..., 1:], np.concatenate([data.qvel, data.qfrc_constraint], axis=-1)
        return np.concatenate([qpos[..., :1], np.sin(angles), np.cos(angles), clipped(motion, 10.0)], axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        tip, speeds = columns(data.site_xpos[..., self._tip, :]), columns(data.qvel)
        x, drop, lower, upper = tip[0], tip[Z] - TARGET_HEIGHT, speeds[1], speeds[2]
        return {
            "alive": ALIVE_BONUS,
            "distance": -0.01 * x * x - drop * drop,
            "velocity": -0.001 * lower * lower - 0.005 * upper * upper,
        }

    def is_done(self, data: Physics) -> Bools:
        return data.site_xpos.T[Z, self._tip] <= MIN_HEIGHT
