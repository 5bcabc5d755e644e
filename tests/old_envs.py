"""Envs in the style of rllab's time, written for these tests."""

import numpy as np

import rlframe.compat

rlframe.compat.install()

from rllab.core.serializable import Serializable  # noqa: E402
from rllab.envs.base import Step  # noqa: E402
from rllab.envs.mujoco.ant_env import AntEnv  # noqa: E402
from rllab.envs.mujoco.mujoco_env import BIG, MujocoEnv  # noqa: E402
from rllab.envs.proxy_env import ProxyEnv  # noqa: E402
from rllab.misc import autoargs, logger  # noqa: E402
from rllab.misc.overrides import overrides  # noqa: E402
from rllab.spaces import Box  # noqa: E402


class RandomGoalAnt(MujocoEnv, Serializable):
    FILE = "ant.xml"

    @autoargs.arg("radius", type=float, help="how far goals lie")
    def __init__(self, radius=2.0, *args, **kwargs):
        self.radius, self.goal = radius, None
        super().__init__(*args, **kwargs)
        Serializable.__init__(self, *args, **kwargs)

    @property
    def observation_space(self):
        return Box(-BIG, BIG, self.get_current_obs().shape)

    @property
    def action_space(self):
        bounds = self.model.actuator_ctrlrange
        return Box(bounds[:, 0], bounds[:, 1])

    def get_current_obs(self):
        return np.concatenate([self.model.data.qpos.flat, self.model.data.qvel.flat, self.dcom, self.goal])

    @overrides
    def reset(self, init_state=None, reset_args=None, **kwargs):
        self.goal = np.random.uniform(-self.radius, self.radius, 2) if reset_args is None else reset_args
        masses = self.model.body_mass.copy()
        masses[1] = np.random.uniform(0.3, 0.4)
        self.model.body_mass = masses
        self.reset_mujoco(init_state)
        self.model.forward()
        self.current_com = self.model.data.com_subtree[0]
        self.dcom = np.zeros_like(self.current_com)
        return self.get_current_obs()

    def step(self, action):
        before = self.model.data.qpos
        self.forward_dynamics(action)
        low, high = self.action_bounds
        moved = (self.model.data.qpos - before)[:2, 0]
        reward = moved @ self.goal - 1e-2 * np.sum(np.square(action / (high - low))) + 1e-3 * np.random.randn()
        return Step(self.get_current_obs(), float(reward), not 0.3 < self._state[2] < 0.9, ncon=self.data.ncon)


class OwnLoopAnt(AntEnv):
    @autoargs.inherit(AntEnv.__init__)
    def __init__(self, *args, **kwargs):
        Serializable.quick_init(self, locals())
        super().__init__(*args, **kwargs)

    def step(self, action):
        stale = self.get_body_com("torso")[0]
        self.model.data.ctrl = self.inject_action_noise(action)
        self.model.step()
        return Step(self.get_current_obs(), self.model.body_comvels[1, 0] + stale, False)


class Scaled(ProxyEnv, Serializable):
    def __init__(self, env, scale=2.0):
        Serializable.quick_init(self, locals())
        ProxyEnv.__init__(self, env)
        self.scale = scale

    def step(self, action):
        observation, reward, done, info = self._wrapped_env.step(action)
        return Step(observation, self.scale * reward, done, **info)

    def log_diagnostics(self, paths):
        with logger.tabular_prefix("Inner"):
            self.wrapped_env.log_diagnostics(paths)
