"""A user's `gymnasium.Env` as a task, and envs that pass their seed to NumPy's old generator."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
from support import command
from test_cli import table

import rlframe as rl
from rlframe.cli import main

SOURCE = """
import gymnasium
import numpy as np

class Walk(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    search_settings = {"directions": 4, "best": 2}
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), float)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), float)

    def __init__(self, speed=0.1, render_mode=None):
        self.speed, self.render_mode = speed, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.normal(size=1)
        return self.x, {}

    def step(self, action):
        self.x = self.x + self.speed * action + self.np_random.normal(0, 0.01)
        return self.x, -abs(self.x[0]), False, False, {}

    def render(self):
        return np.full((16, 16, 3), int(10 * abs(self.x[0])), np.uint8)

class OldSeeding(Walk):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)
        self.np_random = np.random.default_rng(np.random.randint(10**9))
        return super().reset()
"""


@pytest.fixture
def mine(monkeypatch):
    Path("walks.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(Path.cwd())
    yield importlib.import_module("walks")
    del sys.modules["walks"]


def test_make_gives_the_episodes_of_the_class_itself(mine):
    env, own = rl.make("walks.py:Walk", seed=3, speed=0.5, max_path_length=2), mine.Walk(speed=0.5)
    assert env.reset() == own.reset(seed=3)[0]
    steps = [env.step(np.ones(1)) for _ in range(2)]
    assert [(step.reward, step.done) for step in steps] == [(own.step(np.ones(1))[1], done) for done in (False, True)]
    assert rl.make("walks.py:Walk", 3, speed=0.5).get_attr("speed") == [0.5] * 3


@pytest.mark.parametrize("name", ["Walk", "OldSeeding"])
def test_it_trains_resumes_in_a_new_process_and_plays(name, mine, capsys):
    words = ["train", f"walks.py:{name}", "--env-arg", "max_episode_steps=5", "--env-arg", "speed=0.3", "--dir"]
    assert main([*words, "whole", "--iterations", "3"]) == main([*words, "cut", "--iterations", "1"]) == 0
    command("train", "--dir", "cut", "--iterations", 3)
    assert table("cut") == table("whole") and len(table("cut")) == 3
    assert rl.load("cut").settings.directions == 4
    assert main(["play", "cut", "--video", "walk.gif"]) == 0
    assert "in 5 steps" in capsys.readouterr().out and Path("walk.gif").stat().st_size


def test_a_misspelt_keyword_is_named(mine, capsys):
    assert main(["train", "walks.py:Walk", "--env-arg", "sped=1", "--dir", "run"]) != 0
    assert "Did you mean speed?" in capsys.readouterr().err


class SeedsNumPy(rl.Env):
    observation_space = action_space = rl.Box(-np.inf, np.inf, (1,))

    def seed(self, seed=None):
        self.own = np.random.RandomState(seed)

    def reset(self):
        return self.own.normal(size=1)


@pytest.mark.parametrize("backend", ["serial", "process"])
def test_members_that_seed_numpys_old_generator_get_seeds_of_their_own(backend, mine):
    for maker, args in ((rl.GymEnv, (mine.OldSeeding,)), (SeedsNumPy, ())):
        with rl.EnvBatcher(maker, args, n=4, seed=1, backend=backend) as batch:
            first = batch.reset()
            batch.seed(1)
            assert (batch.reset() == first).all() and len(np.unique(first)) == 4
