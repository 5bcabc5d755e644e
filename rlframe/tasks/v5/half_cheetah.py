from typing import Unpack

import numpy as np

from rlframe.core.aliases import Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model
from rlframe.engine.terms import X, sum_of_squares
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Camera, V5Env, V5Keywords

CAMERA = {"distance": 4.0}


class HalfCheetahEnv(V5Env):
    """HalfCheetah-v5: a planar robot, rewarded for running forward.

    Args:
        xml_file: The name of one of Gymnasium's model files, or a model of your own.
        frame_skip: The number of physics steps in one step.
        default_camera_config: Fields of the `MjvCamera` that `render` uses.
        forward_reward_weight: The weight of the speed along x in the reward.
        ctrl_cost_weight: The weight of the cost of the squared action.
        reset_noise_scale: The size of the noise on the positions and velocities that an episode starts from.
        exclude_current_positions_from_observation: Whether the observation leaves out the robot's x.
        **kwargs: The keywords of `V5Env`, such as `seed` and `width`.
    """

    batched = True
    _normal_velocities = True

    def __init__(
        self,
        xml_file: Model = "half_cheetah.xml",
        frame_skip: int = 5,
        default_camera_config: Camera = CAMERA,
        forward_reward_weight: float = 1.0,
        ctrl_cost_weight: float = 0.1,
        reset_noise_scale: float = 0.1,
        exclude_current_positions_from_observation: bool = True,
        **kwargs: Unpack[V5Keywords],
    ) -> None:
        self.forward_reward_weight = forward_reward_weight
        self.ctrl_cost_weight = ctrl_cost_weight
        self.reset_noise_scale = reset_noise_scale
        self.exclude_current_positions_from_observation = exclude_current_positions_from_observation
        super().__init__(xml_file, frame_skip, default_camera_config, **kwargs)

    def position(self, data: Physics) -> Array:
        return data.qpos.T[X]

    def observe(self, data: Physics) -> Observation:
        skipped = int(self.exclude_current_positions_from_observation)
        return np.concatenate([data.qpos[..., skipped:], data.qvel], axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        return {
            "reward_forward": self.forward_reward_weight * self.velocity(data),
            "reward_ctrl": -self.ctrl_cost_weight * sum_of_squares(action),
        }

    def diagnostics(self, data: Physics) -> Terms:
        return {"x_position": data.qpos.T[X], "x_velocity": self.velocity(data)}

    def reset_diagnostics(self, data: Physics) -> Terms:
        return {"x_position": data.qpos.T[X]}
