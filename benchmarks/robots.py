"""Legged robots: a task against EnvPool's, and rays and substeps against bare `mujoco.batch`."""

import functools

import mujoco
import mujoco.batch
import numpy as np

import rlframe
from benchmarks.harness import medians, memory, table, timed, verdict
from benchmarks.joystick import WEIGHTS, Joystick, assets
from benchmarks.sampling import WORKERS, without_profiler

MEMBERS, STEPS = 256, 20
GRID = np.stack(np.meshgrid(np.linspace(-0.8, 0.8, 17), np.linspace(-0.5, 0.5, 11), [0.5]), -1).reshape(-1, 3)
DOWN, GROUND = np.array([0.0, 0.0, -1.0]), np.array([1, 0, 0, 0, 0, 0], np.uint8)


def joystick_flat():
    """microseconds per env step of Playground's Go1 joystick task, for 256 members, against EnvPool's"""
    _joystick("flat")


def joystick_rough():
    """microseconds per env step of that joystick task on rough ground, against EnvPool's"""
    _joystick("rough")


def _joystick(ground):
    import envpool

    actions = np.random.default_rng(0).uniform(-0.5, 0.5, (STEPS, MEMBERS, 12))
    ours = rlframe.EnvBatcher(
        Joystick,
        (ground,),
        n=MEMBERS,
        seed=0,
        auto_reset=True,
        max_path_length=1000,
        backend="native",
        workers=WORKERS,
    )
    theirs = envpool.make_gymnasium(f"Go1Joystick{ground.title()}Terrain-v1", num_envs=MEMBERS, num_threads=WORKERS)
    for env in (ours, theirs):
        env.reset()
    own, peer = medians(*(timed(env.step, actions, MEMBERS) for env in (ours, theirs)), rounds=15)
    infos = [(ours.step(action).info, theirs.step(action)[-1]) for action in actions]
    means = [np.mean([(a[name] / 0.02, b[f"reward_{name}"]) for a, b in infos], axis=(0, 2)) for name in WEIGHTS]
    table(
        ["mean term", *WEIGHTS],
        [[name, *(f"{m[i]:.3f}" for m in means)] for i, name in enumerate(("ours", "theirs"))],
    )
    table(["ground", "rlframe", "EnvPool", "ratio"], [[ground, own, peer, peer / own]])
    verdict("Ratio", peer / own, at_least=1.75)
    print(f"Peak memory of both: {memory('VmHWM') / 1e9:.1f} GB")


class Go1(rlframe.MujocoEnv):
    batched, frame_skip = True, 5

    def __init__(self):
        scene = assets() / "mujoco_playground/_src/locomotion/go1/xmls/scene_mjx_feetonly_rough_terrain.xml"
        super().__init__(scene, keyframe="home")


class Scanning(Go1):
    batched = True

    def observe(self, data):
        return self.cast_rays(data.qpos[..., None, :3] + GRID, DOWN, groups=[0])


class Damped(Go1):
    batched = True

    def substep(self, data, controls):
        return controls - 0.01 * data.qvel[..., 6:]


def rays_and_substeps():
    """microseconds per env step of 256 Go1s with 187 rays, or with a substep hook, against bare mujoco.batch"""
    env = Go1()
    actions = env.data.ctrl + np.random.default_rng(0).uniform(-0.2, 0.2, (STEPS, MEMBERS, 12))
    for name, cls, by_hand in (("187 rays", Scanning, scan), ("substep", Damped, damp)):
        ours = rlframe.EnvBatcher(cls, n=MEMBERS, seed=0, backend="native", workers=WORKERS)
        ours.reset()
        contestants = [timed(ours.step, actions, MEMBERS)]
        for persistent in (False, True):
            bare = mujoco.batch.Batch(env.model, MEMBERS, WORKERS, persistent)
            bare.reset(keyframe=0)
            bare.bind("qpos")[:], bare.bind("qvel")[:] = ours.get_attr("data.qpos"), ours.get_attr("data.qvel")
            contestants.append(without_profiler(timed(functools.partial(by_hand, bare), actions, MEMBERS)))
        own, *peers = medians(*contestants, rounds=11)
        table(["with", "rlframe", "bare", "ratio"], [[name, own, min(peers), own / min(peers)]])
        verdict("Ratio", own / min(peers), at_most=1.3)


def scan(bare, action):
    bare.bind("ctrl")[:] = action
    bare.step(None, 5)
    bare.ray(bare.bind("qpos")[:, None, :3] + GRID, DOWN, GROUND)


def damp(bare, action):
    for _ in range(5):
        bare.bind("ctrl")[:] = action - 0.01 * bare.bind("qvel")[:, 6:]
        bare.step()
