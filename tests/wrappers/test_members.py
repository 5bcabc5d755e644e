"""Names, keywords and interrupts on their way through wrappers around a batch."""

import copy
import sys

import numpy as np
import pytest
from subjects import Counter, Delay, Point
from support import assert_identical, pickled, started
from test_wrappers import Tiring, counters

import rlframe as rl


class Aiming(rl.Wrapper):
    per_member = ("goal", "start")

    def episode_started(self, observation):
        self.start = np.array(getattr(self, "goal", np.zeros((*self.leading_shape, 2))))
        self.goal = np.zeros((*self.leading_shape, 2))

    def outer_observation(self, observation):
        return self.goal

    def shift(self, by):
        self.goal += by
        return self.goal


def points(n=3, **options):
    return rl.EnvBatcher(Point, n=n, seed=0, backend="serial", **options)


def test_names_reach_a_skill_env():
    env = rl.TimeLimit(rl.SkillEnv(rl.EnvBatcher(rl.HopperEnv, n=3), 4), 9)
    env.set_attr("z", [3, 2, 1])
    assert env.get_attr("z") == env.step(np.zeros((3, 3))).info["skill"].tolist() == [3, 2, 1]
    env.set_attr("z", [0, 3], members=[1, 0])
    assert env.get_attr("z", [2, 0]) == [1, 3]
    assert [env.split(shown)[1] for shown in env.call_members([2], "set_skill", 2)] == [2]
    assert (env.z.tolist(), env.get_attr("z", [True, False, False])) == ([3, 0, 2], [3])
    for bad in ([4, 0, 0], [0.5, 0, 0], [0, 1]):
        with pytest.raises(ValueError, match="must"):
            env.set_attr("z", bad)
    assert env.z.tolist() == [3, 0, 2]


def test_what_members_share_in_a_wrapper_takes_equal_values_only():
    env = rl.RunningNormalize(points())
    env.set_attr("gamma", 0.5)
    env.set_attr("obs_rmv.mean", [np.ones(2)] * 3)
    for values, members in (([0.1, 0.2, 0.3], None), ([0.1], 0)):
        with pytest.raises(ValueError, match=r"RunningNormalize\.gamma is shared .* wrap each member"):
            env.set_attr("gamma", values, members)
    assert (env.get_attr("gamma"), env.obs_rmv.mean.tolist()) == ([0.5] * 3, [1, 1])
    env.call("set_training_off")
    assert not env.is_training


def test_the_interface_of_an_env_is_still_asked_of_the_members():
    env = started(rl.normalize(rl.SkillEnv(batch := points(), 2), normalize_obs=True))
    assert_identical(env.call("get_current_obs"), batch.call("get_current_obs"))
    assert_identical(*([rng.random() for rng in each.get_attr("rng")] for each in (env, batch)))
    assert env.get_attr("observation_space") == [env.observation_space] * 3


def test_a_users_state_and_methods_have_a_value_for_each_member():
    env = Aiming(points())
    env.reset()
    env.set_attr("goal", [[1, 2]], -1)
    assert_identical(env.call_members([1, 2], "shift", 1), [[1.0, 1.0], [2.0, 3.0]])
    env.get_attr("goal")[0][:] = 9
    with pytest.raises(ValueError, match=r"Aiming\.goal must be numbers of shape \(2,\)"):
        env.set_attr("goal", [[1, 2, 3]] * 3)
    assert env.goal.tolist() == [[0, 0], [1, 1], [2, 3]]


def test_reset_and_restart_take_a_wrappers_per_member_attributes():
    goals = [[1, 2], [3, 4], [5, 6]]
    env = rl.TimeLimit(Aiming(points()), 9)
    assert env.reset(goal=goals).tolist() == env.start.tolist() == goals
    env.restart([False, True, False], goal=[[7, 7]] * 3)
    state = env.get_attr("state")
    for bad in ([[1, 2, 3]] * 3, [[1, 2]], "far"):
        with pytest.raises(ValueError, match="goal must"):
            env.reset(goal=bad)
    assert env.goal.tolist() == [[1, 2], [7, 7], [5, 6]]
    assert_identical(env.get_attr("state"), state)
    assert not env.reset().any()
    assert env.get_env(0).reset(goal=[1, 2]).tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"Aiming\.goal must be numbers of shape \(2,\)"):
        Aiming(Point()).reset(goal=[1, 2, 3])


def test_members_in_wrappers_take_those_keywords_and_refuse_others_before_any_change():
    batch = started(rl.EnvBatcher(lambda: Aiming(Point()), n=2, backend="serial"))
    assert batch.reset(goal=[[1, 2], [3, 4]]).tolist() == [[1, 2], [3, 4]]
    for bad in ({"goal": [[1, 2], [1, 2, 3]]}, {"other": 1}):
        with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
            batch.reset(**bad)
    assert batch.step(np.zeros((2, 2))).observation.tolist() == [[1, 2], [3, 4]]


def test_a_keyword_that_the_env_takes_too_still_reaches_it():
    class Mirror(rl.Wrapper):
        per_member = ("length",)

    single, batch = Mirror(Counter()), Mirror(counters(9, 9))
    single.reset(length=2)
    batch.reset(length=[2, 3])
    assert single.length == single.unwrapped.length == 2
    assert batch.length.tolist() == batch.unwrapped.get_attr("length") == [2, 3]


def interrupted(call, line):
    """Raise KeyboardInterrupt at the `line`-th line that `call` runs in wrappers, and say whether it came to that."""

    def trace(frame, event, argument):
        nonlocal line
        if event == "line" and (line := line - 1) == 0:
            raise KeyboardInterrupt
        is_wrappers = "rlframe/wrappers" in frame.f_code.co_filename or isinstance(frame.f_locals.get("self"), Delay)
        return trace if is_wrappers and "counted" not in frame.f_code.co_name else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@pytest.mark.parametrize("wrap", [rl.RunningNormalize, lambda env: rl.TimeLimit(Tiring(env), 9), Delay])
@pytest.mark.parametrize("method", ["step", "reset", "restart"])
def test_an_interrupt_leaves_all_or_nothing_or_a_refusal(wrap, method):
    first, actions, refusals = started(wrap(points(2, auto_reset=True)), 1), np.full((2, 2), 0.1), 0
    arguments = {"step": (actions,), "reset": (), "restart": ([True, False],)}[method]
    if method == "restart" and wrap is Delay:
        method, arguments = "step", (-actions,)
    whole = copy.deepcopy(first)
    getattr(whole, method)(*arguments)
    allowed = [repr(copy.deepcopy(each).step(actions)) for each in (first, whole)]
    for line in range(1, 9999, 2):
        env = copy.deepcopy(first)
        if not interrupted(lambda env=env: getattr(env, method)(*arguments), line):
            break
        try:
            loaded = pickled(env)
        except rl.SaveError:
            refusals += 1
            with pytest.raises(RuntimeError, match=r"KeyboardInterrupt.*reset\(\)"):
                env.step(actions)
            env.reset()
            pickled(env).step(actions)
        else:
            assert repr(loaded.step(actions)) in allowed
    assert refusals


def test_a_hook_that_raises_after_the_batch_has_stepped_is_half_a_step_too():
    env = rl.RewardWrapper(points(), lambda *arguments: "none")
    env.reset()
    with pytest.raises(ValueError, match="reward_fn must"):
        env.step(np.zeros((3, 2)))
    with pytest.raises(RuntimeError, match="stopped by ValueError"):
        env.step(np.zeros((3, 2)))
