"""Buffers that real envs have filled: their frames, their episodes, and the manual's recipes."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from subjects import Nested
from support import ROOT, assert_identical

import rlframe as rl
from rlframe.core import trees

FRAME_BYTES = 3 * 64 * 64


class Static(rl.Env):
    """Random pictures, in episodes of about 30 steps."""

    observation_space, action_space = rl.Box(0, 255, (3, 64, 64), np.uint8), rl.Discrete(2)

    def reset(self):
        return self.rng.integers(256, size=(3, 64, 64), dtype=np.uint8)

    def step(self, action):
        return rl.Step(self.reset(), 1.0, self.rng.random() < 1 / 30)


def pictures(members=None, capacity=300):
    env = rl.FrameStack(rl.EnvBatcher(Static, n=members, seed=0, auto_reset=True) if members else Static(seed=0), 3)
    return rl.Sampler(env, first_choice, rl.SimpleReplayBuffer(env.spec, capacity))


def first_choice(stacks):
    return np.zeros(stacks.shape[:-4], int)


@pytest.mark.parametrize("members", [None, 4])
def test_a_row_of_three_frames_takes_little_more_than_one(members):
    sampler = pictures(members)
    sampler.sample(10)
    assert len(pickle.dumps(sampler.pool)) < 2 * len(sampler.pool) * FRAME_BYTES
    sampler.sample(1200 // (members or 1))
    assert 0.97 * len(pickle.dumps(sampler.pool)) < sampler.pool.nbytes < 1.2 * 300 * FRAME_BYTES


def test_a_later_save_of_frames_writes_little():
    def chunks():
        return set(Path("run/chunks").iterdir())

    sampler = pictures(capacity=2500)
    sampler.sample(4000)
    with rl.Checkpointer("run") as checkpoints:
        checkpoints.save(sampler)
        first = chunks()
        sampler.sample(50)
        checkpoints.save(sampler)
    assert len(chunks() - first) <= 4 < 25 < len(first)
    assert_identical(rl.load("run").pool.random_batch(50), sampler.pool.random_batch(50))


@pytest.mark.parametrize("outside", [False, True])
def test_stacks_come_back_exactly_wherever_the_normaliser_is(outside):
    env = rl.HopperEnv(seed=0)
    env = rl.RunningNormalize(rl.FrameStack(env, 4)) if outside else rl.FrameStack(rl.RunningNormalize(env), 4)
    pool = rl.SimpleReplayBuffer(env.spec, 50, dtypes={"observations": "float64"})
    for _ in range(8):
        pool.add_path(path := rl.rollout(env, lambda observation: env.action_space.sample(), 20))
        last = list(pool.episodes())[-1]
        for key in ("observations", "next_observations"):
            assert_identical(last[key], path[key].astype(float))


def test_the_episodes_of_a_batch_are_those_of_its_members():
    def batch():
        return rl.EnvBatcher(rl.HopperEnv, n=3, seed=0)

    class Policy:
        def get_actions(self, observations):
            return 200 * np.sin(observations[:, :3] * 1000), {"height": observations[:, 0]}

    paths = batch().rollout(Policy(), 500)
    pool = rl.SimpleReplayBuffer(batch().spec, 2000, extra_fields={"height": ((), "float64")})
    rl.Sampler(batch(), Policy(), pool, 500).sample(max(len(path["rewards"]) for path in paths))
    for found, path in zip(pool.episodes(), paths, strict=True):
        floats = {key: path[key].astype("f4") for key in ("observations", "actions", "rewards", "next_observations")}
        assert_identical(found, path | floats | {"env_infos": {}})


def test_stacks_of_dicts_keep_their_form():
    env = rl.FrameStack(Nested(), 8)
    pool, path = rl.SimpleReplayBuffer(env.spec, 99), rl.rollout(env, lambda observation: 2, 9)
    pool.add_path(path)
    assert trees.map_leaves(np.allclose, pool.as_arrays()["observations"], path["observations"]) == trees.map_leaves(
        lambda leaf: True, path["observations"]
    )


@pytest.fixture(scope="module")
def manual():
    names = {}
    page = (ROOT / "docs/replay.md").read_text()
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)), names)
    return names


def test_the_manuals_relabelling_takes_goals_from_later_in_the_episode_and_stores_nothing(manual):
    pool = manual["goal_pool"]
    stored, batch = pool.as_arrays(), manual["hindsight_batch"](pool, 100)
    assert_identical(pool.as_arrays(), stored)
    assert len(pool) == 1000
    reached, goals = stored["next_observations"]["position"], batch["observations"]["goal"]
    assert_identical(batch["next_observations"]["goal"], goals)
    for index, goal, reward in zip(batch["indices"][:80], goals[:80], batch["rewards"][:80], strict=True):
        assert goal.tolist() in reached[index : index - index % 20 + 20].tolist()
        assert reward == (0 if np.linalg.norm(reached[index] - goal) < 0.05 else -1)
    assert_identical(goals[80:], stored["observations"]["goal"][batch["indices"][80:]])


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
@pytest.mark.parametrize("make", [rl.HopperEnv, Static])
def test_minari_reads_back_the_manuals_export(manual, make, monkeypatch, tmp_path):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = make(seed=0)
    pool = rl.SimpleReplayBuffer(env.spec, 300)
    rl.Sampler(env, lambda observation: env.action_space.sample(), pool, 100).sample(400)
    manual["export_to_minari"](pool, env, "test/random-v0")
    dataset = minari.load_dataset("test/random-v0")
    assert dataset.total_steps == 300
    for theirs, path in zip(dataset.iterate_episodes(), pool.episodes(), strict=True):
        np.testing.assert_array_equal(theirs.observations[:-1], path["observations"])
        np.testing.assert_array_equal(theirs.observations[1:], path["next_observations"])
        np.testing.assert_array_equal(theirs.actions, path["actions"])
        np.testing.assert_array_equal(theirs.rewards, path["rewards"])
        np.testing.assert_array_equal(theirs.truncations, path["truncated"])
        np.testing.assert_array_equal(theirs.terminations ^ theirs.truncations, path["dones"])
    assert sum(each.terminations.sum() for each in dataset) == pool.as_arrays()["dones"].sum() > 0
