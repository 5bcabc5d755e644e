"""Paths on the ground, and the cells that they cover."""

import mujoco
import numpy as np
import pytest

from rlframe import MujocoEnv, SkillEnv, make
from rlframe.train.coverage import coverage, ground_paths, has_ground_position

BALL_BEFORE_CART = """<mujoco><worldbody>
  <body pos="9 9 1"><freejoint/><geom size=".1"/></body>
  <body name="cart" pos="2 3 0" euler="0 0 30">
    <joint name="rail" type="slide" axis="1 0 0" ref="0.5"/><geom size=".1"/>
  </body>
</worldbody><actuator><motor joint="rail" gear="900"/></actuator></mujoco>"""


def pushing(env):
    action = np.linspace(0.2, 1, env.action_space.flat_dim)
    return lambda observations: np.broadcast_to(action, (*observations.shape[:-1], len(action)))


@pytest.mark.parametrize("task", ["ant", "point", "swimmer", "hopper", "HalfCheetah-v5", "gym:Ant-v5", "cart"])
def test_a_path_follows_the_body_as_mujoco_places_it(task):
    env = MujocoEnv(BALL_BEFORE_CART, seed=0) if task == "cart" else make(task, seed=0)
    [path] = ground_paths(env, pushing(env), 12)
    inner = env.unwrapped.env.unwrapped if task.startswith("gym:") else env
    mujoco.mj_kinematics(inner.model, inner.data)
    if task in ("swimmer", "hopper"):  # Their bodies also swing about a hinge that is off centre.
        expected = inner.data.xanchor[2, :2]
    else:
        expected = inner.data.body("cart" if task == "cart" else "torso").xpos[:2]
    assert path.shape == (12, 2)
    assert np.ptp(path[:, 0]) > 0
    np.testing.assert_allclose(path[-1], expected, atol=1e-9)


def test_each_member_has_one_episode_whatever_the_backend():
    found = []
    for backend in ("native", "serial"):
        env = SkillEnv(make("Hopper-v5", 3, seed=0, backend=backend, auto_reset=True), 3, [0, 1, 2])
        found.append(ground_paths(env, lambda observations: -observations[:, -3:], 200))
    twin = SkillEnv(make("Hopper-v5", 3, seed=0), 3, [0, 1, 2])
    episodes = twin.rollout(lambda observations: -observations[:, -3:], 200)
    assert len({len(path) for path in found[0]}) > 1
    for native, serial, episode in zip(*found, episodes, strict=True):
        np.testing.assert_array_equal(native, serial)
        np.testing.assert_allclose(native[:, 0], episode["env_infos"]["x_position"])


@pytest.mark.parametrize("task", ["Reacher-v5", "Pusher-v5", "gym:CartPole-v1"])
def test_a_task_whose_robot_stays_in_place_is_refused(task):
    assert has_ground_position(make("point", 2))
    assert not has_ground_position(make(task, 2))
    with pytest.raises(ValueError, match="no position on the ground"):
        ground_paths(make(task), lambda observation: 0, 5)


def test_coverage_counts_each_cell_once():
    assert coverage([[[0.1, 0.1], [0.9, 0.9], [-0.1, 0.1]], [[0.5, 0.5], [0.5, 1.0], [-0.0, 0.0]]]) == 3
    assert coverage([]) == 0
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        coverage(np.zeros((5, 2)))
