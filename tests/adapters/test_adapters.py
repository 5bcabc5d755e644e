import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from subjects import Counter, Nested, Point
from support import assert_identical, pickled, python, require_rendering

import rlframe as rl

NAMES = ["Hopper", "HalfCheetah", "Ant", "SimpleHumanoid", "InvertedDoublePendulum"]


@pytest.mark.filterwarnings("ignore:.*Box.*space")
@pytest.mark.parametrize("name", NAMES)
def test_registered_tasks_pass_gymnasiums_checker(name):
    require_rendering()
    env = gymnasium.make(f"rlframe:rlframe/{name}-v0", render_mode="rgb_array")
    assert env.spec.max_episode_steps == 500
    check_env(env.unwrapped, skip_render_check=True)
    assert env.unwrapped.render().shape == (360, 480, 3)


@pytest.mark.filterwarnings("ignore:.*Box.*space")
@pytest.mark.parametrize("make", [Point, Nested, lambda: rl.SkillEnv(rl.normalize(rl.HopperEnv()), 3, "random")])
def test_other_envs_pass_gymnasiums_checker(make):
    env = rl.to_gymnasium(make())
    check_env(env, skip_render_check=True)
    assert isinstance(env, gymnasium.Env)


def test_the_id_works_without_importing_rlframe_first():
    assert (
        python("-c", "import gymnasium; print(gymnasium.make('rlframe:rlframe/Ant-v0').reset()[0].shape)").stdout
        == "(125,)\n"
    )


@pytest.mark.parametrize("adapt", [rl.to_gymnasium, rl.to_gym])
def test_terminated_and_truncated_are_told_apart(adapt):
    env = adapt(rl.TimeLimit(Counter(), 2))
    for length, expected in ((2, (True, False)), (5, (False, True))):
        env.reset(options={"length": length})
        assert [env.step(np.zeros(1))[2:4] for _ in range(2)] == [(False, False), expected]


def test_a_batch_becomes_a_vector_env():
    env = rl.to_gymnasium(rl.TimeLimit(rl.EnvBatcher(Counter, n=3), 2))
    assert isinstance(env, gymnasium.vector.VectorEnv)
    assert env.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
    env.reset(seed=0, options={"length": [1, 2, 3]})
    assert list(env.step(env.action_space.sample())[4]["_final_obs"]) == [True, False, False]
    observations, _, terminated, truncated, info = env.step(env.action_space.sample())
    assert observations in env.observation_space
    assert (list(terminated), list(truncated), list(info["final_obs"][2])) == ([1, 1, 0], [0, 0, 1], [1, 2])
    assert gymnasium.make_vec("rlframe/Hopper-v0", 4).env.backend == "native"


@pytest.mark.heavy
def test_to_torch_takes_and_gives_tensors():
    import torch

    require_rendering()
    single = rl.ToTorch(rl.ControlSuiteEnv("cartpole-balance", 0))
    assert (single.reset().shape, single.action_repeat) == ((1, 3, 64, 64), 8)
    twin, action = pickled(single), torch.zeros(1, 1, requires_grad=True) + 0.5
    observation, reward, done = single.step(action)
    assert (observation.dtype, type(reward), done) == (torch.float32, float, False)
    assert_identical(twin.step(action[0]), (observation, reward, done))
    batch = rl.ToTorch(rl.EnvBatcher(rl.HopperEnv, n=3))
    batch.reset()
    assert [tuple(part.shape) for part in batch.step(batch.sample_random_action())] == [(3, 20), (3,), (3,)]


@pytest.mark.heavy
def test_stable_baselines_learns_on_our_env():
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)

    def mean_return():
        env = rl.normalize(rl.HopperEnv(seed=1))
        act = lambda obs: model.predict(obs, deterministic=False)[0]  # noqa: E731
        return np.mean([rl.rollout(env, act, 500)["rewards"].sum() for _ in range(20)])

    model = PPO("MlpPolicy", rl.to_gymnasium(rl.TimeLimit(rl.normalize(rl.HopperEnv()), 500)), n_steps=1024, seed=0)
    before = mean_return()
    model.learn(12_000)
    assert mean_return() > 2 * before > 0
