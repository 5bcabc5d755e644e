"""The classes and functions that pickles name, though users do not.

A pickle finds each as `rlframe.<name>`, wherever its file is. Saved data must keep opening, so a name here and the
meaning of its arguments never change, and none is ever removed.
"""

from rlframe.adapters.to_gymnasium import GymnasiumAdapter, GymnasiumVectorAdapter, make_task, make_task_batch
from rlframe.batch.backends import LocalBackend
from rlframe.batch.errors import member_error
from rlframe.batch.native import NativeMembers
from rlframe.batch.native_physics import NativePhysics
from rlframe.batch.serial import SerialMembers
from rlframe.checkpoint.pickling import stored_array
from rlframe.checkpoint.scripts import bind_definition, fill_definition
from rlframe.env import SpaceProperty
from rlframe.envs.control_suite.suite import SuiteTask
from rlframe.envs.gym.recording import EpisodeRecorder
from rlframe.envs.gym.saving import saved_gym_layer, saved_registered_gym_env, saved_replayed_gym_env
from rlframe.envs.mujoco.mjcf import ModelSource
from rlframe.envs.mujoco.simulation import (
    DeferredRenderer,
    Simulation,
    saved_data,
    saved_element,
    saved_model,
    saved_view,
)
from rlframe.randomness import GlobalStream
from rlframe.replay.chain import ObservationChain
from rlframe.replay.fields import Field, NestedField, OneHotField
from rlframe.serializable import SerializableBase
from rlframe.serializable.arguments import Recorder
from rlframe.serializable.rebuild import Unsaved
from rlframe.serializable.resources import new_lock, reopen_file, standard_stream
from rlframe.serializable.stand_ins import blank_object, pad_rows
from rlframe.train.tasks import SearchSettings

SAVED = (
    *(SerializableBase, Recorder, Unsaved, blank_object, pad_rows, new_lock, reopen_file, standard_stream),
    *(stored_array, bind_definition, fill_definition, GlobalStream, SpaceProperty),
    *(ModelSource, Simulation, DeferredRenderer, saved_model, saved_data, saved_view, saved_element),
    *(EpisodeRecorder, saved_gym_layer, saved_registered_gym_env, saved_replayed_gym_env, SuiteTask),
    *(LocalBackend, SerialMembers, NativeMembers, NativePhysics, member_error),
    *(ObservationChain, Field, NestedField, OneHotField, SearchSettings),
    *(GymnasiumAdapter, GymnasiumVectorAdapter, make_task, make_task_batch),
)
