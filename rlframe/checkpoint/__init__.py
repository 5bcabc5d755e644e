"""Files and folders of saved objects. This package knows nothing of environments."""

from rlframe.checkpoint.checkpointer import Checkpointer
from rlframe.checkpoint.errors import CheckpointError
from rlframe.checkpoint.files import load, save

__all__ = ["CheckpointError", "Checkpointer", "load", "save"]
