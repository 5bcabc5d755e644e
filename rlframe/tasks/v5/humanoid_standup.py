from typing import Unpack

import numpy as np

from rlframe.core.aliases import Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model
from rlframe.engine.terms import X, Y, Z, sum_of_squares
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Camera, Range, V5Keywords
from rlframe.tasks.v5.humanoid_body import HumanoidBody

CAMERA = {"trackbodyid": 1, "distance": 4.0, "lookat": (0.0, 0.0, 0.8925), "elevation": -20.0}


class HumanoidStandupEnv(HumanoidBody):
    """HumanoidStandup-v5: a lying humanoid, rewarded for the height of its torso.

    Args:
        xml_file: The name of one of Gymnasium's model files, or a model of your own.
        frame_skip: The number of physics steps in one step.
        default_camera_config: Fields of the `MjvCamera` that `render` uses.
        uph_cost_weight: It has no effect, as in Gymnasium.
        ctrl_cost_weight: The weight of the cost of the squared action.
        impact_cost_weight: The weight of the cost of the squared contact forces.
        impact_cost_range: That cost is clipped to this range.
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
        xml_file: Model = "humanoidstandup.xml",
        frame_skip: int = 5,
        default_camera_config: Camera = CAMERA,
        uph_cost_weight: float = 1,
        ctrl_cost_weight: float = 0.1,
        impact_cost_weight: float = 0.5e-6,
        impact_cost_range: Range = (-np.inf, 10.0),
        reset_noise_scale: float = 1e-2,
        exclude_current_positions_from_observation: bool = True,
        include_cinert_in_observation: bool = True,
        include_cvel_in_observation: bool = True,
        include_qfrc_actuator_in_observation: bool = True,
        include_cfrc_ext_in_observation: bool = True,
        **kwargs: Unpack[V5Keywords],
    ) -> None:
        self.uph_cost_weight = uph_cost_weight
        self.ctrl_cost_weight = ctrl_cost_weight
        self.impact_cost_weight = impact_cost_weight
        self.impact_cost_range = impact_cost_range
        self.reset_noise_scale = reset_noise_scale
        self.exclude_current_positions_from_observation = exclude_current_positions_from_observation
        self.include_cinert_in_observation = include_cinert_in_observation
        self.include_cvel_in_observation = include_cvel_in_observation
        self.include_qfrc_actuator_in_observation = include_qfrc_actuator_in_observation
        self.include_cfrc_ext_in_observation = include_cfrc_ext_in_observation
        super().__init__(xml_file, frame_skip, default_camera_config, **kwargs)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        return {
            "reward_linup": data.qpos.T[Z] / self.model.opt.timestep,
            "reward_quadctrl": -self.ctrl_cost_weight * sum_of_squares(data.ctrl),
            "reward_impact": -self.impact(data, self.impact_cost_weight, self.impact_cost_range),
            None: 1.0,
        }

    def reset_diagnostics(self, data: Physics) -> Terms:
        root = data.qpos.T
        height = root[Z] - self.init_qpos.T[Z]
        return {"x_position": root[X], "y_position": root[Y], "z_distance_from_origin": height} | self.tendons(data)

    def diagnostics(self, data: Physics) -> Terms:
        return self.reset_diagnostics(data)
