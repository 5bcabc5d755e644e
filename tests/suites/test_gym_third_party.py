"""Envs of Gymnasium-Robotics, Meta-World and MiniGrid."""

import copy

import gymnasium
import numpy as np
import pytest
from support import assert_identical, play, require_rendering, run_script, started

import rlframe as rl

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")]

MAZES = ["PointMaze_UMaze-v3", "PointMaze_Medium_Diverse_GR-v3", "AntMaze_UMaze-v5"]
ADROIT = [f"AdroitHand{task}-v1" for task in ("Door", "Hammer", "Pen", "Relocate")]
META_WORLD = ["reach-v3", "pick-place-v3", "door-open-v3"]
MINIGRID = ["MiniGrid-DoorKey-8x8-v0", "MiniGrid-Dynamic-Obstacles-8x8-v0", "BabyAI-GoToLocal-v0"]


def make(name):
    if name in META_WORLD:
        return rl.GymEnv("metaworld:Meta-World/MT1", env_kwargs={"env_name": name, "seed": 0})
    if name in MINIGRID:
        from minigrid.wrappers import ImgObsWrapper

        return rl.GymEnv(ImgObsWrapper(gymnasium.make(name)))
    return rl.GymEnv(f"gymnasium_robotics:{name}")


@pytest.mark.parametrize("names", [MAZES, ADROIT, META_WORLD, MINIGRID], ids=lambda names: names[0])
def test_they_resume_exactly_in_a_new_process(names):
    envs = [started(make(name), 20) for name in names]
    rl.save(envs, "envs.rlf")
    twins = copy.deepcopy(envs)
    run_script("""
        import rlframe as rl
        from support import play
        rl.save([play(env, 60) for env in rl.load("envs.rlf")], "played.rlf")
    """)
    expected = [play(env, 60) for env in envs]
    assert_identical(rl.load("played.rlf"), expected)
    assert_identical([play(twin, 60) for twin in twins], expected)


@pytest.mark.parametrize("name", [MAZES[0], ADROIT[0], META_WORLD[0], MINIGRID[0]])
def test_a_batch_of_them_in_workers_equals_a_serial_one_and_resumes(name):
    expected = play(started(rl.EnvBatcher(make, (name,), n=2, backend="serial", seed=0, auto_reset=True)), 20)
    with rl.EnvBatcher(make, (name,), n=2, backend="process", seed=0, auto_reset=True) as batch:
        rl.save(started(batch), "batch.rlf")
    with rl.load("batch.rlf") as resumed:
        assert_identical(play(resumed, 20), expected)


def test_meta_world_reports_its_episode_at_the_horizon():
    env = make("reach-v3")
    env.reset()
    last = [env.step(np.zeros(4)) for _ in range(env.horizon)][-1]
    assert last.info["episode"]["l"] == env.horizon == 500


def test_minigrids_mission_is_refused_with_the_wrapper_for_it():
    with pytest.raises(TypeError, match=r"\['mission'\].*ImgObsWrapper"):
        rl.GymEnv(f"minigrid:{MINIGRID[0]}")


@pytest.mark.parametrize("name", [MAZES[0], MINIGRID[0]])
def test_they_are_drawn_without_a_render_mode(name):
    require_rendering()
    frame = started(make(name)).render(mode="rgb_array")
    assert frame.ndim == 3 and frame.std() > 10
