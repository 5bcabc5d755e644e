"""The replay buffer."""

import numpy as np

import rlframe
from benchmarks.harness import medians, table, timed, verdict

EPISODE_STEPS = 500


def episode(spec, rng):
    observations = rng.random((EPISODE_STEPS + 1, spec.observation_space.flat_dim))
    return {
        "observations": observations[:-1],
        "actions": rng.random((EPISODE_STEPS, spec.action_space.flat_dim)),
        "rewards": rng.random(EPISODE_STEPS),
        "dones": np.arange(EPISODE_STEPS) == EPISODE_STEPS - 1,
        "next_observations": observations[1:],
    }


def full_buffer(spec, rows):
    buffer, rng = rlframe.SimpleReplayBuffer(spec, rows, seed=0), np.random.default_rng(0)
    while len(buffer) < rows:
        buffer.add_path(episode(spec, rng))
    return buffer


def transitions(spec):
    path = episode(spec, np.random.default_rng(1))
    return [(o, a, float(r), bool(d), n) for o, a, r, d, n in zip(*path.values(), strict=True)] * 10


def against_cpprb():
    """microseconds per call at 1e6 rows of 20 values, against cpprb with next_of"""
    import cpprb

    spec, rng = rlframe.HopperEnv().spec, np.random.default_rng(0)
    ours = full_buffer(spec, 1e6)
    theirs = cpprb.ReplayBuffer(
        len(ours), {"obs": {"shape": 20}, "act": {"shape": 3}, "rew": {}, "done": {}}, next_of="obs"
    )
    while theirs.get_stored_size() < len(ours):
        theirs.add(**dict(zip(("obs", "act", "rew", "done", "next_obs"), episode(spec, rng).values(), strict=True)))
        theirs.on_episode_end()

    def add_to_theirs(row):
        theirs.add(obs=row[0], act=row[1], rew=row[2], done=row[3], next_obs=row[4])
        if row[3]:
            theirs.on_episode_end()

    add = medians(timed(lambda row: ours.add_sample(*row), transitions(spec)), timed(add_to_theirs, transitions(spec)))
    sample = medians(timed(ours.random_batch, [256] * 1000), timed(theirs.sample, [256] * 1000))
    table(
        ["call", "rlframe", "cpprb", "ratio"],
        [["add one", *add, add[1] / add[0]], ["sample 256", *sample, sample[1] / sample[0]]],
    )
    verdict("Adding", add[1] / add[0], at_least=3)
    verdict("Sampling", sample[1] / sample[0], at_least=1.5)
