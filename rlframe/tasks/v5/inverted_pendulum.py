from typing import Any

from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Camera, Terms, V5Env

CAMERA = {"trackbodyid": 0, "distance": 2.04}
MAX_ANGLE = 0.2  # rad


class InvertedPendulumEnv(V5Env):
    """InvertedPendulum-v5: a pole on a cart, rewarded for each step that it stands. The keywords are Gymnasium's."""

    batched = True

    def __init__(
        self,
        xml_file: Model = "inverted_pendulum.xml",
        frame_skip: int = 2,
        default_camera_config: Camera = CAMERA,
        reset_noise_scale: float = 0.01,
        **kwargs: Any,
    ) -> None:
        self.reset_noise_scale = reset_noise_scale
        super().__init__(xml_file, frame_skip, default_camera_config, **kwargs)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        return {"reward_survive": abs(data.qpos.T[1]) <= MAX_ANGLE}

    def is_done(self, data: Physics) -> Array:
        return abs(data.qpos.T[1]) > MAX_ANGLE
