"""The classes and functions that pickles name, though users do not.

A pickle finds each as `rlframe.<name>`, wherever its file is. Saved data must keep opening, so a name here and the
meaning of its arguments never change, and none is ever removed.
"""

import importlib
import importlib.util

from rlframe import legacy
from rlframe.adapters import to_gym, to_sb3
from rlframe.adapters.native_ids import NativeEnv, NativeVectorEnv, make_native_batch
from rlframe.adapters.sb3_logs import SB3Logs
from rlframe.adapters.sb3_progress import SB3Progress
from rlframe.adapters.to_gymnasium import GymnasiumAdapter, GymnasiumVectorAdapter, make_task, make_task_batch
from rlframe.batch.backends import LocalBackend
from rlframe.batch.errors import member_error
from rlframe.batch.native import NativeMembers
from rlframe.batch.serial import SerialMembers
from rlframe.checkpoint.packing import load_packed
from rlframe.checkpoint.scripts import bind_definition, fill_definition
from rlframe.checkpoint.sharing import saved_array
from rlframe.checkpoint.unpickling import stored_array
from rlframe.core.extras import require
from rlframe.core.randomness import GlobalStream
from rlframe.engine.migration import Crowd, NativePhysics
from rlframe.env.base import SpaceProperty
from rlframe.env.clock import Clock
from rlframe.physics.mjcf import ModelSource
from rlframe.physics.savers import DeferredRenderer, saved_data, saved_element, saved_view
from rlframe.physics.simulation import Simulation, saved_model, saved_source
from rlframe.physics.specs import saved_spec
from rlframe.replay.chain import ObservationChain
from rlframe.replay.episodes import EpisodeReader
from rlframe.replay.fields import Field, NestedField, OneHotField
from rlframe.replay.frames import FramePool, SharedFrames
from rlframe.replay.priorities import MassTree
from rlframe.savers import control_suite, files, logs, random_streams, tensors, threads, tools
from rlframe.savers.networks import fill_scheduler, parametrized_module
from rlframe.savers.torch_internals import ScheduledStep
from rlframe.serializable import SerializableBase, names
from rlframe.serializable.arguments import Recorder
from rlframe.serializable.rebuild import Unsaved
from rlframe.serializable.stand_ins import pad_rows
from rlframe.serializable.table import blank_object, set_attributes, standard_stream
from rlframe.spaces.base import GlobalUntilSeeded
from rlframe.suites.control_suite.suite import SuiteTask
from rlframe.suites.gym.recording import EpisodeRecorder
from rlframe.suites.gym.saving import saved_gym_layer, saved_registered_gym_env, saved_replayed_gym_env

SAVED = (
    GlobalUntilSeeded,
    *(Crowd, saved_spec, Clock),
    *(SB3Progress, SB3Logs),
    *(SerializableBase, Recorder, Unsaved, blank_object, pad_rows, standard_stream, set_attributes),
    *(saved_array, saved_source, control_suite.fill_physics),
    *(files.reopen_file, files.csv_writer, threads.new_lock, threads.put_all, tools.progress_bar),
    *(logs.fill_handler, logs.set_up_logger, tools.fill_vector_wrapper, random_streams.global_generator),
    *(tensors.new_storage, tensors.saved_tensor, tensors.other_tensor, tensors.set_extras, tensors.warn_of_lost_graph),
    *(parametrized_module, fill_scheduler, ScheduledStep),
    *(stored_array, bind_definition, fill_definition, GlobalStream, SpaceProperty),
    *(ModelSource, Simulation, DeferredRenderer, saved_model, saved_data, saved_view, saved_element),
    *(EpisodeRecorder, saved_gym_layer, saved_registered_gym_env, saved_replayed_gym_env, SuiteTask),
    *(LocalBackend, SerialMembers, NativeMembers, NativePhysics, member_error, load_packed),
    *(ObservationChain, Field, NestedField, OneHotField, FramePool, SharedFrames, MassTree, EpisodeReader),
    *(GymnasiumAdapter, GymnasiumVectorAdapter, make_task, make_task_batch),
    *(NativeEnv, NativeVectorEnv, make_native_batch),
)
_BY_NAME = {definition.__name__: definition for definition in SAVED}

NEED_TORCH = {
    **dict.fromkeys(("PPO", "NeuralPolicy"), "rlframe.train.ppo"),
    **dict.fromkeys(("MLP", "SquashedGaussianPolicy", "one_thread"), "rlframe.train.networks"),
    **dict.fromkeys(("SAC", "Minibatch"), "rlframe.train.sac"),
    "SkillSAC": "rlframe.train.skill_sac",
    "DIAYN": "rlframe.train.diayn",
    "METRA": "rlframe.train.metra",
}
"""The public names whose modules import PyTorch, and so are imported only on first use."""

names.publish("rlframe", SAVED)
for _name, _module in NEED_TORCH.items():
    names.publish_unloaded("rlframe", _module, [_name])


def loadable() -> list[str]:
    """The names in `NEED_TORCH`, if PyTorch is installed. `help` fails on a listed name that cannot be had."""
    return list(NEED_TORCH) if importlib.util.find_spec("torch") else []


def find(name: str) -> object:
    """What a pickle means by `rlframe.<name>`."""
    if name == "GymAdapter":
        return to_gym.adapter_class()
    if name == "SB3Adapter":
        return to_sb3.adapter_class()
    if name in NEED_TORCH:
        require("torch", "torch")
        return getattr(importlib.import_module(NEED_TORCH[name]), name)
    if name not in _BY_NAME:
        return legacy.former_module(name)
    return _BY_NAME[name]
