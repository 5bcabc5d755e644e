"""Stepping envs. Times are microseconds per env step, with uniformly random actions and restarts included."""

import contextlib
import functools
import time
from statistics import geometric_mean

import gymnasium
import mujoco
import mujoco.batch
import numpy as np

import rlframe
from benchmarks import peers
from benchmarks.harness import medians, table, timed, verdict
from rlframe.physics.internals import unprofiled
from rlframe.physics.stages import setup_for

MEMBERS, WORKERS, STEPS = 64, 2, 100
ROBOTS = list(peers.IDS)


def actions_for(robot, *shape):
    space = robot().action_space
    return np.random.default_rng(0).uniform(space.low, space.high, (*shape, *space.shape))


def batch_of(robot, n=MEMBERS, max_path_length=peers.EPISODE_STEPS, **options):
    batch = rlframe.EnvBatcher(
        robot, n=n, seed=0, auto_reset=True, max_path_length=max_path_length, workers=WORKERS, **options
    )
    batch.reset()
    return batch


def physics_of(batch):
    return batch._backend.groups()[0]._physics()


def name_of(robot):
    return robot.__name__.removesuffix("Env")


def batches():
    """64 members on 2 threads, against EnvPool and Gymnasium's SyncVectorEnv"""
    rows = []
    for robot in ROBOTS:
        actions, pool = actions_for(robot, STEPS, MEMBERS), peers.envpool_batch(robot, MEMBERS, WORKERS)
        sync = gymnasium.vector.SyncVectorEnv([functools.partial(peers.gymnasium_env, robot)] * MEMBERS)
        pool.reset(), sync.reset(seed=0)
        ours, pooled, synced = medians(*(timed(env.step, actions, MEMBERS) for env in (batch_of(robot), pool, sync)))
        rows.append([name_of(robot), ours, pooled, pooled / ours, synced, synced / ours])
    table(["task", "rlframe", "EnvPool", "ratio", "SyncVectorEnv", "ratio"], rows)
    verdict("EnvPool, geometric mean", geometric_mean(row[3] for row in rows), at_least=1.5)
    verdict("EnvPool, least", min(row[3] for row in rows), at_least=1)
    verdict("SyncVectorEnv, geometric mean", geometric_mean(row[5] for row in rows), at_least=5)


def against_the_limit():
    """the same batch, against bare mujoco.batch stepping the same states to the same stage"""
    _against_bare_physics([*ROBOTS, rlframe.SimpleHumanoidEnv], at_most=1.35)


def arenas():
    """ants in a maze and among apples, against bare mujoco.batch on the same models"""
    _against_bare_physics([rlframe.AntMazeEnv, rlframe.AntGatherEnv], at_most=1.75)


def _against_bare_physics(robots, at_most):
    rows = []
    for robot in robots:
        batch, actions = batch_of(robot), actions_for(robot, STEPS, MEMBERS)
        physics, states = physics_of(batch), []
        for action in actions:
            states.append(physics.batch.state.copy())
            batch.step(action)
        stage = setup_for(physics.sim, physics.rules, physics.reads).stage
        bare = [bare_physics(robot(), stage, states, actions, persistent) for persistent in (False, True)]
        ours, *limits = medians(timed(batch.step, actions, MEMBERS), *bare, *map(without_profiler, bare))
        plain, quick = min(limits[:2]), min(limits[2:])
        rows.append([name_of(robot), ours, plain, ours / plain, quick, ours / quick])
    table(["task", "rlframe", "mujoco.batch", "ratio", "with its profiler off too", "ratio"], rows)
    verdict("Greatest ratio with the profiler off", max(row[5] for row in rows), at_most=at_most)


def without_profiler(contestant):
    def quicker():
        with unprofiled:
            return contestant()

    return quicker


def bare_physics(env, stage, states, actions, persistent):
    """Times the steps alone. Restarting members is free for it, and it hands out no field."""
    batch = mujoco.batch.Batch(env.model, MEMBERS, WORKERS, persistent)
    controls = batch.bind("ctrl")

    def contestant():
        seconds = 0.0
        for state, action in zip(states, actions, strict=True):
            restarted = (batch.state != state).any(axis=1)
            batch.state[:] = state
            batch.forward(restarted, stage)
            start = time.perf_counter()
            controls[:] = action
            batch.step(None, env.frame_skip, stage)
            seconds += time.perf_counter() - start
        return seconds * 1e6 / len(actions) / MEMBERS

    return contestant


def wrappers():
    """normalize(SkillEnv(batch, 10)) with both statistics on, against the bare batch"""
    rows = []
    for robot in ROBOTS:
        actions = actions_for(robot, STEPS, MEMBERS)
        wrapped = rlframe.normalize(rlframe.SkillEnv(batch_of(robot), 10), normalize_obs=True, normalize_reward=True)
        unit_actions = actions / robot().action_space.high
        bare, ours = medians(timed(batch_of(robot).step, actions, MEMBERS), timed(wrapped.step, unit_actions, MEMBERS))
        rows.append([name_of(robot), ours, bare, ours / bare])
    table(["task", "wrapped", "bare", "ratio"], rows)
    verdict("Greatest ratio", max(row[3] for row in rows), at_most=1.2)


def single_envs():
    """one env, against Gymnasium's v5 env without its wrappers"""

    def stepper(env):
        env.reset()
        return lambda action: env.step(action)[2] and env.reset()

    rows = []
    for robot in ROBOTS:
        actions = actions_for(robot, 2000)
        ours, theirs = medians(
            *(timed(stepper(env), actions) for env in (robot(seed=0), peers.gymnasium_env(robot, True)))
        )
        rows.append([name_of(robot), ours, theirs, theirs / ours])
    table(["task", "rlframe", "Gymnasium", "ratio"], rows)
    verdict("Geometric mean", geometric_mean(row[3] for row in rows), at_least=1.5)
    verdict("Least", min(row[3] for row in rows), at_least=1)


def written_the_rllab_way(robot):
    class Subclass(robot):
        def step(self, action):
            self.forward_dynamics(action)
            low, high = self.action_bounds
            cost = 0.005 * np.sum(np.square(action / (0.5 * (high - low))))
            speed = self.get_body_comvel("world")[0]
            return rlframe.Step(self.get_current_obs(), speed - cost, bool(self.is_done(self.data)), speed=speed)

    return Subclass


def processes():
    """a subclass that overrides step, 64 members in 2 processes, against Gymnasium's AsyncVectorEnv"""
    rows = []
    for robot in ROBOTS:
        actions = actions_for(robot, STEPS // 3, MEMBERS)
        peer = gymnasium.vector.AsyncVectorEnv([functools.partial(peers.gymnasium_env, robot)] * MEMBERS)
        with contextlib.closing(peer), batch_of(written_the_rllab_way(robot), backend="process") as batch:
            peer.reset(seed=0)
            ours, theirs = medians(timed(batch.step, actions, MEMBERS), timed(peer.step, actions, MEMBERS))
        rows.append([name_of(robot), ours, theirs, theirs / ours])
    table(["task", "rlframe", "AsyncVectorEnv", "ratio"], rows)
    verdict("Geometric mean", geometric_mean(row[3] for row in rows), at_least=3)
    verdict("Least", min(row[3] for row in rows), at_least=3)
