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


def full_buffer(spec, rows, kind=rlframe.SimpleReplayBuffer):
    buffer, rng = kind(spec, rows, seed=0), np.random.default_rng(0)
    while len(buffer) < rows:
        buffer.add_path(episode(spec, rng))
    return buffer


def transitions(spec):
    path = episode(spec, np.random.default_rng(1))
    return [(o, a, float(r), bool(d), n) for o, a, r, d, n in zip(*path.values(), strict=True)] * 10


def full_peer(spec, rows, kind):
    import cpprb

    fields = {"obs": {"shape": 20}, "act": {"shape": 3}, "rew": {}, "done": {}}
    peer, rng = getattr(cpprb, kind)(int(rows), fields, next_of="obs"), np.random.default_rng(0)
    while peer.get_stored_size() < rows:
        peer.add(**dict(zip(("obs", "act", "rew", "done", "next_obs"), episode(spec, rng).values(), strict=True)))
        peer.on_episode_end()
    return peer


def against_cpprb():
    """microseconds per call at 1e6 rows of 20 values, against cpprb with next_of"""
    spec = rlframe.HopperEnv().spec
    ours, theirs = full_buffer(spec, 1e6), full_peer(spec, 1e6, "ReplayBuffer")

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

    plain, stepped = medians(
        timed(ours.random_batch, [256] * 1000), timed(lambda n: ours.random_batch(n, n_step=3), [256] * 1000)
    )
    print(f"\nSampling 256 rows: {plain:.1f} plain, {stepped:.1f} with n_step=3")
    verdict("n_step=3 against plain sampling", stepped / plain, at_most=2)


def prioritized():
    """microseconds to sample 256 of 1e6 rows by priority and update them, against cpprb"""
    spec, rng = rlframe.HopperEnv().spec, np.random.default_rng(0)
    ours = full_buffer(spec, 1e6, rlframe.PrioritizedReplayBuffer)
    theirs = full_peer(spec, 1e6, "PrioritizedReplayBuffer")
    everything = np.arange(len(ours)), rng.exponential(size=len(ours))
    ours.update_priorities(*everything)
    theirs.update_priorities(*everything)
    errors = list(rng.exponential(size=(500, 256)))
    times = medians(
        timed(lambda new: ours.update_priorities(ours.random_batch(256)["indices"], new), errors),
        timed(lambda new: theirs.update_priorities(theirs.sample(256)["indexes"], new), errors),
    )
    table(["call", "rlframe", "cpprb", "ratio"], [["sample and update 256", *times, times[1] / times[0]]])
    verdict("Prioritised sampling", times[1] / times[0], at_least=0.7)
