import copy
import re
import sys

import numpy as np
import pytest
from subjects import Counter, Delay, GoalAnt, Point
from support import assert_identical, global_state, pickled, play, python, started

import rlframe as rl


def test_step_is_a_named_tuple_built_from_keywords():
    step = rl.Step(observation=1, reward=2.0, done=False, speed=3)
    assert tuple(step) == (1, 2.0, False, {"speed": 3})
    assert pickled(step) == copy.deepcopy(step) == step
    assert step._replace(reward=5).info == {"speed": 3}


def test_importing_prints_nothing_and_loads_no_extra():
    extras = "{'torch', 'ray', 'gym', 'dm_control', 'Box2D', 'pygame', 'matplotlib', 'mako', 'imageio_ffmpeg'}"
    result = python("-c", f"import sys, rlframe; assert not {extras} & sys.modules.keys()")
    assert result.stdout + result.stderr == ""


def test_a_missing_extra_gives_its_install_command():
    hidden = "import sys; sys.modules['gym'] = None; import rlframe; rlframe.GymEnv('CartPole-v1', library='gym')"
    advice = 'Run: pip install "gym==0.26.2" or, in the rlframe folder, run: pip install ".[gym]"\n'
    assert python("-c", hidden, check=False).stderr.endswith(advice)


@pytest.mark.parametrize(
    ("version", "advice"), [((3, 12), 'run: pip install ".[control]"'), ((3, 13), "Use Python 3.12 or older.")]
)
def test_an_extra_without_wheels_names_the_python_that_has_them(monkeypatch, version, advice):
    monkeypatch.setitem(sys.modules, "dm_control", None)
    monkeypatch.setitem(sys.modules, "dm_control.suite", None)
    monkeypatch.setattr(sys, "version_info", version)
    with pytest.raises(ImportError, match=f"^dm_control is not installed.*{re.escape(advice)}$"):
        rl.ControlSuiteEnv("cheetah-run", pixels=False)


@pytest.mark.parametrize(
    "make", [Point, Counter, rl.HopperEnv, lambda: rl.SkillEnv(rl.normalize(Point()), 9, "random")]
)
def test_seed_reaches_every_layer_and_the_action_sampler(make):
    def run(seed):
        env = make()
        env.seed(seed)
        return [env.reset(), play(env, 40), env.action_space.sample()]

    assert_identical(run(1), run(1))
    assert (run(1)[2] != run(2)[2]).all()


def test_global_seed_fixes_unseeded_envs():
    def run():
        np.random.seed(3)
        return [play(started(env), 20) for env in (Point(), rl.HopperEnv())]

    assert_identical(run(), run())


def test_a_seeded_stack_is_fixed_and_leaves_the_global_stream_alone():
    before = global_state()
    first, second = (play(rl.normalize(rl.SkillEnv(GoalAnt(seed=1), 9, "random")), 30) for _ in range(2))
    assert global_state() == before
    assert_identical(first, second)


def test_both_names_of_close_reach_the_env_once():
    class Old(Point):
        calls = 0

        def terminate(self):
            self.calls += 1
            super().terminate()

    with rl.TimeLimit(Old(), 5) as env:
        pass
    assert env.calls == 1
    env.terminate()
    assert env.calls == 2


def test_names_that_subclasses_use_are_free_or_assignable():
    env = rl.HopperEnv()
    assert not any(hasattr(env, name) for name in ("reward", "done", "state", "task", "goal", "t", "wrapped_env"))
    for layer in (env, rl.ProxyEnv(rl.HopperEnv())):
        for name in ("dt", "frame_skip", "spec", "observation_space", "action_space", "horizon", "init_qpos"):
            setattr(layer, name, 3)
            assert getattr(pickled(layer), name) == 3


def test_assignment_from_outside_reaches_the_env_that_has_the_attribute():
    def set_length(wrapper):
        wrapper.length = 3

    inner = Counter()
    env = rl.normalize(Delay(inner))
    set_length(env)
    env.owed, env.horizon, env.unknown = 5.0, 9, 1
    assert (inner.length, env.wrapped_env.owed, inner.horizon, hasattr(inner, "unknown")) == (3, 5.0, None, False)
    assert env.unwrapped is inner


def test_a_wrappers_own_assignments_stay_on_it():
    class Timed(rl.ProxyEnv):
        def reset(self):
            self.t = 100
            return super().reset()

    env = Timed(Counter())
    env.reset()
    env.step([0])
    assert (env.t, env.wrapped_env.t) == (100, 1)


def test_an_error_inside_a_wrappers_property_is_not_masked():
    class Broken(rl.ProxyEnv):
        @property
        def length(self):
            return None.missing

    with pytest.raises(AttributeError, match="'missing'"):
        _ = Broken(Counter()).length


def test_forwarding_never_skips_a_layer():
    env = rl.SkillEnv(rl.normalize(rl.ProxyEnv(Point()), normalize_obs=True), 2)
    assert_identical(env.step([0.1, 0.1]).observation, env.get_current_obs())
    with pytest.raises(NotImplementedError, match=r"Define Delay\.get_current_obs"):
        Delay(env).get_current_obs()
    with pytest.raises(NotImplementedError, match=r"Define Delay\.get_env"):
        Delay(rl.EnvBatcher(Point)).get_env(0)


def test_time_limit_is_a_truncation_unless_the_task_ends_too():
    def last_step(length, limit):
        env = rl.TimeLimit(Counter(), limit)
        env.reset(length=length)
        steps = [env.step([0]) for _ in range(3)]
        assert [step.done for step in steps] == [False, False, True]
        return steps[-1].info

    assert last_step(length=9, limit=3) == {"TimeLimit.truncated": True}
    assert last_step(length=3, limit=3) == {}


def test_a_changed_limit_is_saved():
    env = rl.TimeLimit(Counter(), 3)
    env.max_path_length = 8
    assert pickled(env).horizon == 8


def test_assignment_passes_through_a_wrappers_own_setattr():
    class Logged(rl.ProxyEnv):
        def __setattr__(self, name, value):
            if name == "length":
                self.episode = "own"
            super().__setattr__(name, value)

    class Twice(Logged):
        def __setattr__(self, *arguments):
            Logged.__setattr__(self, *arguments)

        def mark(self):
            self.t = 100

    env = Twice(inner := Counter())
    env.length = 3
    env.mark()
    assert (inner.length, inner.t, inner.episode, env.t, env.episode) == (3, 0, 0, 100, "own")


def test_one_envs_own_restart_is_still_forwarded():
    inner = Counter()
    inner.restart = lambda: "own"
    assert rl.SkillEnv(rl.normalize(inner), 2).restart() == "own"
    assert not hasattr(rl.normalize(Counter()), "restart")


def test_restart_never_skips_a_layer():
    with pytest.raises(NotImplementedError, match=r"Define Delay\.restart"):
        Delay(rl.EnvBatcher(Point)).restart([True])


@pytest.mark.parametrize("n", [None, 2])
@pytest.mark.parametrize("keywords", [{"seed": 1}, {"options": {}}])
def test_a_reset_with_gymnasiums_keywords_says_what_to_call(n, keywords):
    with rl.make("hopper", n) as env, pytest.raises(TypeError, match=r"env\.seed\(1\).*to_gymnasium"):
        env.reset(**keywords)


def test_an_assignment_stays_on_a_wrapper_only_in_its_own_methods():
    def set_length(wrapper):
        wrapper.length = 7

    class Busy(rl.ProxyEnv):
        def count(self, name):
            setattr(self, name, 100)
            set_length(self)

        def never_called(self):
            self.episode = "own"

    env = Busy(inner := Counter())
    env.count("t")
    env.episode = 5
    assert (inner.t, inner.episode, inner.length) == (0, 5, 7)
    assert (env.t, vars(env).keys() & {"length", "episode"}) == (100, set())
