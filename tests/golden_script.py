"""A user's script, whose classes are saved by value. `write` adds the missing golden files, `open NAME...` checks them.

Run it as a program: imported, its classes would be saved by name. Another program opens the same files without these
classes, and so runs the saved bytecode.
"""

import dataclasses
import sys

import cases
import golden
import numpy as np
from support import started

import rlframe


class TiredHopper(rlframe.HopperEnv):
    """Overrides `step`, and calls the base's."""

    def __init__(self, fatigue=0.01, **kwargs):
        super().__init__(**kwargs)
        self.fatigue, self.strength = fatigue, 1.0

    def step(self, action):
        self.strength *= 1 - self.fatigue
        observation, reward, done, info = super().step(self.strength * action)
        return rlframe.Step(observation, reward + self.strength, done, **info)


class ReachingAnt(rlframe.AntEnv):
    """Overrides all that rllab's subclasses do, and has no constructor."""

    def reset(self, init_state=None):
        self.goal, self.position = self.rng.uniform(-2, 2, 2), self.data.qpos[:2]
        return super().reset(init_state)

    def get_current_obs(self):
        return np.concatenate([super().get_current_obs(), self.goal - self.position])

    def step(self, action):
        self.forward_dynamics(action)
        distance = np.linalg.norm(self.get_body_com("torso")[:2] - self.goal)
        return rlframe.Step(self.get_current_obs(), -distance, False, distance=distance)


class PacedCheetah(rlframe.HalfCheetahEnv):
    batched = True
    per_member = ("pace",)

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.pace = self.rng.uniform(0, 2)

    def reward_terms(self, data, action):
        return {"pace": -abs(data.subtree_linvel[..., 1, 0] - self.pace), "control": -0.1 * self.effort(action)}


class Line(rlframe.Serializable, rlframe.Env):
    """Spaces as properties."""

    @property
    def observation_space(self):
        return rlframe.Box(-np.inf, np.inf, (1,))

    @property
    def action_space(self):
        return rlframe.Box(-1, 1, (1,))

    def reset(self):
        self.x = self.rng.uniform(-1, 1, 1)
        return self.x

    def step(self, action):
        self.x = self.x + action
        return rlframe.Step(self.x, -abs(self.x[0]), False)


@dataclasses.dataclass
class Smoothing:
    rate: float
    value: float = 0.0


class Smoothed(rlframe.ProxyEnv):
    state_version = 2

    def __init__(self, env, rate):
        super().__init__(env)
        self.smoothing = Smoothing(rate)

    @staticmethod
    def migrate_state(state, version):
        state["smoothing"] = Smoothing(state.pop("rate"), state.pop("value"))

    def step(self, action):
        observation, reward, done, info = self.wrapped_env.step(action)
        self.smoothing.value += self.smoothing.rate * (reward - self.smoothing.value)
        return rlframe.Step(observation, self.smoothing.value, done, **info)


class Clipped(rlframe.NormalizedEnv):
    def __init__(self, env, bound):
        super().__init__(env, normalize_obs=True, normalize_reward=True)
        self.bound = bound

    def step(self, action):
        observation, reward, done, info = super().step(action)
        return rlframe.Step(observation.clip(-self.bound, self.bound), reward, done, **info)


class Rotating(rlframe.SkillEnv):
    def step(self, action):
        self.set_skill((self.z + 1) % self.num_skills)
        return super().step(action)


def skill_reward(obs, action, next_obs, skill):
    return (next_obs - obs)[..., 0] * (1 + skill)


def paced_batch():
    batch = rlframe.EnvBatcher(PacedCheetah, n=3, seed=0, backend="native", auto_reset=True, max_path_length=7)
    batch.reset(pace=[0.5, 1.0, 1.5])
    return batch


SUBJECTS = {
    "TiredHopper": lambda: TiredHopper(seed=0, action_noise=0.1),
    "ReachingAnt": lambda: ReachingAnt(seed=0),
    "batch-PacedCheetah": paced_batch,
    "batch-TiredHopper": lambda: rlframe.EnvBatcher(TiredHopper, n=2, seed=0, backend="serial", auto_reset=True),
    "Line": Line,
    "Smoothed": lambda: Smoothed(rlframe.HopperEnv(seed=0), 0.3),
    "Clipped": lambda: Clipped(rlframe.HopperEnv(seed=0), 1.5),
    "Rotating": lambda: Rotating(rlframe.HopperEnv(seed=0), 3, "random", skill_reward),
    "lambda": lambda: rlframe.RewardWrapper(TiredHopper(seed=0), lambda obs, action, next_obs: next_obs[0] - obs[0]),
}

if __name__ == "__main__":
    if sys.argv[1] == "write":
        golden.write_script_files(
            {name: lambda make=make: started(make(), 20) for name, make in SUBJECTS.items()}, TiredHopper
        )
    else:
        for name in sys.argv[2:]:
            content = golden.unpack(path := golden.SCRIPT_FOLDER / f"{name}.gz")
            if content["python"] == sys.version_info[:2]:
                loaded, _ = golden.opened(path)
            else:  # The plain pickle is all bytecode.
                loaded = rlframe.load("golden.rlf")
                golden.assert_close(cases.carry_on(loaded, golden.STEPS), content["expected"], 1e-5)
            assert type(loaded) is type(SUBJECTS[name]()), name
        print("opened", *sys.argv[2:])
