"""Mistakes that a type checker finds. Each line with one ends in the code of mypy's error."""

import numpy as np

import rlframe
from rlframe import Hoper  # attr-defined

env = rlframe.HopperEnv()

print(Hoper)
print(rlframe.Checkpointr)  # attr-defined
print(rlframe.v5.Hopper)  # attr-defined
print(rlframe.spaces.Boxx)  # attr-defined
print(env.get_body_comm)  # attr-defined
print(env.step(np.zeros(3)).rewards)  # attr-defined
print(env.step(np.zeros(3)).reward[0])  # index
print(env.rng.randint(3))  # attr-defined
print(rlframe.Box(0, 1).smaple)  # attr-defined

rlframe.HopperEnv(sed=0)  # call-arg
rlframe.HopperEnv(seed="0")  # arg-type
rlframe.AntEnv(ctrl_cost_coeff=0)  # call-arg
rlframe.AntMazeEnv(ctrl_cost_coeff=0)  # call-arg
rlframe.v5.HopperEnv(healthy_rewrd=1)  # call-arg
rlframe.v5.HopperEnv(healthy_z_range=0.7)  # arg-type
rlframe.normalize(env, normalise_obs=True)  # call-arg
rlframe.normalize(rlframe.HopperEnv)  # arg-type
rlframe.normalize(env).rollout(np.tanh, summarise=len)  # call-arg
rlframe.TimeLimit(env)  # call-arg
rlframe.make(rlframe.HopperEnv)  # call-overload
rlframe.make("hopper", 2, backend="proces")  # call-overload
rlframe.Discrete(2.5)  # arg-type
env.member_rng.normal(std=2)  # call-arg


class WrongHooks(rlframe.AntEnv):
    def __init__(self) -> None:
        super().__init__(frameskip=2)  # call-arg

    def reward_terms(self, data: rlframe.Physics, action: np.ndarray) -> float:  # override
        return 0.0

    def observe(self) -> np.ndarray:  # override
        return np.zeros(3)

    def step(self, action: np.ndarray) -> np.ndarray:  # override
        return action


class WrongWrapper(rlframe.Wrapper):
    def episode_stepped(self, reward: float) -> float:  # override
        return reward
