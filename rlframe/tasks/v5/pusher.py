from typing import Unpack

import numpy as np

from rlframe.core.aliases import Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model
from rlframe.engine.terms import sum_of_squares
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Camera, V5Env, V5Keywords, norm

CAMERA = {"trackbodyid": -1, "distance": 4.0}
ARM_JOINTS = 7
MIN_START_DISTANCE = 0.17  # m, between the sliders of the object and the goal


class PusherEnv(V5Env):
    """Pusher-v5: an arm of seven joints, rewarded for pushing an object to a goal.

    Args:
        xml_file: The name of one of Gymnasium's model files, or a model of your own.
        frame_skip: The number of physics steps in one step.
        default_camera_config: Fields of the `MjvCamera` that `render` uses.
        reward_near_weight: The weight of the cost of the distance from the fingertips to the object.
        reward_dist_weight: The weight of the cost of the distance from the object to the goal.
        reward_control_weight: The weight of the cost of the squared action.
        **kwargs: The keywords of `V5Env`, such as `seed` and `width`.
    """

    batched = True
    time_limit = 100

    def __init__(
        self,
        xml_file: Model = "pusher_v5.xml",
        frame_skip: int = 5,
        default_camera_config: Camera = CAMERA,
        reward_near_weight: float = 0.5,
        reward_dist_weight: float = 1,
        reward_control_weight: float = 0.1,
        **kwargs: Unpack[V5Keywords],
    ) -> None:
        self.reward_near_weight = reward_near_weight
        self.reward_dist_weight = reward_dist_weight
        self.reward_control_weight = reward_control_weight
        super().__init__(xml_file, frame_skip, default_camera_config, **kwargs)
        self._bodies = tuple(map(self._body_id, ("tips_arm", "object", "goal")))

    def initial_state(self, rng: np.random.Generator) -> tuple[Array, Array]:
        qpos = self.init_qpos.copy()
        qpos[-4:] = 0
        while norm(qpos[-4:-2]) <= MIN_START_DISTANCE:
            qpos[-4:-2] = rng.uniform(-0.3, 0), rng.uniform(-0.2, 0.2)
        qvel = self.init_qvel + rng.uniform(-0.005, 0.005, len(self.init_qvel))
        qvel[-4:] = 0
        return qpos, qvel

    def places(self, data: Physics) -> list[Array]:
        """Return the positions of the fingertips, the object and the goal in the state `data`."""
        xpos = data.xpos
        return [xpos[..., body, :] for body in self._bodies]

    def observe(self, data: Physics) -> Observation:
        return np.concatenate([data.qpos[..., :ARM_JOINTS], data.qvel[..., :ARM_JOINTS], *self.places(data)], axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        tips, thing, goal = self.places(data)
        return {
            "reward_dist": -self.reward_dist_weight * norm(thing - goal),
            "reward_ctrl": -self.reward_control_weight * sum_of_squares(action),
            "reward_near": -self.reward_near_weight * norm(thing - tips),
        }
