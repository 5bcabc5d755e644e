import pickle

import mujoco
import numpy as np
import pytest

import rlframe as rl

KINDS = ["flat", "rough", "slope", "stairs", "boxes"]
BALL = """<mujoco><default><geom contype="0" conaffinity="0" group="3" pos="1 1 1"/></default>
<worldbody><body><freejoint/><geom size=".05" contype="1" pos="0 0 0"/></body></worldbody></mujoco>"""


def on(terrain):
    terrain.add_to(spec := mujoco.MjSpec.from_string(BALL))
    return rl.MujocoEnv(spec, seed=0)


@pytest.mark.parametrize("kinds", [KINDS, "flat"])
def test_the_height_is_where_rays_meet_the_ground_also_after_a_pickle(kinds):
    terrain = rl.Terrain(kinds, 2, seed=0, size=3, border=0.5)
    env, terrain = pickle.loads(pickle.dumps((on(terrain), terrain)))
    xy = np.random.default_rng(0).uniform(-1, 1, (20, 30, 2)) * [3.4, 1.5 * len(terrain.kinds)]
    distances = env.cast_rays(np.dstack([xy, np.full((20, 30), 2)]), [0, 0, -1], groups=0)
    np.testing.assert_allclose(terrain.height(xy), 2 - distances, atol=1e-9)
    assert terrain.height([99, -np.inf]) == 0
    assert np.isnan(terrain.height([np.nan, 0]))


def test_a_ball_rests_on_a_stair():
    terrain = rl.Terrain(["stairs"], 2, step_height=0.16)
    env, (x, y, _) = on(terrain), terrain.origin(0, 0)
    env.set_state([x + 1.05, y + 0.01, 0.3, 1, 0, 0, 0], np.zeros(6))
    mujoco.mj_step(env.model, env.data, 300)
    assert env.data.qpos[2] == pytest.approx(2 * 0.08 + 0.05, abs=2e-3)


def test_each_level_is_harder_and_starts_on_level_ground():
    terrain = rl.Terrain(KINDS, 4, seed=0)
    origins = terrain.origin(np.arange(5)[:, None], np.arange(4))
    assert (origins.shape, origins[1, 3].tolist()) == ((5, 4, 3), [9, -6, 0])
    assert not terrain.height(origins[..., None, :2] + [[0.59, 0.59], [-0.59, 0], [2.999999999, 1]]).round(6).any()
    offsets = np.stack(np.meshgrid(*[np.linspace(-3, 3, 121)] * 2), -1).reshape(-1, 2)
    tops = terrain.height(origins[..., None, :2] + offsets).max(-1)
    np.testing.assert_allclose(tops, np.outer([0, 0.08, 0.4 * 1.2, 4 * 0.16, 0.12], [0.25, 0.5, 0.75, 1]), 0.05, 1e-9)
    stairs = terrain.height(origins[3, 1, :2] + np.arange(0.45, 3.1, 0.3)[:, None] * [1, 0])
    np.testing.assert_allclose(stairs / 0.08, [0, 1, 2, 3, 4, 4, 3, 2, 1], atol=1e-5)


def test_the_seed_decides_the_ground():
    heights = [rl.Terrain(["rough", "boxes"], 1, seed).height([[1, -2], [1, 2]]) for seed in (0, 0, 1)]
    assert (heights[0] == heights[1]).all() and (heights[0] != heights[2]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rl.Terrain(["lava"], 1), "kinds must list"),
        (lambda: rl.Terrain([], 1), "kinds must list"),
        (lambda: rl.Terrain(KINDS, 0), "levels"),
        (lambda: rl.Terrain(KINDS, 1, size=5, resolution=0.3), "multiple of resolution"),
        (lambda: rl.Terrain(KINDS, 1, step_height=-1), "step_height"),
        (lambda: rl.Terrain(KINDS, 10**5), "fewer tiles"),
        (lambda: rl.Terrain("flat", 2).origin(0, [0, 2]), "level must be a whole number from 0 to 1"),
        (lambda: rl.Terrain("flat", 2).origin(-1, 0), "column"),
        (lambda: rl.Terrain("flat", 2).height([0, 0, 0]), "x and y in the last axis"),
        (lambda: [rl.Terrain("flat", 1).add_to(spec) for spec in [mujoco.MjSpec()] * 2], "another name"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
