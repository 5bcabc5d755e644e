"""Reinforcement-learning environments on MuJoCo that pickle, and resume bit for bit."""

from typing import TYPE_CHECKING

from rlframe import saved_names, spaces, v5
from rlframe import typing as typing  # Not in `__all__`: `import *` would hide Python's own.
from rlframe.adapters.learn_sb3 import learn_sb3
from rlframe.adapters.to_gym import to_gym
from rlframe.adapters.to_gymnasium import register_tasks, to_gymnasium
from rlframe.adapters.to_sb3 import to_sb3
from rlframe.adapters.to_torch import ToTorch
from rlframe.batch import EnvBatcher, MemberError
from rlframe.catalog import make
from rlframe.checkpoint import Checkpointer, CheckpointError, Preempted, load, save
from rlframe.engine.member_rng import MemberRng
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.env.base import Env, EnvSpec, Step
from rlframe.env.protocols import Batch, Path, Policy
from rlframe.env.proxy import ProxyEnv
from rlframe.log import Log
from rlframe.physics.protocol import Physics
from rlframe.rendering import RenderError
from rlframe.replay import PrioritizedReplayBuffer, SimpleReplayBuffer
from rlframe.sampling.rollout import rollout
from rlframe.sampling.sampler import Sampler
from rlframe.serializable import SaveError, Serializable, names, register_saver
from rlframe.spaces import Box, Dict, Discrete, Product, Space, StackedBox
from rlframe.suites.control_suite.control_suite_env import CONTROL_SUITE_ENVS, ControlSuiteEnv
from rlframe.suites.control_suite.pixels import postprocess_observation, preprocess_observation
from rlframe.suites.gym.bipedal import BipedalEnv, create_env
from rlframe.suites.gym.gym_env import GymEnv
from rlframe.suites.gym.recording import CappedCubicVideoSchedule, FixedIntervalVideoSchedule, NoVideoSchedule
from rlframe.suites.gym.saving import register_gym_state
from rlframe.tasks.rllab.ant import AntEnv
from rlframe.tasks.rllab.gather import AntGatherEnv, Gather, PointGatherEnv, SwimmerGatherEnv
from rlframe.tasks.rllab.half_cheetah import HalfCheetahEnv
from rlframe.tasks.rllab.hopper import HopperEnv
from rlframe.tasks.rllab.humanoid import HumanoidEnv
from rlframe.tasks.rllab.inverted_double_pendulum import InvertedDoublePendulumEnv
from rlframe.tasks.rllab.maze import AntMazeEnv, Maze, PointMazeEnv, SwimmerMazeEnv
from rlframe.tasks.rllab.point import PointEnv
from rlframe.tasks.rllab.simple_humanoid import SimpleHumanoidEnv
from rlframe.tasks.rllab.swimmer import SwimmerEnv
from rlframe.tasks.rllab.walker2d import Walker2DEnv
from rlframe.terrain import Terrain
from rlframe.testing.check_env import EnvCheckError, check_env
from rlframe.testing.check_resume import check_resume
from rlframe.testing.differences import ResumeCheckError
from rlframe.train.coverage import coverage, ground_paths, has_ground_position
from rlframe.train.policy import LinearPolicy
from rlframe.train.protocol import Trainer
from rlframe.train.random_search import RandomSearch
from rlframe.train.sac_settings import DIAYNSettings, METRASettings, SACSettings, SkillSettings
from rlframe.train.settings import PPOSettings, SearchSettings, Settings
from rlframe.wrappers.action_delay import ActionDelay
from rlframe.wrappers.action_repeat import ActionRepeat
from rlframe.wrappers.frame_stack import FrameStack
from rlframe.wrappers.normalized_env import NormalizedEnv, normalize
from rlframe.wrappers.observation_noise import ObservationNoise
from rlframe.wrappers.option import OptionEnv
from rlframe.wrappers.reward import RewardWrapper
from rlframe.wrappers.running_normalize import RunningNormalize
from rlframe.wrappers.skill import ContinuousSkillEnv, SkillEnv
from rlframe.wrappers.stats import RunningMeanVar
from rlframe.wrappers.time_limit import TimeLimit
from rlframe.wrappers.wrapper import Wrapper

__version__ = "1.2.0"

__all__ = [
    "CONTROL_SUITE_ENVS",
    "ActionDelay",
    "ActionRepeat",
    "AntEnv",
    "AntGatherEnv",
    "AntMazeEnv",
    "Batch",
    "BipedalEnv",
    "Box",
    "CappedCubicVideoSchedule",
    "CheckpointError",
    "Checkpointer",
    "ContinuousSkillEnv",
    "ControlSuiteEnv",
    "DIAYNSettings",
    "Dict",
    "Discrete",
    "Env",
    "EnvBatcher",
    "EnvCheckError",
    "EnvSpec",
    "FixedIntervalVideoSchedule",
    "FrameStack",
    "Gather",
    "GymEnv",
    "HalfCheetahEnv",
    "HopperEnv",
    "HumanoidEnv",
    "InvertedDoublePendulumEnv",
    "LinearPolicy",
    "Log",
    "METRASettings",
    "Maze",
    "MemberError",
    "MemberRng",
    "MujocoEnv",
    "NoVideoSchedule",
    "NormalizedEnv",
    "ObservationNoise",
    "OptionEnv",
    "PPOSettings",
    "Path",
    "Physics",
    "PointEnv",
    "PointGatherEnv",
    "PointMazeEnv",
    "Policy",
    "Preempted",
    "PrioritizedReplayBuffer",
    "Product",
    "ProxyEnv",
    "RandomSearch",
    "RenderError",
    "ResumeCheckError",
    "RewardWrapper",
    "RunningMeanVar",
    "RunningNormalize",
    "SACSettings",
    "Sampler",
    "SaveError",
    "SearchSettings",
    "Serializable",
    "Settings",
    "SimpleHumanoidEnv",
    "SimpleReplayBuffer",
    "SkillEnv",
    "SkillSettings",
    "Space",
    "StackedBox",
    "Step",
    "SwimmerEnv",
    "SwimmerGatherEnv",
    "SwimmerMazeEnv",
    "Terrain",
    "TimeLimit",
    "ToTorch",
    "Trainer",
    "Walker2DEnv",
    "Wrapper",
    "check_env",
    "check_resume",
    "coverage",
    "create_env",
    "ground_paths",
    "has_ground_position",
    "learn_sb3",
    "load",
    "make",
    "normalize",
    "postprocess_observation",
    "preprocess_observation",
    "register_gym_state",
    "register_saver",
    "rollout",
    "save",
    "spaces",
    "to_gym",
    "to_gymnasium",
    "to_sb3",
    "v5",
]


if TYPE_CHECKING:  # These import PyTorch, and so only on first use.
    from rlframe.train.diayn import DIAYN as DIAYN
    from rlframe.train.metra import METRA as METRA
    from rlframe.train.networks import MLP as MLP
    from rlframe.train.networks import SquashedGaussianPolicy as SquashedGaussianPolicy
    from rlframe.train.networks import one_thread as one_thread
    from rlframe.train.ppo import PPO as PPO
    from rlframe.train.ppo import NeuralPolicy as NeuralPolicy
    from rlframe.train.sac import SAC as SAC
    from rlframe.train.sac import Minibatch as Minibatch
    from rlframe.train.skill_sac import SkillSAC as SkillSAC
else:  # A type checker would take any name for one of ours.

    def __getattr__(name: str) -> object:
        return saved_names.find(name)

    def __dir__() -> list[str]:
        return [*globals(), *saved_names.loadable()]


names.publish(__name__, filter(callable, map(globals().get, __all__)))
register_tasks()
