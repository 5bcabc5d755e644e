"""Trainers as a user would write them, small enough to run in no time."""

import dataclasses

import numpy as np

import rlframe as rl
from rlframe.train.settings import Settings

DRIVE = """<mujoco><option timestep="0.1"/><worldbody><light pos="0 0 9"/><body>
  <joint name="x" type="slide" axis="1 0 0"/>{}<geom size=".3" rgba="1 1 0 1"/>
</body></worldbody><actuator><motor joint="x"/></actuator></mujoco>"""


class Puck(rl.MujocoEnv):
    """Its action is its velocity, in m/s. It stops for good beyond x = `wall`."""

    FILE, batched, has_dynamics, horizon = DRIVE.format('<joint type="slide" axis="0 1 0"/>'), True, False, 10

    def __init__(self, wall=np.inf):
        super().__init__()
        self.wall, self.action_space = wall, rl.Box(-9, 9, 2)

    def initial_state(self, rng):
        return self.init_qpos, self.init_qvel

    def before_physics(self, data, action):
        data.qpos[...] += 0.1 * action[..., : self.model.nq]
        return 0 * action[..., :1]

    def reward_terms(self, data, action):
        return {"east": action[..., 0]}

    def is_done(self, data):
        return data.qpos[..., 0] > self.wall


class Cart(Puck):
    FILE, batched = DRIVE.format(""), True


@dataclasses.dataclass(frozen=True)
class SteeringSettings(Settings):
    budget: int = 40
    speed: float = 1.0
    skills: int = 4


class Steering:
    """Learns nothing: the action is a fixed function of the skill, and grows with each iteration."""

    settings_class = SteeringSettings

    def __init__(self, task, seed, *, env_kwargs, settings, backend, workers):
        self.task, self.seed, self.env_kwargs = task, seed, env_kwargs
        self.settings = self.settings_class.for_task(task, settings)
        self.training_batch = rl.make(task, 2, seed=seed, env_kwargs=env_kwargs, backend=backend, workers=workers)
        self.spec = self.with_skills(self.training_batch).spec
        self.env_steps = self.iteration = 0
        self.progress = []

    @property
    def out_of_budget(self):
        return self.env_steps >= self.settings.budget

    def with_skills(self, env):
        return rl.SkillEnv(env, self.settings.skills, "random")

    def headings(self):
        angles = 2 * np.pi * np.arange(self.settings.skills) / self.settings.skills
        return np.cos(angles - np.pi / 2 * np.arange(self.spec.action_space.flat_dim)[:, None])

    def get_actions(self, observations):
        headings = self.headings()
        return self.iteration * self.settings.speed * observations[:, -headings.shape[1] :] @ headings.T, {}

    def policy(self):
        return self

    def iterate(self):
        self.iteration, self.env_steps = self.iteration + 1, self.env_steps + 10
        row = {"coverage": np.nan if self.iteration % 2 else np.float32(self.iteration), "seconds": 0.0}
        row |= {"iteration": self.iteration, "env_steps": np.int64(self.env_steps), "mean_return": np.float64(1)}
        self.progress.append(row | {"std_return": 0.0, "mean_length": 10} | ({"late": 7} if self.iteration > 2 else {}))

    def close(self):
        self.training_batch.close()


class VectorSteering(Steering):
    def with_skills(self, env):
        return rl.ContinuousSkillEnv(env, self.settings.skills)

    def headings(self):
        return np.eye(self.spec.action_space.flat_dim, self.settings.skills)


class Incomplete:
    def __init__(self, task, seed, **keywords):
        self.task, self.seed, self.settings = task, seed, {}

    def iterate(self):
        pass


class Silent(Steering):
    def iterate(self):
        self.progress.append({"iteration": 1, "env_steps": 1, "mean_return": 1, "mean_length": 1})


class SlowToSave(Steering):
    """Each iteration sets a record. Its time is that of `clock`, which a test puts in the place of the real one."""

    clock = {"now": 0.0, "saving": 0.0}

    def iterate(self):
        super().iterate()
        self.progress[-1]["mean_return"] = self.iteration * self.settings.speed
        self.clock["now"] += 1

    def __getstate__(self):
        for name in self.clock:
            self.clock[name] += 2
        return vars(self)
