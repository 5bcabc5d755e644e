"""Objects that pickle as they are now. This package knows nothing of reinforcement learning."""

from rlframe.serializable.base import Serializable, SerializableBase
from rlframe.serializable.errors import SaveError
from rlframe.serializable.stand_ins import PartlyFilled, StandIn
from rlframe.serializable.table import lend, register_saver

__all__ = ["PartlyFilled", "SaveError", "Serializable", "SerializableBase", "StandIn", "lend", "register_saver"]
