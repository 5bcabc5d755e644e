"""A replay buffer that stores each observation once."""

from rlframe.replay.buffer import SimpleReplayBuffer

__all__ = ["SimpleReplayBuffer"]
