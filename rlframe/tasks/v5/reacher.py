from typing import Unpack

import numpy as np

from rlframe.core.aliases import Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model
from rlframe.engine.terms import sum_of_squares
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Camera, V5Env, V5Keywords, norm

CAMERA = {"trackbodyid": 0}
REACH = 0.2  # m; targets lie within it


class ReacherEnv(V5Env):
    """Reacher-v5: an arm of two links, rewarded for bringing its tip to a target.

    Args:
        xml_file: The name of one of Gymnasium's model files, or a model of your own.
        frame_skip: The number of physics steps in one step.
        default_camera_config: Fields of the `MjvCamera` that `render` uses.
        reward_dist_weight: The weight of the cost of the distance from the tip to the target.
        reward_control_weight: The weight of the cost of the squared action.
        **kwargs: The keywords of `V5Env`, such as `seed` and `width`.
    """

    batched = True
    time_limit = 50

    def __init__(
        self,
        xml_file: Model = "reacher.xml",
        frame_skip: int = 2,
        default_camera_config: Camera = CAMERA,
        reward_dist_weight: float = 1,
        reward_control_weight: float = 1,
        **kwargs: Unpack[V5Keywords],
    ) -> None:
        self.reward_dist_weight = reward_dist_weight
        self.reward_control_weight = reward_control_weight
        super().__init__(xml_file, frame_skip, default_camera_config, **kwargs)
        self._tip, self._target = self._body_id("fingertip"), self._body_id("target")

    def initial_state(self, rng: np.random.Generator) -> tuple[Array, Array]:
        qpos = self.init_qpos + rng.uniform(-0.1, 0.1, len(self.init_qpos))
        qpos[-2:] = REACH
        while norm(qpos[-2:]) >= REACH:
            qpos[-2:] = rng.uniform(-REACH, REACH, 2)
        qvel = self.init_qvel + rng.uniform(-0.005, 0.005, len(self.init_qvel))
        qvel[-2:] = 0
        return qpos, qvel

    def miss(self, data: Physics) -> Array:
        """Return the vector from the target to the fingertip in the state `data`."""
        return data.xpos[..., self._tip, :] - data.xpos[..., self._target, :]

    def observe(self, data: Physics) -> Observation:
        angles, target = data.qpos[..., :2], data.qpos[..., 2:]
        parts = [np.cos(angles), np.sin(angles), target, data.qvel[..., :2], self.miss(data)[..., :2]]
        return np.concatenate(parts, axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        return {
            "reward_dist": -self.reward_dist_weight * norm(self.miss(data)),
            "reward_ctrl": -self.reward_control_weight * sum_of_squares(action),
        }
