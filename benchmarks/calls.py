"""Counting calls, which a busy machine does not change. Only public names are used, so that any release can run it."""

import collections
import sys

import numpy as np

import rlframe
from benchmarks.harness import table

MEMBERS = 64
WARM_UP, STEPS = 5, 5  # Few enough for no episode to end.


class EmptyHopper(rlframe.HopperEnv):
    batched = True


def hoppers(robot):
    return rlframe.EnvBatcher(robot, n=MEMBERS, seed=0, auto_reset=True, backend="native", workers=2)


def wrapped(batch):
    return rlframe.TimeLimit(rlframe.normalize(rlframe.SkillEnv(batch, 10)), 1000)


def calls_per_step(env):
    """Those of Python functions, and those of C functions. Operators and ufuncs, such as `np.add`, are in neither."""
    action = np.zeros(env.action_space.shape if env.nenvs is None else (env.nenvs, *env.action_space.shape))
    events = collections.Counter()

    def count(frame, event, argument):
        if argument is not sys.setprofile:
            events[event] += 1

    env.reset()
    for _ in range(WARM_UP):
        env.step(action)
    for _ in range(STEPS):
        sys.setprofile(count)
        try:
            step = env.step(action)
        finally:
            sys.setprofile(None)
        if np.any(step.done):
            raise RuntimeError("An episode has ended, and the calls of its restart would be counted")
    return events["call"] / STEPS, events["c_call"] / STEPS


def per_step():
    """calls in one step of an env or a batch"""
    envs = {
        "one HalfCheetah-v5": rlframe.make("HalfCheetah-v5", seed=0),
        f"{MEMBERS} hoppers": hoppers(rlframe.HopperEnv),
        "an empty subclass of them": hoppers(EmptyHopper),
        "hoppers in SkillEnv, normalize and TimeLimit": wrapped(hoppers(rlframe.HopperEnv)),
        "the subclass in those": wrapped(hoppers(EmptyHopper)),
    }
    counts = {name: calls_per_step(env) for name, env in envs.items()}
    table(["env", "Python", "C", "both"], [[name, *found, sum(found)] for name, found in counts.items()])


if __name__ == "__main__":
    per_step()
