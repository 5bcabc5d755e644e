"""What one iteration of the trainer would send through a cluster, and what stays with the driver. Needs no Ray."""

import functools
import pickle
import tempfile
import time

import numpy as np

import rlframe
from benchmarks.harness import table
from rlframe.checkpoint.pickling import dumps
from rlframe.train.random_search import summarize


def seconds(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def iteration_costs():
    """one iteration of `rlframe train ant` on one core, as a single shard of 120 members"""
    search = rlframe.RandomSearch("ant", workers=1)
    for _ in range(3):
        search.iterate()
    policy = search.policy(search.weights + 0.025 * np.random.default_rng(0).standard_normal((120, 8, 125)))
    summary = functools.partial(summarize, search.spec.observation_space)
    exploring, episodes = seconds(lambda: search.training_batch.rollout(policy, summarize=summary))
    evaluating, _ = seconds(lambda: search.evaluation_batch.rollout(search.policy(), summarize=summary))
    packing, request = seconds(lambda: dumps(policy))
    snapshot = dumps(search.training_batch._backend.groups()[0])
    unpacking, _ = seconds(lambda: pickle.loads(snapshot))
    with tempfile.TemporaryDirectory(dir=".") as folder, rlframe.Checkpointer(folder) as checkpoints:
        saving, _ = seconds(lambda: checkpoints.save(search))
    rows = [
        [f"exploring, {sum(episode.length for episode in episodes):,} steps", exploring * 1e3, ""],
        ["evaluating, on the driver", evaluating * 1e3, ""],
        ["the policy, to a shard", packing * 1e3, len(request) / 1e3],
        ["the summaries, back", "", len(dumps(episodes)) / 1e3],
        ["the shard's snapshot, back", unpacking * 1e3, len(snapshot) / 1e3],
        ["the checkpoint", saving * 1e3, ""],
    ]
    table(["part", "ms", "kB"], rows)
