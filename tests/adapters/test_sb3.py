"""`to_sb3`, side by side with Stable-Baselines3's DummyVecEnv, and examples/sb3.py."""

import gymnasium
import numpy as np
import pytest
from subjects import Counter, GoalCheetah
from support import ROOT, assert_identical, pickled, python, start
from test_vector import Drawn, Keyed, Walk

import rlframe as rl

N = 3


def test_to_sb3_refuses_one_env():
    with pytest.raises(TypeError, match="see to_gymnasium"):
        rl.to_sb3(Counter())


@pytest.mark.heavy
@pytest.mark.parametrize("env_class", [Walk, Keyed])
def test_results_equal_those_of_dummy_vec_env_also_after_a_pickle(env_class):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

    ours = rl.to_sb3(rl.EnvBatcher(rl.GymEnv, (env_class(),), n=N, max_path_length=4, backend="serial"))
    theirs = DummyVecEnv([lambda: gymnasium.wrappers.TimeLimit(env_class(), 4)] * N)
    assert isinstance(ours, VecEnv)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.seed(5) == theirs.seed(5)
    rng, truncations = np.random.default_rng(0), 0
    for _ in range(2):
        assert_identical(ours.reset(), dict(theirs.reset()) if env_class is Keyed else theirs.reset())
        for _ in range(20):
            assert_identical(ours.reset_infos, theirs.reset_infos)
            actions, ours = rng.uniform(-1, 1, (N, 2)), pickled(ours)
            assert_identical(result := ours.step(actions), theirs.step(actions))
            truncations += sum(info["TimeLimit.truncated"] for info in result[3])
    assert truncations


@pytest.mark.heavy
@pytest.mark.parametrize("backend", ["native", "serial", "process"])
def test_attributes_and_methods_of_chosen_members_are_reached(backend):
    env = rl.to_sb3(rl.EnvBatcher(GoalCheetah, n=N, backend=backend, workers=2))
    env.reset()
    env.set_attr("goal", 1.0)
    env.set_attr("goal", 2.0, 1)
    assert env.env_method("set_goal", 3.0, indices=[-1]) == [6.0]
    assert (env.get_attr("goal"), env.get_attr("goal", [2, 0])) == ([1.0, 2.0, 3.0], [3.0, 1.0])
    assert (env.has_attr("goal"), env.has_attr("unheard_of")) == (True, False)
    with pytest.raises(IndexError, match="3 members"):
        env.get_attr("goal", N)
    assert env.step(np.zeros((N, 6)))[0].shape == (N, 20)
    env.close()


@pytest.mark.heavy
def test_options_reach_their_members_once_and_frames_are_tiled():
    env = rl.to_sb3(rl.EnvBatcher(Drawn, n=4), "rgb_array")
    env.set_options([{"length": 2}, {}, {"length": 5}, {}])
    env.reset()
    assert env.get_attr("length") == [2, 1000, 5, 1000]
    assert (len(env.get_images()), env.render().shape) == (4, (32, 32, 3))


@pytest.mark.heavy
@pytest.mark.parametrize(("algorithm", "members", "rounds"), [("ppo", 2, 6), ("sac", 2, 2)])
def test_a_killed_run_of_the_example_ends_with_the_same_weights(algorithm, members, rounds):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def outcome(folder):
        model = rl.load(folder)
        weights = {name: tensor.numpy() for name, tensor in model.policy.state_dict().items()}
        returns = [episode["r"] for episode in model.ep_info_buffer]
        logged = [(event.step, event.value) for event in _returns(EventAccumulator(f"{folder}/tensorboard"))]
        return weights, model.env.obs_rms.mean, returns, logged

    def _returns(events):
        return events.Reload().Scalars("rollout/ep_rew_mean")

    steps = 128 * members * rounds
    arguments = ROOT / "examples/sb3.py", "--algorithm", algorithm, "--members", members, "--steps", steps
    with start(*arguments, "--dir", "whole") as whole:
        with start(*arguments, "--dir", "killed", "--every", 0.2) as child:
            rows = (line for line in child.stdout if "total_timesteps" in line)
            assert next(rows, None) and next(rows, None), child.stderr.read()
            child.kill()
        assert rl.load("killed").num_timesteps < steps
        rest = python(*arguments, "--dir", "killed")
        assert rest.stdout.splitlines()[-1] == whole.communicate()[0].splitlines()[-1]
        assert "Warning" not in rest.stderr
    assert_identical(outcome("killed"), outcome("whole"))


@pytest.mark.heavy
def test_a_hindsight_buffer_is_saved_with_the_batch_that_computes_its_rewards():
    import sb3_runs

    model = sb3_runs.make("her", "logs").learn(36)
    rl.save(model, "model.rlf")
    expected = model.learn(8, reset_num_timesteps=False).policy.parameters_to_vector()
    loaded = rl.load("model.rlf", restore_rng=True)
    assert loaded.replay_buffer.env is loaded.env
    assert_identical(loaded.learn(8, reset_num_timesteps=False).policy.parameters_to_vector(), expected)
    for each in (model, loaded):
        each.env.close()
        each.logger.close()
