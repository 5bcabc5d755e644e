"""A quadruped that follows a joystick. To train it: rlframe train examples/quadruped.py:Quadruped --algo ppo --dir DIR

`--env-arg file_path=unitree_go1/scene.xml` gives it Menagerie's Go1 instead. Any model will do that has a free trunk
as its first body, position actuators, a key named "home", and foot geoms named as in `FEET`.
"""

import sys
from typing import ClassVar

import numpy as np

import rlframe

TRUNK, FEET = 1, ("FR", "FL", "RR", "RL")
TROT = np.array([0.0, 0.5, 0.5, 0.0])  # Where in a stride each foot swings.
STRIDES_PER_SECOND, FOOT_LIFT = 2.0, 0.07
MAX_COMMAND = np.array([1.0, 0.5, 1.0])  # Forward and to the left in m/s, and turning in rad/s.
SECONDS_PER_COMMAND, SECONDS_PER_PUSH = 4.0, 5.0  # On average.
SENSOR_NOISE = np.repeat([0.05, 0.1, 0.03, 0.01, 0.5], [3, 3, 3, 12, 12])


def squared(values):
    return np.square(values).sum(axis=-1)


def motion(data):
    """In the trunk's own frame: its velocity, its angular velocity, and the way up."""
    axes = data.xmat[..., TRUNK, :].reshape(*data.qvel.shape[:-1], 3, 3)
    return (data.qvel[..., :3, None] * axes).sum(axis=-2), data.qvel[..., 3:6], axes[..., 2, :]


class Quadruped(rlframe.MujocoEnv):
    """Actions of ±1 move the joints' targets by `reach` radians from the standing pose. `push` is in m/s."""

    FILE = "quadruped.xml"
    batched = True
    per_member = ("command", "last_action", "phase")
    per_member_model = ("body_mass", "body_inertia", "geom_friction")
    horizon = 500
    ppo_settings: ClassVar = {
        "budget": 2e6,
        "members": 128,
        "rollout_steps": 32,
        "epochs": 5,
        "hidden": (128, 64),
        "initial_std": 0.35,
        "gamma": 0.97,
    }

    def __init__(self, file_path=None, *, reach=0.6, push=0.5, noise=1.0, **kwargs):
        super().__init__(file_path, keyframe="home", **kwargs)
        model = self.model
        self.frame_skip = kwargs.get("frame_skip") or round(0.02 / model.opt.timestep)
        self.reach, self.push, self.noise = reach, push, noise * SENSOR_NOISE
        self.action_space = rlframe.Box(-1.0, 1.0, (model.nu,))
        self.pose, self.height = model.key("home").ctrl.copy(), model.key("home").qpos[2]
        self.masses, self.inertias = model.body_mass.copy(), model.body_inertia.copy()
        self.feet = np.array([model.geom(name).id for name in FEET])
        self.foot_radius = model.geom_size[self.feet, 0]
        self.command, self.last_action, self.phase = np.zeros(3), np.zeros(model.nu), 0.0

    def new_episode(self, rng):
        self.command, self.phase = rng.uniform(-MAX_COMMAND, MAX_COMMAND), rng.random()
        self.last_action = np.zeros_like(self.pose)
        scales = rng.uniform(0.8, 1.2, len(self.masses))
        self.model.body_mass[:], self.model.body_inertia[:] = scales * self.masses, scales[:, None] * self.inertias
        self.model.geom_friction[self.feet, 0] = rng.uniform(0.5, 1.2)

    def before_physics(self, data, action):
        draws = self.member_rng.random(3)
        is_pushed = draws[..., :1] < self.dt / SECONDS_PER_PUSH
        data.qvel[..., :2] += is_pushed * self.push * (2 * draws[..., 1:] - 1)
        return self.pose + self.reach * np.clip(action, -1, 1)

    def errors(self, data):
        """How far it is from the commanded velocities."""
        velocity, spin, _ = motion(data)
        return np.concatenate([velocity[..., :2], spin[..., 2:]], axis=-1) - self.command

    def reward_terms(self, data, action):
        (velocity, spin, up), errors = motion(data), self.errors(data)
        swing = np.maximum(np.sin(2 * np.pi * (self.phase[..., None] + TROT)), 0)
        lift = data.geom_xpos[..., self.feet, 2] - self.foot_radius
        return {
            "velocity": 1.5 * np.exp(-squared(errors[..., :2]) / 0.25),
            "turning": 0.8 * np.exp(-squared(errors[..., 2:]) / 0.25),
            "gait": np.exp(-squared(lift - FOOT_LIFT * swing) / 0.003),
            "level": -5 * squared(up[..., :2]) - 20 * squared(data.qpos[..., 2:3] - self.height),
            "steady": -0.5 * squared(velocity[..., 2:]) - 0.02 * squared(spin[..., :2]),
            "pose": -0.1 * squared(data.qpos[..., 7:] - self.pose),
            "fall": -20.0 * self.is_done(data),
            "smooth": -0.02 * squared(action - self.last_action),
        }

    def after_reward(self, data, action):
        draws = self.member_rng.random(4)
        is_new = draws[..., :1] < self.dt / SECONDS_PER_COMMAND
        self.command = np.where(is_new, MAX_COMMAND * (2 * draws[..., 1:] - 1), self.command)
        self.last_action, self.phase = action, (self.phase + STRIDES_PER_SECOND * self.dt) % 1

    def observe(self, data):
        sensed = np.concatenate([*motion(data), data.qpos[..., 7:] - self.pose, data.qvel[..., 6:]], axis=-1)
        sensed += self.noise * self.member_rng.uniform(-1, 1, len(self.noise))
        clock = np.sin(2 * np.pi * (self.phase[..., None] + np.array([0, 0.25])))
        return np.concatenate([sensed, self.command, self.last_action, clock], axis=-1)

    def is_done(self, data):
        return (data.xmat[..., TRUNK, 8] < 0.5) | (data.qpos[..., 2] < 0.5 * self.height)

    def diagnostics(self, data):
        errors = self.errors(data)
        return {"velocity_error": np.sqrt(squared(errors[..., :2])), "turning_error": np.abs(errors[..., 2])}


def report(name, policy, env_kwargs):
    """Print the mean errors of `policy` over 64 episodes."""
    batch = rlframe.EnvBatcher(Quadruped, (), env_kwargs, n=64, seed=0, max_path_length=Quadruped.horizon)
    paths = batch.rollout(policy)
    velocity, turning = (np.concatenate([p["env_infos"][f"{k}_error"] for p in paths]) for k in ("velocity", "turning"))
    falls = sum(len(path["rewards"]) < Quadruped.horizon for path in paths)
    print(f"{name}: off by {velocity.mean():.2f} m/s and {turning.mean():.2f} rad/s, with {falls} falls in 64 episodes")


if __name__ == "__main__":  # With a run's folder as its argument, it also measures that policy.
    rlframe.check_env(Quadruped())
    trained = rlframe.load(sys.argv[1]) if sys.argv[1:] else None
    report("Standing still", lambda observation: np.zeros(12), trained and trained.env_kwargs)
    if trained:
        report("Trained", trained.policy(), trained.env_kwargs)
