"""Files and folders of saved objects. This package knows nothing of environments."""

from rlframe.checkpoint.checkpointer import Checkpointer
from rlframe.checkpoint.errors import CheckpointError
from rlframe.checkpoint.files import load, save
from rlframe.checkpoint.stop_signals import Preempted

__all__ = ["CheckpointError", "Checkpointer", "Preempted", "load", "save"]
