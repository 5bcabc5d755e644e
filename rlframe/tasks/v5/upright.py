import numpy as np

from rlframe.core.aliases import Bools, Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.terms import X, clipped, columns, sum_of_squares
from rlframe.physics.protocol import Physics
from rlframe.tasks.v5.base import Range, V5Env, between


class UprightEnv(V5Env):
    """What the hopper and the walker share: a planar robot that is rewarded for moving along x while it stands."""

    forward_reward_weight: float
    ctrl_cost_weight: float
    healthy_reward: float
    terminate_when_unhealthy: bool
    healthy_z_range: Range
    healthy_angle_range: Range
    exclude_current_positions_from_observation: bool

    def position(self, data: Physics) -> Array:
        return data.qpos.T[X]

    def is_healthy(self, data: Physics) -> Bools:
        """Return whether the torso's height and angle in the state `data` lie in their healthy ranges."""
        _, height, angle = columns(data.qpos[..., :3])
        return between(height, self.healthy_z_range) & between(angle, self.healthy_angle_range)

    def observe(self, data: Physics) -> Observation:
        skipped = int(self.exclude_current_positions_from_observation)
        return np.concatenate([data.qpos[..., skipped:], clipped(data.qvel, 10.0)], axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        return {
            "reward_forward": self.forward_reward_weight * self.velocity(data),
            "reward_survive": self.healthy_reward * self.is_healthy(data),
            "reward_ctrl": -self.ctrl_cost_weight * sum_of_squares(action),
        }

    def is_done(self, data: Physics) -> Bools:
        return self.terminate_when_unhealthy and np.logical_not(self.is_healthy(data))

    def diagnostics(self, data: Physics) -> Terms:
        return {**self.reset_diagnostics(data), "x_velocity": self.velocity(data)}

    def reset_diagnostics(self, data: Physics) -> Terms:
        return {"x_position": data.qpos.T[X], "z_distance_from_origin": data.qpos.T[1] - self.init_qpos.T[1]}
