from typing import Unpack

from rlframe.engine.mujoco_env import Model
from rlframe.tasks.v5.base import Camera, Range, V5Keywords
from rlframe.tasks.v5.upright import UprightEnv

CAMERA = {"trackbodyid": 2, "distance": 4.0, "lookat": (0.0, 0.0, 1.15), "elevation": -20.0}


class Walker2dEnv(UprightEnv):
    """Walker2d-v5: a planar two-legged robot, rewarded for walking forward.

    Args:
        xml_file: The name of one of Gymnasium's model files, or a model of your own.
        frame_skip: The number of physics steps in one step.
        default_camera_config: Fields of the `MjvCamera` that `render` uses.
        forward_reward_weight: The weight of the speed along x in the reward.
        ctrl_cost_weight: The weight of the cost of the squared action.
        healthy_reward: The reward for each step after which the robot is healthy.
        terminate_when_unhealthy: Whether an episode ends when the robot is not healthy.
        healthy_z_range: The heights of the torso that count as healthy.
        healthy_angle_range: The angles of the torso that count as healthy, in radians.
        reset_noise_scale: The size of the noise on the positions and velocities that an episode starts from.
        exclude_current_positions_from_observation: Whether the observation leaves out the robot's x.
        **kwargs: The keywords of `V5Env`, such as `seed` and `width`.
    """

    batched = True

    def __init__(
        self,
        xml_file: Model = "walker2d_v5.xml",
        frame_skip: int = 4,
        default_camera_config: Camera = CAMERA,
        forward_reward_weight: float = 1.0,
        ctrl_cost_weight: float = 1e-3,
        healthy_reward: float = 1.0,
        terminate_when_unhealthy: bool = True,
        healthy_z_range: Range = (0.8, 2.0),
        healthy_angle_range: Range = (-1.0, 1.0),
        reset_noise_scale: float = 5e-3,
        exclude_current_positions_from_observation: bool = True,
        **kwargs: Unpack[V5Keywords],
    ) -> None:
        self.forward_reward_weight = forward_reward_weight
        self.ctrl_cost_weight = ctrl_cost_weight
        self.healthy_reward = healthy_reward
        self.terminate_when_unhealthy = terminate_when_unhealthy
        self.healthy_z_range = healthy_z_range
        self.healthy_angle_range = healthy_angle_range
        self.reset_noise_scale = reset_noise_scale
        self.exclude_current_positions_from_observation = exclude_current_positions_from_observation
        super().__init__(xml_file, frame_skip, default_camera_config, **kwargs)
