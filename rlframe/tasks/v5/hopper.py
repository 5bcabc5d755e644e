from typing import Unpack

import numpy as np

from rlframe.core.aliases import Bools
from rlframe.engine.mujoco_env import Model
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Camera, Range, V5Keywords, all_between
from rlframe.tasks.v5.upright import UprightEnv

CAMERA = {"trackbodyid": 2, "distance": 3.0, "lookat": (0.0, 0.0, 1.15), "elevation": -20.0}


class HopperEnv(UprightEnv):
    """Hopper-v5: a planar one-legged robot, rewarded for hopping forward.

    Args:
        xml_file: The name of one of Gymnasium's model files, or a model of your own.
        frame_skip: The number of physics steps in one step.
        default_camera_config: Fields of the `MjvCamera` that `render` uses.
        forward_reward_weight: The weight of the speed along x in the reward.
        ctrl_cost_weight: The weight of the cost of the squared action.
        healthy_reward: The reward for each step after which the robot is healthy.
        terminate_when_unhealthy: Whether an episode ends when the robot is not healthy.
        healthy_state_range: The values of all angles and velocities that count as healthy.
        healthy_z_range: The heights of the torso that count as healthy.
        healthy_angle_range: The angles of the torso that count as healthy, in radians.
        reset_noise_scale: The size of the noise on the positions and velocities that an episode starts from.
        exclude_current_positions_from_observation: Whether the observation leaves out the robot's x.
        **kwargs: The keywords of `V5Env`, such as `seed` and `width`.
    """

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
        **kwargs: Unpack[V5Keywords],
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

    def is_healthy(self, data: Physics) -> Bools:
        """Return whether it stands in the state `data`, with all angles and velocities in `healthy_state_range`."""
        state = np.concatenate([data.qpos[..., 2:], data.qvel], axis=-1)
        return super().is_healthy(data) & all_between(state, self.healthy_state_range)
