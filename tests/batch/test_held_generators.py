"""Members that hold a global generator draw from their own streams through it, also after a resume."""

import copy
import random

import numpy as np
import pytest
from subjects import Point
from support import assert_identical, pickled, play, started

import rlframe as rl


class Distribution:
    """Holds the generator as SciPy's do."""

    def __init__(self):
        self.generator = np.random.mtrand._rand


class Holding(Point):
    def __init__(self):
        super().__init__()
        self.noise, self.generators, self.draw = Distribution(), [random._inst], np.random.uniform

    def step(self, action):
        return super().step(action + self.noise.generator.normal() + self.generators[0].uniform(0, 1) + self.draw())


class HoldingHopper(rl.v5.HopperEnv):
    batched = True
    per_member = ("goal",)
    goal = 0.0

    def __init__(self):
        self.noise = Distribution()
        super().__init__()

    def new_episode(self, rng):
        self.goal = self.noise.generator.normal()


def loaded(batch):
    rl.save(batch, "batch.rlf")
    return rl.load("batch.rlf")


@pytest.mark.parametrize(
    ("backend", "resumed"), [("serial", loaded), ("serial", pickled), ("serial", copy.deepcopy), ("process", pickled)]
)
def test_a_resumed_member_draws_from_its_own_stream(backend, resumed):
    batch = started(rl.EnvBatcher(Holding, n=2, seed=0, backend=backend, workers=1, auto_reset=True, max_path_length=3))
    twin = resumed(batch)
    assert_identical(play(twin, 8), play(batch, 8))
    batch.close()
    twin.close()


@pytest.mark.parametrize("resumed", [loaded, pickled, copy.deepcopy])
def test_a_resumed_native_member_draws_from_its_own_stream(resumed):
    batch = rl.EnvBatcher(HoldingHopper, n=2, seed=0, backend="native")
    twin = resumed(batch)
    for each in (batch, twin):
        each.reset()
    assert twin.get_attr("goal") == batch.get_attr("goal")


def test_a_generator_that_cannot_be_put_back_is_warned_of():
    batch = rl.EnvBatcher(Holding, n=2, backend="serial")
    batch._local.envs[0].generators = (random._inst,)
    with pytest.warns(Warning, match="now share a copy"):
        loaded(batch)
