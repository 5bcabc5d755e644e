"""PPO against Stable-Baselines3's, and the quadruped against the same task without rlframe."""

import mujoco
import mujoco.batch
import numpy as np

import rlframe
from benchmarks.harness import medians, table, timed, verdict
from benchmarks.joystick import assets
from benchmarks.sampling import WORKERS
from examples import quadruped as q

STEPS = 4 * 2048
MEMBERS = 1024


def against_sb3():
    """seconds per million steps of PPO on HalfCheetah-v5, against Stable-Baselines3 with its defaults"""
    import stable_baselines3

    ours = rlframe.PPO("HalfCheetah-v5", workers=WORKERS)
    theirs = stable_baselines3.PPO("MlpPolicy", "HalfCheetah-v5", seed=0, device="cpu")

    def train_ours(steps):
        end = ours.env_steps + steps
        while ours.env_steps < end:
            ours.iterate()

    def train_theirs(steps):
        theirs.learn(steps, reset_num_timesteps=False)

    own, peer = medians(*(timed(train, [STEPS], STEPS) for train in (train_ours, train_theirs)), rounds=3)
    table(["rlframe", "Stable-Baselines3", "ratio"], [[own, peer, own / peer]])
    verdict("Ratio", own / peer, at_most=0.25)


def go1():
    """microseconds per env step of the quadruped's task on 1,024 Go1s, against the same by hand on mujoco.batch"""
    path = str(assets() / "mujoco_menagerie/unitree_go1/scene.xml")
    ours = rlframe.EnvBatcher(
        q.Quadruped,
        (path,),
        n=MEMBERS,
        auto_reset=True,
        backend="native",
        workers=WORKERS,
        max_path_length=q.Quadruped.horizon,
    )
    ours.reset()
    actions = np.random.default_rng(0).normal(0, 0.4, (2, MEMBERS, 12))
    own, peer = medians(*(timed(env.step, actions, MEMBERS) for env in (ours, ByHand(path))), rounds=9)
    table(["rlframe", "by hand", "ratio"], [[own, peer, own / peer]])
    verdict("Ratio", own / peer, at_most=1.25)


class ByHand:
    """The task of examples/quadruped.py, with one generator for all members, no checks, and nothing to save."""

    def __init__(self, path, n=MEMBERS):
        self.model = model = mujoco.MjModel.from_xml_path(path)
        self.batch = mujoco.batch.Batch(model, n, WORKERS, True)
        for name in ("qpos", "qvel", "ctrl", "xmat", "geom_xpos"):
            setattr(self, name, self.batch.bind(name))
        for name in q.Quadruped.per_member_model:
            setattr(self, name, self.batch.expand(name))
        self.home, self.feet = model.key("home"), [model.geom(name).id for name in q.FEET]
        self.rng, self.n = np.random.default_rng(0), n
        self.command, self.last_action = np.zeros((n, 3)), np.zeros((n, 12))
        self.phase, self.steps = np.zeros(n), np.zeros(n, int)
        self.restart(np.arange(n))

    def restart(self, ids):
        model, rng, n = self.model, self.rng, len(ids)
        scales = rng.uniform(0.8, 1.2, (n, model.nbody))
        self.body_mass[ids], self.body_inertia[ids] = scales * model.body_mass, scales[..., None] * model.body_inertia
        self.geom_friction[ids[:, None], self.feet, 0] = rng.uniform(0.5, 1.2, (n, 1))
        self.batch.set_const(ids)
        self.batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self.qpos[ids], self.qvel[ids] = rng.normal(self.home.qpos, 0.01, (n, model.nq)), rng.normal(0, 0.1, (n, 18))
        self.batch.forward(ids, mujoco.mjtStage.mjSTAGE_VEL)
        self.command[ids], self.phase[ids] = rng.uniform(-1, 1, (n, 3)) * q.MAX_COMMAND, rng.random(n)
        self.last_action[ids] = self.steps[ids] = 0

    def step(self, actions):
        rng, n, pose, height, dt = self.rng, self.n, self.home.ctrl, self.home.qpos[2], 0.02
        self.qvel[:, :2] += (rng.random((n, 1)) < dt / q.SECONDS_PER_PUSH) * rng.uniform(-0.5, 0.5, (n, 2))
        self.ctrl[:] = pose + 0.6 * np.clip(actions, -1, 1)
        self.batch.step(None, round(dt / self.model.opt.timestep), mujoco.mjtStage.mjSTAGE_VEL)
        velocity, spin, up = q.motion(self)
        errors = np.hstack([velocity[:, :2], spin[:, 2:]]) - self.command
        swing = np.maximum(np.sin(2 * np.pi * (self.phase[:, None] + q.TROT)), 0)
        lift = self.geom_xpos[:, self.feet, 2] - self.model.geom_size[self.feet, 0]
        rewards = 1.5 * np.exp(-q.squared(errors[:, :2]) / 0.25) + 0.8 * np.exp(-q.squared(errors[:, 2:]) / 0.25)
        rewards += np.exp(-q.squared(lift - q.FOOT_LIFT * swing) / 0.003) - 5 * q.squared(up[:, :2])
        rewards -= 20 * (self.qpos[:, 2] - height) ** 2 + 0.5 * velocity[:, 2] ** 2 + 0.02 * q.squared(spin[:, :2])
        rewards -= 0.1 * q.squared(self.qpos[:, 7:] - pose) + 0.02 * q.squared(actions - self.last_action)
        changes = rng.random(n) < dt / q.SECONDS_PER_COMMAND
        self.command[changes] = rng.uniform(-1, 1, (changes.sum(), 3)) * q.MAX_COMMAND
        self.last_action[:], self.phase = actions, (self.phase + q.STRIDES_PER_SECOND * dt) % 1
        self.steps += 1
        falls = (up[:, 2] < 0.5) | (self.qpos[:, 2] < 0.5 * height)
        rewards, dones = rewards - 20 * falls, falls | (self.steps >= q.Quadruped.horizon)
        if dones.any():
            self.restart(dones.nonzero()[0])
        sensed = np.hstack([*q.motion(self), self.qpos[:, 7:] - pose, self.qvel[:, 6:]])
        sensed += q.SENSOR_NOISE * rng.uniform(-1, 1, sensed.shape)
        clock = np.sin(2 * np.pi * (self.phase[:, None] + [0, 0.25]))
        return np.hstack([sensed, self.command, self.last_action, clock]), rewards, dones
