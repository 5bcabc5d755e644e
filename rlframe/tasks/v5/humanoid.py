from typing import Unpack

import numpy as np

from rlframe.core.aliases import Bools, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model
from rlframe.engine.terms import X, Y, Z, sum_of_squares
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Camera, Range, V5Keywords, between, ground_position
from rlframe.tasks.v5.humanoid_body import HumanoidBody

CAMERA = {"trackbodyid": 1, "distance": 4.0, "lookat": (0.0, 0.0, 2.0), "elevation": -20.0}


class HumanoidEnv(HumanoidBody):
    """Humanoid-v5: a humanoid with 17 motors, rewarded for walking along x.

    Args:
        xml_file: The name of one of Gymnasium's model files, or a model of your own.
        frame_skip: The number of physics steps in one step.
        default_camera_config: Fields of the `MjvCamera` that `render` uses.
        forward_reward_weight: The weight of the speed along x in the reward.
        ctrl_cost_weight: The weight of the cost of the squared action.
        contact_cost_weight: The weight of the cost of the squared contact forces.
        contact_cost_range: That cost is clipped to this range.
        healthy_reward: The reward for each step after which the robot is healthy.
        terminate_when_unhealthy: Whether an episode ends when the robot is not healthy.
        healthy_z_range: The heights of the torso that count as healthy.
        reset_noise_scale: The size of the noise on the positions and velocities that an episode starts from.
        exclude_current_positions_from_observation: Whether the observation leaves out the robot's x and y.
        include_cinert_in_observation: Whether the observation has the bodies' masses and inertias.
        include_cvel_in_observation: Whether the observation has the bodies' velocities.
        include_qfrc_actuator_in_observation: Whether the observation has the actuators' forces.
        include_cfrc_ext_in_observation: Whether the observation has the contact forces.
        **kwargs: The keywords of `V5Env`, such as `seed` and `width`.
    """

    batched = True

    def __init__(
        self,
        xml_file: Model = "humanoid.xml",
        frame_skip: int = 5,
        default_camera_config: Camera = CAMERA,
        forward_reward_weight: float = 1.25,
        ctrl_cost_weight: float = 0.1,
        contact_cost_weight: float = 5e-7,
        contact_cost_range: Range = (-np.inf, 10.0),
        healthy_reward: float = 5.0,
        terminate_when_unhealthy: bool = True,
        healthy_z_range: Range = (1.0, 2.0),
        reset_noise_scale: float = 1e-2,
        exclude_current_positions_from_observation: bool = True,
        include_cinert_in_observation: bool = True,
        include_cvel_in_observation: bool = True,
        include_qfrc_actuator_in_observation: bool = True,
        include_cfrc_ext_in_observation: bool = True,
        **kwargs: Unpack[V5Keywords],
    ) -> None:
        self.forward_reward_weight = forward_reward_weight
        self.ctrl_cost_weight = ctrl_cost_weight
        self.contact_cost_weight = contact_cost_weight
        self.contact_cost_range = contact_cost_range
        self.healthy_reward = healthy_reward
        self.terminate_when_unhealthy = terminate_when_unhealthy
        self.healthy_z_range = healthy_z_range
        self.reset_noise_scale = reset_noise_scale
        self.exclude_current_positions_from_observation = exclude_current_positions_from_observation
        self.include_cinert_in_observation = include_cinert_in_observation
        self.include_cvel_in_observation = include_cvel_in_observation
        self.include_qfrc_actuator_in_observation = include_qfrc_actuator_in_observation
        self.include_cfrc_ext_in_observation = include_cfrc_ext_in_observation
        super().__init__(xml_file, frame_skip, default_camera_config, **kwargs)

    def position(self, data: Physics) -> Array:
        masses = self.model.body_mass[..., None]  # Not `subtree_com`, which is wrong after a plain edit of these.
        return (masses * data.xipos[..., :2]).sum(axis=-2) / masses.sum(axis=-2)

    def is_healthy(self, data: Physics) -> Bools:
        """Return whether the torso's height in the state `data` lies in `healthy_z_range`."""
        return between(data.qpos.T[Z], self.healthy_z_range)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        return {
            "reward_survive": self.healthy_reward * self.is_healthy(data),
            "reward_forward": self.forward_reward_weight * self.velocity(data).T[X],
            "reward_ctrl": -self.ctrl_cost_weight * sum_of_squares(data.ctrl),
            "reward_contact": -self.impact(data, self.contact_cost_weight, self.contact_cost_range),
        }

    def is_done(self, data: Physics) -> Bools:
        return self.terminate_when_unhealthy and np.logical_not(self.is_healthy(data))

    def diagnostics(self, data: Physics) -> Terms:
        velocity = self.velocity(data).T
        return {**self.reset_diagnostics(data), "x_velocity": velocity[X], "y_velocity": velocity[Y]}

    def reset_diagnostics(self, data: Physics) -> Terms:
        return ground_position(data) | self.tendons(data)
