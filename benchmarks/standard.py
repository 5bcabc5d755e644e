"""Gymnasium's eleven v5 tasks, on which all contestants compute the same. Times are microseconds per env step."""

from statistics import geometric_mean

import gymnasium
import numpy as np

import rlframe
from benchmarks.harness import medians, table, timed, verdict
from benchmarks.sampling import MEMBERS, WORKERS
from rlframe.v5 import TASKS

STEPS = 50
ROUNDS = 11


def actions_for(task, *shape):
    space = TASKS[task]().action_space
    return np.random.default_rng(0).uniform(space.low, space.high, (*shape, *space.shape))


def report(peer, rows, at_least):
    table(["task", "rlframe", peer, "ratio"], [[task, ours, theirs, theirs / ours] for task, ours, theirs in rows])
    verdict("Geometric mean", geometric_mean(theirs / ours for _, ours, theirs in rows), at_least=at_least)


def against_envpool():
    """64 members on 2 threads, against EnvPool's v5 tasks"""
    rows = _beside_envpool(MEMBERS, STEPS, ROUNDS)
    report("EnvPool", rows, 1.7)
    verdict("Least", min(theirs / ours for _, ours, theirs in rows), at_least=1.4)


def many_against_envpool():
    """1,024 members on 2 threads, against EnvPool's v5 tasks"""
    rows = _beside_envpool(1024, steps=20, rounds=5)
    table(["task", "rlframe", "EnvPool", "ratio"], [[task, ours, theirs, theirs / ours] for task, ours, theirs in rows])
    print(f"Geometric mean: {geometric_mean(theirs / ours for _, ours, theirs in rows):.2f}")


def _beside_envpool(n, steps, rounds):
    import envpool

    rows = []
    for task in TASKS:
        ours = rlframe.make(task, n, seed=0, auto_reset=True, workers=WORKERS)
        pool = envpool.make_gymnasium(task, num_envs=n, num_threads=WORKERS)
        ours.reset(), pool.reset()
        actions = actions_for(task, steps, n)
        rows.append([task, *medians(*(timed(env.step, actions, n) for env in (ours, pool)), rounds=rounds)])
    return rows


def against_sync_vector_env():
    """64 members through gymnasium.make_vec on both sides"""
    rows = []
    for task in TASKS:
        ours = gymnasium.make_vec(f"rlframe:native/{task}", MEMBERS)
        theirs = gymnasium.make_vec(task, MEMBERS, vectorization_mode="sync")
        ours.reset(seed=0), theirs.reset(seed=0)
        actions = actions_for(task, STEPS // 2, MEMBERS)
        rows.append([task, *medians(*(timed(env.step, actions, MEMBERS) for env in (ours, theirs)), rounds=ROUNDS)])
    report("SyncVectorEnv", rows, 3.5)


def single_envs():
    """one env of rlframe.make, against one of gymnasium.make"""

    def stepper(env, flags):
        env.reset()
        return lambda action: any(env.step(action)[flags]) and env.reset()

    rows = []
    for task in TASKS:
        steppers = stepper(rlframe.make(task, seed=0), slice(2, 3)), stepper(gymnasium.make(task), slice(2, 4))
        rows.append([task, *medians(*(timed(step, actions_for(task, 400)) for step in steppers), rounds=ROUNDS)])
    report("Gymnasium", rows, 1.3)
    verdict("Least", min(theirs / ours for _, ours, theirs in rows), at_least=1.1)
