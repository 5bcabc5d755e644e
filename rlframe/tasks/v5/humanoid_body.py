import numpy as np

from rlframe.core.aliases import Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.terms import clip, sum_of_squares
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Range, V5Env, flat_without_world

ROOT_DOFS = 6


class HumanoidBody(V5Env):
    """What the two humanoid tasks share: the observation, the cost of contacts, and the tendons in `info`."""

    exclude_current_positions_from_observation: bool
    include_cinert_in_observation: bool
    include_cvel_in_observation: bool
    include_qfrc_actuator_in_observation: bool
    include_cfrc_ext_in_observation: bool

    def observe(self, data: Physics) -> Observation:
        parts = [data.qpos[..., 2 * self.exclude_current_positions_from_observation :], data.qvel]
        if self.include_cinert_in_observation:
            parts.append(flat_without_world(data.cinert))
        if self.include_cvel_in_observation:
            parts.append(flat_without_world(data.cvel))
        if self.include_qfrc_actuator_in_observation:
            parts.append(data.qfrc_actuator[..., ROOT_DOFS:])
        if self.include_cfrc_ext_in_observation:
            parts.append(flat_without_world(data.cfrc_ext))
        return np.concatenate(parts, axis=-1)

    @staticmethod
    def impact(data: Physics, weight: float, bounds: Range) -> Array:
        """Return `weight` times the sum of the squared contact forces in the state `data`, clipped to `bounds`."""
        forces = data.cfrc_ext
        return clip(weight * sum_of_squares(forces.reshape(*forces.shape[:-2], -1)), *bounds)

    @staticmethod
    def tendons(data: Physics) -> Terms:
        """Return the entries of `info` for the tendons' lengths and velocities in the state `data`."""
        return {"tendon_length": data.ten_length, "tendon_velocity": data.ten_velocity}
