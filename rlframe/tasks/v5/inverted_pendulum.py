from typing import Unpack

from rlframe.core.aliases import Bools, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Camera, V5Env, V5Keywords

CAMERA = {"trackbodyid": 0, "distance": 2.04}
MAX_ANGLE = 0.2  # rad


class InvertedPendulumEnv(V5Env):
    """InvertedPendulum-v5: a pole on a cart, rewarded for each step that it stands.

    Args:
        xml_file: The name of one of Gymnasium's model files, or a model of your own.
        frame_skip: The number of physics steps in one step.
        default_camera_config: Fields of the `MjvCamera` that `render` uses.
        reset_noise_scale: The size of the noise on the positions and velocities that an episode starts from.
        **kwargs: The keywords of `V5Env`, such as `seed` and `width`.
    """

    batched = True

    def __init__(
        self,
        xml_file: Model = "inverted_pendulum.xml",
        frame_skip: int = 2,
        default_camera_config: Camera = CAMERA,
        reset_noise_scale: float = 0.01,
        **kwargs: Unpack[V5Keywords],
    ) -> None:
        self.reset_noise_scale = reset_noise_scale
        super().__init__(xml_file, frame_skip, default_camera_config, **kwargs)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        return {"reward_survive": abs(data.qpos.T[1]) <= MAX_ANGLE}

    def is_done(self, data: Physics) -> Bools:
        return abs(data.qpos.T[1]) > MAX_ANGLE
