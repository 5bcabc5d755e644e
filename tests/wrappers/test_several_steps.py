"""ActionRepeat and OptionEnv, which take several steps as one."""

import itertools

import numpy as np
import pytest
from cases import hoppers, realistic
from subjects import Counter, Nested, Point, skill_reward
from support import assert_identical, pickled, random_action, write_script

import rlframe as rl
from rlframe.core import trees
from rlframe.env import clock

TRUNCATED = "TimeLimit.truncated"


def follow(observations):
    return np.tanh(observations[..., :3]) + observations[..., -3:]


class Tiring(rl.Wrapper):
    """Ends the task once enough effort is spent."""

    per_member = ("effort",)

    def episode_started(self, observation):
        self.effort = np.zeros(self.leading_shape)

    def episode_stepped(self, action, observation, reward, done, info):
        self.effort = self.effort + np.abs(action[..., 0]) / self.action_space.high[0]
        info["effort"] = self.effort
        return reward

    def ends_episode(self, observation):
        return self.effort > 4


class Reporting(Counter):
    """Its info has other keys and forms at the end of an episode."""

    def step(self, action):
        observation, reward, done, _ = super().step(action)
        info = {"score": self.t, "path": [1, 2], "more": {"won": True}} if done else {"path": 0, "running": True}
        return rl.Step(observation, reward, done, info)


def frozen(env):
    env = rl.normalize(env, 2.0, normalize_obs=True)
    env.set_training_off()
    return env


STACKS = {
    "bare": lambda env: rl.ActionRepeat(env, 4),
    "stateful": lambda env: rl.FrameStack(rl.ActionRepeat(realistic(Tiring(frozen(env))), 3, summed=["forward"]), 2),
    "limits": lambda env: rl.TimeLimit(rl.ActionRepeat(rl.TimeLimit(Tiring(env), 10), 3), 3),
    "nested": lambda env: rl.TimeLimit(rl.ActionRepeat(Tiring(rl.ActionRepeat(Tiring(env), 2)), 2), 3),
    "options": lambda env: rl.OptionEnv(
        frozen(Tiring(rl.SkillEnv(rl.ObservationNoise(env, 0.1), 3, 0, skill_reward))), follow, 4
    ),
    "vectors": lambda env: rl.TimeLimit(rl.OptionEnv(rl.ContinuousSkillEnv(Tiring(env), 3, [1, 0, 0]), follow, 4), 2),
}


def assert_members_go_as_alone(batch, alone, steps):
    finished, ends = np.zeros(len(alone), bool), 0
    for _ in range(steps):
        actions = random_action(batch)
        observations, rewards, dones, info = batch.step(actions)
        assert_identical(info["active"], ~finished)
        assert not rewards[finished].any() and dones[finished].all()
        for member in (~finished).nonzero()[0]:
            env = alone[member]
            observation, reward, done, own = env.step(trees.take(actions, member))
            assert_identical([rewards[member], dones[member]], [reward, done])
            own = {TRUNCATED: False} | own
            assert_identical({key: info[key][member] for key in own}, own)
            if done and batch.auto_reset:
                assert_identical(trees.take(info["final_observation"], member), observation)
                observation = env.reset()
            assert_identical(trees.take(observations, member), observation)
            finished[member], ends = done and not batch.auto_reset, ends + done
            if not finished[member]:
                assert clock.age(batch)[member] == clock.age(env)
        if finished.sum() > 1:
            first = batch.restart(finished)
            for member in finished.nonzero()[0]:
                assert_identical(trees.take(first, member), alone[member].reset())
            finished[:] = False
    assert ends > len(alone)


@pytest.mark.parametrize(
    ("stack", "backend", "auto_reset"),
    [*itertools.product(STACKS, ["native", "serial"], [False, True]), ("stateful", "process", True)],
)
def test_a_member_goes_on_as_it_would_alone(stack, backend, auto_reset):
    inner = hoppers(seed=0, auto_reset=auto_reset, backend=backend, workers=2)
    alone = [STACKS[stack](inner.get_env(member)) for member in range(3)]
    with STACKS[stack](inner) as batch:
        assert_identical(batch.reset(), trees.stack([env.reset() for env in alone]))
        assert_members_go_as_alone(batch, alone, 40 if stack == "bare" else 12)


def test_nested_observations_are_merged():
    batch = rl.ActionRepeat(rl.EnvBatcher(Nested, n=4, seed=0, auto_reset=True), 3)
    batch.reset()
    assert_members_go_as_alone(batch, [batch.get_env(member) for member in range(4)], 10)


@pytest.mark.parametrize("stack", ["stateful", "limits", "options", "vectors"])
def test_state_goes_out_and_in(stack):
    batch = STACKS[stack](hoppers(seed=0, auto_reset=True))
    batch.reset()
    batch.step(random_action(batch))
    first, second = batch.get_env(0), batch.get_env(1)
    batch.step(random_action(batch))
    third = batch.get_env(2)
    batch.set_env(first, [0])
    batch.set_env(second, [1])
    batch.copy_members([2, 0, 1])
    assert_members_go_as_alone(pickled(batch), [third, first, second], 8)


def test_rewards_are_summed_up_to_the_end_of_the_episode():
    env = rl.ActionRepeat(rl.normalize(Counter(5), 10.0), 3)
    env.reset()
    steps = [env.step([0]) for _ in range(2)]
    assert [(step.observation[1], step.reward, step.done) for step in steps] == [(3, 60, False), (5, 90, True)]
    assert [step.info["raw_reward"] for step in steps] == [1 + 2 + 3, 4 + 5]


def test_a_limit_outside_counts_whole_steps_and_the_end_of_the_task_wins():
    batch = rl.ActionRepeat(rl.EnvBatcher(Counter, n=3, auto_reset=True), 3)
    batch.reset(length=[2, 3, 9])
    batch.truncate([True, True, True], after_next_step=True)
    _, rewards, dones, info = pickled(batch).step(np.zeros((3, 1)))
    assert (rewards.tolist(), dones.all(), info[TRUNCATED].tolist()) == ([3, 6, 6], True, [False, False, True])
    batch.restart([False, False, True])
    assert batch.step(np.zeros((3, 1))).done.tolist() == [True, True, False]


def test_horizon_and_dt_are_in_outer_steps():
    for inner in (rl.make("hopper", max_path_length=10), rl.make("hopper", 2, max_path_length=10)):
        env = rl.ActionRepeat(inner, 4)
        assert (env.horizon, env.dt) == (3, 4 * rl.HopperEnv().dt)
    assert [path["rewards"].shape for path in env.rollout(lambda rows: np.zeros((2, 3)))] == [(3,), (3,)]
    assert rl.ActionRepeat(Point(), 2).horizon is None and not hasattr(rl.ActionRepeat(Point(), 2), "dt")


def test_each_member_has_the_info_of_its_own_last_step():
    batch = rl.ActionRepeat(rl.EnvBatcher(Reporting, n=2), 3)
    batch.reset(length=[2, 9])
    info = batch.step(np.zeros((2, 1))).info
    assert_identical(
        [info["score"], info["running"], info["more"]["won"], list(info["path"])],
        [[2, 0], [False, True], [True, False], [[1, 2], 0]],
    )
    vector = rl.to_gymnasium(batch, autoreset_mode="NextStep")
    vector.reset()
    info = vector.step(np.zeros((2, 1)))[4]
    assert (info["_score"].tolist(), info["_running"].tolist()) == ([True, False], [False, True])


@pytest.mark.parametrize(
    ("wrap", "space", "skill"),
    [(rl.SkillEnv, rl.Discrete(3), 2), (rl.ContinuousSkillEnv, rl.Box(-1, 1, 3), [0.5, 0, -1])],
)
def test_an_option_is_the_policy_following_a_skill(wrap, space, skill):
    skills = wrap(rl.HopperEnv(seed=0), 3)
    env = rl.OptionEnv(pickled(skills), follow, 3)
    observation, total = skills.set_skill(skill), 0
    for _ in range(3):
        observation, reward, _, _ = skills.step(follow(observation))
        total += reward
    assert_identical(env.step(skill)[:2], (observation[:-3], total))
    assert (env.action_space, env.observation_space) == (space, skills.wrapped_env.observation_space)
    rl.check_env(env)


def test_a_policy_is_told_of_new_episodes():
    class Recurrent:
        resets = []

        def reset(self, dones=None):
            self.resets.append(None if dones is None else dones.tolist())

        def get_actions(self, observations):
            return np.zeros((2, 1)), {}

    batch = rl.OptionEnv(rl.SkillEnv(rl.EnvBatcher(Counter, n=2, auto_reset=True), 2), Recurrent(), 3)
    batch.reset(length=[9, 2])
    batch.step([0, 1])
    assert Recurrent.resets == [None, [False, True]]


def test_a_refused_action_changes_nothing_and_an_error_on_the_way_needs_a_reset():
    batch = rl.OptionEnv(rl.SkillEnv(hoppers(seed=0, auto_reset=True), 3), follow, 3)
    twin = pickled(batch)
    with pytest.raises(ValueError, match="from 0 to 2"):
        batch.step([0, 1, 3])
    assert_identical(batch.step([0, 1, 2]), twin.step([0, 1, 2]))
    given = iter([0.0, np.nan])
    batch.policy = lambda rows: np.full((3, 3), next(given))
    with pytest.raises(ValueError, match="finite"):
        batch.step([0, 1, 2])
    with pytest.raises(RuntimeError, match="call reset"):
        batch.step([0, 1, 2])
    assert batch.auto_reset


def test_store_raw_needs_the_normaliser_outside():
    inside = rl.ActionRepeat(rl.RunningNormalize(hoppers()), 2)
    with pytest.raises(ValueError, match="normaliser outermost"):
        rl.Sampler(inside, follow, store_raw=True).sample()
    outside = rl.RunningNormalize(rl.OptionEnv(rl.SkillEnv(rl.normalize(hoppers()), 3), follow, 2))
    sampler = rl.Sampler(outside, lambda rows: [0, 1, 2], max_path_length=2, store_raw=True)
    sampler.sample(2)
    assert sampler.episode_lengths == [2, 2, 2]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rl.ActionRepeat(Point(), 0), "n must be"),
        (lambda: rl.ActionRepeat(Point(), 2, summed="distance"), "list of keys"),
        (lambda: rl.OptionEnv(Point(), follow, 2), "must be a SkillEnv"),
        (lambda: rl.OptionEnv(rl.SkillEnv(Point(), 2), None, 2), "A policy is"),
        (lambda: rl.OptionEnv(rl.FrameStack(rl.SkillEnv(Point(), 2), 2), follow, 2), "put them inside"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_action_repeat_passes_check_env():
    rl.check_env(rl.ActionRepeat(rl.make("hopper", seed=0), 3))


@pytest.mark.heavy
@pytest.mark.parametrize("skills", ["SkillEnv", "ContinuousSkillEnv"])
def test_ppo_trains_over_the_options_of_a_network_and_resumes(skills):
    source = f"""
        import torch
        import rlframe

        class Network(torch.nn.Linear):
            @torch.no_grad()
            def get_actions(self, observations):
                return self(torch.tensor(observations).float()).numpy(), {{}}

        def options():
            env = rlframe.{skills}(rlframe.make("Hopper-v5", max_path_length=10), 3)
            network = Network(14, 3, bias=False)
            torch.nn.init.constant_(network.weight, 0.01)
            return rlframe.OptionEnv(env, network, 4)
    """
    settings = {"members": 2, "rollout_steps": 8, "minibatch": 8, "epochs": 1}
    trainer = rl.PPO(write_script(source, f"options_of_{skills}.py") + ":options", settings=settings)
    trainer.iterate()
    twin = pickled(trainer)
    for each in (trainer, twin):
        each.iterate()
    assert trainer.progress[-1]["mean_length"] == 3
    assert_identical([twin.observations, list(twin.episodes)], [trainer.observations, list(trainer.episodes)])
