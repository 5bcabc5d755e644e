"""Envs and policies as users write them. Child processes and golden checkpoints import them from here."""

import os
import time

import mujoco
import numpy as np

import rlframe
from rlframe import Box, Dict, Discrete, Product, Step


class Point(rlframe.Env):
    """The smallest env of the rllab kind: no constructor, and spaces as properties."""

    @property
    def observation_space(self):
        return Box(-np.inf, np.inf, (2,))

    @property
    def action_space(self):
        return Box(-0.5, 0.5, (2,))

    def reset(self, init_state=None):
        self.state = self.rng.uniform(-1, 1, 2) if init_state is None else np.array(init_state, float)
        return self.get_current_obs()

    def get_current_obs(self):
        return self.state.copy()

    def step(self, action):
        self.state = self.state + action
        distance = float(np.linalg.norm(self.state))
        return Step(self.get_current_obs(), -distance, distance > 1.3, distance=distance)


class Counter(rlframe.Env):
    """Observes (episode, t), is rewarded t, and is done after `length` steps."""

    observation_space = Box(0, 1e6, (2,))
    action_space = Box(-2, 4, (1,))

    def __init__(self, length=1000):
        self.length, self.episode, self.t = length, 0, 0

    def reset(self, length=None):
        self.length = length or self.length
        self.episode, self.t = self.episode + 1, 0
        return self.get_current_obs()

    def get_current_obs(self):
        return np.array([self.episode, self.t], float)

    def step(self, action):
        self.t += 1
        self.last_action = action
        return Step(self.get_current_obs(), float(self.t), self.t >= self.length)


class Nested(rlframe.Env):
    observation_space = Dict(position=Box(-9, 9, (2,)), parts=Product(Discrete(3), Box(0, 255, (2, 2), np.uint8)))
    action_space = Discrete(3)

    def reset(self):
        return self.observe(0)

    def observe(self, action):
        return {"position": self.rng.uniform(-1, 1, 2), "parts": (action, self.rng.integers(0, 255, (2, 2), np.uint8))}

    def step(self, action):
        return Step(self.observe(int(action)), float(action), bool(self.rng.random() < 0.2))


class GlobalNoise(Point):
    """Draws from the global np.random: in its constructor, and an odd number of Gaussians per step."""

    def __init__(self):
        self.offset = np.random.uniform()

    def step(self, action):
        return super().step(action + 0.1 * np.random.randn() + 0.01 * self.offset)


class Troublesome(Point):
    def __init__(self):
        self.trouble = None

    def pid(self):
        return os.getpid()

    def step(self, action):
        if self.trouble == "raise":
            raise KeyError("the gearbox broke")
        if self.trouble == "exit":
            os._exit(7)
        if self.trouble == "hang":
            time.sleep(600)
        return super().step(action)


class GoalAnt(rlframe.AntEnv):
    """The rllab way, with attributes that appear late, views, and a model that changes at each reset."""

    def __init__(self, radius=2.0, **kwargs):
        super().__init__(**kwargs)
        rlframe.Serializable.quick_init(self, locals())
        self.radius = radius
        self.position = self.data.qpos[:2]

    def reset(self, init_state=None):
        self.goal, self.t = self.rng.uniform(-self.radius, self.radius, 2), 0
        self.model.body_mass[1] *= self.rng.uniform(0.9, 1.1)
        self.model.opt.gravity[2] = -self.rng.uniform(9, 10)
        return super().reset(init_state)

    def get_current_obs(self):
        return np.concatenate([super().get_current_obs(), self.goal - self.position])

    def step(self, action):
        self.forward_dynamics(action)
        self.t += 1
        reward = -np.linalg.norm(self.get_body_com("torso")[:2] - self.goal)
        return Step(self.get_current_obs(), reward, self.t >= 12)


class BareStepAnt(rlframe.AntEnv):
    """Calls mj_step itself, and reads what the previous step left behind."""

    def step(self, action):
        stale = self.data.xpos[1, 0] + self.data.ncon + self.data.contact.dist.sum()
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data)
        return Step(self.get_current_obs(), self.data.xpos[1, 0] - stale, False)


class GoalCheetah(rlframe.HalfCheetahEnv):
    batched = True
    per_member = ("goal",)

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.goal = self.rng.uniform(0, 2)

    def set_goal(self, goal):
        self.goal = goal
        return 2 * goal

    def reward_terms(self, data, action):
        return {"speed": -abs(data.subtree_linvel[..., 1, 0] - self.goal)}


class Delay(rlframe.ProxyEnv):
    """A user's wrapper that never calls the base constructor."""

    def __init__(self, env):
        self._wrapped_env = env
        self.owed = 0.0

    def step(self, action):
        observation, reward, done, info = self._wrapped_env.step(action)
        paid, self.owed = self.owed, reward
        return Step(observation, paid, done, **info)


class NoisyPolicy:
    """Works on one observation or many."""

    def __init__(self, env, seed=0):
        self.rng = np.random.default_rng(seed)
        self.weights = self.rng.normal(0, 0.1, (env.observation_space.flat_dim, env.action_dim))
        self.resets = 0

    def reset(self):
        self.resets += 1

    def get_action(self, observation):
        mean = np.tanh(observation @ self.weights)
        return mean + self.rng.normal(0, 0.3, mean.shape), {"mean": mean}

    get_actions = get_action


def skill_reward(obs, action, next_obs, skill):
    return (next_obs - obs)[..., 0] * (1 + skill)


def progress_reward(obs, action, next_obs):
    return (next_obs - obs)[..., 0]
