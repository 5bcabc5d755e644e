from typing import Unpack

import numpy as np

from rlframe.core.aliases import Bools, Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model
from rlframe.engine.terms import X, Y, Z, clip, sum_of_squares, within
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Camera, Range, V5Env, V5Keywords, flat_without_world, ground_position

CAMERA = {"distance": 4.0}


class AntEnv(V5Env):
    """Ant-v5: a four-legged robot, rewarded for walking along x.

    Args:
        xml_file: The name of one of Gymnasium's model files, or a model of your own.
        frame_skip: The number of physics steps in one step.
        default_camera_config: Fields of the `MjvCamera` that `render` uses.
        forward_reward_weight: The weight of the speed along x in the reward.
        ctrl_cost_weight: The weight of the cost of the squared action.
        contact_cost_weight: The weight of the cost of the squared contact forces.
        healthy_reward: The reward for each step after which the robot is healthy.
        main_body: The name or number of the body whose speed is rewarded.
        terminate_when_unhealthy: Whether an episode ends when the robot is not healthy.
        healthy_z_range: The heights of the torso that count as healthy.
        contact_force_range: Contact forces are clipped to this range, in the cost and in the observation.
        reset_noise_scale: The size of the noise on the positions and velocities that an episode starts from.
        exclude_current_positions_from_observation: Whether the observation leaves out the robot's x and y.
        include_cfrc_ext_in_observation: Whether the observation has the contact forces.
        **kwargs: The keywords of `V5Env`, such as `seed` and `width`.
    """

    batched = True
    _normal_velocities = True

    def __init__(
        self,
        xml_file: Model = "ant.xml",
        frame_skip: int = 5,
        default_camera_config: Camera = CAMERA,
        forward_reward_weight: float = 1,
        ctrl_cost_weight: float = 0.5,
        contact_cost_weight: float = 5e-4,
        healthy_reward: float = 1.0,
        main_body: int | str = 1,
        terminate_when_unhealthy: bool = True,
        healthy_z_range: Range = (0.2, 1.0),
        contact_force_range: Range = (-1.0, 1.0),
        reset_noise_scale: float = 0.1,
        exclude_current_positions_from_observation: bool = True,
        include_cfrc_ext_in_observation: bool = True,
        **kwargs: Unpack[V5Keywords],
    ) -> None:
        self.forward_reward_weight = forward_reward_weight
        self.ctrl_cost_weight = ctrl_cost_weight
        self.contact_cost_weight = contact_cost_weight
        self.healthy_reward = healthy_reward
        self.main_body = main_body
        self.terminate_when_unhealthy = terminate_when_unhealthy
        self.healthy_z_range = healthy_z_range
        self.contact_force_range = contact_force_range
        self.reset_noise_scale = reset_noise_scale
        self.exclude_current_positions_from_observation = exclude_current_positions_from_observation
        self.include_cfrc_ext_in_observation = include_cfrc_ext_in_observation
        super().__init__(xml_file, frame_skip, default_camera_config, **kwargs)

    def position(self, data: Physics) -> Array:
        body = self._body_id(self.main_body) if isinstance(self.main_body, str) else self.main_body
        return data.xpos[..., body, :2]

    def is_healthy(self, data: Physics) -> Bools:
        """Return whether the torso's height in the state `data` lies in `healthy_z_range`."""
        return within(data.qpos.T[Z], *self.healthy_z_range)

    def contact_forces(self, data: Physics) -> Array:
        """Return the torque and force on each body in the state `data`, clipped to `contact_force_range`."""
        return clip(data.cfrc_ext, *self.contact_force_range)

    def observe(self, data: Physics) -> Observation:
        parts = [data.qpos[..., 2 * self.exclude_current_positions_from_observation :], data.qvel]
        if self.include_cfrc_ext_in_observation:
            parts.append(flat_without_world(self.contact_forces(data)))
        return np.concatenate(parts, axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        forces = self.contact_forces(data)
        return {
            "reward_forward": self.forward_reward_weight * self.velocity(data).T[X],
            "reward_survive": self.healthy_reward * self.is_healthy(data),
            "reward_ctrl": -self.ctrl_cost_weight * sum_of_squares(action),
            "reward_contact": -self.contact_cost_weight * sum_of_squares(forces.reshape(*forces.shape[:-2], -1)),
        }

    def is_done(self, data: Physics) -> Bools:
        return self.terminate_when_unhealthy and np.logical_not(self.is_healthy(data))

    def diagnostics(self, data: Physics) -> Terms:
        velocity = self.velocity(data).T
        return {**self.reset_diagnostics(data), "x_velocity": velocity[X], "y_velocity": velocity[Y]}

    def reset_diagnostics(self, data: Physics) -> Terms:
        return ground_position(data)
