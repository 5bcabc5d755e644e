"""One of everything that must keep the promise, and how to carry each on. The golden checkpoints use these too."""

import argparse
import functools

import gymnasium
import hooked
import mujoco
import numpy as np
import subjects
from support import ROOT, play, started

import rlframe as rl
import rlframe.compat

ROBOTS = [rl.HopperEnv, rl.HalfCheetahEnv, rl.AntEnv, rl.SimpleHumanoidEnv, rl.InvertedDoublePendulumEnv]
MORE_ROBOTS = [rl.SwimmerEnv, rl.Walker2DEnv, rl.HumanoidEnv, rl.PointEnv]
ARENAS = [getattr(rl, f"{robot}{kind}Env") for kind in ("Maze", "Gather") for robot in ("Point", "Swimmer", "Ant")]
GYMNASIUM_MUJOCO = [
    f"{name}-v{version}"
    for name in (
        *("Ant", "HalfCheetah", "Hopper", "Humanoid", "HumanoidStandup", "InvertedDoublePendulum"),
        *("InvertedPendulum", "Pusher", "Reacher", "Swimmer", "Walker2d"),
    )
    for version in (4, 5)
    if (name, version) != ("Pusher", 4)  # Gymnasium refuses it under MuJoCo 3 and later.
]
GYMNASIUM_IDS = [
    *("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"),
    *("Blackjack-v1", "FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"),
    *("BipedalWalker-v3", "BipedalWalkerHardcore-v3", "LunarLander-v3", "LunarLanderContinuous-v3", "CarRacing-v3"),
    *GYMNASIUM_MUJOCO,
]
GYM_IDS = [
    *("CartPole-v1", "Pendulum-v1", "MountainCar-v0", "FrozenLake-v1", "Blackjack-v1", "Taxi-v3"),
    *("BipedalWalker-v3", "LunarLander-v2", "Ant-v4", "HalfCheetah-v4", "Humanoid-v4"),
]


def on_terrain():
    terrain = rl.Terrain(["rough"], 1, seed=0, size=2.4, resolution=0.3, border=0)
    terrain.add_to(spec := mujoco.MjSpec.from_file(str(ROOT / "examples/quadruped.xml")))
    spec.delete(spec.geom("floor"))
    env = rl.MujocoEnv(spec, keyframe="home", seed=0)
    env.terrain = terrain
    return env


def hoppers(**options):
    return rl.EnvBatcher(rl.HopperEnv, (), {"action_noise": 0.1}, n=3, **options)


def full_stack(env):
    skills = rl.SkillEnv(env, 4, "random", subjects.skill_reward)
    return rl.TimeLimit(rl.RunningNormalize(rl.normalize(skills, normalize_obs=True, normalize_reward=True)), 6)


def realistic(env):
    return rl.FrameStack(rl.ObservationNoise(rl.ActionDelay(env, 2), 0.1), 3)


def options(skill_env):
    return rl.OptionEnv(skill_env, subjects.NoisyPolicy(skill_env), 3)


def wrapped_gymnasium_env():
    env = gymnasium.wrappers.NormalizeObservation(gymnasium.make("Hopper-v5"))
    return rl.GymEnv(gymnasium.wrappers.FrameStackObservation(env, 2))


ENVS = {
    **{robot.__name__: functools.partial(robot, action_noise=0.1) for robot in ROBOTS},
    **{cls.__name__: cls for cls in (subjects.Point, subjects.Nested, subjects.GoalAnt, subjects.BareStepAnt)},
    "ProxyEnv": lambda: rl.ProxyEnv(subjects.Point()),
    "user-wrapper": lambda: subjects.Delay(rl.HopperEnv()),
    "TimeLimit": lambda: rl.TimeLimit(rl.HalfCheetahEnv(), 7),
    "NormalizedEnv": lambda: rl.normalize(rl.HopperEnv(), 2.0, True, True),
    "RunningNormalize": lambda: rl.RunningNormalize(rl.HopperEnv()),
    "SkillEnv": lambda: rl.SkillEnv(rl.HopperEnv(), 5, "random", subjects.skill_reward),
    "ContinuousSkillEnv": lambda: rl.ContinuousSkillEnv(rl.HopperEnv(), 2),
    "on-terrain": on_terrain,
    "NormalizedEnv-nested": lambda: rl.normalize(subjects.Nested(), 2.0, True, True),
    "RewardWrapper": lambda: rl.RewardWrapper(rl.HopperEnv(), subjects.progress_reward),
    "Wrapper": lambda: rl.Wrapper(subjects.Point()),
    "FrameStack": lambda: rl.FrameStack(subjects.Nested(), 3),
    "ActionDelay": lambda: rl.ActionDelay(subjects.Nested(), 2),
    "ActionRepeat": lambda: rl.ActionRepeat(rl.TimeLimit(rl.HopperEnv(), 20), 3),
    "OptionEnv": lambda: options(rl.SkillEnv(rl.HopperEnv(), 3)),
    "ObservationNoise": lambda: rl.ObservationNoise(rl.HopperEnv(), 0.1),
    "stack": lambda: full_stack(rl.HopperEnv()),
    "batch-native": hoppers,
    "batch-native-auto-reset": lambda: hoppers(auto_reset=True, max_path_length=7),
    "batch-per-member": lambda: rl.EnvBatcher(subjects.GoalCheetah, n=3),
    **{task.__name__: task for task in MORE_ROBOTS + ARENAS},
    "batch-PointGatherEnv": lambda: rl.EnvBatcher(rl.PointGatherEnv, n=3, auto_reset=True, max_path_length=27),
    "batch-SwimmerMazeEnv": lambda: rl.EnvBatcher(rl.SwimmerMazeEnv, n=2),
    "RoughAnt": hooked.RoughAnt,
    "batch-RoughAnt": lambda: rl.EnvBatcher(hooked.RoughAnt, n=3, auto_reset=True, max_path_length=7),
    "batch-Lagging": lambda: rl.EnvBatcher(hooked.Lagging, n=2),
    **{name: functools.partial(rl.make, name) for name in rl.v5.TASKS},
    "batch-Ant-v5": lambda: rl.make("Ant-v5", 3, auto_reset=True, max_path_length=7),
    "MjSpec": lambda: rl.HopperEnv(file_path=mujoco.MjSpec.from_file(str(ROOT / "assets/hopper.xml"))),
    "batch-serial": lambda: rl.EnvBatcher(subjects.GlobalNoise, n=3, auto_reset=True),
    "batch-process": lambda: rl.EnvBatcher(subjects.GoalAnt, n=2, auto_reset=True, backend="process", workers=1),
    "batch-nested": lambda: rl.EnvBatcher(subjects.Nested, n=3, auto_reset=True),
    "batch-nested-normalized": lambda: rl.RunningNormalize(rl.EnvBatcher(subjects.Nested, n=3, auto_reset=True)),
    "batch-stack": lambda: full_stack(hoppers(auto_reset=True)),
    "batch-ContinuousSkillEnv": lambda: rl.ContinuousSkillEnv(hoppers(auto_reset=True, max_path_length=7), 2),
    "batch-ActionRepeat": lambda: rl.TimeLimit(rl.ActionRepeat(realistic(hoppers(auto_reset=True)), 3), 6),
    "batch-OptionEnv": lambda: options(rl.ContinuousSkillEnv(hoppers(auto_reset=True, max_path_length=20), 3)),
    "batch-realistic": lambda: realistic(hoppers(auto_reset=True, max_path_length=7)),
    **{f"gymnasium-{name}": functools.partial(rl.GymEnv, name) for name in GYMNASIUM_IDS},
    **{f"gym-{name}": functools.partial(rl.GymEnv, name, library="gym") for name in GYM_IDS},
    "gymnasium-wrapped": wrapped_gymnasium_env,
    "BipedalEnv": lambda: rl.create_env("BipedalWalker-v3", argparse.Namespace(render=False)),
    **{f"state-{name}": functools.partial(rl.ControlSuiteEnv, name, pixels=False) for name in rl.CONTROL_SUITE_ENVS},
    "pixels-reacher-easy": lambda: rl.ControlSuiteEnv("reacher-easy", max_episode_length=50),
    "pixels-batch": lambda: rl.EnvBatcher(rl.ControlSuiteEnv, ("finger-spin",), n=2, backend="serial"),
    **{f"compat-{robot.__name__}": functools.partial(getattr(rl.compat, robot.__name__), seed=1) for robot in ROBOTS},
    **{
        f"compat-{task.__name__}": functools.partial(getattr(rl.compat, task.__name__), seed=1)
        for task in MORE_ROBOTS + ARENAS
    },
    "compat-MujocoEnv": lambda: rl.compat.MujocoEnv(file_path="ant.xml", seed=1),
    "compat-GymEnv": lambda: rl.compat.GymEnv("CartPole-v1"),
}


def sampler(env, **options):
    pool = rl.SimpleReplayBuffer(env.spec, 50, extra_fields={"mean": ((env.action_dim,), "float32")})
    return rl.Sampler(env, subjects.NoisyPolicy(env), pool, max_path_length=5, **options)


def nested_sampler():
    env = subjects.Nested()
    return rl.Sampler(env, first_choice, rl.SimpleReplayBuffer(env.spec, 20))


def prioritized_sampler(env):
    env = rl.FrameStack(env, 3)
    return rl.Sampler(env, first_values, rl.PrioritizedReplayBuffer(env.spec, 50), max_path_length=5)


def first_values(stacks):
    return stacks[..., -1, :3]


def first_choice(observation):
    return 0


OTHERS = {
    "Sampler": lambda: sampler(full_stack(rl.HopperEnv()), store_raw=True),
    "Sampler-batch": lambda: sampler(full_stack(hoppers(auto_reset=True))),
    "Sampler-nested": nested_sampler,
    "Sampler-prioritized": lambda: prioritized_sampler(hoppers(auto_reset=True)),
    "RandomSearch": lambda: rl.RandomSearch("hopper"),
    "to_gymnasium": lambda: gymnasium.make("rlframe/Hopper-v0", max_episode_steps=6),
    "to_gymnasium-batch": lambda: rl.to_gymnasium(hoppers()),
    "to_gym": lambda: rl.to_gym(rl.HopperEnv()),
}
CASES = ENVS | OTHERS


def begin(name):
    """The case `name`, in the middle of its second episode or later."""
    subject = CASES[name]()
    if isinstance(subject, rl.Env):
        return started(subject, 20)
    getattr(subject, "reset", lambda: None)()
    carry_on(subject)
    return subject


def carry_on(subject, steps=40):
    """All that `subject` produces next."""
    if isinstance(subject, rl.Env):
        return play(subject, steps)
    if isinstance(subject, rl.Sampler) and isinstance(subject.pool, rl.PrioritizedReplayBuffer):
        before = subject.pool.random_batch(8) if len(subject.pool) else []
        returns, batch = subject.sample(steps + 3), subject.pool.random_batch(8, n_step=3)
        subject.pool.update_priorities(batch["indices"], 3 * np.abs(batch["rewards"]))
        return [before, returns, batch, subject.pool.random_batch(8), subject.pool.as_arrays()]
    if isinstance(subject, rl.Sampler):
        return [subject.sample(steps + 3), subject.pool.random_batch(8), subject.pool.as_arrays(), subject.total_steps]
    if isinstance(subject, rl.RandomSearch):
        subject.iterate()
        return [subject.weights, subject.progress[-1]["mean_return"], subject.env_steps]
    seen = []
    for _ in range(steps):
        seen.append(subject.step(subject.action_space.sample())[:4])
        if np.ndim(seen[-1][2]) == 0 and (seen[-1][2] or seen[-1][3]):
            seen.append(subject.reset()[0])
    return seen
