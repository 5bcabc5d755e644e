"""Objects in their rarer states, for data/golden/states: how to make each, and how to carry it on.

The golden files hold the classes here by name, and what the functions here returned, so none of them may change.
"""

import functools
import random
import threading

import cases
import gymnasium
import hooked
import mujoco
import numpy as np
import subjects

import rlframe as rl
import rlframe.compat


class Nudged(rl.HopperEnv):
    """`nudge` leaves derived fields that do not follow from the state, and the next step reads them."""

    batched = True
    per_member = ("x",)
    x = 0.0

    def nudge(self):
        mujoco.mj_step(self.model, self.data)

    def before_physics(self, data, action):
        self.x = data.xpos[..., 1, 0]
        return action

    def reward_terms(self, data, action):
        return {"forward": 100 * (data.xpos[..., 1, 0] - self.x)}


class GlobalGoal(rl.HopperEnv):
    """An odd number of Gaussians from each global generator, so that both keep one back."""

    batched = True
    per_member = ("goal",)
    goal = 0.0

    def new_episode(self, rng):
        self.goal = np.random.randn() + random.gauss(0, 1)

    def reward_terms(self, data, action):
        return {"goal": self.goal + 0 * data.time}


class HoldsGenerators(subjects.Point):
    def __init__(self):
        self.numpys, self.pythons = np.random.normal.__self__, random.uniform.__self__

    def step(self, action):
        return super().step(action + 0.1 * self.numpys.uniform() + 0.1 * self.pythons.uniform(0, 1))


class Rebuilt(subjects.Point):
    """The constructor runs again on load, for the generator and the thread."""

    rebuild_on_load = ("ones", "thread")

    def __init__(self, scale):
        self.ones, self.thread, self.t = (scale for _ in range(1000)), threading.Thread(), 0

    def step(self, action):
        self.t += 1
        return super().step(action)._replace(reward=next(self.ones) * self.t + self.thread.is_alive())


class Remade(Rebuilt):
    """The hook makes them, from the loaded attributes."""

    def remake_members(self):
        self.ones, self.thread = (self.scale for _ in range(1000)), threading.Thread()

    def __init__(self, scale):
        self.scale, self.t = scale, 0
        self.remake_members()


class KeepsMemberRng(rl.HopperEnv):
    def __init__(self):
        super().__init__(seed=1)
        self.noise = self.member_rng

    def reward_terms(self, data, action):
        return {"kept": self.noise.random(), "own": self.member_rng.random()}


class KeepsViews(rlframe.compat.HopperEnv):
    def __init__(self):
        super().__init__(seed=1)
        self.kept_model, self.kept_data, self.kept_options = self.model, self.model.data, self.model.opt
        self.column = self.model.data.qpos[0]

    def step(self, action):
        step = super().step(action)
        parts = self.kept_model.nq, self.kept_data.qvel[0], self.kept_options.timestep, self.column
        return step._replace(reward=sum(map(float, parts)))


class Streak(rl.Wrapper):
    """A user's wrapper with a value for each member."""

    per_member = ("total",)

    def __init__(self, env):
        super().__init__(env)
        self.total = np.zeros(env.nenvs)

    def episode_started(self, observation):
        self.total = self.total * 0

    def episode_stepped(self, action, observation, reward, done, info):
        self.total = self.total + reward
        return self.total


def actions(env, t):
    shape = env.action_space.shape if getattr(env, "nenvs", None) is None else (env.nenvs, *env.action_space.shape)
    return 0.3 * np.sin(t + np.arange(np.prod(shape))).reshape(shape)


def steps(env, count=6):
    """What an env or batch returns, before and after a reset."""
    seen = [tuple(env.step(actions(env, t))) for t in range(count)]
    return [*seen, env.reset(), tuple(env.step(actions(env, count)))]


def running(env, count=2):
    env.reset()
    for t in range(count):
        env.step(actions(env, -t))
    return env


def batch(cls, backend, count=2, **options):
    return running(rl.EnvBatcher(cls, n=3, seed=1, backend=backend, **options), count)


def after_call(cls, name, *args):
    env = batch(cls, "native")
    env.call(name, *args)
    return env


def partly_held():
    """Member 1 has restarted since the call, and the others have not."""
    env = after_call(Nudged, "nudge")
    env.restart([False, True, False])
    return env


def after_set_attr():
    env = batch(subjects.GoalCheetah, "native")
    env.set_attr("goal", [3.0, 4.0, 5.0])
    return env


def ending(backend, **options):
    """Member 0 has just ended, member 1 ends with the next step, and member 2 at the limit."""
    env = batch(rl.HopperEnv, backend, max_path_length=5, **options)
    env.truncate([True, False, False])
    env.truncate([False, True, False], after_next_step=True)
    return env


def staggered(env):
    """With members of different ages."""
    running(env).restart([False, True, False])
    env.step(actions(env, 0))
    return env


def hoppers(**options):
    return rl.EnvBatcher(rl.HopperEnv, n=3, seed=1, **options)


def limited_hopper():
    return rl.TimeLimit(rl.HopperEnv(), 4)


def from_reset(env):
    return [env.reset(), steps(env, 2)]


def with_each_member(env):
    """The members that `get_env` gives go on too."""
    return [[steps(env.get_env(index), 2) for index in range(env.nenvs)], steps(env)]


def without_ray(env):
    env.set_backend("native")
    return steps(env)


def sampling(env, count, **options):
    sampler = cases.sampler(env, **options)
    sampler.sample(count)
    return sampler


def sampler_with_finished_member():
    env = rl.EnvBatcher(subjects.Counter, n=3, seed=1, backend="serial")
    env.set_attr("length", [1, 4, 9])
    return sampling(env, 2)


def samples(sampler):
    return [sampler.sample(8), sampler.episode_lengths, sampler.total_steps, sampler.pool.as_arrays()]


def adapted(env, count):
    env.reset(seed=0)
    five_values(env, count)
    return env


def vector(mode, count):
    env = rl.to_gymnasium(hoppers(max_path_length=4), autoreset_mode=mode)
    return masked(env, count)


def native_vector(mode, count):
    return masked(gymnasium.make_vec("native/Hopper-v5", 3, max_episode_steps=4, autoreset_mode=mode), count)


def masked(env, count):
    """Member 1 is a step younger than the others, which have taken `count`."""
    adapted(env, 1).reset(options={"reset_mask": np.array([False, True, False])})
    for t in range(count - 1):
        env.step(actions(env, t))
    return env


def five_values(env, count=7):
    seen = []
    for t in range(count):
        seen.append((result := env.step(actions(env, t)))[:4])
        if np.ndim(result[2]) == 0 and (result[2] or result[3]):
            seen.append(env.reset()[0])
    return seen


def with_reset_masks(env):
    seen = []
    for t in range(6):
        seen.append((result := env.step(actions(env, t)))[:4])
        if (over := result[2] | result[3]).any():
            seen.append(env.reset(options={"reset_mask": over})[0])
    return seen


def for_sb3():
    env = rl.to_sb3(hoppers(max_path_length=4))
    env.reset()
    sb3_steps(env, 2)
    return env


def sb3_steps(env, count=5):
    return [env.step(np.full((3, 3), 0.1 * t))[:3] for t in range(count)]


def stateful(cls):
    env = running(cls(2.0))
    env.scale = 3.0
    return env


WORKERS = {"workers": 2, "auto_reset": True, "max_path_length": 3}
RESTARTING = {"auto_reset": True, "max_path_length": 3}
BATCHES = {
    "native-set-state": lambda: after_call(Nudged, "set_state", [1.3, 0.1, 0, 0, 0, 0], np.full(6, 0.1)),
    "native-held": lambda: after_call(Nudged, "nudge"),
    "native-partly-held": partly_held,
    "native-set-attr": after_set_attr,
    "native-model-call": lambda: after_call(hooked.Planets, "make_heavier", 2.0),
    "native-history": lambda: batch(hooked.Historian, "native", **RESTARTING),
    "native-streams": lambda: batch(GlobalGoal, "native", **RESTARTING),
    "serial-streams": lambda: batch(GlobalGoal, "serial", **RESTARTING),
    "serial-groups-of-hooks": lambda: batch(GlobalGoal, "process", **WORKERS),
    "serial-groups": lambda: batch(subjects.GlobalNoise, "process", **WORKERS),
    "held-generators": lambda: batch(HoldsGenerators, "serial"),
    "native-ending": lambda: ending("native"),
    "native-ending-auto-reset": lambda: ending("native", auto_reset=True),
    "serial-ending": lambda: ending("serial"),
    "limited-members": lambda: staggered(rl.EnvBatcher(limited_hopper, n=3, seed=1, backend="serial", auto_reset=True)),
    "TimeLimit-batch": lambda: staggered(rl.TimeLimit(hoppers(auto_reset=True), 5)),
    "TimeLimit-batch-waiting": lambda: staggered(rl.TimeLimit(hoppers(), 3)),
    "TimeLimit-twice": lambda: staggered(rl.TimeLimit(rl.TimeLimit(hoppers(auto_reset=True, max_path_length=6), 4), 5)),
    "TimeLimit-late": lambda: rl.TimeLimit(running(hoppers(auto_reset=True), 3), 4),
    "stack-staggered": lambda: staggered(cases.full_stack(hoppers(auto_reset=True))),
    "realistic-staggered": lambda: staggered(cases.realistic(hoppers(**RESTARTING))),
    "user-wrapper-batch": lambda: staggered(Streak(hoppers(auto_reset=True, max_path_length=5))),
}


def just_after_set_env():
    """Its members share a captured state and their streams, since none has stepped or drawn."""
    ants = rl.make("Ant-v5", 3, seed=1, auto_reset=True, max_path_length=4)
    ants.set_env(running(rl.make("Ant-v5", seed=2)))
    return ants


STATES = {
    "native-set-env": (just_after_set_env, steps),
    **{name: (make, steps) for name, make in BATCHES.items()},
    "native-members": (lambda: staggered(rl.EnvBatcher(Nudged, n=3, seed=1, backend="native")), with_each_member),
    "native-groups": (lambda: batch(GlobalGoal, "ray", **WORKERS), without_ray),  # Only Ray has several native groups.
    "member-rng": (lambda: running(KeepsMemberRng()), steps),
    "compat-views": (lambda: running(KeepsViews()), steps),
    "native-new": (hoppers, from_reset),
    "TimeLimit-single": (lambda: running(limited_hopper()), functools.partial(steps, count=2)),
    "rebuilt": (lambda: stateful(Rebuilt), steps),
    "remade": (lambda: stateful(Remade), steps),
    "Sampler-single": (lambda: sampling(rl.HopperEnv(seed=1), 3), samples),
    "Sampler-auto-reset": (lambda: sampling(hoppers(auto_reset=True), 7), samples),
    "Sampler-finished-member": (sampler_with_finished_member, samples),
    "Sampler-between-episodes": (lambda: sampling(hoppers(), 5), samples),
    "native-id": (lambda: adapted(gymnasium.make("native/Hopper-v5", max_episode_steps=4), 2), five_values),
    "to_gymnasium-limited": (lambda: adapted(rl.to_gymnasium(limited_hopper()), 2), five_values),
    **{
        f"{make.__name__.replace('_', '-')}-{mode}": (functools.partial(make, mode, count), carry_on)
        for make in (vector, native_vector)
        for mode, count, carry_on in (
            ("SameStep", 2, five_values),
            ("NextStep", 4, five_values),  # Two members wait for their restart.
            ("Disabled", 2, with_reset_masks),
        )
    },
    "to_sb3": (for_sb3, sb3_steps),
}
