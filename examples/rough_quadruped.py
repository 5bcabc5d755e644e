"""The quadruped of quadruped.py on rough ground, with a height scan, a motor model and a curriculum.

    rlframe train examples/rough_quadruped.py:RoughQuadruped --algo ppo --dir runs/rough
    python examples/rough_quadruped.py runs/rough   # how often it crosses stairs of 8 cm

The actor reads what a robot can sense, and the critic also reads what only a simulator knows.
`--env-arg file_path=unitree_go1/scene.xml` gives it Menagerie's Go1 instead.
"""

import sys
from pathlib import Path
from typing import ClassVar

import mujoco
import numpy as np
from quadruped import MAX_COMMAND, STRIDES_PER_SECOND, TROT, TRUNK, Quadruped, motion, squared

import rlframe

KINDS = ("rough", "slope", "boxes", "stairs", "stairs", "stairs")
GROUND = 1  # The terrain's geom group.
SCAN = np.stack(np.meshgrid(np.linspace(-0.3, 0.6, 10), np.linspace(-0.2, 0.2, 3)), -1).reshape(-1, 2)  # m
KP, MAX_TORQUE, MAX_SPEED = 50.0, 30.0, 30.0  # In N m/rad, N m and rad/s. The joints have their own damping.
TUCK = np.array([0.0, 0.45, -0.9])  # rad, of hip, thigh and knee. It lifts a foot straight up.
FOOT_LIFT = 0.14  # m
STEPS_TO_FULL_PUSHES = 3e6


def on_terrain(file_path, terrain):
    """The robot's model, with the terrain for its floor, and with torque motors."""
    spec = mujoco.MjSpec.from_file(str(file_path or Path(__file__).with_name("quadruped.xml")))
    spec.option.timestep = 0.005
    spec.delete(spec.geom("floor"))
    terrain.add_to(spec).group = GROUND
    for actuator in spec.actuators:
        actuator.set_to_motor()
        actuator.inheritrange, actuator.ctrlrange = 0, [-MAX_TORQUE, MAX_TORQUE]
    return spec


class RoughQuadruped(Quadruped):
    """Each member moves up a level when it has left its tile, and down when it has come less than half of the way."""

    batched = True
    per_member = (*Quadruped.per_member, "column", "level", "reached", "expected", "target", "delay", "wait")
    horizon = 400
    ppo_settings: ClassVar = {
        **Quadruped.ppo_settings,
        "budget": 3.6e6,
        "members": 256,
        "rollout_steps": 24,
        "minibatch": 1024,
        "gamma": 0.98,
        "entropy_weight": 0.001,
        "actor_keys": ["sensors", "scan"],
    }

    def __init__(self, file_path=None, *, kinds=KINDS, levels=5, step_height=0.1, terrain_seed=0, **kwargs):
        self.terrain = rlframe.Terrain(kinds, levels, terrain_seed, step_height=step_height, box_height=0.1)
        super().__init__(on_terrain(file_path, self.terrain), **{"reach": 0.7, "push": 0.0, **kwargs})
        self.column = self.level = self.delay = self.wait = 0
        self.reached = self.expected = 0.0  # How far it has got from the tile's middle, and how far it should have.
        self.target = self.pose.copy()

    def new_episode(self, rng):
        super().new_episode(rng)
        self.level += int(self.reached > self.terrain.size / 2) - int(self.reached < min(self.expected, 3) / 2)
        self.level = rng.integers(self.terrain.levels) if self.level == self.terrain.levels else max(self.level, 0)
        self.column, self.reached, self.expected = rng.integers(len(self.terrain.kinds)), 0.0, 0.0
        self.command[0] = rng.uniform(0.3, 1) if rng.random() < 0.7 else self.command[0]
        self.command[1:] *= rng.random()
        self.target, self.delay = self.pose, rng.integers(3)  # Commands arrive up to 10 ms late.

    def initial_state(self, rng):
        qpos, qvel = super().initial_state(rng)
        heading = rng.uniform(-np.pi, np.pi)
        qpos[:3] += self.terrain.origin(self.column, self.level)
        qpos[3:7] = np.cos(heading / 2), 0, 0, np.sin(heading / 2)
        return qpos, qvel

    def training_progress(self, env_steps):
        self.push = round(0.5 * min(env_steps / STEPS_TO_FULL_PUSHES, 1), 1)

    def swing(self):
        """For each foot, how far it is into the lift of a trot, from 0 to 1."""
        return np.maximum(np.sin(2 * np.pi * (self.phase[..., None] + TROT)), 0)

    def before_physics(self, data, action):
        """Actions correct a trot on the spot. Finding that high step by chance would take far more training."""
        self.wait, trot = self.delay, self.swing()[..., None] * TUCK
        return super().before_physics(data, action) + trot.reshape(action.shape)

    def substep(self, data, controls):
        """A position servo, whose DC motor gives the less torque the faster it turns."""
        self.target, self.wait = np.where(self.wait[..., None] > 0, self.target, controls), self.wait - 1
        torque, speed = KP * (self.target - data.qpos[..., 7:]), data.qvel[..., 6:] / MAX_SPEED
        return np.clip(torque, -MAX_TORQUE * np.clip(1 + speed, 0, 1), MAX_TORQUE * np.clip(1 - speed, 0, 1))

    def foot_heights(self, data):
        feet = data.geom_xpos[..., self.feet, :]
        return feet[..., 2] - self.foot_radius - self.terrain.height(feet[..., :2])

    def clearance(self, data):
        """The trunk's height above the mean of the ground under the feet."""
        return data.qpos[..., 2] - self.terrain.height(data.geom_xpos[..., self.feet, :2]).mean(axis=-1)

    def reward_terms(self, data, action):
        (velocity, spin, up), errors = motion(data), self.errors(data)
        return {
            "velocity": 3 * np.exp(-squared(errors[..., :2]) / 0.25),
            "turning": 0.8 * np.exp(-squared(errors[..., 2:]) / 0.25),
            "gait": np.exp(-squared(self.foot_heights(data) - FOOT_LIFT * self.swing()) / 0.02),
            "upright": -squared(up[..., :2]) - 20 * np.square(self.clearance(data) - self.height),
            "steady": -0.5 * squared(velocity[..., 2:]) - 0.02 * squared(spin[..., :2]),
            "effort": -0.05 * squared(action),
            "fall": -20.0 * self.is_done(data),
            "smooth": -0.02 * squared(action - self.last_action),
        }

    def after_reward(self, data, action):
        away = np.abs(data.qpos[..., :2] - self.terrain.origin(self.column, self.level)[..., :2]).max(axis=-1)
        self.reached = np.maximum(self.reached, away)
        self.expected = self.expected + self.dt * np.sqrt(squared(self.command[..., :2])) / 2
        self.last_action, self.phase = action, (self.phase + STRIDES_PER_SECOND * self.dt) % 1

    def scan(self, data):
        """How far the ground is below the trunk, on a grid that turns with it."""
        ahead = data.xmat[..., TRUNK, None, 0:6:3]
        ahead = ahead / np.sqrt(squared(ahead) + 1e-12)[..., None]
        points = data.qpos[..., None, :2] + SCAN[:, :1] * ahead + SCAN[:, 1:] * ahead[..., ::-1] * [-1, 1]
        above = np.broadcast_to(data.qpos[..., None, 2:3] + 1, (*points.shape[:-1], 1))
        return self.cast_rays(np.concatenate([points, above], axis=-1), [0, 0, -1], groups=[GROUND]) - 1

    def observe(self, data):
        friction, masses = self.model.geom_friction[..., self.feet[:1], 0], self.model.body_mass[..., TRUNK, None]
        hidden = [motion(data)[0], self.foot_heights(data), friction, masses, self.delay[..., None]]
        return {
            "sensors": super().observe(data),
            "scan": self.scan(data) + self.member_rng.uniform(-0.01, 0.01, len(SCAN)),
            "privileged": np.concatenate(hidden, axis=-1),
        }

    def is_done(self, data):
        return (data.xmat[..., TRUNK, 8] < 0.5) | (self.clearance(data) < 0.4 * self.height)

    def diagnostics(self, data):
        return {**super().diagnostics(data), "level": self.level, "reached": self.reached}


def crossings(policy, env_kwargs, kind="stairs", episodes=100):
    """In how many episodes of 8 s it leaves a new tile, when told to walk ahead. Stairs go 8 cm a time, up and down."""
    ground = {**env_kwargs, "kinds": [kind], "levels": 1, "step_height": 0.08, "terrain_seed": 1234}
    batch = rlframe.EnvBatcher(RoughQuadruped, (), ground, episodes, seed=1234, max_path_length=RoughQuadruped.horizon)
    observations = batch.reset(command=[0.7 * MAX_COMMAND * [1, 0, 0]] * episodes)
    while not batch.dones.all():
        observations = batch.step(policy.get_actions(observations)[0]).observation
    return sum(reached > 3 for reached in batch.get_attr("reached"))


if __name__ == "__main__":
    trained = rlframe.load(sys.argv[1])
    print(f"It crosses stairs of 8 cm in {crossings(trained.policy(), trained.env_kwargs)} of 100 episodes")
