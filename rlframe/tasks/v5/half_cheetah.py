from typing import Any

import numpy as np

from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model
from rlframe.engine.terms import X, sum_of_squares
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Camera, Terms, V5Env

CAMERA = {"distance": 4.0}


class HalfCheetahEnv(V5Env):
    """HalfCheetah-v5: a planar robot, rewarded for running forward. The keywords are Gymnasium's."""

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
        **kwargs: Any,
    ) -> None:
        self.forward_reward_weight = forward_reward_weight
        self.ctrl_cost_weight = ctrl_cost_weight
        self.reset_noise_scale = reset_noise_scale
        self.exclude_current_positions_from_observation = exclude_current_positions_from_observation
        super().__init__(xml_file, frame_skip, default_camera_config, **kwargs)

    def position(self, data: Physics) -> Array:
        return data.qpos.T[X]

    def observe(self, data: Physics) -> Array:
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
