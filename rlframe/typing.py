"""The types that rlframe's signatures use, for the annotations of your own code."""

from rlframe.batch.placement import BackendName
from rlframe.checkpoint.files import AnyPath
from rlframe.core.aliases import (
    Action,
    AnyEnv,
    AnySeed,
    Bools,
    Element,
    Integer,
    Numbers,
    Observation,
    Paths,
    Terms,
)
from rlframe.core.checks import Array
from rlframe.core.trees import Info, Tree
from rlframe.engine.member_rng import Size
from rlframe.engine.mujoco_env import CameraChoice, CommonKeywords, Model, MujocoKeywords
from rlframe.env.protocols import ActsOnMany, ActsOnOne, PolicyFunction, Summarize
from rlframe.env.proxy import RolloutOptions
from rlframe.replay.buffer import Transitions
from rlframe.replay.fields import ExtraFields
from rlframe.replay.store import HasSpaces
from rlframe.spaces.base import Elements
from rlframe.tasks.rllab.gather import GatherKeywords, SwimmerGatherKeywords
from rlframe.tasks.rllab.maze import MazeKeywords, SwimmerMazeKeywords
from rlframe.tasks.v5.base import Camera, Range, V5Keywords
from rlframe.wrappers.observation_noise import Scale
from rlframe.wrappers.skill import Skill

__all__ = [
    "Action",
    "ActsOnMany",
    "ActsOnOne",
    "AnyEnv",
    "AnyPath",
    "AnySeed",
    "Array",
    "BackendName",
    "Bools",
    "Camera",
    "CameraChoice",
    "CommonKeywords",
    "Element",
    "Elements",
    "ExtraFields",
    "GatherKeywords",
    "HasSpaces",
    "Info",
    "Integer",
    "MazeKeywords",
    "Model",
    "MujocoKeywords",
    "Numbers",
    "Observation",
    "Paths",
    "PolicyFunction",
    "Range",
    "RolloutOptions",
    "Scale",
    "Size",
    "Skill",
    "Summarize",
    "SwimmerGatherKeywords",
    "SwimmerMazeKeywords",
    "Terms",
    "Transitions",
    "Tree",
    "V5Keywords",
]
