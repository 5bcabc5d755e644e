"""Mazes and gathering, against their definitions worked out one ray and one object at a time."""

import math

import numpy as np
import pytest
from cases import ARENAS, MORE_ROBOTS
from hooked import RoughAnt
from support import assert_identical, play, require_rendering, started

import rlframe as rl
from rlframe import v5
from rlframe.tasks.rllab.maze import LAYOUTS

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class RoughMaze(rl.Maze, RoughAnt):
    batched = True


class RoughGather(rl.Gather, RoughAnt):
    batched = True


def place(env, x, y, heading):
    """The observation with the point's centre of mass at (x, y)."""
    ahead = env.model.body_ipos[1, 0]
    env.set_state([x - ahead * math.cos(heading), y - ahead * math.sin(heading), heading], np.zeros(3))
    return env.get_current_obs()


def ray(rows, width, x, y, angle):
    """The distance to the first edge, and the sign of its cell."""
    top, left = next((i, row.index("r")) for i, row in enumerate(rows) if "r" in row)
    hits = []
    for i, row in enumerate(rows):
        for j, sign in enumerate(row):
            spans = [
                sorted((width * (middle + side) - start) / step for side in (-0.5, 0.5))
                for middle, start, step in ((j - left, x, math.cos(angle)), (i - top, y, math.sin(angle)))
            ]
            enters, leaves = max(span[0] for span in spans), min(span[1] for span in spans)
            if sign in "#g" and enters <= leaves >= 0:
                hits.append((enters if enters >= 0 else leaves, sign))
    return min(hits, default=(math.inf, "#"))


@pytest.mark.parametrize("task", [*MORE_ROBOTS, *ARENAS, RoughMaze, RoughGather])
def test_a_native_batch_equals_its_members(task):
    batches = [rl.EnvBatcher(task, n=3, seed=0, auto_reset=True, backend=name) for name in ("native", "serial")]
    assert_identical(*(play(started(batch), 20) for batch in batches))
    rl.check_env(task(seed=0))


def test_the_stated_readings():
    readings = place(rl.PointMazeEnv(n_bins=4), 4, 4, math.pi)[6:]
    assert readings == pytest.approx([0.8918, 0.7387, 0.7387, 0.7387, 0, 0, 0, 0], abs=1e-4)


@pytest.mark.parametrize("maze_id", LAYOUTS)
def test_rays_stop_at_the_first_edge(maze_id):
    env = rl.PointMazeEnv(6, 7.0, 5.0, maze_id, maze_size_scaling=1.5)
    for x, y, heading in np.random.default_rng(maze_id).uniform(-6, 6, (40, 3)):
        expected = np.zeros((2, 6))
        for k in range(6):
            distance, sign = ray(LAYOUTS[maze_id].split(), 1.5, x, y, heading + 5 * ((k + 0.5) / 6 - 0.5))
            expected[int(sign == "g"), k] = max(0, 1 - distance / 7)
        assert place(env, x, y, heading)[6:] == pytest.approx(expected.ravel(), abs=1e-9)


def test_the_point_is_stopped_by_a_wall_and_rewarded_at_the_goal():
    env = rl.PointMazeEnv(layout=["####", "#rg#", "####"], goal_rew=3)
    env.reset(init_state=[0, 0.5, math.pi / 2, 0, 0, 0])
    assert env.step([1.0, -0.2]).observation[:3].tolist() == [0, 0.5, math.pi / 2 - 0.2]
    env.reset(init_state=np.zeros(6))
    assert [env.step([0.6, 0])[1:3] for _ in range(2)] == [(0, False), (3, True)]


@pytest.mark.parametrize(("task", "width"), [(rl.AntMazeEnv, 3), (rl.SwimmerMazeEnv, 4), (rl.AntGatherEnv, None)])
def test_walls_stop_a_robot_that_is_pushed(task, width):
    env = task(
        seed=0, **({"maze_size_scaling": width} if width else {"activity_range": 2, "n_apples": 1, "n_bombs": 0})
    )
    env.reset()
    env.data.xfrc_applied[1, 1] = 3000 if task is rl.SwimmerMazeEnv else 8
    for _ in range(150):
        env.step(np.zeros(env.action_dim))
    assert 0.5 < env.data.xpos[1, 1] < (width or 5) / 2


def test_away_from_walls_a_robot_moves_and_is_rewarded_as_without_them():
    alone, inside = rl.SwimmerEnv(seed=0), rl.SwimmerMazeEnv(maze_size_scaling=20, coef_inner_rew=2, seed=0)
    for own, found in zip(*(play(started(env), 10) for env in (alone, inside)), strict=True):
        assert (*found[0][:13], found[1]) == pytest.approx((*own[0], 2 * own[1]), abs=1e-12)


class Wary(rl.PointEnv):
    """Its hooks call one another."""

    def reward_terms(self, data, action):
        return {"fall": -20.0 * self.is_done(data), "size": self.observe(data).shape[-1]}

    def is_done(self, data):
        return self.observe(data)[..., -1] > 0.01


class WaryMaze(rl.Maze, Wary):
    batched = True


@pytest.mark.parametrize("backend", ["native", "serial"])
def test_a_robots_hooks_see_neither_the_goal_nor_the_readings(backend):
    keywords = {"layout": ["rg"], "coef_inner_rew": 1}
    batch = rl.EnvBatcher(WaryMaze, env_kwargs=keywords, n=2, seed=0, backend=backend)
    batch.reset(init_state=np.zeros((2, 6)))
    step = batch.step(np.array([[1.0, 0], [0.5, 0]]))
    assert (step.reward.tolist(), step.done.tolist()) == ([7, 6], [True, False])


def test_walls_stop_your_own_robot_without_dynamics():
    env = WaryMaze(layout=["r#"])
    env.reset(init_state=np.zeros(6))
    assert [env.step([0.6, 0]).observation[0] for _ in range(2)] == [0.6, 0.6]


def test_a_robot_that_cannot_touch_walls_is_warned_of():
    with pytest.warns(UserWarning, match="passes through walls"):
        type("Ghost", (rl.Maze, v5.SwimmerEnv), {})()


@pytest.mark.parametrize(("arena", "method"), [(rl.Maze, "step"), (rl.Maze, "get_current_obs"), (rl.Gather, "reset")])
def test_a_robot_that_would_skip_the_arenas_hooks_is_refused(arena, method):
    robot = type("Old", (rl.AntEnv,), {method: lambda self, *args: None})
    with pytest.raises(TypeError, match=f"Old would skip in its own {method}"):
        type("Inside", (arena, robot), {})


def test_objects_are_placed_sensed_and_caught_as_defined():
    env, rng, taken = rl.PointGatherEnv(5, 7, n_bins=4, sensor_span=4.0, seed=0), np.random.default_rng(0), set()
    for _ in range(30):
        env.reset()
        objects = dict(enumerate(map(tuple, env.object_positions)))
        assert len(set(objects.values())) == 12
        taken |= set(objects.values())
        for x, y, heading in rng.uniform(-6, 6, (6, 3)):
            place(env, x, y, heading)
            observation, reward, done, _ = env.step([0, 0])
            caught = [index for index, at in objects.items() if math.dist(at, (x, y)) < 1]
            objects = {index: at for index, at in objects.items() if index not in caught}
            assert (reward, done) == (sum(1 if index < 5 else -1 for index in caught), False)
            assert env.objects_left.nonzero()[0].tolist() == list(objects)
            expected = np.zeros((2, 4))
            for index, at in objects.items():
                if abs(angle := math.remainder(math.atan2(at[1] - y, at[0] - x) - heading, math.tau)) < 2:
                    cell = int(index >= 5), int(angle + 2)
                    expected[cell] = max(expected[cell], 1 - math.dist(at, (x, y)) / 6)
            assert observation[6:] == pytest.approx(expected.ravel(), abs=1e-9)
    assert taken == {(x, y) for x in range(-6, 6, 2) for y in range(-6, 6, 2)} - {(0, 0)}


def test_gathering_ends_with_the_last_object_or_at_a_cost_with_the_robot():
    env = rl.AntGatherEnv(1, 0, coef_inner_rew=0, seed=0)
    env.reset(object_positions=[[0.0, 0.0]])
    assert env.step(np.zeros(8))[1:3] == (1, True)
    env.reset(object_positions=[[0.0, 0.0]])
    env.data.qpos[2] = 2
    assert (env.step(np.zeros(8))[1:3], env.objects_left.tolist()) == ((-10, True), [True])


@pytest.mark.parametrize(
    ("task", "keywords", "message"),
    [
        ("point-maze", {"maze_id": 2}, "maze_id must be one of"),
        ("point-maze", {"layout": ["###", "#r"]}, "rows of one length"),
        ("point-maze", {"layout": ["#g#"]}, "one r"),
        ("point-maze", {"layout": ["rx"]}, r"got \['x'\]"),
        ("point-gather", {"n_apples": 30}, "the 35 places"),
    ],
)
def test_a_bad_arena_is_refused(task, keywords, message):
    with pytest.raises(ValueError, match=message):
        rl.make(task, **keywords)


def test_each_member_is_drawn_with_its_own_objects():
    require_rendering()
    batch = rl.EnvBatcher(rl.PointGatherEnv, n=2, seed=0)
    batch.reset(objects_left=[np.arange(16) < 8, np.arange(16) >= 8])
    for member, channel in ((0, 1), (1, 0)):
        image = batch.draw(member, width=120, height=90).astype(int)
        assert_identical(image, batch.get_env(member).draw(120, 90).astype(int))
        green, red = image[..., 1] > 2 * image[..., 0], image[..., 0] > 3 * image[..., 1]
        assert (red.any(), green.any()) == (channel == 0, channel == 1)
