"""Objects that pickle as they are now. This package knows nothing of reinforcement learning."""

from rlframe.serializable.base import Serializable, SerializableBase
from rlframe.serializable.stand_ins import PartlyFilled, SaveError, StandIn, lend

__all__ = ["PartlyFilled", "SaveError", "Serializable", "SerializableBase", "StandIn", "lend"]
