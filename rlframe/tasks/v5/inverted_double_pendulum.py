from typing import Unpack

import numpy as np

from rlframe.core.aliases import Bools, Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model
from rlframe.engine.terms import Z, clipped, columns
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Camera, V5Env, V5Keywords

TIP = 0  # The site at the end of the upper pole.
TARGET_HEIGHT = 2.0  # m
MIN_HEIGHT = 1.0  # m


class InvertedDoublePendulumEnv(V5Env):
    """InvertedDoublePendulum-v5: two poles on a cart, rewarded for a high tip.

    Args:
        xml_file: The name of one of Gymnasium's model files, or a model of your own.
        frame_skip: The number of physics steps in one step.
        default_camera_config: Fields of the `MjvCamera` that `render` uses.
        healthy_reward: The reward for each step after which the tip is higher than 1 m.
        reset_noise_scale: The size of the noise on the positions and velocities that an episode starts from.
        **kwargs: The keywords of `V5Env`, such as `seed` and `width`.
    """

    batched = True
    _normal_velocities = True

    def __init__(
        self,
        xml_file: Model = "inverted_double_pendulum.xml",
        frame_skip: int = 5,
        default_camera_config: Camera = None,
        healthy_reward: float = 10.0,
        reset_noise_scale: float = 0.1,
        **kwargs: Unpack[V5Keywords],
    ) -> None:
        self.healthy_reward = healthy_reward
        self.reset_noise_scale = reset_noise_scale
        super().__init__(xml_file, frame_skip, default_camera_config, **kwargs)

    def observe(self, data: Physics) -> Observation:
        qpos = data.qpos
        angles, motion = qpos[..., 1:], np.concatenate([data.qvel, data.qfrc_constraint[..., :1]], axis=-1)
        return np.concatenate([qpos[..., :1], np.sin(angles), np.cos(angles), clipped(motion, 10.0)], axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        (x, _, height), (_, lower, upper) = columns(data.site_xpos[..., TIP, :]), columns(data.qvel[..., :3])
        drop = height - TARGET_HEIGHT
        return {
            "reward_survive": self.healthy_reward * (height > MIN_HEIGHT),
            "distance_penalty": -0.01 * x * x - drop * drop,
            "velocity_penalty": -1e-3 * lower * lower - 5e-3 * upper * upper,
        }

    def is_done(self, data: Physics) -> Bools:
        return data.site_xpos.T[Z, TIP] <= MIN_HEIGHT
