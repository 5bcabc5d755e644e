from typing import Any

import numpy as np

from rlframe.engine.mujoco_env import Model
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import (
    Camera,
    Range,
    all_between,
)
from rlframe.tasks.v5.upright import UprightEnv

CAMERA = {"trackbodyid": 2, "distance": 3.0, "lookat": (0.0, 0.0, 1.15), "elevation": -20.0}


class HopperEnv(UprightEnv):
    """Hopper-v5: a planar one-legged robot, rewarded for hopping forward. The keywords are Gymnasium's."""

    batched = True

    def __init__(
        self,
        xml_file: Model = "hopper.xml",
        frame_skip: int = 4,
        default_camera_config: Camera = CAMERA,
        forward_reward_weight: float = 1.0,
        ctrl_cost_weight: float = 1e-3,
        healthy_reward: float = 1.0,
        terminate_when_unhealthy: bool = True,
        healthy_state_range: Range = (-100.0, 100.0),
        healthy_z_range: Range = (0.7, np.inf),
        healthy_angle_range: Range = (-0.2, 0.2),
        reset_noise_scale: float = 5e-3,
        exclude_current_positions_from_observation: bool = True,
        **kwargs: Any,
    ) -> None:
        self.forward_reward_weight = forward_reward_weight
        self.ctrl_cost_weight = ctrl_cost_weight
        self.healthy_reward = healthy_reward
        self.terminate_when_unhealthy = terminate_when_unhealthy
        self.healthy_state_range = healthy_state_range
        self.healthy_z_range = healthy_z_range
        self.healthy_angle_range = healthy_angle_range
        self.reset_noise_scale = reset_noise_scale
        self.exclude_current_positions_from_observation = exclude_current_positions_from_observation
        super().__init__(xml_file, frame_skip, default_camera_config, **kwargs)

    def is_healthy(self, data: Physics) -> Any:
        """Whether it stands, with all its angles and velocities in `healthy_state_range`."""
        state = np.concatenate([data.qpos[..., 2:], data.qvel], axis=-1)
        return super().is_healthy(data) & all_between(state, self.healthy_state_range)
