import copy

import cloudpickle
import numpy as np
import pytest
from cases import full_stack, hoppers, realistic
from hypothesis import given
from hypothesis import strategies as st
from subjects import Counter, Nested, Point, skill_reward
from support import assert_identical, pickled, play, random_action, started

import rlframe as rl
from rlframe.core import trees

NORMALIZERS = [lambda env: rl.normalize(env, normalize_obs=True, normalize_reward=True), rl.RunningNormalize]


def statistics(env):
    return [
        vars(x)[key] if hasattr(x, "merge") else x
        for x in (getattr(env, n) for n in env.STATISTICS)
        for key in ("mean", "var")
    ]


def counters(*lengths, **options):
    batch = rl.EnvBatcher(Counter, n=len(lengths), **options)
    batch.set_attr("length", lengths)
    return batch


@pytest.mark.parametrize(("given", "inner"), [(-2, -2), (0, 1), (1, 2.5), (2, 4), (9, 4)])
def test_actions_are_mapped_and_clipped(given, inner):
    env, action = rl.normalize(Counter(), normalization_scale=2), np.array([given], float)
    env.step(action)
    assert (env.last_action, action, env.action_space) == (inner, given, rl.Box(-2, 2, (1,)))


def test_discrete_actions_pass_and_bad_ones_are_refused():
    assert rl.normalize(Nested(), scale_reward=3).step(2).reward == 6
    for action in ([np.inf], [1, 2], 0.5):
        with pytest.raises(ValueError, match="action must"):
            rl.normalize(Counter()).step(action)


def test_moving_statistics_follow_the_formula():
    env = rl.normalize(Counter(), 3.0, True, True, obs_alpha=0.1, reward_alpha=0.2)
    mean, var, reward_mean, reward_var = 0, 1, 0, 1
    for t in range(5):
        observation, reward, _, info = env.step([0]) if t else (env.reset(), 0, 0, {"raw_reward": 0})
        mean = 0.9 * mean + 0.1 * np.array([1, t])
        var = 0.9 * var + 0.1 * ([1, t] - mean) ** 2
        if t:
            reward_mean = 0.8 * reward_mean + 0.2 * t
            reward_var = 0.8 * reward_var + 0.2 * (t - reward_mean) ** 2
        assert observation == pytest.approx(([1, t] - mean) / (np.sqrt(var) + 1e-8), rel=1e-12)
        assert (reward, info["raw_reward"]) == pytest.approx((3 * t / (reward_var**0.5 + 1e-8), t), rel=1e-12)
    assert env.__getstate__()["_reward_var"] == pytest.approx(reward_var)


def test_on_a_batch_the_active_rows_update_once():
    env = rl.normalize(rl.EnvBatcher(Point, n=4), normalize_obs=True, obs_alpha=0.1)
    env.reset()
    env.truncate(np.array([False, True, False, False]))
    mean, var = env._obs_mean, env._obs_var
    observations = env.step(np.zeros((4, 2))).observation
    rows, weight = np.array(env.get_attr("state"))[[0, 2, 3]], 1 - 0.9**3
    mean = (1 - weight) * mean + weight * rows.mean(axis=0)
    assert env._obs_mean == pytest.approx(mean)
    assert env._obs_var == pytest.approx((1 - weight) * var + weight * ((rows - mean) ** 2).mean(axis=0))
    assert not observations[1].any()


@given(st.lists(st.lists(st.floats(-1e3, 1e3), max_size=6), max_size=6))
def test_running_statistics_equal_those_of_all_rows(batches):
    whole, merged, rows = rl.RunningMeanVar(eps=0), rl.RunningMeanVar(eps=0), [x for batch in batches for x in batch]
    for batch in batches:
        part = rl.RunningMeanVar(eps=0)
        for stats in (whole, part):
            stats.update(batch)
        merged.merge(part)
    expected = (np.mean(rows), np.var(rows), len(rows)) if rows else (0, 1, 0)
    for stats in (whole, merged):
        assert (stats.mean, stats.var, stats.count) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("batch", [np.ones(3), np.ones((2, 4)), 1.0, [[1, 2, np.nan]]])
def test_running_statistics_refuse_bad_batches(batch):
    stats = rl.RunningMeanVar(shape=(3,))
    with pytest.raises(ValueError, match="batch must"):
        stats.update(batch)
    assert stats.count == 1e-4


def test_the_discounted_return_restarts_with_each_episode():
    env, expected = rl.RunningNormalize(Counter(2), gamma=0.5, cliprew=4, clipobs=0.5), rl.RunningMeanVar()
    for _ in range(2):
        env.reset()
        for raw, discounted in ((1, 1), (2, 2.5)):
            observation, reward, _, _ = env.step([0])
            expected.update([discounted])
            assert reward == pytest.approx(min(4, raw / np.sqrt(expected.var + 1e-8)))
    assert (observation.max(), env.obs_rmv.count) == (0.5, pytest.approx(6.0001))


@pytest.mark.parametrize("normalizer", NORMALIZERS)
def test_a_value_that_is_not_finite_never_reaches_the_statistics(normalizer):
    env = started(normalizer(Point()))
    before = copy.deepcopy(statistics(env))
    env.state = np.array([np.inf, 0])
    with pytest.raises(ValueError, match="not finite"):
        env.step([0, 0])
    assert_identical(statistics(env), before)


@pytest.mark.parametrize("normalizer", NORMALIZERS)
def test_freezing_copying_and_cloning(normalizer):
    env = started(rl.TimeLimit(normalizer(rl.HopperEnv()), 50), 30)
    before, position = copy.deepcopy(statistics(env.wrapped_env)), env.data.qpos.copy()
    clone, other = rl.Serializable.clone(env), normalizer(rl.HopperEnv())
    other.copy_stats_from(env)
    for layer in (clone.wrapped_env, other):
        assert_identical(statistics(layer), before)
        started(layer)
    assert_identical(env.data.qpos, position)
    env.set_training_off()
    assert_identical(env.reset(), env.apply_obs_stats(env.unwrapped.get_current_obs()[None])[0])
    play(env, 20)
    assert_identical(statistics(env.wrapped_env), before)
    env.set_training_on()
    env.reset()
    assert (statistics(env.wrapped_env)[0] != before[0]).any()
    with pytest.raises(ValueError, match="other must have"):
        other.copy_stats_from(normalizer(Point()))


@pytest.mark.parametrize("normalizer", NORMALIZERS)
def test_normalisers_leave_the_one_hot_alone_and_keep_the_innermost_reward(normalizer):
    env = started(normalizer(normalizer(rl.SkillEnv(Counter(), 3, skill=1))))
    observation, _, _, info = env.step([0])
    assert (list(observation[2:]), info["raw_reward"], info["skill"]) == ([0, 1, 0], 6, 1)
    assert (env.observation_space.one_hot_dims, list(env.spec.observation_space.high[2:])) == (3, [1, 1, 1])


def test_skills_are_kept_switched_and_split():
    calls = []
    env = rl.SkillEnv(Point(), 3, 2, lambda *args: calls.append(args) or 7)
    assert list(env.reset(state=[0.5, 0])) == [0.5, 0, 0, 0, 1]
    assert list(env.set_skill(0)) == [0.5, 0, 1, 0, 0]
    observation, reward, _, info = env.step([0.25, 0])
    assert (reward, info["env_reward"], info["skill"], env.z) == (7, -0.75, 0, 0)
    assert_identical(calls, [(np.array([0.5, 0]), [0.25, 0], np.array([0.75, 0]), 0)])
    assert_identical(env.split(observation), (np.array([0.75, 0]), 0))
    assert list(env.split([env.reset(skill=1), env.reset()])[1]) == [1, 1]


@pytest.mark.parametrize("skill", [3, -1, 0.5, "any", [0, 1], True])
def test_a_bad_skill_is_refused_before_anything_changes(skill):
    env = rl.SkillEnv(Counter(), 3)
    for call in (lambda: env.reset(skill=skill), lambda: env.set_skill(skill), lambda: rl.SkillEnv(Point(), 3, skill)):
        with pytest.raises(ValueError, match="skill must be an integer from 0 to 2"):
            call()
    assert (env.z, env.episode) == (0, 1)


def test_a_reward_function_keeps_its_network_across_a_resume():
    network = {"weight": 1.0}
    env = rl.RewardWrapper(Counter(), lambda obs, action, next_obs: network["weight"] * next_obs[1])
    env.reset()
    loaded_network, loaded = cloudpickle.loads(cloudpickle.dumps((network, env)))
    loaded_network["weight"] = 5.0
    assert (loaded.step([0]).reward, env.step([0]).reward) == (5, 1)


def test_a_restarting_member_reports_the_finished_episode():
    calls = []
    env = rl.SkillEnv(counters(1, 9, auto_reset=True), 1000, "random", lambda *args: calls.append(args) or args[3])
    skills = env.z
    observations, rewards, _, info = env.step(np.zeros((2, 1)))
    assert len(calls) == 1
    assert calls[0][2].tolist() == [[1, 1], [1, 1]]
    assert list(rewards) == list(info["skill"]) == list(skills)
    assert_identical(env.split(info["final_observation"][0]), (np.array([1.0, 1.0]), int(skills[0])))
    assert env.split(observations)[1][0] == env.z[0] != skills[0]
    assert env.z[1] == skills[1]


def test_finished_members_stay_zero_through_every_wrapper():
    env = full_stack(counters(2, 9))
    env.reset()
    steps = [env.step(np.zeros((2, 1))) for _ in range(7)]
    assert [list(step.info["active"]) for step in steps] == [[1, 1]] * 2 + [[0, 1]] * 4 + [[0, 0]]
    assert list(steps[5].info["TimeLimit.truncated"]) == [False, True]
    assert not any(step.observation[0].any() or step.reward[0] for step in steps[2:])
    assert env.obs_rmv.count == pytest.approx(2 + 2 + 6, abs=1e-3)


def test_a_time_limit_outside_wrappers_equals_one_in_the_batch():
    def stack(batch):
        return rl.RunningNormalize(rl.SkillEnv(batch, 5, "random", skill_reward))

    inside, outside = (
        stack(hoppers(seed=0, auto_reset=True, max_path_length=4)),
        stack(hoppers(seed=0, auto_reset=True)),
    )
    assert_identical(play(started(rl.TimeLimit(outside, 4)), 30), play(started(inside), 30))


def test_truncating_through_wrappers_gives_their_observations():
    env = started(full_stack(counters(9, 9, auto_reset=True)), 3)
    first = env.truncate(np.array([True, False]))
    assert_identical(first[0], env.apply_obs_stats(np.append([3, 0], np.eye(4)[env.z[0]])))
    assert [list(env.step(np.zeros((2, 1))).done) for _ in range(3)] == [[0, 0], [0, 0], [0, 1]]


def test_get_env_applies_every_layer():
    batch = started(full_stack(hoppers()), 2)
    batch.set_training_off()
    single, actions = batch.get_env(1), random_action(batch)
    alone, together = single.step(actions[1]), batch.step(actions)
    assert single.nenvs is None
    assert_identical(alone[:3], tuple(part[1] for part in together[:3]))


class Tiring(rl.Wrapper):
    """Uses every kind of hook carelessly: it edits its state in place, and keeps and hands out arrays uncopied."""

    per_member = ("effort", "seen", "first")

    def episode_started(self, observation):
        self.effort, self.seen, self.first = np.zeros(self.leading_shape), observation, 1

    def inner_action(self, action):
        self.effort += np.abs(action).sum(-1)
        return action / 2

    def episode_stepped(self, action, observation, reward, done, info):
        self.seen += observation
        info["effort"] = self.effort
        reward, self.first = reward + self.first, 0
        return reward

    def ends_episode(self, observation):
        return self.effort > 2

    def outer_observation(self, observation):
        return self.seen


LAYERS = {
    "user": Tiring,
    "frames": lambda env: rl.FrameStack(env, 3),
    "delay": lambda env: rl.ActionDelay(env, 2),
    "noise": lambda env: rl.ObservationNoise(env, 0.1),
    "limit": lambda env: rl.TimeLimit(env, 4),
    "skill": lambda env: rl.SkillEnv(env, 3, 1),
}


def assert_members_act_as_alone(batch, alone, operations):
    """`alone` has one env for each member. The caller scribbles on all that it is handed."""
    going = np.ones(len(alone), bool)

    def assert_rows(found, expected):
        for index in range(len(alone)):
            row = trees.take(found, index)
            assert_identical(row, expected.get(index, trees.map_leaves(np.zeros_like, row)))
        trees.put(found, slice(None), trees.zeros_like(found))

    assert_rows(batch.reset(), {index: env.reset() for index, env in enumerate(alone)})
    for name, mask in operations:
        ids = np.flatnonzero(mask)
        if name == "copy":
            batch, alone = pickled(batch), [batch.get_env(i) if mask[i] else env for i, env in enumerate(alone)]
        elif name == "restart" or (name == "truncate" and batch.auto_reset):
            assert_rows(getattr(batch, name)(np.array(mask)), {index: alone[index].reset() for index in ids})
            going[ids] = True
        elif name == "truncate":
            batch.truncate(np.array(mask))
            going[ids] = False
        else:
            actions = random_action(batch)
            steps = {index: alone[index].step(trees.take(actions, index)) for index in np.flatnonzero(going)}
            observations, rewards, dones, info = batch.step(actions)
            expected = {index: step.observation for index, step in steps.items()}
            assert list(dones) == [index not in steps or steps[index].done for index in range(len(alone))]
            assert_rows(rewards, {index: step.reward for index, step in steps.items()})
            for key in info.keys() & {"effort", "TimeLimit.truncated"}:
                assert_rows(info[key], {index: step.info[key] for index, step in steps.items() if key in step.info})
            if batch.auto_reset:
                assert_rows(info["final_observation"], {index: expected[index] for index in np.flatnonzero(dones)})
                expected |= {index: alone[index].reset() for index in np.flatnonzero(dones)}
            going = ~dones | batch.auto_reset
            assert_rows(observations, expected)


OPERATIONS = st.lists(
    st.tuples(st.sampled_from(["step"] * 6 + ["restart", "truncate", "copy"]), st.tuples(*[st.booleans()] * 3)),
    min_size=12,
    max_size=20,
)


@given(st.lists(st.sampled_from(sorted(LAYERS)), min_size=1, max_size=4), st.booleans(), OPERATIONS)
def test_a_member_acts_as_it_would_alone(names, auto_reset, operations):
    batch = rl.EnvBatcher(Point, n=3, seed=0, auto_reset=auto_reset, backend="serial")
    envs = [batch, *map(batch.get_env, range(3))]
    for name in names:
        envs = [LAYERS[name](env) for env in envs]
    assert_members_act_as_alone(envs[0], envs[1:], operations)


@given(st.booleans(), OPERATIONS)
def test_dict_observations_and_discrete_actions_act_as_alone(auto_reset, operations):
    batch = rl.EnvBatcher(Nested, n=3, seed=0, auto_reset=auto_reset, backend="serial")
    wrapped, *alone = map(realistic, [batch, *map(batch.get_env, range(3))])
    assert_members_act_as_alone(wrapped, alone, operations)
    assert wrapped.observation_space.contains(alone[0].reset())


def test_frames_are_stacked_oldest_first():
    env = rl.FrameStack(Counter(), 3)
    with pytest.raises(RuntimeError, match="Call reset"):
        env.step([0])
    assert env.reset().tolist() == [[1, 0]] * 3
    assert [env.step([0]).observation[:, 1].tolist() for _ in range(3)] == [[0, 0, 1], [0, 1, 2], [1, 2, 3]]
    assert env.get_current_obs()[:, 1].tolist() == [1, 2, 3]
    assert env.reset().tolist() == [[2, 0]] * 3
    space = env.observation_space
    assert (space, space.frames, space.frame) == (rl.Box(0, 1e6, (3, 2)), 3, Counter.observation_space)


@pytest.mark.parametrize("outer", [*NORMALIZERS, lambda env: rl.ObservationNoise(env, 1)])
def test_each_stacked_frame_keeps_its_one_hot(outer):
    env = started(outer(outer(rl.FrameStack(rl.SkillEnv(Counter(), 3, skill=1), 4))))
    observation = env.step([0]).observation
    assert observation[:, 2:].tolist() == [[0, 1, 0]] * 4
    assert (observation[:, :2] % 1).all()
    assert (env.observation_space.one_hot_dims, env.observation_space.frame.one_hot_dims) == (0, 3)


@pytest.mark.parametrize(("steps", "applied"), [(0, [1, 2, 1, 2]), (2, [0, 0, 1, 2])])
def test_actions_arrive_late_and_are_forgotten_at_a_reset(steps, applied):
    env = rl.ActionDelay(Nested(), steps)
    for _ in range(2):
        env.reset()
        assert [env.step(action).reward for action in (1, 2, 1, 2)] == applied


def test_a_bad_action_is_refused_at_once_unless_its_member_is_finished():
    env = rl.ActionDelay(counters(1, 9), 1)
    env.reset()
    env.step([[1], [2]])
    for actions in ([[0], [np.nan]], [[0]], np.zeros((2, 2))):
        with pytest.raises(ValueError, match="actions must"):
            env.step(actions)
    env.step([[np.nan], [3]])
    assert env.get_attr("last_action")[1] == 2


def test_a_refused_step_leaves_a_wrappers_state_alone():
    env = Tiring(counters(9, 9))
    env.reset()
    with pytest.raises(ValueError, match="finite"):
        env.step(np.array([[1], [np.nan]]))
    assert env.effort.tolist() == [0, 0]


def test_noise_has_its_scale_and_follows_the_seed():
    env = rl.ObservationNoise(rl.ObservationNoise(counters(999, 999), [0, 0.3]), [0, 0.4])
    env.seed(1)
    first = env.reset()
    seen = np.array([env.step(np.zeros((2, 1))).observation - [1, t] for t in range(1, 500)])
    assert seen.std(axis=0) == pytest.approx(np.array([[0, 0.5]] * 2), abs=0.05)
    assert abs(np.corrcoef(seen[..., 1].T)[0, 1]) < 0.15
    env.seed(1)
    assert_identical(env.reset()[:, 1], first[:, 1])
    single = env.get_env(0)
    assert_identical(single.step([0]).observation, single.get_current_obs())


@pytest.mark.parametrize(("env", "scale"), [(Point, -1), (Point, np.nan), (Point, [1, 2, 3]), (Nested, {"other": 1})])
def test_a_bad_scale_is_refused(env, scale):
    with pytest.raises(ValueError, match="scale must"):
        rl.ObservationNoise(env(), scale)


def test_state_without_a_row_per_member_is_refused():
    class Careless(rl.Wrapper):
        per_member = ("last",)

        def episode_started(self, observation):
            self.last = np.zeros(5)

    with pytest.raises(ValueError, match=r"Careless\.last .*self\.leading_shape"):
        Careless(counters(1, 2)).reset()


def test_restart_takes_the_keywords_of_reset():
    env = rl.TimeLimit(rl.SkillEnv(rl.EnvBatcher(Point, n=2), 3), 1)
    env.step(np.zeros((2, 2)))
    first = env.restart([False, True], state=[[1, 1], [0.5, 0]], skill=[1, 2])
    assert (first.tolist(), env.z.tolist()) == ([[0] * 5, [0.5, 0, 0, 0, 1]], [0, 2])
    assert env.step(np.zeros((2, 2))).info["active"].tolist() == [False, True]


def test_a_wrappers_end_of_the_task_is_no_truncation():
    for inner, action in ((Counter, np.array([3.0])), (lambda: counters(9, auto_reset=True), np.array([[3.0]]))):
        for env in (rl.TimeLimit(Tiring(inner()), 1), Tiring(rl.TimeLimit(inner(), 1))):
            env.reset()
            _, _, done, info = env.step(action)
            assert done
            assert not info.get("TimeLimit.truncated")


def test_a_rollout_goes_through_the_hooks():
    paths = Tiring(counters(9, 2, auto_reset=True)).rollout(lambda observations: np.full((2, 1), 0.8), 5)
    assert [path["rewards"].tolist() for path in paths] == [[2, 2, 3], [2, 2]]


def test_raw_observations_survive_a_layer_that_ends_episodes():
    class Short(rl.Wrapper):
        def ends_episode(self, observation):
            return np.array(self.get_attr("t")) >= [2, 9]

    env = Short(rl.RunningNormalize(counters(9, 9, auto_reset=True)))
    env.reset()
    for _ in range(2):
        env.step(np.zeros((2, 1)))
    assert [part.tolist() for part in env.unnormalized_observations()] == [[[2, 0], [1, 2]], [[1, 2], [0, 0]]]
    with pytest.raises(ValueError, match="Put the normaliser outermost"):
        rl.Sampler(Tiring(env), lambda observations: np.zeros((2, 1)), store_raw=True).sample()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_batchs_step_normalises_to_the_bits_of_apply_obs_stats(dtype):
    class Cast(rl.Wrapper):
        observation_space = rl.Box(-9, 9, (2,), dtype)

        def outer_observation(self, observation):
            return observation.astype(dtype)

    points = rl.EnvBatcher(Point, n=3, seed=0, auto_reset=True, max_path_length=2)
    env = rl.normalize(rl.SkillEnv(Cast(points), 3, "random"), normalize_obs=True, obs_alpha=0.1)
    env.reset()
    for _ in range(5):
        observations, _, dones, info = env.step(random_action(env))
        raw, final = env.unnormalized_observations()
        assert_identical(observations, env.apply_obs_stats(raw))
        assert_identical(info["final_observation"][dones], env.apply_obs_stats(final[dones]))
