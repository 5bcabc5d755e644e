"""What the manual teaches, with the annotations that users write. It passes a type checker, and it runs."""

from pathlib import Path
from typing import Any, ClassVar, Unpack, assert_type

import mujoco
import numpy as np
from numpy.typing import NDArray

import rlframe
from rlframe.typing import BackendName, MujocoKeywords, Terms, Transitions

Floats = NDArray[np.float64]


class Point(rlframe.Env):
    observation_space = rlframe.Box(-np.inf, np.inf, (2,))
    action_space = rlframe.Box(-0.1, 0.1, (2,))
    horizon = 20

    def reset(self) -> np.ndarray:
        self.position = self.rng.uniform(-1, 1, 2)
        return self.position.copy()

    def step(self, action: np.ndarray) -> rlframe.Step:
        self.position = self.position + action
        distance = float(np.linalg.norm(self.position))
        return rlframe.Step(self.position.copy(), -distance, distance < 0.05, distance=distance)

    def draw(self) -> np.ndarray:
        return np.zeros((8, 8, 3), np.uint8)

    def log_diagnostics(self, paths: list[rlframe.Path]) -> None:
        print(len(paths))


class SpacesAsProperties(rlframe.Env):
    @property
    def observation_space(self) -> rlframe.Box:
        return rlframe.Box(0, 1, 3)

    @property
    def action_space(self) -> rlframe.Discrete:
        return rlframe.Discrete(2)

    @property
    def horizon(self) -> int:
        return 10

    def reset(self, noise: float = 0.0) -> Floats:
        return np.zeros(3)

    def step(self, action: int) -> rlframe.Step:
        return rlframe.Step(np.zeros(3), 0, False, {"action": action})


class GoalAnt(rlframe.AntEnv):
    def reset(self, init_state=None) -> np.ndarray:
        self.goal = self.rng.uniform(-3, 3, 2)
        return super().reset(init_state)

    def step(self, action: np.ndarray) -> rlframe.Step:
        self.forward_dynamics(action)
        distance = np.linalg.norm(self.get_body_com("torso")[:2] - self.goal)
        return rlframe.Step(self.get_current_obs(), -distance, False)

    def get_current_obs(self) -> np.ndarray:
        return np.concatenate([self.data.qpos, self.data.qvel])


class SlowHopper(rlframe.HopperEnv):
    FILE = Path("hopper.xml")

    def __init__(self, speed: float = 1.0, **kwargs: Any) -> None:
        super().__init__(ctrl_cost_coeff=0.1, **kwargs)
        self.speed = speed
        self.dt, self.horizon, self.frame_skip = 0.1, 200, 2
        self.init_qpos = self.init_qpos + 0.1
        self.observation_space = rlframe.Dict(qpos=rlframe.Box(-np.inf, np.inf, (6,)))
        self.action_space = rlframe.Discrete(3)
        self.spec = rlframe.EnvSpec(self.observation_space, self.action_space)

    def reset(self, init_state: np.ndarray | None = None) -> dict[str, np.ndarray]:
        return super().reset(init_state)

    def before_physics(self, data: mujoco.MjData, action: int) -> Floats:
        return np.eye(self.action_space.n)[action]

    def observe(self, data: mujoco.MjData) -> dict[str, np.ndarray]:
        return {"qpos": data.qpos}

    def reward_terms(self, data: mujoco.MjData, action: np.ndarray) -> dict[str, float]:
        return {"speed": -abs(data.qvel[0] - self.speed)}

    def is_done(self, data: mujoco.MjData) -> bool:
        return bool(data.time > 3)


class RoughAnt(rlframe.AntEnv):
    batched = True
    per_member = ("command", "last_action")
    per_member_model = ("body_mass",)

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.masses, self.command, self.last_action = self.model.body_mass.copy(), np.zeros(2), np.zeros(8)

    def new_episode(self, rng: np.random.Generator) -> None:
        self.command = rng.uniform(-1, 1, 2)
        self.model.body_mass[:] = self.masses * rng.uniform(0.8, 1.2)

    def initial_state(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return self.init_qpos, self.init_qvel

    def before_physics(self, data: rlframe.Physics, action: np.ndarray) -> np.ndarray:
        data.xfrc_applied[..., 1, :2] = self.member_rng.normal(0, 5, 2)
        return action

    def reward_terms(self, data: rlframe.Physics, action: np.ndarray) -> dict[str, np.ndarray]:
        return super().reward_terms(data, action) | {"jerk": -np.square(action - self.last_action).sum(-1)}

    def after_reward(self, data: rlframe.Physics, action: Floats) -> None:
        self.last_action = action

    def observe(self, data: rlframe.Physics) -> np.ndarray:
        return np.concatenate([super().observe(data), self.command], axis=-1)

    def is_done(self, data: rlframe.Physics) -> NDArray[np.bool_]:
        return super().is_done(data) | (data.qpos[..., 0] > 10)

    def diagnostics(self, data: rlframe.Physics) -> dict[str, np.ndarray]:
        return super().diagnostics(data) | {"x": data.body("torso").xpos[..., 0]}

    def reset_diagnostics(self, data: rlframe.Physics) -> dict[str, np.ndarray]:
        return {"command": self.command}


class TargetSpeed(rlframe.v5.Walker2dEnv):
    batched = True
    per_member = ("goal",)
    goal = 1.0

    def reward_terms(self, data: rlframe.Physics, action: np.ndarray) -> dict[str, np.ndarray]:
        return super().reward_terms(data, action) | {"reward_forward": -abs(self.velocity(data) - self.goal)}

    def is_healthy(self, data: rlframe.Physics) -> np.ndarray:
        return data.qpos[..., 1] > 0.5


class HumanoidMaze(rlframe.Maze, rlframe.HumanoidEnv):
    def xy(self, data: rlframe.Physics) -> np.ndarray:
        return data.qpos[..., :2]


class CountingGather(rlframe.PointGatherEnv):
    per_member = ("visits",)
    visits = 0


class Smoothed(rlframe.Wrapper):
    per_member = ("applied",)

    def __init__(self, env: rlframe.Env) -> None:
        super().__init__(env)
        self.observation_space = rlframe.Box(-np.inf, np.inf, (env.observation_space.flat_dim + env.action_dim,))

    def episode_started(self, observation: np.ndarray) -> None:
        self.applied: np.ndarray = np.zeros((*self.leading_shape, self.action_dim))

    def inner_action(self, action: np.ndarray) -> np.ndarray:
        self.applied = 0.8 * self.applied + 0.2 * action
        return self.applied

    def episode_stepped(
        self, action: np.ndarray, observation: np.ndarray, reward: float, done: bool, info: dict[str, Any]
    ) -> float:
        return reward - 1e-4 * np.square(action - self.applied).sum(-1)

    def ends_episode(self, observation: np.ndarray) -> np.ndarray:
        return observation[..., 0] > 100

    def update_statistics(self, observations: np.ndarray) -> None:
        self.seen = len(observations)

    def outer_observation(self, observation: np.ndarray) -> np.ndarray:
        return np.concatenate([observation, self.applied], axis=-1)


class Doubled(rlframe.ProxyEnv):
    def reset(self, **kwargs: Any) -> np.ndarray:
        return 2 * self.wrapped_env.reset(**kwargs)

    def step(self, action: np.ndarray) -> rlframe.Step:
        observation, reward, done, info = self.wrapped_env.step(action)
        return rlframe.Step(2 * observation, reward, done, **info)

    def get_current_obs(self) -> np.ndarray:
        return 2 * self.wrapped_env.get_current_obs()

    def after_restart(self, mask: np.ndarray, observations: np.ndarray) -> np.ndarray:
        return 2 * observations


class FirstSkill(rlframe.SkillEnv):
    per_member = ("tries", "wins")

    def reset(self) -> np.ndarray:
        return super().reset(skill=0)


class Aimed(rlframe.AntEnv):
    per_member: ClassVar[tuple[str, ...]] = ("goal",)
    goal = 0.0

    def __init__(self, **kwargs: Unpack[MujocoKeywords]) -> None:
        super().__init__(**kwargs)

    def seed(self, seed: int | None = None) -> None:
        super().seed(seed)

    def reward_terms(self, data: rlframe.Physics, action: np.ndarray) -> Terms:
        return {"goal": self.goal}


class AimedInWind(Aimed):
    per_member = ("goal", "wind")
    wind = 0.0


class Calling(rlframe.Wrapper):
    @property
    def dones(self) -> np.ndarray:
        return self.wrapped_env.dones

    def call(self, name: str) -> list[Any]:
        return self.wrapped_env.call(name)


def total_reward(transitions: Transitions) -> float:
    return transitions["rewards"].sum()


def width(space: rlframe.Box) -> int:
    return len(space.low)


hopper = rlframe.HopperEnv(1.0, 0.01, None, seed=0, frame_skip=2, action_noise=0.1)
hopper.reset()
step = hopper.step(hopper.action_space.sample())
assert_type(step.reward, float)
assert_type(step.done, bool)
assert_type(step.info, dict[str, Any])
assert_type(hopper.dt, float)
assert_type(hopper.rng, np.random.Generator)
assert_type(hopper.spec, rlframe.EnvSpec)
assert_type(hopper.member_rng, rlframe.MemberRng)
assert width(hopper.action_space) == hopper.action_space.shape[0]

wrapped = rlframe.TimeLimit(rlframe.normalize(GoalAnt(seed=0), normalize_obs=True), 100)
assert wrapped.reset().shape == wrapped.observation_space.shape
wrapped.goal = np.ones(2)
wrapped.horizon = 50
assert wrapped.goal is wrapped.unwrapped.goal
assert wrapped.get_body_com("torso").shape == (3,)

assert rlframe.make("hopper", seed=0, alive_coeff=2).dt == hopper.model.opt.timestep
batch = rlframe.make("hopper", 2, backend="serial")
assert_type(batch, rlframe.EnvBatcher)
smoothed = Smoothed(batch)
smoothed.reset()
assert smoothed.step(np.ones((2, 3))).reward[1] > 0
smoothed.restart([True, False])

normalized: rlframe.Batch = rlframe.normalize(batch)

number = np.random.default_rng(0).integers(2, 5)
backend: BackendName = "serial"
rlframe.make("hopper", 2, seed=number, backend=backend).seed(number)
rlframe.Discrete(number, start=number).seed(number)
rlframe.SimpleReplayBuffer(hopper.spec, 10, seed=number).seed(number)
wrapped.seed(number)

envs: list[rlframe.Env] = [
    AimedInWind(seed=number),
    rlframe.v5.HopperEnv(seed=number),
    Doubled(Point(seed=0)),
    SpacesAsProperties(),
    SlowHopper(speed=2, seed=0),
    RoughAnt(seed=0),
    TargetSpeed(healthy_z_range=(0.5, 2), width=64, seed=0),
    HumanoidMaze(layout=["####", "#rg#", "####"], alive_bonus=1),
    CountingGather(4, n_bombs=2, seed=0),
    rlframe.SwimmerMazeEnv(maze_size_scaling=4, ctrl_cost_coeff=0, seed=0),
    FirstSkill(rlframe.ObservationNoise(Point(), [0.1, 0.2]), 3, skill="random"),
]
for env in envs:
    with env:
        env.reset()
        observation, reward, done, info = env.step(env.action_space.sample())
